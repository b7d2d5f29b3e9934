//! The names that an expression can use, and the aggregates and windows that it has asked for.
//!
//! `sum(x) + 1` cannot be computed by one operator. Binding it leaves `sum(x)` in the scope under a
//! new column's name, and gives `sum_7 + 1`; the `SELECT` then adds the operator that fills
//! `sum_7`.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};

use super::attachment::Attachment;
use super::syntax::ast::{self, Output};
use super::typed::{Type, Typed, column};

#[derive(Default)]
pub struct Scope<'a> {
    pub fields: &'a [Field],
    /// For their aliases.
    pub outputs: &'a [Output],
    pub named_windows: &'a [(String, ast::Window)],
    pub aggregates: NamedExprs,
    pub windows: NamedExprs,
    /// The columns of the query that this one is a subquery of.
    pub outer: &'a [Field],
    /// The rows that expressions are evaluated for, or some more.
    pub rows: Option<LogicalPlan>,
    /// Subqueries that are still to be joined to the rows.
    pub attachments: Vec<Attachment>,
    /// An alias is bound anew at each use, but its subquery must give the same columns.
    pub subqueries: Vec<(*const ast::Select, Typed)>,
    /// The orders in which aggregates take rows, each with the column that numbers them so.
    pub positions: Vec<(Vec<SortExpr>, String)>,
    /// The calls of `min` and `max`. `None` is one that does not simply pick a row.
    pub extremes: Vec<Option<Extreme>>,
}

/// The row of a group that has the least or greatest `measure`.
#[derive(Clone, PartialEq)]
pub struct Extreme {
    pub measure: Expr,
    pub is_max: bool,
}

/// A column of a table or subquery.
#[derive(Clone, Debug)]
pub struct Field {
    pub table: Option<String>,
    pub name: String,
    /// Its name in the plan.
    pub column: String,
    pub of: Type,
    pub has_numeric_affinity: bool,
    /// The right-hand copy of a `USING` column, which needs its table's name.
    pub is_hidden: bool,
}

impl Field {
    pub fn new(name: String, column: String, of: Type) -> Self {
        Self {
            table: None,
            name,
            column,
            of,
            has_numeric_affinity: false,
            is_hidden: false,
        }
    }

    pub fn is_called(&self, table: Option<&str>, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.belongs_to(table)
    }

    pub fn belongs_to(&self, table: Option<&str>) -> bool {
        match (table, &self.table) {
            (None, _) => !self.is_hidden,
            (Some(table), Some(own)) => own.eq_ignore_ascii_case(table),
            (Some(_), None) => false,
        }
    }

    pub fn value(&self) -> Typed {
        Typed {
            expr: column(&self.column),
            of: self.of,
            has_numeric_affinity: self.has_numeric_affinity,
        }
    }
}

/// Expressions that one operator computes, each with its column's name.
#[derive(Default)]
pub struct NamedExprs(pub Vec<(Expr, String)>);

impl NamedExprs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn column_of(&self, expr: &Expr) -> Option<Expr> {
        let (_, name) = self.0.iter().find(|(known, _)| known == expr)?;
        Some(column(name))
    }

    /// The column that holds `expr`. Only a new one is given a name.
    pub fn add(&mut self, expr: Expr, name: impl FnOnce() -> String) -> Expr {
        if let Some(known) = self.column_of(&expr) {
            return known;
        }
        let name = name();
        let added = column(&name);
        self.0.push((expr, name));
        added
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().map(|(expr, _)| expr)
    }

    pub fn aliased(self) -> Vec<Expr> {
        let named = self.0.into_iter();
        named.map(|(expr, name)| expr.alias(name)).collect()
    }
}
