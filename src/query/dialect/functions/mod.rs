//! The scalar functions that give DataFusion SQLite's semantics, and stop a plan where they cannot.
//!
//! They are one enum, so that a plan can carry any of them to a cluster as plain data. Our
//! aggregates (`gathering`, `integer_sum`) and window frames (`sliding`) run only on this machine.

mod at_extreme;
mod choice;
mod concatenation;
mod gathering;
mod integer_sum;
mod integers;
mod numbers;
mod sliding;
mod sqlite;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Int64Type};
pub use choice::Choice;
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
pub use gathering::Gathering;
pub use integer_sum::integer_sum;
pub use numbers::{EXACT_AS_REAL, check_non_numeric};
use serde::{Deserialize, Serialize};
pub use sliding::Sliding;

use crate::cells::Kind;
use crate::exec::{PlanResult, Stop, decline};
use crate::runtime::cancel;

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
    /// A real as the next integer above or below it.
    Whole {
        rounds_up: bool,
    },
    /// A value that the plan assumes never to occur.
    Absent(Kind),
    /// A bare column of a group, from its minimum, maximum, count of values and count of rows.
    Only,
    /// An aggregate's real result, with null for NaN.
    Real,
    /// The characters of a text before any NUL. SQLite itself would copy each text first.
    Length,
    /// A percentile, from a list of a group's values and a share.
    Percentile,
    /// A value that the plan assumes never to be a real zero.
    NonZero,
    /// Text that the plan assumes never to look like a number.
    NonNumeric,
    /// A condition that the plan assumes never to hold, and what it would mean.
    Never(String),
    Choice(Choice),
    /// An expression that SQLite evaluates, with a `?` for each argument.
    Sqlite {
        sql: String,
        kind: Kind,
    },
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
            Self::Choice(choice) => format!("{choice:?}").to_lowercase(),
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

    fn evaluate(&self, arguments: &[ColumnarValue]) -> PlanResult<ArrayRef> {
        cancel::check()?;
        // The optimizer tries expressions on untyped nulls, and takes a failure for "unknown".
        let is_untyped = |argument: &ColumnarValue| argument.data_type().is_null();
        if !matches!(self, Self::Sqlite { .. }) && arguments.iter().any(is_untyped) {
            return decline("an untyped null");
        }
        let arrays = || ColumnarValue::values_to_arrays(arguments);
        let first = || Ok::<_, Stop>(arrays()?.swap_remove(0));
        match self {
            Self::Sqlite { sql, kind } => sqlite::evaluate(sql, *kind, &arrays()?),
            Self::Choice(choice) => choice.evaluate(arguments),
            Self::Arithmetic(operator) => match integers::plain_arithmetic(*operator, arguments) {
                Some(result) => Ok(result),
                None => numbers::arithmetic(*operator, &arrays()?),
            },
            Self::ExactReal => numbers::exact_reals(&first()?),
            Self::Wide => Ok(numbers::widened(&first()?)),
            Self::Integer => numbers::integers(&first()?),
            Self::Whole { rounds_up } => numbers::whole(&first()?, *rounds_up),
            Self::Real => Ok(numbers::normalised(&first()?)),
            Self::Length => Ok(lengths(&first()?)),
            Self::Percentile => Ok(numbers::percentiles(&arrays()?)),
            Self::NonZero => numbers::non_zero(first()?),
            Self::NonNumeric => numbers::non_numeric(first()?),
            Self::Absent(kind) => choice::absent(&first()?, *kind),
            Self::Never(reason) => match first()? {
                holds if holds.as_boolean().true_count() > 0 => decline(reason),
                holds => Ok(holds),
            },
            Self::Only => only_value(&arrays()?),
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
            Function::Arithmetic(_) | Function::Only | Function::NonZero | Function::NonNumeric => {
                arguments[0].clone()
            }
            Function::Choice(choice) => choice.return_type(&arguments[0]),
            Function::ExactReal | Function::Real | Function::Percentile => DataType::Float64,
            Function::Integer | Function::Whole { .. } | Function::Length => DataType::Int64,
            Function::Never(_) => DataType::Boolean,
            Function::Wide => numbers::WIDE,
            Function::Absent(kind) | Function::Sqlite { kind, .. } => kind.arrow(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_null_array(call.return_type(), 0)));
        }
        let result = self.function.evaluate(&call.args)?;
        let is_scalar = |argument: &ColumnarValue| matches!(argument, ColumnarValue::Scalar(_));
        if call.args.iter().all(is_scalar) {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}

fn lengths(texts: &ArrayRef) -> ArrayRef {
    let length = |text: &str| {
        let end = memchr::memchr(0, text.as_bytes()).unwrap_or(text.len());
        text[..end].chars().count() as i64
    };
    let lengths = texts.as_string_view().iter().map(|text| text.map(length));
    Arc::new(lengths.collect::<Int64Array>())
}

fn only_value(evidence: &[ArrayRef]) -> PlanResult<ArrayRef> {
    let minimum = &evidence[0];
    let maximum = &evidence[1];
    let values = evidence[2].as_primitive::<Int64Type>().values();
    let rows = evidence[3].as_primitive::<Int64Type>().values();
    let has_no_stray_null = values
        .iter()
        .zip(rows)
        .all(|(values, rows)| *values == 0 || values == rows);
    match cmp::distinct(minimum, maximum) {
        Ok(differs) if has_no_stray_null && differs.true_count() == 0 => Ok(Arc::clone(minimum)),
        _ => decline("a bare column that varies within its group"),
    }
}
