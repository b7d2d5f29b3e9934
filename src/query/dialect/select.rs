//! Binds a `SELECT`, clause by clause.
//!
//! Any clause may hold an aggregate or a window, so all are bound over the input's rows first. The
//! operators follow in SQL's order: filter, group, `HAVING`, windows, project, `DISTINCT`.

use std::collections::HashSet;
use std::rc::Rc;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr};

use super::binder::Binder;
use super::budget::OPERATOR_SIZE;
use super::relation::{Relation, ResultColumn, ascending};
use super::scope::{Field, NamedExprs, Scope};
use super::syntax::ast::{self, Output, Select, SelectCore};
use super::typed::{Typed, column};
use super::window;
use crate::exec::{PlanResult, Planned, decline};

/// DataFusion's optimisers walk a plan from each of its levels. Deeper ones go to SQLite.
const MAX_QUERY_DEPTH: usize = 128;

/// What is evaluated after grouping, if there is any.
struct LaterClauses {
    results: Vec<ResultColumn>,
    having: Option<Expr>,
    order: Vec<SortExpr>,
    windows: NamedExprs,
}

impl LaterClauses {
    fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let results = self.results.iter_mut().map(|result| &mut result.value.expr);
        let keys = self.order.iter_mut().map(|key| &mut key.expr);
        let windows = self.windows.0.iter_mut().map(|(window, _)| window);
        results.chain(&mut self.having).chain(keys).chain(windows)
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
        if self.query_depth == MAX_QUERY_DEPTH {
            return decline("deep nesting");
        }
        self.query_depth += 1;
        self.tables.common_tables.push(Rc::clone(&select.with));
        let relation = if select.compounds.is_empty() {
            self.select_core(&select.first, &select.order_by)?
        } else {
            self.compound(select)?
        };
        self.tables.common_tables.pop();
        self.query_depth -= 1;
        self.limit_clause(relation, select)
    }

    pub fn select_core(
        &mut self,
        core: &SelectCore,
        order_by: &[ast::Ordering],
    ) -> PlanResult<Relation> {
        let input = self.from(&core.from)?;
        self.budget.spend(OPERATOR_SIZE + input.fields.len())?;
        let mut scope = Scope {
            fields: &input.fields,
            named_windows: &core.windows,
            ..Scope::default()
        };
        let results = self.result_columns(&core.outputs, &mut scope)?;
        // The other clauses see the aliases, which the result columns themselves do not.
        scope.outputs = &core.outputs;
        let mut plan = input.plan;
        if let Some(condition) = &core.filter {
            plan = self.filter(plan, condition, &mut scope)?;
        }
        let keys = self.group_keys(&core.group_by, &results, &mut scope)?;
        let having = self.optional_condition(core.having.as_ref(), &mut scope)?;
        let order = self.sort_keys(order_by, &results, &mut scope)?;
        let mut later = LaterClauses {
            results,
            having,
            order,
            windows: scope.windows,
        };

        // Without an ORDER BY, SQLite's rows come in the order of its last sort.
        let mut implied_order = input.order;
        if !keys.is_empty() || !scope.aggregates.is_empty() {
            let names = keys.0.iter().map(|(_, name)| name);
            implied_order = names.map(|name| ascending(column(name))).collect();
            plan = self.group(plan, &input.fields, keys, scope.aggregates, &mut later)?;
        }
        if let Some(having) = later.having {
            plan = LogicalPlanBuilder::from(plan).filter(having)?.build()?;
        }
        let window_order = window::order_of_first(&later.windows);
        plan = window::apply(plan, later.windows)?;
        if core.distinct {
            return self.distinct(plan, later.results, later.order, implied_order);
        }
        let order = [later.order, window_order, implied_order].concat();
        self.project(plan, later.results, order)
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

    /// A condition `x IN (SELECT …)` that stands alone becomes a semi join.
    fn filter(
        &mut self,
        plan: LogicalPlan,
        condition: &ast::Expr,
        scope: &mut Scope<'_>,
    ) -> PlanResult<LogicalPlan> {
        match condition {
            ast::Expr::Binary("AND", left, right) => {
                let plan = self.filter(plan, left, scope)?;
                self.filter(plan, right, scope)
            }
            ast::Expr::InSelect(subject, select) => self.semi_join(plan, subject, select, scope),
            _ => {
                let condition = self.condition(condition, scope)?;
                Ok(LogicalPlanBuilder::from(plan).filter(condition)?.build()?)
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
            if key.varies() {
                order.push(SortExpr::new(
                    key.expr,
                    ordering.ascending,
                    ordering.nulls_first,
                ));
            }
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

    /// Also rewrites the later clauses, which were bound over rows, to be over groups.
    fn group(
        &mut self,
        plan: LogicalPlan,
        inputs: &[Field],
        keys: NamedExprs,
        mut aggregates: NamedExprs,
        later: &mut LaterClauses,
    ) -> PlanResult<LogicalPlan> {
        for (key, name) in &keys.0 {
            self.budget.define(name, key);
        }
        let inputs: HashSet<&str> = inputs.iter().map(|field| field.column.as_str()).collect();
        for expr in later.exprs() {
            *expr = self.over_groups(std::mem::take(expr), &keys, &inputs, &mut aggregates)?;
        }
        let grouped =
            LogicalPlanBuilder::from(plan).aggregate(keys.aliased(), aggregates.aliased())?;
        Ok(grouped.build()?)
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
