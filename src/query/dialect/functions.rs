//! The scalar functions that give DataFusion SQLite's semantics, and stop the plan where they cannot.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Datum, Float64Array, Int64Array, UInt32Array, new_null_array,
};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::{nullif, take};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use serde::{Deserialize, Serialize};

use super::typed::EXACT_AS_REAL;
use crate::cells::{Cell, ColumnBuilder, ColumnCells, FastMap, Kind};
use crate::exec::{PlanResult, Stop, decline};
use crate::query::embedded::extras;

const WIDE: DataType = DataType::Decimal128(20, 0);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    /// `+ - * / %` on two integers or two reals.
    Arithmetic(char),
    /// An integer as a real that equals it.
    ExactReal,
    /// An integer in 128 bits, whose sums cannot wrap.
    Wide,
    /// A real or a wide sum as an integer.
    Integer,
    /// A value that the plan assumes never to occur.
    Absent(Kind),
    /// A bare column of a group, from its minimum, maximum, count of values and count of rows.
    Only,
    /// An expression that SQLite evaluates, with a `?` for each argument.
    Sqlite { sql: String, kind: Kind },
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Udf {
    pub function: Function,
    name: String,
    signature: Signature,
}

impl Function {
    pub fn udf(self) -> ScalarUDF {
        let name = match &self {
            Self::Arithmetic(operator) => format!("checked[{operator}]"),
            Self::Sqlite { sql, .. } => format!("sqlite[{sql}]"),
            other => format!("{other:?}").to_lowercase(),
        };
        ScalarUDF::new_from_impl(Udf {
            function: self,
            name,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }

    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        self.udf().call(arguments)
    }

    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref::<Udf>().map(|udf| &udf.function)
    }

    fn evaluate(&self, arguments: &[ArrayRef]) -> PlanResult<ArrayRef> {
        let first = &arguments[0];
        match self {
            // The optimizer tries expressions on untyped nulls, and takes a failure for "unknown".
            _ if !matches!(self, Self::Sqlite { .. })
                && arguments
                    .iter()
                    .any(|argument| argument.data_type().is_null()) =>
            {
                decline("an untyped null")
            }
            Self::Arithmetic(operator) => arithmetic(*operator, first, &arguments[1])
                .or_else(|_| decline("arithmetic that overflows")),
            Self::ExactReal => {
                let exact = |number: i64| {
                    if number.unsigned_abs() <= EXACT_AS_REAL {
                        Ok(number as f64)
                    } else {
                        decline("a comparison of a real with an integer above 2^53")
                    }
                };
                Ok(Arc::new(
                    first
                        .as_primitive::<Int64Type>()
                        .try_unary::<_, Float64Type, _>(exact)?,
                ))
            }
            Self::Wide => Ok(Arc::new(
                first
                    .as_primitive::<Int64Type>()
                    .unary::<_, Decimal128Type>(i128::from)
                    .with_data_type(WIDE),
            )),
            Self::Integer => Ok(Arc::new(match first.as_primitive_opt::<Decimal128Type>() {
                Some(sums) => sums.try_unary::<_, Int64Type, _>(|sum| {
                    i64::try_from(sum).or_else(|_| decline("a sum that overflows"))
                })?,
                None => first
                    .as_primitive::<Float64Type>()
                    .unary(|real| real as i64),
            })),
            Self::Absent(kind) if first.logical_null_count() == first.len() => {
                Ok(new_null_array(&kind.arrow(), first.len()))
            }
            Self::Absent(_) => decline("an expression whose values have several types"),
            Self::Only => {
                let (values, rows) = (
                    arguments[2].as_primitive::<Int64Type>(),
                    arguments[3].as_primitive::<Int64Type>(),
                );
                let is_uniform = values
                    .values()
                    .iter()
                    .zip(rows.values())
                    .all(|(values, rows)| *values == 0 || values == rows);
                match cmp::distinct(first, &arguments[1]) {
                    Ok(differs) if is_uniform && differs.true_count() == 0 => Ok(Arc::clone(first)),
                    _ => decline("a bare column that varies within its group"),
                }
            }
            Self::Sqlite { sql, kind } => in_sqlite(sql, *kind, arguments),
        }
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> EngineResult<DataType> {
        Ok(match &self.function {
            Function::Arithmetic(_) | Function::Only => arguments[0].clone(),
            Function::ExactReal => DataType::Float64,
            Function::Integer => DataType::Int64,
            Function::Wide => WIDE,
            Function::Absent(kind) | Function::Sqlite { kind, .. } => kind.arrow(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_null_array(call.return_type(), 0)));
        }
        let result = self
            .function
            .evaluate(&ColumnarValue::values_to_arrays(&call.args)?)?;
        match call
            .args
            .iter()
            .all(|argument| matches!(argument, ColumnarValue::Scalar(_)))
        {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}

fn arithmetic(operator: char, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let divisor = || {
        let zero: Box<dyn Datum> = if *right.data_type() == DataType::Int64 {
            Box::new(Int64Array::new_scalar(0))
        } else {
            Box::new(Float64Array::new_scalar(0.0))
        };
        nullif(right, &cmp::eq(right, &*zero)?)
    };
    let result = match operator {
        '+' => numeric::add(left, right),
        '-' => numeric::sub(left, right),
        '*' => numeric::mul(left, right),
        '/' => numeric::div(left, &divisor()?),
        _ => numeric::rem(left, &divisor()?),
    }?;
    // SQLite has no NaN, and its two zeros are equal; Arrow tells them apart.
    Ok(match result.as_primitive_opt::<Float64Type>() {
        Some(reals) => Arc::new(
            reals.unary_opt::<_, Float64Type>(|real| (!real.is_nan()).then_some(real + 0.0)),
        ),
        None => result,
    })
}

/// Names and ids repeat, so with one argument each distinct value is evaluated once.
fn in_sqlite(sql: &str, kind: Kind, arguments: &[ArrayRef]) -> PlanResult<ArrayRef> {
    let (rows, columns) = (
        arguments[0].len(),
        arguments.iter().map(ColumnCells::new).collect::<Vec<_>>(),
    );
    let key = |row: usize| match columns[..] {
        [only] if only.get(row) == Cell::Null => Some(u128::MAX),
        [ColumnCells::Text(texts)] => Some(texts.views()[row]),
        [ColumnCells::Integer(integers)] => Some(u128::from(integers.value(row) as u64)),
        _ => None,
    };
    let (mut results, mut other_kind) = (ColumnBuilder::new(kind, 0), None);
    let (mut positions, mut known, mut evaluated) =
        (Vec::with_capacity(rows), FastMap::<u128, u32>::default(), 0);
    let outcome =
        extras::with_connection(|sqlite| {
            let mut statement = sqlite.prepare_cached(&format!("SELECT {sql}"))?;
            let parameters = statement.parameter_count();
            for row in 0..rows {
                let key = key(row);
                if let Some(position) = key.and_then(|key| known.get(&key)) {
                    positions.push(*position);
                    continue;
                }
                columns.iter().take(parameters).enumerate().try_for_each(
                    |(position, column)| {
                        statement.raw_bind_parameter(position + 1, column.get(row))
                    },
                )?;
                let mut answer = statement.raw_query();
                let cell = answer
                    .next()?
                    .map_or(Ok(Cell::Null), |answer| answer.get_ref(0).map(Cell::from))?;
                other_kind = cell.kind().filter(|found| *found != kind);
                if other_kind.is_some() {
                    break;
                }
                results.push(if let Cell::Real(real) = cell {
                    Cell::Real(real + 0.0)
                } else {
                    cell
                });
                known.extend(key.map(|key| (key, evaluated)));
                positions.push(evaluated);
                evaluated += 1;
            }
            Ok(())
        });
    outcome.or_else(decline)?;
    match (other_kind, results.finish()) {
        (Some(found), _) => Err(Stop::Misguessed(sql.to_owned(), found)),
        (None, (values, odd)) if odd.is_empty() => {
            take(&values, &UInt32Array::from(positions), None).or_else(decline)
        }
        _ => decline("text that is not UTF-8"),
    }
}
