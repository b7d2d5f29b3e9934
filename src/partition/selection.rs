//! Which rows of a partition a window drops.
//!
//! Timed rows go by a DataFusion predicate. An event goes when only dropped rows own it, and arguments and
//! counter values go with their owner. Whatever a kept row refers to stays.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};

use super::Partition;
use crate::cells::{Chunk, ColumnRequest, IdSet, RangeFilter};
use crate::error::{ErrorContext, Result};
use crate::source::{Table, WHOLE};
use crate::sqlite::definition::{Definition, ForeignKey};
use crate::time::{Bounds, Span};

const EVENT: &str = "rocpd_event";

/// The columns that place a table's rows in time. For instants, both are `timestamp`.
#[derive(Clone, Copy)]
pub struct TimeColumns {
    pub start: &'static str,
    pub end: &'static str,
}

impl TimeColumns {
    pub fn of(definition: &Definition) -> Option<Self> {
        let pairs = [("start", "end"), ("timestamp", "timestamp")];
        let (start, end) = pairs
            .into_iter()
            .find(|(start, end)| definition.has(start) && definition.has(end))?;
        is_event_data(definition).then_some(Self { start, end })
    }

    pub fn names(self) -> Vec<&'static str> {
        if self.start == self.end {
            vec![self.start]
        } else {
            vec![self.start, self.end]
        }
    }

    pub fn wanted(self) -> Vec<ColumnRequest> {
        ColumnRequest::integers(&self.names())
    }

    pub fn filters(self, bounds: Bounds) -> [RangeFilter; 2] {
        let (not_before, not_after) = if bounds.inclusive {
            (self.start, self.end)
        } else {
            (self.end, self.start)
        };
        [
            RangeFilter {
                column: not_before.into(),
                values: bounds.start..=i64::MAX,
            },
            RangeFilter {
                column: not_after.into(),
                values: i64::MIN..=bounds.end,
            },
        ]
    }

    pub fn span(self, chunk: &Chunk, columns: &[ColumnRequest]) -> Option<Span> {
        let times = |name: &str| {
            Some(
                chunk.exact_integers(
                    columns
                        .iter()
                        .position(|column| column.name.eq_ignore_ascii_case(name))?,
                ),
            )
        };
        span_of(&times(self.start)?, &times(self.end)?)
    }
}

pub fn span_of(starts: &Int64Array, ends: &Int64Array) -> Option<Span> {
    Some(Span {
        start: arrow::compute::min(starts)?,
        end: arrow::compute::max(ends)?,
    })
}

fn is_event_data(definition: &Definition) -> bool {
    definition.base.starts_with("rocpd_") && !definition.base.starts_with("rocpd_info_")
}

pub struct Predicate {
    schema: SchemaRef,
    expression: BinaryExpr,
}

impl Predicate {
    pub fn new(bounds: Bounds) -> Self {
        let schema = Arc::new(Schema::new(
            ["start", "end"]
                .map(|name| Field::new(name, DataType::Int64, true))
                .to_vec(),
        ));
        let compare = |column: usize, operator, time: i64| {
            Arc::new(BinaryExpr::new(
                Arc::new(Column::new(schema.field(column).name(), column)),
                operator,
                lit(time),
            ))
        };
        let (not_before, not_after) = if bounds.inclusive { (0, 1) } else { (1, 0) };
        let expression = BinaryExpr::new(
            compare(not_before, Operator::GtEq, bounds.start),
            Operator::And,
            compare(not_after, Operator::LtEq, bounds.end),
        );
        Self { schema, expression }
    }

    pub fn evaluate(&self, starts: Int64Array, ends: Int64Array) -> Result<BooleanArray> {
        let batch = RecordBatch::try_new(
            Arc::clone(&self.schema),
            vec![Arc::new(starts), Arc::new(ends)],
        )
        .or_bug()?;
        Ok(self
            .expression
            .evaluate(&batch)
            .and_then(|inside| inside.into_array(batch.num_rows()))
            .or_bug()?
            .as_boolean()
            .clone())
    }
}

/// The column that others know a row by, where that is not the rowid.
pub fn key_column(definition: &Definition) -> Option<&'static str> {
    (definition.has("id") && !definition.is_keyed_by_id()).then_some("id")
}

/// The keys into tables that a window can thin out, an event's last. Some writers declare none.
fn references(partition: &Partition, table: &Table) -> Vec<ForeignKey> {
    let definition = &table.definition;
    let mut keys = definition.foreign_keys.clone();
    for (column, target) in [("sample_id", "rocpd_sample"), ("event_id", EVENT)] {
        if definition.has(column)
            && is_event_data(definition)
            && !keys
                .iter()
                .any(|key| key.column.eq_ignore_ascii_case(column))
        {
            keys.push(ForeignKey {
                column: column.into(),
                table: target.into(),
            });
        }
    }
    keys.retain(|key| {
        partition
            .table(&key.table)
            .is_some_and(|target| is_owner(target) || is_follower(partition, target))
    });
    keys.sort_by_key(|key| key.table == EVENT);
    keys
}

fn is_owner(table: &Table) -> bool {
    table.base() == EVENT || TimeColumns::of(&table.definition).is_some()
}

/// A table, such as that of arguments, whose rows belong to an event or to a timed row.
fn is_follower(partition: &Partition, table: &Table) -> bool {
    let definition = &table.definition;
    let has_owner = || {
        definition
            .foreign_keys
            .iter()
            .any(|key| partition.table(&key.table).is_some_and(is_owner))
    };
    is_event_data(definition) && !is_owner(table) && (definition.has("event_id") || has_owner())
}

pub fn can_drop(partition: &Partition, table: &Table) -> bool {
    is_owner(table) || is_follower(partition, table)
}

pub fn is_referenced(partition: &Partition, table: &Table) -> bool {
    let refers = |other: &Table| {
        other
            .definition
            .foreign_keys
            .iter()
            .any(|key| key.table == table.base())
            || table.base() == "rocpd_sample" && other.definition.has("sample_id")
    };
    partition.tables().iter().any(refers)
}

#[derive(Clone, Debug)]
pub struct Dropped {
    pub keys: Arc<IdSet>,
    /// Holds every key that is kept, so a reader can skip both ends of the table.
    pub kept: RangeInclusive<i64>,
}

#[derive(Debug)]
pub struct Selection {
    dropped: HashMap<String, Dropped>,
}

struct Working<'p> {
    partition: &'p Partition,
    dropped: HashMap<&'p str, IdSet>,
    kept: HashMap<&'p str, (i64, i64)>,
}

const NOTHING_KEPT: (i64, i64) = (i64::MAX, i64::MIN);

impl Selection {
    /// `None` if the table loses no row.
    pub fn of(&self, base: &str) -> Option<Dropped> {
        self.dropped.get(base).cloned()
    }

    pub fn compute(partition: &Partition, bounds: Bounds) -> Result<Self> {
        let mut working = Working {
            partition,
            dropped: HashMap::new(),
            kept: HashMap::new(),
        };
        working.drop_timed_rows(&Predicate::new(bounds))?;
        // What only a follower refers to cannot change again, so plain followers can wait until the end.
        let is_plain = |table: &&Table| {
            references(partition, table).len() == 1 && !is_referenced(partition, table)
        };
        let (plain, entangled): (Vec<_>, Vec<_>) = partition
            .tables()
            .iter()
            .filter(|table| is_follower(partition, table))
            .partition(is_plain);
        entangled
            .iter()
            .try_for_each(|table| working.follow_owners(table))?;
        let mut first_pass = true;
        while working.restore_referenced(&plain, first_pass)? {
            first_pass = false;
            for table in &entangled {
                working.restore_with_owners(table)?;
            }
        }
        plain
            .iter()
            .try_for_each(|table| working.follow_owners(table))?;
        let Working { dropped, kept, .. } = working;
        let entry = |(base, keys): (&str, IdSet)| {
            let (first, last) = kept.get(base).copied().unwrap_or((i64::MIN, i64::MAX));
            (
                base.to_owned(),
                Dropped {
                    keys: Arc::new(keys),
                    kept: first..=last,
                },
            )
        };
        Ok(Self {
            dropped: dropped
                .into_iter()
                .filter(|(_, keys)| !keys.is_empty())
                .map(entry)
                .collect(),
        })
    }
}

/// Reads integer `columns`, and hands each chunk over with its rows' keys.
fn scan(
    partition: &Partition,
    table: &Table,
    columns: &[&str],
    mut visit: impl FnMut(&[i64], &Chunk) -> Result<()>,
) -> Result<()> {
    let mut columns = columns.to_vec();
    let key = key_column(&table.definition).map(|name| {
        columns.push(name);
        columns.len() - 1
    });
    partition
        .read_unwindowed(table, &WHOLE, ColumnRequest::integers(&columns), &[])?
        .try_for_each(|chunk| {
            let chunk = chunk?;
            visit(
                key.map_or(&chunk.rowids, |key| chunk.integers(key))
                    .values(),
                &chunk,
            )
        })
}

fn value(column: &Int64Array, row: usize) -> Option<i64> {
    column.is_valid(row).then(|| column.value(row))
}

impl<'p> Working<'p> {
    fn drop_timed_rows(&mut self, predicate: &Predicate) -> Result<()> {
        let (mut disowned, mut owned) = (IdSet::default(), IdSet::default());
        for table in self.partition.tables() {
            let Some(times) = TimeColumns::of(&table.definition) else {
                continue;
            };
            let columns = [times.names(), vec!["event_id"]].concat();
            let (mut dropped, mut kept) = (IdSet::default(), NOTHING_KEPT);
            scan(self.partition, table, &columns, |keys, chunk| {
                let inside = predicate.evaluate(
                    chunk.integers(0).clone(),
                    chunk.integers(columns.len() - 2).clone(),
                )?;
                let events = chunk.integers(columns.len() - 1);
                for (row, (&key, inside)) in keys.iter().zip(&inside).enumerate() {
                    let events_of_its_kind = if inside == Some(true) {
                        kept = (kept.0.min(key), kept.1.max(key));
                        &mut owned
                    } else {
                        dropped.insert(key);
                        &mut disowned
                    };
                    value(events, row).map(|event| events_of_its_kind.insert(event));
                }
                Ok(())
            })?;
            self.dropped.insert(table.base(), dropped);
            self.kept.insert(table.base(), kept);
        }
        disowned.remove_all(&owned);
        self.dropped.insert(EVENT, disowned);
        Ok(())
    }

    /// The rows whose owner is dropped, and the range of the others. A row's owner is the first that it names.
    fn orphans(&self, table: &Table) -> Result<(IdSet, (i64, i64))> {
        let mut owners = references(self.partition, table);
        owners.retain(|key| self.partition.table(&key.table).is_some_and(is_owner));
        let none = IdSet::default();
        let gone: Vec<&IdSet> = owners
            .iter()
            .map(|key| self.dropped.get(key.table.as_str()).unwrap_or(&none))
            .collect();
        let (mut dropped, mut kept) = (IdSet::default(), NOTHING_KEPT);
        scan(
            self.partition,
            table,
            &owners
                .iter()
                .map(|key| key.column.as_str())
                .collect::<Vec<_>>(),
            |keys, chunk| {
                let columns: Vec<&Int64Array> = (0..owners.len())
                    .map(|column| chunk.integers(column))
                    .collect();
                for (row, &key) in keys.iter().enumerate() {
                    if columns
                        .iter()
                        .zip(&gone)
                        .find_map(|(column, gone)| Some(gone.contains(value(column, row)?)))
                        == Some(true)
                    {
                        dropped.insert(key);
                    } else {
                        kept = (kept.0.min(key), kept.1.max(key));
                    }
                }
                Ok(())
            },
        )?;
        Ok((dropped, kept))
    }

    fn follow_owners(&mut self, table: &'p Table) -> Result<()> {
        let (dropped, kept) = self.orphans(table)?;
        self.dropped.insert(table.base(), dropped);
        self.kept.insert(table.base(), kept);
        Ok(())
    }

    fn restore_with_owners(&mut self, table: &'p Table) -> Result<()> {
        let mut restored = self.dropped.get(table.base()).cloned().unwrap_or_default();
        restored.remove_all(&self.orphans(table)?.0);
        self.restore(table.base(), &restored);
        Ok(())
    }

    fn restore(&mut self, base: &str, keys: &IdSet) -> bool {
        let Some(dropped) = self
            .dropped
            .get_mut(base)
            .filter(|dropped| dropped.intersects(keys))
        else {
            return false;
        };
        dropped.remove_all(keys);
        self.kept.remove(base);
        true
    }

    /// Brings back the dropped rows that kept ones refer to. True if there were any.
    fn restore_referenced(&mut self, skipped: &[&Table], first_pass: bool) -> Result<bool> {
        let mut restored = false;
        for table in self
            .partition
            .tables()
            .iter()
            .filter(|table| !skipped.iter().any(|other| other.base() == table.base()))
        {
            let is_settled = |key: &ForeignKey| {
                first_pass
                    && key.column == "event_id"
                    && TimeColumns::of(&table.definition).is_some()
            };
            for key in references(self.partition, table)
                .into_iter()
                .filter(|key| !is_settled(key))
            {
                let (mut needed, dropped) = (IdSet::default(), self.dropped.get(table.base()));
                scan(self.partition, table, &[&key.column], |keys, chunk| {
                    let kept = keys
                        .iter()
                        .zip(chunk.integers(0))
                        .filter(|(key, _)| !dropped.is_some_and(|dropped| dropped.contains(**key)));
                    kept.filter_map(|(_, target)| target)
                        .for_each(|target| _ = needed.insert(target));
                    Ok(())
                })?;
                restored |= self.restore(&key.table, &needed);
            }
        }
        Ok(restored)
    }
}
