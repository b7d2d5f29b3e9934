//! Turns a `SELECT` in SQLite's dialect into a DataFusion plan that gives SQLite's answer.
//!
//! Only what is known to agree is translated. Anything else is declined, while planning or when the data shows
//! it (an overflow, a value of another type), and the statement then runs in SQLite itself.

mod aggregate;
mod ast;
mod call;
mod expression;
mod fold;
mod from;
pub mod functions;
mod parse_expression;
mod parser;
mod select;
mod typed;
mod window;

use std::collections::HashMap;
use std::fmt;

use datafusion::common::DataFusionError;
use datafusion::logical_expr::LogicalPlan;

use super::catalog::Catalog;
use crate::cells::Kind;
use crate::support::error::Error;

/// Why DataFusion does not run a statement.
#[derive(Clone, Debug)]
pub enum Stop {
    Declined(String),
    /// A SQLite expression gave another kind of value than was planned for.
    Misguessed(String, Kind),
    Failed(Error),
}

pub type Bound<T> = Result<T, Stop>;

fn decline<T>(construct: impl fmt::Display) -> Bound<T> {
    Err(Stop::Declined(construct.to_string()))
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declined(construct) => f.write_str(construct),
            Self::Misguessed(expression, _) => write!(f, "values of several types from {expression}"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Stop {}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for DataFusionError {
    fn from(stop: Stop) -> Self {
        Self::External(Box::new(stop))
    }
}

impl From<DataFusionError> for Stop {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        if let Some(stop) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return stop.clone();
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => Self::Failed(Error::query(format!(
                "the query needs more memory than --memory-limit allows. Sorts and aggregations spill to disk, but joins, lookups and \
                 window partitions cannot; raise the limit, or read less with --ranks or a window ({})",
                detail.lines().last().unwrap_or("").trim()
            ))),
            DataFusionError::IoError(cause) => {
                Self::Failed(Error::output(std::env::temp_dir(), format!("cannot spill: {cause}")))
            }
            other => Self::Declined(other.to_string()),
        }
    }
}

/// What the binder takes from its session.
pub struct Surroundings<'s> {
    pub catalog: &'s Catalog,
    /// The user's own views and tables, by lower-case name. A table has no SQL.
    pub temporary: &'s HashMap<String, Option<String>>,
    /// The kinds that SQLite expressions turned out to give.
    pub guesses: &'s HashMap<String, Kind>,
    /// False leaves every lookup a join, which is the plan that tests compare with.
    pub folds_lookups: bool,
}

pub struct Planned {
    pub plan: LogicalPlan,
    /// A `LIMIT` without an order means the first rows, so the scan must not be split.
    pub is_sequential: bool,
}

pub fn plan(sql: &str, surroundings: &Surroundings<'_>) -> Bound<Planned> {
    select::Binder::new(surroundings).statement(&parser::parse_select(sql)?)
}
