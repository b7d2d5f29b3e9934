//! A join that holds one side, and lets the other stream by in its order.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::common::{DFSchema, DataFusionError, Result as EngineResult};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{Expr, JoinType};
use datafusion::physical_plan::execute_stream;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::filter;
use super::join_output::{Columns, Pairs, UNMATCHED, are_matched};
use super::join_table::{JoinTable, exclude_nulls};
use super::key_index::KeyIndex;
use super::node::{Compile, Node, Step};
use super::pair_ids::UNKNOWN;
use super::streaming::{Physical, Streaming, evaluate, evaluate_all};
use crate::exec::Stop;
use crate::exec::operator::Task;
use crate::exec::source::Stream;
use crate::runtime::cancel;

/// A batch of output is made once there are this many pairs.
const BATCH_PAIRS: usize = 8192;

type Holding = Shared<BoxFuture<'static, Result<Arc<Held>, Arc<DataFusionError>>>>;

/// A join in terms of the side that streams by, which probes, and the side that is held.
#[derive(Debug)]
pub struct JoinChoice {
    /// `Inner`, `Left`, `LeftSemi` or `LeftAnti`, where the probing side is the left.
    pub kind: JoinType,
    /// The probing side's, and the held side's.
    pub keys: Vec<(Expr, Expr)>,
    pub matches_nulls: bool,
    /// That a held row begins early enough, and that it ends late enough.
    pub bounds: Option<[Bound; 2]>,
    /// The other conditions.
    pub filter: Option<Expr>,
}

/// A comparison of an integer of each side.
#[derive(Debug)]
pub struct Bound {
    pub probing: Expr,
    pub held: Expr,
    pub is_strict: bool,
}

impl Step for JoinChoice {
    fn name(&self) -> &'static str {
        self.bounds.as_ref().map_or("ProbeJoin", |_| "SweepJoin")
    }

    fn operator(&self, node: &Node, compile: Compile<'_>) -> EngineResult<Arc<dyn Streaming>> {
        Ok(Arc::new(ProbeJoin::new(self, node, compile)?))
    }
}

/// What is evaluated over the rows of one side.
struct Side {
    keys: Vec<Physical>,
    /// For the condition on a held row's beginning, and for that on its end.
    bounds: Option<[Physical; 2]>,
    matches_nulls: bool,
}

struct ProbeJoin {
    kind: JoinType,
    probing: Side,
    held: Arc<Side>,
    /// For each bound, 1 if it is strict.
    margins: [i64; 2],
    filter: Option<(Physical, Columns)>,
    output: Columns,
    /// All partitions wait for the same one.
    holding: OnceLock<Holding>,
}

struct Held {
    index: KeyIndex,
    /// `None` where only the keys matter.
    rows: Option<(RecordBatch, JoinTable)>,
    _memory: MemoryReservation,
}

impl Held {
    fn batch(&self) -> Option<&RecordBatch> {
        self.rows.as_ref().map(|(batch, _)| batch)
    }
}

impl Side {
    /// Each row's id by `ids_of`, or `UNKNOWN` where a null key keeps it from matching.
    fn ids(
        &self,
        batch: &RecordBatch,
        ids_of: impl FnOnce(&[ArrayRef], usize) -> Vec<u32>,
    ) -> EngineResult<Vec<u32>> {
        let keys = evaluate_all(&self.keys, batch)?;
        let mut ids = ids_of(&keys, batch.num_rows());
        for key in keys.iter().filter(|_| !self.matches_nulls) {
            exclude_nulls(&mut ids, key);
        }
        Ok(ids)
    }

    fn bounds(&self, batch: &RecordBatch) -> EngineResult<Option<[Int64Array; 2]>> {
        let Some([low, high]) = &self.bounds else {
            return Ok(None);
        };
        let integers = |bound| -> EngineResult<Int64Array> {
            Ok(evaluate(bound, batch)?.as_primitive::<Int64Type>().clone())
        };
        Ok(Some([integers(low)?, integers(high)?]))
    }

    /// Reads all partitions of the task's second input.
    async fn hold(self: Arc<Self>, task: Task, keeps_rows: bool) -> EngineResult<Arc<Held>> {
        let memory =
            MemoryConsumer::new("the held side of a join").register(task.context.memory_pool());
        let mut input = execute_stream(Arc::clone(&task.inputs[1]), task.context)?;
        let intervals = self.bounds.iter().len() * JoinTable::BYTES_PER_INTERVAL;
        let mut index = KeyIndex::default();
        let mut ids = Vec::new();
        let mut batches = Vec::new();
        let mut bytes = 0;
        while let Some(batch) = input.try_next().await? {
            if ids.len().max(index.len()) + batch.num_rows() > KeyIndex::MAX_KEYS {
                return Err(Stop::Declined("a join of so many rows".to_owned()).into());
            }
            let found = self.ids(&batch, |keys, rows| index.add(keys, rows))?;
            if keeps_rows {
                bytes += own_bytes(&batch) + found.len() * (JoinTable::BYTES_PER_ROW + intervals);
                ids.extend(found);
                batches.push(batch);
            }
            memory.try_resize(bytes + index.bytes())?;
        }
        let mut rows = None;
        if keeps_rows {
            let batch = concat_batches(&input.schema(), &std::mem::take(&mut batches))?;
            let table = JoinTable::new(ids, index.len(), self.bounds(&batch)?.as_ref());
            rows = Some((batch, table));
        }
        Ok(Arc::new(Held {
            index,
            rows,
            _memory: memory,
        }))
    }
}

/// A batch may be a slice of a much larger one, and its texts may be views of a shared table.
fn own_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(texts) => {
            let buffers = texts.data_buffers().iter().map(|buffer| buffer.len());
            texts.views().inner().len() + texts.total_buffer_bytes_used().min(buffers.sum())
        }
        None => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.columns().iter().map(bytes).sum()
}

impl ProbeJoin {
    fn new(choice: &JoinChoice, node: &Node, compile: Compile<'_>) -> EngineResult<Self> {
        let probing = node.inputs[0].schema();
        let held = node.inputs[1].schema();
        let side = |columns: &DFSchema, keys: Vec<&Expr>, of: fn(&Bound) -> &Expr| {
            let keys = keys.into_iter().map(|key| compile(key, columns));
            let bounds = match &choice.bounds {
                Some([low, high]) => {
                    Some([compile(of(low), columns)?, compile(of(high), columns)?])
                }
                None => None,
            };
            EngineResult::<Side>::Ok(Side {
                keys: keys.collect::<EngineResult<_>>()?,
                bounds,
                matches_nulls: choice.matches_nulls,
            })
        };
        let (probing_keys, held_keys) = choice.keys.iter().map(|(a, b)| (a, b)).unzip();
        let mut filter = None;
        if let Some(condition) = &choice.filter {
            let both = probing.join(held)?;
            let mut fields = Vec::new();
            for column in condition.column_refs() {
                let (table, field) = both.qualified_field_from_column(column)?;
                fields.push((table.cloned(), Arc::clone(field)));
            }
            let read = DFSchema::new_with_metadata(fields, both.metadata().clone())?;
            filter = Some((
                compile(condition, &read)?,
                Columns::new(&read, probing, held)?,
            ));
        }
        let margins = |bounds: &[Bound; 2]| bounds.each_ref().map(|bound| bound.is_strict.into());
        Ok(Self {
            kind: choice.kind,
            probing: side(probing, probing_keys, |bound| &bound.probing)?,
            held: Arc::new(side(held, held_keys, |bound| &bound.held)?),
            margins: choice.bounds.as_ref().map_or([0; 2], margins),
            filter,
            output: Columns::new(&node.schema, probing, held)?,
            holding: OnceLock::new(),
        })
    }

    fn tests_existence(&self) -> bool {
        matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti)
    }

    /// The output for one batch, which may be many times as large.
    fn probe(self: Arc<Self>, batch: RecordBatch, held: Arc<Held>) -> EngineResult<Stream> {
        let mut ids = (self.probing).ids(&batch, |keys, rows| held.index.find(keys, rows))?;
        let has_one_match_at_most = self.filter.is_none()
            && self.probing.bounds.is_none()
            && (held.rows.as_ref()).is_none_or(|(_, table)| table.has_unique_keys());
        if has_one_match_at_most {
            let output = self.probe_for_one(ids, &batch, &held);
            return Ok(futures::stream::iter([output]).boxed());
        }
        let bounds = self.probing.bounds(&batch)?;
        for bound in bounds.iter().flatten() {
            exclude_nulls(&mut ids, bound);
        }
        let mut next = 0;
        let mut cursor = 0;
        let outputs = std::iter::from_fn(move || {
            let first = next;
            let mut pairs = Pairs::default();
            while next < ids.len() && pairs.held.len() < BATCH_PAIRS {
                if ids[next] != UNKNOWN {
                    let times = bounds
                        .as_ref()
                        .map(|ends| ends.each_ref().map(|end| end.value(next)));
                    self.find(ids[next], times, &held, &mut cursor, &mut pairs.held);
                    pairs.probing.resize(pairs.held.len(), next as u32);
                }
                next += 1;
            }
            (first < next).then(|| self.output(first as u32..next as u32, pairs, &batch, &held))
        });
        Ok(futures::stream::iter(outputs).boxed())
    }

    fn probe_for_one(
        &self,
        mut ids: Vec<u32>,
        batch: &RecordBatch,
        held: &Held,
    ) -> EngineResult<RecordBatch> {
        // Without rows, it only matters that an unknown key looks unmatched.
        const { assert!(UNKNOWN == UNMATCHED) };
        if let Some((_, table)) = &held.rows {
            table.to_only_rows(&mut ids);
        }
        let kept = match self.kind {
            JoinType::Left => return self.output.of_each(batch, ids, held.batch()),
            JoinType::LeftAnti => !&are_matched(&ids),
            _ => are_matched(&ids),
        };
        let all = self.output.of_each(batch, ids, held.batch())?;
        filter::kept_rows(&all, &BooleanArray::from(kept))
    }

    /// Adds the held rows that match one probing row, which has `key` and these `bounds`.
    #[inline(always)]
    fn find(
        &self,
        key: u32,
        bounds: Option<[i64; 2]>,
        held: &Held,
        cursor: &mut usize,
        found: &mut Vec<u32>,
    ) {
        match (&held.rows, bounds) {
            (None, _) => found.push(UNMATCHED),
            (Some((_, table)), None) => found.extend(table.rows_of(key)),
            (Some((_, table)), Some([most, least])) => {
                let most = most.checked_sub(self.margins[0]);
                let least = least.checked_add(self.margins[1]);
                let Some((most, least)) = most.zip(least) else {
                    return;
                };
                let before = found.len();
                for row in table.overlapping(key, most, least, cursor) {
                    found.push(row);
                    if self.tests_existence() {
                        break;
                    }
                }
                found[before..].reverse();
            }
        }
    }

    /// `pairs` are all that the probing `rows` have by keys and bounds.
    fn output(
        &self,
        rows: Range<u32>,
        mut pairs: Pairs,
        batch: &RecordBatch,
        held: &Held,
    ) -> EngineResult<RecordBatch> {
        cancel::check().map_err(Stop::from)?;
        if let Some((condition, columns)) = &self.filter {
            let passes = evaluate(condition, &columns.of_pairs(&pairs, batch, held.batch())?)?;
            let tested = pairs.iter().zip(passes.as_boolean());
            let passed = tested.filter_map(|(pair, passes)| passes?.then_some(pair));
            let (probing, held) = passed.unzip();
            pairs = Pairs { probing, held };
        }
        if matches!(self.kind, JoinType::Left | JoinType::LeftAnti) {
            pairs = pairs.with_unmatched(rows, self.kind == JoinType::Left);
        }
        self.output.of_pairs(&pairs, batch, held.batch())
    }
}

impl Streaming for ProbeJoin {
    fn name(&self) -> &'static str {
        match self.probing.bounds {
            Some(_) => "SweepJoinExec",
            None => "ProbeJoinExec",
        }
    }

    fn stream(self: Arc<Self>, rows: Stream, task: Task) -> EngineResult<Stream> {
        let keeps_rows = !self.tests_existence() || self.probing.bounds.is_some();
        let hold = || Arc::clone(&self.held).hold(task, keeps_rows);
        let holding = (self.holding).get_or_init(|| hold().map_err(Arc::new).boxed().shared());
        let holding = holding.clone().map_err(DataFusionError::Shared);
        let joined = holding.map_ok(move |held| {
            let probe = move |batch: EngineResult<RecordBatch>| {
                Arc::clone(&self).probe(batch?, Arc::clone(&held))
            };
            rows.map(probe).try_flatten()
        });
        Ok(joined.try_flatten_stream().boxed())
    }
}
