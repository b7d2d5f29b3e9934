//! The leaves of a plan as they travel: one line of JSON for the work of each partition.
//!
//! Ballista divides only file scans among its tasks, and would run any other leaf whole in each.
//! So the client swaps each leaf for a file scan whose "files" are these lines. The scheduler never
//! reads them, and an executor turns its own line back into a leaf.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::memory_pool::MemoryPool;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::batch::kind_of;
use crate::exec::operator::{self, Plan};
use crate::exec::scan::{OddCells, Reading, Scanner, Task};
use crate::exec::source::{self, Batches, Producer, Stream};
use crate::exec::{PlanResult, Split, Stop};
#[cfg(feature = "lake")]
use crate::lake::piece::{Export, Piece as LakePiece};
use crate::merge::{Part, TableScan};
use crate::partition::Partition;
use crate::runtime::Scope;
#[cfg(feature = "lake")]
use crate::runtime::{Context, Resources};
use crate::source::{Piece, share_files};

/// Splits, with each of their partitions held once and cut down to the tables that are read.
#[derive(Serialize, Deserialize)]
struct PackedSplits {
    partitions: BTreeMap<usize, Partition>,
    pieces: Vec<(usize, Piece)>,
}

impl PackedSplits {
    fn new(splits: &[Split], tables: &[&str]) -> Self {
        let mut partitions = BTreeMap::new();
        let mut pieces = Vec::new();
        for Split {
            partition,
            position,
            piece,
        } in splits
        {
            partitions
                .entry(*position)
                .or_insert_with(|| partition.reduced_to(tables));
            pieces.push((*position, piece.clone()));
        }
        Self { partitions, pieces }
    }

    fn unpack(mut self) -> Vec<Split> {
        share_files(
            self.partitions
                .values_mut()
                .map(|partition| &mut partition.stored),
        );
        let shared = |(position, partition)| (position, Arc::new(partition));
        let partitions: BTreeMap<usize, _> = self.partitions.into_iter().map(shared).collect();
        let split = |(position, piece)| Split {
            partition: Arc::clone(&partitions[&position]),
            position,
            piece,
        };
        self.pieces.into_iter().map(split).collect()
    }
}

/// A partition of a query's scan.
#[derive(Serialize, Deserialize)]
struct QueryWork {
    reading: Reading,
    splits: PackedSplits,
    /// Those of a lake.
    files: Vec<Task>,
}

/// Which leaf the lines stand for.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Leaf {
    /// Each line is a [`QueryWork`].
    Query,
    /// Each line is a part's number with its splits.
    Table {
        base: String,
        columns: Vec<ColumnRequest>,
    },
    /// Each line is a piece of a lake's table.
    #[cfg(feature = "lake")]
    Export,
}

/// What all partitions of a leaf have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    leaf: Leaf,
    columns: Vec<(String, Kind)>,
}

pub struct Packed {
    pub header: Header,
    pub lines: Vec<Bytes>,
}

fn pack<W: Serialize>(work: impl Iterator<Item = W>) -> Result<Vec<Bytes>> {
    let refusal = |cause| Error::refused(format!("the job cannot be sent to a cluster: {cause}"));
    work.map(|work| serde_json::to_vec(&work).map(Bytes::from).map_err(refusal))
        .collect()
}

fn unpack<W: DeserializeOwned>(lines: &[Bytes]) -> Result<Vec<W>> {
    lines
        .iter()
        .map(|line| serde_json::from_slice(line).or_bug())
        .collect()
}

impl Packed {
    /// `None` unless the node is one of our leaves.
    pub fn of_leaf(plan: &Plan) -> Result<Option<Self>> {
        let packed = |leaf, lines| {
            let schema = plan.schema();
            let fields = schema.fields().iter();
            let columns = fields.map(|field| (field.name().clone(), kind_of(field.data_type())));
            Ok(Some(Self {
                header: Header {
                    leaf,
                    columns: columns.collect(),
                },
                lines,
            }))
        };
        if let Some((scanner, groups)) = source::parts_of::<Scanner>(plan) {
            let work = groups
                .iter()
                .map(|group| query_work(&scanner.reading, group.files()));
            return packed(Leaf::Query, pack(work)?);
        }
        if let Some(TableScan {
            base,
            columns,
            parts,
        }) = operator::downcast(plan)
        {
            let work = parts
                .iter()
                .map(|part| (part.number, PackedSplits::new(&part.splits, &[base])));
            return packed(
                Leaf::Table {
                    base: base.clone(),
                    columns: columns.clone(),
                },
                pack(work)?,
            );
        }
        #[cfg(feature = "lake")]
        if let Some(Export { pieces, .. }) = operator::downcast(plan) {
            return packed(Leaf::Export, pack(pieces.iter())?);
        }
        Ok(None)
    }

    /// The file scan that stands for the leaf on its way.
    pub fn into_file_scan(self) -> Plan {
        self.file_scan(None)
    }

    /// Undoes [`Self::into_file_scan`], with the partitions that Ballista has left in it.
    pub fn of_file_scan(plan: &Plan) -> Option<Self> {
        let (carrier, groups) = source::parts_of::<Carrier>(plan)?;
        let files = groups.iter().flat_map(|group| group.iter());
        let lines = files
            .filter_map(PartitionedFile::extension::<Bytes>)
            .cloned()
            .collect();
        Some(Self {
            header: carrier.header.clone(),
            lines,
        })
    }

    /// The leaf again, on an executor.
    pub fn into_leaf(self, pool: Arc<dyn MemoryPool>) -> Result<Plan> {
        match self.header.leaf {
            Leaf::Query => Ok(self.file_scan(Some((pool, Scope::current())))),
            Leaf::Table { base, columns } => {
                let part = |(number, splits): (usize, PackedSplits)| {
                    Arc::new(Part {
                        number,
                        splits: splits.unpack(),
                    })
                };
                let parts = unpack(&self.lines)?.into_iter().map(part).collect();
                Ok(operator::plan(
                    TableScan {
                        base,
                        columns,
                        parts,
                    },
                    Vec::new(),
                ))
            }
            #[cfg(feature = "lake")]
            Leaf::Export => {
                let mut pieces: Vec<LakePiece> = unpack(&self.lines)?;
                let partitions = pieces.iter_mut().flat_map(|piece| &mut piece.partitions);
                share_files(partitions.map(|partition| &mut Arc::make_mut(partition).stored));
                let resources = Resources {
                    threads: Some(1),
                    scope: Scope::current(),
                    ..Resources::default()
                };
                let context = Context::new(&resources);
                Ok(operator::plan(Export { pieces, context }, Vec::new()))
            }
        }
    }

    fn file_scan(self, executor: Option<(Arc<dyn MemoryPool>, Scope)>) -> Plan {
        let group = |line| vec![PartitionedFile::new("work", 0).with_extension(line)];
        let groups = self.lines.into_iter().map(group).collect();
        source::plan(
            Carrier {
                header: self.header,
                executor,
            },
            groups,
            None,
        )
    }
}

fn query_work(reading: &Reading, files: &[PartitionedFile]) -> QueryWork {
    let mut splits = Vec::new();
    let mut lake_files = Vec::new();
    for task in files.iter().filter_map(PartitionedFile::extension::<Task>) {
        match task {
            Task::Split(split) => splits.push(split.clone()),
            file => lake_files.push(file.clone()),
        }
    }
    let tables: Vec<&str> = reading
        .steps
        .iter()
        .map(|step| step.base.as_str())
        .collect();
    QueryWork {
        reading: reading.clone(),
        splits: PackedSplits::new(&splits, &tables),
        files: lake_files,
    }
}

/// The file source of a packed leaf. It also runs a query's scan, whose work stays packed until a
/// task starts on it: a join sends all partitions of its small side with every task.
#[derive(Clone, Debug)]
struct Carrier {
    header: Header,
    /// `None` on the client and the scheduler, which only plan.
    executor: Option<(Arc<dyn MemoryPool>, Scope)>,
}

impl Producer for Carrier {
    fn schema(&self) -> SchemaRef {
        let field = |(name, kind): &(String, Kind)| Field::new(name, kind.arrow(), true);
        Arc::new(Schema::new(
            self.header.columns.iter().map(field).collect::<Vec<_>>(),
        ))
    }

    fn describe(&self) -> String {
        "packed".to_owned()
    }

    fn for_partition(&self) -> Self {
        self.clone()
    }

    fn produce(&self, file: &PartitionedFile) -> PlanResult<Stream> {
        let (Some(line), Some((pool, scope))) = (file.extension::<Bytes>(), self.executor.clone())
        else {
            return Err(Error::internal("packed work reached no executor").into());
        };
        let QueryWork {
            reading,
            splits,
            files,
        } = serde_json::from_slice(line).or_bug()?;
        let tasks = splits
            .unpack()
            .into_iter()
            .map(Task::Split)
            .chain(files)
            .collect();
        let mut batches = scan(Scanner::new(reading, pool, OddCells::default()), tasks);
        let in_scope = std::iter::from_fn(move || scope.enter(|| batches.next()));
        Ok(source::stream(Box::new(in_scope)))
    }
}

fn scan(scanner: Scanner, tasks: Vec<Task>) -> Batches {
    let odd_cells = scanner.odd_cells.clone();
    let batches = tasks.into_iter().flat_map(move |task| {
        scanner
            .run(&task)
            .unwrap_or_else(|stop| Box::new(std::iter::once(Err(stop))))
    });
    // A task has no way to warn, and such cells must not be cast in silence.
    let decline = || {
        Err(Stop::Declined(
            "cells of another storage class than their column's".to_owned(),
        ))
    };
    Box::new(batches.map(move |batch| {
        if odd_cells.is_empty() {
            batch
        } else {
            decline()
        }
    }))
}
