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

use super::catalog::Catalog;
use crate::cells::Kind;
use crate::exec::{PlanResult, Planned};

/// What the binder takes from its session.
pub struct BindContext<'s> {
    pub catalog: &'s Catalog,
    /// The user's own views and tables, by lower-case name. A table has no SQL.
    pub temporary: &'s HashMap<String, Option<String>>,
    /// The kinds that SQLite expressions turned out to give.
    pub guesses: &'s HashMap<String, Kind>,
    /// False leaves every lookup a join, which is the plan that tests compare with.
    pub folds_lookups: bool,
}

pub fn plan(sql: &str, context: &BindContext<'_>) -> PlanResult<Planned> {
    select::Binder::new(context).statement(&parser::parse_select(sql)?)
}
