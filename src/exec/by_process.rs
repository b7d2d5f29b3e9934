//! Runs the parts of a plan that never cross processes for a few processes at a time.
//!
//! A join, window or aggregation on `guid` then needs no exchange between threads, its tables fit the processor's
//! cache, and memory does not grow with the number of ranks.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    Expr, Join, JoinType, LogicalPlan, TableScan, TableScanBuilder, TableType,
};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::physical::plan_physically;
use super::scan::Scan;
use super::source::{self, Producer, Stream};
use super::{PlanResult, Stop, split};
use crate::error::Error;
use crate::run::Run;

/// Planning a batch costs about as much as reading a tenth of this.
const BATCH_ROWS: u64 = 1 << 17;

/// The columns that hold the guid of their row's process.
type Guids = HashSet<String>;

fn scan_of(node: &LogicalPlan) -> Option<Scan> {
    let LogicalPlan::TableScan(table) = node else {
        return None;
    };
    source_as_provider(&table.source)
        .ok()?
        .downcast_ref::<Scan>()
        .cloned()
}

fn is_guid(expr: &Expr, guids: &Guids) -> bool {
    expr.clone()
        .unalias()
        .try_as_col()
        .is_some_and(|column| guids.contains(&column.name))
}

/// `None` unless each row comes from one process alone.
fn guids(node: &LogicalPlan) -> Option<Guids> {
    if node
        .apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))
        .ok()?
        == TreeNodeRecursion::Stop
    {
        return None;
    }
    let passed_on = |exprs: &[Expr], known: Guids| {
        let columns = exprs
            .iter()
            .zip(node.schema().fields())
            .filter(|(expr, _)| is_guid(expr, &known));
        columns
            .map(|(_, field)| field.name().clone())
            .collect::<Guids>()
    };
    match node {
        LogicalPlan::TableScan(_) => Some(scan_of(node)?.of_run()?.2.into_iter().collect()),
        LogicalPlan::Filter(filter) => guids(&filter.input),
        LogicalPlan::Projection(projection) => Some(passed_on(&projection.expr, guids(&projection.input)?)),
        LogicalPlan::Aggregate(groups) => Some(passed_on(&groups.group_expr, guids(&groups.input)?)).filter(|keys| !keys.is_empty()),
        LogicalPlan::Window(window) => guids(&window.input).filter(|known| {
            window.window_expr.iter().all(|expr| {
                matches!(expr.clone().unalias(), Expr::WindowFunction(call) if call.params.partition_by.iter().any(|key| is_guid(key, known)))
            })
        }),
        LogicalPlan::Join(join) => {
            let (left, right) = (guids(&join.left)?, guids(&join.right)?);
            let is_local = join.on.iter().any(|(a, b)| is_guid(a, &left) && is_guid(b, &right));
            match join.join_type {
                JoinType::Inner if is_local => Some(&left | &right),
                JoinType::Left | JoinType::LeftSemi if is_local => Some(left),
                _ => None,
            }
        }
        _ => None,
    }
}

/// `plan` has been optimised, so each scan knows its columns and each join its keys.
pub fn rewrite(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    let rewritten = plan.transform_down(|node| {
        let holds_rows = matches!(
            node,
            LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
        );
        let Some(part) = (holds_rows && guids(&node).is_some())
            .then(|| Part::new(&node, state))
            .transpose()?
            .flatten()
        else {
            return Ok(Transformed::no(node));
        };
        let scan =
            TableScanBuilder::new("by_process", provider_as_source(Arc::new(part))).build()?;
        Ok(Transformed::new(
            LogicalPlan::TableScan(TableScan {
                projected_schema: Arc::clone(node.schema()),
                ..scan
            }),
            true,
            TreeNodeRecursion::Jump,
        ))
    });
    Ok(rewritten?.data)
}

#[derive(Clone)]
struct Part {
    plan: Arc<LogicalPlan>,
    /// Each with its estimated rows.
    batches: Arc<Vec<(Run, u64)>>,
    /// For one thread.
    state: Arc<SessionState>,
}

impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe())
    }
}

impl Part {
    /// `None` where whole processes would not keep the threads busy.
    fn new(node: &LogicalPlan, state: &SessionState) -> PlanResult<Option<Self>> {
        let mut scans = Vec::new();
        node.apply(|node| {
            scans.extend(scan_of(node));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let (runs, bases): (Vec<&Run>, Vec<&str>) = scans
            .iter()
            .filter_map(Scan::of_run)
            .map(|(run, base, _)| (run, base))
            .unzip();
        let (threads, processes) = (
            state.config().target_partitions() as u64,
            runs[0].partitions.len(),
        );
        // A table with a suffix is that of one process.
        if processes < 2 || runs.iter().any(|run| run.partitions.len() != processes) {
            return Ok(None);
        }
        let sizes = split::sizes(runs[0], |table| {
            bases
                .iter()
                .any(|base| base.eq_ignore_ascii_case(table.base()))
        })?;
        let total: u64 = sizes.iter().sum();
        if sizes.iter().any(|size| size * threads > total) {
            return Ok(None);
        }
        let batches = split::cut(runs[0], &sizes, BATCH_ROWS.min(total / (4 * threads)));
        let config = state.config().clone().with_target_partitions(1);
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(Arc::clone(state.runtime_env()))
            .build();
        Ok(Some(Self {
            plan: Arc::new(node.clone()),
            batches: Arc::new(batches),
            state: Arc::new(state),
        }))
    }

    fn plan_for(&self, batch: &Run) -> EngineResult<LogicalPlan> {
        let narrowed = LogicalPlan::clone(&self.plan).transform_up(|node| {
            Ok(Transformed::yes(match (scan_of(&node), node) {
                (Some(scan), LogicalPlan::TableScan(table)) => LogicalPlan::TableScan(TableScan {
                    source: provider_as_source(Arc::new(scan.over(batch))),
                    ..table
                }),
                // Within one process all guids are equal, so hashing them would be wasted.
                (_, LogicalPlan::Join(join)) if batch.partitions.len() == 1 => {
                    let [left, right] =
                        [&join.left, &join.right].map(|side| guids(side).unwrap_or_default());
                    let others: Vec<_> = join
                        .on
                        .iter()
                        .filter(|(a, b)| !(is_guid(a, &left) && is_guid(b, &right)))
                        .cloned()
                        .collect();
                    LogicalPlan::Join(if others.is_empty() {
                        join
                    } else {
                        Join { on: others, ..join }
                    })
                }
                (_, node) => node,
            }))
        });
        Ok(narrowed?.data)
    }
}

#[async_trait]
impl TableProvider for Part {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.plan.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let files = self.batches.iter().enumerate().map(|(number, (_, rows))| {
            PartitionedFile::new("processes", *rows).with_extension(number)
        });
        Ok(source::balanced_plan(
            self.clone(),
            files.collect(),
            state.config().target_partitions(),
        ))
    }
}

impl Producer for Part {
    fn schema(&self) -> SchemaRef {
        TableProvider::schema(self)
    }

    fn describe(&self) -> String {
        format!(
            "in {} batches of processes: [{}]",
            self.batches.len(),
            self.plan.display()
        )
    }

    fn for_partition(&self) -> Self {
        self.clone()
    }

    fn produce(&self, file: &PartitionedFile) -> PlanResult<Stream> {
        let number = file
            .extension::<usize>()
            .ok_or_else(|| Stop::from(Error::internal("a batch has lost its number")))?;
        let (plan, state, schema) = (
            self.plan_for(&self.batches[*number].0)?,
            Arc::clone(&self.state),
            Producer::schema(self),
        );
        let batches =
            async move { execute_stream(plan_physically(&state, &plan).await?, state.task_ctx()) }
                .try_flatten_stream();
        let conformed = batches.and_then(move |batch| {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            std::future::ready(
                RecordBatch::try_new_with_options(
                    Arc::clone(&schema),
                    batch.columns().to_vec(),
                    &options,
                )
                .map_err(Into::into),
            )
        });
        Ok(conformed.boxed())
    }
}
