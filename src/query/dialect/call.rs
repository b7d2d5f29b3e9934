//! Binds function calls.

use super::aggregate;
use super::ast::Call;
use super::expression::sqlite_call;
use super::select::{Binder, Scope};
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
        let name = call.name.as_str();
        let arguments = call
            .arguments
            .iter()
            .map(|argument| self.expression(argument, scope))
            .collect::<PlanResult<Vec<_>>>()?;
        let are_alike = || {
            arguments.iter().all(|argument| {
                argument.of == arguments[0].of && sqlite_call(&argument.expr).is_none()
            })
        };
        let likely = match (name, &arguments[..]) {
            ("coalesce" | "ifnull", [first @ .., last]) => {
                return Ok(choice(
                    first
                        .iter()
                        .map(|value| (value.expr.clone().is_not_null(), value.clone()))
                        .collect(),
                    Some(last.clone()),
                ));
            }
            ("iif" | "if", [test, result, otherwise @ ..]) if otherwise.len() < 2 => {
                return Ok(choice(
                    vec![(test.clone().truth()?, result.clone())],
                    otherwise.first().cloned(),
                ));
            }
            ("min" | "max", [a, b]) if are_alike() => {
                let first_wins = self
                    .binary(if name == "min" { "<" } else { ">" }, a.clone(), b.clone())?
                    .truth()?;
                return Ok(choice(
                    vec![
                        (first_wins, a.clone()),
                        (a.expr.clone().is_not_null(), b.clone()),
                    ],
                    None,
                ));
            }
            ("nullif", [a, b]) if are_alike() => {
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
