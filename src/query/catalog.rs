//! The names that SQL can use: a run's tables and views, or the tables of a lake.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::computed::Computed;
use crate::cells::{Chunk, ColumnRequest};
use crate::error::Result;
use crate::exec::scan::{DataFile, OddCells, Rows, Scan};
use crate::run::Run;
use crate::run::schema::{Schema, TableSchema};
use crate::runtime::lock;
use crate::source::WHOLE;
use crate::views::{self, View};

#[derive(Default)]
pub struct Catalog {
    pub run: Option<Run>,
    pub views: Vec<View>,
    tables: Vec<Table>,
    computed: Mutex<HashMap<Computed, Arc<Chunk>>>,
    pub odd_cells: OddCells,
}

#[derive(Clone)]
pub struct Table {
    pub schema: TableSchema,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Run(Run),
    Files(Arc<Vec<DataFile>>),
    Computed(Computed),
}

pub enum Entry<'c> {
    Table(Box<Table>),
    View(&'c View),
}

impl Catalog {
    pub fn of_run(run: &Run, renames_kernels: bool) -> Result<Self> {
        let mut views = views::public(&run.schema, renames_kernels)?;
        views.extend(views::analyses(&run.schema, &run.collectives)?);
        let stored = views::base_tables(&run.schema, &views)
            .into_iter()
            .map(|schema| Table {
                schema: schema.clone(),
                origin: Origin::Run(run.clone()),
            });
        let computed = Computed::ALL.into_iter().map(|computed| Table {
            schema: computed.schema(),
            origin: Origin::Computed(computed),
        });
        Ok(Self {
            run: Some(run.clone()),
            tables: computed.chain(stored).collect(),
            views,
            ..Self::default()
        })
    }

    pub fn of_tables(mut tables: Vec<Table>) -> Self {
        tables.push(Table {
            schema: Computed::Schema.schema(),
            origin: Origin::Computed(Computed::Schema),
        });
        Self {
            tables,
            ..Self::default()
        }
    }

    pub fn find(&self, name: &str) -> Option<Entry<'_>> {
        if let Some(view) = self
            .views
            .iter()
            .find(|view| view.name.eq_ignore_ascii_case(name))
        {
            return Some(Entry::View(view));
        }
        let table = self
            .tables
            .iter()
            .find(|table| table.schema.base.eq_ignore_ascii_case(name))
            .cloned();
        table
            .or_else(|| self.table_of_one_process(&name.to_ascii_lowercase()))
            .map(|table| Entry::Table(Box::new(table)))
    }

    fn table_of_one_process(&self, name: &str) -> Option<Table> {
        let run = self.run.as_ref().filter(|_| name.contains('_'))?;
        run.partitions.iter().find_map(|partition| {
            let (base, suffix) =
                name.split_at_checked(name.len().checked_sub(partition.record.suffix.len())?)?;
            let table = partition
                .table(base)
                .filter(|_| suffix.eq_ignore_ascii_case(&partition.record.suffix))?;
            let mut schema = Schema::of([&**partition]).table(table.base())?.clone();
            schema.columns.retain(|column| column.is_stored);
            schema.is_keyed_by_id = false;
            Some(Table {
                schema,
                origin: Origin::Run(Run {
                    partitions: vec![Arc::clone(partition)],
                    ..run.clone()
                }),
            })
        })
    }

    /// Reads a run's table with no plan, so that columns without a storage class keep their cells as they are.
    /// False if `name` is no such table.
    pub fn read_exactly(
        &self,
        name: &str,
        columns: &[String],
        visit: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<bool> {
        let Some(Entry::Table(found)) = self.find(name) else {
            return Ok(false);
        };
        let Table {
            schema,
            origin: Origin::Run(run),
        } = *found
        else {
            return Ok(false);
        };
        let columns: Vec<_> = columns
            .iter()
            .filter_map(|name| Some(&schema.columns[schema.position(name)?]))
            .collect();
        let wanted: Vec<ColumnRequest> = columns
            .iter()
            .map(|column| ColumnRequest::new(&column.name, column.kind))
            .collect();
        for partition in &run.partitions {
            let Some(table) = partition.table(&schema.base) else {
                continue;
            };
            for chunk in partition.read(table, &WHOLE, &wanted, &[])? {
                let mut chunk = chunk?;
                let exact = chunk
                    .odd
                    .extract_if(.., |cell| !columns[cell.column].has_storage_class())
                    .collect();
                self.odd_cells
                    .note(&schema.base, &wanted, partition.guid(), &chunk);
                visit(Chunk {
                    odd: exact,
                    ..chunk
                })?;
            }
        }
        Ok(true)
    }

    /// Without the tables of single processes.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables
            .iter()
            .filter(|table| !matches!(table.origin, Origin::Computed(Computed::Schema)))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.views
            .iter()
            .map(|view| view.name.as_str())
            .chain(self.tables().map(|table| table.schema.base.as_str()))
    }

    /// `names` are what the plan calls the table's columns.
    pub fn scan(&self, table: &Table, names: impl Iterator<Item = String>) -> Result<Scan> {
        let rows = match &table.origin {
            Origin::Run(run) => Rows::Run(run.clone()),
            Origin::Files(files) => Rows::Files(Arc::clone(files)),
            Origin::Computed(computed) => Rows::Memory(self.computed_rows(*computed)?),
        };

        Ok(Scan::new(
            &table.schema,
            names,
            rows,
            self.odd_cells.clone(),
        ))
    }

    pub fn computed_rows(&self, computed: Computed) -> Result<Arc<Chunk>> {
        let mut known = lock(&self.computed);
        if let Some(rows) = known.get(&computed) {
            return Ok(Arc::clone(rows));
        }
        let rows = Arc::new(computed.rows(self)?);
        known.insert(computed, Arc::clone(&rows));
        Ok(rows)
    }
}
