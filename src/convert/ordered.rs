//! Puts the rows of several statements in one order, in bounded memory.
//!
//! The order is by process, then by start, then by end from the latest, so an outer slice comes
//! before those within it. The caller encodes each row as a record, and the spilling sorter orders
//! those by a key whose bytes compare as the numbers do.

use std::collections::HashMap;

use crate::cells::{Cell, Chunk, Kind, Sink};
use crate::error::Result;
use crate::query::Session;
use crate::run::Run;
use crate::runtime::{Context, parallel};
use crate::store::sorter::Sorter;

/// Each holds some tens of megabytes while it waits its turn.
const MAX_WORKERS: usize = 4;

/// Where a row goes within its process. Rows that tie stay in the order in which they were added.
#[derive(Default)]
pub struct SortKey {
    pub start: i64,
    pub end: i64,
    pub precedence: u8,
    pub owner: i64,
}

impl SortKey {
    fn write(&self, process: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(&process.to_be_bytes());
        out.extend_from_slice(&ascending(self.start));
        out.extend_from_slice(&ascending(!self.end));
        out.push(self.precedence);
        out.extend_from_slice(&ascending(self.owner));
    }
}

/// With the sign bit flipped, negative numbers come first.
fn ascending(number: i64) -> [u8; 8] {
    (number as u64 ^ 1 << 63).to_be_bytes()
}

/// Gets the column names, a row's process and its cells, and appends the row's record.
/// `None` leaves the row out.
pub type Encode<'e> =
    &'e mut dyn FnMut(&[String], usize, &[Cell<'_>], &mut Vec<u8>) -> Option<SortKey>;

/// Runs `sort` on several threads, and `drain` on this one in the order of the tasks.
pub fn sort_ahead<T: Sync, R: Send>(
    run: &Run,
    tasks: &[T],
    sort: impl Fn(&T, &Context) -> Result<R> + Sync,
    drain: impl FnMut(&T, R) -> Result<()>,
) -> Result<()> {
    let workers = run.context.threads.min(MAX_WORKERS).min(tasks.len()).max(1);
    let context = run.context.with_threads(run.context.threads / workers);
    parallel::ahead(workers, workers, tasks, |task| sort(task, &context), drain)
}

pub struct Ordered {
    /// Each process's position in the run, by its guid.
    positions: HashMap<Vec<u8>, u32>,
    /// Each record starts with its attempt, in one byte, and its process, in four.
    sorter: Sorter,
    /// For each attempt at a statement, false if the engine gave it up and started over.
    is_live: Vec<bool>,
}

impl Ordered {
    pub fn new(run: &Run) -> Self {
        let guids = run
            .partitions
            .iter()
            .map(|partition| partition.guid().as_bytes().to_vec());
        Self {
            positions: guids.zip(0..).collect(),
            sorter: Sorter::default(),
            is_live: Vec::new(),
        }
    }

    /// The statement's first column is the guid. Returns the names of all.
    pub fn add(
        &mut self,
        session: &mut Session,
        sql: &str,
        encode: Encode<'_>,
    ) -> Result<Vec<String>> {
        let mut sink = SortingSink {
            ordered: self,
            encode,
            names: Vec::new(),
        };
        session.stream(sql, &mut sink)?;
        Ok(sink.names)
    }

    /// Does the sorting now, so that the thread that drains need not.
    pub fn sort(&mut self) -> Result<()> {
        self.sorter.finish()
    }

    /// Visits each record with the position of its process.
    pub fn drain(self, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        self.sorter
            .drain(|stored| match stored.split_first_chunk::<5>() {
                Some((&[attempt, process @ ..], record)) if self.is_live[usize::from(attempt)] => {
                    visit(u32::from_be_bytes(process) as usize, record)
                }
                _ => Ok(()),
            })
    }
}

struct SortingSink<'a> {
    ordered: &'a mut Ordered,
    encode: Encode<'a>,
    names: Vec<String>,
}

impl Sink for SortingSink<'_> {
    fn begin(&mut self, names: &[String], _: &[Kind]) -> Result<()> {
        self.names = names.to_vec();
        self.ordered.is_live.push(true);
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        let ordered = &mut *self.ordered;
        let attempt = ordered.is_live.len() as u8 - 1;
        let mut key = Vec::new();
        let mut record = Vec::new();
        let mut last_guid = Cell::Null;
        let mut process = 0u32;
        chunk.each_row(|_, cells| {
            if let Cell::Text(guid) = cells[0]
                && cells[0] != last_guid
            {
                last_guid = cells[0];
                process = ordered.positions.get(guid).copied().unwrap_or(0);
            }
            record.clear();
            record.push(attempt);
            record.extend_from_slice(&process.to_be_bytes());
            let encoded = (self.encode)(&self.names, process as usize, cells, &mut record);
            let Some(sort_key) = encoded else {
                return Ok(());
            };
            key.clear();
            sort_key.write(process, &mut key);
            ordered.sorter.push(&key, &record)
        })
    }

    fn can_always_restart(&self) -> bool {
        true
    }

    fn restart(&mut self) -> Result<bool> {
        if let Some(is_live) = self.ordered.is_live.last_mut() {
            *is_live = false;
        }
        Ok(true)
    }
}
