//! The layout that AMD's tools open: every process keeps its own tables.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use super::catalog;
use crate::cells::Cell;
use crate::error::{ErrorContext, Result};
use crate::exec::split;
use crate::package::manifest::{Layout, Manifest};
use crate::partition::Partition;
use crate::run::Run;
use crate::runtime::parallel;
use crate::source::{Piece, Table, WHOLE};
use crate::sqlite::build::{LeafWriter, WrittenLeaf, table_of, table_root};
use crate::sqlite::definition::Index;
use crate::sqlite::index::{IndexWriter, KeyColumn};
use crate::sqlite::record::Encoder;
use crate::sqlite::schema::Entry;
use crate::sqlite::tokens::{self, quote_name};

use crate::sqlite::writer::PageWriter;

struct Task<'r> {
    partition: &'r Partition,
    table: &'r Table,
    piece: Piece,
    is_last: bool,
}

struct Written {
    leaves: Vec<WrittenLeaf>,
    rows: u64,
    /// With a table's last piece: the root of each index, where we could build it.
    index_roots: Vec<Option<u32>>,
}

#[derive(Default)]
struct Catalog {
    entries: Vec<Entry>,
    names: HashSet<String>,
    sequences: Vec<(String, i64)>,
    /// Indexes on expressions or on part of a table, which only SQLite can fill.
    deferred: Vec<String>,
}

/// `path` is where `file` is.
pub fn write(run: &Run, file: File, path: &Path, name: &Path) -> Result<u64> {
    split::select_rows(run)?;
    let writer = PageWriter::new(file, name);
    let partitions: Vec<&Partition> = run
        .partitions
        .iter()
        .map(|partition| &**partition)
        .collect();
    let tasks: Vec<Task<'_>> = parallel::map(run.context.threads, &partitions, |partition| {
        tasks(partition)
    })?
    .into_iter()
    .flatten()
    .collect();
    let (mut catalog, mut leaves, mut rows) = (Catalog::default(), Vec::new(), 0);
    let progress = run.context.progress("merging", tasks.len());
    parallel::pipeline(
        run.context.threads,
        &tasks,
        |task| task.write(&writer),
        |task, written| {
            progress.advance(1);
            rows += written.rows;
            leaves.extend(written.leaves);
            if task.is_last {
                catalog.add(
                    task,
                    table_root(&writer, &leaves)?,
                    leaves.last().map(|leaf| leaf.last_rowid),
                    &written.index_roots,
                );
                leaves.clear();
            }
            Ok(())
        },
    )?;
    let Catalog {
        mut entries,
        sequences,
        deferred,
        ..
    } = catalog;
    if tasks.iter().any(|task| task.table.definition.autoincrement) {
        let root = table_of(
            &writer,
            sequences
                .iter()
                .map(|(table, last)| [Cell::text(table), Cell::Integer(*last)]),
        )?;
        entries.insert(
            0,
            Entry::table(
                "sqlite_sequence",
                root,
                "CREATE TABLE sqlite_sequence(name,seq)".to_owned(),
            ),
        );
    }
    entries.extend(catalog::manifest_tables(
        &writer,
        run,
        Manifest {
            partitions: crate::merge::records(run)?,
            ..Manifest::new(Layout::PerProcess)
        },
    )?);
    entries.extend(catalog::views(run, |base| {
        let tables = partitions
            .iter()
            .filter_map(|partition| Some((partition, partition.table(base)?)));
        tables
            .map(|(partition, table)| (partition.table_name(table), &*table.definition))
            .collect()
    })?);
    writer.finish(&entries)?;
    if !deferred.is_empty() {
        let sqlite = rusqlite::Connection::open(path).writing(name)?;
        sqlite
            .execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF",
            )
            .writing(name)?;
        deferred
            .iter()
            .try_for_each(|index| sqlite.execute(index, []).map(drop))
            .writing(name)?;
    }
    Ok(rows)
}

fn tasks(partition: &Partition) -> Result<Vec<Task<'_>>> {
    let mut tasks = Vec::new();
    for table in partition.tables() {
        let mut pieces = if table.is_in_small_file() {
            Vec::new()
        } else {
            table.split(split::PIECE_ROWS)?
        };
        if pieces.is_empty() {
            pieces.push(WHOLE);
        }
        let last = pieces.len() - 1;
        tasks.extend(
            pieces
                .into_iter()
                .enumerate()
                .map(|(position, piece)| Task {
                    partition,
                    table,
                    piece,
                    is_last: position == last,
                }),
        );
    }
    Ok(tasks)
}

impl Task<'_> {
    fn write(&self, writer: &PageWriter) -> Result<Written> {
        let mut leaves = LeafWriter::new(writer);
        let Self {
            partition, table, ..
        } = self;
        if table.has_own_pages()
            && partition.rewrites(table).is_empty()
            && partition.can_drop_by_rowid(table)
        {
            let dropped = partition.dropped(table)?;
            let mut range = self.piece.range.clone();
            if let Some(dropped) = &dropped {
                range =
                    *range.start().max(dropped.kept.start())..=*range.end().min(dropped.kept.end());
            }
            if !range.is_empty() {
                leaves
                    .copy(
                        table.own_pages(range)?,
                        dropped.as_ref().map(|dropped| &*dropped.keys),
                    )
                    .map_err(|error| error.within(format!("table {}", table.base())))?;
            }
        } else {
            self.encode(&mut leaves)?;
        }
        let indexes = self
            .table
            .definition
            .indexes
            .iter()
            .filter(|_| self.is_last);
        let index_roots = indexes
            .map(|index| {
                index
                    .key
                    .as_ref()
                    .map(|key| self.write_index(writer, key))
                    .transpose()
            })
            .collect::<Result<_>>()?;
        Ok(Written {
            rows: leaves.rows,
            leaves: leaves.finish()?,
            index_roots,
        })
    }

    fn encode(&self, leaves: &mut LeafWriter<'_>) -> Result<()> {
        let (mut encoder, key) = (Encoder::default(), self.table.definition.rowid_column);
        self.partition
            .read(self.table, &self.piece, &self.table.own_columns(), &[])?
            .try_for_each(|chunk| {
                chunk?.each_row(|rowid, cells| {
                    let stored = cells.iter().enumerate().map(|(column, cell)| {
                        if Some(column) == key {
                            Cell::Null
                        } else {
                            *cell
                        }
                    });
                    leaves.push_record(rowid, encoder.encode(stored))
                })
            })
    }

    fn write_index(&self, writer: &PageWriter, key: &[KeyColumn]) -> Result<u32> {
        let mut stored: Vec<usize> = key.iter().map(|part| part.column).collect();
        stored.sort_unstable();
        stored.dedup();
        let all = self.table.own_columns();
        let wanted: Vec<_> = stored.iter().map(|column| all[*column].clone()).collect();
        let key = key
            .iter()
            .map(|part| KeyColumn {
                column: stored.partition_point(|column| *column < part.column),
                ..*part
            })
            .collect();
        let mut index = IndexWriter::new(writer, key, false);
        self.partition
            .read(self.table, &WHOLE, &wanted, &[])?
            .try_for_each(|chunk| chunk?.each_row(|rowid, cells| index.push(rowid, cells)))?;
        index.finish()
    }
}

impl Catalog {
    fn add(
        &mut self,
        task: &Task<'_>,
        root: u32,
        last_rowid: Option<i64>,
        index_roots: &[Option<u32>],
    ) {
        let (definition, name) = (
            &task.table.definition,
            task.partition.table_name(task.table),
        );
        self.entries.push(Entry::table(
            &name,
            root,
            task.partition.render(&definition.template.table),
        ));
        self.sequences.extend(
            last_rowid
                .filter(|_| definition.autoincrement)
                .map(|last| (name.clone(), last)),
        );
        for (index, root) in definition.indexes.iter().zip(index_roots) {
            let (index_name, sql) = self.name_index(index, task.partition);
            match root {
                Some(root) => self
                    .entries
                    .push(Entry::index(&index_name, &name, *root, sql)),
                None => self.deferred.extend(sql),
            }
        }
    }

    /// An index that a user added may have the same name in every file.
    fn name_index(&mut self, index: &Index, partition: &Partition) -> (String, Option<String>) {
        let (name, sql) = (
            partition.render(&index.name),
            index.sql.as_deref().map(|sql| partition.render(sql)),
        );
        if self.names.insert(name.to_ascii_lowercase()) {
            return (name, sql);
        }
        let name = name + &partition.record.suffix;
        let renamed = |sql: String| {
            tokens::rewrite(&sql, |tokens, at| {
                (at > 0 && tokens[at - 1].is("INDEX")).then(|| quote_name(&name))
            })
        };
        let sql = sql.map(renamed);
        (name, sql)
    }
}
