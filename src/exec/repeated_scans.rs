//! Finds the tables that a statement scans several times, and lets those scans share their reads.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;

use super::locality::{replace_scan, scan_of};
use super::scan::RepeatedReads;
use crate::cells::ColumnRequest;

/// What is kept of all tables together, at most, and its share of a memory limit.
const ROOM_BYTES: usize = 256 << 20;
const SHARES_PER_LIMIT: usize = 8;

/// For an optimised plan that runs on this machine.
pub fn rewrite(plan: LogicalPlan, memory_limit: Option<usize>) -> EngineResult<LogicalPlan> {
    let mut scans: HashMap<String, Vec<Vec<ColumnRequest>>> = HashMap::new();
    plan.apply_with_subqueries(|node| {
        if let Some((base, columns)) = whole_read(node) {
            scans.entry(base).or_default().push(columns);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    scans.retain(|_, scans| scans.len() > 1);
    if scans.is_empty() {
        return Ok(plan);
    }
    let room = memory_limit.map_or(ROOM_BYTES, |limit| ROOM_BYTES.min(limit / SHARES_PER_LIMIT));
    let mut shared = HashMap::new();
    for (base, of_table) in &scans {
        let reads = RepeatedReads::new(of_table, room / scans.len());
        shared.extend(reads.map(|reads| (base, Arc::new(reads))));
    }
    let rewritten = plan.transform_up_with_subqueries(|mut node| {
        let Some(reads) = whole_read(&node).and_then(|(base, _)| shared.get(&base)) else {
            return Ok(Transformed::no(node));
        };
        replace_scan(&mut node, |scan| Arc::new(scan.repeating(reads)));
        Ok(Transformed::yes(node))
    });
    Ok(rewritten?.data)
}

/// The table and its columns, if this is a scan of a run that no limit or filter cuts short.
fn whole_read(node: &LogicalPlan) -> Option<(String, Vec<ColumnRequest>)> {
    let LogicalPlan::TableScan(table) = node else {
        return None;
    };
    let is_whole = table.fetch.is_none() && table.filters.is_empty();
    let scan = scan_of(node).filter(|scan| is_whole && scan.run().is_some())?;
    Some((
        scan.base().to_owned(),
        scan.own_requests(table.projection.as_ref()?),
    ))
}
