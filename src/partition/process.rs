//! A partition: a process's stored tables, with what the run has decided about them.
//!
//! The decisions are only noted here, and take effect as rows are read. So opening a run of
//! thousands of files reads next to nothing, and a partition is small enough to send to a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::dropped::Selection;
use super::facts::Facts;
use super::launchers;
use super::watch::Watches;
use crate::cells::IdSet;
use crate::error::Result;
use crate::package::manifest::Record;
use crate::runtime::{Cached, Context};
use crate::source::{RANK_IN_TRACE, StoredPartition, Table};
use crate::sqlite::definition;
use crate::text::{count, some_of};
use crate::time::{Bounds, Clock, Span};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    pub stored: StoredPartition,
    pub facts: Facts,
    /// What an output's manifest will say. Its guid and suffix are the final ones.
    pub record: Record,
    /// The clock, if it moves any time.
    pub(super) shift: Option<Clock>,
    pub(super) window: Option<Bounds>,
    pub(super) redacts: bool,
    #[serde(skip)]
    pub(super) selection: Cached<Selection>,
    #[serde(skip)]
    pub(super) samples_in_ticks: Cached<IdSet>,
    #[serde(skip)]
    pub watches: Watches,
}

/// A hostname with its node id. Each has a clock of its own.
pub type Host<'a> = (&'a str, Option<i64>);

impl Partition {
    pub fn new(stored: StoredPartition) -> Result<Self> {
        let facts = Facts::read(&stored)?;
        let record = Record {
            guid: stored.guid.clone(),
            suffix: stored.suffix.clone(),
            hostname: facts.hostname.clone(),
            pid: facts.pid,
            shape: None,
            rows: BTreeMap::new(),
            ..stored.record.clone()
        };
        Ok(Self {
            stored,
            facts,
            record,
            shift: None,
            window: None,
            redacts: false,
            selection: Cached::default(),
            samples_in_ticks: Cached::default(),
            watches: Watches::default(),
        })
    }

    pub fn guid(&self) -> &str {
        &self.record.guid
    }

    pub fn rank(&self) -> i64 {
        self.record.rank.unwrap_or(0)
    }

    /// The size of the job, as the launcher that gave the rank recorded it.
    pub fn world_size(&self) -> Option<i64> {
        if self.record.rank_source == RANK_IN_TRACE {
            return self.facts.stated_world_size;
        }
        let (_, size) = launchers::all().find(|(rank, _)| *rank == self.record.rank_source)?;
        self.facts.job.get(size).copied()
    }

    pub fn host(&self) -> Host<'_> {
        (&self.facts.hostname, self.facts.nid)
    }

    /// Equal for partitions whose times can be compared.
    pub fn timeline(&self) -> Host<'_> {
        self.record
            .clock
            .as_ref()
            .map_or(self.host(), |clock| (&clock.timeline, None))
    }

    /// For messages.
    pub fn label(&self) -> String {
        format!("rank {} ({})", self.rank(), self.record.source)
    }

    pub fn tables(&self) -> &[Table] {
        &self.stored.tables
    }

    pub fn table(&self, base: &str) -> Option<&Table> {
        self.stored.table(base)
    }

    pub fn table_name(&self, table: &Table) -> String {
        format!("{}{}", table.base(), self.record.suffix)
    }

    /// Fills in a template from one of the partition's definitions.
    pub fn render(&self, template: &str) -> String {
        definition::render(template, &self.record.suffix, self.guid())
    }

    pub fn window(&self) -> Option<Bounds> {
        self.window
    }

    pub fn set_clock(&mut self, clock: Clock) {
        self.record.time_range = self.record.time_range.map(|span| Span {
            start: shifted(&clock, span.start),
            end: shifted(&clock, span.end),
        });
        self.shift = (!clock.changes_nothing()).then(|| clock.clone());
        self.record.clock = Some(clock);
    }

    pub fn set_window(&mut self, bounds: Bounds) {
        self.window = Some(bounds);
        self.selection = Cached::default();
        self.watches = Watches::default();
        self.record.time_range = None;
        self.record.windows.push(bounds);
    }

    pub fn redact(&mut self) {
        self.redacts = !self.facts.secrets.is_empty();
        self.record.redacted.append(&mut self.facts.secrets);
    }

    /// Whether rows are dropped or changed on the way out, apart from the guid.
    pub fn is_altered(&self) -> bool {
        self.shift.is_some() || self.window.is_some() || self.redacts
    }

    /// The least that a process on another machine needs to read these tables.
    pub fn reduced_to(&self, bases: &[&str]) -> Self {
        let mut reduced = self.clone();
        // A window follows references through all tables.
        if self.window.is_some() {
            return reduced;
        }
        let mut needed = bases.to_vec();
        if bases.iter().any(|base| base.eq_ignore_ascii_case(SAMPLE)) {
            needed.extend([TRACK, STRING]);
        }
        let is_needed = |table: &Table| {
            needed
                .iter()
                .any(|base| base.eq_ignore_ascii_case(table.base()))
        };
        reduced.stored.tables.retain(is_needed);
        reduced
    }
}

pub(super) const SAMPLE: &str = "rocpd_sample";
pub(super) const TRACK: &str = "rocpd_track";
pub(super) const STRING: &str = "rocpd_string";

/// Writers put 0 for a time that they do not know, and it stays 0.
#[inline]
pub(super) fn shifted(clock: &Clock, time: i64) -> i64 {
    if time == 0 { 0 } else { clock.apply(time) }
}

pub fn warn_of_secrets<'p>(partitions: impl Iterator<Item = &'p Partition>, context: &Context) {
    let names: BTreeSet<&String> = partitions
        .flat_map(|partition| &partition.facts.secrets)
        .collect();
    if !names.is_empty() {
        let found = count(names.len(), "variable");
        context.warn(format!(
            "the recorded environment may hold secrets, in {found}: {}; \
             `merge --redact` removes their values",
            some_of(names)
        ));
    }
}
