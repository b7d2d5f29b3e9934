//! SQLite's numbers on Arrow arrays.
//!
//! Where an integer overflows, SQLite goes on in reals, which a column of integers cannot hold, so
//! the plan stops. SQLite has no NaN, and its two zeros are equal. Arrow tells them apart, so no
//! array holds a NaN or a negative zero.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::error::ArrowError;

use crate::exec::{PlanResult, decline};
use crate::query::embedded::statistics::percentile;

/// Integers up to here are exact as reals.
pub const EXACT_AS_REAL: u64 = 1 << 53;

pub const WIDE: DataType = DataType::Decimal128(20, 0);
pub const WIDE_SUM: DataType = DataType::Decimal128(38, 0);

pub fn arithmetic(operator: char, operands: &[ArrayRef]) -> PlanResult<ArrayRef> {
    let left = &operands[0];
    let right = &operands[1];
    let result = match operator {
        '+' => numeric::add(left, right),
        '-' => numeric::sub(left, right),
        '*' => numeric::mul(left, right),
        '/' => null_if_zero(right).and_then(|divisor| numeric::div(left, &divisor)),
        _ => null_if_zero(right).and_then(|divisor| numeric::rem(left, &divisor)),
    };
    match result {
        Ok(result) => Ok(normalised(&result)),
        Err(_) => decline("arithmetic that overflows"),
    }
}

fn null_if_zero(numbers: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let is_zero = match numbers.data_type() {
        DataType::Int64 => cmp::eq(numbers, &Int64Array::new_scalar(0)),
        _ => cmp::eq(numbers, &Float64Array::new_scalar(0.0)),
    };
    nullif(numbers, &is_zero?)
}

/// With null for NaN, and one zero for both.
pub fn normalised(numbers: &ArrayRef) -> ArrayRef {
    let Some(reals) = numbers.as_primitive_opt::<Float64Type>() else {
        return Arc::clone(numbers);
    };
    Arc::new(reals.unary_opt::<_, Float64Type>(|real| (!real.is_nan()).then_some(real + 0.0)))
}

pub fn exact_reals(integers: &ArrayRef) -> PlanResult<ArrayRef> {
    let integers = integers.as_primitive::<Int64Type>();
    // It is 0 for a batch within the bound. Only another one needs a look at each row.
    let beyond = |number: &i64| (*number as u64).wrapping_add(EXACT_AS_REAL) / (2 * EXACT_AS_REAL);
    let doubts = integers
        .values()
        .iter()
        .fold(0, |doubts, number| doubts | beyond(number));
    let is_inexact = |number: i64| number.unsigned_abs() > EXACT_AS_REAL;
    if doubts != 0 && integers.iter().flatten().any(is_inexact) {
        return decline("a comparison of a real with an integer above 2^53");
    }
    Ok(Arc::new(
        integers.unary::<_, Float64Type>(|number| number as f64),
    ))
}

pub fn widened(integers: &ArrayRef) -> ArrayRef {
    let integers = integers.as_primitive::<Int64Type>();
    let wide = integers.unary::<_, Decimal128Type>(i128::from);
    Arc::new(wide.with_data_type(WIDE))
}

/// From wide sums, which must fit, or from reals, which saturate as in SQLite's `CAST`.
pub fn integers(numbers: &ArrayRef) -> PlanResult<ArrayRef> {
    let narrow = |sum: i128| i64::try_from(sum).or_else(|_| decline("a sum that overflows"));
    let integers: Int64Array = match numbers.as_primitive_opt::<Decimal128Type>() {
        Some(sums) => sums.try_unary(narrow)?,
        None => numbers
            .as_primitive::<Float64Type>()
            .unary(|real| real as i64),
    };
    Ok(Arc::new(integers))
}

pub fn whole(reals: &ArrayRef, rounds_up: bool) -> PlanResult<ArrayRef> {
    let whole = |real: f64| {
        if real.abs() >= i64::MAX as f64 {
            return decline("a comparison of integers with a real beyond them all");
        }
        Ok(if rounds_up { real.ceil() } else { real.floor() } as i64)
    };
    let reals = reals.as_primitive::<Float64Type>();
    Ok(Arc::new(reals.try_unary::<_, Int64Type, _>(whole)?))
}

pub fn percentiles(arguments: &[ArrayRef]) -> ArrayRef {
    let groups = arguments[0].as_list::<i32>();
    let shares = arguments[1].as_primitive::<Float64Type>();
    let of_group = |(group, share): (Option<ArrayRef>, Option<f64>)| {
        let mut values: Vec<f64> = group?
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .collect();
        percentile(&mut values, share?, true)
    };
    let results: Float64Array = groups.iter().zip(shares).map(of_group).collect();
    normalised(&(Arc::new(results) as ArrayRef))
}

pub fn non_zero(values: ArrayRef) -> PlanResult<ArrayRef> {
    let reals = values.as_primitive_opt::<Float64Type>();
    if reals.is_some_and(|reals| reals.iter().any(|real| real == Some(0.0))) {
        return decline("a result that depends on the sign of a zero");
    }
    Ok(values)
}

pub fn non_numeric(texts: ArrayRef) -> PlanResult<ArrayRef> {
    texts
        .as_string_view()
        .iter()
        .flatten()
        .try_for_each(check_non_numeric)?;
    Ok(texts)
}

/// It declines all text that SQLite would take for a number, and a little more.
pub fn check_non_numeric(text: &str) -> PlanResult<()> {
    let before_nul = text.split('\0').next().unwrap_or(text);
    if before_nul.trim().parse::<f64>().is_ok() {
        return decline("a comparison of text with a number");
    }
    Ok(())
}
