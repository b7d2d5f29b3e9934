//! The rule that folds a join on `(guid, id)` into the scan of the table that holds the key.
//!
//! Such a join never leaves a process, so an array lookup does the work of a hash join over the
//! whole run. `dispatch d JOIN symbol s ON s.guid = d.guid AND s.id = d.kernel_id` becomes one scan
//! of `dispatch` that also gives the columns of `symbol`, under the filter `s.id IS NOT NULL`. A
//! left join needs no filter, and costs nothing unless one of its columns is read.

use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
};

use super::syntax::ast::JoinKind;
use super::typed::column;
use crate::exec::PlanResult;
use crate::exec::scan::Scan;

pub enum JoinTree {
    /// With the conditions that folded inner joins left behind.
    Scan(Scan, Vec<Expr>),
    Plan(LogicalPlan),
    Join {
        kind: JoinKind,
        left: Box<JoinTree>,
        right: Box<JoinTree>,
        conditions: Vec<Expr>,
    },
}

impl JoinTree {
    pub fn join(
        mut self,
        kind: JoinKind,
        right: Self,
        conditions: Vec<Expr>,
        may_fold: bool,
    ) -> Self {
        if may_fold && self.fold(kind, &right, &conditions).is_some() {
            return self;
        }
        Self::Join {
            kind,
            left: Box::new(self),
            right: Box::new(right),
            conditions,
        }
    }

    fn fold(&mut self, kind: JoinKind, right: &Self, conditions: &[Expr]) -> Option<()> {
        let Self::Scan(lookup, _) = right else {
            return None;
        };
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) || conditions.len() != 2 {
            return None;
        }
        let (own_guid, own_id) = lookup.key_columns()?;
        let partner = |own: &str| {
            conditions
                .iter()
                .find_map(|condition| equated_with(condition, own))
        };
        let guid = partner(own_guid)?;
        let key = partner(own_id)?;
        let (scan, required) = self.scan_with(key)?;
        scan.add_lookup(lookup, guid, key)?;
        if kind == JoinKind::Inner {
            required.push(column(own_id).is_not_null());
        }
        Some(())
    }

    /// The scan that gives a column, unless a join may have put nulls in its place.
    fn scan_with(&mut self, name: &str) -> Option<(&mut Scan, &mut Vec<Expr>)> {
        match self {
            Self::Scan(scan, required) => scan.has_column(name).then_some((scan, required)),
            Self::Join {
                kind: JoinKind::Inner,
                left,
                right,
                ..
            } => left.scan_with(name).or_else(|| right.scan_with(name)),
            Self::Join {
                kind: JoinKind::Left,
                left,
                ..
            } => left.scan_with(name),
            Self::Join { .. } | Self::Plan(_) => None,
        }
    }

    pub fn into_plan(self) -> PlanResult<LogicalPlan> {
        let builder = match self {
            Self::Plan(plan) => return Ok(plan),
            Self::Scan(scan, required) => match conjunction(required) {
                Some(condition) => scan.into_builder()?.filter(condition)?,
                None => scan.into_builder()?,
            },
            Self::Join {
                kind,
                left,
                right,
                conditions,
            } => {
                let left = LogicalPlanBuilder::from(left.into_plan()?);
                let right = right.into_plan()?;
                match kind {
                    JoinKind::Inner if conditions.is_empty() => left.cross_join(right)?,
                    JoinKind::Inner => left.join_on(right, JoinType::Inner, conditions)?,
                    JoinKind::Left => left.join_on(right, JoinType::Left, conditions)?,
                    JoinKind::Right => left.join_on(right, JoinType::Right, conditions)?,
                    JoinKind::Full => left.join_on(right, JoinType::Full, conditions)?,
                }
            }
        };
        Ok(builder.build()?)
    }
}

/// The column that `condition` says equals the column `name`.
fn equated_with<'e>(condition: &'e Expr, name: &str) -> Option<&'e str> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = condition
    else {
        return None;
    };
    let left = left.try_as_col()?.name.as_str();
    let right = right.try_as_col()?.name.as_str();
    [(left, right), (right, left)]
        .into_iter()
        .find(|(own, _)| *own == name)
        .map(|(_, other)| other)
}
