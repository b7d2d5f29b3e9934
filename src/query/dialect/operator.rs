//! Translates operators and `CAST`, whose operands are bound already.
//!
//! Numbers and comparisons run on whole arrays. Whatever needs SQLite's conversions between text
//! and numbers is left to SQLite, one row at a time.

use datafusion::common::ScalarValue;

use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::binder::Binder;
use super::functions::Function;
use super::sqlite_call;
use super::typed::{INTEGER, REAL, Type, Typed, arithmetic, comparable_pair};
use crate::cells::{Kind, Value};
use crate::exec::{PlanResult, decline};

impl Binder<'_> {
    pub fn unary(&self, operator: &str, inner: Typed) -> PlanResult<Typed> {
        match (operator, inner.constant()) {
            ("NOT", _) => Ok(Typed::condition(!inner.truth()?)),
            ("+", _) => Ok(inner),
            ("-", Some(&ScalarValue::Int64(Some(number)))) if number != i64::MIN => {
                Ok(Typed::literal(&Value::Integer(-number)))
            }
            ("-", Some(&ScalarValue::Float64(Some(number)))) => {
                Ok(Typed::literal(&Value::Real(0.0 - number)))
            }
            ("-", _) => self.binary("-", Typed::literal(&Value::Integer(0)), inner),
            _ => Ok(self.in_sqlite(vec![inner], Kind::Integer, |parts| {
                format!("(~{})", parts[0])
            })),
        }
    }

    pub fn binary(&self, operator: &str, left: Typed, right: Typed) -> PlanResult<Typed> {
        let are_numbers = left.of.is_number() && right.of.is_number();
        let are_integers = are_numbers && left.of != REAL && right.of != REAL;
        Ok(match operator {
            "AND" => Typed::condition(left.truth()?.and(right.truth()?)),
            "OR" => Typed::condition(left.truth()?.or(right.truth()?)),
            "IS" if right.of == Type::Null => Typed::condition(left.expr.is_null()),
            "||" | "->" | "->>" => self.infix_in_sqlite(operator, left, right, Kind::Text),
            "+" if are_numbers => arithmetic('+', left, right),
            "-" if are_numbers => arithmetic('-', left, right),
            "*" if are_numbers => arithmetic('*', left, right),
            "/" if are_numbers => arithmetic('/', left, right),
            "%" if are_integers => arithmetic('%', left, right),
            _ => match comparison(operator) {
                Some(comparison) if !needs_sqlite_to_compare(&left, &right) => {
                    let right = as_whole_bound(&left, Some(comparison), right);
                    let left = as_whole_bound(&right, comparison.swap(), left);
                    let (left, right) = comparable_pair(left, right)?;
                    Typed::condition(binary_expr(left, comparison, right))
                }
                _ => self.infix_in_sqlite(operator, left, right, Kind::Integer),
            },
        })
    }

    fn infix_in_sqlite(&self, operator: &str, left: Typed, right: Typed, likely: Kind) -> Typed {
        self.in_sqlite(vec![left, right], likely, |parts| {
            format!("({} {operator} {})", parts[0], parts[1])
        })
    }

    pub fn cast(&self, inner: Typed, type_name: &str) -> PlanResult<Typed> {
        let kind = match type_name.to_ascii_uppercase().as_str() {
            "INTEGER" | "INT" | "BIGINT" => Kind::Integer,
            "REAL" | "DOUBLE" | "FLOAT" | "DOUBLE PRECISION" => Kind::Real,
            "TEXT" | "VARCHAR" => Kind::Text,
            _ => return decline(format!("a cast to {type_name}")),
        };
        // The kind of SQLite's own result is only a guess.
        let known_kind = sqlite_call::parts(&inner.expr)
            .is_none()
            .then(|| inner.of.kind());
        Ok(match (known_kind, kind) {
            (Some(from), _) if from == kind => Typed::new(inner.expr, Type::Of(kind)),
            (Some(Kind::Integer), Kind::Real) => Typed::new(inner.real(), REAL),
            (Some(Kind::Real), Kind::Integer) => {
                Typed::new(Function::Integer.call(vec![inner.expr]), INTEGER)
            }
            _ => self.in_sqlite(vec![inner], kind, |parts| {
                format!("CAST({} AS {})", parts[0], kind.sql())
            }),
        })
    }
}

fn comparison(operator: &str) -> Option<Operator> {
    Some(match operator {
        "IS" => Operator::IsNotDistinctFrom,
        "=" | "==" => Operator::Eq,
        "<>" | "!=" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return None,
    })
}

/// Only the data can tell the type of a JSON lookup. Against a constant or another lookup, no side
/// has a column's affinity, so SQLite can compare the bare values, whatever their types.
fn needs_sqlite_to_compare(left: &Typed, right: &Typed) -> bool {
    let is_lookup = |side: &Typed| sqlite_call::is_json_lookup(&side.expr);
    let sides = [left, right];
    let lack_affinity = sides
        .iter()
        .all(|side| is_lookup(side) || side.constant().is_some());
    lack_affinity && sides.into_iter().any(is_lookup)
}

/// Integers are above a subquery's 2.5 just if they are above 2. That spares each row a conversion,
/// which would not even be exact for a timestamp.
fn as_whole_bound(subject: &Typed, comparison: Option<Operator>, bound: Typed) -> Typed {
    let rounds_up = match comparison {
        Some(Operator::Gt | Operator::LtEq) => false,
        Some(Operator::GtEq | Operator::Lt) => true,
        _ => return bound,
    };
    if subject.of != INTEGER || bound.of != REAL || !matches!(bound.expr, Expr::ScalarSubquery(_)) {
        return bound;
    }
    Typed::new(
        Function::Whole { rounds_up }.call(vec![bound.expr]),
        INTEGER,
    )
}
