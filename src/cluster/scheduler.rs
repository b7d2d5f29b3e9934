//! Ballista's scheduler, behind the token.
//!
//! What rankfold adds needs no calls of its own: it travels in headers, which [`Gate`] reads before
//! Ballista sees the request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::job_status;
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::state::SchedulerState;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::{Request, Status};

use super::codec::Codec;
use super::connection::{self, ASK_SLOTS};
use super::leases::{LEASE_HEADER, Leases};
use super::replay::ReplayingScheduler;
use super::token::Token;
use crate::error::{Error, Result};
use crate::runtime::bridge::block_on;

/// A busy executor reports every five seconds.
const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(20);
const UPKEEP_INTERVAL: Duration = Duration::from_millis(50);

type State = SchedulerState<LogicalPlanNode, PhysicalPlanNode>;

/// Serves until a signal. `announce` gets the address once it can be used.
pub fn serve(
    address: &str,
    token: Token,
    announce: impl FnOnce(String) -> Result<()>,
) -> Result<()> {
    let (incoming, local) = connection::listen(address)?;
    let config = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: EXECUTOR_TIMEOUT.as_secs(),
        expire_dead_executor_interval_seconds: 2,
        // Zero is never: leases decide.
        finished_job_data_clean_up_interval_seconds: 0,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let session = connection::session_config(SessionConfig::new(), &token);
    let cluster = BallistaCluster::new_memory(
        local.to_string(),
        Arc::new(default_session_builder),
        Arc::new(move || session.clone()),
    );
    let jobs = cluster.job_state();
    let scheduler = block_on(create_scheduler(cluster, Arc::new(config)))?;
    let scheduler = scheduler.map_err(Error::refused)?;
    let gate = Arc::new(Gate {
        token,
        slots: AtomicUsize::new(0),
        leases: Leases::default(),
    });
    let upkeep = keep_up(Arc::clone(&gate), Arc::clone(&scheduler.state));
    let service = ReplayingScheduler::new(scheduler, jobs);
    let guarded = InterceptedService::new(service, move |request| gate.admit(request));
    announce(local.to_string())?;
    let served = block_on(async {
        tokio::spawn(upkeep);
        let server = Server::builder().add_service(guarded);
        server.serve_with_incoming(incoming).await
    });
    connection::until_signalled(served.and_then(|served| served.map_err(Error::refused)))
}

struct Gate {
    token: Token,
    /// Counted ahead, since an interceptor cannot wait.
    slots: AtomicUsize,
    leases: Leases,
}

impl Gate {
    fn admit(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let request = self.token.admit(request)?;
        let headers = request.metadata();
        if headers.contains_key(ASK_SLOTS) {
            // An interceptor can answer only with an error.
            let slots = self.slots.load(Ordering::Relaxed);
            return Err(Status::aborted(slots.to_string()));
        }
        if let Some(Ok(job)) = headers.get(LEASE_HEADER).map(|job| job.to_str()) {
            self.leases.renew(job, Instant::now());
        }
        Ok(request)
    }
}

async fn keep_up(gate: Arc<Gate>, state: Arc<State>) {
    loop {
        let slots = count_slots(&state).await;
        gate.slots.store(slots, Ordering::Relaxed);
        free_abandoned_results(&gate.leases, &state).await;
        tokio::time::sleep(UPKEEP_INTERVAL).await;
    }
}

async fn count_slots(state: &State) -> usize {
    let executors = state.executor_manager.get_executors_state().await;
    let executors = executors.iter().flatten();
    executors
        .map(|(executor, ..)| executor.specification.vcores as usize)
        .sum()
}

/// A job that still runs is left to finish, since its client may only be suspended.
async fn free_abandoned_results(leases: &Leases, state: &State) {
    for job in leases.take_expired(Instant::now()) {
        let id = JobId::new(&job);
        let status = state.task_manager.get_job_status(&id).await;
        match status.ok().flatten().and_then(|job| job.status) {
            Some(job_status::Status::Queued(_) | job_status::Status::Running(_)) => {
                leases.renew(&job, Instant::now());
            }
            _ => state.executor_manager.clean_up_job_data(id),
        }
    }
}
