//! Finds the joins that `probe_join` runs better than DataFusion, and picks the side to hold.
//!
//! These are joins of events with intervals, where DataFusion tries every pair of a key, and those
//! that subqueries become, where it may hold the large side and lose the order of its rows.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result as EngineResult};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator,
};

use super::key_index::KeyIndex;
use super::node::Node;
use super::probe_join::{Bound, JoinChoice};
use crate::exec::{interruptible, locality};

/// Holding this many rows is cheap, however few there are on the other side.
const FEW_ROWS: u64 = 1 << 18;
/// A side with this many times the rows of the other is clearly the larger.
const CLEARLY_LARGER: u64 = 4;

/// A projection of plain columns above the join is taken in, so that no others are copied.
pub fn replace(node: &LogicalPlan) -> EngineResult<Option<LogicalPlan>> {
    let top = match node {
        LogicalPlan::Projection(columns) if columns.expr.iter().all(is_column) => &*columns.input,
        other => other,
    };
    let LogicalPlan::Join(join) = top else {
        return Ok(None);
    };
    let Some(mut choice) = choice_of(join).filter(|_| !locality::has_subquery(top)) else {
        return Ok(None);
    };
    let mut inputs = vec![
        LogicalPlan::clone(&join.left),
        LogicalPlan::clone(&join.right),
    ];
    let left = most_rows(&join.left)?;
    let right = most_rows(&join.right)?;
    let is_right_larger = right > left.saturating_mul(CLEARLY_LARGER);
    let is_left_larger = left > right.saturating_mul(CLEARLY_LARGER);
    // Of sides of like size, the intervals are mostly fewer than the points.
    let has_points_right = (choice.bounds.iter()).any(|[low, high]| low.held == high.held);
    if choice.kind == JoinType::Inner {
        if is_right_larger || has_points_right && !is_left_larger {
            choice = choice.swapped();
            inputs.swap(0, 1);
        }
    } else if is_right_larger && right > FEW_ROWS {
        return Ok(None);
    }
    let node = Node {
        step: Arc::new(choice),
        inputs,
        schema: Arc::clone(node.schema()),
    };
    Ok(Some(node.into_plan()))
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Column(_))
}

/// With the right side held.
fn choice_of(join: &Join) -> Option<JoinChoice> {
    for (left, right) in &join.on {
        let of = left.get_type(join.left.schema()).ok()?;
        if !KeyIndex::supports(&of) || right.get_type(join.right.schema()).ok()? != of {
            return None;
        }
    }
    let filter = join.filter.iter().map(interruptible::condition_of);
    let mut conditions: Vec<&Expr> = filter.flat_map(split_conjunction).collect();
    let bounds = take_bounds(join, &mut conditions);
    let is_suited = match join.join_type {
        JoinType::Inner => bounds.is_some(),
        JoinType::Left => bounds.is_some() || conditions.is_empty() && is_grouped(&join.right),
        JoinType::LeftSemi | JoinType::LeftAnti => conditions.is_empty(),
        _ => false,
    };
    (is_suited && !join.null_aware).then(|| JoinChoice {
        kind: join.join_type,
        keys: join.on.clone(),
        matches_nulls: join.null_equality == NullEquality::NullEqualsNull,
        bounds,
        filter: conjunction(conditions.into_iter().cloned()),
    })
}

fn is_grouped(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(columns) => is_grouped(&columns.input),
        other => matches!(other, LogicalPlan::Aggregate(_)),
    }
}

fn take_bounds(join: &Join, conditions: &mut Vec<&Expr>) -> Option<[Bound; 2]> {
    let find = |operators: [Operator; 2]| {
        let mut numbered = conditions.iter().enumerate();
        numbered.find_map(|(at, condition)| Some((at, bound(join, condition, operators)?)))
    };
    let (first, low) = find([Operator::Lt, Operator::LtEq])?;
    let (second, high) = find([Operator::Gt, Operator::GtEq])?;
    conditions.remove(first.max(second));
    conditions.remove(first.min(second));
    Some([low, high])
}

/// If `condition` compares the right side with the left by the strict or the loose operator.
fn bound(join: &Join, condition: &Expr, [strict, loose]: [Operator; 2]) -> Option<Bound> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return None;
    };
    let is_integer_of = |expr: &Expr, side: &LogicalPlan| {
        let mut columns = expr.column_refs().into_iter();
        expr.any_column_refs()
            && columns.all(|column| side.schema().has_column(column))
            && expr.get_type(side.schema()).ok() == Some(DataType::Int64)
    };
    let (held, operator, probing) = if is_integer_of(left, &join.right) {
        (left, *op, right)
    } else {
        (right, op.swap()?, left)
    };
    let is_bound = (operator == strict || operator == loose)
        && is_integer_of(held, &join.right)
        && is_integer_of(probing, &join.left);
    is_bound.then(|| Bound {
        probing: Expr::clone(probing),
        held: Expr::clone(held),
        is_strict: operator == strict,
    })
}

impl JoinChoice {
    fn swapped(self) -> Self {
        let turned = |bound: Bound| Bound {
            probing: bound.held,
            held: bound.probing,
            is_strict: bound.is_strict,
        };
        Self {
            keys: self.keys.into_iter().map(|(a, b)| (b, a)).collect(),
            bounds: self.bounds.map(|[low, high]| [turned(high), turned(low)]),
            ..self
        }
    }
}

/// The estimated rows of the largest table that a plan reads.
fn most_rows(plan: &LogicalPlan) -> EngineResult<u64> {
    let mut most = 0;
    plan.apply(|node| {
        most = most.max(locality::estimated_rows(node)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(most)
}
