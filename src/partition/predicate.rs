//! A time window as a DataFusion predicate on an event's start and end.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};

use super::time_columns::TimeColumns;
use crate::cells::RangeFilter;
use crate::error::{ErrorContext, Result};
use crate::time::Bounds;

pub struct Predicate {
    schema: SchemaRef,
    expression: BinaryExpr,
}

/// Of an event's start and end: the one that must not lie before the window, then the one that
/// must not lie after it.
fn compared<T>(bounds: Bounds, start: T, end: T) -> (T, T) {
    if bounds.inclusive {
        (start, end)
    } else {
        (end, start)
    }
}

impl Predicate {
    pub fn new(bounds: Bounds) -> Self {
        let fields = ["start", "end"].map(|name| Field::new(name, DataType::Int64, true));
        let (not_before, not_after) =
            compared(bounds, Column::new("start", 0), Column::new("end", 1));
        let from = BinaryExpr::new(Arc::new(not_before), Operator::GtEq, lit(bounds.start));
        let to = BinaryExpr::new(Arc::new(not_after), Operator::LtEq, lit(bounds.end));
        Self {
            schema: Arc::new(Schema::new(fields.to_vec())),
            expression: BinaryExpr::new(Arc::new(from), Operator::And, Arc::new(to)),
        }
    }

    /// The same condition, in the form by which a storage skips row groups.
    pub fn range_filters(bounds: Bounds, times: TimeColumns) -> [RangeFilter; 2] {
        let (not_before, not_after) = compared(bounds, times.start, times.end);
        [
            RangeFilter {
                column: not_before.into(),
                values: bounds.start..=i64::MAX,
            },
            RangeFilter {
                column: not_after.into(),
                values: i64::MIN..=bounds.end,
            },
        ]
    }

    pub fn evaluate(&self, starts: Int64Array, ends: Int64Array) -> Result<BooleanArray> {
        let schema = Arc::clone(&self.schema);
        let batch =
            RecordBatch::try_new(schema, vec![Arc::new(starts), Arc::new(ends)]).or_bug()?;
        let is_inside = self.expression.evaluate(&batch).or_bug()?;
        let is_inside = is_inside.into_array(batch.num_rows()).or_bug()?;
        Ok(is_inside.as_boolean().clone())
    }
}

impl std::fmt::Display for Predicate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.expression.fmt(f)
    }
}
