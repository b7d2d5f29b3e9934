//! The SQLite connection of a session. It checks every statement and names its columns, keeps the user's
//! temporary views, and runs what DataFusion declines.
//!
//! The run's tables are declared empty, when first mentioned. To run a statement here, just the columns that it
//! reads are copied in. A view is best copied whole, into a temporary table that hides it for that long.

pub mod extras;
mod guard;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use guard::Guard;
use rusqlite::{Connection, Statement};

use super::catalog::{Catalog, Entry};
use crate::cells::{Cell, Chunk, Kind, Sink, Value};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;
use crate::sqlite::definition::{create_table, name_and_columns};
use crate::sqlite::tokens::{Class, quote_name, tokenize};

const CHUNK_ROWS: usize = 4096;

pub struct Embedded {
    sqlite: Connection,
    guard: Guard,
    declared: HashSet<String>,
}

/// Streams the named columns of a table or view, with `None` for a fresh start. False if DataFusion cannot give them.
pub type Copier<'c> =
    &'c dyn Fn(&str, &[String], &mut dyn FnMut(Option<Chunk>) -> Result<()>) -> Result<bool>;

pub fn query_error(error: rusqlite::Error) -> Error {
    match error {
        _ if cancel::requested() => Error::interrupted(),
        rusqlite::Error::SqlInputError { msg, .. } => Error::query(msg),
        other => Error::query(other),
    }
}

/// Every name that a statement may mean, in lower case. Strings count, for `PRAGMA table_info('kernels')`.
pub fn mentioned(sql: &str) -> BTreeSet<String> {
    tokenize(sql)
        .iter()
        .filter(|token| !matches!(token.class, Class::Number | Class::Symbol))
        .map(|token| token.value().to_ascii_lowercase())
        .collect()
}

impl Embedded {
    pub fn new(memory_limit: Option<usize>) -> Result<Self> {
        // An unnamed database moves to a temporary file once it outgrows its cache.
        let mut sqlite = Connection::open("").or_bug()?;
        let cache_kib = memory_limit.map_or(256 << 20, |limit| limit / 4) >> 10;
        sqlite
            .execute_batch(&format!(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -{cache_kib}; PRAGMA temp.cache_size = -{cache_kib}"
            ))
            .or_bug()?;
        sqlite
            .progress_handler(50_000, Some(cancel::requested))
            .or_bug()?;
        extras::register(&sqlite).or_bug()?;
        let guard = Guard::install(&mut sqlite).or_bug()?;
        Ok(Self {
            sqlite,
            guard,
            declared: HashSet::new(),
        })
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.sqlite.execute_batch(sql).map_err(query_error)
    }

    /// Makes known to SQLite whatever `sql` mentions.
    pub fn declare(&mut self, catalog: &Catalog, sql: &str) -> Result<()> {
        for name in mentioned(sql) {
            let Some(entry) = catalog
                .find(&name)
                .filter(|_| self.declared.insert(name.clone()))
            else {
                continue;
            };
            match entry {
                Entry::View(view) => self
                    .declare(catalog, &view.sql)
                    .and_then(|()| self.execute(&view.sql))?,
                Entry::Table(table) => self.execute(&create_table(
                    &name,
                    table
                        .schema
                        .columns
                        .iter()
                        .map(|column| (column.name.as_str(), column.declared.as_str())),
                ))?,
            }
        }
        Ok(())
    }

    fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        let statement = self
            .guard
            .watching(|| self.sqlite.prepare(sql))
            .map_err(|error| self.guard.refusal().unwrap_or_else(|| query_error(error)))?;
        if statement.parameter_count() > 0 {
            Err(Error::query(
                "the statement has a parameter, and nothing binds it",
            ))
        } else {
            Ok(statement)
        }
    }

    /// Checks a user's statement, and returns the names of its columns.
    pub fn column_names(&self, sql: &str) -> Result<Vec<String>> {
        Ok(self
            .prepare(sql)?
            .column_names()
            .map(str::to_owned)
            .collect())
    }

    /// The name and declared type of each column of a table or view.
    pub fn columns_of(&self, name: &str) -> Result<Vec<(String, String)>> {
        let statement = self
            .sqlite
            .prepare(&format!("SELECT * FROM {}", quote_name(name)))
            .map_err(query_error)?;
        Ok(statement
            .columns()
            .map(|column| {
                (
                    column.name().to_owned(),
                    column.decl_type().unwrap_or("").to_owned(),
                )
            })
            .collect())
    }

    /// The user's views with their SQL, and tables without.
    pub fn temporary(&self) -> Result<HashMap<String, Option<String>>> {
        let mut list = self.sqlite.prepare_cached("SELECT lower(name), iif(type = 'view', sql, NULL) FROM temp.sqlite_schema WHERE type IN ('view', 'table')").map_err(query_error)?;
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

    /// `copies_views` is false to have SQLite run our views too.
    pub fn run(
        &self,
        catalog: &Catalog,
        sql: &str,
        copier: Copier<'_>,
        copies_views: bool,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut undo = Vec::new();
        let result = self
            .copy_inputs(catalog, sql, copier, copies_views, &mut undo)
            .and_then(|()| self.deliver(sql, sink));
        let undone = cancel::suspended(|| undo.iter().try_for_each(|sql| self.execute(sql)));
        result.and(undone)
    }

    fn copy_inputs(
        &self,
        catalog: &Catalog,
        sql: &str,
        copier: Copier<'_>,
        copies_views: bool,
        undo: &mut Vec<String>,
    ) -> Result<()> {
        let temporary = self.temporary()?;
        let mut names = mentioned(sql);
        names.extend(
            temporary
                .values()
                .flatten()
                .flat_map(|view| mentioned(view)),
        );
        let is_about_names = tokenize(sql).iter().any(|token| {
            token.text.to_ascii_lowercase().starts_with("pragma")
                || token.is_any(&["VIEW", "DROP", "ALTER"])
        });
        let mut hidden = BTreeSet::new();
        for name in names.iter().filter(|name| {
            copies_views
                && !is_about_names
                && !temporary.contains_key(*name)
                && matches!(catalog.find(name), Some(Entry::View(_)))
        }) {
            let columns = self.columns_of(name)?;
            let columns = columns
                .iter()
                .map(|(name, declared)| (name.as_str(), declared.as_str()));
            self.execute(&format!(
                "CREATE TEMP TABLE {}",
                name_and_columns(name, columns)
            ))?;
            undo.push(format!("DROP TABLE IF EXISTS temp.{}", quote_name(name)));
            hidden.insert(name.clone());
        }
        // SQLite does not report the columns of USING and NATURAL joins as read.
        let is_needed = |read: &BTreeSet<String>, column: &str| {
            [read, &names]
                .iter()
                .any(|set| set.contains(&column.to_ascii_lowercase()))
                || names.contains("natural")
        };
        let needed = |table: &str, read: &BTreeSet<String>| {
            Ok::<Vec<String>, Error>(
                self.columns_of(table)?
                    .into_iter()
                    .map(|(name, _)| name)
                    .filter(|name| is_needed(read, name))
                    .collect(),
            )
        };
        for (view, read) in self
            .reads(sql, &names)?
            .into_iter()
            .filter(|((is_temporary, view), _)| *is_temporary && hidden.contains(view))
            .map(|((_, view), read)| (view, read))
        {
            if !self.copy("temp", &view, &needed(&view, &read)?, copier)? {
                self.execute(&format!("DROP TABLE temp.{}", quote_name(&view)))?;
            }
        }
        for ((is_temporary, table), read) in self.reads(sql, &names)? {
            if !is_temporary
                && !temporary.contains_key(&table)
                && matches!(catalog.find(&table), Some(Entry::Table(_)))
            {
                undo.push(format!(
                    "DROP INDEX IF EXISTS main.{}; DELETE FROM main.{}",
                    quote_name(&format!("{table} by id")),
                    quote_name(&table)
                ));
                if !self.copy("main", &table, &needed(&table, &read)?, copier)? {
                    return Err(Error::internal(format!("table {table} cannot be scanned")));
                }
            }
        }
        Ok(())
    }

    /// The columns that a statement reads, by whether their table is temporary and by its name.
    fn reads(
        &self,
        sql: &str,
        mentioned: &BTreeSet<String>,
    ) -> Result<BTreeMap<(bool, String), BTreeSet<String>>> {
        self.prepare(sql)?;
        let temporary = self.temporary()?;
        let mut reads = self.guard.take_reads(|table| temporary.contains_key(table));
        // A table that is used only in a USING or NATURAL join is not reported either.
        if mentioned.contains("using") || mentioned.contains("natural") {
            mentioned
                .iter()
                .filter(|name| self.declared.contains(*name))
                .for_each(|name| {
                    _ = reads
                        .entry((temporary.contains_key(name), name.clone()))
                        .or_default()
                });
        }
        Ok(reads)
    }

    fn copy(
        &self,
        database: &str,
        table: &str,
        columns: &[String],
        copier: Copier<'_>,
    ) -> Result<bool> {
        let mut columns = columns.to_vec();
        if columns.is_empty() {
            columns.extend(
                self.columns_of(table)?
                    .into_iter()
                    .map(|(name, _)| name)
                    .take(1),
            );
        }
        let (list, marks) = (
            columns
                .iter()
                .map(|name| quote_name(name))
                .collect::<Vec<_>>()
                .join(", "),
            vec!["?"; columns.len()].join(", "),
        );
        let mut insert = self
            .sqlite
            .prepare(&format!(
                "INSERT INTO {database}.{} ({list}) VALUES ({marks})",
                quote_name(table)
            ))
            .map_err(query_error)?;
        self.execute("SAVEPOINT copying")?;
        let copied = copier(table, &columns, &mut |chunk| match chunk {
            Some(chunk) => chunk.each_row(|_, cells| {
                insert
                    .execute(rusqlite::params_from_iter(cells))
                    .map(drop)
                    .map_err(query_error)
            }),
            None => self.execute(&format!("DELETE FROM {database}.{}", quote_name(table))),
        });
        cancel::suspended(|| {
            if self.sqlite.is_autocommit() {
                Ok(())
            } else {
                self.execute("RELEASE copying")
            }
        })?;
        if database == "main"
            && copied.is_ok()
            && ["id", "guid"]
                .iter()
                .all(|key| columns.iter().any(|column| column == key))
        {
            self.execute(&format!(
                "CREATE INDEX main.{} ON {} (id, guid)",
                quote_name(&format!("{table} by id")),
                quote_name(table)
            ))?;
        }
        copied
    }

    fn deliver(&self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        if names.is_empty() {
            return self
                .guard
                .watching(|| statement.raw_execute())
                .map(drop)
                .map_err(query_error);
        }
        let mut kinds: Vec<Option<Kind>> = vec![None; names.len()];
        if sink.needs_settled_kinds() {
            self.each_chunk(&mut statement, &mut kinds, &mut |_, _| Ok(()))?;
        }
        let settled = |kinds: &[Option<Kind>]| {
            kinds
                .iter()
                .map(|kind| kind.unwrap_or(Kind::Text))
                .collect::<Vec<_>>()
        };
        sink.begin(&names, &settled(&kinds))?;
        self.each_chunk(&mut statement, &mut kinds, &mut |kinds, rows| {
            sink.chunk(Chunk::of_rows(&settled(kinds), rows))
        })
    }

    /// Widens `kinds` to fit the rows so far.
    fn each_chunk(
        &self,
        statement: &mut Statement<'_>,
        kinds: &mut [Option<Kind>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let (mut answer, mut rows) = (statement.raw_query(), Vec::new());
        while let Some(row) = answer.next().map_err(query_error)? {
            let cells = kinds.iter_mut().enumerate().map(|(column, kind)| {
                let cell = row.get_ref(column).map_or(Cell::Null, Cell::from);
                *kind = kind.iter().copied().chain(cell.kind()).reduce(Kind::widen);
                cell.to_value()
            });
            rows.push(cells.collect());
            if rows.len() == CHUNK_ROWS {
                visit(kinds, &std::mem::take(&mut rows))?;
            }
        }
        if rows.is_empty() {
            Ok(())
        } else {
            visit(kinds, &rows)
        }
    }
}

type Visitor<'v> = dyn FnMut(&[Option<Kind>], &[Vec<Value>]) -> Result<()> + 'v;
