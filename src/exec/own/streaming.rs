//! Operators that turn each partition of their first input into one of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result as EngineResult;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt};

use crate::exec::plan_node::{self, Node, Plan, Task};
use crate::exec::source::Stream;

const BATCH_ROWS: usize = 8192;

pub type Physical = Arc<dyn PhysicalExpr>;

pub trait Streaming: Send + Sync + 'static {
    /// Such as `SweepJoinExec`.
    fn name(&self) -> &'static str;

    /// `rows` are the task's partition of the first input.
    fn stream(self: Arc<Self>, rows: Stream, task: Task) -> EngineResult<Stream>;
}

pub struct StreamingExec {
    operator: Arc<dyn Streaming>,
    schema: SchemaRef,
}

impl StreamingExec {
    pub fn plan(operator: Arc<dyn Streaming>, inputs: Vec<Plan>, schema: SchemaRef) -> Plan {
        plan_node::plan(Arc::new(Self { operator, schema }), inputs)
    }

    pub fn in_place_of(theirs: &Plan, operator: Arc<dyn Streaming>) -> Plan {
        Self::like(
            theirs,
            operator,
            theirs.children().into_iter().cloned().collect(),
        )
    }

    /// It gives what `theirs` would, from other inputs.
    pub fn like(theirs: &Plan, operator: Arc<dyn Streaming>, inputs: Vec<Plan>) -> Plan {
        let schema = theirs.schema();
        let properties = Arc::clone(theirs.properties());
        plan_node::plan_with(Arc::new(Self { operator, schema }), inputs, properties)
    }
}

impl Node for StreamingExec {
    fn name(&self) -> &'static str {
        self.operator.name()
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn is_sized_like_input(&self) -> bool {
        true
    }

    fn start(&self, task: Task) -> EngineResult<Stream> {
        let rows = task.inputs[0].execute(task.partition, Arc::clone(&task.context))?;
        Arc::clone(&self.operator).stream(Box::pin(rows), task)
    }
}

pub fn evaluate(expr: &Physical, batch: &RecordBatch) -> EngineResult<ArrayRef> {
    expr.evaluate(batch)?.into_array(batch.num_rows())
}

pub fn evaluate_all(exprs: &[Physical], batch: &RecordBatch) -> EngineResult<Vec<ArrayRef>> {
    exprs.iter().map(|expr| evaluate(expr, batch)).collect()
}

/// It may have no columns.
pub fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> EngineResult<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options);
    Ok(batch?)
}

/// For an operator that holds rows back. `step` gets each batch, and `None` after the last.
pub fn map_to_end(
    rows: Stream,
    mut step: impl FnMut(Option<RecordBatch>) -> EngineResult<Option<RecordBatch>> + Send + 'static,
) -> Stream {
    let end = futures::stream::iter([Ok(None)]);
    let batches = rows.map_ok(Some).chain(end);
    let output = batches.try_filter_map(move |batch| std::future::ready(step(batch)));
    output.boxed()
}

/// In slices that fit the processor's cache.
pub fn in_batches(all: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
    starts.map(move |start| all.slice(start, BATCH_ROWS.min(all.num_rows() - start)))
}
