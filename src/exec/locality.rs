//! Tells whether each row of a plan comes from one process alone.
//!
//! It follows the columns that hold a row's guid up from the scans. A filter or projection keeps
//! rows within their process. A join, group or window does so only if a guid is among its keys.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Window};

use super::PlanResult;
use super::own::numbered_input;
use super::scan::Scan;

/// The columns that hold the guid of their row's process.
type Guids = HashSet<String>;

pub fn scan_of(node: &LogicalPlan) -> Option<Scan> {
    let LogicalPlan::TableScan(table) = node else {
        return None;
    };
    source_as_provider(&table.source)
        .ok()?
        .downcast_ref::<Scan>()
        .cloned()
}

/// Any other node than a scan stays as it is.
pub fn replace_scan(node: &mut LogicalPlan, table_for: impl Fn(Scan) -> Arc<dyn TableProvider>) {
    if let (Some(scan), LogicalPlan::TableScan(table)) = (scan_of(node), node) {
        table.source = provider_as_source(table_for(scan));
    }
}

pub fn has_subquery(node: &LogicalPlan) -> bool {
    let search = node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop));
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

/// The rows that a scan reads, roughly, and 0 for any other node.
pub fn estimated_rows(node: &LogicalPlan) -> PlanResult<u64> {
    if let Some(scan) = scan_of(node) {
        return Ok(scan.estimated_rows()?);
    }
    let LogicalPlan::TableScan(table) = node else {
        return Ok(0);
    };
    let statistics = source_as_provider(&table.source)?.statistics();
    let rows = statistics.and_then(|known| known.num_rows.get_value().copied());
    Ok(rows.unwrap_or(0) as u64)
}

pub fn is_local(node: &LogicalPlan) -> bool {
    guids(node).is_some()
}

/// Whether each row of `plan` comes from the process that `key` names.
pub fn is_guid_of(key: &Expr, plan: &LogicalPlan) -> bool {
    guids(plan).is_some_and(|known| is_guid(key, &known))
}

pub fn drop_guid_from_partitions(window: &mut Window) {
    let known = guids(&window.input).unwrap_or_default();
    let mut calls = Vec::new();
    for named in &mut window.window_expr {
        // Without an alias, a call's column is named after its keys.
        let Expr::Alias(alias) = named else {
            return;
        };
        let Expr::WindowFunction(call) = &mut *alias.expr else {
            return;
        };
        calls.push(call);
    }
    for call in calls {
        call.params.partition_by.retain(|key| !is_guid(key, &known));
    }
}

/// The join's pairs of keys, but for those that only match guids.
pub fn keys_besides_guid(join: &Join) -> Vec<(Expr, Expr)> {
    let left = guids(&join.left).unwrap_or_default();
    let right = guids(&join.right).unwrap_or_default();
    let keys = join.on.iter().cloned();
    keys.filter(|(a, b)| !(is_guid(a, &left) && is_guid(b, &right)))
        .collect()
}

/// `None` unless each row comes from one process alone.
fn guids(node: &LogicalPlan) -> Option<Guids> {
    match node {
        _ if has_subquery(node) => None,
        LogicalPlan::TableScan(_) => {
            let scan = scan_of(node)?;
            scan.run()?;
            Some(scan.guid_column().map(str::to_owned).into_iter().collect())
        }
        LogicalPlan::Filter(filter) => guids(&filter.input),
        LogicalPlan::Projection(projection) => Some(passed_on(
            node,
            &projection.expr,
            &guids(&projection.input)?,
        )),
        LogicalPlan::Aggregate(groups) => {
            let keys = passed_on(node, &groups.group_expr, &guids(&groups.input)?);
            (!keys.is_empty()).then_some(keys)
        }
        LogicalPlan::Window(window) => {
            let known = guids(&window.input)?;
            let mut calls = window.window_expr.iter();
            calls
                .all(|call| partitions_by_guid(call, &known))
                .then_some(known)
        }
        LogicalPlan::Join(join) => guids_of_join(join),
        other => guids(numbered_input(other)?),
    }
}

fn guids_of_join(join: &Join) -> Option<Guids> {
    let left = guids(&join.left)?;
    let right = guids(&join.right)?;
    let matches_guids = join
        .on
        .iter()
        .any(|(a, b)| is_guid(a, &left) && is_guid(b, &right));
    match join.join_type {
        JoinType::Inner if matches_guids => Some(&left | &right),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti if matches_guids => Some(left),
        _ => None,
    }
}

/// The names that `node` gives to those of its first columns that are guids.
fn passed_on(node: &LogicalPlan, columns: &[Expr], known: &Guids) -> Guids {
    let columns = columns.iter().zip(node.schema().fields());
    columns
        .filter(|(expr, _)| is_guid(expr, known))
        .map(|(_, field)| field.name().clone())
        .collect()
}

fn partitions_by_guid(window: &Expr, guids: &Guids) -> bool {
    let Expr::WindowFunction(call) = window.clone().unalias() else {
        return false;
    };
    call.params
        .partition_by
        .iter()
        .any(|key| is_guid(key, guids))
}

fn is_guid(expr: &Expr, guids: &Guids) -> bool {
    expr.clone()
        .unalias()
        .try_as_col()
        .is_some_and(|column| guids.contains(&column.name))
}
