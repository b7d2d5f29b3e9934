//! Binds function calls.
//!
//! Functions that only choose among their arguments run on whole arrays. The others are evaluated
//! by SQLite itself, so that they agree to the last bit. Those that are in no list here may depend
//! on more than their arguments, as `random` does, and are declined.

use super::aggregate;
use super::binder::Binder;
use super::scope::Scope;
use super::sqlite_call;
use super::syntax::ast::Call;
use super::typed::{Typed, choice};
use crate::cells::Kind;
use crate::exec::{PlanResult, decline};

/// Functions that depend on their arguments alone, by the kind that they mostly give.
const GIVING_TEXT: &[&str] = &[
    "lower",
    "upper",
    "trim",
    "ltrim",
    "rtrim",
    "replace",
    "substr",
    "substring",
    "printf",
    "format",
    "hex",
    "quote",
    "char",
    "typeof",
    "concat",
    "concat_ws",
    "json_extract",
    "json_type",
];
const GIVING_INTEGER: &[&str] = &[
    "length",
    "octet_length",
    "instr",
    "unicode",
    "sign",
    "like",
    "glob",
    "regexp",
    "json_valid",
    "json_array_length",
];
const GIVING_REAL: &[&str] = &[
    "round", "sqrt", "pow", "power", "exp", "ln", "log", "log2", "log10", "mod", "pi",
];
const GIVING_THEIR_ARGUMENT: &[&str] = &[
    "abs", "ceil", "ceiling", "floor", "trunc", "min", "max", "nullif",
];

impl Binder<'_> {
    pub fn call(&mut self, call: &Call, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        if let Some(window) = &call.over {
            return self.window_call(call, window, scope);
        }
        if aggregate::is_aggregate(call) {
            return self.aggregate_call(call, scope);
        }
        let mut arguments = Vec::new();
        for argument in &call.arguments {
            arguments.push(self.expression(argument, scope)?);
        }
        self.scalar_call(&call.name, arguments)
    }

    fn scalar_call(&self, name: &str, arguments: Vec<Typed>) -> PlanResult<Typed> {
        let likely = match (name, &arguments[..]) {
            ("coalesce" | "ifnull", [first @ .., last]) => {
                let arm = |value: &Typed| (value.expr.clone().is_not_null(), value.clone());
                return Ok(choice(first.iter().map(arm).collect(), Some(last.clone())));
            }
            ("iif" | "if", [test, result, otherwise @ ..]) if otherwise.len() < 2 => {
                let arm = (test.clone().truth()?, result.clone());
                return Ok(choice(vec![arm], otherwise.first().cloned()));
            }
            ("min" | "max", [a, b]) if have_one_known_type(a, b) => {
                let operator = if name == "min" { "<" } else { ">" };
                let first_wins = self.binary(operator, a.clone(), b.clone())?.truth()?;
                let arms = vec![
                    (first_wins, a.clone()),
                    (a.expr.clone().is_not_null(), b.clone()),
                ];
                return Ok(choice(arms, None));
            }
            ("nullif", [a, b]) if have_one_known_type(a, b) => {
                let equal = self.binary("=", a.clone(), b.clone())?.truth()?;
                return Ok(choice(vec![(equal.is_not_true(), a.clone())], None));
            }
            (_, [first, ..]) if GIVING_THEIR_ARGUMENT.contains(&name) => first.of.kind(),
            _ if GIVING_TEXT.contains(&name) => Kind::Text,
            _ if GIVING_INTEGER.contains(&name) => Kind::Integer,
            _ if GIVING_REAL.contains(&name) => Kind::Real,
            _ => return decline(format!("the function {name}")),
        };
        Ok(self.in_sqlite(arguments, likely, |parts| {
            format!("{name}({})", parts.join(", "))
        }))
    }
}

fn have_one_known_type(a: &Typed, b: &Typed) -> bool {
    let is_known = |value: &Typed| sqlite_call::parts(&value.expr).is_none();
    a.of == b.of && is_known(a) && is_known(b)
}
