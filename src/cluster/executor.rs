//! Ballista's executor, with our scans and functions, behind the token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::JobId;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorStoppedParams, GetJobStatusParams, job_status,
};
use ballista_core::serde::scheduler::{
    ExecutorOperatingSystemSpecification, ExecutorSpecification,
};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use tonic::service::interceptor::InterceptedService;

use super::codec::Codec;
use super::{MAX_MESSAGE_BYTES, Scheduler, Token};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::executor;
use crate::runtime::bridge::block_on;
use crate::runtime::{Context, cancel, lock};

/// A job script starts the scheduler and its executors at about the same time.
const WAIT_FOR_SCHEDULER: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

pub struct Settings<'a> {
    pub scheduler: &'a str,
    /// `HOST:PORT`, where port 0 is any free one.
    pub listen: &'a str,
    /// The host by which others reach this executor, if it is not the one that it listens on.
    pub advertise: Option<&'a str>,
}

/// Serves until a signal, with one task slot for each of the context's threads.
pub fn serve(
    settings: &Settings<'_>,
    token: Token,
    context: &Context,
    announce: impl FnOnce(String) -> Result<()>,
) -> Result<()> {
    let (mut scheduler, began) = (
        crate::cluster::scheduler_at(settings.scheduler, &token)?,
        Instant::now(),
    );
    while let Err(status) = block_on(crate::cluster::ask_slots(scheduler.clone()))? {
        if status.code() != tonic::Code::Unavailable || began.elapsed() > WAIT_FOR_SCHEDULER {
            return Err(crate::cluster::failure(settings.scheduler, &status));
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
    let (incoming, local) = crate::cluster::listen(settings.listen)?;
    let own_host = if local.ip().is_unspecified() {
        crate::runtime::hostname()
    } else {
        local.ip().to_string()
    };
    let registration = ExecutorRegistration {
        id: ballista_core::ids::new_instance_id(),
        host: Some(settings.advertise.map_or(own_host, str::to_owned)),
        port: local.port().into(),
        grpc_port: 0,
        specification: Some(
            ExecutorSpecification::default()
                .with_vcores(context.threads as u32)
                .into(),
        ),
        os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
        ballista_protocol_version: ballista_core::BALLISTA_PROTOCOL_VERSION,
    };
    let stopped = ExecutorStoppedParams {
        executor_id: registration.id.clone(),
        reason: "signalled".to_owned(),
    };
    let workspace = tempfile::Builder::new()
        .prefix("rankfold-executor-")
        .tempdir()
        .writing(std::env::temp_dir())?;
    let (folder, environment) = (
        workspace.path().to_string_lossy().into_owned(),
        executor::environment(context)?,
    );
    let (config, tasks) = (
        crate::cluster::session_config(SessionConfig::new(), &token),
        Arc::new(Tasks::default()),
    );
    let (runtime, config) = (
        Arc::new(move |_: &SessionConfig| Ok(Arc::clone(&environment))),
        Arc::new(move || config.clone()),
    );
    let executor = Executor::new(
        registration,
        &folder,
        runtime,
        config,
        Arc::default(),
        Arc::new(LoggingMetricsCollector::default()),
        context.threads,
        Arc::clone(&tasks) as _,
    );
    let executor = Arc::new(executor);
    let codec: BallistaCodec = BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(Codec::default()),
    );
    let service = FlightServiceServer::new(BallistaFlightService::new(folder))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let guarded = InterceptedService::new(service, move |request| token.admit(request));
    announce(local.to_string())?;
    let served = block_on(async {
        tokio::spawn(watch(tasks, Arc::clone(&executor), scheduler.clone()));
        tokio::spawn(
            tonic::transport::Server::builder()
                .add_service(guarded)
                .serve_with_incoming(incoming),
        );
        poll_loop(
            scheduler.clone(),
            executor,
            codec,
            None,
            None,
            ExecutorHealth::new(),
        )
        .await
    });
    let _ = cancel::suspended(|| {
        block_on(async {
            tokio::time::timeout(4 * WATCH_INTERVAL, scheduler.executor_stopped(stopped)).await
        })
    });
    crate::cluster::until_signalled(served.and_then(|served| served.map_err(Error::refused)))
}

/// Its job, stage and number, and what lives for as long as it runs.
type Task = (JobId, usize, usize, Weak<dyn QueryStageExecutor>);

/// Ballista's own engine, noting each task that it starts.
#[derive(Default)]
struct Tasks(Mutex<Vec<Task>>);

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> datafusion::common::Result<Arc<dyn QueryStageExecutor>> {
        let started = DefaultExecutionEngine::new().create_query_stage_exec(
            job.clone(),
            stage,
            task,
            partitions,
            plan,
            folder,
            config,
        )?;
        lock(&self.0).push((job, stage, task, Arc::downgrade(&started)));
        Ok(started)
    }
}

/// The scheduler does not tell a pulling executor that a job has been cancelled, so it asks.
async fn watch(tasks: Arc<Tasks>, executor: Arc<Executor>, mut scheduler: Scheduler) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        lock(&tasks.0).retain(|(.., started)| started.strong_count() > 0);
        let (running, mut has_failed) = (lock(&tasks.0).clone(), HashMap::new());
        for (job, stage, task, _) in running {
            if !has_failed.contains_key(&job) {
                let answer = scheduler
                    .get_job_status(GetJobStatusParams {
                        job_id: job.to_string(),
                    })
                    .await;
                let status = answer
                    .ok()
                    .and_then(|answer| answer.into_inner().status?.status);
                has_failed.insert(
                    job.clone(),
                    matches!(status, Some(job_status::Status::Failed(_))),
                );
            }
            if has_failed[&job] {
                let _ = executor.cancel_task(job, stage, task).await;
            }
        }
    }
}
