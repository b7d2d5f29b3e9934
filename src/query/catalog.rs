//! The names that SQL can use: a run's tables and views, or the tables of a lake.
//!
//! A run has one table for each base name, over all processes. The table of a single process, such
//! as `rocpd_region_<uuid>`, is made up when it is asked for, since a large run has many thousands.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::caveats::{self, Caveats};
use super::computed::{self, Computed};
use super::kept_rows::KeptRows;
use crate::cells::{Chunk, ColumnRequest};
use crate::error::Result;
use crate::exec::scan::{DataFile, OddCells, Rows, Scan};
use crate::partition::Partition;
use crate::run::Run;
use crate::run::schema::{Schema, TableSchema};
use crate::runtime::lock;
use crate::source::WHOLE;
use crate::sqlite::definition::name_and_columns;
use crate::sqlite::schema::Entry as SchemaEntry;
use crate::views::{self, View};

#[derive(Default)]
pub struct Catalog {
    pub run: Option<Run>,
    pub views: Vec<View>,
    tables: Vec<CatalogTable>,
    computed: Mutex<HashMap<Computed, KeptRows>>,
    pub odd_cells: OddCells,
    caveats: Caveats,
}

#[derive(Clone)]
pub struct CatalogTable {
    pub schema: TableSchema,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Run(Run),
    Files(Arc<Vec<DataFile>>),
    Computed(Computed),
    /// A table of the user's.
    Temporary(KeptRows),
}

pub enum Entry<'c> {
    Table(Box<CatalogTable>),
    View(&'c View),
}

impl CatalogTable {
    /// The name and declared type of each column.
    pub fn declared_columns(&self) -> impl Iterator<Item = (&str, &str)> {
        let columns = self.schema.columns.iter();
        columns.map(|column| (column.name.as_str(), column.declared.as_str()))
    }
}

impl Catalog {
    pub fn of_run(run: &Run, renames_kernels: bool) -> Result<Self> {
        let mut views = views::public(&run.schema, renames_kernels)?;
        views.extend(views::analyses(&run.schema, &run.settings.collectives)?);
        let stored = views::base_tables(&run.schema, &views)
            .into_iter()
            .map(|schema| CatalogTable {
                schema: schema.clone(),
                origin: Origin::Run(run.clone()),
            });
        let computed = Computed::all().map(|computed| CatalogTable {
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

    pub fn of_tables(mut tables: Vec<CatalogTable>) -> Self {
        tables.push(CatalogTable {
            schema: Computed::Schema.schema(),
            origin: Origin::Computed(Computed::Schema),
        });
        Self {
            tables,
            ..Self::default()
        }
    }

    /// Warns of what distorts the views that a user's statement reads.
    pub fn warn_of_anomalies(&mut self, sql: &str) -> Result<()> {
        match &self.run {
            Some(run) => self.caveats.warn(run, sql),
            None => Ok(()),
        }
    }

    /// Warns of what only the statement's own reading could rule out.
    pub fn warn_after_statement(&mut self) -> Result<()> {
        match &self.run {
            Some(run) => self.caveats.warn_afterwards(run),
            None => Ok(()),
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

    fn table_of_one_process(&self, name: &str) -> Option<CatalogTable> {
        let run = self.run.as_ref().filter(|_| name.contains('_'))?;
        run.partitions.iter().find_map(|partition| {
            let base_length = name.len().checked_sub(partition.record.suffix.len())?;
            let (base, suffix) = name.split_at_checked(base_length)?;
            let table = partition
                .table(base)
                .filter(|_| suffix.eq_ignore_ascii_case(&partition.record.suffix))?;
            let mut schema = Schema::of([&**partition]).table(table.base())?.clone();
            schema.columns.retain(|column| column.is_stored);
            schema.is_keyed_by_id = false;
            Some(CatalogTable {
                schema,
                origin: Origin::Run(run.subset(std::slice::from_ref(partition))),
            })
        })
    }

    /// Reads a run's table with no plan, so that columns without a storage class keep their cells
    /// as they are. False if `name` is no such table.
    pub fn read_exactly(
        &self,
        name: &str,
        columns: &[String],
        visit: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<bool> {
        let Some(Entry::Table(found)) = self.find(name) else {
            return Ok(false);
        };
        let CatalogTable {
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
        let requests: Vec<ColumnRequest> = columns
            .iter()
            .map(|column| ColumnRequest::new(&column.name, column.kind))
            .collect();
        for partition in &run.partitions {
            let Some(table) = partition.table(&schema.base) else {
                continue;
            };
            for chunk in partition.read(table, &WHOLE, &requests, &[])? {
                let mut chunk = chunk?;
                let exact = chunk
                    .odd
                    .extract_if(.., |cell| !columns[cell.column].has_storage_class())
                    .collect();
                self.odd_cells
                    .note(&schema.base, &requests, partition.guid(), &chunk);
                visit(Chunk {
                    odd: exact,
                    ..chunk
                })?;
            }
        }
        Ok(true)
    }

    /// Without the tables of single processes.
    pub fn tables(&self) -> impl Iterator<Item = &CatalogTable> {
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

    pub fn names_with_those_of_processes(&self) -> Vec<String> {
        let mut names: Vec<String> = self.names().map(str::to_owned).collect();
        for partition in self.partitions() {
            names.extend(
                partition
                    .tables()
                    .iter()
                    .map(|table| partition.table_name(table)),
            );
        }
        names
    }

    /// `names` are what the plan calls the table's columns.
    pub fn scan(&self, table: &CatalogTable, names: impl Iterator<Item = String>) -> Result<Scan> {
        let rows = match &table.origin {
            Origin::Run(run) => Rows::Run(run.clone()),
            Origin::Files(files) => Rows::Files(Arc::clone(files)),
            Origin::Computed(computed) => {
                return Ok(self.computed_rows(*computed)?.scan(&table.schema, names));
            }
            Origin::Temporary(rows) => return Ok(rows.scan(&table.schema, names)),
        };

        Ok(Scan::new(
            &table.schema,
            names,
            rows,
            self.odd_cells.clone(),
        ))
    }

    fn computed_rows(&self, computed: Computed) -> Result<KeptRows> {
        let mut known = lock(&self.computed);
        if let Some(rows) = known.get(&computed) {
            return Ok(rows.clone());
        }
        let rows = self.compute(computed)?;
        known.insert(computed, rows.clone());
        Ok(rows)
    }

    fn compute(&self, computed: Computed) -> Result<KeptRows> {
        Ok(KeptRows::of(match (computed, &self.run) {
            (Computed::Job(table), Some(run)) => return table.rows(run),
            (Computed::Schema, _) => computed::schema_rows(&self.schema_entries()),
            (Computed::Partitions, Some(run)) => computed::partition_rows(run)?,
            (Computed::Anomalies, Some(run)) => computed.chunk_of(&caveats::anomaly_rows(run)?),
            (Computed::PossibleTimes, Some(run)) => {
                computed.chunk_of(&caveats::possible_times_rows(run)?)
            }
            (_, None) => computed.chunk_of(&[]),
        }))
    }

    fn partitions(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.run.iter().flat_map(|run| &run.partitions)
    }

    /// What a per-process merge of the run would hold.
    fn schema_entries(&self) -> Vec<SchemaEntry> {
        let mut entries = Vec::new();
        for partition in self.partitions() {
            for table in partition.tables() {
                let sql = partition.render(&table.definition.template.table);
                entries.push(SchemaEntry::table(&partition.table_name(table), 0, sql));
            }
        }
        for table in self.tables() {
            let name = &table.schema.base;
            let signature = name_and_columns(name, table.declared_columns());
            entries.push(match table.origin {
                Origin::Run(_) => SchemaEntry::view(name, format!("CREATE VIEW {signature}")),
                _ => SchemaEntry::table(name, 0, format!("CREATE TABLE {signature}")),
            });
        }
        for view in &self.views {
            entries.push(SchemaEntry::view(&view.name, view.sql.clone()));
        }
        entries
    }
}
