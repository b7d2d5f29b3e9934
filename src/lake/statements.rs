//! Writes the rows of several statements as one table's files.
//!
//! They share files, so that many small statements give few large files. But a statement may find
//! after any number of rows that it must start over, and a Parquet file cannot be cut back. In that
//! rare case all run again, each into files of its own.

use super::files::{FileSink, TableFiles};
use crate::error::Result;
use crate::query::Session;

/// Runs one statement, whose rows follow those of the one before.
pub type Add<'a> = &'a mut dyn FnMut(&mut Session, &str) -> Result<()>;

/// `statements` may be called twice.
pub fn write<'s>(
    new_sink: impl Fn() -> FileSink<'s>,
    statements: impl Fn(Add<'_>) -> Result<()>,
) -> Result<TableFiles> {
    let mut files = new_sink();
    statements(&mut |session, sql| {
        if !files.has_lost_rows() {
            session.stream(sql, &mut files)?;
            files.end_statement();
        }
        Ok(())
    })?;
    if files.has_lost_rows() {
        files = new_sink();
        statements(&mut |session, sql| {
            session.stream(sql, &mut files)?;
            files.settle()
        })?;
    }
    files.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::{ColumnRequest, Kind};
    use crate::parquet::Table;
    use crate::query::Setup;
    use crate::query::catalog::Catalog;
    use crate::runtime::{Context, Resources};
    use crate::store::Location;

    const ROWS: i64 = 30_000;
    const PLAIN: &str = "SELECT i FROM t";
    /// Only the last row overflows, which sends the statement to SQLite.
    const LATE: &str = "SELECT i * ((i / 30000 + 1) * 9223372036854775807 > 0) AS i FROM t";

    /// The number of files, and the values in them.
    fn written(statements: &[&str]) -> (usize, Vec<i64>) {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let context = Context::new(&Resources::default()).with_threads(1);
        let sink = || FileSink::new(folder, folder, &[]);
        let files = write(sink, |add| {
            let catalog = Catalog::of_tables(Vec::new());
            let mut session = Setup::default().session_over(catalog, &context)?;
            session.answer(&format!(
                "CREATE TEMP TABLE t AS WITH RECURSIVE n(i) AS
                 (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS}) SELECT i FROM n"
            ))?;
            statements.iter().try_for_each(|sql| add(&mut session, sql))
        });
        let files = files.unwrap().files;
        let table = Table::new(&Location::on_disk(folder), &files);
        let column = vec![ColumnRequest::new("i", Kind::Integer)];
        let chunks = table.read(&(0..table.rows()), column, &[]).unwrap();
        let values = chunks.flat_map(|chunk| chunk.unwrap().integers(0).values().to_vec());
        (files.len(), values.collect())
    }

    #[test]
    fn a_statement_that_starts_over_loses_and_doubles_no_row() {
        for (statements, files) in [
            ([PLAIN, PLAIN, PLAIN], 1),
            ([LATE, PLAIN, PLAIN], 1),
            ([PLAIN, LATE, PLAIN], 3),
        ] {
            let expected = statements.iter().flat_map(|_| 1..=ROWS).collect();
            assert!(written(&statements) == (files, expected), "{statements:?}");
        }
    }
}
