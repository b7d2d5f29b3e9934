//! The first k rows of each group, without a sort of all rows.
//!
//! Under `WHERE rank <= k`, a row cannot pass once k rows of its group are known to come strictly
//! before it. This operator drops such rows below the window, which then sorts and ranks the few
//! that are left. Since it keeps too many rather than too few, the first sort key is all it needs.
//! `ORDER BY … LIMIT k` is the same with one group.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, Window,
};
use futures::{StreamExt, TryStreamExt};

use super::filter::kept_rows;
use super::key_index::{KeyIndex, ordered_integers};
use super::node::{Compile, Node, Step};
use super::streaming::{Physical, Streaming, evaluate, evaluate_all, map_to_end};
use crate::exec::operator::Task;
use crate::exec::source::Stream;

/// Beyond this, keeping the best rows costs more than it saves.
const MAX_RANK: i64 = 1 << 12;
/// With more than this in memory, all that was seen is forgotten, which only lets more rows pass.
const MAX_BYTES: usize = 8 << 20;
const MIN_BATCH_ROWS: usize = 2048;

#[derive(Clone, Debug)]
struct Cut {
    groups: Vec<Expr>,
    order: SortExpr,
    count: usize,
    /// For `dense_rank`, equal values count once.
    counts_ties: bool,
}

/// Whether this is a filter that [`insert`] would help.
pub fn cuts_ranks(node: &LogicalPlan) -> bool {
    cut_of(node).is_some()
}

pub fn insert(node: &LogicalPlan) -> EngineResult<Option<LogicalPlan>> {
    let cut = cut_of(node).or_else(|| cut_of_sort(node));
    cut.map(|cut| below_sort(node, cut)).transpose()
}

fn is_number(expr: &Expr, input: &LogicalPlan) -> bool {
    matches!(
        expr.get_type(input.schema()),
        Ok(DataType::Int64 | DataType::Float64)
    )
}

fn cut_of_sort(node: &LogicalPlan) -> Option<Cut> {
    let LogicalPlan::Sort(sort) = node else {
        return None;
    };
    let count = sort
        .fetch
        .filter(|rows| (1..=MAX_RANK as usize).contains(rows))?;
    let order = sort.expr.first()?;
    is_number(&order.expr, &sort.input).then(|| Cut {
        groups: Vec::new(),
        order: order.clone(),
        count,
        counts_ties: true,
    })
}

fn below_sort(node: &LogicalPlan, cut: Cut) -> EngineResult<LogicalPlan> {
    let sorts = matches!(node, LogicalPlan::Window(_) | LogicalPlan::Sort(_));
    let rebuilt = node.clone().map_children(|input| {
        if !sorts {
            return below_sort(&input, cut.clone()).map(Transformed::yes);
        }
        let node = Node {
            step: Arc::new(cut.clone()),
            schema: Arc::clone(input.schema()),
            inputs: vec![input],
        };
        Ok(Transformed::yes(node.into_plan()))
    });
    Ok(rebuilt?.data)
}

fn cut_of(node: &LogicalPlan) -> Option<Cut> {
    let LogicalPlan::Filter(filter) = node else {
        return None;
    };
    let conditions = split_conjunction(&filter.predicate).into_iter();
    conditions
        .filter_map(highest_rank)
        .find_map(|(rank, count)| {
            let (window, call) = ranking(&filter.input, rank)?;
            let order = call.params.order_by.first()?.clone();
            let type_of = |expr: &Expr| expr.get_type(window.input.schema()).ok();
            let groups = call.params.partition_by.clone();
            let has_keys =
                (groups.iter()).all(|key| type_of(key).is_some_and(|of| KeyIndex::supports(&of)));
            (has_keys && is_number(&order.expr, &window.input)).then(|| Cut {
                groups,
                order,
                count,
                counts_ties: call.fun.name() != "dense_rank",
            })
        })
}

/// An expression that a condition bounds, and a value that it cannot exceed.
fn highest_rank(condition: &Expr) -> Option<(&Expr, usize)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return None;
    };
    let (rank, operator, bound) = match left.as_literal() {
        Some(bound) => (right, op.swap()?, bound),
        None => (left, *op, right.as_literal()?),
    };
    let &ScalarValue::Int64(Some(bound @ 1..=MAX_RANK)) = bound else {
        return None;
    };
    let is_upper = matches!(operator, Operator::Eq | Operator::Lt | Operator::LtEq);
    is_upper.then_some((&**rank, bound as usize))
}

/// The call that gives `rank`, if no call of its window looks at the rows after the current one.
fn ranking<'p>(plan: &'p LogicalPlan, rank: &Expr) -> Option<(&'p Window, &'p WindowFunction)> {
    let column = match rank {
        Expr::Cast(cast) => return ranking(plan, &cast.expr),
        Expr::Alias(alias) => return ranking(plan, &alias.expr),
        other => plan.schema().maybe_index_of_column(other.try_as_col()?)?,
    };
    match plan {
        LogicalPlan::Projection(columns) => ranking(&columns.input, &columns.expr[column]),
        LogicalPlan::Window(window) => {
            let calls = window.window_expr.iter().map(ranking_call);
            let calls: Vec<_> = calls.collect::<Option<_>>()?;
            let call = calls[column.checked_sub(window.input.schema().fields().len())?];
            let is_alike = |other: &&WindowFunction| {
                other.params.partition_by == call.params.partition_by
                    && other.params.order_by == call.params.order_by
            };
            calls.iter().all(is_alike).then_some((window, call))
        }
        _ => None,
    }
}

fn ranking_call(expr: &Expr) -> Option<&WindowFunction> {
    match expr {
        Expr::Alias(alias) => ranking_call(&alias.expr),
        Expr::WindowFunction(call) => {
            matches!(call.fun.name(), "row_number" | "rank" | "dense_rank").then_some(&**call)
        }
        _ => None,
    }
}

impl Step for Cut {
    fn name(&self) -> &'static str {
        "FirstRows"
    }

    fn operator(&self, node: &Node, compile: Compile<'_>) -> EngineResult<Arc<dyn Streaming>> {
        let groups = self.groups.iter().map(|key| compile(key, &node.schema));
        Ok(Arc::new(FirstRows {
            groups: groups.collect::<EngineResult<_>>()?,
            order: compile(&self.order.expr, &node.schema)?,
            cut: self.clone(),
        }))
    }
}

struct FirstRows {
    groups: Vec<Physical>,
    order: Physical,
    cut: Cut,
}

/// The least values of each group so far.
#[derive(Default)]
struct Best {
    index: KeyIndex,
    values: Vec<BinaryHeap<i64>>,
    /// For each group, the greatest value that can still pass.
    bounds: Vec<i64>,
    held: usize,
}

impl Best {
    fn offer(&mut self, group: usize, value: i64, cut: &Cut) {
        let values = &mut self.values[group];
        if !cut.counts_ties && values.iter().any(|known| *known == value) {
            return;
        }
        values.push(value);
        if values.len() > cut.count {
            values.pop();
        } else {
            self.held += 1;
        }
        if let Some(worst) = values.peek().filter(|_| values.len() == cut.count) {
            self.bounds[group] = *worst;
        }
    }

    fn bytes(&self) -> usize {
        self.index.bytes() + size_of_val(&self.values[..]) + self.held * size_of::<i64>()
    }
}

impl FirstRows {
    fn thin(&self, batch: &RecordBatch, best: &mut Best) -> EngineResult<RecordBatch> {
        if best.bytes() > MAX_BYTES {
            *best = Best::default();
        }
        let rows = batch.num_rows();
        let groups = best.index.add(&evaluate_all(&self.groups, batch)?, rows);
        best.values.resize(best.index.len(), BinaryHeap::new());
        best.bounds.resize(best.index.len(), i64::MAX);
        let order = &self.cut.order;
        let null = if order.nulls_first {
            i64::MIN
        } else {
            i64::MAX
        };
        let values = ordered_integers(&evaluate(&self.order, batch)?, !order.asc);
        let values = match values.null_count() {
            0 => values.values().clone(),
            _ => values.iter().map(|value| value.unwrap_or(null)).collect(),
        };
        for (&group, &value) in groups.iter().zip(&values) {
            if value < best.bounds[group as usize] {
                best.offer(group as usize, value, &self.cut);
            }
        }
        let may_pass = |row: usize| values[row] <= best.bounds[groups[row] as usize];
        let kept = BooleanArray::from(BooleanBuffer::collect_bool(rows, may_pass));
        kept_rows(batch, &kept)
    }
}

impl Streaming for FirstRows {
    fn name(&self) -> &'static str {
        "FirstRowsExec"
    }

    fn stream(self: Arc<Self>, rows: Stream, _: Task) -> EngineResult<Stream> {
        let mut best = Best::default();
        let thinned = rows.map(move |batch| self.thin(&batch?, &mut best));
        let has_rows = |batch: &RecordBatch| std::future::ready(batch.num_rows() > 0);
        Ok(gathered(thinned.try_filter(has_rows).boxed()))
    }
}

/// Joins small batches. DataFusion's next operator may reserve a MiB for the texts of each, however
/// few they are, and thousands of those would use up a memory limit.
fn gathered(rows: Stream) -> Stream {
    let mut waiting: Vec<RecordBatch> = Vec::new();
    let mut waiting_rows = 0;
    map_to_end(rows, move |batch| {
        let is_end = batch.is_none();
        waiting_rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
        waiting.extend(batch);
        if waiting.is_empty() || waiting_rows < MIN_BATCH_ROWS && !is_end {
            return Ok(None);
        }
        waiting_rows = 0;
        let parts = std::mem::take(&mut waiting);
        Ok(Some(concat_batches(parts[0].schema_ref(), &parts)?))
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int64Array};
    use arrow::datatypes::Int64Type;

    use super::*;
    use crate::runtime::bridge::block_on;

    #[test]
    fn thousands_of_lone_rows_go_on_in_order_and_in_few_batches() {
        let lone = |number: i64| {
            let column: ArrayRef = Arc::new(Int64Array::from(vec![number]));
            Ok(RecordBatch::try_from_iter([("n", column)]).unwrap())
        };
        let rows = futures::stream::iter(0..5000).map(lone).boxed();
        let batches: Vec<RecordBatch> = block_on(gathered(rows).try_collect()).unwrap().unwrap();
        assert_eq!(batches.len(), 3);
        let columns = batches
            .iter()
            .map(|batch| batch.column(0).as_primitive::<Int64Type>());
        assert!(columns.flatten().flatten().eq(0..5000));
    }
}
