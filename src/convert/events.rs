//! One stream of events for the trace formats: process by process, by start, and outer before inner.

use super::ordered::{Ordered, Place, overlap};
use super::perfetto::wire::{put_varint, take_varint};
use super::process::Process;
use super::{AgentIndex, statements};
use crate::cells::{Cell, FastMap, IdSet};
use crate::error::{Error, Result};
use crate::query::{Session, Setup};
use crate::run::Run;
use crate::runtime::Context;
use crate::text::count;
use crate::views::View;

const SOURCES: &str = include_str!("../../sql/convert/events.sql");
/// After the guid.
const COMMON_COLUMNS: usize = 11;
const MAX_COLUMNS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Argument,
    Call,
    Instant,
    Counter,
    Kernel,
    Copy,
    Allocation,
    GraphLaunch,
    Barrier,
}

/// In the order of `Kind`, each with its statement's name and its place among events of equal times.
const KINDS: [(Kind, &str, u8); 9] = [
    (Kind::Argument, "argument", 0),
    (Kind::Call, "call", 0),
    (Kind::Instant, "instant", 1),
    (Kind::Counter, "counter", 2),
    (Kind::Kernel, "kernel", 2),
    (Kind::Copy, "copy", 3),
    (Kind::Allocation, "allocation", 4),
    (Kind::GraphLaunch, "graph_launch", 5),
    (Kind::Barrier, "barrier", 6),
];

/// A text's number, which is the same throughout one conversion.
pub type Name = usize;

#[derive(Default)]
pub struct Names {
    numbers: FastMap<Vec<u8>, Name>,
    texts: Vec<String>,
}

impl Names {
    pub fn number(&mut self, text: &[u8]) -> Name {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.numbers.insert(text.to_vec(), self.texts.len());
            self.texts.push(String::from_utf8_lossy(text).into_owned());
            self.texts.len() - 1
        })
    }

    pub fn text(&self, name: Name) -> &str {
        &self.texts[name]
    }

    pub fn all(&self) -> &[String] {
        &self.texts
    }
}

pub struct Event<'e> {
    pub kind: Kind,
    pub start: i64,
    /// Never before `start`.
    pub end: i64,
    pub name: Name,
    pub category: Name,
    pub tid: Option<i64>,
    /// The absolute index.
    pub agent: Option<i64>,
    pub queue: Option<i64>,
    pub stream: Option<i64>,
    pub stack_id: Option<i64>,
    pub parent_stack_id: Option<i64>,
    /// Whether `stack_id` ties a call to work on a GPU.
    pub is_linked: bool,
    /// A real is here as its bits.
    pub details: &'e [Option<i64>],
    pub detail_names: &'e [Name],
    /// An argument's value.
    pub text: &'e [u8],
}

pub trait Trace {
    /// Comes before each process's events, also if it has none.
    fn process(&mut self, process: Process, names: &mut Names) -> Result<()>;
    /// Arguments and counter values come right before their owner.
    fn event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()>;
}

/// The events of some processes, in order.
struct Filled {
    ordered: Ordered,
    /// The records' own numbering, so that batches can be filled side by side.
    names: Names,
    /// For each kind.
    detail_names: Vec<Vec<String>>,
    /// For each process, the stack ids of its work on GPUs.
    launches: Vec<IdSet>,
}

fn fill(batch: &Run, mut session: Session, sources: &[View], left_out: &[Kind]) -> Result<Filled> {
    let (mut ordered, mut names) = (Ordered::new(batch), Names::default());
    let (mut launches, mut detail_names) = (
        vec![IdSet::default(); batch.partitions.len()],
        vec![Vec::new(); KINDS.len()],
    );
    for (kind, name, family) in KINDS
        .into_iter()
        .filter(|(kind, ..)| !left_out.contains(kind))
    {
        let Some(source) = sources.iter().find(|source| source.name == name) else {
            continue;
        };
        let mut columns = ordered.add(
            &mut session,
            source.select(),
            &mut |_, process, cells, record| {
                encode(kind, &cells[1..], &mut names, record);
                if let (Kind::Kernel | Kind::Copy, Some(stack_id @ 1..)) =
                    (kind, cells[10].integer())
                {
                    launches[process].insert(stack_id);
                }
                let [start, end, owner] =
                    [1, 2, 3].map(|column| cells[column].integer().unwrap_or(0));
                Place {
                    start,
                    end,
                    tie: (family, owner),
                }
            },
        )?;
        detail_names[kind as usize] = columns.split_off(1 + COMMON_COLUMNS);
    }
    Ok(Filled {
        ordered: ordered.sorted(),
        names,
        detail_names,
        launches,
    })
}

pub fn stream(
    run: &Run,
    setup: &Setup,
    agent_index: AgentIndex,
    left_out: &[Kind],
    trace: &mut dyn Trace,
) -> Result<Names> {
    let (sources, mut names) = (statements(SOURCES, run, agent_index)?, Names::default());
    let (progress, mut reversed) = (
        run.context.progress("converting", run.partitions.len()),
        0u64,
    );
    let fill = |batch: &Run, context: &Context| {
        fill(
            batch,
            setup.session_with(batch, context)?,
            &sources,
            left_out,
        )
    };
    overlap(
        run,
        &setup.batches(run)?,
        fill,
        |batch,
         Filled {
             ordered,
             names: own,
             detail_names,
             launches,
         }| {
            let mut renumber = |texts: &[String]| {
                texts
                    .iter()
                    .map(|text| names.number(text.as_bytes()))
                    .collect::<Vec<Name>>()
            };
            let (renumbered, detail_names): (_, Vec<_>) = (
                renumber(own.all()),
                detail_names.iter().map(|texts| renumber(texts)).collect(),
            );
            let mut waiting = batch.partitions.iter().enumerate().peekable();
            let mut announce = |up_to: usize, trace: &mut dyn Trace, names: &mut Names| {
                while let Some((_, partition)) = waiting.next_if(|(position, _)| *position <= up_to)
                {
                    progress.advance(1);
                    trace.process(Process::describe(partition, agent_index)?, names)?;
                }
                Ok::<(), Error>(())
            };
            ordered.drain(|process, record| {
                announce(process, trace, &mut names)?;
                let mut numbers = [None; MAX_COLUMNS];
                let mut event = decode(record, &mut numbers, &detail_names);
                (event.name, event.category) = (renumbered[event.name], renumbered[event.category]);
                if event.start < 0 {
                    let process = batch.partitions[process].label();
                    return Err(Error::refused(format!(
                        "{process} has an event at {} ns, and a trace has no times before 0",
                        event.start
                    )));
                }
                reversed += u64::from(
                    event.end < event.start
                        && ![Kind::Argument, Kind::Counter].contains(&event.kind),
                );
                event.end = event.end.max(event.start);
                event.is_linked = event
                    .stack_id
                    .is_some_and(|id| launches[process].contains(id));
                trace.event(&event, &mut names)
            })?;
            announce(usize::MAX, trace, &mut names)
        },
    )?;
    if reversed > 0 {
        run.context.warn(format!(
            "the trace gives no length to {} whose end lies before the start",
            count(reversed, "event")
        ));
    }
    Ok(names)
}

/// The kind, a bit for each cell that is not null, those cells, and an argument's value.
fn encode(kind: Kind, cells: &[Cell<'_>], names: &mut Names, record: &mut Vec<u8>) {
    let (at, mut present, mut text) = (record.len() + 1, 0u32, &[][..]);
    record.extend_from_slice(&[kind as u8, 0, 0, 0, 0]);
    for (column, cell) in cells.iter().enumerate() {
        let number = match *cell {
            Cell::Text(value) | Cell::Blob(value) if kind == Kind::Argument && column == 4 => {
                text = value;
                names.number(b"") as u64
            }
            Cell::Text(name) | Cell::Blob(name) => names.number(name) as u64,
            other if column == 3 || column == 4 => {
                names.number(other.to_string().as_bytes()) as u64
            }
            Cell::Null => continue,
            Cell::Integer(number) => number as u64,
            Cell::Real(number) => number.to_bits(),
        };
        present |= 1 << column;
        put_varint(record, number);
    }
    record[at..at + 4].copy_from_slice(&present.to_le_bytes());
    record.extend_from_slice(text);
}

fn decode<'e>(
    record: &'e [u8],
    numbers: &'e mut [Option<i64>; MAX_COLUMNS],
    detail_names: &'e [Vec<Name>],
) -> Event<'e> {
    let (kind, mut rest) = (KINDS[usize::from(record[0])].0, &record[5..]);
    let present = u32::from_le_bytes([record[1], record[2], record[3], record[4]]);
    for (column, number) in numbers
        .iter_mut()
        .enumerate()
        .take(32 - present.leading_zeros() as usize)
    {
        *number = (present & 1 << column != 0).then(|| take_varint(&mut rest) as i64);
    }
    let [
        start,
        end,
        _,
        name,
        category,
        tid,
        agent,
        queue,
        stream,
        stack_id,
        parent_stack_id,
        ref details @ ..,
    ] = *numbers;
    let [start, end, name, category] =
        [start, end, name, category].map(|number| number.unwrap_or(0));
    let (name, category, detail_names) =
        (name as Name, category as Name, &detail_names[kind as usize]);
    Event {
        kind,
        start,
        end,
        name,
        category,
        tid,
        agent,
        queue,
        stream,
        stack_id,
        parent_stack_id,
        is_linked: false,
        details,
        detail_names,
        text: rest,
    }
}

/// The coarse category that `rocpd`'s traces give a row's own.
pub fn family(kind: Kind, category: &str) -> String {
    let category = category.to_ascii_lowercase();
    let category = category.trim_start_matches("rocm_");
    match (kind, category.split('_').next().unwrap_or("")) {
        (Kind::Kernel, _) => "kernel_dispatch".to_owned(),
        (Kind::Copy, _) => "memory_copy".to_owned(),
        (Kind::Allocation, _) => "memory_allocation".to_owned(),
        (_, "") => "none".to_owned(),
        (_, "ompt") => "openmp".to_owned(),
        (_, first) if category.contains("_api") => format!("{first}_api"),
        _ => category.to_owned(),
    }
}
