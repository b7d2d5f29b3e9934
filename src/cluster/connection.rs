//! How clients, executors and the scheduler reach each other, and how they notice that they cannot.
//!
//! No call has a time limit of its own, since a large plan on a slow link may take any time.
//! Instead, a connection that waits for an answer is pinged, and closed if the pings go unanswered.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::prelude::SessionConfig;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::token::Token;
use crate::error::{Error, Result};
use crate::runtime::bridge::block_on;
use crate::runtime::cancel;

/// A plan lists every piece of every process.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// How long a client goes on trying to reach a server that it has lost.
pub const MAX_OUTAGE: Duration = Duration::from_secs(30);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// A request with this header is answered with the number of task slots, for which Ballista has no
/// call.
pub const ASK_SLOTS: &str = "rankfold-ask-slots";

pub type SchedulerClient = SchedulerGrpcClient<Channel>;

fn prepare(endpoint: Endpoint, token: &Token) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    token.sign(endpoint)
}

pub fn session_config(config: SessionConfig, token: &Token) -> SessionConfig {
    let token = token.clone();
    let config = config
        .upgrade_for_ballista()
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES)
        .with_ballista_override_create_grpc_client_endpoint(Arc::new(move |endpoint| {
            Ok(prepare(endpoint, &token)?)
        }))
        // A pulling executor counts one slot for a task, however many partitions it has.
        .set_str("ballista.scheduler.max_partitions_per_task", "1")
        .set_str("ballista.client.io_retry_wait_time_ms", "300");
    crate::exec::executor::configure(config)
}

/// Connects when it is first used, and again after the connection is lost.
pub fn scheduler_at(address: &str, token: &Token) -> Result<SchedulerClient> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .and_then(|endpoint| prepare(endpoint, token))
        .map_err(|_| Error::usage(format!("{address:?} is not HOST:PORT")))?;
    let channel = block_on(async { endpoint.connect_lazy() })?;
    Ok(SchedulerClient::new(channel)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES))
}

/// The task slots of the live executors. This is also how a token and a version are tried.
pub async fn ask_slots(mut scheduler: SchedulerClient) -> Result<usize, Status> {
    const STRANGER: &str = "it does not answer as a rankfold scheduler does";
    let mut request = Request::new(GetJobStatusParams::default());
    request.metadata_mut().insert(ASK_SLOTS, 1.into());
    let answer = tokio::time::timeout(2 * CONNECT_TIMEOUT, scheduler.get_job_status(request));
    match answer.await {
        Ok(Err(answer)) if answer.code() == Code::Aborted => {
            let slots = answer.message().parse();
            slots.map_err(|_| Status::failed_precondition(STRANGER))
        }
        Ok(Err(refusal)) => Err(refusal),
        Ok(Ok(_)) => Err(Status::failed_precondition(STRANGER)),
        Err(_) => Err(Status::deadline_exceeded(STRANGER)),
    }
}

/// Whether the scheduler itself said no, so that asking again is of no use.
pub fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unauthenticated
            | Code::FailedPrecondition
            | Code::InvalidArgument
            | Code::OutOfRange
            | Code::Unimplemented
    )
}

pub fn scheduler_error(address: &str, status: &Status) -> Error {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    Error::refused(match causes.last() {
        Some(cause) => format!("cannot reach the scheduler at {address}: {cause}"),
        None => format!("the scheduler at {address} refuses: {}", status.message()),
    })
}

pub fn listen(address: &str) -> Result<(TcpIncoming, SocketAddr)> {
    let bound = block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        let local = listener.local_addr()?;
        std::io::Result::Ok((TcpIncoming::from(listener).with_nodelay(Some(true)), local))
    })?;
    bound.map_err(|cause| Error::refused(format!("cannot listen on {address}: {cause}")))
}

/// A server's work ends with a signal, which is no failure.
pub fn until_signalled(result: Result<()>) -> Result<()> {
    if cancel::requested() { Ok(()) } else { result }
}
