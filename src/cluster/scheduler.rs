//! Ballista's scheduler, behind the token.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::service::interceptor::InterceptedService;

use super::codec::Codec;
use super::{ASK_SLOTS, MAX_MESSAGE_BYTES, Token};
use crate::error::{Error, Result};
use crate::runtime::bridge::block_on;

/// A busy executor reports every five seconds.
const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves until a signal. `announce` gets the address once it can be used.
pub fn serve(
    address: &str,
    token: Token,
    announce: impl FnOnce(String) -> Result<()>,
) -> Result<()> {
    let (incoming, local) = crate::cluster::listen(address)?;
    let config = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: EXECUTOR_TIMEOUT.as_secs(),
        expire_dead_executor_interval_seconds: 2,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let session = crate::cluster::session_config(SessionConfig::new(), &token);
    let cluster = BallistaCluster::new_memory(
        local.to_string(),
        Arc::new(default_session_builder),
        Arc::new(move || session.clone()),
    );
    let scheduler = block_on(create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(
        cluster,
        Arc::new(config),
    ))?
    .map_err(Error::refused)?;
    let (state, slots) = (Arc::clone(&scheduler.state), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&slots);
    let count_slots = async move {
        loop {
            let executors = state
                .executor_manager
                .get_executors_state()
                .await
                .unwrap_or_default();
            counted.store(
                executors
                    .iter()
                    .map(|(executor, ..)| executor.specification.vcores as usize)
                    .sum(),
                Ordering::Relaxed,
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let service = SchedulerGrpcServer::new(scheduler)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let guarded = InterceptedService::new(service, move |request| match token.admit(request)? {
        request if request.metadata().contains_key(ASK_SLOTS) => Err(tonic::Status::aborted(
            slots.load(Ordering::Relaxed).to_string(),
        )),
        request => Ok(request),
    });
    announce(local.to_string())?;
    let served = block_on(async {
        tokio::spawn(count_slots);
        tonic::transport::Server::builder()
            .add_service(guarded)
            .serve_with_incoming(incoming)
            .await
    });
    crate::cluster::until_signalled(served.and_then(|served| served.map_err(Error::refused)))
}
