//! Turns an optimised plan into operators, for a whole query or for a batch of processes.
//!
//! Our own operators stand in where they may. Two more of DataFusion's choices are changed: joins
//! are made to yield, and under a memory limit a sort for many first rows is made to spill.

use std::sync::Arc;

use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use super::own;

type Operator = Arc<dyn ExecutionPlan>;

/// For each of the first rows that a sort keeps in memory, the limit must have this much. The row
/// keeps its whole batch alive, and each thread has first rows of its own.
const BYTES_PER_KEPT_ROW: usize = 16 << 10;

pub async fn plan_physically(
    state: &SessionState,
    optimised: &LogicalPlan,
) -> EngineResult<Operator> {
    let mut logical = optimised.clone();
    if own::are_allowed(state.config()) {
        logical = own::rewrite(logical)?;
    }
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(own::Planner)]);
    planner.create_physical_plan(&logical, state).await
}

/// The last rule of the physical optimiser, so that `EXPLAIN` shows what it did.
#[derive(Debug)]
pub struct Adjustments {
    memory_limit: Option<usize>,
    may_stand_in: bool,
    /// If plans read only one batch of processes, how many of them run at once.
    pub batches_at_once: Option<usize>,
}

impl Adjustments {
    pub fn new(config: &SessionConfig, environment: &RuntimeEnv) -> Self {
        Self {
            memory_limit: super::memory::limit_of(&*environment.memory_pool),
            may_stand_in: own::are_allowed(config),
            batches_at_once: None,
        }
    }

    /// A third of the limit leaves room for sorts, joins and lookups.
    fn room_for_windows(&self) -> usize {
        self.memory_limit.map_or(usize::MAX, |limit| limit / 3)
    }

    fn replacement(&self, node: &Operator) -> Option<Operator> {
        let may_hold_all = self.memory_limit.is_none();
        yielding(node)
            .or_else(|| spilling(node, self.memory_limit? / BYTES_PER_KEPT_ROW))
            .or_else(|| own::replace_aggregation(node, may_hold_all).filter(|_| self.may_stand_in))
            .or_else(|| own::replace_filter(node).filter(|_| self.may_stand_in && may_hold_all))
            .or_else(|| own::replace_window(node, self.room_for_windows() / self.batches_at_once?))
    }
}

impl PhysicalOptimizerRule for Adjustments {
    fn optimize(&self, plan: Operator, _: &ConfigOptions) -> EngineResult<Operator> {
        let adjusted = plan.transform_up(|node| {
            let replacement = self.replacement(&node);
            Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(adjusted?.data)
    }

    fn name(&self) -> &str {
        "Adjustments"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A task ends only where it yields. Scans do, but one batch can keep a join busy for minutes.
fn yielding(node: &Operator) -> Option<Operator> {
    let is_join = node.name().contains("Join");
    is_join.then(|| Arc::new(CooperativeExec::new(Arc::clone(node))) as Operator)
}

/// A sort with a `LIMIT` keeps the first rows in a heap, which cannot spill. A whole sort can.
fn spilling(node: &Operator, most_kept_rows: usize) -> Option<Operator> {
    let sort = node.downcast_ref::<SortExec>()?;
    let rows = sort.fetch().filter(|rows| *rows > most_kept_rows)?;
    let whole = SortExec::new(sort.expr().clone(), Arc::clone(sort.input()))
        .with_preserve_partitioning(sort.preserve_partitioning());
    Some(Arc::new(LocalLimitExec::new(Arc::new(whole), rows)))
}
