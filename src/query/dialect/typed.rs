//! A DataFusion expression with the one storage class that all its values have.
//!
//! SQLite types each value, and Arrow each column. Where an expression could give values of several
//! classes, the plan assumes one and checks that as it runs. No implicit cast is left to
//! DataFusion.

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Case, Expr, SortExpr, cast, lit};

use super::functions::{EXACT_AS_REAL, Function, check_non_numeric};
use super::syntax::ast::Ordering;
use crate::cells::{Kind, Value};
use crate::exec::{PlanResult, decline};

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
    /// Set for a column of a numeric or unknown type. Text that is compared with it counts as a
    /// number if it looks like one.
    pub has_numeric_affinity: bool,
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
        Self {
            expr,
            of,
            has_numeric_affinity: false,
        }
    }

    pub fn condition(expr: Expr) -> Self {
        Self::new(expr, Type::Truth)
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

    /// Whether sorting or grouping by this can make any difference.
    pub fn varies(&self) -> bool {
        self.of != Type::Null && self.constant().is_none()
    }

    /// As the key of a term of `ORDER BY`, unless it makes no difference.
    pub fn sorted_as(self, ordering: &Ordering) -> Option<SortExpr> {
        self.varies()
            .then(|| SortExpr::new(self.expr, ordering.ascending, ordering.nulls_first))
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

/// Both sides are numbers.
pub fn arithmetic(operator: char, left: Typed, right: Typed) -> Typed {
    let function = Function::Arithmetic(operator);
    if left.of == REAL || right.of == REAL {
        return Typed::new(function.call(vec![left.real(), right.real()]), REAL);
    }
    Typed::new(
        function.call(vec![left.value().expr, right.value().expr]),
        INTEGER,
    )
}

pub fn comparable_pair(left: Typed, right: Typed) -> PlanResult<(Expr, Expr)> {
    let (left, mut others) = comparable(left, vec![right])?;
    Ok((left, others.remove(0)))
}

/// Gives a subject and all that it is compared with one type, in which they order as in SQLite.
pub fn comparable(subject: Typed, others: Vec<Typed>) -> PlanResult<(Expr, Vec<Expr>)> {
    let mut values: Vec<Typed> = [subject].into_iter().chain(others).collect();
    // Timestamps lie above 2^53, so `start > 1e18` is best compared in integers.
    if values
        .iter()
        .any(|value| value.of == INTEGER && value.varies())
    {
        values = values.into_iter().map(whole_real_as_integer).collect();
    }
    let typed = values.iter().filter(|value| value.of != Type::Null);
    let mut kinds = typed.map(|value| value.of.kind());
    let widest = Type::Of(kinds.clone().max().unwrap_or(Kind::Integer));
    if !widest.is_number() && kinds.any(|kind| kind != widest.kind()) {
        return decline("a comparison of text with a number");
    }
    if widest == TEXT && values.iter().any(|value| value.has_numeric_affinity) {
        values = values
            .into_iter()
            .map(staying_text)
            .collect::<PlanResult<_>>()?;
    }
    let convert = |value: Typed| exactly_as(value.value(), widest);
    let mut others: Vec<Expr> = values.into_iter().map(convert).collect();
    Ok((others.remove(0), others))
}

/// Stops the plan where numeric affinity would turn the text into a number, as with `'2025'`.
fn staying_text(value: Typed) -> PlanResult<Typed> {
    match value.constant().and_then(|constant| constant.try_as_str()?) {
        Some(text) => check_non_numeric(text).map(|()| value),
        None if value.of == TEXT => Ok(Typed::new(
            Function::NonNumeric.call(vec![value.expr]),
            TEXT,
        )),
        None => Ok(value),
    }
}

fn whole_real_as_integer(value: Typed) -> Typed {
    match value.constant() {
        Some(&ScalarValue::Float64(Some(real)))
            if real.fract() == 0.0 && real.abs() < i64::MAX as f64 =>
        {
            Typed::literal(&Value::Integer(real as i64))
        }
        _ => value,
    }
}

fn exactly_as(value: Typed, of: Type) -> Expr {
    if of != REAL || value.of != INTEGER {
        return value.assumed(of);
    }
    match value.whole_constant() {
        Some(number) if number.unsigned_abs() <= EXACT_AS_REAL => value.real(),
        _ => Function::ExactReal.call(vec![value.expr]),
    }
}

/// That of the first result that is no constant, since constants are mostly rare defaults.
pub fn likely_type<'r>(results: impl Iterator<Item = &'r Typed> + Clone) -> Option<Type> {
    let mut typed = results.filter(|result| result.of != Type::Null);
    let varying = typed.clone().find(|result| result.varies());
    Some(Type::Of(varying.or(typed.next())?.of.kind()))
}

/// `CASE WHEN … THEN … ELSE … END`.
pub fn choice(arms: Vec<(Expr, Typed)>, otherwise: Option<Typed>) -> Typed {
    choice_by_value(None, arms, otherwise)
}

/// With a subject, each arm begins with a value of the same type.
pub fn choice_by_value(
    subject: Option<Expr>,
    arms: Vec<(Expr, Typed)>,
    otherwise: Option<Typed>,
) -> Typed {
    let results = arms.iter().map(|(_, result)| result).chain(&otherwise);
    let Some(of) = likely_type(results) else {
        return Typed::null_as(Type::Null);
    };
    let otherwise = otherwise.unwrap_or(Typed::null_as(of)).assumed(of);
    if arms.is_empty() {
        return Typed::new(otherwise, of);
    }
    let mut arms: Vec<_> = arms
        .into_iter()
        .map(|(test, result)| (Box::new(test), Box::new(result.assumed(of))))
        .collect();
    let otherwise = match otherwise {
        // A ladder of `iif` becomes one CASE, which plans much faster than nested ones.
        Expr::Case(mut rest) if subject.is_none() && rest.expr.is_none() => {
            arms.append(&mut rest.when_then_expr);
            rest.else_expr
        }
        other => Some(Box::new(other)),
    };
    Typed::new(
        Expr::Case(Case::new(subject.map(Box::new), arms, otherwise)),
        of,
    )
}
