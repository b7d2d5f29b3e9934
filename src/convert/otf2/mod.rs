//! An OTF2 archive: an anchor file, global definitions, and a folder with each location's events.
//!
//! No crate writes OTF2, so the format is encoded here. Events stream into the locations of one
//! process at a time, and only the definitions stay in memory.

mod activity;
mod buffer;
mod definitions;
mod location;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::activity::{Activity, Timeline};
use self::buffer::Fields;
use self::definitions::{Definitions, TYPE_STRING, TYPE_UINT64};
use self::location::Location;
use self::tree::{ProcessNode, SystemTree};
use super::bundle::Bundle;
use super::event::{Event, EventKind, Name, Names, TraceWriter};
use super::lanes::Lanes;
use super::process::Process;
use super::settings::Settings;
use super::stream::write_events;
use crate::cells::FastMap;
use crate::error::{Error, ErrorContext, Result};
use crate::package::overwrite::check_file;
use crate::query::Setup;
use crate::run::Run;
use crate::store::staged::files_under;
use crate::time::Span;

const LEFT_OUT: &[EventKind] = &[EventKind::Argument, EventKind::Counter, EventKind::Reading];
/// The details that become attributes.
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
        target: target.clone(),
        ..Writer::default()
    };
    std::fs::create_dir(&writer.folder).writing(&target)?;
    let names = write_events(run, setup, settings.agent_index, LEFT_OUT, &mut writer)?;
    writer.end_process().writing(&target)?;
    let span = writer.span.unwrap_or(Span { start: 0, end: 0 });
    let path = bundle.add("_results.def");
    let anchor = writer
        .definitions
        .write(path, &names, span)
        .writing(&target)?;
    let mut file = bundle.create("_results.otf2")?;
    file.write_all(&anchor).writing(&target)?;
    file.flush().writing(&target)
}

fn refuse_to_replace(folder: &Path) -> Result<()> {
    let is_of_location = |file: &PathBuf| {
        let name = file.to_string_lossy();
        let id = name.strip_suffix(".evt").or(name.strip_suffix(".def"));
        id.is_some_and(|id| id.parse::<u64>().is_ok())
    };
    match files_under(folder) {
        Ok(files) if files.iter().all(is_of_location) => Ok(()),
        Err(_) if !folder.exists() => Ok(()),
        _ => Err(Error::output(
            folder,
            "is not the folder of an OTF2 archive, so it is not replaced; \
             choose another output name",
        )),
    }
}

/// The process whose events are being written.
struct OpenProcess {
    node: ProcessNode,
    timelines: FastMap<Timeline, TimelineLocations>,
    locations: Vec<Location>,
}

#[derive(Default)]
struct TimelineLocations {
    lanes: Lanes,
    /// For each lane, a position among the process's locations.
    positions: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Region {
    id: u64,
    coarse_category: Name,
    activity: Activity,
}

#[derive(Default)]
struct Writer {
    /// Where the locations are built.
    folder: PathBuf,
    /// Where they will be, for messages.
    target: PathBuf,
    definitions: Definitions,
    tree: SystemTree,
    current: Option<OpenProcess>,
    next_location: u64,
    /// By an event's kind, name and category; `None` for what is left out.
    regions: FastMap<(EventKind, Name, Name), Option<Region>>,
    category_attribute: Option<u64>,
    /// By a detail's name; `None` for what is left out.
    detail_attributes: FastMap<Name, Option<u64>>,
    /// Those of the event at hand.
    attributes: Fields,
    span: Option<Span>,
}

impl Writer {
    fn region(&mut self, event: &Event<'_>, names: &mut Names) -> Option<Region> {
        let known = self.regions.entry((event.kind, event.name, event.category));
        *known.or_insert_with(|| {
            let name = names.text(event.name);
            let category = names.text(event.category);
            let activity = Activity::of(event.kind, name, category)?;
            let coarse_category = event.kind.coarse_category(category);
            let name = activity
                .region_name(name, category)
                .map_or(event.name, |name| names.intern(name));
            Some(Region {
                id: self
                    .definitions
                    .region(name, event.category, activity.role()),
                coarse_category: names.intern(coarse_category),
                activity,
            })
        })
    }

    fn add_location(&mut self, timeline: Timeline, lane: usize, names: &mut Names) -> Result<()> {
        let Some(current) = &mut self.current else {
            return Ok(());
        };
        let group = current
            .node
            .group(timeline.agent, &mut self.definitions, names);
        let name = names.intern(timeline.location_name(&current.node.process, lane));
        let is_thread = timeline.activity.is_on_thread();
        let location = Location::create(&self.folder, self.next_location, name, is_thread, group);
        self.next_location += 1;
        let of_timeline = current.timelines.entry(timeline).or_default();
        of_timeline.positions.push(current.locations.len());
        current.locations.push(location.writing(&self.target)?);
        Ok(())
    }

    fn end_process(&mut self) -> io::Result<()> {
        let Some(current) = self.current.take() else {
            return Ok(());
        };
        for location in current.locations {
            location.finish(&mut self.definitions)?;
        }
        Ok(())
    }

    /// A list starts with its length, which is known only at the end.
    fn encode_attributes(&mut self, event: &Event<'_>, coarse_category: Name, names: &Names) {
        const LENGTH_AT: usize = 1;
        let list = &mut self.attributes;
        list.0.clear();
        list.number(1);
        list.number(self.category_attribute.unwrap_or(0));
        list.byte(TYPE_STRING).number(coarse_category as u64);
        for (&name, value) in event.detail_names.iter().zip(event.details) {
            let attribute = *self.detail_attributes.entry(name).or_insert_with(|| {
                let is_kept = KEPT_DETAILS.contains(&names.text(name));
                is_kept.then(|| self.definitions.attribute(name, TYPE_UINT64))
            });
            if let (Some(attribute), Some(value)) = (attribute, value) {
                list.number(attribute);
                list.byte(TYPE_UINT64).number(*value as u64);
                list.0[LENGTH_AT] += 1;
            }
        }
    }
}

impl TraceWriter for Writer {
    fn begin_process(&mut self, process: Process, names: &mut Names) -> Result<()> {
        self.end_process().writing(&self.target)?;
        if self.category_attribute.is_none() {
            let name = names.intern("category");
            self.category_attribute = Some(self.definitions.attribute(name, TYPE_STRING));
        }
        let main_thread = Timeline::of_main_thread(&process);
        self.current = Some(OpenProcess {
            node: self.tree.add_process(process, &mut self.definitions, names),
            timelines: FastMap::default(),
            locations: Vec::new(),
        });
        // Readers want every process to have a location, even one without events.
        self.add_location(main_thread, 0, names)
    }

    fn write_event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()> {
        let Some(region) = self.region(event, names) else {
            return Ok(());
        };
        let Some(current) = &mut self.current else {
            return Ok(());
        };
        let timeline = Timeline::of(region.activity, event);
        let TimelineLocations { lanes, positions } = current.timelines.entry(timeline).or_default();
        let lane = lanes.place(event.start, event.end, region.activity.may_nest());
        let known = positions.get(lane).copied();
        let position = known.unwrap_or(current.locations.len());
        if known.is_none() {
            self.add_location(timeline, lane, names)?;
        }
        let span = Span {
            start: event.start,
            end: event.end,
        };
        self.span = Span::covering([self.span, Some(span)]);
        self.encode_attributes(event, region.coarse_category, names);
        if let Some(current) = &mut self.current {
            let entered = current.locations[position].enter(event, region.id, &self.attributes);
            entered.writing(&self.target)?;
        }
        Ok(())
    }
}
