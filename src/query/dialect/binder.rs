//! What is known while one statement is bound. Each construct adds its methods in its own file.
//!
//! Every column of a plan gets a name that no other has, such as `start_17`. No column then needs a
//! qualifier, and a view that is used twice cannot be confused with itself.

use std::collections::HashMap;
use std::rc::Rc;

use super::budget::Budget;
use super::syntax::ast::NamedSelect;
use crate::cells::Kind;

use crate::exec::{PlanResult, decline};
use crate::query::catalog::{Catalog, CatalogTable};

/// How much of a column's name is kept in the plan, for those who read `EXPLAIN`.
const LABEL_LETTERS: usize = 24;

/// What the binder takes from its session.
pub struct BindContext<'s> {
    pub catalog: &'s Catalog,
    /// The user's own views and tables, by lower-case name. A table has no SQL.
    pub temporary: &'s HashMap<String, Option<String>>,
    /// The rows of one of the user's tables, by its lower-case name.
    pub temporary_table: &'s dyn Fn(&str) -> PlanResult<CatalogTable>,
    /// The kinds that SQLite expressions turned out to give.
    pub guesses: &'s HashMap<String, Kind>,
    /// False leaves every lookup a join, which is the plan that tests compare with.
    pub folds_lookups: bool,
    /// Whether the plan goes to a cluster.
    pub is_distributed: bool,
}

pub struct Binder<'s> {
    pub context: &'s BindContext<'s>,
    pub tables: VisibleTables,
    /// The columns and aliases of the queries around a subquery.
    pub outer_names: Vec<String>,
    /// The views and common tables that are being bound.
    pub expanding: Vec<String>,
    /// Set where an unknown name in double quotes need not be a string.
    pub refuses_quoted_strings: bool,
    /// Set once a `LIMIT` takes the first rows of a scan.
    pub is_sequential: bool,
    pub budget: Budget,
    /// How many queries lie around the one that is being bound.
    pub query_depth: usize,
    /// How many of those stand for a value in an expression.
    pub scalar_depth: usize,
    names: usize,
}

/// What a table name can mean at some place in a statement.
#[derive(Clone, Default)]
pub struct VisibleTables {
    /// The innermost `WITH` comes last.
    pub common_tables: Vec<Rc<Vec<NamedSelect>>>,
    /// Our own views do not see the user's.
    pub is_builtin: bool,
}

impl<'s> Binder<'s> {
    pub fn new(context: &'s BindContext<'s>) -> Self {
        Self {
            context,
            tables: VisibleTables::default(),
            outer_names: Vec::new(),
            expanding: Vec::new(),
            refuses_quoted_strings: false,
            is_sequential: false,
            budget: Budget::default(),
            query_depth: 0,
            scalar_depth: 0,
            names: 0,
        }
    }

    /// For a construct that a plan cannot carry to a cluster.
    pub fn stay_local(&self, construct: &str) -> PlanResult<()> {
        if self.context.is_distributed {
            return decline(construct);
        }
        Ok(())
    }

    pub fn unique_name(&mut self, label: &str) -> String {
        self.names += 1;
        let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '_';
        let label: String = label.chars().filter(is_plain).take(LABEL_LETTERS).collect();
        format!("{label}_{}", self.names)
    }
}
