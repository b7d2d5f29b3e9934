//! Creates and fills those of the user's tables whose rows come from DataFusion.

use super::connection::Embedded;
use super::failure::query_error;
use crate::cells::Forward;
use crate::error::Result;
use crate::query::kept_rows::KeptRows;
use crate::query::spelling::mentioned_names;
use crate::runtime::cancel;
use crate::sqlite::tokens::quote_name;

impl Embedded {
    /// Runs `CREATE TEMP TABLE name AS …` over inputs without rows, for its columns alone.
    pub fn create_empty(&self, name: &str, sql: &str) -> Result<()> {
        self.deliver(sql, &mut Forward(&mut |_| Ok(())))?;
        self.empty(name)
    }

    fn empty(&self, name: &str) -> Result<()> {
        cancel::suspended(|| self.execute(&format!("DELETE FROM temp.{}", quote_name(name))))
    }

    /// The table must be empty, and is so again after a failure.
    pub fn fill_temporary(&self, name: &str, rows: &KeptRows) -> Result<()> {
        let marks = vec!["?"; self.columns_of(name)?.len()].join(", ");
        let sql = format!("INSERT INTO temp.{} VALUES ({marks})", quote_name(name));
        let mut insert = self.sqlite.prepare(&sql).map_err(query_error)?;
        cancel::suspended(|| self.execute("SAVEPOINT filling"))?;
        let filled = rows.each_chunk(&mut |chunk| {
            cancel::check()?;
            // An interruption would also end a transaction of the user's.
            cancel::suspended(|| {
                chunk.each_row(|_, cells| {
                    let inserted = insert.execute(rusqlite::params_from_iter(cells));
                    inserted.map(drop).map_err(query_error)
                })
            })
        });
        let emptied = filled
            .as_ref()
            .map_or_else(|_| self.empty(name), |()| Ok(()));
        let released = cancel::suspended(|| self.execute("RELEASE filling"));
        filled.and(emptied).and(released)
    }

    /// False for a table whose columns may compare or convert otherwise than their types say.
    pub fn is_plain_table(&self, name: &str) -> Result<bool> {
        let select = "SELECT sql FROM temp.sqlite_schema WHERE type = 'table' AND lower(name) = ?";
        let sql = self
            .sqlite
            .query_row(select, [name], |row| row.get::<_, String>(0));
        let words = mentioned_names(&sql.map_err(query_error)?);
        Ok(!["collate", "strict", "virtual"]
            .iter()
            .any(|word| words.contains(*word)))
    }

    /// Whether a transaction of the user's is open, which could be rolled back at any time.
    pub fn is_in_transaction(&self) -> bool {
        !self.sqlite.is_autocommit()
    }
}
