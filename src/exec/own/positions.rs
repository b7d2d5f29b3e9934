//! Adds a column that ascends in the order in which one thread would have read the rows.
//!
//! A scan's partitions are consecutive stretches, so a row's partition and its number there do.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;

use super::node::{Compile, Node, Step, numbered_schema};
use super::streaming::{Streaming, batch_of};
use crate::exec::operator::Task;
use crate::exec::source::Stream;

/// A position's low bits count the rows of a partition.
const ROW_BITS: u32 = 44;

/// Whether a position is one of these, which no two rows share. A row's number within its group is
/// lower than any.
pub fn numbers_all_rows(position: i64) -> bool {
    position >> ROW_BITS > 0
}

pub fn with_positions(input: LogicalPlan, name: &str) -> EngineResult<LogicalPlan> {
    let node = Node {
        step: Arc::new(Numbering(name.to_owned())),
        schema: numbered_schema(&input, name)?,
        inputs: vec![input],
    };
    Ok(node.into_plan())
}

/// With the name of the new column.
#[derive(Debug)]
struct Numbering(String);

impl Step for Numbering {
    fn name(&self) -> &'static str {
        "Positions"
    }

    fn position_column(&self) -> Option<&str> {
        Some(&self.0)
    }

    fn operator(&self, node: &Node, _: Compile<'_>) -> EngineResult<Arc<dyn Streaming>> {
        Ok(Arc::new(Positions(Arc::clone(node.schema.inner()))))
    }
}

struct Positions(SchemaRef);

impl Streaming for Positions {
    fn name(&self) -> &'static str {
        "PositionsExec"
    }

    fn stream(self: Arc<Self>, rows: Stream, task: Task) -> EngineResult<Stream> {
        let mut next = (task.partition as i64 + 1) << ROW_BITS;
        let numbered = rows.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            let first = next;
            next += rows as i64;
            columns.push(Arc::new(Int64Array::from_iter_values(first..next)));
            batch_of(&self.0, columns, rows)
        });
        Ok(numbered.boxed())
    }
}
