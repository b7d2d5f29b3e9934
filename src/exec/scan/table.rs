//! One table, with any number of lookups folded into it. It offers the columns of them all.

use std::sync::Arc;

use arrow::datatypes::Field;

use super::DataFile;
use super::odd_cells::OddCells;
use super::repeated_reads::RepeatedReads;
use super::shared_lookups::SharedLookups;
use crate::cells::{Chunk, ColumnRequest, Kind};
use crate::error::Result;
use crate::run::Run;
use crate::run::schema::TableSchema;

#[derive(Clone)]
pub enum Rows {
    Run(Run),
    Files(Arc<Vec<DataFile>>),
    Memory(Arc<[Arc<Chunk>]>),
}

#[derive(Clone)]
pub struct Scan {
    pub(super) base: String,
    pub(super) rows: Rows,
    is_keyed_by_id: bool,
    pub(super) columns: Vec<ScanColumn>,
    /// Each looked-up table, with the position in `columns` of its key.
    pub(super) lookups: Vec<(String, usize)>,
    pub(super) odd_cells: OddCells,
    pub(super) shared: Option<Arc<SharedLookups>>,
    pub(super) repeated: Option<Arc<RepeatedReads>>,
}

#[derive(Clone, Debug)]
pub(super) struct ScanColumn {
    pub(super) name: String,
    /// 0 for the scanned table, then the lookups from 1.
    pub(super) table: usize,
    pub(super) stored: ColumnRequest,
    /// Whether a cell of another storage class may be read as its cast.
    pub(super) may_cast: bool,
}

impl ScanColumn {
    pub(super) fn field(&self) -> Field {
        Field::new(&self.name, self.stored.kind.arrow(), true)
    }
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scan")
            .field("base", &self.base)
            .field("lookups", &self.lookups)
            .finish_non_exhaustive()
    }
}

impl Scan {
    /// `names` are what the plan calls the table's columns.
    pub fn new(
        schema: &TableSchema,
        names: impl Iterator<Item = String>,
        rows: Rows,
        odd_cells: OddCells,
    ) -> Self {
        let columns = schema
            .columns
            .iter()
            .zip(names)
            .map(|(column, name)| ScanColumn {
                name,
                table: 0,
                stored: ColumnRequest::new(&column.name, column.kind),
                may_cast: column.has_storage_class(),
            });

        Self {
            base: schema.base.clone(),
            rows,
            is_keyed_by_id: schema.is_keyed_by_id,
            columns: columns.collect(),
            lookups: Vec::new(),
            odd_cells,
            shared: None,
            repeated: None,
        }
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// What the plan calls `guid` and `id`, if rows can be looked up by them.
    pub fn key_columns(&self) -> Option<(&str, &str)> {
        if !self.lookups.is_empty() {
            return None;
        }
        self.guid_column().zip(self.own_column("id", Kind::Integer))
    }

    /// `None` unless `guid` is the process's in every row where `key` is not null.
    pub fn add_lookup(&mut self, lookup: &Self, guid: &str, key: &str) -> Option<()> {
        let guid = &self.columns[self.position(guid)?];
        let key = self.position(key)?;
        let is_own_guid = guid.stored.name.eq_ignore_ascii_case("guid")
            && (guid.table == 0 && self.is_keyed_by_id
                || guid.table > 0 && guid.table == self.columns[key].table);
        if !is_own_guid || self.columns[key].stored.kind != Kind::Integer {
            return None;
        }
        self.lookups.push((lookup.base.clone(), key));
        self.columns
            .extend(lookup.columns.iter().map(|column| ScanColumn {
                table: self.lookups.len(),
                ..column.clone()
            }));
        Some(())
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.rows {
            Rows::Run(run) => Some(run),
            Rows::Files(_) | Rows::Memory(_) => None,
        }
    }

    pub fn estimated_rows(&self) -> Result<u64> {
        match &self.rows {
            Rows::Run(run) => {
                let tables = run
                    .partitions
                    .iter()
                    .filter_map(|each| each.table(&self.base));
                tables.map(|table| table.estimated_rows()).sum()
            }
            Rows::Files(files) => Ok(files.iter().map(|file| file.table.rows()).sum()),
            Rows::Memory(_) => Ok(self.rows_in_memory().unwrap_or(0)),
        }
    }

    pub fn rows_in_memory(&self) -> Option<u64> {
        match &self.rows {
            Rows::Memory(chunks) => Some(chunks.iter().map(|chunk| chunk.rows() as u64).sum()),
            Rows::Run(_) | Rows::Files(_) => None,
        }
    }

    /// What the plan calls the scanned table's guid. `None` where some process's table has none.
    pub fn guid_column(&self) -> Option<&str> {
        let guid = self.own_column("guid", Kind::Text);
        guid.filter(|_| self.is_keyed_by_id)
    }

    fn own_column(&self, stored: &str, kind: Kind) -> Option<&str> {
        let column = self.columns.iter().find(|column| {
            column.table == 0
                && column.stored.name.eq_ignore_ascii_case(stored)
                && column.stored.kind == kind
        })?;
        Some(&column.name)
    }

    /// For the scans of one plan, which must all be over the same processes.
    pub fn sharing(self, lookups: &Arc<SharedLookups>) -> Self {
        Self {
            shared: Some(Arc::clone(lookups)),
            ..self
        }
    }

    /// For the scans of one table in one statement.
    pub fn repeating(self, reads: &Arc<RepeatedReads>) -> Self {
        Self {
            repeated: Some(Arc::clone(reads)),
            ..self
        }
    }

    pub fn over(self, run: &Run) -> Self {
        Self {
            rows: Rows::Run(run.clone()),
            ..self
        }
    }
}
