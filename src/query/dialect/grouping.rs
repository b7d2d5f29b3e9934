//! Adds the operator that groups rows, and rewrites the later clauses to be over its groups.
//!
//! SQLite allows bare columns beside aggregates. With one `min` or `max` they come from the first
//! row that has that value. Otherwise they come from some row, which is known only if all agree.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, SortExpr, cast, lit, when,
};

use super::attachment::{Attachment, attach};
use super::binder::Binder;
use super::functions::{Function, Gathering};
use super::relation::{ResultColumn, ascending, distinct_keys};
use super::scope::{Extreme, NamedExprs, Scope};
use super::typed::column;
use super::window;
use crate::cells::Kind;
use crate::exec::{PlanResult, decline, with_positions};

/// What is evaluated after grouping, if there is any.
pub struct LaterClauses {
    pub results: Vec<ResultColumn>,
    pub having: Option<Expr>,
    pub order: Vec<SortExpr>,
    pub windows: NamedExprs,
}

impl LaterClauses {
    /// The results come first.
    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let results = self.results.iter_mut().map(|result| &mut result.value.expr);
        let keys = self.order.iter_mut().map(|key| &mut key.expr);
        let windows = self.windows.0.iter_mut().map(|(window, _)| window);
        results.chain(&mut self.having).chain(keys).chain(windows)
    }
}

impl Binder<'_> {
    /// The rows come in `order`. Later clauses may name the `written` ones of the `keys`. The scope
    /// is left with the attachments that belong to groups.
    pub fn group(
        &mut self,
        plan: LogicalPlan,
        order: &[SortExpr],
        keys: &NamedExprs,
        written: &NamedExprs,
        scope: &mut Scope<'_>,
        later: &mut LaterClauses,
    ) -> PlanResult<LogicalPlan> {
        for (key, name) in &keys.0 {
            self.budget.define(name, key);
        }
        let (of_rows, mut of_groups) = split_attachments(keys, scope);
        let fields = scope.fields.iter();
        let mut inputs: HashSet<String> = fields.map(|field| field.column.clone()).collect();
        let is_by_values = |attachment: &Attachment| attachment.links.matches_nulls;
        if !keys.is_empty() {
            let attached = of_rows.iter().flat_map(|each| each.plan.schema().fields());
            inputs.extend(attached.map(|field| field.name().clone()));
        } else if of_groups.iter().any(is_by_values) {
            // Without any rows there is still a group, whose nulls are among no row's values.
            return decline("this correlated subquery beside a total");
        }
        let links = of_groups.iter_mut().flat_map(|each| &mut each.links.keys);
        for expr in later.exprs().chain(links.map(|(outer, _)| outer)) {
            *expr = self.over_groups(std::mem::take(expr), written, &inputs, scope)?;
        }
        scope.attachments = of_groups;
        let positions = std::mem::take(&mut scope.positions);
        let plan = self.numbered(attach(plan, of_rows)?, order, keys, positions)?;
        let aliased = |exprs: &NamedExprs| NamedExprs(exprs.0.clone()).aliased();
        let grouped =
            LogicalPlanBuilder::from(plan).aggregate(aliased(keys), aliased(&scope.aggregates))?;
        Ok(grouped.build()?)
    }

    /// The column that numbers a group's rows by `order`, and then in the order that they come.
    pub fn position(&mut self, order: Vec<SortExpr>, scope: &mut Scope<'_>) -> Expr {
        let mut known = scope.positions.iter();
        let name = match known.find(|(known, _)| *known == order) {
            Some((_, name)) => name.clone(),
            None => {
                let name = self.unique_name("position");
                scope.positions.push((order, name.clone()));
                name
            }
        };
        // DataFusion's row numbers are unsigned.
        cast(column(&name), Kind::Integer.arrow())
    }

    fn numbered(
        &mut self,
        plan: LogicalPlan,
        input_order: &[SortExpr],
        keys: &NamedExprs,
        mut positions: Vec<(Vec<SortExpr>, String)>,
    ) -> PlanResult<LogicalPlan> {
        if positions.is_empty() {
            return Ok(plan);
        }
        let as_read =
            |(order, _): &mut (Vec<SortExpr>, String)| order.is_empty() && input_order.is_empty();
        let read = positions.extract_if(.., as_read).next();
        let read = read.map_or_else(|| self.unique_name("position"), |(_, name)| name);
        let mut windows = NamedExprs::default();
        let varying = keys.exprs().filter(|key| key.any_column_refs());
        let partitions: Vec<Expr> = varying.cloned().collect();
        for (order, name) in positions {
            let order = [&order[..], input_order, &[ascending(column(&read))]].concat();
            let numbering = row_number()
                .partition_by(partitions.clone())
                .order_by(distinct_keys(order));
            windows.0.push((numbering.build()?, name));
        }
        window::apply(with_positions(plan, &read)?, windows)
    }

    /// Rewrites an expression over input rows as one over groups.
    fn over_groups(
        &mut self,
        expr: Expr,
        keys: &NamedExprs,
        inputs: &HashSet<String>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Expr> {
        let rewritten = expr.transform_down(|part| {
            let replacement = match (keys.column_of(&part), &part) {
                (_, Expr::Literal(..)) => return Ok(Transformed::no(part)),
                (Some(key), _) => key,
                (_, Expr::Column(bare)) if inputs.contains(&bare.name) => {
                    self.bare_column(&part, scope)
                }
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::new(replacement, true, TreeNodeRecursion::Jump))
        });
        Ok(rewritten?.data)
    }

    fn bare_column(&mut self, bare: &Expr, scope: &mut Scope<'_>) -> Expr {
        match scope.extremes.clone().as_slice() {
            [Some(Extreme { measure, is_max })] if !self.context.is_distributed => {
                let position = self.position(Vec::new(), scope);
                let arguments = vec![bare.clone(), measure.clone(), position];
                let value = Gathering::AtExtreme { is_max: *is_max }.call(arguments);
                scope.aggregates.add(value, || self.unique_name("bare"))
            }
            _ => self.agreed_value(bare, &mut scope.aggregates),
        }
    }

    /// The value that all rows of a group have. Four aggregates tell whether there is one.
    pub fn agreed_value(&mut self, value: &Expr, aggregates: &mut NamedExprs) -> Expr {
        let evidence = [
            min(value.clone()),
            max(value.clone()),
            count(value.clone()),
            count(lit(1i64)),
        ];
        let columns = evidence.map(|each| aggregates.add(each, || self.unique_name("bare")));
        Function::Only.call(columns.into())
    }
}

/// Takes a scope's attachments: those that keys and aggregates need, and the others.
fn split_attachments(
    keys: &NamedExprs,
    scope: &mut Scope<'_>,
) -> (Vec<Attachment>, Vec<Attachment>) {
    let orders = scope.positions.iter().flat_map(|(order, _)| order);
    let mut users: Vec<Expr> = (keys.exprs().chain(scope.aggregates.exprs()))
        .chain(orders.map(|key| &key.expr))
        .cloned()
        .collect();
    let mut of_rows = Vec::new();
    let mut of_groups = Vec::new();
    // One attachment can use only those before it.
    for attachment in scope.attachments.drain(..).rev() {
        if users.iter().any(|expr| attachment.is_used_by(expr)) {
            users.extend(attachment.links.outer().cloned());
            of_rows.insert(0, attachment);
        } else {
            of_groups.insert(0, attachment);
        }
    }
    (of_rows, of_groups)
}

/// For an expression over `aggregates` that a join has left null. Over no rows, a count is 0 and
/// any other aggregate is null.
pub fn over_no_rows_too(expr: Expr, aggregates: &NamedExprs) -> PlanResult<Expr> {
    let is_count = |part: &Expr| {
        aggregates.0.iter().any(|(aggregate, name)| {
            matches!(aggregate, Expr::AggregateFunction(call) if call.func.name() == "count")
                && *part == column(name)
        })
    };
    let rewritten = expr.transform_up(|part| {
        if !is_count(&part) {
            return Ok(Transformed::no(part));
        }
        let filled = when(part.clone().is_null(), lit(0i64)).otherwise(part)?;
        Ok(Transformed::yes(filled))
    });
    Ok(rewritten?.data)
}
