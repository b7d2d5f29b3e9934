//! Builds the expressions that SQLite evaluates from within a DataFusion plan.
//!
//! Each is a piece of SQL with a `?` for each argument, and a guess at the kind of its result.
//! Nested ones become one, so only the outermost kind is a guess: `length(lower(name))` is the SQL
//! `length(lower(?))` over the column `name`. After a wrong guess the statement is planned again.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::binder::Binder;
use super::functions::Function;
use super::typed::{Type, Typed};
use crate::cells::Kind;
use crate::sqlite::tokens::quote_text;

/// DataFusion wants an argument for each call. This one is never bound.
const UNUSED_ARGUMENT: ScalarValue = ScalarValue::Null;

impl Binder<'_> {
    /// `write` makes the SQL from that of each operand.
    pub fn in_sqlite(
        &self,
        operands: Vec<Typed>,
        likely: Kind,
        write: impl FnOnce(&[String]) -> String,
    ) -> Typed {
        let mut arguments = Vec::new();
        let mut parts = Vec::new();
        for operand in operands {
            parts.push(operand_sql(operand, &mut arguments));
        }
        if arguments.is_empty() {
            arguments.push(lit(UNUSED_ARGUMENT));
        }
        let sql = write(&parts);
        let kind = self.context.guesses.get(&sql).copied().unwrap_or(likely);
        Typed::new(
            Function::Sqlite { sql, kind }.call(arguments),
            Type::Of(kind),
        )
    }
}

/// Adds to `arguments` what the SQL's parameters stand for.
fn operand_sql(operand: Typed, arguments: &mut Vec<Expr>) -> String {
    if let Some((sql, inner)) = parts(&operand.expr) {
        let is_used = |argument: &&Expr| argument.as_literal() != Some(&UNUSED_ARGUMENT);
        arguments.extend(inner.iter().filter(is_used).cloned());
        return sql.to_owned();
    }
    match operand.constant() {
        Some(ScalarValue::Int64(Some(number))) if *number > i64::MIN => format!("({number})"),
        Some(ScalarValue::Utf8View(Some(text))) if !text.contains('\0') => quote_text(text),
        _ => {
            arguments.push(operand.value().expr);
            "?".to_owned()
        }
    }
}

/// The SQL and the arguments, if SQLite evaluates `expr`.
pub fn parts(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    match Function::of(&call.func)? {
        Function::Sqlite { sql, .. } => Some((sql, &call.args)),
        _ => None,
    }
}

pub fn is_json_lookup(expr: &Expr) -> bool {
    parts(expr)
        .is_some_and(|(sql, _)| sql.starts_with("json_extract(") || sql.starts_with("(? ->>"))
}
