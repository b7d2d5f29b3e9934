//! Turns an optimised plan into operators, for a whole query or for a batch of processes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;

/// A task can be cancelled only where it yields. Scans do, but one batch can keep a join busy for
/// minutes.
pub async fn plan_physically(
    state: &SessionState,
    optimised: &LogicalPlan,
) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
    let yielding = state
        .query_planner()
        .create_physical_plan(optimised, state)
        .await?
        .transform_up(|node| {
            Ok(if node.name().contains("Join") {
                Transformed::yes(Arc::new(CooperativeExec::new(node)) as _)
            } else {
                Transformed::no(node)
            })
        });
    Ok(yielding?.data)
}
