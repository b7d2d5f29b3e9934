//! An OTF2 archive, whose system tree has hosts, their processes, and the agents that those use.

mod buffer;
mod definitions;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use buffer::{Buffer, EVENT_CHUNK, Fields, UNDEFINED};
use definitions::{Definitions, Domain, Role, TYPE_STRING, TYPE_UINT64};

use super::events::{self, Event, Kind, Name, Names, Trace};
use super::lanes::Lanes;
use super::process::{Process, shown};
use super::{Bundle, Settings};
use crate::cells::FastMap;
use crate::error::{Error, ErrorContext, Result};
use crate::package::overwrite::check_file;
use crate::partition::is_marker_category;
use crate::query::Setup;
use crate::run::Run;
use crate::store::staged::files_under;
use crate::time::Span;

const TIMESTAMP: u8 = 5;
const ATTRIBUTES: u8 = 6;
const ENTER: u8 = 12;
const LEAVE: u8 = 13;
const KEPT_DETAILS: [&str; 5] = [
    "graph_exec_id",
    "graph_node_id",
    "kernel_dispatch_count",
    "hip_event_handle",
    "source_queue_id",
];

pub fn write(run: &Run, setup: &Setup, settings: &Settings, bundle: &mut Bundle<'_>) -> Result<()> {
    let target = bundle.target("_results");
    refuse_to_replace(&target)?;
    check_file(&bundle.target("_results.def"), &run.files)?;
    let mut writer = Writer {
        folder: bundle.add("_results"),
        target,
        ..Writer::default()
    };
    std::fs::create_dir(&writer.folder).writing(&writer.target)?;
    let names = events::stream(
        run,
        setup,
        settings.agent_index,
        &[Kind::Argument, Kind::Counter],
        &mut writer,
    )?;
    writer.end_process().writing(&writer.target)?;
    let span = writer.span.unwrap_or(Span { start: 0, end: 0 });
    let anchor = writer
        .definitions
        .write(bundle.add("_results.def"), &names, span)
        .writing(&writer.target)?;
    let mut file = bundle.create("_results.otf2")?;
    file.write_all(&anchor)
        .and_then(|()| file.flush())
        .writing(&writer.target)
}

fn refuse_to_replace(folder: &Path) -> Result<()> {
    let is_ours = |file: &PathBuf| {
        let name = file.to_string_lossy();
        [".evt", ".def"].iter().any(|ending| {
            name.strip_suffix(ending)
                .is_some_and(|id| id.parse::<u64>().is_ok())
        })
    };
    match files_under(folder) {
        Ok(files) if files.iter().all(is_ours) => Ok(()),
        Err(_) if !folder.exists() => Ok(()),
        _ => Err(Error::output(
            folder,
            "is not the folder of an OTF2 archive, so it is not replaced; choose another output name",
        )),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Calls,
    Compute,
    Copy,
    Allocate,
    Free,
    OtherMemory,
    Graphs,
    Barriers,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    activity: Activity,
    tid: Option<i64>,
    agent: Option<i64>,
    queue: Option<i64>,
}

struct Location {
    name: Name,
    is_thread: bool,
    group: u64,
    buffer: Buffer,
    /// The end and the region of each open slice, outermost first.
    open: Vec<(i64, u64)>,
    fields: Fields,
}

impl Location {
    fn record(
        &mut self,
        time: i64,
        attributes: Option<&Fields>,
        kind: u8,
        region: u64,
    ) -> io::Result<()> {
        self.fields.0.clear();
        self.fields.byte(TIMESTAMP).raw(&time.to_le_bytes());
        attributes.map(|attributes| self.fields.record(ATTRIBUTES, attributes));
        self.buffer.push(self.fields.byte(kind).number(region))?;
        self.buffer.events += 1;
        Ok(())
    }

    fn leave_until(&mut self, time: i64) -> io::Result<()> {
        while let Some((end, region)) = self.open.pop_if(|(end, _)| *end <= time) {
            self.record(end, None, LEAVE, region)?;
        }
        Ok(())
    }
}

struct Current {
    process: Process,
    node: u64,
    group: u64,
    agent_groups: HashMap<Option<i64>, u64>,
    /// For each lane, a position in `locations`.
    rows: FastMap<Row, (Lanes, Vec<usize>)>,
    locations: Vec<Location>,
}

/// Its id, its coarse category, and where its events go.
type Region = (u64, Name, Activity);

#[derive(Default)]
struct Writer {
    folder: PathBuf,
    target: PathBuf,
    definitions: Definitions,
    root: Option<u64>,
    hosts: HashMap<String, u64>,
    current: Option<Current>,
    locations: u64,
    /// By kind, name and category: `None` for what is left out.
    regions: FastMap<(u8, Name, Name), Option<Region>>,
    attributes: FastMap<Name, Option<u64>>,
    span: Option<Span>,
}

/// The region's name, where it is not the event's, its role, and where it goes. Of instants, only markers are kept.
fn classify(kind: Kind, name: &str, category: &str) -> Option<(Option<String>, Role, Activity)> {
    let memory = match category {
        "VIRTUAL" => "MEMORY_VMEM",
        "SCRATCH" => "SCRATCH_MEMORY",
        _ => "MEMORY",
    };
    Some(match (kind, name) {
        (Kind::Instant, _) if !is_marker_category(category) => return None,
        (Kind::Kernel, _) => (None, Role::Function, Activity::Compute),
        (Kind::Copy, _) => (None, Role::DataTransfer, Activity::Copy),
        (Kind::Allocation, "ALLOC") => (
            Some(format!("{memory}_ALLOCATE")),
            Role::Allocate,
            Activity::Allocate,
        ),
        (Kind::Allocation, "FREE") => (
            Some(format!("{memory}_FREE")),
            Role::Deallocate,
            Activity::Free,
        ),
        (Kind::Allocation, _) => (
            Some(format!("{category}_MEMORY_NONE")),
            Role::Function,
            Activity::OtherMemory,
        ),
        (Kind::GraphLaunch, _) => (Some(format!("[{name}]")), Role::Function, Activity::Graphs),
        (Kind::Barrier, _) => (None, Role::Function, Activity::Barriers),
        _ => (None, Role::Function, Activity::Calls),
    })
}

impl Row {
    fn of(activity: Activity, event: &Event<'_>) -> Self {
        let has_queue = [Activity::Compute, Activity::Barriers].contains(&activity);
        let has_agent = has_queue || [Activity::Copy, Activity::Allocate].contains(&activity);
        Self {
            activity,
            tid: event.tid,
            agent: event.agent.filter(|_| has_agent),
            queue: event.queue.filter(|_| has_queue),
        }
    }

    fn name(self, process: &Process, lane: usize) -> String {
        let (agent, queue) = (process.agent(self.agent), shown(self.queue));
        let agent = format!("{} {}-{}", agent.kind, agent.word, agent.index);
        let activity = match self.activity {
            Activity::Calls => String::new(),
            Activity::Compute => format!(", Compute on {agent}, Queue {queue}"),
            Activity::Copy => format!(", Copy to {agent}"),
            Activity::Allocate => format!(", Memory Allocate at {agent}"),
            Activity::Free => ", Memory Deallocate (Free)".to_owned(),
            Activity::OtherMemory => ", Memory Operation UNK".to_owned(),
            Activity::Graphs => ", HIP Graph Launch".to_owned(),
            Activity::Barriers => format!(", HIP Event on {agent}, Queue {queue}"),
        };
        format!(
            "Thread {}{activity}{}",
            shown(self.tid),
            if lane == 0 {
                String::new()
            } else {
                format!(" (overlap {lane})")
            }
        )
    }
}

impl Writer {
    fn add_location(&mut self, row: Row, lane: usize, names: &mut Names) -> Result<()> {
        let Some(current) = &mut self.current else {
            return Ok(());
        };
        let mut name = |text: String| names.number(text.as_bytes());
        let group = match row.agent {
            None => current.group,
            index => *current.agent_groups.entry(index).or_insert_with(|| {
                let agent = current.process.agent(index);
                let node = self.definitions.node(
                    name(format!("Node {}", shown(index))),
                    name(format!("AMD {}", agent.kind)),
                    current.node,
                    Domain::Accelerator,
                );
                self.definitions.group(
                    name(format!("{} (rank {})", agent.name, current.process.rank)),
                    node,
                    Some(current.group),
                )
            }),
        };
        let path = |ending: &str| self.folder.join(format!("{}.{ending}", self.locations));
        Buffer::new(path("def"), EVENT_CHUNK)
            .finish()
            .writing(&self.target)?;
        let (is_thread, buffer) = (
            [Activity::Calls, Activity::Graphs].contains(&row.activity),
            Buffer::new(path("evt"), EVENT_CHUNK),
        );
        current
            .rows
            .entry(row)
            .or_default()
            .1
            .push(current.locations.len());
        current.locations.push(Location {
            name: name(row.name(&current.process, lane)),
            is_thread,
            group,
            buffer,
            open: Vec::new(),
            fields: Fields::default(),
        });
        self.locations += 1;
        Ok(())
    }

    fn end_process(&mut self) -> io::Result<()> {
        for mut location in self
            .current
            .take()
            .into_iter()
            .flat_map(|current| current.locations)
        {
            location.leave_until(i64::MAX)?;
            self.definitions.location(
                location.name,
                location.is_thread,
                location.buffer.events,
                location.group,
            );
            location.buffer.finish()?;
        }
        Ok(())
    }

    /// Attribute 0 is the category.
    fn attributes_of(&mut self, event: &Event<'_>, family: Name, names: &Names) -> Fields {
        let (mut list, mut count) = (Fields(Vec::with_capacity(32)), 1);
        list.numbers(&[1, 0])
            .byte(TYPE_STRING)
            .number(family as u64);
        for (&name, value) in event.detail_names.iter().zip(event.details) {
            let define = || {
                KEPT_DETAILS
                    .contains(&names.text(name))
                    .then(|| self.definitions.attribute(name, TYPE_UINT64))
            };
            if let (Some(attribute), Some(value)) =
                (*self.attributes.entry(name).or_insert_with(define), value)
            {
                list.number(attribute)
                    .byte(TYPE_UINT64)
                    .number(*value as u64);
                count += 1;
            }
        }
        list.0[1] = count;
        list
    }
}

impl Trace for Writer {
    fn process(&mut self, process: Process, names: &mut Names) -> Result<()> {
        self.end_process().writing(&self.target)?;
        let (definitions, mut name) = (&mut self.definitions, |text: &str| {
            names.number(text.as_bytes())
        });
        let root = *self.root.get_or_insert_with(|| {
            definitions.attribute(name("category"), TYPE_STRING);
            definitions.node(name("job"), name("machine"), UNDEFINED, Domain::Machine)
        });
        let host = *self
            .hosts
            .entry(process.hostname.clone())
            .or_insert_with(|| {
                definitions.node(
                    name(&process.hostname),
                    name("host"),
                    root,
                    Domain::SharedMemory,
                )
            });
        let node = definitions.node(
            name(&process.label()),
            name("process"),
            host,
            Domain::SharedMemory,
        );
        let group = definitions.group(name(&process.label()), node, None);
        // Readers want every process to have a location, so the main thread gets one even without events.
        let main = Row {
            activity: Activity::Calls,
            tid: process.pid,
            agent: None,
            queue: None,
        };
        self.current = Some(Current {
            process,
            node,
            group,
            agent_groups: HashMap::new(),
            rows: FastMap::default(),
            locations: Vec::new(),
        });
        self.add_location(main, 0, names)
    }

    fn event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()> {
        let known = *self
            .regions
            .entry((event.kind as u8, event.name, event.category))
            .or_insert_with(|| {
                let (name, role, activity) = classify(
                    event.kind,
                    names.text(event.name),
                    names.text(event.category),
                )?;
                let name = name.map_or(event.name, |name| names.number(name.as_bytes()));
                let family =
                    names.number(events::family(event.kind, names.text(event.category)).as_bytes());
                Some((
                    self.definitions.region(name, event.category, role),
                    family,
                    activity,
                ))
            });
        let (Some((region, family, activity)), Some(current)) = (known, &mut self.current) else {
            return Ok(());
        };
        let row = Row::of(activity, event);
        let (lanes, locations) = current.rows.entry(row).or_default();
        let lane = lanes.place(event.start, event.end, activity == Activity::Calls);
        let (position, is_new) = locations
            .get(lane)
            .map_or((current.locations.len(), true), |known| (*known, false));
        if is_new {
            self.add_location(row, lane, names)?;
        }
        self.span = Span::covering([
            self.span,
            Some(Span {
                start: event.start,
                end: event.end,
            }),
        ]);
        let attributes = self.attributes_of(event, family, names);
        let Some(location) = self
            .current
            .as_mut()
            .map(|current| &mut current.locations[position])
        else {
            return Ok(());
        };
        location
            .leave_until(event.start)
            .and_then(|()| location.record(event.start, Some(&attributes), ENTER, region))
            .writing(&self.target)?;
        location.open.push((event.end, region));
        Ok(())
    }
}
