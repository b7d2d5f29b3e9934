//! One process as the run sees it: under its final guid, on its aligned clock, within its window.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow::array::BooleanArray;
use serde::{Deserialize, Serialize};

use super::TimeColumns;
use super::facts::Facts;
use super::secrets::Redactor;
use super::selection::{self, Selection};
use crate::cells::{
    Cell, Chunk, Chunks, ColumnCells, ColumnRequest, IdSet, Kind, RangeFilter, Value, repeat_text,
};
use crate::error::Result;
use crate::package::manifest::Record;
use crate::runtime::{Context, lock};
use crate::source::{Piece, Storage, StoredPartition, Table, WHOLE};
use crate::sqlite::definition;
use crate::text::{count, some_of};
use crate::time::{Bounds, Clock, Span};

const METADATA: &str = "rocpd_metadata";
const PROCESS: &str = "rocpd_info_process";
const TIME_COLUMNS: [&str; 5] = ["start", "end", "timestamp", "init", "fini"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    pub stored: StoredPartition,
    pub facts: Facts,
    /// What an output's manifest will say. Its guid and suffix are the final ones.
    pub record: Record,
    shift: Option<Clock>,
    window: Option<Bounds>,
    redacts: bool,
    #[serde(skip)]
    selection: Arc<Mutex<Option<Arc<Selection>>>>,
}

/// A hostname with its node id. Each has a clock of its own.
pub type Host<'a> = (&'a str, Option<i64>);

/// Which of a table's stored rows can be copied unchanged.
pub enum Rows {
    All,
    /// The rowids that are left out, and a range that holds all others.
    AllBut(Arc<IdSet>, std::ops::RangeInclusive<i64>),
}

impl Partition {
    pub fn new(stored: StoredPartition) -> Result<Self> {
        let facts = Facts::read(&stored)?;
        let (guid, suffix, hostname) = (
            stored.guid.clone(),
            stored.suffix.clone(),
            facts.hostname.clone(),
        );
        let record = Record {
            guid,
            suffix,
            hostname,
            pid: facts.pid,
            shape: None,
            rows: Default::default(),
            ..stored.record.clone()
        };
        Ok(Self {
            stored,
            facts,
            record,
            shift: None,
            window: None,
            redacts: false,
            selection: Arc::default(),
        })
    }

    pub fn guid(&self) -> &str {
        &self.record.guid
    }

    pub fn rank(&self) -> i64 {
        self.record.rank.unwrap_or(0)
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

    pub fn set_clock(&mut self, clock: Clock) {
        self.record.time_range = self.record.time_range.map(|span| Span {
            start: clock.apply(span.start),
            end: clock.apply(span.end),
        });
        self.shift = (!clock.changes_nothing()).then(|| clock.clone());
        self.record.clock = Some(clock);
    }

    pub fn set_window(&mut self, bounds: Bounds) {
        (self.window, self.record.time_range, self.selection) =
            (Some(bounds), None, Arc::default());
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

    fn is_renamed(&self) -> bool {
        self.record.guid != self.stored.guid || self.record.suffix != self.stored.suffix
    }

    fn shifts(&self, table: &Table, column: &str) -> Option<&Clock> {
        let holds_times =
            table.base().starts_with("rocpd_") || TimeColumns::of(&table.definition).is_some();
        self.shift.as_ref().filter(|_| {
            holds_times
                && TIME_COLUMNS
                    .iter()
                    .any(|time| time.eq_ignore_ascii_case(column))
        })
    }

    /// Works out which rows the window drops, unless that is known already.
    pub fn selection(&self) -> Result<Option<Arc<Selection>>> {
        let Some(bounds) = self.window else {
            return Ok(None);
        };
        let mut known = lock(&self.selection);
        if known.is_none() {
            *known = Some(Arc::new(Selection::compute(self, bounds)?));
        }
        Ok(known.clone())
    }

    /// `None` if the table's records cannot be copied as they are.
    pub fn copyable_rows(&self, table: &Table) -> Result<Option<Rows>> {
        let definition = &table.definition;
        let changes = self.record.guid != self.stored.guid && definition.has("guid")
            || self.is_renamed() && table.base() == METADATA
            || self.redacts && table.base() == PROCESS
            || definition
                .columns
                .iter()
                .any(|column| self.shifts(table, &column.name).is_some());
        if changes || !matches!(table.storage, Storage::Pages { .. }) {
            return Ok(None);
        }
        Ok(
            match self
                .selection()?
                .and_then(|selection| selection.of(table.base()))
            {
                None => Some(Rows::All),
                Some(dropped) => selection::key_column(definition)
                    .is_none()
                    .then_some(Rows::AllBut(dropped.keys, dropped.kept)),
            },
        )
    }

    /// `wanted` names each column once. Rows outside `limits` may be left out.
    pub fn read(
        &self,
        table: &Table,
        piece: &Piece,
        wanted: &[ColumnRequest],
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let (asked, mut wanted, mut filters) = (wanted.len(), wanted.to_vec(), filters.to_vec());
        let Some(bounds) = self.window.filter(|_| selection::can_drop(self, table)) else {
            return self.read_unwindowed(table, piece, wanted, &filters);
        };
        let mut position = |name: &str| {
            wanted
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(name))
                .unwrap_or_else(|| {
                    wanted.push(ColumnRequest::new(name, Kind::Integer));
                    wanted.len() - 1
                })
        };
        type Keep = Box<dyn Fn(&Chunk) -> Result<BooleanArray> + Send>;
        let keep: Keep = match TimeColumns::of(&table.definition)
            .filter(|_| !selection::is_referenced(self, table))
        {
            Some(times) => {
                let (start, end, predicate) = (
                    position(times.start),
                    position(times.end),
                    selection::Predicate::new(bounds),
                );
                filters.extend(times.filters(bounds));
                Box::new(move |chunk| {
                    predicate.evaluate(chunk.exact_integers(start), chunk.exact_integers(end))
                })
            }
            None => {
                let key = selection::key_column(&table.definition).map(position);
                let dropped = self
                    .selection()?
                    .and_then(|selection| selection.of(table.base()))
                    .map(|dropped| dropped.keys)
                    .unwrap_or_default();
                Box::new(move |chunk| {
                    let keys =
                        key.map_or_else(|| chunk.rowids.clone(), |key| chunk.exact_integers(key));
                    Ok(BooleanArray::from_unary(&keys, |key| {
                        !dropped.contains(key)
                    }))
                })
            }
        };
        let chunks = self
            .read_unwindowed(table, piece, wanted, &filters)?
            .map(move |chunk| {
                let mut chunk = chunk?;
                let keep = keep(&chunk)?;
                chunk.truncate(asked);
                chunk.filter(&keep)
            });
        Ok(Box::new(chunks.filter(|chunk| {
            !chunk.as_ref().is_ok_and(|chunk| chunk.rows() == 0)
        })))
    }

    pub(super) fn read_unwindowed(
        &self,
        table: &Table,
        piece: &Piece,
        mut wanted: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let mut changes = Vec::new();
        for (column, wanted) in wanted
            .iter_mut()
            .enumerate()
            .filter(|(_, wanted)| table.definition.has(&wanted.name))
        {
            let change = if wanted.name.eq_ignore_ascii_case("guid") && wanted.kind == Kind::Text {
                wanted.constant = Some(self.stored.guid.clone());
                (self.record.guid != self.stored.guid)
                    .then(|| Change::Guid(self.record.guid.clone()))
            } else if let Some(clock) = self.shifts(table, &wanted.name) {
                Some(Change::Shift(clock.clone()))
            } else if self.is_renamed() && table.base() == METADATA && wanted.name == "value" {
                Some(Change::Cells(self.renamed_tags(table)?))
            } else if self.redacts && table.base() == PROCESS && wanted.kind == Kind::Text {
                let environments: Vec<String> = table
                    .values(&["environment"])?
                    .iter()
                    .map(|row| row[0].to_string())
                    .collect();
                Some(Change::Redact(Redactor::new(&environments.join("\n"))))
            } else {
                None
            };
            changes.extend(change.map(|change| (column, wanted.kind, change)));
        }
        let chunks = table.read(
            piece,
            wanted,
            if self.shift.is_some() { &[] } else { filters },
        )?;
        if changes.is_empty() {
            return Ok(chunks);
        }
        Ok(Box::new(chunks.map(move |chunk| {
            let mut chunk = chunk?;
            changes
                .iter()
                .for_each(|(column, kind, change)| change.apply(&mut chunk, *column, *kind));
            Ok(chunk)
        })))
    }

    /// The rowids of the metadata's `uuid` and `guid` rows, with their new values.
    fn renamed_tags(&self, table: &Table) -> Result<Vec<(i64, Value)>> {
        let mut renamed = Vec::new();
        for chunk in table.read(&WHOLE, vec![ColumnRequest::new("tag", Kind::Text)], &[])? {
            let chunk = chunk?;
            for (row, &rowid) in chunk.rowids.values().iter().enumerate() {
                match ColumnCells::new(&chunk.columns[0]).get(row).as_str() {
                    Some("uuid") => renamed.push((rowid, Value::from(&*self.record.suffix))),
                    Some("guid") => renamed.push((rowid, Value::from(self.guid()))),
                    _ => {}
                }
            }
        }
        Ok(renamed)
    }

    /// Visits every row of a table, if the partition has it.
    pub fn each_row(
        &self,
        base: &str,
        wanted: &[ColumnRequest],
        mut visit: impl FnMut(&[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = self.table(base) else {
            return Ok(());
        };
        self.read(table, &WHOLE, wanted, &[])?
            .try_for_each(|chunk| {
                let mut chunk = chunk?;
                chunk.odd.clear();
                chunk.each_row(|_, cells| visit(cells))
            })
    }

    /// Fails if any cell is unreadable.
    pub fn read_everything(&self) -> Result<()> {
        self.tables().iter().try_for_each(|table| {
            if let Storage::Parquet { table, .. } = &table.storage {
                table.verify()?;
            }
            self.read(table, &WHOLE, &table.own_columns(), &[])?
                .try_for_each(|chunk| chunk.map(drop))
        })
    }

    /// `None` if the partition has no events.
    pub fn span(&self) -> Result<Option<Span>> {
        if self.record.time_range.is_some() {
            return Ok(self.record.time_range);
        }
        let mut span = None;
        for table in self.tables() {
            let Some(times) = TimeColumns::of(&table.definition) else {
                continue;
            };
            for chunk in self.read(table, &WHOLE, &times.wanted(), &[])? {
                let chunk = chunk?;
                span = Span::covering([
                    span,
                    selection::span_of(chunk.integers(0), chunk.integers(chunk.columns.len() - 1)),
                ]);
            }
        }
        Ok(span)
    }

    /// The least that a process on another machine needs to read these tables.
    pub fn reduced_to(&self, bases: &[&str]) -> Self {
        let mut reduced = self.clone();
        if self.window.is_none() {
            reduced.stored.tables.retain(|table| {
                bases
                    .iter()
                    .any(|base| base.eq_ignore_ascii_case(table.base()))
            });
        }
        reduced
    }
}

enum Change {
    Guid(String),
    Shift(Clock),
    Cells(Vec<(i64, Value)>),
    Redact(Redactor),
}

impl Change {
    fn apply(&self, chunk: &mut Chunk, column: usize, kind: Kind) {
        // Writers put 0 for a time that they do not know.
        let shift = |clock: &Clock, time: i64| if time == 0 { 0 } else { clock.apply(time) };
        match self {
            Self::Guid(guid) => chunk.columns[column] = repeat_text(guid, chunk.rows()),
            Self::Shift(clock) if kind == Kind::Integer && chunk.odd.is_empty() => {
                let shifted: arrow::array::Int64Array =
                    chunk.integers(column).unary(|time| shift(clock, time));
                chunk.columns[column] = Arc::new(shifted);
            }
            Self::Shift(clock) => chunk.rewrite(column, kind, |_, cell| match cell {
                Cell::Integer(time) => Some(shift(clock, time).into()),
                Cell::Real(time) => Some((shift(clock, time as i64) as f64).into()),
                _ => None,
            }),
            Self::Cells(cells) => {
                let rowids = chunk.rowids.clone();
                chunk.rewrite(column, kind, |row, _| {
                    cells
                        .iter()
                        .find(|(rowid, _)| *rowid == rowids.value(row))
                        .map(|(_, value)| value.clone())
                });
            }
            Self::Redact(redactor) => chunk.rewrite(column, kind, |_, cell| {
                let (Cell::Text(bytes) | Cell::Blob(bytes)) = cell else {
                    return None;
                };
                let text = String::from_utf8_lossy(bytes);
                Some(redactor.clean(&text))
                    .filter(|clean| *clean != text)
                    .map(Value::from)
            }),
        }
    }
}

pub fn warn_of_secrets<'p>(partitions: impl Iterator<Item = &'p Partition>, context: &Context) {
    let names: BTreeSet<&String> = partitions
        .flat_map(|partition| &partition.facts.secrets)
        .collect();
    if !names.is_empty() {
        let found = count(names.len(), "variable");
        context.warn(format!(
            "the recorded environment may hold secrets, in {found}: {}; `merge --redact` removes their values",
            some_of(names)
        ));
    }
}

pub fn has_events(partition: &Partition) -> Result<bool> {
    for table in partition
        .tables()
        .iter()
        .filter(|table| TimeColumns::of(&table.definition).is_some())
    {
        if partition
            .read(table, &WHOLE, &[], &[])?
            .next()
            .transpose()?
            .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}
