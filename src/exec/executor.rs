//! Runs plans on DataFusion, in this process or on a cluster.
//!
//! Each executor has threads of its own. The caller blocks, and is handed the batches in order.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, stream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::memory::Pool;
use super::physical::{Adjustments, plan_physically};
use super::{
    PlanResult, Stop, by_process, chosen_processes, decline, interruptible, optimiser, own,
    repeated_scans,
};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::bridge::{self, wait_for};
use crate::runtime::{Context, cancel};

/// How far a later partition may run ahead of the one that is being delivered.
const BATCHES_AHEAD: usize = 16;
/// The first waits for no other, so it only needs to even out its reader's pace.
const FIRST_BATCHES_AHEAD: usize = 3;

pub struct Planned {
    pub plan: LogicalPlan,
    /// A `LIMIT` without an order means the first rows, so the scan must not be split.
    pub is_sequential: bool,
    /// False in the plain plan that tests compare with, where no operator of ours stands in either.
    pub may_run_by_process: bool,
    /// Joins sort both sides, which can spill, in place of hashing one, which is much faster.
    pub joins_by_sorting: bool,
}

pub type Deliver<'d> = &'d mut dyn FnMut(RecordBatch) -> PlanResult<()>;

/// Gets each batch with the number of its partition.
type DeliverParts<'d> = &'d mut dyn FnMut(usize, RecordBatch) -> PlanResult<()>;

#[derive(Clone, Copy)]
enum Delivery {
    /// One partition after another, so a plain scan gives its rows as stored.
    InOrder,
    AsTheyCome,
}

/// Somewhere else to run plans.
pub trait Remote: Send + Sync {
    /// How many tasks it runs at once.
    fn slots(&self) -> usize;
    fn configure(&self, config: SessionConfig) -> SessionConfig;
    fn execute(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()>;
}

pub struct Executor {
    runtime: Option<Runtime>,
    environment: Arc<RuntimeEnv>,
    threads: usize,
    memory_limit: Option<usize>,
    pub remote: Option<Arc<dyn Remote>>,
}

/// The settings that our plans rely on, wherever they run.
pub fn configure(mut config: SessionConfig) -> SessionConfig {
    let options = config.options_mut();
    options.execution.enable_file_stream_work_stealing = false;
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    options.optimizer.max_passes = 2;
    // Our pool keeps room for merging spilled runs, and this would not fit a small share of it.
    options.execution.sort_spill_reservation_bytes = 0;
    config
}

pub fn environment(context: &Context) -> Result<Arc<RuntimeEnv>> {
    let mut environment = RuntimeEnvBuilder::new().with_max_temp_directory_size(u64::MAX);
    if let Some(limit) = context.memory_limit {
        environment = environment.with_memory_pool(Pool::shared(limit));
    }
    environment.build_arc().or_bug()
}

impl Executor {
    pub fn new(context: &Context, remote: Option<Arc<dyn Remote>>) -> Result<Self> {
        Ok(Self {
            runtime: Some(bridge::start(context.threads, context.scope.clone())?),
            environment: environment(context)?,
            threads: context.threads,
            memory_limit: context.memory_limit,
            remote,
        })
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.runtime.as_ref().map_or_else(
            || Err(Error::internal("the session has ended")),
            |runtime| wait_for(runtime, future),
        )
    }

    /// With all of DataFusion's own functions and rules.
    pub fn native_state(&self) -> SessionState {
        let mut config = configure(SessionConfig::new().with_target_partitions(self.threads));
        config.options_mut().sql_parser.dialect = datafusion::common::config::Dialect::SQLite;
        let adjustments = Adjustments::new(&config, &self.environment);
        SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(Arc::clone(&self.environment))
            .with_default_features()
            .with_optimizer_rules(optimiser::native_rules())
            .with_physical_optimizer_rules(optimiser::physical_rules(adjustments))
            .build()
    }

    pub fn run(&self, planned: &Planned, may_leave: bool, deliver: Deliver<'_>) -> PlanResult<()> {
        let remote = self.remote.as_deref().filter(|_| may_leave);
        let (state, optimised) = self.optimise(remote, planned)?;
        if let Some(remote) = remote {
            let plan = self.wait(plan_physically(&state, &optimised))??;
            return remote.execute(plan, deliver);
        }
        self.run_in_order(&state, &optimised, deliver)
    }

    /// On this machine, for a caller that keeps all rows, so that no partition waits for another.
    pub fn run_in_parts(&self, planned: &Planned, deliver: DeliverParts<'_>) -> PlanResult<()> {
        let (state, optimised) = self.optimise(None, planned)?;
        self.run_here(&state, &optimised, Delivery::AsTheyCome, deliver)
    }

    fn optimise(
        &self,
        remote: Option<&dyn Remote>,
        planned: &Planned,
    ) -> PlanResult<(SessionState, LogicalPlan)> {
        let state = self.state(remote, planned);
        let mut optimised = state.optimize(&planned.plan)?;
        if planned.may_run_by_process {
            optimised = chosen_processes::rewrite(optimised, &|list| self.texts_of(list, planned))?;
        }
        if remote.is_none() {
            optimised = interruptible::rewrite(optimised)?;
            if planned.may_run_by_process && !planned.is_sequential && !planned.joins_by_sorting {
                optimised = repeated_scans::rewrite(optimised, self.memory_limit)?;
                optimised = by_process::rewrite(optimised, &state)?;
            }
        }
        Ok((state, optimised))
    }

    /// The values of a small plan's one column, if they are texts.
    fn texts_of(&self, list: &LogicalPlan, planned: &Planned) -> Option<HashSet<String>> {
        let mut texts = HashSet::new();
        let state = self.state(None, planned);
        let outcome = self.run_in_order(&state, list, &mut |rows| {
            let Some(column) = rows.column(0).as_string_view_opt() else {
                return decline("a list of other values");
            };
            texts.extend(column.iter().flatten().map(str::to_owned));
            Ok(())
        });
        outcome.ok().map(|()| texts)
    }

    /// For a plan of DataFusion's own front end, made with [`Self::native_state`].
    pub fn run_native(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        deliver: Deliver<'_>,
    ) -> PlanResult<()> {
        let optimised = interruptible::rewrite(state.optimize(plan)?)?;
        self.run_in_order(state, &optimised, deliver)
    }

    fn state(&self, remote: Option<&dyn Remote>, planned: &Planned) -> SessionState {
        let mut config = SessionConfig::new()
            .with_target_partitions(self.threads)
            .with_create_default_catalog_and_schema(false);
        if let Some(remote) = remote {
            config = remote.configure(config);
        }
        if planned.joins_by_sorting {
            // DataFusion always hashes where there is one partition.
            config = config.with_target_partitions(self.threads.max(2));
            config.options_mut().optimizer.prefer_hash_join = false;
        }
        if remote.is_none() && planned.may_run_by_process && !planned.joins_by_sorting {
            config = config.with_extension(Arc::new(own::Allowed));
        }
        if planned.is_sequential {
            config = config.with_target_partitions(1);
        }

        let adjustments = Adjustments::new(&config, &self.environment);
        SessionStateBuilder::new()
            .with_config(configure(config))
            .with_runtime_env(Arc::clone(&self.environment))
            .with_optimizer_rules(optimiser::rules())
            .with_physical_optimizer_rules(optimiser::physical_rules(adjustments))
            .build()
    }

    fn run_in_order(
        &self,
        state: &SessionState,
        optimised: &LogicalPlan,
        deliver: Deliver<'_>,
    ) -> PlanResult<()> {
        self.run_here(state, optimised, Delivery::InOrder, &mut |_, rows| {
            deliver(rows)
        })
    }

    fn run_here(
        &self,
        state: &SessionState,
        optimised: &LogicalPlan,
        delivery: Delivery,
        deliver: DeliverParts<'_>,
    ) -> PlanResult<()> {
        self.wait(async {
            let plan = plan_physically(state, optimised).await?;
            let partitions = execute_stream_partitioned(plan, state.task_ctx())?;
            drive(partitions, delivery, deliver).await
        })?
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(bridge::stop);
    }
}

/// Runs all partitions at once.
async fn drive(
    partitions: Vec<SendableRecordBatchStream>,
    delivery: Delivery,
    deliver: DeliverParts<'_>,
) -> PlanResult<()> {
    let mut tasks = JoinSet::new();
    let mut outputs = Vec::new();
    for (number, mut partition) in partitions.into_iter().enumerate() {
        let ahead = if number == 0 {
            FIRST_BATCHES_AHEAD
        } else {
            BATCHES_AHEAD
        };
        let (sender, mut receiver) = mpsc::channel(ahead);
        let output = stream::poll_fn(move |waker| receiver.poll_recv(waker));
        outputs.push(output.map(move |batch| (number, batch)));
        tasks.spawn(async move {
            while let Some(batch) = partition.next().await {
                if sender.send(batch).await.is_err() {
                    break;
                }
            }
        });
    }
    let mut batches = match delivery {
        Delivery::InOrder => stream::iter(outputs).flatten().left_stream(),
        Delivery::AsTheyCome => stream::select_all(outputs).right_stream(),
    };
    while let Some((number, batch)) = batches.next().await {
        cancel::check()?;
        deliver(number, batch?)?;
    }
    while let Some(ended) = tasks.join_next().await {
        ended.map_err(|panic| Stop::Failed(Error::internal(panic)))?;
    }
    Ok(())
}
