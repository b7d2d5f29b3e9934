//! Writes a run's part of each table into a local folder, from which a ledger publishes it.
//!
//! Events are written in pieces, which threads or a cluster's tasks share. The analyses and the row
//! of `runs` need the whole run, and are written here.

use std::path::Path;
use std::sync::Arc;

use super::analyses::{self, Analyses};
use super::files::{FileSink, TableFiles};
use super::ledger::{LakeState, NewTable, RUNS, refuse_other_types};
use super::piece::{self, Piece};
use super::runs;
use crate::cells::{ColumnRequest, Value};
use crate::error::Result;
use crate::exec::Remote;
use crate::run::Run;
use crate::runtime::release_freed_memory;

pub struct TableWriter<'w> {
    pub run: &'w Run,
    pub folder: &'w Path,
    /// What errors call the output.
    pub lake: &'w Path,
    /// The tables whose columns the new files must have too.
    pub known: &'w LakeState,
}

impl TableWriter<'_> {
    fn known_columns(&self, table: &str) -> &[ColumnRequest] {
        self.known.table(table).map_or(&[], |table| &table.columns)
    }

    pub fn events(&self, remote: Option<&dyn Remote>) -> Result<Vec<NewTable>> {
        let run = self.run;
        let subjects = piece::subjects(&run.schema)?;
        let group_size = run
            .partitions
            .len()
            .div_ceil(piece::pieces_per_table(remote, &run.context));
        let groups = run.partitions.chunks(group_size);
        let mut pieces = Vec::new();
        for subject in &subjects {
            pieces.extend(groups.clone().map(|partitions| Piece {
                select: subject.select().to_owned(),
                columns: self.known_columns(&subject.name).to_vec(),
                partitions: partitions.to_vec(),
                schema: Arc::clone(&run.schema),
                folder: self.folder.to_owned(),
                name: self.lake.join(&subject.name),
            }));
        }
        let mut written = piece::write_all(pieces, remote, &run.context)?.into_iter();
        let mut tables = Vec::new();
        for subject in &subjects {
            let pieces = written.by_ref().take(groups.len());
            tables.push(join_pieces(run, self.lake, &subject.name, pieces)?);
        }
        Ok(tables)
    }

    pub fn analyses(&self, are_skipped: bool) -> Result<Vec<NewTable>> {
        let progress = self
            .run
            .context
            .progress("analysing", analyses::TABLES.len());
        let mut analyses = Analyses::new(self.run, are_skipped)?;
        let mut tables = Vec::new();
        for table in analyses::TABLES {
            release_freed_memory();
            let name = self.lake.join(table);
            let sink = || {
                FileSink::new(self.folder, &name, &self.run.partitions)
                    .leading_with(self.known_columns(table))
            };
            let (files, is_unknown) = analyses.write(table, sink)?;
            tables.push(NewTable {
                is_unknown,
                ..join_pieces(self.run, self.lake, table, [files])?
            });
            progress.advance(1);
        }
        Ok(tables)
    }

    pub fn row(&self, cells: Vec<(String, Value)>) -> Result<NewTable> {
        let columns = cells
            .iter()
            .map(|(name, value)| (&**name, runs::kind_of(name, value)));
        let row = cells.iter().map(|(_, value)| value.clone()).collect();
        let sink =
            FileSink::new(self.folder, self.lake, &[]).leading_with(self.known_columns(RUNS));
        let files = sink.write_rows(&Vec::from_iter(columns), &[row])?;
        join_pieces(self.run, self.lake, RUNS, [files])
    }
}

fn join_pieces(
    run: &Run,
    lake: &Path,
    name: &str,
    pieces: impl IntoIterator<Item = TableFiles>,
) -> Result<NewTable> {
    let mut table = NewTable {
        name: name.to_owned(),
        columns: Vec::new(),
        files: Vec::new(),
        is_unknown: false,
    };
    for piece in pieces {
        refuse_other_types(lake.join(name), &table.columns, &piece.columns)?;
        table.columns = piece.columns;
        table.files.extend(piece.files);
        for warning in piece.warnings {
            run.context.warn(warning);
        }
    }
    if table.files.iter().any(|file| file.rows > 0) {
        table.files.retain(|file| file.rows > 0);
    } else {
        table.files.truncate(1);
    }
    Ok(table)
}
