//! Binds `EXISTS` and `IN (SELECT …)`.
//!
//! Alone in a `WHERE`, they are semi or anti joins. Elsewhere they have a value, and that of `IN`
//! may be null: where nothing matches, but the subject or some candidate is null.

use std::sync::Arc;

use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit, scalar_subquery,
};

use super::attachment::{Attachment, Links};
use super::binder::Binder;
use super::correlation::Comparison;
use super::functions::Function;
use super::scope::{NamedExprs, Scope};
use super::subquery::Nested;
use super::syntax::ast::{self, Select};
use super::typed::{Type, Typed, comparable_pair};
use crate::exec::{PlanResult, decline};

pub enum Membership {
    /// A condition on the outer row and its attachments.
    Condition(Expr),
    Among(Box<Candidates>),
}

/// The rows of which one must match.
pub struct Candidates {
    plan: LogicalPlan,
    links: Links,
    /// Each part of the subject of `IN`, with the column that it is compared with.
    compared: Vec<(Expr, Expr)>,
}

impl Candidates {
    /// Keeps the rows that have a match, or under `LeftAnti` those that have none.
    pub fn select_from(&self, rows: LogicalPlan, kind: JoinType) -> PlanResult<LogicalPlan> {
        self.matching()?.join(rows, kind)
    }

    fn matching(&self) -> PlanResult<Attachment> {
        let mut plan = LogicalPlanBuilder::from(self.plan.clone());
        if self.links.matches_nulls {
            for (_, candidate) in &self.compared {
                plan = plan.filter(candidate.clone().is_not_null())?;
            }
        }
        let mut links = self.links.clone();
        links.keys.extend(self.compared.iter().cloned());
        let plan = plan.build()?;
        Ok(Attachment { plan, links })
    }
}

impl Binder<'_> {
    /// `subject IN (select)`, or without a subject `EXISTS (select)`, as a value.
    pub fn membership(
        &mut self,
        subject: Option<&ast::Expr>,
        select: &Select,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        Ok(Typed::condition(
            match self.candidates(subject, select, scope)? {
                Membership::Condition(condition) => condition,
                Membership::Among(candidates) => self.is_among(*candidates, scope)?,
            },
        ))
    }

    pub fn candidates(
        &mut self,
        subject: Option<&ast::Expr>,
        select: &Select,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Membership> {
        let subjects = match subject {
            Some(ast::Expr::Row(parts)) => self.values(parts, scope)?,
            Some(one) => vec![self.expression(one, scope)?],
            None => Vec::new(),
        };
        let compare = |values: Vec<Typed>| -> PlanResult<Vec<(Expr, Expr)>> {
            let pairs = subjects.into_iter().zip(values);
            pairs.map(|(a, b)| comparable_pair(a, b)).collect()
        };
        let (rows, links) = match self.subquery(select, scope, subject.is_none())? {
            Nested::Independent(rows) if subject.is_none() => {
                return Ok(Membership::Condition(has_rows(rows.plan)?));
            }
            Nested::Independent(rows) => (rows, Links::default()),
            Nested::Linked(..) if subject.is_some() && select.limit.is_some() => {
                return decline("this LIMIT of a correlated subquery");
            }
            Nested::Linked(rows, links) => (rows, links),
            Nested::Total(attachment, values) => {
                scope.attachments.push(attachment);
                let equalities = compare(values)?.into_iter().map(|(a, b)| a.eq(b));
                let condition = conjunction(equalities).unwrap_or(lit(true));
                return Ok(Membership::Condition(condition));
            }
            Nested::Compared(rows, comparison) => {
                let condition = self.some_row_passes(rows, *comparison, scope)?;
                return Ok(Membership::Condition(condition));
            }
        };
        Ok(Membership::Among(Box::new(Candidates {
            compared: compare(rows.values())?,
            plan: rows.plan,
            links,
        })))
    }

    /// If any value passes one comparison, then the least or the greatest does.
    fn some_row_passes(
        &mut self,
        rows: Attachment,
        comparison: Comparison,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Expr> {
        let Comparison {
            inner,
            operator,
            outer,
        } = comparison;
        let extremes = match operator {
            Operator::Lt | Operator::LtEq => vec![min(inner)],
            Operator::Gt | Operator::GtEq => vec![max(inner)],
            _ => vec![min(inner.clone()), max(inner)],
        };
        let mut aggregates = NamedExprs::default();
        let mut passes = lit(false);
        for extreme in extremes {
            let extreme = aggregates.add(extreme, || self.unique_name("extreme"));
            passes = passes.or(binary_expr(extreme, operator, outer.clone()).is_true());
        }
        let attachment = self.by_links(rows.plan, rows.links, aggregates)?;
        scope.attachments.push(attachment);
        Ok(passes)
    }

    fn is_among(&mut self, candidates: Candidates, scope: &mut Scope<'_>) -> PlanResult<Expr> {
        let matches = self.aggregate_of(candidates.matching()?, count(lit(1i64)), scope)?;
        let is_found = matches.is_not_null();
        let Candidates {
            plan,
            links,
            compared,
        } = candidates;
        let is_row = compared.len() > 1;
        let (subjects, columns): (Vec<Expr>, Vec<Expr>) = compared.into_iter().unzip();
        let any_null = |parts: Vec<Expr>| disjunction(parts.into_iter().map(Expr::is_null));
        let Some((lacks_subject, lacks_candidate)) = any_null(subjects).zip(any_null(columns))
        else {
            return Ok(is_found);
        };
        self.spend_on_copy(&plan)?;
        // Null without candidates, and else whether one of them is null.
        let nulls = max(Typed::condition(lacks_candidate).value().expr);
        let nulls = self.aggregate_of(Attachment { plan, links }, nulls, scope)?;
        let is_open = (nulls.clone().is_not_null()).and(nulls.eq(lit(1i64)).or(lacks_subject));
        let otherwise = if is_row {
            // A row with a null may still differ from every candidate in another part.
            let reason = "a null in a row value that IN does not find".to_owned();
            Function::Never(reason).call(vec![is_open.and(!is_found.clone())])
        } else {
            is_open.and(Typed::null_as(Type::Truth).expr)
        };
        Ok(is_found.or(otherwise))
    }

    /// An aggregate over the linked rows, which is null where there are none.
    fn aggregate_of(
        &mut self,
        rows: Attachment,
        aggregate: Expr,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Expr> {
        let mut aggregates = NamedExprs::default();
        let value = aggregates.add(aggregate, || self.unique_name("found"));
        let attachment = self.by_links(rows.plan, rows.links, aggregates)?;
        if attachment.links.keys.is_empty() {
            return Ok(scalar_subquery(Arc::new(attachment.plan)));
        }
        scope.attachments.push(attachment);
        Ok(value)
    }
}

fn has_rows(plan: LogicalPlan) -> PlanResult<Expr> {
    let rows = LogicalPlanBuilder::from(plan)
        .limit(0, Some(1))?
        .aggregate(Vec::<Expr>::new(), [count(lit(1i64))])?
        .build()?;
    Ok(scalar_subquery(Arc::new(rows)).gt(lit(0i64)))
}
