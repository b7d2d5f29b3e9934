//! Runs a statement in SQLite, over a copy of what it reads.
//!
//! 1. Each view that it mentions is hidden behind an empty temporary table of the same name, since
//!    DataFusion computes a view much faster than SQLite would from the base tables.
//! 2. The statement is compiled, and the guard reports the columns that it reads. Those of the
//!    views are filled. A view that DataFusion cannot give is uncovered again.
//! 3. It is compiled once more, and the base tables that it now reads are filled.
//! 4. Once it has run, all copies are removed.

use std::collections::BTreeSet;

use super::connection::Embedded;
use super::failure::query_error;
use super::flattening::{self, MAX_FLATTENED_DEPTH};
use super::guard::{Database, Reads};
use crate::cells::{Chunk, Sink};
use crate::error::{Error, Result};
use crate::query::catalog::{Catalog, Entry};
use crate::query::spelling::mentioned_names;
use crate::runtime::cancel;
use crate::sqlite::definition::name_and_columns;
use crate::sqlite::tokens::{quote_name, tokenize};

/// Streams the named columns of a table or view, with `None` for a fresh start. False if it cannot.
type Read<'r> =
    &'r dyn Fn(&str, &[String], &mut dyn FnMut(Option<Chunk>) -> Result<()>) -> Result<bool>;

pub struct Inputs<'i> {
    pub catalog: &'i Catalog,
    pub read: Read<'i>,
    /// False to have SQLite run our views too.
    pub copies_views: bool,
}

/// The copies for one statement.
struct Copies<'c> {
    embedded: &'c Embedded,
    inputs: &'c Inputs<'c>,
    sql: &'c str,
    /// The names in the statement and in the user's views.
    mentioned: BTreeSet<String>,
    /// Statements that remove the copies.
    undo: Vec<String>,
}

impl Embedded {
    /// `depth` is how many queries lie within one another in `sql`.
    pub fn run(
        &self,
        sql: &str,
        depth: usize,
        inputs: &Inputs<'_>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut mentioned = mentioned_names(sql);
        for view in self.temporary()?.values().flatten() {
            mentioned.extend(mentioned_names(view));
        }
        let mut copies = Copies {
            embedded: self,
            inputs,
            sql,
            mentioned,
            undo: Vec::new(),
        };
        flattening::allow(&self.sqlite, depth <= MAX_FLATTENED_DEPTH);
        let result = copies.make().and_then(|()| self.deliver(sql, sink));
        flattening::allow(&self.sqlite, false);
        let undone = cancel::suspended(|| copies.undo.iter().try_for_each(|sql| self.execute(sql)));
        result.and(undone)
    }
}

impl Copies<'_> {
    fn make(&mut self) -> Result<()> {
        if self.inputs.copies_views && !is_about_names(self.sql) {
            self.copy_views()?;
        }
        self.copy_tables()
    }

    fn copy_views(&mut self) -> Result<()> {
        let hidden = self.hide_views()?;
        for ((database, view), columns) in self.reads()? {
            if database != Database::Temp || !hidden.contains(&view) {
                continue;
            }
            if !self.fill(database, &view, &columns)? {
                self.embedded
                    .execute(&format!("DROP TABLE temp.{}", quote_name(&view)))?;
            }
        }
        Ok(())
    }

    fn hide_views(&mut self) -> Result<BTreeSet<String>> {
        let temporary = self.embedded.temporary()?;
        let mut hidden = BTreeSet::new();
        for name in &self.mentioned {
            let is_view = matches!(self.inputs.catalog.find(name), Some(Entry::View(_)));
            if !is_view || temporary.contains_key(name) {
                continue;
            }
            let columns = self.embedded.columns_of(name)?;
            let columns = columns
                .iter()
                .map(|(name, declared)| (name.as_str(), declared.as_str()));
            let signature = name_and_columns(name, columns);
            self.embedded
                .execute(&format!("CREATE TEMP TABLE {signature}"))?;
            self.undo
                .push(format!("DROP TABLE IF EXISTS temp.{}", quote_name(name)));
            hidden.insert(name.clone());
        }
        Ok(hidden)
    }

    fn copy_tables(&mut self) -> Result<()> {
        let temporary = self.embedded.temporary()?;
        for ((database, table), columns) in self.reads()? {
            let is_table = matches!(self.inputs.catalog.find(&table), Some(Entry::Table(_)));
            if database != Database::Main || !is_table || temporary.contains_key(&table) {
                continue;
            }
            self.undo
                .push(format!("DROP INDEX IF EXISTS main.{}", index_name(&table)));
            self.undo
                .push(format!("DELETE FROM main.{}", quote_name(&table)));
            if !self.fill(database, &table, &columns)? {
                return Err(Error::internal(format!("table {table} cannot be scanned")));
            }
        }
        Ok(())
    }

    fn reads(&self) -> Result<Reads> {
        self.embedded.prepare(self.sql)?;
        let temporary = self.embedded.temporary()?;
        let database_of = |table: &str| {
            if temporary.contains_key(table) {
                Database::Temp
            } else {
                Database::Main
            }
        };
        let mut reads = self.embedded.guard.take_reads(database_of);
        // SQLite does not report a table that is used only in a USING or NATURAL join.
        if self.mentioned.contains("using") || self.mentioned.contains("natural") {
            for name in &self.mentioned {
                if self.embedded.declared.contains(name) {
                    reads.entry((database_of(name), name.clone())).or_default();
                }
            }
        }
        Ok(reads)
    }

    /// Never empty, since rows must be there to be counted.
    fn needed_columns(&self, table: &str, read: &BTreeSet<String>) -> Result<Vec<String>> {
        // Nor does SQLite report the columns of USING and NATURAL joins.
        let is_needed = |column: &&String| {
            let column = column.to_ascii_lowercase();
            read.contains(&column)
                || self.mentioned.contains(&column)
                || self.mentioned.contains("natural")
        };
        let all = self.embedded.columns_of(table)?;
        let mut names = all.iter().map(|(name, _)| name);
        let mut needed: Vec<String> = names.clone().filter(is_needed).cloned().collect();
        if needed.is_empty() {
            needed.extend(names.next().cloned());
        }
        Ok(needed)
    }

    /// False if the rows cannot be had.
    fn fill(&self, database: Database, table: &str, read: &BTreeSet<String>) -> Result<bool> {
        let embedded = self.embedded;
        let columns = self.needed_columns(table, read)?;
        embedded.execute("SAVEPOINT copying")?;
        let filled = self.insert_rows(database, table, &columns);
        // An interruption may have ended the transaction already.
        if !embedded.sqlite.is_autocommit() {
            cancel::suspended(|| embedded.execute("RELEASE copying"))?;
        }
        let is_filled = filled?;
        let has = |key: &str| columns.iter().any(|column| column == key);
        if database == Database::Main && has("id") && has("guid") {
            let index = index_name(table);
            let table = quote_name(table);
            embedded.execute(&format!("CREATE INDEX main.{index} ON {table} (id, guid)"))?;
        }
        Ok(is_filled)
    }

    fn insert_rows(&self, database: Database, table: &str, columns: &[String]) -> Result<bool> {
        let target = format!("{}.{}", database.name(), quote_name(table));
        let names: Vec<String> = columns.iter().map(|name| quote_name(name)).collect();
        let marks = vec!["?"; columns.len()].join(", ");
        let sql = format!(
            "INSERT INTO {target} ({}) VALUES ({marks})",
            names.join(", ")
        );
        let mut insert = self.embedded.sqlite.prepare(&sql).map_err(query_error)?;
        (self.inputs.read)(table, columns, &mut |chunk| match chunk {
            Some(chunk) => chunk.each_row(|_, cells| {
                let inserted = insert.execute(rusqlite::params_from_iter(cells));
                inserted.map(drop).map_err(query_error)
            }),
            None => self.embedded.execute(&format!("DELETE FROM {target}")),
        })
    }
}

/// Such a statement must see our views as views.
fn is_about_names(sql: &str) -> bool {
    tokenize(sql).iter().any(|token| {
        let is_pragma = token.text.to_ascii_lowercase().starts_with("pragma");
        is_pragma || token.is_any(&["VIEW", "DROP", "ALTER"])
    })
}

fn index_name(table: &str) -> String {
    quote_name(&format!("{table} by id"))
}
