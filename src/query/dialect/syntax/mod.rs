//! Parses the part of SQLite's grammar that we translate, by recursive descent.
//!
//! SQLite has accepted the text already. So there are no syntax errors here: whatever does not fit
//! is declined, and runs in SQLite.

pub mod ast;
mod expression;
mod parser;
mod select;
mod window;

use ast::{NamedSelect, Select};
use parser::Parser;

use crate::exec::PlanResult;

pub fn parse_select(sql: &str) -> PlanResult<Select> {
    let mut parser = Parser::new(sql);
    let select = parser.select()?;
    parser.finish(select)
}

/// Parses `CREATE VIEW name … AS SELECT …`, as SQLite stores it.
pub fn parse_view(sql: &str) -> PlanResult<NamedSelect> {
    let mut parser = Parser::new(sql);
    parser.expect(&["CREATE", "VIEW"])?;
    let name = parser.name()?;
    let columns = parser.names_if_any()?;
    parser.expect(&["AS"])?;
    let select = parser.select()?;
    parser.finish(NamedSelect {
        name,
        columns,
        select,
    })
}
