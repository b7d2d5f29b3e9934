//! Ballista's executor, with our scans and functions, behind the token.
//!
//! It does three things at once: it polls the scheduler for tasks, serves their results over Arrow
//! Flight, and stops the tasks of jobs that have ended.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::JobId;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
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
use tonic::transport::Server;

use super::codec::Codec;
use super::connection::{self, MAX_MESSAGE_BYTES, RETRY_INTERVAL, SchedulerClient};
use super::replay::RepeatingPoller;
use super::token::Token;
use crate::error::{Error, ErrorContext, Result};
use crate::exec::executor;
use crate::runtime::Scope;
use crate::runtime::bridge::block_on;
use crate::runtime::{Context, cancel, lock};

/// A job script starts the scheduler and its executors at about the same time.
const WAIT_FOR_SCHEDULER: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(500);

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
    let mut scheduler = wait_for_scheduler(settings.scheduler, &token)?;
    let (incoming, local) = connection::listen(settings.listen)?;
    let registration = registration(local, settings.advertise, context.threads);
    let executor_id = registration.id.clone();
    let workspace = tempfile::Builder::new()
        .prefix("rankfold-executor-")
        .tempdir()
        .inspect(|folder| crate::runtime::leftovers::track(folder.path()))
        .writing(std::env::temp_dir())?;
    let folder = workspace.path().to_string_lossy().into_owned();
    let environment = executor::environment(context)?;
    let config = connection::session_config(SessionConfig::new(), &token);
    let tasks = Arc::new(Tasks::default());
    let executor = Arc::new(Executor::new(
        registration,
        &folder,
        Arc::new(move |_: &SessionConfig| Ok(Arc::clone(&environment))),
        Arc::new(move || config.clone()),
        Arc::default(),
        Arc::new(LoggingMetricsCollector::default()),
        context.threads,
        Arc::clone(&tasks) as _,
    ));
    let codec: BallistaCodec = BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(Codec::for_executor(Scope::current())),
    );
    let for_polls = connection::scheduler_at(settings.scheduler, &token)?;
    let poller = RepeatingPoller::new(executor_id.clone(), for_polls, scheduler.clone());
    let poller = SchedulerGrpcClient::new(poller).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let results = FlightServiceServer::new(BallistaFlightService::new(folder))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let results = InterceptedService::new(results, move |request| token.admit(request));
    announce(local.to_string())?;
    let served = block_on(async {
        tokio::spawn(stop_ended_jobs(
            tasks,
            Arc::clone(&executor),
            scheduler.clone(),
        ));
        tokio::spawn(
            Server::builder()
                .add_service(results)
                .serve_with_incoming(incoming),
        );
        poll_loop(poller, executor, codec, None, None, ExecutorHealth::new()).await
    });
    let farewell = scheduler.executor_stopped(ExecutorStoppedParams {
        executor_id,
        reason: "signalled".to_owned(),
    });
    let farewell = async { tokio::time::timeout(FAREWELL_TIMEOUT, farewell).await };
    let _ = cancel::suspended(|| block_on(farewell));
    connection::until_signalled(served.and_then(|served| served.map_err(Error::refused)))
}

fn wait_for_scheduler(address: &str, token: &Token) -> Result<SchedulerClient> {
    let scheduler = connection::scheduler_at(address, token)?;
    let began = Instant::now();
    while let Err(status) = block_on(connection::ask_slots(scheduler.clone()))? {
        if connection::is_refusal(&status) || began.elapsed() > WAIT_FOR_SCHEDULER {
            return Err(connection::scheduler_error(address, &status));
        }
        std::thread::sleep(RETRY_INTERVAL);
        cancel::check()?;
    }
    Ok(scheduler)
}

fn registration(local: SocketAddr, advertised: Option<&str>, slots: usize) -> ExecutorRegistration {
    let host = match advertised {
        Some(host) => host.to_owned(),
        None if local.ip().is_unspecified() => crate::runtime::hostname(),
        None => local.ip().to_string(),
    };
    let specification = ExecutorSpecification::default().with_vcores(slots as u32);
    ExecutorRegistration {
        id: ballista_core::ids::new_instance_id(),
        host: Some(host),
        port: local.port().into(),
        grpc_port: 0,
        specification: Some(specification.into()),
        os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
        ballista_protocol_version: ballista_core::BALLISTA_PROTOCOL_VERSION,
    }
}

#[derive(Clone)]
struct Task {
    job: JobId,
    stage: usize,
    number: usize,
    /// Lives for as long as the task runs.
    execution: Weak<dyn QueryStageExecutor>,
}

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
        lock(&self.0).push(Task {
            job,
            stage,
            number: task,
            execution: Arc::downgrade(&started),
        });
        Ok(started)
    }
}

impl Tasks {
    fn running(&self) -> Vec<Task> {
        let mut tasks = lock(&self.0);
        tasks.retain(|task| task.execution.strong_count() > 0);
        tasks.clone()
    }
}

/// The scheduler does not tell a pulling executor that a job has been cancelled, so it asks.
async fn stop_ended_jobs(
    tasks: Arc<Tasks>,
    executor: Arc<Executor>,
    mut scheduler: SchedulerClient,
) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let running = tasks.running();
        let jobs: HashSet<&JobId> = running.iter().map(|task| &task.job).collect();
        for job in jobs {
            if !has_ended(job, &mut scheduler).await {
                continue;
            }
            for task in running.iter().filter(|task| task.job == *job) {
                let _ = executor
                    .cancel_task(job.clone(), task.stage, task.number)
                    .await;
            }
        }
    }
}

/// A job has ended too if the scheduler does not know it, as after a restart.
async fn has_ended(job: &JobId, scheduler: &mut SchedulerClient) -> bool {
    let job_id = job.to_string();
    let Ok(answer) = scheduler
        .get_job_status(GetJobStatusParams { job_id })
        .await
    else {
        return false;
    };
    let status = answer.into_inner().status.and_then(|job| job.status);
    !matches!(
        status,
        Some(job_status::Status::Queued(_) | job_status::Status::Running(_))
    )
}
