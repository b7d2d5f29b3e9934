//! How a process's tables hang together, as far as a window must know.
//!
//! An *owner* is a timed table or `rocpd_event`. A *follower*, such as `rocpd_arg`, has no times,
//! and its rows belong to those of an owner. A window leaves all other tables whole.

use super::process::{Partition, SAMPLE};
use super::time_columns::{TimeColumns, is_event_data};
use crate::source::Table;
use crate::sqlite::definition::{Definition, ForeignKey};

pub const EVENT: &str = "rocpd_event";

/// The column that others know a row by, where that is not the rowid.
pub fn key_column(definition: &Definition) -> Option<&'static str> {
    (definition.has("id") && !definition.is_keyed_by_id()).then_some("id")
}

/// The keys into tables that a window can thin out, an event's last.
pub fn references(partition: &Partition, table: &Table) -> Vec<ForeignKey> {
    let definition = &table.definition;
    let mut keys = definition.foreign_keys.clone();
    // Some writers declare no keys.
    for (column, target) in [("sample_id", SAMPLE), ("event_id", EVENT)] {
        let is_declared = keys
            .iter()
            .any(|key| key.column.eq_ignore_ascii_case(column));
        if definition.has(column) && is_event_data(definition) && !is_declared {
            keys.push(ForeignKey {
                column: column.into(),
                table: target.into(),
            });
        }
    }
    keys.retain(|key| {
        let target = partition.table(&key.table);
        target.is_some_and(|target| can_lose_rows(partition, target))
    });
    keys.sort_by_key(|key| key.table == EVENT);
    keys
}

pub fn points_to_owner(partition: &Partition, key: &ForeignKey) -> bool {
    partition.table(&key.table).is_some_and(is_owner)
}

fn is_owner(table: &Table) -> bool {
    table.base() == EVENT || TimeColumns::of(&table.definition).is_some()
}

pub fn is_follower(partition: &Partition, table: &Table) -> bool {
    let definition = &table.definition;
    if !is_event_data(definition) || is_owner(table) {
        return false;
    }
    let mut keys = definition.foreign_keys.iter();
    definition.has("event_id") || keys.any(|key| points_to_owner(partition, key))
}

pub fn can_lose_rows(partition: &Partition, table: &Table) -> bool {
    is_owner(table) || is_follower(partition, table)
}

pub fn is_referenced(partition: &Partition, table: &Table) -> bool {
    let refers = |other: &Table| {
        let mut keys = other.definition.foreign_keys.iter();
        let is_undeclared = table.base() == SAMPLE && other.definition.has("sample_id");
        is_undeclared || keys.any(|key| key.table == table.base())
    };
    partition.tables().iter().any(refers)
}
