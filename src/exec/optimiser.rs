//! The rules by which DataFusion may rewrite our plans.
//!
//! Only those run that move work about; the others rewrite expressions by DataFusion's semantics,
//! which are not SQLite's. Its rule that pushes filters down has faults, which `SoundPushDown`
//! steers around:
//!
//! - It moves a condition without columns below an aggregate without keys. That has one row even
//!   for no input, so `SELECT count(*) FROM t HAVING 0` would give a row.
//! - It merges the comparisons of a column with constants, but takes `x = 1` and `1 = x` for a
//!   contradiction, `1 < x` for no stricter than `x >= 1`, and null for the lowest number.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use super::Stop;
use super::physical::Adjustments;
use crate::runtime::cancel;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

const MOVING_RULES: [&str; 12] = [
    "optimize_unions",
    "replace_distinct_aggregate",
    "scalar_subquery_to_join",
    "extract_equijoin_predicate",
    "eliminate_duplicated_expr",
    "eliminate_cross_join",
    "eliminate_limit",
    "push_down_limit",
    "push_down_filter",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "optimize_projections",
];

pub fn rules() -> Vec<Rule> {
    let mut rules = native_rules();
    rules.retain(|rule| MOVING_RULES.contains(&rule.name()));
    rules
}

/// For statements in DataFusion's own dialect.
pub fn native_rules() -> Vec<Rule> {
    let mut rules = Optimizer::new().rules;
    for rule in &mut rules {
        if rule.name() == SoundPushDown.name() {
            *rule = Arc::new(SoundPushDown);
        }
    }
    rules
}

/// Our scans take no filter at this stage, so pushing filters down again could only go wrong.
pub fn physical_rules(last: Adjustments) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    rules.push(Arc::new(last));
    rules
}

#[derive(Debug)]
struct SoundPushDown;

impl OptimizerRule for SoundPushDown {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> EngineResult<Transformed<LogicalPlan>> {
        cancel::check().map_err(Stop::from)?;
        let LogicalPlan::Filter(filter) = plan else {
            return PushDownFilter::new().rewrite(plan, config);
        };
        let filter = merged(filter);
        let is_over_one_row = match &*filter.input {
            LogicalPlan::Aggregate(groups) => groups.group_expr.is_empty(),
            _ => false,
        };
        let mut plan = LogicalPlan::Filter(filter);
        if !is_over_one_row {
            plan = PushDownFilter::new().rewrite(plan, config)?.data;
        }
        Ok(Transformed::yes(plan))
    }
}

/// Takes in the filters right below it, since DataFusion would merge those and go on by itself.
fn merged(mut filter: Filter) -> Filter {
    let mut conditions = split_conjunction_owned(filter.predicate);
    while let LogicalPlan::Filter(inner) = &*filter.input {
        conditions.splice(..0, split_conjunction_owned(inner.predicate.clone()));
        filter.input = Arc::clone(&inner.input);
    }
    let mut seen = HashSet::new();
    let conditions = conditions.into_iter().map(safe_to_merge);
    let distinct = conditions.filter(|condition| seen.insert(condition.clone()));
    filter.predicate = conjunction(distinct).unwrap_or(lit(true));
    filter
}

/// Puts a comparison's constant on the right. One with null passes no row.
fn safe_to_merge(condition: Expr) -> Expr {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &condition else {
        return condition;
    };
    let swapped = match op {
        Operator::Eq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => op.swap(),
        _ => None,
    };
    let is_null = |side: &Expr| side.as_literal().is_some_and(|constant| constant.is_null());
    match (swapped, &**left, &**right) {
        (Some(_), left, right) if is_null(left) || is_null(right) => lit(false),
        (Some(swapped), constant @ Expr::Literal(..), column @ Expr::Column(_)) => {
            binary_expr(column.clone(), swapped, constant.clone())
        }
        _ => condition,
    }
}
