//! Plans the layout that AMD's tools open, in which every process keeps its own tables.
//!
//! A table's pages are copied if the partition would rewrite none of its cells, and its rows are
//! encoded otherwise. Tables with the same definition and the same method share an operator, so the
//! plan has a few dozen nodes at any number of processes.
//!
//! ```text
//! SqliteSinkExec
//!   PageCopyExec: table=rocpd_region, copied: its rows are unchanged
//!   LeafEncodeExec: table=rocpd_info_process, encoded: secrets are redacted
//!     TableScanExec
//!   IndexBuildExec: table=rocpd_string
//!     TableScanExec
//! ```

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::catalog;
use super::pages::{IndexBuild, LeafEncode, PageCopy, Rowids};
use super::sink::{Blueprint, BuiltTree, Catalog, Layout, Tree};
use crate::cells::{Cell, ColumnRequest};
use crate::error::{Error, Result};
use crate::exec::operator::{self, Plan};
use crate::exec::split::{PIECE_ROWS, Split};
use crate::merge::records::manifest_of;
use crate::merge::scan::TableScan;
use crate::merge::window::windowed;
use crate::package::manifest;
use crate::partition::{Partition, Rewrite};
use crate::run::Run;
use crate::runtime::parallel;
use crate::source::{Piece, Table, WHOLE};
use crate::sqlite::build::table_of;
use crate::sqlite::definition::Index;
use crate::sqlite::index::KeyColumn;
use crate::sqlite::schema::Entry;
use crate::sqlite::tokens::{self, quote_name};
use crate::sqlite::writer::PageWriter;

/// How a tree gets its pages.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Method {
    Copy,
    /// With the reason.
    Encode(String),
    /// With its position among the table's indexes.
    Index(usize),
}

fn method_for(partition: &Partition, table: &Table) -> Method {
    let mut reasons: Vec<String> = partition
        .rewrites(table)
        .iter()
        .map(Rewrite::to_string)
        .collect();
    if !table.has_own_pages() {
        reasons.push("the input has no pages of this process alone".to_owned());
    }
    if !partition.can_drop_by_rowid(table) {
        reasons.push("the window drops rows by an id that is not the rowid".to_owned());
    }
    if reasons.is_empty() {
        Method::Copy
    } else {
        Method::Encode(reasons.join("; "))
    }
}

/// Never none, since an empty table needs its root page too.
fn pieces_of(table: &Table) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    if !table.is_in_small_file() {
        pieces = table.split(PIECE_ROWS)?;
    }
    if pieces.is_empty() {
        pieces.push(WHOLE);
    }
    Ok(pieces)
}

/// What becomes one input of the sink.
struct Input<'r> {
    /// The first of the tables, which all have its definition.
    table: &'r Table,
    method: Method,
    splits: Vec<Split>,
}

pub fn plan(run: &Run) -> Result<(Blueprint, Vec<Plan>)> {
    let choices = parallel::map(run.context.threads, &run.partitions, |partition| {
        let choose = |table| Ok((method_for(partition, table), pieces_of(table)?));
        partition
            .tables()
            .iter()
            .map(choose)
            .collect::<Result<Vec<_>>>()
    })?;

    let mut inputs: Vec<Input<'_>> = Vec::new();
    let mut known_inputs = HashMap::new();
    let mut trees = Vec::new();
    for (position, (partition, choices)) in run.partitions.iter().zip(choices).enumerate() {
        for (table, choice) in partition.tables().iter().zip(choices) {
            let indexes = table.definition.indexes.iter().enumerate();
            let indexes = indexes.filter(|(_, index)| index.key.is_some());
            let indexes = indexes.map(|(number, _)| (Method::Index(number), vec![WHOLE]));
            for (method, pieces) in std::iter::once(choice).chain(indexes) {
                let is_index = matches!(method, Method::Index(_));
                let identity = (Arc::as_ptr(&table.definition), method.clone());
                let input = *known_inputs.entry(identity).or_insert_with(|| {
                    inputs.push(Input {
                        table,
                        method,
                        splits: Vec::new(),
                    });
                    inputs.len() - 1
                });
                let splits = &mut inputs[input].splits;
                let partitions = splits.len()..splits.len() + pieces.len();
                let split = |piece| Split {
                    partition: Arc::clone(partition),
                    position,
                    piece,
                };
                splits.extend(pieces.into_iter().map(split));
                trees.push(Tree {
                    input,
                    partitions,
                    is_index,
                });
            }
        }
    }
    let blueprint = Blueprint {
        layout: Box::new(PerProcess),
        trees,
        late_trees: Vec::new(),
    };
    let inputs = inputs
        .into_iter()
        .map(Input::into_plan)
        .collect::<Result<_>>()?;
    Ok((blueprint, inputs))
}

impl Input<'_> {
    fn into_plan(self) -> Result<Plan> {
        let Self {
            table,
            method,
            splits,
        } = self;
        let base = table.base().to_owned();
        let scan = |columns, splits: Vec<Split>| {
            let parts = splits.into_iter().map(|split| vec![split]).collect();
            windowed(TableScan::new(table.base(), columns, parts))
        };
        Ok(match method {
            Method::Copy => operator::plan(PageCopy { base, splits }, Vec::new()),
            Method::Encode(reason) => {
                let rowid_column = table.definition.rowid_column;
                let encode = LeafEncode {
                    base,
                    reason,
                    rowids: Rowids::Own,
                    rowid_column,
                };
                operator::plan(encode, vec![scan(table.own_columns(), splits)?])
            }
            Method::Index(number) => {
                let (columns, key) = key_columns(table, &table.definition.indexes[number]);
                let build = IndexBuild {
                    base,
                    key,
                    rowids: Rowids::Own,
                    is_in_order: false,
                };
                operator::plan(build, vec![scan(columns, splits)?])
            }
        })
    }
}

/// The columns that an index reads, each once, and its key in terms of those.
fn key_columns(table: &Table, index: &Index) -> (Vec<ColumnRequest>, Vec<KeyColumn>) {
    let mut key = index.key.clone().unwrap_or_default();
    let mut read: Vec<usize> = key.iter().map(|part| part.column).collect();
    read.sort_unstable();
    read.dedup();
    for part in &mut key {
        part.column = read.partition_point(|column| *column < part.column);
    }
    let all = table.own_columns();
    (
        read.iter().map(|column| all[*column].clone()).collect(),
        key,
    )
}

struct PerProcess;

impl Layout for PerProcess {
    fn name(&self) -> &'static str {
        "per-process"
    }

    fn catalog(&self, run: &Run, trees: &[BuiltTree], pages: &PageWriter) -> Result<Catalog> {
        let mut names = Names {
            trees: trees.iter(),
            catalog: Catalog::default(),
            index_names: HashSet::new(),
            sequences: None,
        };
        for partition in &run.partitions {
            for table in partition.tables() {
                names.add_table(partition, table)?;
            }
        }
        let Names {
            mut catalog,
            sequences,
            ..
        } = names;
        if let Some(sequences) = sequences {
            catalog
                .entries
                .insert(0, sequence_table(pages, &sequences)?);
        }
        let manifest = manifest_of(run, manifest::Layout::PerProcess)?;
        catalog
            .entries
            .extend(catalog::manifest_tables(pages, run, manifest)?);
        catalog.entries.extend(catalog::views(run, |base| {
            let partitions = run.partitions.iter();
            let tables = partitions.filter_map(|each| Some((each, each.table(base)?)));
            tables
                .map(|(each, table)| (each.table_name(table), &*table.definition))
                .collect()
        })?);
        Ok(catalog)
    }
}

fn sequence_table(pages: &PageWriter, sequences: &[(String, i64)]) -> Result<Entry> {
    let rows = sequences
        .iter()
        .map(|(table, last)| [Cell::text(table), Cell::Integer(*last)]);
    let sql = "CREATE TABLE sqlite_sequence(name,seq)".to_owned();
    Ok(Entry::table("sqlite_sequence", table_of(pages, rows)?, sql))
}

/// Names the trees, going through the tables in the planner's order.
struct Names<'t> {
    trees: std::slice::Iter<'t, BuiltTree>,
    catalog: Catalog,
    /// In lower case.
    index_names: HashSet<String>,
    /// The last rowid of each `AUTOINCREMENT` table that has rows. `None` if no table is one.
    sequences: Option<Vec<(String, i64)>>,
}

impl<'t> Names<'t> {
    fn next_tree(&mut self) -> Result<&'t BuiltTree> {
        self.trees
            .next()
            .ok_or_else(|| Error::internal("a table was not planned"))
    }

    fn add_table(&mut self, partition: &Partition, table: &Table) -> Result<()> {
        let definition = &table.definition;
        let name = partition.table_name(table);
        let tree = self.next_tree()?;
        let sql = partition.render(&definition.template.table);
        self.catalog
            .entries
            .push(Entry::table(&name, tree.root, sql));
        if definition.autoincrement {
            let sequence = tree.last_rowid.map(|last| (name.clone(), last));
            self.sequences.get_or_insert_default().extend(sequence);
        }
        for index in &definition.indexes {
            let (index_name, sql) = self.name_index(index, partition);
            if index.key.is_some() {
                let root = self.next_tree()?.root;
                self.catalog
                    .entries
                    .push(Entry::index(&index_name, &name, root, sql));
            } else {
                self.catalog.deferred.extend(sql);
            }
        }
        Ok(())
    }

    /// An index that a user added may have the same name in every file.
    fn name_index(&mut self, index: &Index, partition: &Partition) -> (String, Option<String>) {
        let name = partition.render(&index.name);
        let sql = index.sql.as_deref().map(|sql| partition.render(sql));
        if self.index_names.insert(name.to_ascii_lowercase()) {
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
