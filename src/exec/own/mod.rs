//! Our own operators, for the shapes of trace queries that DataFusion's general ones are slow on.
//!
//! But for `positions`, they only stand in for parts of a plan that DataFusion can run too. So they
//! are put in last, and never on a cluster or in the plain plan that tests compare with.

mod filter;
mod first_rows;
mod groups;
mod join_choice;
mod join_output;
mod join_table;
mod key_index;
mod node;
mod pair_ids;
mod positions;
mod probe_join;
mod streaming;
mod whole_window;

use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
pub use filter::replace as replace_filter;
pub use first_rows::cuts_ranks;
pub use groups::replace as replace_aggregation;
pub use key_index::{KeyIndex, ordered_integers};
pub use node::{Planner, numbered_input};
pub use positions::{numbers_all_rows, with_positions};
pub use whole_window::replace as replace_window;

/// Among a session's extensions, it says that our operators may stand in.
pub struct Allowed;

pub fn are_allowed(config: &SessionConfig) -> bool {
    config.get_extension::<Allowed>().is_some()
}

/// For an optimised plan.
pub fn rewrite(plan: LogicalPlan) -> EngineResult<LogicalPlan> {
    let rewritten = plan.transform_down_with_subqueries(|node| {
        let replacement = match join_choice::replace(&node)? {
            Some(join) => Some(join),
            None => first_rows::insert(&node)?,
        };
        Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}
