//! Binds subqueries within expressions, and gives those that stand for a value their value.
//!
//! One that uses nothing of the outer query runs once. Any other runs once for all outer rows
//! (`correlation`), and is joined to them (`attachment`).

use std::rc::Rc;
use std::sync::Arc;

use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{
    ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, cast, lit, scalar_subquery,
};

use super::attachment::{Attachment, Links};
use super::binder::Binder;
use super::correlation::{Comparison, Enclosing};
use super::grouping::over_no_rows_too;
use super::relation::Relation;
use super::scope::{NamedExprs, Scope};
use super::syntax::ast::{Output, Select};
use super::typed::{Typed, column};
use crate::cells::Kind;
use crate::exec::{PlanResult, decline};

/// DataFusion takes twice as long to plan for each scalar subquery that lies within another.
const MAX_SCALAR_DEPTH: usize = 4;

/// DataFusion's optimisers walk a plan from each of its levels. Deeper ones go to SQLite.
const MAX_QUERY_DEPTH: usize = 128;

/// A bound subquery, by how it depends on the outer row.
pub enum Nested {
    Independent(Relation),
    /// The rows for all outer rows.
    Linked(Relation, Links),
    /// An aggregate without `GROUP BY`, which has these values once it is attached.
    Total(Attachment, Vec<Typed>),
    /// Under `EXISTS`: some linked row must also pass a comparison.
    Compared(Attachment, Box<Comparison>),
}

impl Binder<'_> {
    /// Binds a subquery that stands for a value, unless the scope has it already.
    pub fn once<'a>(
        &mut self,
        select: &Select,
        scope: &mut Scope<'a>,
        bind: impl FnOnce(&mut Self, &mut Scope<'a>) -> PlanResult<Typed>,
    ) -> PlanResult<Typed> {
        let mut known = scope.subqueries.iter();
        if let Some((_, value)) = known.find(|(known, _)| std::ptr::eq(*known, select)) {
            return Ok(value.clone());
        }
        let value = self.as_scalar(|binder| bind(binder, scope))?;
        scope.subqueries.push((select, value.clone()));
        Ok(value)
    }

    /// Binds what may become one of DataFusion's scalar subqueries.
    pub fn as_scalar<T>(&mut self, bind: impl FnOnce(&mut Self) -> PlanResult<T>) -> PlanResult<T> {
        if self.scalar_depth == MAX_SCALAR_DEPTH {
            return decline("deeply nested scalar subqueries");
        }
        self.scalar_depth += 1;
        let bound = bind(self)?;
        self.scalar_depth -= 1;
        Ok(bound)
    }

    /// SQLite takes the first row, where standard SQL would refuse a second.
    pub fn scalar_subquery(&mut self, select: &Select, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        let (attachment, value) = match self.subquery(select, scope, false)? {
            Nested::Independent(relation) => {
                let relation = self.limit(relation, 0, Some(1))?;
                let value = only_value(relation.values())?;
                let plan = LogicalPlanBuilder::from(relation.plan).project([value.expr])?;
                return Ok(Typed {
                    expr: scalar_subquery(Arc::new(plan.build()?)),
                    ..value
                });
            }
            Nested::Total(attachment, values) => (attachment, only_value(values)?),
            Nested::Linked(relation, links) if relation.order.is_empty() => {
                self.common_value(relation, links)?
            }
            Nested::Linked(relation, links) => self.first_value(relation, links)?,
            Nested::Compared(..) => return decline("this subquery"),
        };
        scope.attachments.push(attachment);
        Ok(value)
    }

    /// Without an order, SQLite's first row is known only where all rows agree.
    fn common_value(&mut self, rows: Relation, links: Links) -> PlanResult<(Attachment, Typed)> {
        let mut value = only_value(rows.values())?;
        let mut aggregates = NamedExprs::default();
        let agreed = self.agreed_value(&value.expr, &mut aggregates);
        value.expr = over_no_rows_too(agreed, &aggregates)?;
        Ok((self.by_links(rows.plan, links, aggregates)?, value))
    }

    fn first_value(&mut self, rows: Relation, links: Links) -> PlanResult<(Attachment, Typed)> {
        let value = only_value(rows.values())?;
        let position = self.unique_name("position");
        let numbering = row_number()
            .partition_by(links.inner().cloned().collect())
            .order_by(rows.order)
            .build()?;
        let is_first = cast(column(&position), Kind::Integer.arrow()).eq(lit(1i64));
        let plan = LogicalPlanBuilder::from(rows.plan)
            .window([numbering.alias(&position)])?
            .filter(is_first)?
            .build()?;
        Ok((Attachment { plan, links }, value))
    }

    /// One row of `aggregates` for each outer row that has any rows in `plan`.
    pub fn by_links(
        &mut self,
        plan: LogicalPlan,
        mut links: Links,
        aggregates: NamedExprs,
    ) -> PlanResult<Attachment> {
        let mut keys = NamedExprs::default();
        for (_, inner) in &mut links.keys {
            *inner = keys.add(std::mem::take(inner), || self.unique_name("link"));
        }
        let plan = LogicalPlanBuilder::from(plan)
            .aggregate(keys.aliased(), aggregates.aliased())?
            .build()?;
        Ok(Attachment { plan, links })
    }

    /// Notes the outer names, so that a reference to one is not mistaken for a string.
    pub fn subquery(
        &mut self,
        select: &Select,
        scope: &Scope<'_>,
        tests_existence: bool,
    ) -> PlanResult<Nested> {
        let further_out = self.outer_names.len();
        let columns = scope.fields.iter().map(|field| field.name.as_str());
        let aliases = scope.outputs.iter().filter_map(Output::alias);
        self.outer_names
            .extend(columns.chain(aliases).map(str::to_owned));
        let enclosing = Enclosing {
            fields: scope.fields,
            rows: scope.rows.as_ref(),
            tests_existence,
        };
        let nested = self.select_within(select, enclosing)?;
        self.outer_names.truncate(further_out);
        Ok(nested)
    }

    pub fn select_within(
        &mut self,
        select: &Select,
        enclosing: Enclosing<'_>,
    ) -> PlanResult<Nested> {
        if self.query_depth == MAX_QUERY_DEPTH {
            return decline("deep nesting");
        }
        self.query_depth += 1;
        self.tables.common_tables.push(Rc::clone(&select.with));
        let nested = if select.compounds.is_empty() {
            self.core_within(&select.first, &select.order_by, enclosing)?
        } else {
            Nested::Independent(self.compound(select)?)
        };
        self.tables.common_tables.pop();
        self.query_depth -= 1;
        // The first row, and whether there is one, do not depend on how many more there may be.
        let keeps_first_row = select.offset.is_none()
            && (select.limit.iter())
                .all(|limit| limit.whole_number().is_some_and(|rows| rows != 0));
        match nested {
            Nested::Independent(rows) => Ok(Nested::Independent(self.limit_clause(rows, select)?)),
            correlated if keeps_first_row => Ok(correlated),
            _ => decline("this LIMIT of a correlated subquery"),
        }
    }
}

fn only_value(mut values: Vec<Typed>) -> PlanResult<Typed> {
    match values.pop() {
        Some(value) if values.is_empty() => Ok(value),
        _ => decline("a row value"),
    }
}
