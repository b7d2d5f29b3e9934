//! The cells that a run changes on their way out: guids, table names, times and secrets.
//!
//! [`Partition::rewrite_of`] is the only place that decides. Reading applies what it says, and a
//! merge copies pages only where it says nothing. So a new kind of rewrite turns the copy off by
//! itself.

use std::fmt;
use std::sync::Arc;

use arrow::array::Int64Array;

use super::process::{Partition, SAMPLE, STRING, TRACK, shifted};
use super::secrets::Redactor;
use super::time_columns::TimeColumns;
use crate::cells::{
    Cell, Chunk, Chunks, ColumnRequest, FastMap, IdSet, Kind, RangeFilter, Value, repeat_text,
};
use crate::error::Result;
use crate::source::{METADATA, Piece, Table, WHOLE};
use crate::time::{Clock, TIME_COLUMNS};

const PROCESS: &str = "rocpd_info_process";

/// The track of streamed counters, whose samples have the GPU's own stamps.
const TRACK_IN_TICKS: &str = "SPM";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rewrite {
    Guid,
    /// The tags `uuid` and `guid` of the metadata.
    Tags,
    Clock,
    Secrets,
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guid => "the process has a new guid",
            Self::Tags => "the tags name the process's new tables",
            Self::Clock => "times move to the aligned clock",
            Self::Secrets => "secrets are redacted",
        })
    }
}

fn is_guid(column: &ColumnRequest) -> bool {
    column.name.eq_ignore_ascii_case("guid") && column.kind == Kind::Text
}

fn holds_times(table: &Table, column: &ColumnRequest) -> bool {
    let is_named = |name: &&str| name.eq_ignore_ascii_case(&column.name);
    table.base().starts_with("rocpd_") && TIME_COLUMNS.iter().any(is_named)
}

impl Partition {
    /// What changes in any column of the table, each kind once.
    pub fn rewrites(&self, table: &Table) -> Vec<Rewrite> {
        let columns = table.own_columns();
        let of_column = |column| self.rewrite_of(table, column);
        let mut rewrites: Vec<Rewrite> = columns.iter().filter_map(of_column).collect();
        rewrites.sort();
        rewrites.dedup();
        rewrites
    }

    fn rewrite_of(&self, table: &Table, column: &ColumnRequest) -> Option<Rewrite> {
        let has_new_guid = self.record.guid != self.stored.guid;
        let is_renamed = has_new_guid || self.record.suffix != self.stored.suffix;
        if is_guid(column) {
            has_new_guid.then_some(Rewrite::Guid)
        } else if self.shift.is_some() && holds_times(table, column) {
            Some(Rewrite::Clock)
        } else if is_renamed && table.base() == METADATA && column.name == "value" {
            Some(Rewrite::Tags)
        } else if self.redacts && table.base() == PROCESS && column.kind == Kind::Text {
            Some(Rewrite::Secrets)
        } else {
            None
        }
    }

    /// All rows, also those outside the window. Rows outside `filters` may be left out.
    pub fn read_rewritten(
        &self,
        table: &Table,
        piece: &Piece,
        mut columns: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let mut changes = Vec::new();
        for (position, column) in columns.iter_mut().enumerate() {
            if !table.definition.has(&column.name) {
                continue;
            }
            if is_guid(column) {
                column.constant = Some(self.stored.guid.clone());
            }
            if let Some(rewrite) = self.rewrite_of(table, column) {
                let change = self.prepare(rewrite, table)?;
                changes.extend(change.map(|change| (position, column.kind, change)));
            }
        }
        let filters = filters
            .iter()
            .filter_map(|filter| self.as_stored(table, filter));
        let filters: Vec<RangeFilter> = filters.collect();
        let chunks = table.read(piece, columns, &filters)?;
        if changes.is_empty() {
            return Ok(chunks);
        }
        Ok(Box::new(chunks.map(move |chunk| {
            let mut chunk = chunk?;
            for (column, kind, change) in &changes {
                change.apply(&mut chunk, *column, *kind);
            }
            Ok(chunk)
        })))
    }

    /// A storage's statistics are on the clock from before the shift.
    fn as_stored(&self, table: &Table, filter: &RangeFilter) -> Option<RangeFilter> {
        let column = ColumnRequest::new(&filter.column, Kind::Integer);
        if self.rewrite_of(table, &column).is_none() {
            return Some(filter.clone());
        }
        // Ticks, texts and the time 0 do not move.
        if table.base() == SAMPLE || table.may_have_odd_cells() {
            return None;
        }
        let mut values = self.shift.as_ref()?.undo(&filter.values);
        if filter.values.contains(&0) {
            values = 0.min(*values.start())..=0.max(*values.end());
        }
        Some(RangeFilter {
            column: column.name,
            values,
        })
    }

    fn prepare(&self, rewrite: Rewrite, table: &Table) -> Result<Option<Change>> {
        Ok(match rewrite {
            Rewrite::Guid => Some(Change::Guid(self.record.guid.clone())),
            Rewrite::Tags => Some(Change::Cells(self.renamed_tags(table)?)),
            Rewrite::Clock => {
                let except = self.rows_in_ticks(table)?;
                self.shift
                    .clone()
                    .map(|clock| Change::Shift { clock, except })
            }
            Rewrite::Secrets => {
                let rows = table.values(&["environment"])?;
                let environments: Vec<String> = rows.iter().map(|row| row[0].to_string()).collect();
                Some(Change::Redact(Redactor::new(&environments.join("\n"))))
            }
        })
    }

    /// The new values of the metadata's `uuid` and `guid` rows, by rowid.
    fn renamed_tags(&self, table: &Table) -> Result<FastMap<i64, Value>> {
        let mut renamed = FastMap::default();
        for chunk in table.read(&WHOLE, vec![ColumnRequest::new("tag", Kind::Text)], &[])? {
            chunk?.each_row(|rowid, cells| {
                match cells[0].as_str() {
                    Some("uuid") => renamed.insert(rowid, Value::from(&*self.record.suffix)),
                    Some("guid") => renamed.insert(rowid, Value::from(self.guid())),
                    _ => None,
                };
                Ok(())
            })?;
        }
        Ok(renamed)
    }

    /// The rowids whose times are GPU ticks and not the host's nanoseconds, if there are any.
    pub fn rows_in_ticks(&self, table: &Table) -> Result<Option<Arc<IdSet>>> {
        if table.base() != SAMPLE || TimeColumns::of(&table.definition).is_none() {
            return Ok(None);
        }
        let rows = self
            .samples_in_ticks
            .get_or_compute(|| self.find_samples_in_ticks(table))?;
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }

    fn find_samples_in_ticks(&self, samples: &Table) -> Result<IdSet> {
        let mut rowids = IdSet::default();
        let tracks = self.tracks_in_ticks()?;
        if tracks.is_empty() {
            return Ok(rowids);
        }
        for chunk in samples.read(&WHOLE, ColumnRequest::integers(&["track_id"]), &[])? {
            chunk?.each_row(|rowid, cells| {
                if cells[0]
                    .integer()
                    .is_some_and(|track| tracks.contains(&track))
                {
                    rowids.insert(rowid);
                }
                Ok(())
            })?;
        }
        Ok(rowids)
    }

    fn tracks_in_ticks(&self) -> Result<Vec<i64>> {
        let tracks = self.stored.values(TRACK, &["id", "name_id"])?;
        let Some(strings) = self.table(STRING).filter(|_| !tracks.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut names = Vec::new();
        let columns = vec![
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("string", Kind::Text),
        ];
        for chunk in strings.read(&WHOLE, columns, &[])? {
            chunk?.each_row(|_, cells| {
                if cells[1] == Cell::text(TRACK_IN_TICKS) {
                    names.push(cells[0].to_value());
                }
                Ok(())
            })?;
        }
        let named = tracks.iter().filter(|track| names.contains(&track[1]));
        Ok(named.filter_map(|track| track[0].integer()).collect())
    }
}

/// A rewrite with all that it needs.
enum Change {
    Guid(String),
    Cells(FastMap<i64, Value>),
    Shift {
        clock: Clock,
        except: Option<Arc<IdSet>>,
    },
    Redact(Redactor),
}

impl Change {
    fn apply(&self, chunk: &mut Chunk, column: usize, kind: Kind) {
        let rowids = chunk.rowids.clone();
        let is_plain = kind == Kind::Integer && chunk.odd.is_empty();
        match self {
            Self::Guid(guid) => chunk.columns[column] = repeat_text(guid, chunk.rows()),
            Self::Cells(cells) => {
                chunk.rewrite(column, kind, |row, _| {
                    cells.get(&rowids.value(row)).cloned()
                });
            }
            Self::Shift {
                clock,
                except: None,
            } if is_plain => {
                let times: Int64Array = chunk.integers(column).unary(|time| shifted(clock, time));
                chunk.columns[column] = Arc::new(times);
            }
            Self::Shift { clock, except } => chunk.rewrite(column, kind, |row, cell| match cell {
                _ if except
                    .as_ref()
                    .is_some_and(|rows| rows.contains(rowids.value(row))) =>
                {
                    None
                }
                Cell::Integer(time) => Some(shifted(clock, time).into()),
                Cell::Real(time) => Some((shifted(clock, time as i64) as f64).into()),
                _ => None,
            }),
            Self::Redact(redactor) => chunk.rewrite(column, kind, |_, cell| {
                let (Cell::Text(bytes) | Cell::Blob(bytes)) = cell else {
                    return None;
                };
                let text = String::from_utf8_lossy(bytes);
                let clean = redactor.clean(&text);
                (clean != text).then(|| Value::from(clean))
            }),
        }
    }
}
