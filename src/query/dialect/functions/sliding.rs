//! Aggregates over a frame that slides along a sorted partition, in one pass.
//!
//! Both edges of the frame only move forwards. So a count or sum is the difference of two running
//! totals, and the candidates for an extreme are a queue.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, UInt64Array, make_comparator,
};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};

use crate::exec::{PlanResult, decline};

const SUM: DataType = DataType::Decimal128(38, 0);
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

    /// Where each row lies, ascending.
    fn places(&self, arguments: &[ArrayRef], rows: usize) -> PlanResult<Vec<i128>> {
        let Some(order) = self.by_value else {
            return Ok((0..rows as i128).collect());
        };
        let edges = self.start.into_iter().chain(self.end);
        let reach = edges.map(i64::abs).max().unwrap_or(0);
        let sign = if order.descending { -1 } else { 1 };
        let place = |key: Option<i64>| match key {
            None if order.nulls_first => Ok(-FAR),
            None => Ok(FAR),
            // SQLite would go on in reals.
            Some(key) if key.checked_add(reach).and(key.checked_sub(reach)).is_none() => {
                decline("arithmetic that overflows")
            }
            Some(key) => Ok(sign * i128::from(key)),
        };
        let keys = arguments[1].as_primitive::<Int64Type>();
        keys.iter().map(place).collect()
    }

    fn frames(&self, places: &[i128]) -> impl Iterator<Item = Range<usize>> {
        let mut first = 0;
        let mut end = 0;
        places.iter().map(move |&place| {
            // At any distance from a null lie just the nulls.
            let at = |distance: i64| match place.abs() {
                FAR => place,
                _ => place + i128::from(distance),
            };
            let least = self.start.map_or(i128::MIN, at);
            let most = self.end.map_or(i128::MAX, at);
            while places.get(first).is_some_and(|place| *place < least) {
                first += 1;
            }
            while places.get(end).is_some_and(|place| *place <= most) {
                end += 1;
            }
            first..end.max(first)
        })
    }
}

/// The total before each row, and that of all.
fn running<T: Copy + Default + std::ops::Add<Output = T>>(
    terms: impl Iterator<Item = T>,
) -> Vec<T> {
    let mut totals = vec![T::default()];
    let mut total = T::default();
    totals.extend(terms.map(|term| {
        total = total + term;
        total
    }));
    totals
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
        let places = self.places(arguments, rows)?;
        let frames = self.frames(&places);
        let counts = || running((0..rows).map(|row| i64::from(values.is_valid(row))));
        match self.aggregate.as_str() {
            "min" => extremes(values, frames, Ordering::Less),
            "max" => extremes(values, frames, Ordering::Greater),
            "count" => {
                let counts = counts();
                let within = frames.map(|frame| counts[frame.end] - counts[frame.start]);
                Ok(Arc::new(Int64Array::from_iter_values(within)))
            }
            _ => {
                let counts = counts();
                let terms = values.as_primitive::<Decimal128Type>().iter();
                let sums = running(terms.map(Option::unwrap_or_default));
                let sum = |Range { start, end }: Range<usize>| {
                    (counts[end] > counts[start]).then(|| sums[end] - sums[start])
                };
                let within: Decimal128Array = frames.map(sum).collect();
                Ok(Arc::new(within.with_data_type(SUM)))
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
            "sum" => SUM,
            _ => call.input_fields()[0].data_type().clone(),
        };
        Ok(Arc::new(Field::new(call.name(), of, true)))
    }
}
