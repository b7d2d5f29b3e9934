//! Joins the batches of one process, and makes a partition of them.
//!
//! Rows go to the scratch file at once. Memory holds only the distinct names, and a few bytes for
//! each call.

use std::collections::{BTreeSet, HashMap};

use xxhash_rust::xxh3::xxh3_64;

use super::batch::{ARGUMENTS, Batch, Call, EVENTS, Names, REGIONS, Totals, WORK_COLUMNS};
use super::description::Description;
use super::device::{Calls, Devices};
use super::tables::{Growing, Tables};
use crate::cells::FastMap;
use crate::error::Result;
use crate::package::manifest::Record;
use crate::runtime::Context;
use crate::source::baseline::{derived_guid, suffix_for};
use crate::source::columns::{Layout, NULL, Scratch};
use crate::source::stored::StoredPartition;
use crate::source::table::METADATA;
use crate::text::count;
use crate::time::Span;

/// An event at time 0 that lies this long before all others was clamped by its writer.
const CLAMPED_GAP_NS: i64 = 60_000_000_000;

pub struct Process {
    scratch: Scratch,
    names: Names,
    events: Growing<4, 1>,
    arguments: Growing<2, 3>,
    regions: Growing<5, 0>,
    samples: Growing<3, 0>,
    work: Growing<WORK_COLUMNS, 0>,
    calls: Calls,
    threads: BTreeSet<i64>,
    /// The id of the track for each thread and name.
    tracks: FastMap<[i64; 2], i64>,
    totals: Totals,
}

impl Process {
    pub fn new() -> Result<Self> {
        let mut names = Names::default();
        names.number("");
        Ok(Self {
            scratch: Scratch::current()?,
            names,
            events: Growing::default(),
            arguments: Growing::default(),
            regions: Growing::default(),
            samples: Growing::default(),
            work: Growing::default(),
            calls: Calls::default(),
            threads: BTreeSet::new(),
            tracks: FastMap::default(),
            totals: Totals::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.totals.events == 0
    }

    pub fn append(&mut self, mut batch: Batch) -> Result<()> {
        const WORK_THREAD: usize = 6;
        let string_ids: Vec<i64> = batch
            .names
            .all
            .iter()
            .map(|name| self.names.number(name) + 1)
            .collect();
        let first_event = self.totals.events + 1;
        let [categories, ..] = &mut batch.events.integers;
        let [argument_events, _] = &mut batch.arguments.integers;
        let [region_events, region_names, region_threads, ..] = &mut batch.regions.integers;
        let [work_events, work_names, ..] = &mut batch.work.integers;
        for event in [argument_events, region_events, work_events]
            .into_iter()
            .flatten()
        {
            *event += first_event;
        }
        for name in [categories, region_names, work_names].into_iter().flatten() {
            *name = string_ids[*name as usize];
        }
        for threads in [region_threads, &mut batch.work.integers[WORK_THREAD]] {
            let runs = threads.chunk_by(|a, b| a == b);
            self.threads
                .extend(runs.map(|run| run[0]).filter(|thread| *thread != NULL));
        }
        for [event, name, thread, time] in batch.instants {
            let next_track = self.tracks.len() as i64 + 1;
            let track = *self
                .tracks
                .entry([thread, string_ids[name as usize]])
                .or_insert(next_track);
            self.threads.insert(thread);
            self.samples
                .push([event + first_event, track, time], [], &self.scratch)?;
        }

        let first_geometry = self.calls.geometries.len() as u32;
        self.calls
            .calls
            .extend(batch.calls.into_iter().map(|call| Call {
                geometry: call.geometry.map(|geometry| geometry + first_geometry),
                ..call
            }));
        self.calls.geometries.extend(batch.geometries);
        self.totals.add(batch.totals);
        self.events.append(batch.events, &self.scratch)?;
        self.arguments.append(batch.arguments, &self.scratch)?;
        self.regions.append(batch.regions, &self.scratch)?;
        self.work.append(batch.work, &self.scratch)
    }

    pub fn finish(self, description: &Description, context: &Context) -> Result<StoredPartition> {
        let Totals { events, digest, .. } = self.totals;
        let Description {
            identity,
            base_time,
            pid,
            ..
        } = description;
        let guid =
            derived_guid(format!("{events} {digest} {base_time} {pid} {identity}").as_bytes());
        let mut tables = Tables {
            scratch: self.scratch.clone(),
            guid: guid.clone(),
            nid: i64::from(xxh3_64(description.hostname.as_bytes()) as u32),
            pid: *pid,
            base_time: *base_time,
            filled: HashMap::new(),
        };
        self.describe(&mut tables, description, context)?;

        let names = &self.names.all;
        let work = self.work.into_blocks(&self.scratch)?;
        Devices::of(&work, self.calls, names, &self.scratch)?.write(
            &mut tables,
            names,
            description,
        )?;
        let strings = names.iter().map(|name| ([], [name.to_string()]));
        tables.add_rows(
            "rocpd_string",
            Layout {
                integers: [],
                texts: ["string"],
            },
            strings,
        )?;
        tables.add("rocpd_event", &EVENTS, self.events)?;
        tables.add("rocpd_arg", &ARGUMENTS, self.arguments)?;
        tables.add("rocpd_region", &REGIONS, self.regions)?;
        let layout = Layout {
            integers: ["event_id", "track_id", "timestamp"],
            texts: [],
        };
        tables.add("rocpd_sample", &layout, self.samples)?;

        let record = Record {
            original_guid: guid.clone(),
            source: description.file.display().to_string(),
            rank: description.rank.map(|(rank, _)| rank),
            rank_source: description.rank.map_or("", |(_, source)| source).to_owned(),
            ..Record::default()
        };
        Ok(StoredPartition {
            suffix: suffix_for(&guid),
            guid,
            file: description.file.clone(),
            tables: tables.finish()?,
            record,
            is_named_by_content: true,
            ..StoredPartition::default()
        })
    }

    /// Writes the tables about the process, its host and its threads.
    fn describe(
        &self,
        tables: &mut Tables,
        description: &Description,
        context: &Context,
    ) -> Result<()> {
        let guid = tables.guid.clone();
        let tags = [
            ("schema_version", "3".to_owned()),
            ("uuid", suffix_for(&guid)),
            ("guid", guid),
        ];
        let tags = tags.map(|(tag, value)| ([], [tag.to_owned(), value]));
        tables.add_rows(
            METADATA,
            Layout {
                integers: [],
                texts: ["tag", "value"],
            },
            tags,
        )?;

        let layout = Layout {
            integers: ["id", "hash"],
            texts: ["machine_id", "hostname"],
        };
        let node = (
            [tables.nid; 2],
            [&description.hostname; 2].map(String::clone),
        );
        tables.add_rows("rocpd_info_node", layout, [node])?;

        let life = self.life(description, context);
        let [first, last] = life.map_or([NULL; 2], |life| [life.start, life.end]);
        let layout = Layout {
            integers: ["id", "init", "start", "fini", "end"],
            texts: ["command", "extdata"],
        };
        let extdata = description.extdata.as_deref().unwrap_or("{}").to_owned();
        let process = (
            [description.pid, first, first, last, last],
            [description.command.clone(), extdata],
        );
        tables.add_rows("rocpd_info_process", layout, [process])?;

        let thread = |&tid: &i64| {
            (
                [tid, tid],
                [description
                    .thread_names
                    .get(&tid)
                    .cloned()
                    .unwrap_or_default()],
            )
        };
        let layout = Layout {
            integers: ["id", "tid"],
            texts: ["name"],
        };
        tables.add_rows("rocpd_info_thread", layout, self.threads.iter().map(thread))?;

        let mut tracks: Vec<_> = self.tracks.iter().collect();
        tracks.sort_by_key(|(_, id)| **id);
        let layout = Layout {
            integers: ["tid", "name_id"],
            texts: [],
        };
        tables.add_rows(
            "rocpd_track",
            layout,
            tracks.into_iter().map(|(track, _)| (*track, [])),
        )
    }

    /// From the first event to the last. Clamped events lie outside it, and so set no span.
    fn life(&self, description: &Description, context: &Context) -> Option<Span> {
        let Totals {
            span,
            starts_at_zero,
            ..
        } = self.totals;
        let span = span?;
        if starts_at_zero == 0 {
            return Some(span);
        }
        if span.start < CLAMPED_GAP_NS {
            return Some(Span {
                start: span.start.min(0),
                ..span
            });
        }
        context.warn(format!(
            "{}: the profiler has put {} at time 0; they are kept, but set no span",
            description.file.display(),
            count(starts_at_zero, "early event")
        ));
        Some(span)
    }
}
