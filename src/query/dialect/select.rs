//! Binds a `SELECT`, clause by clause.
//!
//! Any clause may hold an aggregate or a window, so all are bound over the input's rows first. The
//! operators follow in SQL's order: filter, group, `HAVING`, windows, project, `DISTINCT`.

use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, SortExpr};

use super::attachment::{Attachment, Links, attach};
use super::binder::Binder;
use super::budget::OPERATOR_SIZE;
use super::correlation::Enclosing;
use super::grouping::{LaterClauses, over_no_rows_too};
use super::membership::Membership;
use super::relation::{Relation, ResultColumn, ascending};
use super::scope::{NamedExprs, Scope};
use super::subquery::Nested;
use super::syntax::ast::{self, Output, Select, SelectCore};
use super::typed::{Type, Typed, column};
use super::window;
use crate::exec::{PlanResult, Planned, decline};

/// A `SELECT` whose clauses are bound, and whose `WHERE` has been applied.
struct Clauses<'a> {
    plan: LogicalPlan,
    /// Without an `ORDER BY`, SQLite's rows come in the order of its last sort.
    implied_order: Vec<SortExpr>,
    scope: Scope<'a>,
    keys: NamedExprs,
    later: LaterClauses,
    is_distinct: bool,
}

impl Clauses<'_> {
    fn is_grouped(&self) -> bool {
        !self.keys.is_empty() || !self.scope.aggregates.is_empty()
    }
}

impl Binder<'_> {
    pub fn statement(mut self, select: &Select) -> PlanResult<Planned> {
        let relation = self.select(select)?;
        let fields = relation.fields.iter();
        let columns: Vec<Expr> = fields.map(|field| column(&field.column)).collect();
        Ok(Planned {
            plan: relation.sorted()?.project(columns)?.build()?,
            is_sequential: self.is_sequential,
            may_run_by_process: self.context.folds_lookups,
            joins_by_sorting: false,
        })
    }

    pub fn select(&mut self, select: &Select) -> PlanResult<Relation> {
        independent(self.select_within(select, Enclosing::default())?)
    }

    pub fn select_core(
        &mut self,
        core: &SelectCore,
        order_by: &[ast::Ordering],
    ) -> PlanResult<Relation> {
        independent(self.core_within(core, order_by, Enclosing::default())?)
    }

    pub fn core_within(
        &mut self,
        core: &SelectCore,
        order_by: &[ast::Ordering],
        enclosing: Enclosing<'_>,
    ) -> PlanResult<Nested> {
        let input = self.from(&core.from)?;
        self.budget.spend(OPERATOR_SIZE + input.fields.len())?;
        let mut scope = Scope {
            fields: &input.fields,
            named_windows: &core.windows,
            outer: enclosing.fields,
            // All clauses see the aliases, but for the result columns themselves.
            outputs: &core.outputs,
            rows: Some(input.plan.clone()),
            ..Scope::default()
        };
        let mut plan = input.plan;
        let mut correlated = Vec::new();
        if let Some(condition) = &core.filter {
            plan = self.filter(plan, condition, &mut scope, &mut correlated)?;
        }
        scope.outputs = &[];
        let results = self.result_columns(&core.outputs, &mut scope)?;
        scope.outputs = &core.outputs;
        let keys = self.group_keys(&core.group_by, &results, &mut scope)?;
        let having = self.optional_condition(core.having.as_ref(), &mut scope)?;
        let order = self.sort_keys(order_by, &results, &mut scope)?;
        let later = LaterClauses {
            results,
            having,
            order,
            windows: std::mem::take(&mut scope.windows),
        };
        let mut clauses = Clauses {
            plan,
            implied_order: input.order,
            scope,
            keys,
            later,
            is_distinct: core.distinct,
        };
        check_outer_references(&mut clauses, enclosing, !correlated.is_empty())?;
        if correlated.is_empty() {
            return Ok(Nested::Independent(self.finish(clauses)?));
        }
        self.finish_correlated(clauses, correlated, enclosing)
    }

    /// Adds the operators that follow the `WHERE`.
    fn finish(&mut self, clauses: Clauses<'_>) -> PlanResult<Relation> {
        let is_grouped = clauses.is_grouped();
        let Clauses {
            mut plan,
            mut implied_order,
            mut scope,
            keys,
            mut later,
            is_distinct,
        } = clauses;
        if is_grouped {
            plan = self.group(plan, &implied_order, &keys, &keys, &mut scope, &mut later)?;
            let names = keys.0.iter().map(|(_, name)| name);
            implied_order = names.map(|name| ascending(column(name))).collect();
        }
        plan = attach(plan, scope.attachments)?;
        if let Some(having) = later.having {
            plan = LogicalPlanBuilder::from(plan).filter(having)?.build()?;
        }
        let window_order = window::order_of_first(&later.windows);
        plan = window::apply(plan, later.windows)?;
        if is_distinct {
            return self.distinct(plan, later.results, later.order, implied_order);
        }
        let order = [later.order, window_order, implied_order].concat();
        self.project(plan, later.results, order)
    }

    /// `conditions` are those of the `WHERE` that read the outer row.
    fn finish_correlated(
        &mut self,
        mut clauses: Clauses<'_>,
        conditions: Vec<Expr>,
        enclosing: Enclosing<'_>,
    ) -> PlanResult<Nested> {
        if !clauses.later.windows.is_empty() {
            return decline("a window in a correlated subquery");
        }
        if enclosing.tests_existence
            && !clauses.is_grouped()
            && let Some((links, mut others)) = enclosing.comparisons(&conditions)
            && let Some(comparison) = others.pop().filter(|_| others.is_empty())
        {
            let plan = clauses.plan;
            let rows = Attachment { plan, links };
            return Ok(Nested::Compared(rows, Box::new(comparison)));
        }
        let mut links;
        (clauses.plan, links) = self.decorrelate(clauses.plan, conditions, enclosing)?;
        if clauses.is_grouped() && clauses.keys.is_empty() {
            return self.total(clauses, links);
        }
        let width = clauses.later.results.len();
        let is_grouped = clauses.is_grouped();
        for inner in links.inner() {
            if is_grouped {
                clauses.keys.add(inner.clone(), || self.unique_name("key"));
            }
            clauses.later.results.push(ResultColumn {
                name: "link".to_owned(),
                is_alias: false,
                // Only its column's name is kept.
                value: Typed::new(inner.clone(), Type::Null),
            });
        }
        let mut rows = self.finish(clauses)?;
        for ((_, inner), field) in links.keys.iter_mut().zip(rows.fields.drain(width..)) {
            *inner = column(&field.column);
        }
        Ok(Nested::Linked(rows, links))
    }

    /// Such a subquery has a row even for an outer row that links to nothing. So only its
    /// aggregates are joined, and its results are computed from them in the outer query.
    fn total(&mut self, mut clauses: Clauses<'_>, mut links: Links) -> PlanResult<Nested> {
        let mut keys = NamedExprs::default();
        for (_, inner) in &mut links.keys {
            *inner = keys.add(std::mem::take(inner), || self.unique_name("link"));
        }
        let scope = &mut clauses.scope;
        let later = &mut clauses.later;
        let order = &clauses.implied_order;
        let plan = self.group(clauses.plan, order, &keys, &clauses.keys, scope, later)?;
        if later.having.is_some() || !scope.attachments.is_empty() {
            return decline("HAVING or a subquery over the total of a correlated subquery");
        }
        let mut values = Vec::new();
        for ResultColumn { mut value, .. } in later.results.drain(..) {
            value.expr = over_no_rows_too(value.expr, &scope.aggregates)?;
            values.push(value);
        }
        Ok(Nested::Total(Attachment { plan, links }, values))
    }

    fn result_columns(
        &mut self,
        outputs: &[Output],
        scope: &mut Scope<'_>,
    ) -> PlanResult<Vec<ResultColumn>> {
        let mut results = Vec::new();
        for output in outputs {
            match output {
                Output::All(table) => {
                    let fields = scope.fields.iter();
                    let chosen = fields.filter(|field| field.belongs_to(table.as_deref()));
                    results.extend(chosen.map(|field| ResultColumn {
                        name: field.name.clone(),
                        is_alias: true,
                        value: field.value(),
                    }));
                }
                Output::One { expr, alias, text } => {
                    let name = match (alias, expr) {
                        (Some(name), _) | (None, ast::Expr::Name { name, .. }) => name,
                        _ => text,
                    };
                    results.push(ResultColumn {
                        name: name.clone(),
                        is_alias: alias.is_some(),
                        value: self.expression(expr, scope)?.value(),
                    });
                }
            }
        }
        Ok(results)
    }

    /// Conditions that read the outer query's row go to `correlated` instead.
    fn filter(
        &mut self,
        plan: LogicalPlan,
        condition: &ast::Expr,
        scope: &mut Scope<'_>,
        correlated: &mut Vec<Expr>,
    ) -> PlanResult<LogicalPlan> {
        if let ast::Expr::Binary("AND", left, right) = condition {
            let plan = self.filter(plan, left, scope, correlated)?;
            return self.filter(plan, right, scope, correlated);
        }
        let (test, is_negated) = match condition {
            ast::Expr::Unary("NOT", test) => (&**test, true),
            test => (test, false),
        };
        let membership = match (test, is_negated) {
            (ast::Expr::InSelect(subject, select), false) => {
                self.candidates(Some(subject), select, scope)?
            }
            (ast::Expr::Exists(select), _) => {
                match self.as_scalar(|binder| binder.candidates(None, select, scope))? {
                    Membership::Condition(test) if is_negated => Membership::Condition(!test),
                    other => other,
                }
            }
            _ => Membership::Condition(self.condition(condition, scope)?),
        };
        let mut plan = attach(plan, std::mem::take(&mut scope.attachments))?;
        // What is attached here is no column of a group, so later clauses bind it anew.
        scope.subqueries.clear();
        match membership {
            Membership::Among(rows) if is_negated => rows.select_from(plan, JoinType::LeftAnti),
            Membership::Among(rows) => rows.select_from(plan, JoinType::LeftSemi),
            Membership::Condition(condition) => {
                let enclosing = Enclosing {
                    fields: scope.outer,
                    ..Enclosing::default()
                };
                let mut own = split_conjunction_owned(condition);
                correlated.extend(own.extract_if(.., |part| enclosing.is_used_by(part)));
                if let Some(own) = conjunction(own) {
                    plan = LogicalPlanBuilder::from(plan).filter(own)?.build()?;
                }
                scope.rows = Some(plan.clone());
                Ok(plan)
            }
        }
    }

    fn group_keys(
        &mut self,
        group_by: &[ast::Expr],
        results: &[ResultColumn],
        scope: &mut Scope<'_>,
    ) -> PlanResult<NamedExprs> {
        let mut keys = NamedExprs::default();
        for key in group_by {
            let key = self.key(key, by_number(key, results), scope)?;
            keys.add(key.expr, || self.unique_name("key"));
        }
        Ok(keys)
    }

    fn sort_keys(
        &mut self,
        order_by: &[ast::Ordering],
        results: &[ResultColumn],
        scope: &mut Scope<'_>,
    ) -> PlanResult<Vec<SortExpr>> {
        let mut order = Vec::new();
        for ordering in order_by {
            let expr = &ordering.expr;
            let result = by_number(expr, results).or_else(|| by_alias(expr, results));
            let key = self.key(expr, result, scope)?;
            order.extend(key.sorted_as(ordering));
        }
        Ok(order)
    }

    /// The result column that a key refers to, or else the key as an expression of its own.
    fn key(
        &mut self,
        key: &ast::Expr,
        result: Option<&ResultColumn>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        match result {
            Some(result) => {
                self.budget.spend_on(&result.value.expr)?;
                Ok(result.value.clone())
            }
            None => Ok(self.expression(key, scope)?.value()),
        }
    }

    fn distinct(
        &mut self,
        plan: LogicalPlan,
        results: Vec<ResultColumn>,
        mut order: Vec<SortExpr>,
        implied_order: Vec<SortExpr>,
    ) -> PlanResult<Relation> {
        let is_result = |key: &SortExpr| results.iter().any(|result| result.value.expr == key.expr);
        if !order.iter().all(is_result) {
            return decline("DISTINCT with an ORDER BY on other columns");
        }
        order.extend(implied_order.into_iter().take_while(is_result));
        let relation = self.project(plan, results, order)?;
        Ok(Relation {
            plan: LogicalPlanBuilder::from(relation.plan)
                .distinct()?
                .build()?,
            ..relation
        })
    }
}

fn independent(nested: Nested) -> PlanResult<Relation> {
    match nested {
        Nested::Independent(relation) => Ok(relation),
        _ => decline("this correlated subquery"),
    }
}

/// Outside its `WHERE`, a subquery may read the outer row only in the results of a linked total.
fn check_outer_references(
    clauses: &mut Clauses<'_>,
    enclosing: Enclosing<'_>,
    is_linked: bool,
) -> PlanResult<()> {
    let is_total = is_linked && clauses.is_grouped() && clauses.keys.is_empty();
    let Clauses { scope, later, .. } = clauses;
    if is_linked && enclosing.tests_existence {
        later.results.clear();
        later.order.clear();
    }
    let exempt = if is_total { later.results.len() } else { 0 };
    let orders = scope.positions.iter().flat_map(|(order, _)| order);
    let mut exprs = (later.exprs().skip(exempt).map(|expr| &*expr))
        .chain(clauses.keys.exprs())
        .chain(scope.aggregates.exprs())
        .chain(orders.map(|key| &key.expr));
    if exprs.any(|expr| enclosing.is_used_by(expr)) {
        return decline("a correlated reference outside a subquery's WHERE");
    }
    Ok(())
}

fn by_number<'r>(key: &ast::Expr, results: &'r [ResultColumn]) -> Option<&'r ResultColumn> {
    results.get(key.column_index()?)
}

fn by_alias<'r>(key: &ast::Expr, results: &'r [ResultColumn]) -> Option<&'r ResultColumn> {
    let ast::Expr::Name {
        table: None, name, ..
    } = key
    else {
        return None;
    };
    let mut aliases = results.iter().filter(|result| result.is_alias);
    aliases.find(|result| result.name.eq_ignore_ascii_case(name))
}
