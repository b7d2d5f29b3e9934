//! Aggregate functions, `GROUP BY`, and the bare columns that SQLite allows beside it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::functions_aggregate::stddev::{stddev_pop_udaf, stddev_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};

use super::ast::Call;
use super::expression::arithmetic;
use super::functions::Function;
use super::select::{Binder, Computed, Scope};
use super::typed::{INTEGER, REAL, Type, Typed, choice, column};
use crate::cells::Value;
use crate::exec::{PlanResult, decline};

pub fn is_aggregate(call: &Call) -> bool {
    let plain = [
        "count",
        "sum",
        "total",
        "avg",
        "median",
        "percentile_cont",
        "stddev",
        "stddev_samp",
        "stddev_pop",
        "variance",
        "var_samp",
        "var_pop",
    ];
    plain.contains(&call.name.as_str())
        || ["min", "max"].contains(&call.name.as_str()) && call.arguments.len() == 1
}

/// Writes an aggregate of SQLite's in terms of DataFusion's. `compute` runs one of those, over a group or a frame.
pub fn translate(
    name: &str,
    arguments: Vec<Typed>,
    filter: Option<Expr>,
    compute: &mut dyn FnMut(Arc<AggregateUDF>, Vec<Expr>) -> Expr,
) -> PlanResult<Typed> {
    let mut value = arguments
        .first()
        .cloned()
        .unwrap_or(Typed::literal(&Value::Integer(1)));
    if let Some(filter) = filter {
        value = choice(vec![(filter, value)], None);
    }
    if !value.of.is_number() && !["count", "min", "max"].contains(&name) {
        return decline(format!("{name} of text"));
    }
    // Integers are summed in 128 bits, so that an overflow is seen rather than wrapped.
    let is_real = value.of == REAL;
    let summand = if is_real {
        value.expr.clone()
    } else {
        Function::Wide.call(vec![value.expr.clone()])
    };
    let real_sum = |sum: Expr| {
        Typed::new(
            if is_real {
                sum
            } else {
                cast(sum, DataType::Float64)
            },
            REAL,
        )
    };
    let spread = |function| (function, vec![value.clone().real()]);
    let (function, arguments) = match name {
        "count" => return Ok(Typed::new(compute(count_udaf(), vec![value.expr]), INTEGER)),
        "min" | "max" => {
            return Ok(Typed::new(
                compute(
                    if name == "min" {
                        min_udaf()
                    } else {
                        max_udaf()
                    },
                    vec![value.expr],
                ),
                value.of,
            ));
        }
        "sum" if !is_real => {
            return Ok(Typed::new(
                Function::Integer.call(vec![compute(sum_udaf(), vec![summand])]),
                INTEGER,
            ));
        }
        "sum" => (sum_udaf(), vec![summand]),
        "total" => {
            let sum = real_sum(compute(sum_udaf(), vec![summand]));
            return Ok(choice(
                vec![(sum.expr.clone().is_not_null(), sum)],
                Some(Typed::literal(&Value::Real(0.0))),
            ));
        }
        "avg" => {
            return Ok(arithmetic(
                '/',
                real_sum(compute(sum_udaf(), vec![summand])),
                Typed::new(compute(count_udaf(), vec![value.expr]), INTEGER),
            ));
        }
        "median" => (percentile_cont_udaf(), vec![value.real(), lit(0.5)]),
        "percentile_cont" => {
            match arguments
                .get(1)
                .filter(|share| share.constant().is_some() && share.of.is_number())
            {
                Some(share) => (
                    percentile_cont_udaf(),
                    vec![value.real(), share.clone().real()],
                ),
                None => return decline("a percentile that is not a constant"),
            }
        }
        "stddev" | "stddev_samp" => spread(stddev_udaf()),
        "stddev_pop" => spread(stddev_pop_udaf()),
        "variance" | "var_samp" => spread(var_samp_udaf()),
        "var_pop" => spread(var_pop_udaf()),
        _ => return decline(format!("the function {name}")),
    };
    Ok(Typed::new(compute(function, arguments), REAL))
}

fn over_group(function: Arc<AggregateUDF>, arguments: Vec<Expr>, distinct: bool) -> Expr {
    Expr::AggregateFunction(AggregateFunction::new_udf(
        function,
        arguments,
        distinct,
        None,
        Vec::new(),
        None,
    ))
}

impl Binder<'_> {
    pub fn aggregate_call(&mut self, call: &Call, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        let arguments = self.values(&call.arguments, scope)?;
        let filter = call
            .filter
            .as_ref()
            .map(|filter| self.condition(filter, scope))
            .transpose()?;
        translate(&call.name, arguments, filter, &mut |function, arguments| {
            let label = function.name().to_owned();
            scope
                .aggregates
                .add(over_group(function, arguments, call.distinct), || {
                    self.fresh(&label)
                })
        })
    }

    /// Rewrites an expression over input rows as one over groups.
    pub fn regroup(
        &mut self,
        expr: Expr,
        keys: &Computed,
        inputs: &HashSet<String>,
        aggregates: &mut Computed,
    ) -> PlanResult<Expr> {
        let rewritten = expr.transform_down(|part| {
            let replacement = match (keys.column_of(&part), &part) {
                (_, Expr::Literal(..)) => return Ok(Transformed::no(part)),
                (Some(key), _) => key,
                (_, Expr::Column(bare)) if inputs.contains(&bare.name) => {
                    let bare = || column(&bare.name);
                    let parts = [
                        (min_udaf(), bare()),
                        (max_udaf(), bare()),
                        (count_udaf(), bare()),
                        (count_udaf(), lit(1i64)),
                    ];
                    Function::Only.call(
                        parts
                            .map(|(function, argument)| {
                                aggregates.add(over_group(function, vec![argument], false), || {
                                    self.fresh("bare")
                                })
                            })
                            .into(),
                    )
                }
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::new(replacement, true, TreeNodeRecursion::Jump))
        });
        Ok(rewritten?.data)
    }
}

/// Whether sorting or grouping by this can make any difference.
pub fn varies(value: &Typed) -> bool {
    value.of != Type::Null && value.constant().is_none()
}
