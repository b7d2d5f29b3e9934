//! The user's temporary tables as columns, so that DataFusion can read them.
//!
//! SQLite owns these tables. But the rows of `CREATE TABLE … AS SELECT` are *owed* to it until it
//! runs a statement that could see them, since inserting takes longer than most queries. Any
//! statement that may change a table makes all copies here stale.

use std::collections::HashMap;
use std::sync::Mutex;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;

use super::catalog::{CatalogTable, Origin};
use super::embedded::Embedded;
use super::kept_rows::{Keeper, KeptRows};
use crate::cells::{Chunk, Kind, Sink};
use crate::error::{Error, Result};
use crate::exec::{PlanResult, decline};
use crate::run::schema::TableSchema;
use crate::runtime::lock;
use crate::sqlite::tokens::quote_name;

/// What the copies may take of memory, where it has no limit. Any more spills.
const DEFAULT_BYTES: usize = 2 << 30;
/// Under a limit, they get the same share as each of SQLite's caches.
const SHARES_PER_LIMIT: usize = 8;

pub struct TemporaryTables {
    /// By lower-case name.
    copies: Mutex<HashMap<String, TableCopy>>,
    room: usize,
}

struct TableCopy {
    schema: TableSchema,
    rows: KeptRows,
    is_owed: bool,
}

impl TableCopy {
    fn table(&self) -> CatalogTable {
        CatalogTable {
            schema: self.schema.clone(),
            origin: Origin::Temporary(self.rows.clone()),
        }
    }
}

/// A result as columns. It fails if those cannot hold its values as SQLite does.
pub struct Collected {
    rows: Keeper,
    room: usize,
    /// Why it has failed, if it has.
    pub obstacle: Option<&'static str>,
}

impl Collected {
    /// The table has its parts in the order of their numbers.
    pub fn push(&mut self, part: usize, chunk: Chunk) -> Result<()> {
        if !chunk.odd.is_empty() {
            self.obstacle = Some("its values of several types");
        } else if chunk.columns.iter().any(has_negative_zero) {
            self.obstacle = Some("its negative zero");
        }
        match self.obstacle {
            Some(obstacle) => Err(Error::query(obstacle)),
            None if chunk.rows() == 0 => Ok(()),
            None => self.rows.push(part, chunk),
        }
    }
}

impl Sink for Collected {
    /// Forgets any earlier rows.
    fn begin(&mut self, _: &[String], kinds: &[Kind]) -> Result<()> {
        self.rows = Keeper::new(kinds.to_vec(), self.room);
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.push(0, chunk)
    }

    fn needs_settled_kinds(&self) -> bool {
        true
    }

    fn restart(&mut self) -> Result<bool> {
        self.begin(&[], &[]).map(|()| true)
    }
}

/// Arrow tells it from 0.0, where SQLite does not.
fn has_negative_zero(column: &ArrayRef) -> bool {
    let reals = column.as_primitive_opt::<Float64Type>();
    let mut reals = reals.into_iter().flatten().flatten();
    reals.any(|real| real == 0.0 && real.is_sign_negative())
}

impl TemporaryTables {
    pub fn new(memory_limit: Option<usize>) -> Self {
        Self {
            copies: Mutex::default(),
            room: memory_limit.map_or(DEFAULT_BYTES, |limit| limit / SHARES_PER_LIMIT),
        }
    }

    pub fn collector(&self) -> Collected {
        let copies = lock(&self.copies);
        let used: usize = copies
            .values()
            .map(|copy| copy.rows.bytes_in_memory())
            .sum();
        Collected {
            rows: Keeper::new(Vec::new(), 0),
            room: self.room.saturating_sub(used),
            obstacle: None,
        }
    }

    /// Gives `rows` to a table that SQLite has just created, and left empty.
    pub fn fill(&self, name: &str, rows: Collected, embedded: &Embedded) -> Result<()> {
        let copy = copy_of(name, rows, embedded, true)?;
        let mut columns = copy.schema.columns.iter();
        if columns.all(|column| is_kept_as_it_is(column.kind, &column.declared)) {
            lock(&self.copies).insert(name.to_owned(), copy);
            return Ok(());
        }
        embedded.fill_temporary(name, &copy.rows)
    }

    /// Reads the table out of SQLite, unless there is a copy.
    pub fn table(&self, name: &str, embedded: &Embedded) -> PlanResult<CatalogTable> {
        if let Some(copy) = lock(&self.copies).get(name) {
            return Ok(copy.table());
        }
        if !embedded.is_plain_table(name)? {
            return decline(format!("the definition of the temporary table {name}"));
        }
        let mut rows = self.collector();
        let select = format!("SELECT * FROM temp.{} NOT INDEXED", quote_name(name));
        let outcome = embedded.deliver(&select, &mut rows);
        if let Some(obstacle) = rows.obstacle {
            return decline(format!("the temporary table {name}, with {obstacle}"));
        }
        outcome?;
        let copy = copy_of(name, rows, embedded, false)?;
        let table = copy.table();
        lock(&self.copies).insert(name.to_owned(), copy);
        Ok(table)
    }

    /// Inserts what is owed to the tables that `is_read` picks.
    pub fn settle(&self, embedded: &Embedded, is_read: impl Fn(&str) -> bool) -> Result<()> {
        for (name, copy) in lock(&self.copies).iter_mut() {
            if copy.is_owed && is_read(name) {
                embedded.fill_temporary(name, &copy.rows)?;
                copy.is_owed = false;
            }
        }
        Ok(())
    }

    /// Before a statement that may change any table.
    pub fn give_up(&self, embedded: &Embedded) -> Result<()> {
        self.settle(embedded, |_| true)?;
        lock(&self.copies).clear();
        Ok(())
    }
}

fn copy_of(name: &str, rows: Collected, embedded: &Embedded, is_owed: bool) -> Result<TableCopy> {
    let declared = embedded.columns_of(name)?;
    let names = declared.iter().map(|(name, _)| name.as_str());
    let mut schema = TableSchema::plain(name, names.zip(rows.rows.kinds.iter().copied()));
    for (column, (_, declared)) in schema.columns.iter_mut().zip(declared) {
        column.declared = declared;
    }
    Ok(TableCopy {
        schema,
        rows: rows.rows.finish()?,
        is_owed,
    })
}

/// Whether a column that `CREATE TABLE … AS` has declared converts no value of this kind.
fn is_kept_as_it_is(kind: Kind, declared: &str) -> bool {
    matches!(
        (declared, kind),
        ("" | "BLOB", _)
            | ("INT" | "NUM", Kind::Integer)
            | ("REAL", Kind::Real)
            | ("TEXT", Kind::Text)
    )
}
