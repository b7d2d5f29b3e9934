//! Arithmetic on integers where no row is in doubt, in loops that the compiler vectorises.
//!
//! Arrow's checked kernels branch on each row. Here a whole batch is tested at once, and one with
//! an overflow or a division by zero is left to those kernels.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

#[derive(Clone, Copy)]
enum Operand<'a> {
    Same(i64),
    Each(&'a Int64Array),
}

impl<'a> Operand<'a> {
    fn of(value: &'a ColumnarValue) -> Option<Self> {
        match value {
            ColumnarValue::Scalar(ScalarValue::Int64(number)) => number.map(Self::Same),
            ColumnarValue::Scalar(_) => None,
            ColumnarValue::Array(array) => array.as_primitive_opt::<Int64Type>().map(Self::Each),
        }
    }

    fn nulls(self) -> Option<&'a NullBuffer> {
        match self {
            Self::Same(_) => None,
            Self::Each(array) => array.nulls(),
        }
    }
}

/// Divides by a constant through a multiplication, which is several times as quick.
#[derive(Clone, Copy)]
struct Divisor {
    number: u64,
    /// In units of 2^-64, rounded down.
    reciprocal: u64,
}

impl Divisor {
    fn of(number: i64) -> Option<Self> {
        let number = u64::try_from(number).ok()?;
        let reciprocal = u64::MAX.checked_div(number)?;
        Some(Self { number, reciprocal })
    }

    #[inline(always)]
    fn quotient(self, dividend: i64) -> i64 {
        let size = dividend.unsigned_abs();
        // Up to 2^63, this is too small by one at most.
        let estimate = ((u128::from(size) * u128::from(self.reciprocal)) >> u64::BITS) as u64;
        let quotient = (estimate + u64::from(size - estimate * self.number >= self.number)) as i64;
        if dividend < 0 {
            quotient.wrapping_neg()
        } else {
            quotient
        }
    }
}

/// `None` unless both operands are integers, and every row has a plain result.
pub fn plain_arithmetic(operator: char, operands: &[ColumnarValue]) -> Option<ArrayRef> {
    let sides = [Operand::of(&operands[0])?, Operand::of(&operands[1])?];
    let sum_doubt = |a: i64, b: i64| (a ^ a.wrapping_add(b)) & (b ^ a.wrapping_add(b));
    let difference_doubt = |a: i64, b: i64| (a ^ b) & (a ^ a.wrapping_sub(b));
    let product_doubt = |a: i64, b: i64| -i64::from(a.overflowing_mul(b).1);
    let divisor_doubt = |_: i64, b: i64| b | b.wrapping_sub(1);
    let divisor = match sides[1] {
        Operand::Same(number) => Divisor::of(number),
        Operand::Each(_) => None,
    };
    let values = match (operator, divisor) {
        ('/', Some(divisor)) => combine(sides, |_, _| 0, |a, _| divisor.quotient(a)),
        ('%', Some(divisor)) => combine(sides, |_, _| 0, |a, b| a - divisor.quotient(a) * b),
        ('+', _) => combine(sides, sum_doubt, i64::wrapping_add),
        ('-', _) => combine(sides, difference_doubt, i64::wrapping_sub),
        ('*', _) => combine(sides, product_doubt, i64::wrapping_mul),
        ('/', _) => combine(sides, divisor_doubt, |a, b| a / b.max(1)),
        _ => combine(sides, divisor_doubt, |a, b| a % b.max(1)),
    }?;
    let nulls = NullBuffer::union(sides[0].nulls(), sides[1].nulls());
    Some(Arc::new(Int64Array::new(values.into(), nulls)))
}

/// `doubt` is negative for operands for which `apply` is wrong.
fn combine(
    sides: [Operand<'_>; 2],
    doubt: impl Fn(i64, i64) -> i64,
    apply: impl Fn(i64, i64) -> i64,
) -> Option<Vec<i64>> {
    match sides {
        [Operand::Each(left), Operand::Each(right)] => {
            let pairs = left.values().iter().zip(right.values());
            over(pairs.map(|(a, b)| (*a, *b)), doubt, apply)
        }
        [Operand::Each(left), Operand::Same(b)] => {
            over(left.values().iter().map(|a| (*a, b)), doubt, apply)
        }
        [Operand::Same(a), Operand::Each(right)] => {
            over(right.values().iter().map(|b| (a, *b)), doubt, apply)
        }
        [Operand::Same(_), Operand::Same(_)] => None,
    }
}

fn over(
    pairs: impl Iterator<Item = (i64, i64)>,
    doubt: impl Fn(i64, i64) -> i64,
    apply: impl Fn(i64, i64) -> i64,
) -> Option<Vec<i64>> {
    let mut doubts = 0;
    let results = pairs.map(|(a, b)| {
        doubts |= doubt(a, b);
        apply(a, b)
    });
    let results = results.collect();
    (doubts >= 0).then_some(results)
}

#[cfg(test)]
mod tests {
    use super::super::numbers::arithmetic;
    use super::*;

    #[test]
    fn a_constant_divisor_gives_the_quotient_of_a_division() {
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..200_000 {
            let number = (random.i64(0..) >> random.u8(..63)).max(1);
            let divisor = Divisor::of(number).unwrap();
            let any = random.i64(..) >> random.u8(..64);
            let multiple = any / number * number;
            for dividend in [any, multiple, multiple.wrapping_sub(1), i64::MIN, i64::MAX] {
                assert_eq!(divisor.quotient(dividend), dividend / number);
            }
        }
    }

    #[test]
    fn any_result_is_that_of_the_checked_kernels() {
        let edges = [
            i64::MIN,
            i64::MIN + 1,
            -(1 << 32),
            -3,
            -1,
            0,
            1,
            7,
            1 << 31,
            i64::MAX,
        ];
        let mut answered = 0;
        for operator in "+-*/%".chars() {
            for (a, b) in edges.iter().flat_map(|a| edges.map(|b| (*a, b))) {
                let column = |number| Arc::new(Int64Array::from(vec![number; 2])) as ArrayRef;
                let checked = arithmetic(operator, &[column(a), column(b)]).ok();
                let each = |number| ColumnarValue::Array(column(number));
                let same = |number: i64| ColumnarValue::Scalar(number.into());
                for operands in [[each(a), each(b)], [each(a), same(b)], [same(a), each(b)]] {
                    if let Some(plain) = plain_arithmetic(operator, &operands) {
                        assert_eq!(Some(plain), checked, "{a} {operator} {b}");
                        answered += 1;
                    }
                }
            }
        }
        assert!(answered > 900, "{answered}");
    }
}
