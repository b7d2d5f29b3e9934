//! Turns a `SELECT` in SQLite's dialect into a DataFusion plan that gives SQLite's answer.
//!
//! DataFusion's own SQL differs in types, nulls and overflow, so none of its front end is used.
//! Only what is known to agree is translated. Anything else is declined, while planning or when the
//! data shows it (an overflow, a value of another type), and the statement then runs in SQLite
//! itself.
//!
//! `syntax` parses the text. The `Binder` then walks the tree, with one file for each construct,
//! and gives every expression one storage class (`typed`). Where DataFusion's operators would
//! disagree with SQLite's, the plan calls one of `functions`.

mod aggregate;
mod attachment;
mod binder;
mod budget;
mod call;
mod choosing;
mod compound;
mod correlation;
mod expression;
mod fold;
mod from;
pub mod functions;
mod grouping;
mod limit;
mod membership;
mod operator;
mod relation;
mod scope;
mod select;
mod sqlite_call;
mod subquery;
mod syntax;
mod typed;
mod window;

pub use binder::BindContext;
use binder::Binder;

use crate::exec::{PlanResult, Planned};

pub fn plan(sql: &str, context: &BindContext<'_>) -> PlanResult<Planned> {
    let select = syntax::parse_select(sql)?;
    Binder::new(context).statement(&select)
}
