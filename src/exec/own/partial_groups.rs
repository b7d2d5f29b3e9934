//! Each thread's own aggregation by names, which groups on views rather than on texts.
//!
//! It stands in for DataFusion's partial aggregation, and runs the same accumulators. It holds
//! little: once its groups take some MiB, it hands their states on and starts afresh.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::{StreamExt, TryStreamExt};

use super::key_index::KeyIndex;
use super::streaming::{Physical, Streaming, StreamingExec, batch_of, evaluate_all};
use crate::exec::operator::{Plan, Task};
use crate::exec::source::Stream;

const MAX_BYTES: usize = 8 << 20;
/// With fewer rows than this for each group, grouping here saves the next operator too little.
const MIN_ROWS_PER_GROUP: f64 = 1.25;

struct PartialGroups {
    keys: Vec<Physical>,
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    schema: SchemaRef,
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
pub fn replace(node: &Plan) -> Option<Plan> {
    let partial = node.downcast_ref::<AggregateExec>()?;
    let keys = partial.group_expr().input_exprs();
    let schema = node.schema();
    let types = || {
        schema.fields()[..keys.len()]
            .iter()
            .map(|key| key.data_type())
    };
    let aggregates = partial.aggr_expr();
    let is_suited = *partial.mode() == AggregateMode::Partial
        && *partial.input_order_mode() == InputOrderMode::Linear
        && partial.group_expr().is_single()
        && partial.limit_options().is_none()
        && partial.filter_expr().iter().all(Option::is_none)
        && types().all(KeyIndex::supports)
        && types().any(|of| *of == DataType::Utf8View)
        && (aggregates.iter())
            .all(|each| each.groups_accumulator_supported() && each.order_bys().is_empty());
    if !is_suited {
        return None;
    }
    let operator = Arc::new(PartialGroups {
        keys,
        aggregates: aggregates.to_vec(),
        schema,
    });
    let inputs = vec![Arc::clone(partial.input())];
    let properties = Arc::clone(node.properties());
    Some(StreamingExec::with_properties(operator, inputs, properties))
}

impl PartialGroups {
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

    fn states(&self, groups: &mut Groups) -> EngineResult<Option<RecordBatch>> {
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
            columns.extend(accumulator.state(EmitTo::All)?);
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
            return self.states(groups);
        };
        if groups.passes_rows_on {
            let mut columns = evaluate_all(&self.keys, &batch)?;
            for (aggregate, accumulator) in self.aggregates.iter().zip(&groups.accumulators) {
                let arguments = evaluate_all(&aggregate.expressions(), &batch)?;
                columns.extend(accumulator.convert_to_state(&arguments, None)?);
            }
            return batch_of(&self.schema, columns, batch.num_rows()).map(Some);
        }
        self.add(&batch, groups)?;
        let accumulated: usize = groups.accumulators.iter().map(|each| each.size()).sum();
        if groups.index.bytes() + accumulated > MAX_BYTES {
            return self.states(groups);
        }
        Ok(None)
    }
}

impl Streaming for PartialGroups {
    fn name(&self) -> &'static str {
        "PartialGroupsExec"
    }

    fn stream(self: Arc<Self>, rows: Stream, _: Task) -> EngineResult<Stream> {
        let mut groups = self.start()?;
        let end = futures::stream::iter([Ok(None)]);
        let step = move |batch| std::future::ready(self.step(batch, &mut groups));
        Ok(rows.map_ok(Some).chain(end).try_filter_map(step).boxed())
    }
}
