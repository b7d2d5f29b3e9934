//! Puts the rows of several statements in order of process, start, and end from the latest, in bounded memory.

use std::collections::HashMap;

use crate::cells::{Cell, Chunk, Kind, Sink};
use crate::error::Result;
use crate::query::Session;
use crate::run::Run;
use crate::runtime::{Context, parallel};
use crate::store::sorter::Sorter;

/// Where a row goes within its process. Rows that tie stay in the order in which they were added.
#[derive(Default)]
pub struct Place {
    pub start: i64,
    pub end: i64,
    pub tie: (u8, i64),
}

/// Gets the column names, a row's process and its cells, and appends the row's record.
pub type Encode<'e> = &'e mut dyn FnMut(&[String], usize, &[Cell<'_>], &mut Vec<u8>) -> Place;

/// Each holds some tens of megabytes while it waits its turn.
const MAX_WORKERS: usize = 4;

/// Fills on several threads, and drains on this one in the order of the tasks.
pub fn overlap<T: Sync, R: Send>(
    run: &Run,
    tasks: &[T],
    fill: impl Fn(&T, &Context) -> Result<R> + Sync,
    drain: impl FnMut(&T, R) -> Result<()>,
) -> Result<()> {
    let workers = run.context.threads.min(MAX_WORKERS).min(tasks.len()).max(1);
    let context = run.context.with_threads(run.context.threads / workers);
    parallel::ahead(workers, workers, tasks, |task| fill(task, &context), drain)
}

pub struct Ordered {
    positions: HashMap<Vec<u8>, u32>,
    sorter: Sorter,
    added: u64,
    /// False for each attempt at a statement that the engine started over.
    is_live: Vec<bool>,
}

struct Adding<'a> {
    ordered: &'a mut Ordered,
    encode: Encode<'a>,
    names: Vec<String>,
}

impl Ordered {
    pub fn new(run: &Run) -> Self {
        let positions = run
            .partitions
            .iter()
            .map(|partition| partition.guid().as_bytes().to_vec())
            .zip(0..)
            .collect();
        Self {
            positions,
            sorter: Sorter::default(),
            added: 0,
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
        let mut adding = Adding {
            ordered: self,
            encode,
            names: Vec::new(),
        };
        session.stream(sql, &mut adding).map(|()| adding.names)
    }

    /// Does the sorting now, so that the thread that drains need not.
    pub fn sorted(mut self) -> Self {
        self.sorter.sort();
        self
    }

    /// Visits each record with the position of its process.
    pub fn drain(self, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        self.sorter.drain(|record| match record {
            [attempt, a, b, c, d, rest @ ..] if self.is_live[usize::from(*attempt)] => {
                visit(u32::from_be_bytes([*a, *b, *c, *d]) as usize, rest)
            }
            _ => Ok(()),
        })
    }
}

fn ascending(number: i64) -> [u8; 8] {
    (number as u64 ^ 1 << 63).to_be_bytes()
}

impl Sink for Adding<'_> {
    fn begin(&mut self, names: &[String], _: &[Kind]) -> Result<()> {
        self.names = names.to_vec();
        self.ordered.is_live.push(true);
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        let Ordered {
            positions,
            sorter,
            added,
            is_live,
        } = &mut *self.ordered;
        let (mut key, mut record, mut last) = (Vec::new(), Vec::new(), (Cell::Null, 0));
        chunk.each_row(|_, cells| {
            if let Cell::Text(guid) = cells[0]
                && cells[0] != last.0
            {
                last = (cells[0], positions.get(guid).copied().unwrap_or(0));
            }
            record.clear();
            record.push(is_live.len() as u8 - 1);
            record.extend_from_slice(&last.1.to_be_bytes());
            let Place { start, end, tie } =
                (self.encode)(&self.names, last.1 as usize, cells, &mut record);
            *added += 1;
            key.clear();
            for part in [
                &record[1..5],
                &ascending(start),
                &ascending(!end),
                &[tie.0],
                &ascending(tie.1),
                &added.to_be_bytes()[2..],
            ] {
                key.extend_from_slice(part);
            }
            sorter.push(&key, &record)
        })
    }

    fn restart(&mut self) -> Result<bool> {
        self.ordered
            .is_live
            .last_mut()
            .into_iter()
            .for_each(|is_live| *is_live = false);
        Ok(true)
    }
}
