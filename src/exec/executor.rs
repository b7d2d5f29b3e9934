//! Runs plans on DataFusion, in this process or on a cluster.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::Optimizer;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::memory::Pool;
use super::physical::plan_physically;
use super::{PlanResult, Stop, by_process};
use crate::cells::{Chunk, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::Context;
use crate::runtime::bridge::{self, wait_for};

/// The rules that move work about. Those that rewrite expressions assume DataFusion's semantics, not SQLite's.
const RULES: [&str; 12] = [
    "optimize_unions",
    "replace_distinct_aggregate",
    "scalar_subquery_to_join",
    "extract_equijoin_predicate",
    "eliminate_duplicated_expr",
    "eliminate_cross_join",
    "eliminate_limit",
    "push_down_limit",
    "push_down_filter",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "optimize_projections",
];
/// How far a later partition may run ahead of the one that is being delivered.
const BATCHES_AHEAD: usize = 16;

pub struct Planned {
    pub plan: LogicalPlan,
    /// A `LIMIT` without an order means the first rows, so the scan must not be split.
    pub is_sequential: bool,
    /// False in the plain plan that tests compare with.
    pub may_run_by_process: bool,
}

pub type Deliver<'d> = &'d mut dyn FnMut(RecordBatch) -> PlanResult<()>;

/// Somewhere else to run plans.
pub trait Remote: Send + Sync {
    fn configure(&self, config: SessionConfig) -> SessionConfig;
    fn execute(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()>;
}

pub struct Executor {
    runtime: Option<Runtime>,
    environment: Arc<RuntimeEnv>,
    threads: usize,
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
        environment = environment.with_memory_pool(Arc::new(Pool::new(limit)));
    }
    environment.build_arc().or_bug()
}

impl Executor {
    pub fn new(context: &Context, remote: Option<Arc<dyn Remote>>) -> Result<Self> {
        Ok(Self {
            runtime: Some(bridge::start(context.threads, context.scope.clone())?),
            environment: environment(context)?,
            threads: context.threads,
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
        SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(Arc::clone(&self.environment))
            .with_default_features()
            .build()
    }

    pub fn run(
        &self,
        Planned {
            plan,
            is_sequential,
            may_run_by_process,
        }: &Planned,
        may_leave: bool,
        deliver: Deliver<'_>,
    ) -> PlanResult<()> {
        let remote = self.remote.as_ref().filter(|_| may_leave);
        let mut config = SessionConfig::new()
            .with_target_partitions(self.threads)
            .with_create_default_catalog_and_schema(false);
        if let Some(remote) = remote {
            config = remote.configure(config);
        }
        if *is_sequential {
            config = config.with_target_partitions(1);
        }
        let rules = Optimizer::new()
            .rules
            .into_iter()
            .filter(|rule| RULES.contains(&rule.name()))
            .collect();
        let state = SessionStateBuilder::new()
            .with_config(configure(config))
            .with_runtime_env(Arc::clone(&self.environment))
            .with_optimizer_rules(rules)
            .build();
        let optimised = state.optimize(plan)?;
        match remote {
            Some(remote) => {
                remote.execute(self.wait(plan_physically(&state, &optimised))??, deliver)
            }
            None if *is_sequential || !*may_run_by_process => {
                self.run_here(&state, &optimised, deliver)
            }
            None => self.run_here(&state, &by_process::rewrite(optimised, &state)?, deliver),
        }
    }

    /// Partitions run at once but are delivered in order, so a plain scan gives its rows as they are stored.
    pub fn run_here(
        &self,
        state: &SessionState,
        optimised: &LogicalPlan,
        deliver: Deliver<'_>,
    ) -> PlanResult<()> {
        self.wait(async {
            let (mut tasks, mut outlets) = (JoinSet::new(), Vec::new());
            for mut stream in execute_stream_partitioned(
                plan_physically(state, optimised).await?,
                state.task_ctx(),
            )? {
                let (inlet, outlet) = tokio::sync::mpsc::channel(BATCHES_AHEAD);
                outlets.push(outlet);
                tasks.spawn(async move {
                    while let Some(batch) = stream.next().await {
                        if inlet.send(batch).await.is_err() {
                            break;
                        }
                    }
                });
            }
            for mut outlet in outlets {
                while let Some(batch) = outlet.recv().await {
                    deliver(batch?)?;
                }
            }
            while let Some(ended) = tasks.join_next().await {
                ended.map_err(|panic| Stop::Failed(Error::internal(panic)))?;
            }
            Ok(())
        })?
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(bridge::stop);
    }
}

/// The kind that shows one of DataFusion's types best.
pub fn kind_of(data_type: &DataType) -> Kind {
    match data_type {
        DataType::Boolean | DataType::Null => Kind::Integer,
        DataType::Binary | DataType::BinaryView => Kind::Blob,
        _ if data_type.is_integer() => Kind::Integer,
        _ if data_type.is_numeric() => Kind::Real,
        _ => Kind::Text,
    }
}

pub fn chunk_of(batch: &RecordBatch) -> Result<Chunk> {
    let convert = |column: &ArrayRef| {
        cast(column, &kind_of(column.data_type()).arrow()).or_else(|_| {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
            Ok::<ArrayRef, arrow::error::ArrowError>(Arc::new(
                (0..column.len())
                    .map(|row| {
                        column
                            .is_valid(row)
                            .then(|| formatter.value(row).to_string())
                    })
                    .collect::<StringViewArray>(),
            ))
        })
    };
    Ok(Chunk::of_columns(
        batch
            .columns()
            .iter()
            .map(convert)
            .collect::<Result<_, _>>()
            .map_err(Error::query)?,
        batch.num_rows(),
    ))
}
