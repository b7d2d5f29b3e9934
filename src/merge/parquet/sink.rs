//! Writes each partition of its input as one Parquet file, and reports what that holds.
//!
//! A task needs nothing but its input and a folder, so it runs as well on a cluster's executor.

use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::exec::operator::{Batches, Operator, Plan, Task};
use crate::exec::{Remote, reports, split};
use crate::merge::rows::Rows;
use crate::merge::scan;
use crate::parquet::{Encoding, Listing, TableWriter};
use crate::partition::EventTimes;
use crate::store::disk;
use crate::text::{path_segment, printable};
use crate::time::Span;

/// Where all files of a merge go.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub folder: PathBuf,
    /// What errors call the output.
    pub name: PathBuf,
    /// What each file's name starts with.
    pub stem: String,
    /// Whether a task may run twice, as on a cluster. It must then not meet its earlier file.
    pub may_retry: bool,
}

impl Destination {
    pub fn new(folder: &Path, name: &Path, remote: Option<&dyn Remote>) -> Self {
        Self {
            folder: folder.to_owned(),
            name: name.to_owned(),
            stem: "part".to_owned(),
            may_retry: remote.is_some(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ParquetSink {
    pub base: String,
    pub destination: Destination,
}

#[derive(Serialize, Deserialize)]
pub struct WrittenFile {
    pub base: String,
    pub listing: Listing,
    /// One for each split, in the file's order.
    pub tallies: Vec<Tally>,
}

/// What a split turned out to hold.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// The position of its process in the run.
    pub process: usize,
    pub rows: u64,
    pub span: Option<Span>,
}

impl Operator for ParquetSink {
    fn name(&self) -> &'static str {
        "ParquetSinkExec"
    }

    fn describe(&self) -> String {
        let table = printable(&self.base);
        format!("table={table}, encoded: the output is Parquet, with a file for each partition")
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        reports::schema()
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let (scan, part) = scan::input_of(&task)?;
        let Destination { folder, name, .. } = &self.destination;
        disk::require_folder(folder)?;
        let encoding = Encoding::new(&scan.columns)?;
        let mut file = TableWriter::create(folder, &self.path(part.number), name, &encoding)?;

        let mut tallies = Vec::new();
        let mut times = Vec::new();
        for split in &part.splits {
            tallies.push(Tally {
                process: split.position,
                rows: 0,
                span: None,
            });
            times.push(EventTimes::new(
                &split.partition,
                split.table(&self.base)?,
                &scan.columns,
            )?);
        }
        let mut tally = |Rows { split, chunk }| {
            let span = times[split].as_ref().and_then(|times| times.span(&chunk));
            let tally: &mut Tally = &mut tallies[split];
            tally.rows += chunk.rows() as u64;
            tally.span = Span::covering([tally.span, span]);
            chunk
        };

        let mut input = scan::rows_of(&task)?.peekable();
        let mut group_end = 0;
        for group in split::groups(part.splits.clone()) {
            group_end += group.len();
            let is_later =
                |rows: &Result<Rows>| rows.as_ref().is_ok_and(|rows| rows.split >= group_end);
            let rows = std::iter::from_fn(|| input.next_if(|rows| !is_later(rows)));
            file.append(encoding.encode(rows.map(|rows| rows.map(&mut tally)))?)?;
            // A cancelled merge removes its folder, which is how a cluster's task learns of that.
            disk::require_folder(folder)?;
        }
        let listing = file.finish()?;
        reports::report(&WrittenFile {
            base: self.base.clone(),
            listing,
            tallies,
        })
    }
}

impl ParquetSink {
    fn path(&self, number: usize) -> PathBuf {
        let mut stem = format!("{}-{number:05}", self.destination.stem);
        if self.destination.may_retry {
            stem = format!("{stem}.{:08x}", fastrand::u32(..));
        }
        Path::new(&path_segment(&self.base)).join(format!("{stem}.parquet"))
    }
}
