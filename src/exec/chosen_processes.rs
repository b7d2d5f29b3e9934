//! Leaves unread the processes that a condition on `ranks` rules out.
//!
//! A rank or a host is chosen by a join on `guid`, by `guid IN (SELECT …)` or by `guid = (SELECT
//! …)`. Where that other side is only a filter over a table in memory, it is run first. The scans
//! then keep to the guids that it gave, and the condition itself stays in the plan.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
};

use super::locality::{self, scan_of};

/// A longer list is not worth running twice.
const MAX_LISTED_ROWS: u64 = 1 << 17;

/// Runs a plan of one column of texts. `None` if that fails, which the query itself then reports.
pub type Texts<'t> = &'t dyn Fn(&LogicalPlan) -> Option<HashSet<String>>;

/// `plan` has been optimised, so each join knows its keys.
pub fn rewrite(plan: LogicalPlan, texts: Texts<'_>) -> EngineResult<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|mut node| {
        match &mut node {
            LogicalPlan::Join(join) => {
                for (left, right) in &join.on {
                    if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) {
                        narrow(&mut join.left, left, &join.right, right, texts)?;
                    }
                    if join.join_type == JoinType::Inner {
                        narrow(&mut join.right, right, &join.left, left, texts)?;
                    }
                }
            }
            LogicalPlan::Filter(filter) => {
                let conditions = split_conjunction(&filter.predicate).into_iter();
                for (key, list) in conditions.filter_map(equality_with_subquery) {
                    let listed = Expr::from(list.schema().qualified_field(0));
                    narrow(&mut filter.input, key, list, &listed, texts)?;
                }
            }
            _ => return Ok(Transformed::no(node)),
        }
        Ok(Transformed::yes(node))
    });
    Ok(rewritten?.data)
}

fn equality_with_subquery(condition: &Expr) -> Option<(&Expr, &LogicalPlan)> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = condition
    else {
        return None;
    };
    match (&**left, &**right) {
        (key, Expr::ScalarSubquery(list)) | (Expr::ScalarSubquery(list), key) => {
            Some((key, &list.subquery))
        }
        _ => None,
    }
}

/// Only those `rows` matter whose `key` is among the `listed` values of `list`.
fn narrow(
    rows: &mut Arc<LogicalPlan>,
    key: &Expr,
    list: &LogicalPlan,
    listed: &Expr,
    texts: Texts<'_>,
) -> EngineResult<()> {
    if !is_filtered_list(list)? || !locality::is_guid_of(key, rows) {
        return Ok(());
    }
    let values = LogicalPlanBuilder::from(without_limits(list)?).project([listed.clone()])?;
    let Some(guids) = texts(&values.build()?) else {
        return Ok(());
    };
    let narrowed = LogicalPlan::clone(rows).transform_up(|mut node| {
        if let Some(run) = scan_of(&node).and_then(|scan| scan.run().cloned()) {
            let mut chosen = run.partitions.clone();
            chosen.retain(|partition| guids.contains(partition.guid()));
            locality::replace_scan(&mut node, |scan| Arc::new(scan.over(&run.subset(&chosen))));
        }
        Ok(Transformed::yes(node))
    });
    *rows = Arc::new(narrowed?.data);
    Ok(())
}

fn is_filtered_list(list: &LogicalPlan) -> EngineResult<bool> {
    let mut has_filter = false;
    let mut is_list = true;
    list.apply(|node| {
        has_filter |= matches!(node, LogicalPlan::Filter(_));
        is_list &= !locality::has_subquery(node)
            && match node {
                LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::Limit(_) => true,
                other => scan_of(other)
                    .and_then(|scan| scan.rows_in_memory())
                    .is_some_and(|rows| rows <= MAX_LISTED_ROWS),
            };
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_list && has_filter)
}

/// Which rows come first may differ from one run of a plan to the next, but they are among these.
fn without_limits(list: &LogicalPlan) -> EngineResult<LogicalPlan> {
    let unlimited = list.clone().transform_up(|node| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Limit(limit) => Arc::unwrap_or_clone(limit.input),
            LogicalPlan::TableScan(mut scan) => {
                scan.fetch = None;
                LogicalPlan::TableScan(scan)
            }
            other => other,
        }))
    });
    Ok(unlimited?.data)
}
