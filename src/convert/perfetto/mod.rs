//! A Perfetto trace with one process for each rank, streamed to one file or to several that each open alone.

mod gauges;
mod packets;
pub mod wire;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use gauges::Gauges;
use packets::{Note, Packets, Slice, Track};

use super::events::{self, Event, Kind, Name, Names, Trace};
use super::lanes::Lanes;
use super::process::{Process, shown};
use super::{Bundle, Settings};
use crate::cells::FastMap;
use crate::error::{ErrorContext, Result};
use crate::query::Setup;
use crate::run::Run;
use crate::text::bytes;

const BROWSER_LIMIT: usize = 500_000_000;
/// Above any pid that Linux gives.
const FIRST_SPARE_ID: u64 = 5_000_000;
const LABELS: [&str; 8] = [
    "kind",
    "corr_id",
    "ancestor_id",
    "tid",
    "agent",
    "queue",
    "stream_id",
    "dst_agent",
];

pub fn write(run: &Run, setup: &Setup, settings: &Settings, bundle: &mut Bundle<'_>) -> Result<()> {
    let mut writer = Writer {
        settings,
        bundle,
        part: None,
        parts: 0,
        largest: 0,
        packets: Packets::default(),
        ids: HashSet::new(),
        current: None,
        notes: Vec::new(),
        labels: [0; 8],
        families: FastMap::default(),
    };
    writer.begin_part()?;
    let left_out: &[Kind] = if settings.annotates_arguments {
        &[]
    } else {
        &[Kind::Argument]
    };
    events::stream(run, setup, settings.agent_index, left_out, &mut writer)?;
    writer.end_process();
    writer.end_part()?;
    if writer.largest > BROWSER_LIMIT {
        run.context.warn(format!(
            "a trace of {} may be too much for a browser; use --split-size 300M, --ranks or a window",
            bytes(writer.largest as u64)
        ));
    }
    let stale = writer.bundle.target(&part_ending(writer.parts + 1));
    if settings.split_bytes.is_some() && stale.exists() {
        run.context.warn(format!(
            "{} and any later parts are left from an earlier conversion",
            stale.display()
        ));
    }
    Ok(())
}

fn part_ending(number: usize) -> String {
    format!("_results_{number:03}.pftrace")
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    Thread(Option<i64>),
    Stream(Option<i64>),
    Queue {
        agent: Option<i64>,
        queue: Option<i64>,
    },
    Copies {
        agent: Option<i64>,
        tid: Option<i64>,
    },
}

struct Current {
    process: Process,
    pid: u64,
    track: u64,
    /// Each row's name, and a track for each of its lanes.
    rows: FastMap<Row, (String, Lanes, Vec<u64>)>,
    agents: FastMap<Option<i64>, Name>,
    gauges: Gauges,
}

struct Writer<'w, 'b> {
    settings: &'w Settings,
    bundle: &'w mut Bundle<'b>,
    part: Option<(BufWriter<File>, PathBuf, usize)>,
    parts: usize,
    largest: usize,
    packets: Packets,
    /// The pids and tids given out. Perfetto takes equal ones for the same process or thread.
    ids: HashSet<u64>,
    current: Option<Current>,
    notes: Vec<(Name, Note)>,
    labels: [Name; LABELS.len()],
    families: FastMap<(u8, Name), Name>,
}

/// The real id where it is still free.
fn claim(ids: &mut HashSet<u64>, real: Option<i64>) -> u64 {
    let real = real
        .map(|id| id as u64)
        .filter(|id| (1..FIRST_SPARE_ID).contains(id) && !ids.contains(id));
    let id = real.unwrap_or(FIRST_SPARE_ID + ids.len() as u64);
    ids.insert(id);
    id
}

impl Current {
    fn name_of(&self, row: Row) -> String {
        let earlier = |is_alike: &dyn Fn(&Row) -> bool| {
            self.rows.keys().filter(|other| is_alike(other)).count()
        };
        let thread = |tid: Option<i64>| {
            if tid == self.process.pid {
                self.process.program().to_owned()
            } else {
                format!(
                    "THREAD {}",
                    1 + earlier(
                        &|other| matches!(other, Row::Thread(tid) if *tid != self.process.pid)
                    )
                )
            }
        };
        match row {
            Row::Thread(tid) => thread(tid),
            Row::Stream(stream) => format!("STREAM [{}]", shown(stream)),
            Row::Queue { agent: own, .. } => {
                let (agent, number) = (
                    self.process.agent(own),
                    earlier(&|other| matches!(other, Row::Queue { agent, .. } if *agent == own)),
                );
                format!(
                    "COMPUTE {} [{}] QUEUE [{number}] {}",
                    agent.word, agent.index, agent.kind
                )
            }
            Row::Copies { agent: own, .. } => {
                let (agent, number) = (
                    self.process.agent(own),
                    earlier(&|other| matches!(other, Row::Copies { agent, .. } if *agent == own)),
                );
                format!(
                    "COPY to AGENT [{}] THREAD [{number}] ({})",
                    agent.index, agent.kind
                )
            }
        }
    }

    fn track_for(
        &mut self,
        row: Row,
        event: &Event<'_>,
        ids: &mut HashSet<u64>,
        packets: &mut Packets,
    ) -> u64 {
        let name = if self.rows.contains_key(&row) {
            String::new()
        } else {
            self.name_of(row)
        };
        let (name, lanes, tracks) = self
            .rows
            .entry(row)
            .or_insert_with(|| (name, Lanes::default(), Vec::new()));
        let lane = lanes.place(event.start, event.end, matches!(row, Row::Thread(_)));
        if lane == tracks.len() {
            let track = match row {
                Row::Thread(tid) if lane == 0 => Track::Thread {
                    pid: self.pid,
                    tid: if tid == self.process.pid {
                        self.pid
                    } else {
                        claim(ids, tid)
                    },
                    name: name.clone(),
                },
                _ => Track::Slices(name.clone()),
            };
            tracks.push(packets.add_track(Some(self.track), track));
        }
        tracks[lane]
    }
}

impl Writer<'_, '_> {
    fn begin_part(&mut self) -> Result<()> {
        self.parts += 1;
        let ending = if self.settings.split_bytes.is_some() {
            part_ending(self.parts)
        } else {
            "_results.pftrace".to_owned()
        };
        self.part = Some((self.bundle.create(&ending)?, self.bundle.target(&ending), 0));
        self.packets.begin_part();
        Ok(())
    }

    /// Returns the size of the part so far.
    fn flush(&mut self) -> Result<usize> {
        let Some((file, name, size)) = &mut self.part else {
            return Ok(0);
        };
        file.write_all(&self.packets.out.0).writing(name)?;
        *size += self.packets.out.0.len();
        self.packets.out.0.clear();
        Ok(*size)
    }

    fn end_part(&mut self) -> Result<()> {
        self.largest = self.largest.max(self.flush()?);
        self.part
            .take()
            .map_or(Ok(()), |(mut file, name, _)| file.flush().writing(name))
    }

    fn end_process(&mut self) {
        self.current
            .take()
            .into_iter()
            .for_each(|current| current.gauges.finish(&mut self.packets));
    }

    fn annotate(&mut self, event: &Event<'_>, names: &mut Names) {
        let (
            Some(current),
            [
                kind,
                corr_id,
                ancestor_id,
                tid,
                agent,
                queue,
                stream_id,
                dst_agent,
            ],
        ) = (&mut self.current, self.labels)
        else {
            return;
        };
        self.notes.push((kind, Note::Name(event.category)));
        let numbers = [
            (corr_id, event.stack_id),
            (ancestor_id, event.parent_stack_id.filter(|id| *id != 0)),
            (tid, event.agent.and(event.tid)),
            (queue, event.queue),
            (stream_id, event.stream),
        ];
        if event.agent.is_some() {
            let label = *current.agents.entry(event.agent).or_insert_with(|| {
                let agent = current.process.agent(event.agent);
                names.number(format!("{}-{}", agent.word, agent.index).as_bytes())
            });
            self.notes.push((
                if event.kind == Kind::Copy {
                    dst_agent
                } else {
                    agent
                },
                Note::Name(label),
            ));
        }
        let details = event
            .detail_names
            .iter()
            .copied()
            .zip(event.details.iter().copied());
        self.notes.extend(
            numbers
                .into_iter()
                .chain(details)
                .filter_map(|(name, number)| Some((name, Note::Integer(number?)))),
        );
    }

    fn slice(&mut self, event: &Event<'_>, names: &mut Names) {
        self.annotate(event, names);
        let Some(current) = &mut self.current else {
            return;
        };
        let row = match (event.kind, self.settings.groups_by_queue) {
            (Kind::Kernel | Kind::Barrier, true) => Row::Queue {
                agent: event.agent,
                queue: event.queue,
            },
            (Kind::Copy, true) => Row::Copies {
                agent: event.agent,
                tid: event.tid,
            },
            (Kind::Kernel | Kind::Barrier | Kind::Copy, false) => Row::Stream(event.stream),
            _ => Row::Thread(event.tid),
        };
        let category = *self
            .families
            .entry((event.kind as u8, event.category))
            .or_insert_with(|| {
                names.number(events::family(event.kind, names.text(event.category)).as_bytes())
            });
        let slice = Slice {
            track: current.track_for(row, event, &mut self.ids, &mut self.packets),
            start: event.start,
            end: (event.kind != Kind::Instant).then_some(event.end),
            name: event.name,
            category,
            flow: event
                .stack_id
                .filter(|_| event.is_linked)
                .map(|id| xxhash_rust::xxh3::xxh3_64_with_seed(&id.to_le_bytes(), current.track)),
            notes: &self.notes,
        };
        self.packets.slice(&slice, names);
        self.notes.clear();
    }
}

impl Trace for Writer<'_, '_> {
    fn process(&mut self, process: Process, names: &mut Names) -> Result<()> {
        self.end_process();
        self.labels = LABELS.map(|label| names.number(label.as_bytes()));
        let pid = claim(&mut self.ids, process.pid);
        let track = self.packets.add_track(
            None,
            Track::Process {
                pid,
                name: process.label(),
                command: process.command.clone(),
                hostname: process.hostname.clone(),
            },
        );
        self.packets.declare(track);
        self.current = Some(Current {
            process,
            pid,
            track,
            rows: FastMap::default(),
            agents: FastMap::default(),
            gauges: Gauges::default(),
        });
        Ok(())
    }

    fn event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()> {
        // Room is left for the event, with all that it may have to declare.
        let size = self.flush()?;
        if self
            .settings
            .split_bytes
            .is_some_and(|limit| size + (limit / 8).min(64 << 10) > limit)
        {
            self.end_part()?;
            self.begin_part()?;
        }
        if let (Kind::Copy | Kind::Counter | Kind::Allocation, Some(current)) =
            (event.kind, &mut self.current)
        {
            current.gauges.add(
                event,
                &current.process,
                current.track,
                names,
                &mut self.packets,
            );
        }
        match event.kind {
            Kind::Argument => self.notes.push((
                event.name,
                Note::Text(String::from_utf8_lossy(event.text).into_owned()),
            )),
            Kind::Counter if self.settings.annotates_counters => {
                self.notes.extend(
                    event.details[0]
                        .map(|bits| (event.name, Note::Real(f64::from_bits(bits as u64)))),
                );
            }
            Kind::Counter | Kind::Allocation => {}
            _ => self.slice(event, names),
        }
        Ok(())
    }
}
