//! The unified schema: one table for each base name over all partitions.
//!
//! Schema versions add and reorder columns, so these are matched by name, and a process that lacks
//! one reads as NULL there. Where types clash, the column takes the widest, and its cells stay
//! exact.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cells::{ColumnRequest, Kind};
use crate::partition::Partition;
use crate::source::baseline;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Schema {
    pub tables: Vec<TableSchema>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableSchema {
    pub base: String,
    pub columns: Vec<ColumnSchema>,
    /// False if no input has the table, which then exists only for the views' sake.
    pub is_stored: bool,
    /// Whether `guid` and `id` together name one row.
    pub is_keyed_by_id: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnSchema {
    pub name: String,
    /// Empty where the inputs disagree, so that SQLite converts nothing.
    pub declared: String,
    pub kind: Kind,
    pub is_stored: bool,
}

impl Schema {
    pub fn of<'p>(partitions: impl IntoIterator<Item = &'p Partition>) -> Self {
        let mut schema = Self::default();
        let mut seen = HashSet::new();
        let definitions = partitions
            .into_iter()
            .flat_map(Partition::tables)
            .map(|table| &table.definition);
        for definition in definitions.filter(|definition| seen.insert(Arc::as_ptr(definition))) {
            let table = schema.entry(&definition.base, true);
            table.is_keyed_by_id &= definition.is_keyed_by_id() && definition.has("guid");
            let columns = definition.columns.iter();
            table.add(
                columns.map(|column| (&*column.name, &*column.declared)),
                true,
            );
        }
        for (base, columns) in baseline::columns() {
            let columns = columns
                .iter()
                .map(|(name, declared)| (&**name, &**declared));
            schema.entry(&base, false).add(columns, false);
        }
        schema
    }

    fn entry(&mut self, base: &str, is_stored: bool) -> &mut TableSchema {
        let position = self
            .tables
            .iter()
            .position(|table| table.base.eq_ignore_ascii_case(base))
            .unwrap_or_else(|| {
                self.tables.push(TableSchema {
                    base: base.to_owned(),
                    columns: Vec::new(),
                    is_stored,
                    is_keyed_by_id: true,
                });
                self.tables.len() - 1
            });
        &mut self.tables[position]
    }

    pub fn table(&self, base: &str) -> Option<&TableSchema> {
        self.tables
            .iter()
            .find(|table| table.base.eq_ignore_ascii_case(base))
    }

    pub fn stored_tables(&self) -> impl Iterator<Item = &TableSchema> {
        self.tables.iter().filter(|table| table.is_stored)
    }

    /// `name` is `table` or `table.column`.
    pub fn has(&self, name: &str) -> bool {
        match name.split_once('.') {
            Some((table, column)) => self
                .table(table)
                .is_some_and(|table| table.position(column).is_some()),
            None => self.table(name).is_some(),
        }
    }
}

impl TableSchema {
    /// A table that is not a run's.
    pub fn plain<'a>(base: &str, columns: impl IntoIterator<Item = (&'a str, Kind)>) -> Self {
        let column = |(name, kind): (&str, Kind)| ColumnSchema {
            name: name.to_owned(),
            declared: kind.sql().to_owned(),
            kind,
            is_stored: true,
        };
        Self {
            base: base.to_owned(),
            columns: columns.into_iter().map(column).collect(),
            is_stored: true,
            is_keyed_by_id: false,
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// The columns that some input has.
    pub fn stored_columns(&self) -> Vec<ColumnRequest> {
        self.columns
            .iter()
            .filter(|column| column.is_stored)
            .map(|column| ColumnRequest::new(&column.name, column.kind))
            .collect()
    }

    /// A new column goes after the one that precedes it in its own table.
    fn add<'a>(&mut self, columns: impl Iterator<Item = (&'a str, &'a str)>, is_stored: bool) {
        let mut next = 0;
        for (name, declared) in columns {
            let kind = Kind::of_declared(declared);
            match self.position(name) {
                Some(known) => {
                    if is_stored {
                        self.columns[known].widen(declared, kind);
                    }
                    next = known + 1;
                }
                None => {
                    self.columns.insert(
                        next,
                        ColumnSchema {
                            name: name.to_owned(),
                            declared: declared.to_owned(),
                            kind,
                            is_stored,
                        },
                    );
                    next += 1;
                }
            }
        }
    }
}

impl ColumnSchema {
    /// False for a column that is untyped, NUMERIC or of clashing types, where no cell is odd.
    pub fn has_storage_class(&self) -> bool {
        let declared = self.declared.to_ascii_uppercase();
        ["INT", "CHAR", "CLOB", "TEXT", "REAL", "FLOA", "DOUB"]
            .iter()
            .any(|word| declared.contains(word))
    }

    fn widen(&mut self, declared: &str, kind: Kind) {
        let are_integers = kind == Kind::Integer && self.kind == Kind::Integer;
        if !are_integers && !self.declared.eq_ignore_ascii_case(declared) {
            self.declared.clear();
        }
        self.kind = self.kind.widen(kind);
    }
}
