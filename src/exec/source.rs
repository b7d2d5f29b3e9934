//! A DataFusion file source whose "files" are pieces of work.
//!
//! Ballista divides only file scans among its tasks. Any other leaf would run whole in each of
//! them, and so double its rows.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as EngineResult, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::PlanResult;

/// A rough mean, by which the optimiser picks the smaller side of a join.
const CELL_BYTES: usize = 12;
/// Opening a piece costs about as much as reading this many rows.
const OPENING_ROWS: u64 = 500;

pub type Batches = Box<dyn Iterator<Item = PlanResult<RecordBatch>> + Send>;
pub type Stream = futures::stream::BoxStream<'static, EngineResult<RecordBatch>>;

pub fn stream(batches: Batches) -> Stream {
    futures::stream::iter(batches.map(|batch| Ok(batch?))).boxed()
}

/// Turns a file's extension into rows.
pub trait Producer: Clone + Send + Sync + Unpin + 'static {
    fn schema(&self) -> SchemaRef;
    /// For `EXPLAIN`.
    fn describe(&self) -> String;
    /// The copy that takes one partition's files, one after another.
    fn for_partition(&self) -> Self;
    fn produce(&self, file: &PartitionedFile) -> PlanResult<Stream>;
}

#[derive(Clone)]
struct Source<P> {
    producer: P,
    schema: TableSchema,
    metrics: ExecutionPlanMetricsSet,
}

pub fn plan(
    producer: impl Producer,
    groups: Vec<Vec<PartitionedFile>>,
    estimated_rows: Option<usize>,
) -> Arc<dyn ExecutionPlan> {
    let schema = producer.schema();
    let rows = estimated_rows.map_or(Precision::Absent, Precision::Inexact);
    let bytes = rows.map(|rows| rows * CELL_BYTES * schema.fields().len().max(1));
    let statistics = Statistics::new_unknown(&schema)
        .with_num_rows(rows)
        .with_total_byte_size(bytes);
    let source = Source {
        producer,
        schema: TableSchema::from(schema),
        metrics: ExecutionPlanMetricsSet::new(),
    };
    let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
        .with_file_groups(groups.into_iter().map(FileGroup::new).collect())
        .with_statistics(statistics);
    DataSourceExec::from_data_source(config.with_preserve_order(true).build())
}

/// Cuts files, whose sizes are estimated rows, into at most `parts` stretches of like size. Read
/// one after another, those give the rows in order.
pub fn balanced_plan(
    producer: impl Producer,
    files: Vec<PartitionedFile>,
    parts: usize,
) -> Arc<dyn ExecutionPlan> {
    let weight = |file: &PartitionedFile| file.object_meta.size + OPENING_ROWS;
    let total: u64 = files.iter().map(weight).sum();
    let rows: u64 = files.iter().map(|file| file.object_meta.size).sum();
    let mut groups = vec![Vec::new(); parts];
    let mut before = 0;
    for file in files {
        let middle = before + weight(&file) / 2;
        before += weight(&file);
        groups[(middle * parts as u64 / total) as usize].push(file);
    }
    groups.retain(|group| !group.is_empty());
    groups.resize(groups.len().max(1), Vec::new());
    plan(producer, groups, Some(rows as usize))
}

/// Undoes [`plan`].
#[cfg(feature = "cluster")]
pub fn parts_of<P: Producer>(plan: &Arc<dyn ExecutionPlan>) -> Option<(&P, &[FileGroup])> {
    let (config, source) = plan
        .downcast_ref::<DataSourceExec>()?
        .downcast_to_file_source::<Source<P>>()?;
    Some((&source.producer, &config.file_groups))
}

impl<P: Producer> FileSource for Source<P> {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> EngineResult<Arc<dyn FileOpener>> {
        Ok(Arc::new(Opener(self.producer.for_partition())))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, _: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "rocpd"
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ", {}", self.producer.describe())
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

struct Opener<P>(P);

impl<P: Producer> FileOpener for Opener<P> {
    fn open(&self, file: PartitionedFile) -> EngineResult<FileOpenFuture> {
        let producer = self.0.clone();
        let open = async move {
            let_woken_tasks_run().await;
            Ok(producer.produce(&file)?)
        };
        Ok(open.boxed())
    }
}

/// Tokio keeps a task that this one has woken for this thread, where it would wait out a whole
/// scan while other threads idle. That follows each wait for a shared result, such as the held side
/// of a join. A task that wakes itself, unlike one in `yield_now`, can go on on any thread.
async fn let_woken_tasks_run() {
    let mut has_yielded = false;
    let yield_once = |context: &mut Context<'_>| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(yield_once).await;
}
