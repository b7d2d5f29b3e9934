//! Window functions.
//!
//! A call is declined if its result would depend on an order of rows that SQL leaves open, or if
//! it would be reached by taking reals out of a running sum.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowFunctionDefinition, WindowUDF, cast,
};

use super::aggregate;
use super::binder::Binder;
use super::functions::Sliding;
use super::relation::ascending;
use super::scope::{NamedExprs, Scope};
use super::syntax::ast::{Call, Frame, Window};
use super::typed::{INTEGER, REAL, Type, Typed, column};
use crate::cells::Kind;
use crate::exec::{PlanResult, decline};

/// `RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW`.
const DEFAULT_FRAME: Frame = Frame {
    counts_rows: false,
    start: None,
    end: Some(0),
};

const WHOLE_PARTITION: Frame = Frame {
    counts_rows: true,
    start: None,
    end: None,
};

/// A bound `OVER` clause.
struct Over {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    frame: Frame,
}

impl Over {
    /// One of DataFusion's aggregates, as our own function computes it over this frame.
    fn sliding(&self, aggregate: &str, mut arguments: Vec<Expr>) -> Expr {
        let measure = self.order_by.first().filter(|_| !self.frame.counts_rows);
        arguments.extend(measure.map(|key| key.expr.clone()));
        let function = Sliding {
            aggregate: aggregate.to_owned(),
            start: self.frame.start,
            end: self.frame.end,
            by_value: measure.map(|key| SortOptions::new(!key.asc, key.nulls_first)),
        };
        let whole = Self {
            partition_by: self.partition_by.clone(),
            order_by: self.order_by.clone(),
            frame: WHOLE_PARTITION,
        };
        whole.call(function.udwf().into(), arguments)
    }

    fn call(&self, function: WindowFunctionDefinition, arguments: Vec<Expr>) -> Expr {
        Expr::WindowFunction(Box::new(WindowFunction {
            fun: function,
            params: WindowFunctionParams {
                args: arguments,
                partition_by: self.partition_by.clone(),
                order_by: self.order_by.clone(),
                window_frame: translate_frame(self.frame),
                filter: None,
                null_treatment: None,
                distinct: false,
            },
        }))
    }
}

impl Binder<'_> {
    pub fn window_call(
        &mut self,
        call: &Call,
        window: &Window,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        // The clause is bound from a copy, whose subqueries must not be remembered by address.
        let known = scope.subqueries.len();
        let over = self.over(window, scope)?;
        scope.subqueries.truncate(known);
        let is_aggregate = aggregate::is_aggregate(call);
        if over.order_by.is_empty() && !(is_aggregate && over.frame == WHOLE_PARTITION) {
            return decline("a window that depends on the order of rows but has no ORDER BY");
        }
        let arguments = self.values(&call.arguments, scope)?;
        let filter = self.optional_condition(call.filter.as_ref(), scope)?;
        if aggregate::is_concatenation(&call.name) {
            return decline(format!("{} over a window", call.name));
        }
        // DataFusion's sliding minimum mishandles nulls.
        let is_extreme = is_aggregate && matches!(call.name.as_str(), "min" | "max");
        let slides_by_rows = over.frame.counts_rows && over.frame.start.is_some();
        if over.frame.is_by_value() || is_extreme && slides_by_rows {
            self.stay_local("this window frame")?;
            if !is_extreme && !can_slide(&call.name, &arguments) {
                return decline(format!("{} over a sliding frame", call.name));
            }
            return aggregate::translate(&call.name, arguments, filter, &mut |function, values| {
                let window = over.sliding(function.name(), values);
                scope.windows.add(window, || self.unique_name(&call.name))
            });
        }
        let mut compute = |function: WindowFunctionDefinition, arguments: Vec<Expr>| {
            let window = over.call(function, arguments);
            scope.windows.add(window, || self.unique_name(&call.name))
        };
        if is_aggregate {
            if over.frame.start.is_some() && !can_slide(&call.name, &arguments) {
                return decline(format!("{} over a sliding frame", call.name));
            }
            if aggregate::gathers_values(&call.name, &arguments) {
                return decline("this percentile over a window");
            }
            return aggregate::translate(&call.name, arguments, filter, &mut |function, values| {
                compute(function.into(), values)
            });
        }
        let Some((function, of)) = builtin(&call.name, &arguments) else {
            return decline(format!("this use of the window function {}", call.name));
        };
        let arguments = arguments.into_iter().map(|argument| argument.expr);
        let mut result = compute(function.into(), arguments.collect());
        // DataFusion's ranks are unsigned.
        if of == INTEGER {
            result = cast(result, Kind::Integer.arrow());
        }
        Ok(Typed::new(result, of))
    }

    fn over(&mut self, window: &Window, scope: &mut Scope<'_>) -> PlanResult<Over> {
        let window = with_inherited(window, scope.named_windows)?;
        let mut partition_by = self.values(&window.partition_by, scope)?;
        partition_by.retain(Typed::varies);
        let mut frame = window.frame.unwrap_or(DEFAULT_FRAME);
        let mut order_by = Vec::new();
        for ordering in &window.order_by {
            let key = self.expression(&ordering.expr, scope)?.value();
            if frame.is_by_value() && !(key.of == INTEGER && key.varies()) {
                return decline("a window frame by values that are not integers");
            }
            order_by.extend(key.sorted_as(ordering));
        }
        // Without an order, all rows are peers.
        if order_by.is_empty() && !frame.counts_rows {
            frame = WHOLE_PARTITION;
        }
        Ok(Over {
            partition_by: partition_by.into_iter().map(|key| key.expr).collect(),
            order_by,
            frame,
        })
    }
}

/// Taking reals out of a running sum loses precision.
fn can_slide(aggregate: &str, arguments: &[Typed]) -> bool {
    match aggregate {
        "count" => true,
        "sum" | "total" | "avg" => arguments[0].of != REAL,
        _ => false,
    }
}

/// DataFusion's function for one that is no aggregate, and the type of its result.
fn builtin(name: &str, arguments: &[Typed]) -> Option<(Arc<WindowUDF>, Type)> {
    Some(match (name, arguments) {
        ("row_number", []) => (row_number::row_number_udwf(), INTEGER),
        ("rank", []) => (rank::rank_udwf(), INTEGER),
        ("dense_rank", []) => (rank::dense_rank_udwf(), INTEGER),
        ("ntile", [count]) if is_count(count) => (ntile::ntile_udwf(), INTEGER),
        ("percent_rank", []) => (rank::percent_rank_udwf(), REAL),
        ("cume_dist", []) => (cume_dist::cume_dist_udwf(), REAL),
        ("first_value", [value]) => (nth_value::first_value_udwf(), value.of),
        ("last_value", [value]) => (nth_value::last_value_udwf(), value.of),
        ("nth_value", [value, count]) if is_count(count) => (nth_value::nth_value_udwf(), value.of),
        ("lag", [value, ..]) if is_plain_shift(arguments) => (lead_lag::lag_udwf(), value.of),
        ("lead", [value, ..]) if is_plain_shift(arguments) => (lead_lag::lead_udwf(), value.of),
        _ => return None,
    })
}

fn is_count(argument: &Typed) -> bool {
    let count = argument.whole_constant();
    count.is_some_and(|count| (1..1 << 31).contains(&count))
}

/// DataFusion's `lag` and `lead` take only constants for the distance and the default.
fn is_plain_shift(arguments: &[Typed]) -> bool {
    match arguments {
        [_] => true,
        [_, distance] => is_count(distance),
        [value, distance, default] => {
            is_count(distance) && default.constant().is_some() && default.of == value.of
        }
        _ => false,
    }
}

/// A window with all that it inherits from a named one.
fn with_inherited(window: &Window, named: &[(String, Window)]) -> PlanResult<Window> {
    let Some(base) = &window.base else {
        return Ok(window.clone());
    };
    let mut names = named.iter().map(|(name, _)| name);
    let Some(position) = names.position(|name| name.eq_ignore_ascii_case(base)) else {
        return decline(format!("the window {base}"));
    };
    let mut whole = with_inherited(&named[position].1, &named[..position])?;
    if !window.order_by.is_empty() {
        whole.order_by = window.order_by.clone();
    }
    whole.frame = window.frame.or(whole.frame);
    Ok(whole)
}

fn translate_frame(frame: Frame) -> WindowFrame {
    let units = if frame.counts_rows {
        WindowFrameUnits::Rows
    } else {
        WindowFrameUnits::Range
    };
    let unbounded = || ScalarValue::UInt64(None);
    let start = frame
        .start
        .map_or(WindowFrameBound::Preceding(unbounded()), frame_edge);
    let end = frame
        .end
        .map_or(WindowFrameBound::Following(unbounded()), frame_edge);
    WindowFrame::new_bounds(units, start, end)
}

fn frame_edge(distance: i64) -> WindowFrameBound {
    let rows = ScalarValue::UInt64(Some(distance.unsigned_abs()));
    match distance {
        ..0 => WindowFrameBound::Preceding(rows),
        0 => WindowFrameBound::CurrentRow,
        1.. => WindowFrameBound::Following(rows),
    }
}

/// What a window partitions and orders its rows by.
fn keys_of(window: &Expr) -> (&[Expr], &[SortExpr]) {
    match window {
        Expr::WindowFunction(call) => (&call.params.partition_by, &call.params.order_by),
        _ => (&[], &[]),
    }
}

/// SQLite sorts for the first window last, so its rows come out in that order.
pub fn order_of_first(windows: &NamedExprs) -> Vec<SortExpr> {
    let Some((first, _)) = windows.0.first() else {
        return Vec::new();
    };
    let (partition_by, order_by) = keys_of(first);
    let partitions = partition_by.iter().cloned().map(ascending);
    partitions.chain(order_by.iter().cloned()).collect()
}

/// Adds one operator for each distinct partitioning and order.
pub fn apply(mut plan: LogicalPlan, windows: NamedExprs) -> PlanResult<LogicalPlan> {
    let mut pending = windows.0;
    while let Some((last, _)) = pending.last().cloned() {
        let alike = pending.extract_if(.., |(window, _)| keys_of(window) == keys_of(&last));
        let mut calls = NamedExprs(alike.collect());
        plan = with_keys_as_columns(plan, &mut calls)?;
        plan = LogicalPlanBuilder::from(plan)
            .window(calls.aliased())?
            .build()?;
    }
    Ok(plan)
}

/// DataFusion loses track of a sort on a key such as a cast comparison, and then rejects its own
/// plan. So computed keys become columns first. All of `calls` have the same keys.
fn with_keys_as_columns(plan: LogicalPlan, calls: &mut NamedExprs) -> PlanResult<LogicalPlan> {
    let Some(prefix) = calls.0.first().map(|(_, name)| format!("{name}_key")) else {
        return Ok(plan);
    };
    let mut computed = BTreeMap::new();
    for (call, _) in &mut calls.0 {
        let Expr::WindowFunction(call) = call else {
            continue;
        };
        let order_by = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        for (number, key) in call
            .params
            .partition_by
            .iter_mut()
            .chain(order_by)
            .enumerate()
        {
            if !matches!(key, Expr::Column(_)) {
                let name = format!("{prefix}{number}");
                computed.insert(number, std::mem::replace(key, column(&name)).alias(name));
            }
        }
    }
    if computed.is_empty() {
        return Ok(plan);
    }
    let kept = plan.schema().columns().into_iter().map(Expr::Column);
    let columns: Vec<Expr> = kept.chain(computed.into_values()).collect();
    Ok(LogicalPlanBuilder::from(plan).project(columns)?.build()?)
}
