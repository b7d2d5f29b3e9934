//! The same plans on Apache DataFusion Ballista.
//!
//! Executors pull their tasks, since push scheduling opens a port that cannot be made to check the token.

mod client;
mod codec;
pub mod executor;
pub mod scheduler;
mod token;
mod work;

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::prelude::SessionConfig;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};

use crate::error::{Error, Result};
use crate::runtime::bridge::block_on;

pub use client::Cluster;
pub use token::Token;

/// A plan lists every piece of every process.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A request with this header is answered with the number of task slots, for which Ballista has no call.
const ASK_SLOTS: &str = "rankfold-ask-slots";

type Scheduler = SchedulerGrpcClient<Channel>;

fn session_config(config: SessionConfig, token: &Token) -> SessionConfig {
    let token = token.clone();
    let config = config
        .upgrade_for_ballista()
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES)
        .with_ballista_override_create_grpc_client_endpoint(Arc::new(move |endpoint| {
            Ok(token.sign(endpoint)?)
        }))
        // A pulling executor counts one slot for a task, however many partitions it has.
        .set_str("ballista.scheduler.max_partitions_per_task", "1")
        .set_str("ballista.client.io_retry_wait_time_ms", "300");
    crate::exec::executor::configure(config)
}

fn unreachable(address: &str, cause: &dyn std::error::Error) -> Error {
    let root = std::iter::successors(Some(cause), |cause| cause.source())
        .last()
        .unwrap_or(cause);
    Error::refused(format!("cannot reach the scheduler at {address}: {root}"))
}

/// Connects when it is first used.
fn scheduler_at(address: &str, token: &Token) -> Result<Scheduler> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .and_then(|endpoint| token.sign(endpoint));
    let endpoint = endpoint.map_err(|_| Error::usage(format!("{address:?} is not HOST:PORT")))?;
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(CONNECT_TIMEOUT)
        .keep_alive_timeout(4 * CONNECT_TIMEOUT);
    let channel = block_on(async { endpoint.connect_lazy() })?;
    Ok(Scheduler::new(channel)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES))
}

/// The task slots of the live executors. This is also how a token and a version are tried.
async fn ask_slots(mut scheduler: Scheduler) -> Result<usize, tonic::Status> {
    let mut request =
        tonic::Request::new(ballista_core::serde::protobuf::GetJobStatusParams::default());
    request.metadata_mut().insert(ASK_SLOTS, 1.into());
    let stranger =
        || tonic::Status::failed_precondition("it does not answer as a rankfold scheduler does");
    match tokio::time::timeout(2 * CONNECT_TIMEOUT, scheduler.get_job_status(request)).await {
        Ok(Err(answer)) if answer.code() == tonic::Code::Aborted => {
            answer.message().parse().map_err(|_| stranger())
        }
        Ok(Err(refusal)) => Err(refusal),
        _ => Err(stranger()),
    }
}

fn failure(address: &str, status: &tonic::Status) -> Error {
    match std::error::Error::source(status) {
        Some(cause) => unreachable(address, cause),
        None => Error::refused(format!(
            "the scheduler at {address} refuses: {}",
            status.message()
        )),
    }
}

fn listen(address: &str) -> Result<(TcpIncoming, std::net::SocketAddr)> {
    let bound = block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        listener
            .local_addr()
            .map(|local| (TcpIncoming::from(listener).with_nodelay(Some(true)), local))
    })?;
    bound.map_err(|cause| Error::refused(format!("cannot listen on {address}: {cause}")))
}

/// A server's work ends with a signal, which is no failure.
fn until_signalled(result: Result<()>) -> Result<()> {
    if crate::runtime::cancel::requested() {
        Ok(())
    } else {
        result
    }
}
