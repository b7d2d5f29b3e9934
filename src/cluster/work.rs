//! What executors do for us: scan, or write files. Both are file scans to Ballista, which divides only those.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};

use crate::cells::{Kind, repeat_text};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::scan::{OddCells, Reading, Scanner, Task};
use crate::exec::source::{self, Batches, Producer, Stream};
use crate::exec::{PlanResult, Split, Stop};
use crate::merge::parquet::{Part, PartWriter};
use crate::partition::Partition;
use crate::runtime::{Context, Resources, Scope};
use crate::source::Piece;

/// Units, with each of their partitions held once and cut down to the tables that are read.
#[derive(Serialize, Deserialize)]
pub struct Units {
    partitions: BTreeMap<usize, Partition>,
    groups: Vec<Vec<(usize, Piece)>>,
}

impl Units {
    pub fn pack(groups: &[Vec<Split>], tables: &[&str]) -> Self {
        let mut partitions = BTreeMap::new();
        let mut unit = |unit: &Split| {
            partitions
                .entry(unit.position)
                .or_insert_with(|| unit.partition.reduced_to(tables));
            (unit.position, unit.piece.clone())
        };
        let groups = groups
            .iter()
            .map(|units| units.iter().map(&mut unit).collect())
            .collect();
        Self { partitions, groups }
    }

    fn unpack(mut self) -> Vec<Vec<Split>> {
        share_parquet_files(self.partitions.values_mut());
        let partitions: BTreeMap<usize, Arc<Partition>> = self
            .partitions
            .into_iter()
            .map(|(position, partition)| (position, Arc::new(partition)))
            .collect();
        let unit = |(position, piece): (usize, Piece)| Split {
            partition: Arc::clone(&partitions[&position]),
            position,
            piece,
        };
        self.groups
            .into_iter()
            .map(|units| units.into_iter().map(unit).collect())
            .collect()
    }
}

fn share_parquet_files<'p>(partitions: impl Iterator<Item = &'p mut Partition>) {
    crate::source::share_files(partitions.map(|partition| &mut partition.stored));
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// `files` are those of a lake.
    Scan {
        reading: Reading,
        units: Units,
        files: Vec<Task>,
    },
    /// The part comes without its row groups, which are `units`.
    Merge {
        part: Part,
        units: Units,
        folder: PathBuf,
        name: PathBuf,
    },
    #[cfg(feature = "lake")]
    Export(crate::lake::piece::Piece),
}

/// A plan's leaf: one piece of work, as JSON, for each partition.
pub struct Packed {
    pub columns: Vec<(String, Kind)>,
    pub work: Vec<Bytes>,
}

#[derive(Clone, Debug)]
struct Worker {
    schema: SchemaRef,
    /// `None` on the client, which only plans.
    pool: Option<Arc<dyn MemoryPool>>,
}

fn columns_of(schema: &Schema) -> Vec<(String, Kind)> {
    schema
        .fields()
        .iter()
        .map(|field| {
            (
                field.name().clone(),
                crate::exec::executor::kind_of(field.data_type()),
            )
        })
        .collect()
}

impl Packed {
    pub fn new(columns: Vec<(String, Kind)>, work: impl IntoIterator<Item = Work>) -> Result<Self> {
        let pack = |work: Work| {
            serde_json::to_vec(&work).map(Bytes::from).map_err(|cause| {
                Error::refused(format!("the job cannot be sent to a cluster: {cause}"))
            })
        };
        Ok(Self {
            columns,
            work: work.into_iter().map(pack).collect::<Result<_>>()?,
        })
    }

    /// `None` unless the plan is one of our scans.
    pub fn of_scan(plan: &Arc<dyn ExecutionPlan>) -> Option<Result<Self>> {
        let (scanner, groups) = source::parts_of::<Scanner>(plan)?;
        let tables: Vec<&str> = scanner
            .reading
            .steps
            .iter()
            .map(|step| step.base.as_str())
            .collect();
        let work = groups.iter().map(|group| {
            let (mut units, mut files) = (Vec::new(), Vec::new());
            for task in group.iter().filter_map(PartitionedFile::extension::<Task>) {
                if let Task::Split(unit) = task {
                    units.push(unit.clone())
                } else {
                    files.push(task.clone())
                }
            }
            Work::Scan {
                reading: Reading::clone(&scanner.reading),
                units: Units::pack(&[units], &tables),
                files,
            }
        });
        Some(Self::new(columns_of(&plan.schema()), work))
    }

    pub fn of_plan(plan: &Arc<dyn ExecutionPlan>) -> Option<Self> {
        let (worker, groups) = source::parts_of::<Worker>(plan)?;
        let work = groups
            .iter()
            .flat_map(|group| group.iter())
            .filter_map(PartitionedFile::extension::<Bytes>)
            .cloned()
            .collect();
        Some(Self {
            columns: columns_of(&worker.schema),
            work,
        })
    }

    pub fn into_plan(self, pool: Option<Arc<dyn MemoryPool>>) -> Arc<dyn ExecutionPlan> {
        let schema = Arc::new(Schema::new(
            self.columns
                .iter()
                .map(|(name, kind)| Field::new(name, kind.arrow(), true))
                .collect::<Vec<_>>(),
        ));
        let groups = self
            .work
            .into_iter()
            .map(|work| vec![PartitionedFile::new("work", 0).with_extension(work)])
            .collect();
        source::plan(Worker { schema, pool }, groups, None)
    }
}

impl Producer for Worker {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn describe(&self) -> String {
        "packed".to_owned()
    }

    fn for_partition(&self) -> Self {
        self.clone()
    }

    fn produce(&self, file: &PartitionedFile) -> PlanResult<Stream> {
        let (Some(work), Some(pool)) = (file.extension::<Bytes>(), self.pool.clone()) else {
            return Err(Error::internal("packed work reached no executor").into());
        };
        let context = Context::new(&Resources {
            scope: Scope::current(),
            ..Resources::default()
        })
        .with_threads(1);
        let result = match serde_json::from_slice(work).or_bug()? {
            Work::Scan {
                reading,
                units,
                files,
            } => {
                let tasks = units
                    .unpack()
                    .into_iter()
                    .flatten()
                    .map(Task::Split)
                    .chain(files)
                    .collect();
                return Ok(source::stream(scan(
                    Scanner::new(reading, pool, OddCells::default()),
                    tasks,
                )));
            }
            Work::Merge {
                part,
                units,
                folder,
                name,
            } => {
                // A task that is tried again must not meet the file of its first attempt.
                let path = part
                    .path
                    .with_extension(format!("{:08x}.parquet", fastrand::u32(..)));
                let parts = vec![Part {
                    path,
                    row_groups: units.unpack(),
                    ..part
                }];
                serde_json::to_string(&context.write(parts, visible(&folder)?, &name)?.pop())
            }
            #[cfg(feature = "lake")]
            Work::Export(mut piece) => {
                visible(&piece.folder)?;
                share_parquet_files(piece.partitions.iter_mut().map(Arc::make_mut));
                let written = piece.write(&context)?;
                serde_json::to_string(&(written, context.warnings()))
            }
        };
        let batch = RecordBatch::try_new(self.schema(), vec![repeat_text(&result.or_bug()?, 1)])
            .or_bug()?;
        Ok(source::stream(Box::new(std::iter::once(Ok(batch)))))
    }
}

fn visible(folder: &Path) -> Result<&Path> {
    if folder.is_dir() {
        Ok(folder)
    } else {
        Err(Error::output(folder, "is not there"))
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
