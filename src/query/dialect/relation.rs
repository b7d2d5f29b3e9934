//! A bound query: its plan, its columns, and the order that its rows are owed.
//!
//! SQLite keeps a subquery's order where DataFusion would drop it. So an order travels outwards
//! beside the plan, and becomes a sort only where it can be seen: at a `LIMIT`, or at the end.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr};

use super::binder::Binder;
use super::scope::{Field, NamedExprs};
use super::typed::Typed;
use crate::exec::PlanResult;

pub struct Relation {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
    pub order: Vec<SortExpr>,
}

pub struct ResultColumn {
    pub name: String,
    /// Whether `ORDER BY` takes the name to mean this column, before any of the input.
    pub is_alias: bool,
    pub value: Typed,
}

impl Relation {
    pub fn values(&self) -> Vec<Typed> {
        self.fields.iter().map(Field::value).collect()
    }

    pub fn sorted(self) -> PlanResult<LogicalPlanBuilder> {
        let builder = LogicalPlanBuilder::from(self.plan);
        if self.order.is_empty() {
            return Ok(builder);
        }
        Ok(builder.sort(self.order)?)
    }
}

impl Binder<'_> {
    /// Sort keys that are not selected travel along as extra columns.
    pub fn project(
        &mut self,
        plan: LogicalPlan,
        results: Vec<ResultColumn>,
        mut order: Vec<SortExpr>,
    ) -> PlanResult<Relation> {
        let mut columns = NamedExprs::default();
        let mut fields = Vec::new();
        for ResultColumn { name, value, .. } in results {
            let column = self.unique_name(&name);
            self.budget.define(&column, &value.expr);
            fields.push(Field {
                has_numeric_affinity: value.has_numeric_affinity,
                ..Field::new(name, column.clone(), value.of)
            });
            columns.0.push((value.expr, column));
        }
        for key in &mut order {
            let expr = std::mem::take(&mut key.expr);
            key.expr = columns.add(expr, || self.unique_name("order"));
        }
        let projected = LogicalPlanBuilder::from(plan).project(columns.aliased())?;
        Ok(Relation {
            plan: projected.build()?,
            fields,
            order: distinct_keys(order),
        })
    }
}

/// The order of a plain `ORDER BY`, in which nulls come first.
pub fn ascending(key: Expr) -> SortExpr {
    SortExpr::new(key, true, true)
}

pub fn distinct_keys(mut order: Vec<SortExpr>) -> Vec<SortExpr> {
    let mut seen = HashSet::new();
    order.retain(|key| seen.insert(key.expr.to_string()));
    order
}
