//! Runs the parts of a plan that never cross processes for a few processes at a time.
//!
//! A join, window or aggregation on `guid` then needs no exchange between threads, its tables fit
//! the processor's cache, and memory does not grow with the number of ranks.
//!
//! Each such part is cut out, and a scan takes its place whose "files" are batches of processes.
//! Opening one runs the part over just those processes, on one thread. A part with several scans is
//! planned anew for each.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result as EngineResult, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScanBuilder, TableType};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryFutureExt};
use tokio::sync::OnceCell;

use super::batch_scan::{self, BatchScan};
use super::locality::{self, scan_of};
use super::physical::{Adjustments, plan_physically};
use super::plan_node::Plan;
use super::scan::Scan;
use super::source::{self, Producer, Stream};
use super::{PlanResult, optimiser, own, split};
use crate::error::Error;
use crate::run::Run;

/// Planning a batch costs about as much as reading a tenth of this.
const BATCH_ROWS: u64 = 1 << 17;
/// With smaller batches than a thread's share, the threads end at about the same time.
const BATCHES_PER_THREAD: u64 = 4;

/// A process's rows mostly come in order. One sort sees that, where a merge of batches does not.
const SORTED_AT_ONCE_BYTES: usize = 32 << 20;

/// `plan` has been optimised, so each scan knows its columns and each join its keys.
pub fn rewrite(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    let rewritten = plan.transform_down(|node| {
        let holds_rows = match &node {
            LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_) => true,
            // These tell the operator below what it need not make.
            LogicalPlan::Projection(columns) => matches!(*columns.input, LogicalPlan::Join(_)),
            other => own::cuts_ranks(other),
        };
        if !holds_rows || !locality::is_local(&node) {
            return Ok(Transformed::no(node));
        }
        let Some(part) = LocalPart::new(&node, state)? else {
            return Ok(Transformed::no(node));
        };
        let source = provider_as_source(Arc::new(part));
        let mut scan = TableScanBuilder::new("by_process", source).build()?;
        scan.projected_schema = Arc::clone(node.schema());
        Ok(Transformed::new(
            LogicalPlan::TableScan(scan),
            true,
            TreeNodeRecursion::Jump,
        ))
    });
    Ok(rewritten?.data)
}

#[derive(Clone)]
struct LocalPart {
    plan: Arc<LogicalPlan>,
    /// Each with its estimated rows.
    batches: Arc<Vec<(Run, u64)>>,
    /// For one thread.
    state: Arc<SessionState>,
    /// For a part with one scan: its plan for several processes, and that for one.
    reused: Option<Arc<[OnceCell<Plan>; 2]>>,
}

impl std::fmt::Debug for LocalPart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe())
    }
}

impl LocalPart {
    /// `None` where whole processes would not keep the threads busy.
    fn new(node: &LogicalPlan, state: &SessionState) -> PlanResult<Option<Self>> {
        let mut scans = Vec::new();
        node.apply(|node| {
            scans.extend(scan_of(node));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let runs: Vec<&Run> = scans.iter().filter_map(Scan::run).collect();
        let threads = state.config().target_partitions() as u64;
        let processes = runs[0].partitions.len();
        // A table with a suffix is that of one process.
        if processes < 2 || runs.iter().any(|run| run.partitions.len() != processes) {
            return Ok(None);
        }
        let sizes = split::sizes(runs[0], |table| {
            scans
                .iter()
                .any(|scan| scan.base().eq_ignore_ascii_case(table.base()))
        })?;
        let total: u64 = sizes.iter().sum();
        if sizes.iter().any(|size| size * threads > total) {
            return Ok(None);
        }
        let batch_rows = BATCH_ROWS.min(total / (BATCHES_PER_THREAD * threads));
        let batches = split::cut(runs[0], &sizes, batch_rows);
        let mut config = state.config().clone().with_target_partitions(1);
        config.options_mut().execution.sort_in_place_threshold_bytes = SORTED_AT_ONCE_BYTES;
        let mut adjustments = Adjustments::new(&config, state.runtime_env());
        adjustments.batches_at_once = Some(threads as usize);
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_physical_optimizer_rules(optimiser::physical_rules(adjustments))
            .with_runtime_env(Arc::clone(state.runtime_env()))
            .build();
        Ok(Some(Self {
            plan: Arc::new(node.clone()),
            batches: Arc::new(batches),
            state: Arc::new(state),
            reused: (scans.len() == 1).then(Arc::default),
        }))
    }

    async fn run(self, number: usize) -> EngineResult<SendableRecordBatchStream> {
        let (batch, _) = &self.batches[number];
        let is_one_process = batch.partitions.len() == 1;
        let Some(reused) = &self.reused else {
            let shared = Arc::default();
            let over_batch = |scan: Scan| Arc::new(scan.over(batch).sharing(&shared)) as _;
            let plan = self.plan_with(is_one_process, over_batch).await?;
            return execute_stream(plan, self.state.task_ctx());
        };
        let over_any_batch = |scan| {
            let state = Arc::clone(&self.state);
            Arc::new(BatchScan { scan, state }) as _
        };
        let plan = reused[usize::from(is_one_process)]
            .get_or_try_init(|| self.plan_with(is_one_process, over_any_batch))
            .await?;
        execute_stream(
            Arc::clone(plan),
            batch_scan::context_for(batch, &self.state),
        )
    }

    /// `table_for` gives what takes each scan's place.
    async fn plan_with(
        &self,
        is_one_process: bool,
        table_for: impl Fn(Scan) -> Arc<dyn TableProvider>,
    ) -> EngineResult<Plan> {
        let mut plan = LogicalPlan::clone(&self.plan);
        if is_one_process {
            plan = plan.transform_down(without_guid_keys)?.data;
        }
        let narrowed = plan.transform_up(|mut node| {
            locality::replace_scan(&mut node, &table_for);
            Ok(Transformed::yes(node))
        })?;
        plan_physically(&self.state, &narrowed.data).await
    }
}

/// Within one process all guids are equal, so hashing or sorting them would be wasted.
fn without_guid_keys(mut node: LogicalPlan) -> EngineResult<Transformed<LogicalPlan>> {
    match &mut node {
        LogicalPlan::Join(join) => {
            let keys = locality::keys_besides_guid(join);
            if !keys.is_empty() {
                join.on = keys;
            }
        }
        LogicalPlan::Window(window) => locality::drop_guid_from_partitions(window),
        _ => {}
    }
    Ok(Transformed::yes(node))
}

#[async_trait]
impl TableProvider for LocalPart {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.plan.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows: u64 = self.batches.iter().map(|(_, rows)| rows).sum();
        let unknown = Statistics::new_unknown(self.plan.schema().inner());
        Some(unknown.with_num_rows(Precision::Inexact(rows as usize)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Plan> {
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

impl Producer for LocalPart {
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
        let Some(&number) = file.extension::<usize>() else {
            return Err(Error::internal("a batch has lost its number").into());
        };
        let schema = Producer::schema(self);
        Ok((self.clone().run(number))
            .try_flatten_stream()
            .map(move |rows| with_schema(&rows?, &schema))
            .boxed())
    }
}

/// Operators may know better than the logical plan which columns can be null.
fn with_schema(rows: &RecordBatch, schema: &SchemaRef) -> EngineResult<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let columns = rows.columns().to_vec();
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &options,
    )?)
}
