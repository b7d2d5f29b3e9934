//! Functions that compare their arguments or choose among them, and take each just once.
//!
//! But for `Coalesce`, all arguments have one type. Constants stay single values, since a list may
//! have thousands of them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Datum, new_null_array};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_not_null, is_null, nullif, or_kleene};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::ColumnarValue;
use serde::{Deserialize, Serialize};

use crate::cells::Kind;
use crate::exec::{PlanResult, decline};

type Comparison = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Choice {
    Least,
    Greatest,
    NullIf,
    Between,
    In,
    /// An argument of another kind stops the plan, if it is ever the one chosen.
    Coalesce(Kind),
}

impl Choice {
    pub fn return_type(self, first: &DataType) -> DataType {
        match self {
            Self::Least | Self::Greatest | Self::NullIf => first.clone(),
            Self::Between | Self::In => DataType::Boolean,
            Self::Coalesce(kind) => kind.arrow(),
        }
    }

    pub fn evaluate(self, arguments: &[ColumnarValue]) -> PlanResult<ArrayRef> {
        let rows = arguments.iter().find_map(|argument| match argument {
            ColumnarValue::Array(array) => Some(array.len()),
            ColumnarValue::Scalar(_) => None,
        });
        let first = arguments[0].to_array(rows.unwrap_or(1))?;
        let others = &arguments[1..];
        let result = match self {
            Self::Least => extreme(cmp::lt, &first, &others[0]),
            Self::Greatest => extreme(cmp::gt, &first, &others[0]),
            Self::NullIf => null_if_equal(&first, &others[0]),
            Self::Between => between(&first, &others[0], &others[1]),
            Self::In => any_equal(&first, others),
            Self::Coalesce(kind) => coalesce(kind, first.len(), arguments),
        };
        Ok(result?)
    }
}

/// Nulls of `kind`, in place of values of another kind that must all be null.
pub fn absent(values: &ArrayRef, kind: Kind) -> PlanResult<ArrayRef> {
    if values.logical_null_count() < values.len() {
        return decline("an expression whose values have several types");
    }
    Ok(new_null_array(&kind.arrow(), values.len()))
}

fn compare(
    comparison: Comparison,
    left: &ArrayRef,
    right: &ColumnarValue,
) -> EngineResult<BooleanArray> {
    Ok(match right {
        ColumnarValue::Array(array) => comparison(left, array)?,
        ColumnarValue::Scalar(constant) => comparison(left, &constant.to_scalar()?)?,
    })
}

/// Null if either is.
fn extreme(wins: Comparison, a: &ArrayRef, b: &ColumnarValue) -> EngineResult<ArrayRef> {
    let a_wins = compare(wins, a, b)?;
    let chosen = zip(&a_wins, a, &b.to_array(a.len())?)?;
    if a.null_count() == 0 {
        return Ok(chosen);
    }
    Ok(nullif(&chosen, &is_null(a)?)?)
}

fn null_if_equal(a: &ArrayRef, b: &ColumnarValue) -> EngineResult<ArrayRef> {
    Ok(nullif(a, &compare(cmp::eq, a, b)?)?)
}

fn between(
    subject: &ArrayRef,
    low: &ColumnarValue,
    high: &ColumnarValue,
) -> EngineResult<ArrayRef> {
    let above = compare(cmp::gt_eq, subject, low)?;
    let below = compare(cmp::lt_eq, subject, high)?;
    Ok(Arc::new(and_kleene(&above, &below)?))
}

fn any_equal(subject: &ArrayRef, list: &[ColumnarValue]) -> EngineResult<ArrayRef> {
    let mut found = BooleanArray::from(vec![false; subject.len()]);
    for value in list {
        found = or_kleene(&found, &compare(cmp::eq, subject, value)?)?;
    }
    Ok(Arc::new(found))
}

fn coalesce(kind: Kind, rows: usize, arguments: &[ColumnarValue]) -> EngineResult<ArrayRef> {
    let mut result = new_null_array(&kind.arrow(), rows);
    for argument in arguments {
        let values = argument.to_array(rows)?;
        let is_settled = is_not_null(&result)?;
        if *values.data_type() == kind.arrow() {
            result = zip(&is_settled, &result, &values)?;
        } else {
            absent(&nullif(&values, &is_settled)?, kind)?;
        }
        if result.null_count() == 0 {
            break;
        }
    }
    Ok(result)
}
