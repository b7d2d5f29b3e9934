//! Binds function calls.
//!
//! Functions that only choose among their arguments run on whole arrays. The others are evaluated
//! by SQLite itself, so that they agree to the last bit. Those that are in no list here may depend
//! on more than their arguments, as `random` does, and are declined.

use super::aggregate;
use super::binder::Binder;
use super::choosing::of_two;
use super::functions::{Choice, Function};
use super::scope::Scope;
use super::sqlite_call;
use super::syntax::ast::{self, Call};
use super::typed::{INTEGER, REAL, TEXT, Typed, choice};
use crate::cells::{Kind, Value};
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
        if !call.order_by.is_empty() && !aggregate::is_concatenation(&call.name) {
            return decline(format!("ORDER BY within {}", call.name));
        }
        if let Some(window) = &call.over {
            return self.window_call(call, window, scope);
        }
        if aggregate::is_aggregate(call) {
            return self.aggregate_call(call, scope);
        }
        let mut arguments = self.operands(&call.arguments, scope)?;
        if heeds_sign_of_zero(call)
            && let Some(base) = arguments.first_mut()
        {
            *base = with_known_sign(&call.arguments[0], base.clone());
        }
        self.scalar_call(&call.name, arguments)
    }

    fn scalar_call(&self, name: &str, arguments: Vec<Typed>) -> PlanResult<Typed> {
        let likely = match (name, &arguments[..]) {
            ("coalesce" | "ifnull", [tested @ .., last]) => return self.coalesce(tested, last),
            ("iif" | "if", [test, result, otherwise @ ..]) if otherwise.len() < 2 => {
                let arm = (test.clone().truth()?, result.clone());
                return Ok(choice(vec![arm], otherwise.first().cloned()));
            }
            ("length", [text]) if text.of == TEXT && has_known_type(text) => {
                return Ok(Typed::new(
                    Function::Length.call(vec![text.expr.clone()]),
                    INTEGER,
                ));
            }
            ("min", [a, b]) if have_one_known_type(a, b) => return of_two(Choice::Least, a, b),
            ("max", [a, b]) if have_one_known_type(a, b) => return of_two(Choice::Greatest, a, b),
            ("nullif", [a, b]) if have_one_known_type(a, b) => return of_two(Choice::NullIf, a, b),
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

/// The kind of SQLite's own result is only a guess.
fn has_known_type(value: &Typed) -> bool {
    sqlite_call::parts(&value.expr).is_none()
}

fn have_one_known_type(a: &Typed, b: &Typed) -> bool {
    a.of == b.of && has_known_type(a) && has_known_type(b)
}

/// Whether a first argument of -0.0 may give another number than 0.0, as in `pow(x, -1)`.
fn heeds_sign_of_zero(call: &Call) -> bool {
    match (call.name.as_str(), &call.arguments[..]) {
        ("pow" | "power", [_, exponent]) => match exponent.whole_number() {
            Some(whole) => whole < 0,
            None => exponent.real_number().is_none_or(|real| real < 0.0),
        },
        _ => false,
    }
}

/// A plan keeps no zero's sign. A constant gets its own back, and any other zero stops the plan.
fn with_known_sign(written: &ast::Expr, value: Typed) -> Typed {
    if let Some(real) = written.real_number() {
        return Typed::literal(&Value::Real(real));
    }
    if value.of != REAL && has_known_type(&value) {
        return value;
    }
    Typed::new(Function::NonZero.call(vec![value.expr]), value.of)
}
