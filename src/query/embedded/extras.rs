//! Functions that the `sqlite3` shell or DataFusion has, but our build of SQLite lacks.
//!
//! Both engines evaluate them here, so they cannot disagree. A NaN becomes null, as in SQLite.

use regex::Regex;
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};

use super::argument::{number, numeric};
use super::statistics;
use crate::cells::{Cell, Kind, Value};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const UNARY: [(&str, Unary); 14] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", |x| logarithm(x, f64::ln)),
    ("log", |x| logarithm(x, f64::log10)),
    ("log10", |x| logarithm(x, f64::log10)),
    ("log2", |x| logarithm(x, f64::log2)),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("degrees", f64::to_degrees),
    ("radians", f64::to_radians),
];

/// These leave an integer as it is.
const ROUNDING: [(&str, Unary); 4] = [
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("ceiling", f64::ceil),
    ("trunc", f64::trunc),
];

const BINARY: [(&str, Binary); 4] = [
    ("pow", f64::powf),
    ("power", f64::powf),
    ("mod", |x, y| x % y),
    ("atan2", f64::atan2),
];

/// Lends this thread's connection for evaluating expressions.
pub fn with_connection<R>(
    ask: impl FnOnce(&Connection) -> rusqlite::Result<R>,
) -> rusqlite::Result<R> {
    thread_local! {
        static IS_PREPARED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }
    crate::cells::with_sqlite(|sqlite| {
        if !IS_PREPARED.replace(true) {
            register(sqlite)?;
        }
        ask(sqlite)
    })
}

pub fn register(sqlite: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, function) in UNARY {
        sqlite.create_scalar_function(name, 1, flags, move |call| {
            Ok(Value::from(number(call, 0).map(function)))
        })?;
    }
    for (name, function) in ROUNDING {
        sqlite.create_scalar_function(name, 1, flags, move |call| match numeric(call, 0) {
            Value::Real(real) => Ok(function(real).into()),
            other => Ok(other),
        })?;
    }
    for (name, function) in BINARY {
        sqlite.create_scalar_function(name, 2, flags, move |call| {
            let arguments = number(call, 0).zip(number(call, 1));
            Ok(Value::from(arguments.map(|(x, y)| function(x, y))))
        })?;
    }
    sqlite.create_scalar_function("log", 2, flags, |call| Ok(Value::from(log_to_base(call))))?;
    sqlite.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    sqlite.create_scalar_function("regexp", 2, flags, |call| regexp(call))?;
    statistics::register(sqlite, flags)
}

fn logarithm(number: f64, of: Unary) -> f64 {
    if number > 0.0 { of(number) } else { f64::NAN }
}

fn log_to_base(call: &Context<'_>) -> Option<f64> {
    let base = number(call, 0).filter(|base| *base > 1.0)?;
    // SQLite casts this one argument, so '3x' counts as 3.
    let number = Cell::from(call.get_raw(1)).cast(Kind::Real).number()?;
    Some(logarithm(number, f64::ln) / base.ln())
}

fn regexp(call: &Context<'_>) -> rusqlite::Result<Option<bool>> {
    let pattern = Cell::from(call.get_raw(0));
    let text = Cell::from(call.get_raw(1));
    if pattern == Cell::Null || text == Cell::Null {
        return Ok(None);
    }
    is_match(&pattern.to_string(), &text.to_string())
        .map(Some)
        .map_err(|error| rusqlite::Error::UserFunctionError(error.into()))
}

/// Keeps the last pattern: SQLite's own cache lasts only for one run of a statement.
fn is_match(pattern: &str, text: &str) -> Result<bool, regex::Error> {
    thread_local! {
        static LAST: std::cell::RefCell<Option<Regex>> = const { std::cell::RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| {
        let regex = last
            .take()
            .filter(|regex| regex.as_str() == pattern)
            .map_or_else(|| Regex::new(pattern), Ok)?;
        Ok(last.insert(regex).is_match(text))
    })
}
