//! Aggregates over a frame that slides along a sorted partition, in one pass.
//!
//! Both edges of the frame only move forwards. So a count or sum changes by the rows that enter
//! and leave, and the candidates for an extreme are a queue.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, NullBufferBuilder, UInt64Array,
    make_comparator,
};
use arrow::compute::{SortOptions, max, min, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};

use super::numbers::WIDE_SUM;
use crate::exec::{PlanResult, decline};

/// Where nulls lie among the integers that a frame is measured in: out of any distance's reach.
const FAR: i128 = 1 << 100;

/// Its arguments are a value and, for a frame by value, the integer that rows are sorted by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sliding {
    /// `count`, `min`, `max`, or the `sum` of wide integers.
    pub aggregate: String,
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// `None` where distances count rows.
    pub by_value: Option<SortOptions>,
}

impl Sliding {
    pub fn udwf(self) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(Udwf {
            name: format!("{}[{:?}, {:?}]", self.aggregate, self.start, self.end),
            function: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        }))
    }

    /// The key that rows are sorted by, and how, if distances are values of it.
    fn key<'a>(&self, arguments: &'a [ArrayRef]) -> PlanResult<Option<Key<'a>>> {
        let Some(order) = self.by_value else {
            return Ok(None);
        };
        let keys = arguments[1].as_primitive::<Int64Type>();
        let edges = self.start.into_iter().chain(self.end);
        let reach = edges.map(i64::abs).max().unwrap_or(0);
        // SQLite would go on in reals.
        let overflows = |key: i64| key.checked_add(reach).and(key.checked_sub(reach)).is_none();
        if min(keys).into_iter().chain(max(keys)).any(overflows) {
            return decline("arithmetic that overflows");
        }
        Ok(Some((keys, order)))
    }

    fn frames(&self, key: Option<Key<'_>>, rows: usize) -> impl Iterator<Item = Range<usize>> {
        let mut first = 0;
        let mut end = 0;
        (0..rows).map(move |row| {
            let own = place(key, row);
            // At any distance from a null lie just the nulls.
            let at = |distance: i64| match own.abs() {
                FAR => own,
                _ => own + i128::from(distance),
            };
            let least = self.start.map_or(i128::MIN, at);
            let most = self.end.map_or(i128::MAX, at);
            while first < rows && place(key, first) < least {
                first += 1;
            }
            while end < rows && place(key, end) <= most {
                end += 1;
            }
            first..end.max(first)
        })
    }
}

type Key<'a> = (&'a Int64Array, SortOptions);

/// Where a row lies. These ascend.
#[inline(always)]
fn place(key: Option<Key<'_>>, row: usize) -> i128 {
    match key {
        None => row as i128,
        Some((keys, order)) if keys.is_null(row) && order.nulls_first => -FAR,
        Some((keys, _)) if keys.is_null(row) => FAR,
        Some((keys, order)) if order.descending => -i128::from(keys.value(row)),
        Some((keys, _)) => i128::from(keys.value(row)),
    }
}

/// For each frame, the number of its rows that have a term, and the sum of those.
fn totals(
    frames: impl Iterator<Item = Range<usize>>,
    term: impl Fn(usize) -> Option<i128>,
) -> impl Iterator<Item = (i64, i128)> {
    let mut before = 0..0;
    let mut count = 0;
    let mut sum = 0;
    frames.map(move |frame| {
        for entering in (before.end..frame.end).filter_map(&term) {
            count += 1;
            sum += entering;
        }
        for leaving in (before.start..frame.start).filter_map(&term) {
            count -= 1;
            sum -= leaving;
        }
        before = frame;
        (count, sum)
    })
}

/// `wanted` is how the extreme compares with the other values.
fn extremes(
    values: &ArrayRef,
    frames: impl Iterator<Item = Range<usize>>,
    wanted: Ordering,
) -> EngineResult<ArrayRef> {
    let compare = make_comparator(values, values, SortOptions::default())?;
    let mut candidates: VecDeque<usize> = VecDeque::new();
    let mut seen = 0;
    let extreme = |frame: Range<usize>| {
        for row in (seen..frame.end).filter(|row| values.is_valid(*row)) {
            while (candidates.back()).is_some_and(|last| compare(row, *last) == wanted) {
                candidates.pop_back();
            }
            candidates.push_back(row);
        }
        seen = frame.end;
        while candidates.front().is_some_and(|row| *row < frame.start) {
            candidates.pop_front();
        }
        candidates.front().map(|row| *row as u64)
    };
    let rows: UInt64Array = frames.map(extreme).collect();
    Ok(take(values, &rows, None)?)
}

impl PartitionEvaluator for Sliding {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> EngineResult<ArrayRef> {
        let values = &arguments[0];
        let frames = self.frames(self.key(arguments)?, rows);
        match self.aggregate.as_str() {
            "min" => extremes(values, frames, Ordering::Less),
            "max" => extremes(values, frames, Ordering::Greater),
            "count" => {
                let totals = totals(frames, |row| values.is_valid(row).then_some(0));
                Ok(Arc::new(Int64Array::from_iter_values(
                    totals.map(|(count, _)| count),
                )))
            }
            _ => {
                let terms = values.as_primitive::<Decimal128Type>();
                let mut nulls = NullBufferBuilder::new(rows);
                let totals = totals(frames, |row| terms.is_valid(row).then(|| terms.value(row)));
                let sums = totals.map(|(count, sum)| {
                    nulls.append(count > 0);
                    sum
                });
                let within = Decimal128Array::new(sums.collect(), nulls.finish());
                Ok(Arc::new(within.with_data_type(WIDE_SUM)))
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udwf {
    function: Sliding,
    name: String,
    signature: Signature,
}

impl WindowUDFImpl for Udwf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> EngineResult<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.function.clone()))
    }

    fn field(&self, call: WindowUDFFieldArgs) -> EngineResult<FieldRef> {
        let of = match self.function.aggregate.as_str() {
            "count" => DataType::Int64,
            "sum" => WIDE_SUM,
            _ => call.input_fields()[0].data_type().clone(),
        };
        Ok(Arc::new(Field::new(call.name(), of, true)))
    }
}
