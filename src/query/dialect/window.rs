//! Window functions.

use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowFunctionDefinition, cast,
};

use super::aggregate;
use super::ast::{Call, Frame, Window};
use super::select::{Binder, Computed, Scope};
use super::typed::{INTEGER, REAL, Typed};
use crate::cells::Kind;
use crate::exec::{PlanResult, decline};

/// A window with all that it inherits from a named one.
fn complete(window: &Window, named: &[(String, Window)]) -> PlanResult<Window> {
    let Some(base) = &window.base else {
        return Ok(window.clone());
    };
    let Some(position) = named
        .iter()
        .position(|(name, _)| name.eq_ignore_ascii_case(base))
    else {
        return decline(format!("the window {base}"));
    };
    let base = complete(&named[position].1, &named[..position])?;
    let order_by = if window.order_by.is_empty() {
        base.order_by
    } else {
        window.order_by.clone()
    };
    Ok(Window {
        base: None,
        partition_by: base.partition_by,
        order_by,
        frame: window.frame.or(base.frame),
    })
}

fn translate_frame(frame: Frame, is_ordered: bool) -> WindowFrame {
    let rows = |distance: Option<i64>| ScalarValue::UInt64(distance.map(i64::unsigned_abs));
    let edge =
        |distance: Option<i64>, unbounded: fn(ScalarValue) -> WindowFrameBound| match distance {
            None => unbounded(rows(None)),
            Some(0) => WindowFrameBound::CurrentRow,
            Some(..0) => WindowFrameBound::Preceding(rows(distance)),
            Some(_) => WindowFrameBound::Following(rows(distance)),
        };
    // Without an order, all rows are peers.
    let frame = if frame.counts_rows || is_ordered {
        frame
    } else {
        Frame {
            counts_rows: true,
            start: None,
            end: None,
        }
    };
    let units = if frame.counts_rows {
        WindowFrameUnits::Rows
    } else {
        WindowFrameUnits::Range
    };
    WindowFrame::new_bounds(
        units,
        edge(frame.start, WindowFrameBound::Preceding),
        edge(frame.end, WindowFrameBound::Following),
    )
}

impl Binder<'_> {
    pub fn window_call(
        &mut self,
        call: &Call,
        window: &Window,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        let window = complete(window, scope.named_windows)?;
        let partition_by: Vec<Expr> = self
            .values(&window.partition_by, scope)?
            .into_iter()
            .filter(aggregate::varies)
            .map(|key| key.expr)
            .collect();
        let mut order_by = Vec::new();
        for ordering in &window.order_by {
            let key = self.expression(&ordering.expr, scope)?.value();
            order_by.extend(
                aggregate::varies(&key)
                    .then(|| SortExpr::new(key.expr, ordering.ascending, ordering.nulls_first)),
            );
        }
        let frame = window.frame.unwrap_or(Frame {
            counts_rows: false,
            start: None,
            end: Some(0),
        });
        let is_aggregate = aggregate::is_aggregate(call);
        let takes_whole_partition =
            !frame.counts_rows || frame.start.is_none() && frame.end.is_none();
        if order_by.is_empty() && !(is_aggregate && takes_whole_partition) {
            return decline("a window that depends on the order of rows but has no ORDER BY");
        }
        let arguments = self.values(&call.arguments, scope)?;
        let filter = call
            .filter
            .as_ref()
            .map(|filter| self.condition(filter, scope))
            .transpose()?;
        let window_frame = translate_frame(frame, !order_by.is_empty());
        let mut compute = |fun: WindowFunctionDefinition, args: Vec<Expr>| {
            let (partition_by, order_by, window_frame) =
                (partition_by.clone(), order_by.clone(), window_frame.clone());
            let params = WindowFunctionParams {
                args,
                partition_by,
                order_by,
                window_frame,
                filter: None,
                null_treatment: None,
                distinct: false,
            };
            scope.windows.add(
                Expr::WindowFunction(Box::new(WindowFunction { fun, params })),
                || self.fresh(&call.name),
            )
        };
        if is_aggregate {
            // Taking rows out of a running result loses precision, and DataFusion's sliding minimum mishandles nulls.
            let can_slide = call.name == "count"
                || ["sum", "total", "avg"].contains(&call.name.as_str()) && arguments[0].of != REAL;
            if frame.start.is_some() && !can_slide {
                return decline(format!("{} over a sliding frame", call.name));
            }
            return aggregate::translate(
                &call.name,
                arguments,
                filter,
                &mut |function, arguments| compute(function.into(), arguments),
            );
        }
        let is_count = |argument: &Typed| {
            argument
                .whole_constant()
                .is_some_and(|count| (1..1 << 31).contains(&count))
        };
        let (function, of) = match (call.name.as_str(), &arguments[..]) {
            ("row_number", []) => (row_number::row_number_udwf(), INTEGER),
            ("rank", []) => (rank::rank_udwf(), INTEGER),
            ("dense_rank", []) => (rank::dense_rank_udwf(), INTEGER),
            ("ntile", [count]) if is_count(count) => (ntile::ntile_udwf(), INTEGER),
            ("percent_rank", []) => (rank::percent_rank_udwf(), REAL),
            ("cume_dist", []) => (cume_dist::cume_dist_udwf(), REAL),
            ("first_value", [value]) => (nth_value::first_value_udwf(), value.of),
            ("last_value", [value]) => (nth_value::last_value_udwf(), value.of),
            ("nth_value", [value, count]) if is_count(count) => {
                (nth_value::nth_value_udwf(), value.of)
            }
            ("lag" | "lead", [value, rest @ ..])
                if rest.first().is_none_or(is_count)
                    && rest.get(1).is_none_or(|default| {
                        default.constant().is_some() && default.of == value.of
                    }) =>
            {
                (
                    if call.name == "lag" {
                        lead_lag::lag_udwf()
                    } else {
                        lead_lag::lead_udwf()
                    },
                    value.of,
                )
            }
            _ => return decline(format!("this use of the window function {}", call.name)),
        };
        let result = compute(
            function.into(),
            arguments
                .into_iter()
                .map(|argument| argument.expr)
                .collect(),
        );
        // DataFusion's ranks are unsigned.
        Ok(Typed::new(
            if of == INTEGER {
                cast(result, Kind::Integer.arrow())
            } else {
                result
            },
            of,
        ))
    }
}

/// What a window sorts its rows by.
pub fn sort_keys(window: &Expr) -> Vec<SortExpr> {
    let Expr::WindowFunction(call) = window else {
        return Vec::new();
    };
    call.params
        .partition_by
        .iter()
        .map(|key| SortExpr::new(key.clone(), true, true))
        .chain(call.params.order_by.iter().cloned())
        .collect()
}

/// One operator for each distinct partitioning and order.
pub fn apply(mut plan: LogicalPlan, windows: Computed) -> PlanResult<LogicalPlan> {
    let layout = |window: &Expr| {
        if let Expr::WindowFunction(call) = window {
            Some((
                call.params.partition_by.clone(),
                call.params.order_by.clone(),
            ))
        } else {
            None
        }
    };
    let mut pending = windows.0;
    while let Some(shared) = pending.last().map(|(window, _)| layout(window)) {
        let alike = pending
            .extract_if(.., |(window, _)| layout(window) == shared)
            .map(|(window, name)| window.alias(name));
        plan = LogicalPlanBuilder::from(plan)
            .window(alike.collect::<Vec<_>>())?
            .build()?;
    }
    Ok(plan)
}
