//! Opens the connection, declares tables to it, and compiles statements under the guard.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, Statement};

use super::failure::query_error;
use super::guard::Guard;
use super::{extras, flattening};
use crate::error::{Error, ErrorContext, Result};
use crate::query::catalog::{Catalog, Entry};
use crate::query::spelling::{as_written, mentioned_names};
use crate::runtime::cancel;
use crate::sqlite::definition::create_table;
use crate::sqlite::tokens::quote_name;

const DEFAULT_CACHE_BYTES: usize = 256 << 20;
/// The copies of tables, those of views and each sort have a cache of their own.
const CACHES_PER_LIMIT: usize = 8;
/// How many of SQLite's steps pass between two looks for a cancellation.
const PROGRESS_STEPS: i32 = 2_000;

const LIST_TEMPORARY: &str = "SELECT lower(name), iif(type = 'view', sql, NULL) \
                              FROM temp.sqlite_schema WHERE type IN ('view', 'table')";

pub struct Embedded {
    pub(super) sqlite: Connection,
    pub(super) guard: Guard,
    /// In lower case.
    pub(super) declared: HashSet<String>,
}

impl Embedded {
    pub fn new(memory_limit: Option<usize>) -> Result<Self> {
        // An unnamed database moves to a temporary file once it outgrows its cache.
        let mut sqlite = Connection::open("").or_bug()?;
        let cache_kib =
            memory_limit.map_or(DEFAULT_CACHE_BYTES, |limit| limit / CACHES_PER_LIMIT) >> 10;
        let settings = format!(
            "PRAGMA journal_mode = OFF; \
             PRAGMA cache_size = -{cache_kib}; \
             PRAGMA temp.cache_size = -{cache_kib}"
        );
        sqlite.execute_batch(&settings).or_bug()?;
        sqlite
            .progress_handler(PROGRESS_STEPS, Some(cancel::requested))
            .or_bug()?;
        extras::register(&sqlite).or_bug()?;
        flattening::allow(&sqlite, false);
        let guard = Guard::install(&mut sqlite).or_bug()?;
        Ok(Self {
            sqlite,
            guard,
            declared: HashSet::new(),
        })
    }

    /// For our own statements, which the guard lets through.
    pub(super) fn execute(&self, sql: &str) -> Result<()> {
        self.sqlite.execute_batch(sql).map_err(query_error)
    }

    pub fn declare_mentioned(&mut self, catalog: &Catalog, sql: &str) -> Result<()> {
        mentioned_names(sql)
            .iter()
            .try_for_each(|name| self.declare(catalog, name))
    }

    /// Makes a table or view known to SQLite, if the catalog has one of that name.
    pub fn declare(&mut self, catalog: &Catalog, name: &str) -> Result<()> {
        let name = name.to_ascii_lowercase();
        let Some(entry) = catalog.find(&name) else {
            return Ok(());
        };
        if !self.declared.insert(name.clone()) {
            return Ok(());
        }
        match entry {
            Entry::View(view) => {
                self.declare_mentioned(catalog, &view.sql)?;
                self.execute(&view.sql)
            }
            Entry::Table(table) => self.execute(&create_table(&name, table.declared_columns())),
        }
    }

    pub(super) fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        let statement = match self.guard.watching(|| self.sqlite.prepare(sql)) {
            Ok(statement) => statement,
            Err(error) => return Err(self.guard.refusal().unwrap_or_else(|| query_error(error))),
        };
        if statement.parameter_count() > 0 {
            return Err(Error::query(
                "the statement has a parameter, and nothing binds it",
            ));
        }
        Ok(statement)
    }

    /// Checks a user's statement, and returns the names of its columns.
    pub fn column_names(&self, sql: &str) -> Result<Vec<String>> {
        Ok(names_of(&self.prepare(sql)?))
    }

    /// The name and declared type of each column of a table or view.
    pub fn columns_of(&self, name: &str) -> Result<Vec<(String, String)>> {
        let select = format!("SELECT * FROM {}", quote_name(name));
        let statement = self.sqlite.prepare(&select).map_err(query_error)?;
        let types = statement
            .columns()
            .map(|column| column.decl_type().unwrap_or("").to_owned());
        Ok(names_of(&statement).into_iter().zip(types).collect())
    }

    /// The user's views with their SQL, and tables without.
    pub fn temporary(&self) -> Result<HashMap<String, Option<String>>> {
        let mut list = self
            .sqlite
            .prepare_cached(LIST_TEMPORARY)
            .map_err(query_error)?;
        list.query_map([], |row| row.try_into())
            .and_then(Iterator::collect)
            .map_err(query_error)
    }

    pub fn function_names(&self) -> Vec<String> {
        let names = self
            .sqlite
            .prepare("SELECT DISTINCT name FROM pragma_function_list")
            .and_then(|mut list| list.query_map([], |row| row.get(0))?.collect());
        names.unwrap_or_default()
    }
}

pub fn names_of(statement: &Statement<'_>) -> Vec<String> {
    statement.column_names().map(as_written).collect()
}
