//! The rows of `sqlite_schema`, read from its pages: SQLite would parse every statement first.

use std::sync::Arc;

use super::file::Database;
use super::record;
use super::tree::{ALL_ROWS, Leaves};
use crate::cells::Cell;
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Entry {
    /// `table`, `index`, `view` or `trigger`.
    pub kind: String,
    pub name: String,
    pub table: String,
    pub root: u32,
    pub sql: Option<String>,
}

impl Entry {
    pub fn table(name: &str, root: u32, sql: String) -> Self {
        Self {
            kind: "table".into(),
            name: name.into(),
            table: name.into(),
            root,
            sql: Some(sql),
        }
    }

    pub fn index(name: &str, table: &str, root: u32, sql: Option<String>) -> Self {
        Self {
            kind: "index".into(),
            name: name.into(),
            table: table.into(),
            root,
            sql,
        }
    }

    pub fn view(name: &str, sql: String) -> Self {
        Self {
            kind: "view".into(),
            ..Self::table(name, 0, sql)
        }
    }

    /// A table that stores a user's rows: not one of SQLite's own, nor a virtual one.
    pub fn is_stored_table(&self) -> bool {
        self.kind == "table" && self.root != 0 && !self.name.starts_with("sqlite_")
    }

    pub fn cells(&self) -> [Cell<'_>; 5] {
        let sql = self.sql.as_deref().map_or(Cell::Null, Cell::text);
        [
            Cell::text(&self.kind),
            Cell::text(&self.name),
            Cell::text(&self.table),
            Cell::Integer(self.root.into()),
            sql,
        ]
    }

    fn from_cells(cells: &[Cell<'_>]) -> Option<Self> {
        let [kind, name, table, root, sql] = *cells else {
            return None;
        };
        Some(Self {
            kind: kind.as_str()?.to_owned(),
            name: name.as_str()?.to_owned(),
            table: table.as_str()?.to_owned(),
            root: u32::try_from(root.integer().unwrap_or(0)).ok()?,
            sql: if sql == Cell::Null {
                None
            } else {
                Some(sql.as_str()?.to_owned())
            },
        })
    }
}

pub fn read(database: &Arc<Database>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    each_record(database, 1, |cells| {
        Entry::from_cells(cells).map(|entry| entries.push(entry))
    })
    .map_err(|error| error.within("the schema"))?;
    let mut roots: Vec<u32> = entries
        .iter()
        .map(|entry| entry.root)
        .filter(|&root| root != 0)
        .collect();
    roots.sort_unstable();
    if roots.first() == Some(&1) || roots.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(database.damaged("two tables start at the same page"));
    }
    if let Some(entry) = entries
        .iter()
        .find(|e| !["table", "index", "view", "trigger"].contains(&e.kind.as_str()))
    {
        return Err(database.damaged(format!(
            "the schema entry {:?} is of no known type",
            entry.name
        )));
    }
    Ok(entries)
}

/// Visits every record of a small table. `visit` returns `None` for one that it cannot use.
pub fn each_record(
    database: &Arc<Database>,
    root: u32,
    mut visit: impl FnMut(&[Cell<'_>]) -> Option<()>,
) -> Result<()> {
    let mut leaves = Leaves::open(database, root, ALL_ROWS)?;
    let mut buffer = Vec::new();
    while let Some(leaf) = leaves.next_leaf()? {
        leaf.each_row(|row| {
            let cells = record::decode(leaf.record(&row, row.length, &mut buffer)?);
            cells
                .and_then(|cells| visit(&cells))
                .ok_or_else(|| leaf.damaged("a malformed record"))
        })?;
    }
    Ok(())
}
