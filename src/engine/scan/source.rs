//! A scan as a DataFusion file source. Ballista divides only such scans among its tasks; any other would run
//! whole in each of them.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as EngineResult, Statistics, exec_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::lookup::{Cache, Loaded};
use super::reading::{OddCells, Reading, Task};

#[derive(Clone)]
pub struct Source {
    pub reading: Arc<Reading>,
    schema: TableSchema,
    cache: Arc<Cache>,
    odd_cells: OddCells,
    metrics: ExecutionPlanMetricsSet,
}

/// Cuts the tasks into at most `parts` stretches of like size. Read one after another, they give the rows in order.
pub fn balance(tasks: Vec<Task>, parts: usize) -> Vec<Vec<Task>> {
    // Opening a piece costs about as much as this many rows.
    let weight = |task: &Task| task.estimated_rows() + 500;
    let (total, mut before) = (tasks.iter().map(weight).sum::<u64>(), 0);
    let mut groups = vec![Vec::new(); parts];
    for task in tasks {
        let middle = before + weight(&task) / 2;
        before += weight(&task);
        groups[(middle * parts as u64 / total) as usize].push(task);
    }
    groups.retain(|group| !group.is_empty());
    groups.resize(groups.len().max(1), Vec::new());
    groups
}

pub fn execution_plan(
    reading: Reading,
    groups: Vec<Vec<Task>>,
    pool: Arc<dyn MemoryPool>,
    odd_cells: OddCells,
) -> Arc<dyn ExecutionPlan> {
    let schema = reading.schema();
    let rows = groups.iter().flatten().map(Task::estimated_rows).sum::<u64>() as usize;
    let statistics = Statistics::new_unknown(&schema)
        .with_num_rows(Precision::Inexact(rows))
        .with_total_byte_size(Precision::Inexact(rows * 12 * schema.fields().len().max(1)));
    let file = |task: Task| {
        let name =
            if let Task::Unit(unit) = &task { format!("rank {}", unit.partition.rank()) } else { "file".to_owned() };
        PartitionedFile::new(name, task.estimated_rows()).with_extension(task)
    };
    let groups = groups.into_iter().map(|tasks| FileGroup::new(tasks.into_iter().map(file).collect())).collect();
    let source = Source {
        reading: Arc::new(reading),
        schema: TableSchema::from(schema),
        cache: Arc::new(Cache::new(pool)),
        odd_cells,
        metrics: ExecutionPlanMetricsSet::new(),
    };
    let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
        .with_file_groups(groups)
        .with_statistics(statistics);
    DataSourceExec::from_data_source(config.with_preserve_order(true).build())
}

impl FileSource for Source {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> EngineResult<Arc<dyn FileOpener>> {
        Ok(Arc::new(Opener { source: self.clone(), held: Arc::default() }))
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
        let bases: Vec<&str> = self.reading.steps.iter().map(|step| step.base.as_str()).collect();
        write!(f, ", table={}, lookups=[{}]", bases[0], bases[1..].join(", "))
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

struct Opener {
    source: Source,
    held: Arc<Mutex<Vec<Arc<Loaded>>>>,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> EngineResult<FileOpenFuture> {
        let (source, held) = (self.source.clone(), Arc::clone(&self.held));
        let open = async move {
            let task =
                file.extension::<Task>().ok_or_else(|| exec_datafusion_err!("a scan's file has lost its task"))?;
            let batches = source.reading.run(task, &source.cache, &held, &source.odd_cells)?;
            Ok(futures::stream::iter(batches.map(|batch| Ok(batch?))).boxed())
        };
        Ok(open.boxed())
    }
}
