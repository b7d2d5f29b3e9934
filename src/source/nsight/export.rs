//! An export's tables, of which any may be missing, and whose columns vary by version.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use rusqlite::Connection;

use crate::cells::{Cell, FastMap};
use crate::error::{ErrorContext, Result};
use crate::runtime::cancel;
use crate::source::sqlite_file::SqliteFile;
use crate::sqlite::scratch::{copy_fault, open_immutable};
use crate::sqlite::tokens::quote_name;

pub struct Export<'f> {
    file: &'f SqliteFile,
    sqlite: Connection,
}

impl<'f> Export<'f> {
    pub fn open(file: &'f SqliteFile) -> Result<Self> {
        Ok(Self {
            file,
            sqlite: open_immutable(&file.database)?,
        })
    }

    pub fn name(&self) -> &Path {
        &self.file.database.name
    }

    /// Those with these starts to their names.
    pub fn table_names(&self, starts: &[&str]) -> impl Iterator<Item = &str> {
        let names = self.file.tables().map(|table| table.name.as_str());
        names.filter(|name| starts.iter().any(|start| name.starts_with(start)))
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        cancel::check()?;
        result.map_err(|error| copy_fault(self.name(), error))
    }

    /// A table that is missing has no rows, and a column that is missing is NULL.
    pub fn each_row(
        &self,
        table: &str,
        columns: &[&str],
        mut visit: impl FnMut(&[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        if self.file.table(table).is_none() {
            return Ok(());
        }
        let table = quote_name(table);
        let everything = self.checked(self.sqlite.prepare(&format!("SELECT * FROM {table}")))?;
        let present: HashSet<&str> = everything.column_names().collect();
        let column = |name: &&str| {
            if present.contains(name) {
                quote_name(name)
            } else {
                "NULL".to_owned()
            }
        };
        let list: Vec<String> = columns.iter().map(column).collect();
        let select = format!("SELECT {} FROM {table}", list.join(", "));
        let mut statement = self.checked(self.sqlite.prepare(&select))?;
        let mut rows = self.checked(statement.query([]))?;
        while let Some(row) = self.checked(rows.next())? {
            let cells = (0..columns.len()).map(|column| row.get_ref(column).map(Cell::from));
            visit(&cells.collect::<Result<Vec<_>, _>>().or_bug()?)?;
        }
        Ok(())
    }

    pub fn count(&self, table: &str) -> Result<i64> {
        let select = format!("SELECT count(*) FROM {}", quote_name(table));
        self.checked(self.sqlite.query_one(&select, [], |row| row.get(0)))
    }

    /// The value of a row in a table of names and values.
    pub fn setting(&self, table: &str, name: &str) -> Result<Option<String>> {
        let mut found = None;
        self.each_row(table, &["name", "value"], |row| {
            if found.is_none() && row[0].as_str() == Some(name) {
                found = Some(row[1].to_string());
            }
            Ok(())
        })?;
        Ok(found)
    }
}

/// Looks texts up one by one. `StringIds` also holds the program's output, so it is never copied.
pub struct Strings<'e> {
    export: &'e Export<'e>,
    known: FastMap<i64, Rc<str>>,
}

impl<'e> Strings<'e> {
    pub fn new(export: &'e Export<'e>) -> Self {
        Self {
            export,
            known: FastMap::default(),
        }
    }

    /// Empty for an id that is NULL or unknown.
    pub fn get(&mut self, id: Cell<'_>) -> Result<Rc<str>> {
        let id = id.integer().unwrap_or(i64::MIN);
        if let Some(text) = self.known.get(&id) {
            return Ok(Rc::clone(text));
        }
        let select = "SELECT (SELECT value FROM StringIds WHERE id = ?1)";
        let text = self
            .export
            .sqlite
            .prepare_cached(select)
            .and_then(|mut statement| {
                statement.query_one([id], |row| Ok(Cell::from(row.get_ref(0)?).to_string()))
            });
        let text: Rc<str> = self.export.checked(text)?.into();
        self.known.insert(id, Rc::clone(&text));
        Ok(text)
    }
}
