//! A window, with the sort below it, over rows that fit in memory, as those of a few processes do.
//!
//! DataFusion's streaming window works out `lag` or `rank` row by row, and its other one copies
//! every column twice. A process's rows mostly come in order, and then this one copies only the
//! columns that the window reads. If the rows outgrow their share of a memory limit, it hands them
//! to DataFusion's operators, whose sort can spill.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{LexicographicalComparator, concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result as EngineResult;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::{SortExec, sort_batch};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, StandardWindowExpr, WindowAggExec};
use datafusion::physical_plan::{InputOrderMode, WindowExpr, replace_children_if_necessary};
use futures::{StreamExt, TryFutureExt, stream};

use super::streaming::{Streaming, StreamingExec, batch_of, evaluate_all, in_batches};
use crate::error::Error;
use crate::exec::Stop;
use crate::exec::plan_node::{self, Node, Plan, Task};
use crate::exec::source::Stream;
use crate::runtime::lock;

struct WholeWindow {
    calls: Vec<Arc<dyn WindowExpr>>,
    order: LexOrdering,
    input_schema: SchemaRef,
    /// In bytes.
    room: usize,
    /// DataFusion's operator.
    window: Plan,
}

/// For a plan of one partition that has passed the physical optimiser. `room` is in bytes.
pub fn replace(window: &Plan, room: usize) -> Option<Plan> {
    let calls = match window.downcast_ref::<BoundedWindowAggExec>() {
        Some(streaming) => {
            let calls = streaming.window_expr();
            let is_sorted = streaming.input_order_mode == InputOrderMode::Sorted;
            (is_sorted && calls.iter().all(has_no_frame)).then_some(calls)?
        }
        None => window.downcast_ref::<WindowAggExec>()?.window_expr(),
    };
    let sorted = *window.children().first()?;
    let operator = WholeWindow {
        calls: calls.to_vec(),
        order: sorted.properties().output_ordering()?.clone(),
        input_schema: sorted.schema(),
        room,
        window: Arc::clone(window),
    };
    let input = without_sort(sorted)?;
    Some(StreamingExec::like(window, Arc::new(operator), vec![input]))
}

/// The same rows before their sort, which the optimiser may have moved below a projection.
fn without_sort(sorted: &Plan) -> Option<Plan> {
    if let Some(columns) = sorted.downcast_ref::<ProjectionExec>() {
        let input = without_sort(columns.input())?;
        return replace_children_if_necessary(Arc::clone(sorted), vec![input]).ok();
    }
    let sort = sorted.downcast_ref::<SortExec>()?;
    sort.fetch().is_none().then(|| Arc::clone(sort.input()))
}

fn has_no_frame(call: &Arc<dyn WindowExpr>) -> bool {
    let call = call.as_any().downcast_ref::<StandardWindowExpr>();
    let evaluator = call.and_then(|call| call.get_standard_func_expr().create_evaluator().ok());
    evaluator.is_some_and(|evaluator| !evaluator.uses_window_frame())
}

fn joined(arrays: impl Iterator<Item = ArrayRef>) -> EngineResult<ArrayRef> {
    let arrays: Vec<ArrayRef> = arrays.collect();
    Ok(concat(
        &arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

impl WholeWindow {
    async fn run(self: Arc<Self>, mut rows: Stream, task: Task) -> EngineResult<Stream> {
        let memory = MemoryConsumer::new(self.name()).register(task.context.memory_pool());
        let mut batches = Vec::new();
        while let Some(batch) = rows.next().await.transpose()? {
            // As much again holds the columns that are read, and the results.
            let bytes = 2 * get_record_batch_memory_size(&batch);
            batches.extend((batch.num_rows() > 0).then_some(batch));
            if memory.size() + bytes > self.room || memory.try_grow(bytes).is_err() {
                return self.leave_to_datafusion(batches, rows, &task);
            }
        }
        if batches.is_empty() {
            return Ok(rows);
        }
        let mut read = self.read_columns(&batches)?;
        if !self.is_in_order(&read)? {
            drop(read);
            let all = concat_batches(&self.input_schema, &std::mem::take(&mut batches))?;
            read = sort_batch(&all, &self.order, None)?;
            batches.extend(in_batches(read.clone()));
        }
        let results = self.evaluate(&read)?;
        let schema = self.window.schema();
        let mut first = 0;
        let with_results = move |batch: RecordBatch| {
            let _until_the_last_batch = &memory;
            let (_, mut columns, rows) = batch.into_parts();
            columns.extend(results.iter().map(|result| result.slice(first, rows)));
            first += rows;
            batch_of(&schema, columns, rows)
        };
        Ok(stream::iter(batches).map(with_results).boxed())
    }

    /// All rows, with nulls in the columns that neither the order nor a call reads.
    fn read_columns(&self, batches: &[RecordBatch]) -> EngineResult<RecordBatch> {
        let mut expressions: Vec<_> = self.order.iter().map(|key| Arc::clone(&key.expr)).collect();
        for call in &self.calls {
            let all = call.all_expressions();
            expressions.extend([all.args, all.partition_by_exprs, all.order_by_exprs].concat());
        }
        let named = expressions.iter().flat_map(collect_columns);
        let read: Vec<usize> = named.map(|column| column.index()).collect();
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let mut columns = Vec::new();
        for (position, field) in self.input_schema.fields().iter().enumerate() {
            let column = if read.contains(&position) {
                joined(
                    batches
                        .iter()
                        .map(|batch| Arc::clone(batch.column(position))),
                )?
            } else {
                Arc::new(NullArray::new(rows))
            };
            columns.push((field.name().clone(), column, true));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    fn is_in_order(&self, rows: &RecordBatch) -> EngineResult<bool> {
        let keys = self
            .order
            .iter()
            .map(|key| key.evaluate_to_sort_column(rows));
        let order = LexicographicalComparator::try_new(&keys.collect::<EngineResult<Vec<_>>>()?)?;
        Ok((1..rows.num_rows()).all(|row| order.compare(row - 1, row).is_le()))
    }

    /// A column for each call.
    fn evaluate(&self, sorted: &RecordBatch) -> EngineResult<Vec<ArrayRef>> {
        let keys = evaluate_all(self.calls[0].partition_by(), sorted)?;
        let ranges = if keys.is_empty() {
            Vec::from_iter(std::iter::once(0..sorted.num_rows()))
        } else {
            partition(&keys)?.ranges()
        };
        let of_call = |call: &Arc<dyn WindowExpr>| {
            let partitions = ranges
                .iter()
                .map(|rows| sorted.slice(rows.start, rows.len()));
            let results = partitions.map(|rows| call.evaluate(&rows));
            joined(results.collect::<EngineResult<Vec<_>>>()?.into_iter())
        };
        self.calls.iter().map(of_call).collect()
    }

    fn leave_to_datafusion(
        &self,
        taken: Vec<RecordBatch>,
        rest: Stream,
        task: &Task,
    ) -> EngineResult<Stream> {
        let rows = Resumed {
            schema: Arc::clone(&self.input_schema),
            rows: Mutex::new(Some(stream::iter(taken).map(Ok).chain(rest).boxed())),
        };
        let input = plan_node::plan(Arc::new(rows), Vec::new());
        let sort = Arc::new(SortExec::new(self.order.clone(), input));
        let window = replace_children_if_necessary(Arc::clone(&self.window), vec![sort])?;
        Ok(window.execute(0, Arc::clone(&task.context))?.boxed())
    }
}

impl Streaming for WholeWindow {
    fn name(&self) -> &'static str {
        "WholeWindowExec"
    }

    fn stream(self: Arc<Self>, rows: Stream, task: Task) -> EngineResult<Stream> {
        Ok(self
            .run(rows.fuse().boxed(), task)
            .try_flatten_stream()
            .boxed())
    }
}

/// A stream that has been begun, as the input of other operators.
struct Resumed {
    schema: SchemaRef,
    rows: Mutex<Option<Stream>>,
}

impl Node for Resumed {
    fn name(&self) -> &'static str {
        "ResumedExec"
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn start(&self, _: Task) -> EngineResult<Stream> {
        let rows = lock(&self.rows).take();
        rows.ok_or_else(|| Stop::from(Error::internal("a stream was resumed twice")).into())
    }
}
