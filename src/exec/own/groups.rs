//! Aggregation that groups on views rather than on texts, and on small integers without hashing.
//!
//! It runs DataFusion's accumulators. As each thread's partial aggregation it holds little: once
//! its groups take some MiB, it hands their states on and starts afresh. It cannot spill, so it is
//! a whole aggregation only where memory has no limit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::{StreamExt, TryStreamExt};

use super::key_index::KeyIndex;
use super::streaming::{
    Physical, Streaming, StreamingExec, batch_of, evaluate_all, in_batches, map_to_end,
};
use crate::exec::Stop;
use crate::exec::operator::{Plan, Task};
use crate::exec::source::Stream;

const MAX_BYTES: usize = 8 << 20;
/// Large states, as of `group_concat`, are handed on sooner. That costs nothing, where growing them
/// copies them into fresh memory.
const MAX_BYTES_OF_FEW_GROUPS: usize = 1 << 20;
const LARGE_STATE_BYTES: usize = 64 << 10;
/// With fewer rows than this for each group, grouping here saves the next operator too little.
const MIN_ROWS_PER_GROUP: f64 = 1.25;

struct Grouping {
    keys: Vec<Physical>,
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    schema: SchemaRef,
    /// Whether it gives results, and not states.
    is_whole: bool,
}

struct Groups {
    index: KeyIndex,
    /// For each key, its values in the new groups of each batch.
    keys: Vec<Vec<ArrayRef>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: usize,
    /// Set once grouping has proved useless.
    passes_rows_on: bool,
}

/// For a plan that has passed the physical optimiser.
pub fn replace(node: &Plan, may_hold_all: bool) -> Option<Plan> {
    let theirs = node.downcast_ref::<AggregateExec>()?;
    let keys = theirs.group_expr().input_exprs();
    let schema = node.schema();
    let types = || {
        schema.fields()[..keys.len()]
            .iter()
            .map(|key| key.data_type())
    };
    let aggregates = theirs.aggr_expr();
    let is_whole = *theirs.mode() == AggregateMode::Single;
    let is_suited = (*theirs.mode() == AggregateMode::Partial || is_whole && may_hold_all)
        && *theirs.input_order_mode() == InputOrderMode::Linear
        && theirs.group_expr().is_single()
        && theirs.limit_options().is_none()
        && theirs.filter_expr().iter().all(Option::is_none)
        && types().all(KeyIndex::supports)
        && !keys.is_empty()
        && (aggregates.iter())
            .all(|each| each.groups_accumulator_supported() && each.order_bys().is_empty());
    if !is_suited {
        return None;
    }
    let operator = Arc::new(Grouping {
        keys,
        aggregates: aggregates.to_vec(),
        schema,
        is_whole,
    });
    Some(StreamingExec::in_place_of(node, operator))
}

impl Grouping {
    fn start(&self) -> EngineResult<Groups> {
        let accumulators = self
            .aggregates
            .iter()
            .map(|each| each.create_groups_accumulator());
        Ok(Groups {
            index: KeyIndex::default(),
            keys: vec![Vec::new(); self.keys.len()],
            accumulators: accumulators.collect::<EngineResult<_>>()?,
            rows: 0,
            passes_rows_on: false,
        })
    }

    fn add(&self, batch: &RecordBatch, groups: &mut Groups) -> EngineResult<()> {
        let keys = evaluate_all(&self.keys, batch)?;
        let mut known = groups.index.len() as u32;
        let ids = groups.index.add(&keys, batch.num_rows());
        if known as usize != groups.index.len() {
            let is_new = |(_, id): &(u32, &u32)| {
                let is_new = **id == known;
                known += u32::from(is_new);
                is_new
            };
            let firsts = (0..).zip(&ids).filter(is_new).map(|(row, _)| row);
            let firsts = UInt32Array::from(firsts.collect::<Vec<u32>>());
            for (parts, key) in groups.keys.iter_mut().zip(&keys) {
                let values = take(key, &firsts, None)?;
                // A view would keep its whole page alive.
                let copied = values.as_string_view_opt().map(|texts| texts.gc());
                parts.push(copied.map_or(values, |texts| Arc::new(texts)));
            }
        }
        let ids: Vec<usize> = ids.into_iter().map(|id| id as usize).collect();
        for (aggregate, accumulator) in self.aggregates.iter().zip(&mut groups.accumulators) {
            let arguments = evaluate_all(&aggregate.expressions(), batch)?;
            accumulator.update_batch(&arguments, &ids, None, groups.index.len())?;
        }
        groups.rows += ids.len();
        Ok(())
    }

    fn hand_on(&self, groups: &mut Groups) -> EngineResult<Option<RecordBatch>> {
        let mut full = std::mem::replace(groups, self.start()?);
        let count = full.index.len();
        if count == 0 {
            return Ok(None);
        }
        groups.passes_rows_on = (full.rows as f64) < MIN_ROWS_PER_GROUP * count as f64;
        let mut columns = Vec::new();
        for parts in &full.keys {
            columns.push(concat(
                &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            )?);
        }
        for accumulator in &mut full.accumulators {
            if self.is_whole {
                columns.push(accumulator.evaluate(EmitTo::All)?);
            } else {
                columns.extend(accumulator.state(EmitTo::All)?);
            }
        }
        batch_of(&self.schema, columns, count).map(Some)
    }

    /// `None` is the end of the input.
    fn step(
        &self,
        batch: Option<RecordBatch>,
        groups: &mut Groups,
    ) -> EngineResult<Option<RecordBatch>> {
        let Some(batch) = batch else {
            return self.hand_on(groups);
        };
        if groups.passes_rows_on {
            let mut columns = evaluate_all(&self.keys, &batch)?;
            for (aggregate, accumulator) in self.aggregates.iter().zip(&groups.accumulators) {
                let arguments = evaluate_all(&aggregate.expressions(), &batch)?;
                columns.extend(accumulator.convert_to_state(&arguments, None)?);
            }
            return batch_of(&self.schema, columns, batch.num_rows()).map(Some);
        }
        if groups.index.len() + batch.num_rows() > KeyIndex::MAX_KEYS {
            return Err(Stop::Declined("so many groups".to_owned()).into());
        }
        self.add(&batch, groups)?;
        if self.is_whole {
            return Ok(None);
        }
        let accumulated: usize = groups.accumulators.iter().map(|each| each.size()).sum();
        let has_large_states =
            accumulated > MAX_BYTES_OF_FEW_GROUPS.max(LARGE_STATE_BYTES * groups.index.len());
        if has_large_states || groups.index.bytes() + accumulated > MAX_BYTES {
            return self.hand_on(groups);
        }
        Ok(None)
    }
}

impl Streaming for Grouping {
    fn name(&self) -> &'static str {
        if self.is_whole {
            "GroupsExec"
        } else {
            "PartialGroupsExec"
        }
    }

    fn stream(self: Arc<Self>, rows: Stream, _: Task) -> EngineResult<Stream> {
        let mut groups = self.start()?;
        let output = map_to_end(rows, move |batch| self.step(batch, &mut groups));
        let sliced = |all| futures::stream::iter(in_batches(all).map(Ok));
        Ok(output.map_ok(sliced).try_flatten().boxed())
    }
}
