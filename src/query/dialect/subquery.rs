//! Binds subqueries within expressions. Only those that use nothing of the outer query are run.

use std::sync::Arc;

use datafusion::logical_expr::{JoinType, LogicalPlan, LogicalPlanBuilder, scalar_subquery};

use super::binder::Binder;
use super::relation::Relation;
use super::scope::Scope;
use super::syntax::ast::{Expr, Output, Select};
use super::typed::{Typed, comparable_pair};
use crate::exec::{PlanResult, decline};

/// DataFusion takes twice as long to plan for each scalar subquery that lies within another.
const MAX_SCALAR_DEPTH: usize = 4;

impl Binder<'_> {
    /// SQLite takes the first row, where standard SQL would refuse a second.
    pub fn scalar_subquery(&mut self, select: &Select, scope: &Scope<'_>) -> PlanResult<Typed> {
        if self.scalar_depth == MAX_SCALAR_DEPTH {
            return decline("deeply nested scalar subqueries");
        }
        self.scalar_depth += 1;
        let relation = self.subquery(select, scope)?;
        self.scalar_depth -= 1;
        let relation = self.limit(relation, 0, Some(1))?;
        let value = only_column(&relation)?;
        let plan = LogicalPlanBuilder::from(relation.plan).project([value.expr])?;
        Ok(Typed {
            expr: scalar_subquery(Arc::new(plan.build()?)),
            ..value
        })
    }

    /// Keeps the rows of `plan` for which `subject IN (select)` is true.
    pub fn semi_join(
        &mut self,
        plan: LogicalPlan,
        subject: &Expr,
        select: &Select,
        scope: &mut Scope<'_>,
    ) -> PlanResult<LogicalPlan> {
        let candidates = self.subquery(select, scope)?;
        let candidate = only_column(&candidates)?;
        let subject = self.expression(subject, scope)?;
        let (subject, candidate) = comparable_pair(subject, candidate)?;
        let joined = LogicalPlanBuilder::from(plan).join_on(
            candidates.plan,
            JoinType::LeftSemi,
            [subject.eq(candidate)],
        )?;
        Ok(joined.build()?)
    }

    /// Notes the outer names, so that a reference to one is not mistaken for a string.
    fn subquery(&mut self, select: &Select, scope: &Scope<'_>) -> PlanResult<Relation> {
        let enclosing = self.outer_names.len();
        let columns = scope.fields.iter().map(|field| field.name.as_str());
        let aliases = scope.outputs.iter().filter_map(Output::alias);
        self.outer_names
            .extend(columns.chain(aliases).map(str::to_owned));
        let relation = self.select(select)?;
        self.outer_names.truncate(enclosing);
        Ok(relation)
    }
}

fn only_column(relation: &Relation) -> PlanResult<Typed> {
    match &relation.fields[..] {
        [field] => Ok(field.value()),
        _ => decline("a row value"),
    }
}
