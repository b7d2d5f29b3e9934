//! Aggregate functions.
//!
//! Each of SQLite's aggregates is written in terms of DataFusion's, over a group or a window frame
//! alike. Integers are summed in 128 bits, so that an overflow is seen rather than wrapped.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::functions_aggregate::stddev::{stddev_pop_udaf, stddev_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};

use super::binder::Binder;
use super::functions::{Function, Gathering, integer_sum};
use super::scope::{Extreme, Scope};
use super::syntax::ast::Call;
use super::typed::{INTEGER, REAL, TEXT, Typed, arithmetic, choice};
use crate::cells::{Kind, Value};
use crate::exec::{PlanResult, decline};

/// Runs one of DataFusion's aggregates, and gives the column that holds its result.
type Compute<'c> = &'c mut dyn FnMut(Arc<AggregateUDF>, Vec<Expr>) -> Expr;

pub fn is_aggregate(call: &Call) -> bool {
    match call.name.as_str() {
        "count" | "sum" | "total" | "avg" | "median" | "percentile_cont" => true,
        "min" | "max" => call.arguments.len() == 1,
        name => is_concatenation(name) || spread(name).is_some(),
    }
}

pub fn is_concatenation(name: &str) -> bool {
    matches!(name, "group_concat" | "string_agg")
}

fn spread(name: &str) -> Option<Arc<AggregateUDF>> {
    Some(match name {
        "stddev" | "stddev_samp" => stddev_udaf(),
        "stddev_pop" => stddev_pop_udaf(),
        "variance" | "var_samp" => var_samp_udaf(),
        "var_pop" => var_pop_udaf(),
        _ => return None,
    })
}

pub fn translate(
    name: &str,
    arguments: Vec<Typed>,
    filter: Option<Expr>,
    compute: Compute<'_>,
) -> PlanResult<Typed> {
    let mut arguments = arguments.into_iter();
    // `count(*)` counts a constant.
    let mut value = arguments
        .next()
        .unwrap_or(Typed::literal(&Value::Integer(1)));
    if let Some(filter) = filter {
        value = choice(vec![(filter, value)], None);
    }
    Ok(match name {
        "count" => count(value, compute),
        "min" => Typed::new(compute(min_udaf(), vec![value.expr]), value.of),
        "max" => Typed::new(compute(max_udaf(), vec![value.expr]), value.of),
        _ if !value.of.is_number() => return decline(format!("{name} of text")),
        "sum" if value.of == REAL => real(real_sum(value, compute).expr),
        "sum" => {
            let sum = wide_sum(value, compute);
            Typed::new(Function::Integer.call(vec![sum]), INTEGER)
        }
        "total" => {
            let sum = real_sum(value, compute);
            let has_values = sum.expr.clone().is_not_null();
            choice(
                vec![(has_values, real(sum.expr))],
                Some(Typed::literal(&Value::Real(0.0))),
            )
        }
        "avg" => {
            let sum = real_sum(value.clone(), compute);
            arithmetic('/', sum, count(value, compute))
        }
        "median" => percentile(value, 0.5, compute),
        "percentile_cont" => match arguments.next().as_ref().and_then(constant_share) {
            Some(share) => percentile(value, share, compute),
            None => return decline("a percentile that is not a constant from 0 to 1"),
        },
        _ => match spread(name) {
            Some(function) => real(compute(function, vec![value.real()])),
            None => return decline(format!("the function {name}")),
        },
    })
}

fn count(value: Typed, compute: Compute<'_>) -> Typed {
    Typed::new(compute(count_udaf(), vec![value.expr]), INTEGER)
}

fn wide_sum(integer: Typed, compute: Compute<'_>) -> Expr {
    compute(sum_udaf(), vec![Function::Wide.call(vec![integer.expr])])
}

/// The terms of a [`wide_sum`].
fn unwidened(argument: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = argument else {
        return None;
    };
    (*Function::of(&call.func)? == Function::Wide).then(|| call.args[0].clone())
}

fn real_sum(value: Typed, compute: Compute<'_>) -> Typed {
    let sum = if value.of == REAL {
        compute(sum_udaf(), vec![value.expr])
    } else {
        cast(wide_sum(value, compute), DataType::Float64)
    };
    Typed::new(sum, REAL)
}

/// DataFusion's aggregates give NaN where SQLite's give null, as for infinities of both signs.
fn real(aggregate: Expr) -> Typed {
    Typed::new(Function::Real.call(vec![aggregate]), REAL)
}

fn constant_share(share: &Typed) -> Option<f64> {
    let share = match *share.constant()? {
        ScalarValue::Float64(real) => real?,
        ScalarValue::Int64(integer) => integer? as f64,
        _ => return None,
    };
    (0.0..=1.0).contains(&share).then_some(share)
}

/// DataFusion cuts the weight of its interpolation to six decimals, which only multiples of 1/64
/// survive. For other shares the group's values are gathered, and interpolated by us.
fn percentile(value: Typed, share: f64, compute: Compute<'_>) -> Typed {
    if is_exact_in_datafusion(share) {
        return real(compute(
            percentile_cont_udaf(),
            vec![value.real(), lit(share)],
        ));
    }
    let values = compute(array_agg_udaf(), vec![value.real()]);
    Typed::new(Function::Percentile.call(vec![values, lit(share)]), REAL)
}

fn is_exact_in_datafusion(share: f64) -> bool {
    (share * 64.0).fract() == 0.0
}

/// Over a window, that would be a list of all values for each row.
pub fn gathers_values(name: &str, arguments: &[Typed]) -> bool {
    let share = arguments.get(1).and_then(constant_share);
    name == "percentile_cont" && share.is_some_and(|share| !is_exact_in_datafusion(share))
}

fn over_group(function: Arc<AggregateUDF>, arguments: Vec<Expr>, distinct: bool) -> Expr {
    let call = AggregateFunction::new_udf(function, arguments, distinct, None, Vec::new(), None);
    Expr::AggregateFunction(call)
}

impl Binder<'_> {
    pub fn aggregate_call(&mut self, call: &Call, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        let arguments = self.values(&call.arguments, scope)?;
        let filter = self.optional_condition(call.filter.as_ref(), scope)?;
        if is_concatenation(&call.name) {
            return self.concatenation(call, &arguments, filter, scope);
        }
        if let ("min" | "max", [measure]) = (call.name.as_str(), &arguments[..]) {
            let picks_row = measure.of.is_number() && filter.is_none() && !call.distinct;
            let extreme = picks_row.then(|| Extreme {
                measure: measure.expr.clone(),
                is_max: call.name == "max",
            });
            if !scope.extremes.contains(&extreme) {
                scope.extremes.push(extreme);
            }
        }
        translate(&call.name, arguments, filter, &mut |function, arguments| {
            let label = function.name().to_owned();
            let is_plain = !call.distinct && !self.context.is_distributed;
            let aggregate = match unwidened(&arguments[0]).filter(|_| is_plain) {
                Some(terms) => integer_sum().call(vec![terms]),
                None => over_group(function, arguments, call.distinct),
            };
            scope.aggregates.add(aggregate, || self.unique_name(&label))
        })
    }

    fn concatenation(
        &mut self,
        call: &Call,
        arguments: &[Typed],
        filter: Option<Expr>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        self.stay_local(&call.name)?;
        let separator = arguments
            .get(1)
            .map_or(Some(","), |separator| separator.constant()?.try_as_str()?);
        let (Some(value), Some(separator)) = (arguments.first(), separator) else {
            return decline("a separator that is not a constant text");
        };
        let mut order = Vec::new();
        for ordering in &call.order_by {
            let key = self.expression(&ordering.expr, scope)?.value();
            // SQLite keeps the first of equal values before it sorts them.
            if call.distinct && key.expr != value.expr {
                return decline("DISTINCT with an ORDER BY on other columns");
            }
            order.extend(key.sorted_as(ordering));
        }
        let mut value = match value.of.kind() {
            Kind::Integer | Kind::Text => value.clone(),
            Kind::Real if !call.distinct => self.cast(value.clone(), "TEXT")?,
            _ => return decline(format!("{} of such values", call.name)),
        };
        if let Some(filter) = filter {
            value = choice(vec![(filter, value)], None);
        }
        let function = Gathering::Concatenation {
            separator: separator.to_owned(),
            is_distinct: call.distinct,
        };
        let aggregate = function.call(vec![value.expr, self.position(order, scope)]);
        let text = scope.aggregates.add(aggregate, || self.unique_name("text"));
        Ok(Typed::new(text, TEXT))
    }
}
