//! A subquery that is joined to the rows of the query around it, so that its value is a column.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan};

use crate::exec::{PlanResult, decline};

/// Which rows of a subquery belong to a row of the query around it.
#[derive(Clone, Default)]
pub struct Links {
    /// Pairs that must be equal: one over the outer row, and one over the subquery's.
    pub keys: Vec<(Expr, Expr)>,
    pub matches_nulls: bool,
}

impl Links {
    pub fn outer(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().map(|(outer, _)| outer)
    }

    pub fn inner(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().map(|(_, inner)| inner)
    }
}

pub struct Attachment {
    pub plan: LogicalPlan,
    pub links: Links,
}

impl Attachment {
    /// Whether `expr` reads one of its columns.
    pub fn is_used_by(&self, expr: &Expr) -> bool {
        let mut columns = expr.column_refs().into_iter();
        columns.any(|column| self.plan.schema().has_column(column))
    }

    pub fn join(self, rows: LogicalPlan, kind: JoinType) -> PlanResult<LogicalPlan> {
        let mut needed = self.links.outer().flat_map(Expr::column_refs);
        if !needed.all(|column| rows.schema().has_column(column)) {
            return decline("a subquery that depends on a window or on a query further out");
        }
        drop(needed);
        let nulls = if self.links.matches_nulls {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        Ok(LogicalPlan::Join(Join::try_new(
            Arc::new(rows),
            Arc::new(self.plan),
            self.links.keys,
            None,
            kind,
            JoinConstraint::On,
            nulls,
            false,
        )?))
    }
}

/// Each attachment has at most one row for each of `rows`, so their number stays the same.
pub fn attach(rows: LogicalPlan, attachments: Vec<Attachment>) -> PlanResult<LogicalPlan> {
    let mut attachments = attachments.into_iter();
    attachments.try_fold(rows, |rows, each| each.join(rows, JoinType::Left))
}
