//! A DataFusion expression with the one storage class that all its values have.

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Case, Expr, cast, lit};

use super::functions::Function;
use crate::cells::{Kind, Value};
use crate::exec::{PlanResult, decline};

/// Integers up to here are exact as reals.
pub const EXACT_AS_REAL: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Always null; held as an integer.
    Null,
    /// 0 or 1 to SQLite; held as a boolean while it is only tested.
    Truth,
    Of(Kind),
}

pub const INTEGER: Type = Type::Of(Kind::Integer);
pub const REAL: Type = Type::Of(Kind::Real);
pub const TEXT: Type = Type::Of(Kind::Text);

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub of: Type,
}

pub fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

impl Type {
    pub fn kind(self) -> Kind {
        if let Self::Of(kind) = self {
            kind
        } else {
            Kind::Integer
        }
    }

    pub fn is_number(self) -> bool {
        self.kind() <= Kind::Real
    }
}

impl Typed {
    pub fn new(expr: Expr, of: Type) -> Self {
        Self { expr, of }
    }

    pub fn null_as(of: Type) -> Self {
        let null = match of {
            Type::Truth => ScalarValue::Boolean(None),
            Type::Null | Type::Of(Kind::Integer) => ScalarValue::Int64(None),
            Type::Of(Kind::Real) => ScalarValue::Float64(None),
            Type::Of(Kind::Text) => ScalarValue::Utf8View(None),
            Type::Of(Kind::Blob) => ScalarValue::BinaryView(None),
        };
        Self::new(lit(null), of)
    }

    pub fn literal(value: &Value) -> Self {
        match value {
            Value::Null | Value::Blob(_) => Self::null_as(Type::Null),
            Value::Integer(number) => Self::new(lit(*number), INTEGER),
            Value::Real(number) => Self::new(lit(*number), REAL),
            Value::Text(_) => Self::new(lit(ScalarValue::Utf8View(Some(value.to_string()))), TEXT),
        }
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        if let Expr::Literal(value, _) = &self.expr {
            Some(value)
        } else {
            None
        }
    }

    pub fn whole_constant(&self) -> Option<i64> {
        if let Some(ScalarValue::Int64(number)) = self.constant() {
            *number
        } else {
            None
        }
    }

    /// As a value that can be stored or computed with.
    pub fn value(self) -> Self {
        if self.of == Type::Truth {
            Self::new(cast(self.expr, Kind::Integer.arrow()), INTEGER)
        } else {
            self
        }
    }

    /// As a condition.
    pub fn truth(self) -> PlanResult<Expr> {
        match self.of {
            Type::Truth => Ok(self.expr),
            Type::Null | Type::Of(Kind::Integer) => Ok(self.expr.not_eq(lit(0i64))),
            Type::Of(Kind::Real) => Ok(self.expr.not_eq(lit(0.0))),
            Type::Of(_) => decline("text as a condition"),
        }
    }

    /// A number as a real, rounded if need be.
    pub fn real(self) -> Expr {
        match (self.whole_constant(), self.of) {
            (Some(number), _) => lit(number as f64),
            (_, Type::Of(Kind::Real)) => self.expr,
            _ => cast(self.value().expr, Kind::Real.arrow()),
        }
    }

    /// As `of`. Should a value of another type turn up, the statement is declined then.
    pub fn assumed(self, of: Type) -> Expr {
        match self.value() {
            value if value.of == of => value.expr,
            Self { of: Type::Null, .. } => Self::null_as(of).expr,
            value => Function::Absent(of.kind()).call(vec![value.expr]),
        }
    }
}

/// Makes values comparable with one another, exactly as SQLite compares them.
pub fn comparable(values: Vec<Typed>) -> PlanResult<Vec<Expr>> {
    let has_integer_column = values
        .iter()
        .any(|value| value.of == INTEGER && value.constant().is_none());
    let whole = |value: Typed| match value.constant() {
        Some(&ScalarValue::Float64(Some(real)))
            if has_integer_column && real.fract() == 0.0 && real.abs() < i64::MAX as f64 =>
        {
            Typed::literal(&Value::Integer(real as i64))
        }
        _ => value.value(),
    };
    let values: Vec<Typed> = values.into_iter().map(whole).collect();
    let kinds = || {
        values
            .iter()
            .filter(|value| value.of != Type::Null)
            .map(|value| value.of.kind())
    };
    let widest = Type::Of(kinds().max().unwrap_or(Kind::Integer));
    if !widest.is_number() && kinds().any(|kind| kind != widest.kind()) {
        return decline("a comparison of text with a number");
    }
    let convert = |value: Typed| match value.whole_constant() {
        _ if widest != REAL || value.of != INTEGER => value.assumed(widest),
        Some(number) if number.unsigned_abs() <= EXACT_AS_REAL => value.real(),
        _ => Function::ExactReal.call(vec![value.expr]),
    };
    Ok(values.into_iter().map(convert).collect())
}

/// `CASE`. Its type is that of the first result that is no constant, since constants are mostly rare defaults.
pub fn choice(arms: Vec<(Expr, Typed)>, otherwise: Option<Typed>) -> Typed {
    let results = || {
        arms.iter()
            .map(|(_, result)| result)
            .chain(&otherwise)
            .filter(|result| result.of != Type::Null)
    };
    let Some(of) = results()
        .find(|result| result.constant().is_none())
        .or(results().next())
        .map(|result| Type::Of(result.of.kind()))
    else {
        return Typed::null_as(Type::Null);
    };
    let otherwise = otherwise.unwrap_or(Typed::null_as(of)).assumed(of);
    if arms.is_empty() {
        return Typed::new(otherwise, of);
    }
    let arms = arms
        .into_iter()
        .map(|(test, result)| (Box::new(test), Box::new(result.assumed(of))))
        .collect();
    Typed::new(
        Expr::Case(Case::new(None, arms, Some(Box::new(otherwise)))),
        of,
    )
}
