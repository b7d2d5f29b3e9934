//! A filter that passes each batch on as it comes.
//!
//! DataFusion's gathers the rows that are left into full batches. That copies them twice, and gives
//! each text a view of its own, where grouping profits from few distinct views. Ours may hold on to
//! more than its rows need, so it stands in only where memory has no limit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{FilterBuilder, FilterPredicate};
use arrow::datatypes::DataType;
use datafusion::common::Result as EngineResult;
use datafusion::physical_plan::filter::FilterExec;
use futures::{StreamExt, TryStreamExt};

use super::streaming::{Physical, Streaming, StreamingExec, batch_of, evaluate};
use crate::cells::is_repeated;
use crate::exec::operator::{Plan, Task};
use crate::exec::source::Stream;

/// Rows may keep buffers alive that are this many times their own size.
const MAX_WASTE: usize = 4;

struct Filter {
    condition: Physical,
    columns: Vec<usize>,
}

/// For a plan that has passed the physical optimiser.
pub fn replace(node: &Plan) -> Option<Plan> {
    let theirs = node.downcast_ref::<FilterExec>()?;
    let all = 0..theirs.input().schema().fields().len();
    let filter = Filter {
        condition: Arc::clone(theirs.predicate()),
        columns: (theirs.projection().as_ref()).map_or(all.collect(), |some| some.to_vec()),
    };
    let input_schema = theirs.input().schema();
    let is_boolean = filter.condition.data_type(&input_schema).ok()? == DataType::Boolean;
    (is_boolean && node.fetch().is_none())
        .then(|| StreamingExec::in_place_of(node, Arc::new(filter)))
}

/// The rows for which `passes` is true.
pub fn kept_rows(batch: &RecordBatch, passes: &BooleanArray) -> EngineResult<RecordBatch> {
    let mut choice = FilterBuilder::new(passes);
    if batch.num_columns() > 1 {
        choice = choice.optimize();
    }
    let choice = choice.build();
    let columns = batch.columns().iter().map(|column| kept(column, &choice));
    let columns = columns.collect::<EngineResult<_>>()?;
    batch_of(batch.schema_ref(), columns, choice.count())
}

fn kept(column: &ArrayRef, choice: &FilterPredicate) -> EngineResult<ArrayRef> {
    let is_sparse = MAX_WASTE * choice.count() < column.len();
    if !is_sparse && column.as_string_view_opt().is_some_and(is_repeated) {
        return Ok(column.slice(0, choice.count()));
    }
    let left = choice.filter(column)?;
    if is_sparse && let Some(texts) = left.as_string_view_opt() {
        let held: usize = texts.data_buffers().iter().map(|bytes| bytes.len()).sum();
        if MAX_WASTE * texts.total_buffer_bytes_used() < held {
            return Ok(Arc::new(texts.gc()));
        }
    }
    Ok(left)
}

impl Streaming for Filter {
    fn name(&self) -> &'static str {
        "KeptRowsExec"
    }

    fn stream(self: Arc<Self>, rows: Stream, _: Task) -> EngineResult<Stream> {
        let filter = move |batch: EngineResult<RecordBatch>| {
            let batch = batch?;
            let passes = evaluate(&self.condition, &batch)?;
            kept_rows(&batch.project(&self.columns)?, passes.as_boolean())
        };
        let has_rows = |batch: &RecordBatch| std::future::ready(batch.num_rows() > 0);
        Ok(rows.map(filter).try_filter(has_rows).boxed())
    }
}
