//! Functions that the `sqlite3` shell or DataFusion has, but our build of SQLite lacks.

use regex::Regex;
use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};

use crate::cells::{Cell, Kind, Value};

pub const AGGREGATES: [&str; 10] = [
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "median",
    "percentile",
    "percentile_cont",
    "percentile_disc",
];

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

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

/// As SQLite's mathematical functions read it: a number, or text that is one.
fn argument(call: &Context<'_>, position: usize) -> Value {
    let cell = Cell::from(call.get_raw(position));
    let parsed = |text: &str| {
        text.parse::<i64>().map(Value::from).ok().or_else(|| {
            text.parse::<f64>()
                .ok()
                .filter(|real| real.is_finite())
                .map(Value::from)
        })
    };
    if cell.number().is_some() {
        cell.to_value()
    } else {
        cell.as_str()
            .and_then(|text| parsed(text.trim()))
            .unwrap_or_default()
    }
}

fn logarithm(number: f64, of: Unary) -> f64 {
    if number > 0.0 { of(number) } else { f64::NAN }
}

pub fn register(sqlite: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    let unary: [(&str, Unary); 14] = [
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
    for (name, function) in unary {
        sqlite.create_scalar_function(name, 1, flags, move |call| {
            Ok(Value::from(argument(call, 0).number().map(function)))
        })?;
    }
    for (name, function) in [
        ("floor", f64::floor as Unary),
        ("ceil", f64::ceil),
        ("ceiling", f64::ceil),
        ("trunc", f64::trunc),
    ] {
        sqlite.create_scalar_function(name, 1, flags, move |call| {
            Ok(if let Value::Real(real) = argument(call, 0) {
                function(real).into()
            } else {
                argument(call, 0)
            })
        })?;
    }
    for (name, function) in [
        ("pow", f64::powf as Binary),
        ("power", f64::powf),
        ("mod", |x, y| x % y),
        ("atan2", f64::atan2),
    ] {
        sqlite.create_scalar_function(name, 2, flags, move |call| {
            Ok(Value::from(
                argument(call, 0)
                    .number()
                    .zip(argument(call, 1).number())
                    .map(|(x, y)| function(x, y)),
            ))
        })?;
    }
    sqlite.create_scalar_function("log", 2, flags, |call| {
        // SQLite casts this one argument, so '3x' counts as 3.
        let number = Cell::from(call.get_raw(1)).cast(Kind::Real).number();
        let base = argument(call, 0).number().filter(|base| *base > 1.0);
        Ok(Value::from(base.zip(number).map(|(base, number)| {
            logarithm(number, f64::ln) / base.ln()
        })))
    })?;
    sqlite.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    sqlite.create_scalar_function("regexp", 2, flags, |call| {
        let (pattern, text) = (Cell::from(call.get_raw(0)), Cell::from(call.get_raw(1)));
        if pattern == Cell::Null || text == Cell::Null {
            return Ok(None);
        }
        Ok(Some(
            is_match(&pattern.to_string(), &text.to_string())
                .map_err(|error| rusqlite::Error::UserFunctionError(error.into()))?,
        ))
    })?;
    AGGREGATES.into_iter().try_for_each(|name| {
        sqlite.create_window_function(
            name,
            if name.starts_with("percentile") { 2 } else { 1 },
            flags,
            Statistic(name),
        )
    })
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

struct Statistic(&'static str);

#[derive(Default)]
struct Sample {
    values: std::collections::VecDeque<f64>,
    share: f64,
}

impl Statistic {
    fn of(&self, sample: &Sample) -> Option<f64> {
        let count = sample.values.len() as f64;
        if self.0.starts_with("percentile") || self.0 == "median" {
            let mut sorted: Vec<f64> = sample.values.iter().copied().collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let position = sample.share * (count - 1.0);
            let (below, above) = (
                *sorted.get(position.floor() as usize)?,
                *sorted.get(position.ceil() as usize)?,
            );
            return Some(if self.0 == "percentile_disc" {
                below
            } else {
                below + (above - below) * position.fract()
            });
        }
        let mean = sample.values.iter().sum::<f64>() / count;
        let freedom = Some(if self.0.ends_with("_pop") {
            count
        } else {
            count - 1.0
        })
        .filter(|freedom| *freedom > 0.0)?;
        let variance = sample
            .values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / freedom;
        Some(if self.0.starts_with("stddev") {
            variance.sqrt()
        } else {
            variance
        })
    }
}

impl Aggregate<Sample, Option<f64>> for Statistic {
    fn init(&self, call: &mut Context<'_>) -> rusqlite::Result<Sample> {
        let whole = if self.0 == "percentile" { 100.0 } else { 1.0 };
        let share = if call.len() == 1 {
            Some(0.5)
        } else {
            argument(call, 1)
                .number()
                .map(|share| share / whole)
                .filter(|share| (0.0..=1.0).contains(share))
        };
        let share = share.ok_or_else(|| {
            rusqlite::Error::UserFunctionError(
                format!(
                    "the second argument of {} must lie between 0 and {whole}",
                    self.0
                )
                .into(),
            )
        })?;
        Ok(Sample {
            share,
            ..Sample::default()
        })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> rusqlite::Result<()> {
        sample.values.extend(argument(call, 0).number());
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        sample: Option<Sample>,
    ) -> rusqlite::Result<Option<f64>> {
        Ok(sample.and_then(|sample| self.of(&sample)))
    }
}

impl WindowAggregate<Sample, Option<f64>> for Statistic {
    fn value(&self, sample: Option<&mut Sample>) -> rusqlite::Result<Option<f64>> {
        Ok(sample.and_then(|sample| self.of(sample)))
    }

    fn inverse(&self, call: &mut Context<'_>, sample: &mut Sample) -> rusqlite::Result<()> {
        argument(call, 0)
            .number()
            .map(|_| sample.values.pop_front());
        Ok(())
    }
}
