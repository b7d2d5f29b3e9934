//! Feeds a trace writer all events of a run: process by process, by start, outer before inner.
//!
//! 1. The run is cut into batches of whole processes.
//! 2. Workers select each batch's events, one statement for each kind, and sort them.
//! 3. This thread hands the batches to the writer in order, while the workers go on.

use std::sync::Arc;

use super::event::{EventKind, Names, TraceWriter};
use super::ordered::{Ordered, SortKey, sort_ahead};
use super::process::Process;
use super::record::{self, Numbers, column};
use super::settings::AgentIndex;
use super::statements;
use crate::cells::{Cell, IdSet};
use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::query::{Session, Setup};
use crate::run::Run;
use crate::runtime::Context;
use crate::text::count;
use crate::views::View;

const STATEMENTS: &str = include_str!("../../sql/convert/events.sql");
/// The columns of a statement that come before those of its record.
const LEADING_COLUMNS: usize = 2;
const EVENT_ID: usize = 1;
/// The events of so many rows, over all tables, mostly fit the sorter's memory.
const BATCH_ROWS: u64 = 1 << 20;

/// Returns the texts that the events refer to.
pub fn write_events(
    run: &Run,
    setup: &Setup,
    agent_index: AgentIndex,
    left_out: &[EventKind],
    writer: &mut dyn TraceWriter,
) -> Result<Names> {
    let statements = statements::load(STATEMENTS, run, agent_index)?;
    let progress = run.context.progress("converting", run.partitions.len());
    let mut feed = Feed {
        writer,
        agent_index,
        names: Names::default(),
        reversed: 0,
    };
    feed.writer.begin(&mut feed.names)?;
    let sort = |batch: &Run, context: &Context| {
        let session = setup.session_with(batch, context)?;
        SortedEvents::select(batch, session, &statements, left_out)
    };
    sort_ahead(
        run,
        &setup.batches_of(run, BATCH_ROWS)?,
        sort,
        |batch, events| {
            feed.write_batch(batch, events)?;
            progress.advance(batch.partitions.len() as u64);
            Ok(())
        },
    )?;
    feed.warn(&run.context);
    Ok(feed.names)
}

/// The events of one batch.
struct SortedEvents {
    records: Ordered,
    /// The records' own numbering, so that batches can be selected side by side.
    names: Names,
    /// For each kind.
    detail_names: Vec<Vec<String>>,
    /// For each process, the stack ids of its work on GPUs.
    launches: Vec<IdSet>,
    /// For each process, the events that are frames or readings.
    sampled: Vec<IdSet>,
}

impl SortedEvents {
    fn select(
        batch: &Run,
        mut session: Session,
        statements: &[View],
        left_out: &[EventKind],
    ) -> Result<Self> {
        let mut events = Self {
            records: Ordered::new(batch),
            names: Names::default(),
            detail_names: vec![Vec::new(); EventKind::ALL.len()],
            launches: vec![IdSet::default(); batch.partitions.len()],
            sampled: vec![IdSet::default(); batch.partitions.len()],
        };
        let is_sampled = has_sampled_tracks(&mut session, statements)?;
        for kind in EventKind::ALL {
            let statement = statements.iter().find(|view| view.name == kind.statement());
            if let Some(statement) = statement
                && !left_out.contains(&kind)
                && (is_sampled || !kind.is_sampled())
            {
                events.add(kind, statement, &mut session)?;
            }
        }
        events.records.sort()?;
        Ok(events)
    }

    fn add(&mut self, kind: EventKind, statement: &View, session: &mut Session) -> Result<()> {
        let is_gpu_work = matches!(kind, EventKind::Kernel | EventKind::Copy);
        let mut encode = |_: &[String], process: usize, row: &[Cell<'_>], out: &mut Vec<u8>| {
            if let Some(event) = row[EVENT_ID].integer() {
                if kind.is_sampled() {
                    self.sampled[process].insert(event);
                } else if self.sampled[process].contains(event) {
                    return None;
                }
            }
            let cells = &row[LEADING_COLUMNS..];
            record::encode(kind, cells, &mut self.names, out);
            if is_gpu_work && let Some(stack_id @ 1..) = cells[column::STACK_ID].integer() {
                self.launches[process].insert(stack_id);
            }
            Some(SortKey {
                start: cells[column::START].integer().unwrap_or(0),
                end: cells[column::END].integer().unwrap_or(0),
                precedence: kind.precedence(),
                owner: cells[column::OWNER].integer().unwrap_or(0),
            })
        };
        let mut columns = self.records.add(session, statement.select(), &mut encode)?;
        let details = columns.split_off(LEADING_COLUMNS + column::FIRST_DETAIL);
        self.detail_names[kind as usize] = details;
        Ok(())
    }
}

/// Frames and readings take joins over large tables, which most captures can do without.
fn has_sampled_tracks(session: &mut Session, statements: &[View]) -> Result<bool> {
    match statements.iter().find(|view| view.name == "sampled_tracks") {
        Some(tracks) => Ok(!session.answer(tracks.select())?.rows.is_empty()),
        None => Ok(false),
    }
}

struct Feed<'w> {
    writer: &'w mut dyn TraceWriter,
    agent_index: AgentIndex,
    names: Names,
    /// How many events end before they start.
    reversed: u64,
}

impl Feed<'_> {
    fn write_batch(&mut self, batch: &Run, events: SortedEvents) -> Result<()> {
        let renumbered = self.names.intern_all(events.names.all());
        let mut detail_names = Vec::new();
        for texts in &events.detail_names {
            detail_names.push(self.names.intern_all(texts));
        }
        let mut begun = 0;
        events.records.drain(|process, record| {
            if process >= begun {
                self.begin_processes(&batch.partitions[begun..=process])?;
                begun = process + 1;
            }
            let mut numbers = Numbers::default();
            let mut event = record::decode(record, &mut numbers, &detail_names)?;
            if event.start < 0 {
                return Err(Error::refused(format!(
                    "{} has an event at {} ns, and a trace has no times before 0",
                    batch.partitions[process].label(),
                    event.start
                )));
            }
            if event.end < event.start {
                event.end = event.start;
                self.reversed += u64::from(!event.kind.is_annotation());
            }
            event.name = renumbered[event.name];
            event.category = renumbered[event.category];
            let launches = &events.launches[process];
            event.is_linked = event.stack_id.is_some_and(|id| launches.contains(id));
            self.writer.write_event(&event, &mut self.names)
        })?;
        self.begin_processes(&batch.partitions[begun..])
    }

    fn begin_processes(&mut self, partitions: &[Arc<Partition>]) -> Result<()> {
        for partition in partitions {
            let process = Process::describe(partition, self.agent_index)?;
            self.writer.begin_process(process, &mut self.names)?;
        }
        Ok(())
    }

    fn warn(&self, context: &Context) {
        if self.reversed > 0 {
            let events = count(self.reversed, "event");
            context.warn(format!(
                "the trace gives no length to {events} whose end lies before the start"
            ));
        }
    }
}
