//! Our tables as DataFusion sees them: one table, with any number of lookups folded into it.
//!
//! A `Scan` offers the columns of all those tables. Once DataFusion has chosen some, it becomes a
//! `Reading` of just the tables that they need, and a list of tasks that filters could not rule
//! out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result as EngineResult, ScalarValue, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlanBuilder, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;

use super::DataFile;
use super::name_filter::NameFilter;
use super::odd_cells::OddCells;
use super::reading::{ColumnIndex, Reading, TableRead, Task};
use super::scanner::Scanner;
use crate::cells::{Chunk, ColumnRequest, Kind, RangeFilter};
use crate::error::Result;
use crate::exec::Stop;
use crate::exec::split::{self, PIECE_ROWS};
use crate::run::Run;
use crate::run::schema::TableSchema;

#[derive(Clone)]
pub enum Rows {
    Run(Run),
    Files(Arc<Vec<DataFile>>),
    Memory(Arc<[Arc<Chunk>]>),
}

#[derive(Clone)]
pub struct Scan {
    base: String,
    rows: Rows,
    is_keyed_by_id: bool,
    columns: Vec<ScanColumn>,
    /// Each looked-up table, with the position in `columns` of its key.
    lookups: Vec<(String, usize)>,
    odd_cells: OddCells,
}

#[derive(Clone, Debug)]
struct ScanColumn {
    name: String,
    /// 0 for the scanned table, then the lookups from 1.
    table: usize,
    stored: ColumnRequest,
    /// Whether a cell of another storage class may be read as its cast.
    may_cast: bool,
}

impl ScanColumn {
    fn field(&self) -> Field {
        Field::new(&self.name, self.stored.kind.arrow(), true)
    }
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scan")
            .field("base", &self.base)
            .field("lookups", &self.lookups)
            .finish_non_exhaustive()
    }
}

impl Scan {
    /// `names` are what the plan calls the table's columns.
    pub fn new(
        schema: &TableSchema,
        names: impl Iterator<Item = String>,
        rows: Rows,
        odd_cells: OddCells,
    ) -> Self {
        let columns = schema
            .columns
            .iter()
            .zip(names)
            .map(|(column, name)| ScanColumn {
                name,
                table: 0,
                stored: ColumnRequest::new(&column.name, column.kind),
                may_cast: column.has_storage_class(),
            });

        Self {
            base: schema.base.clone(),
            rows,
            is_keyed_by_id: schema.is_keyed_by_id,
            columns: columns.collect(),
            lookups: Vec::new(),
            odd_cells,
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// What the plan calls `guid` and `id`, if rows can be looked up by them.
    pub fn key_columns(&self) -> Option<(&str, &str)> {
        if !self.lookups.is_empty() {
            return None;
        }
        self.guid_column().zip(self.own_column("id", Kind::Integer))
    }

    /// `None` unless `guid` is the process's in every row where `key` is not null.
    pub fn add_lookup(&mut self, lookup: &Self, guid: &str, key: &str) -> Option<()> {
        let guid = &self.columns[self.position(guid)?];
        let key = self.position(key)?;
        let is_own_guid = guid.stored.name.eq_ignore_ascii_case("guid")
            && (guid.table == 0 && self.is_keyed_by_id
                || guid.table > 0 && guid.table == self.columns[key].table);
        if !is_own_guid || self.columns[key].stored.kind != Kind::Integer {
            return None;
        }
        self.lookups.push((lookup.base.clone(), key));
        self.columns
            .extend(lookup.columns.iter().map(|column| ScanColumn {
                table: self.lookups.len(),
                ..column.clone()
            }));
        Some(())
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.rows {
            Rows::Run(run) => Some(run),
            Rows::Files(_) | Rows::Memory(_) => None,
        }
    }

    pub fn estimated_rows(&self) -> Result<u64> {
        match &self.rows {
            Rows::Run(run) => {
                let tables = run
                    .partitions
                    .iter()
                    .filter_map(|each| each.table(&self.base));
                tables.map(|table| table.estimated_rows()).sum()
            }
            Rows::Files(files) => Ok(files.iter().map(|file| file.table.rows()).sum()),
            Rows::Memory(_) => Ok(self.rows_in_memory().unwrap_or(0)),
        }
    }

    pub fn rows_in_memory(&self) -> Option<u64> {
        match &self.rows {
            Rows::Memory(chunks) => Some(chunks.iter().map(|chunk| chunk.rows() as u64).sum()),
            Rows::Run(_) | Rows::Files(_) => None,
        }
    }

    /// What the plan calls the scanned table's guid. `None` where some process's table has none.
    pub fn guid_column(&self) -> Option<&str> {
        let guid = self.own_column("guid", Kind::Text);
        guid.filter(|_| self.is_keyed_by_id)
    }

    fn own_column(&self, stored: &str, kind: Kind) -> Option<&str> {
        let column = self.columns.iter().find(|column| {
            column.table == 0
                && column.stored.name.eq_ignore_ascii_case(stored)
                && column.stored.kind == kind
        })?;
        Some(&column.name)
    }

    pub fn over(self, run: &Run) -> Self {
        Self {
            rows: Rows::Run(run.clone()),
            ..self
        }
    }

    pub fn into_builder(self) -> EngineResult<LogicalPlanBuilder> {
        LogicalPlanBuilder::scan(
            TableReference::bare(self.base.clone()),
            provider_as_source(Arc::new(self)),
            None,
        )
    }

    /// What a comparison of one of the table's own integers with a constant rules out.
    fn range_filter(&self, filter: &Expr) -> Option<RangeFilter> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else {
            return None;
        };
        let (column, operator, constant) = match (&**left, &**right) {
            (Expr::Column(column), Expr::Literal(constant, _)) => (column, *op, constant),
            (Expr::Literal(constant, _), Expr::Column(column)) => (column, op.swap()?, constant),
            _ => return None,
        };
        let &ScalarValue::Int64(Some(number)) = constant else {
            return None;
        };
        let values = match operator {
            Operator::Eq => number..=number,
            Operator::Gt | Operator::GtEq => number..=i64::MAX,
            Operator::Lt | Operator::LtEq => i64::MIN..=number,
            _ => return None,
        };
        let column = &self.columns[self.position(&column.name)?];
        (column.table == 0).then(|| RangeFilter {
            column: column.stored.name.clone(),
            values,
        })
    }

    /// The only runs of a lake, or guids of a run, whose rows can pass a filter.
    fn sources<'e>(&self, filter: &'e Expr) -> Option<Vec<&'e str>> {
        let (subject, values) = match filter {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) => (left, std::slice::from_ref(&**right)),
            Expr::InList(list) if !list.negated => (&list.expr, &list.list[..]),
            _ => return None,
        };
        let column = &self.columns[self.position(&subject.try_as_col()?.name)?];
        let names_source = match self.rows {
            Rows::Files(_) => column.stored.name == "run",
            Rows::Run(_) => self.guid_column() == Some(&column.name),
            Rows::Memory(_) => false,
        };
        let texts = values.iter().map(|value| value.as_literal()?.try_as_str()?);
        names_source.then(|| texts.collect())?
    }

    /// The columns that a filter reads, if they are a text and perhaps more of one table that the
    /// scanned one looks up itself.
    fn looked_up_by(&self, filter: &Expr) -> Option<Vec<&ScanColumn>> {
        let named = filter.column_refs().into_iter();
        let columns = named.map(|column| Some(&self.columns[self.position(&column.name)?]));
        let columns: Vec<&ScanColumn> = columns.collect::<Option<_>>()?;
        let table = columns.first()?.table;
        let (_, key) = self.lookups.get(table.checked_sub(1)?)?;
        let is_name = self.columns[*key].table == 0
            && columns.iter().all(|column| column.table == table)
            && (columns.iter()).any(|column| column.stored.kind == Kind::Text);
        is_name.then_some(columns)
    }

    fn name_filter(&self, filter: &Expr, state: &dyn Session) -> Option<NameFilter> {
        let columns = self.looked_up_by(filter)?;
        let (base, key) = &self.lookups[columns[0].table - 1];
        let fields: Vec<Field> = columns.iter().map(|column| column.field()).collect();
        let schema = Arc::new(Schema::new(fields));
        let named = DFSchema::try_from(Arc::clone(&schema)).ok()?;
        let filter = NameFilter {
            key: self.columns[*key].stored.name.clone(),
            base: base.clone(),
            requests: columns.iter().map(|column| column.stored.clone()).collect(),
            condition: state.create_physical_expr(filter.clone(), &named).ok()?,
            schema,
        };
        filter.rejects_nulls().then_some(filter)
    }

    fn reading(&self, projection: &[usize], filters: Vec<RangeFilter>) -> Reading {
        let mut reading = Reading {
            steps: vec![TableRead::new(&self.base, None)],
            outputs: Vec::new(),
            filters,
        };
        let mut steps = BTreeMap::from([(0, 0)]);
        for &column in projection {
            let place = self.place(&mut reading, column, &mut steps);
            reading
                .outputs
                .push((self.columns[column].name.clone(), place));
        }
        reading
    }

    /// Sees to it that a column is read. `steps` maps the scan's tables to ours.
    fn place(
        &self,
        reading: &mut Reading,
        column: usize,
        steps: &mut BTreeMap<usize, usize>,
    ) -> ColumnIndex {
        let column = &self.columns[column];
        if !steps.contains_key(&column.table) {
            let (base, key) = &self.lookups[column.table - 1];
            let key = Some(self.place(reading, *key, steps));
            steps.insert(column.table, reading.steps.len());
            reading.steps.push(TableRead::new(base, key));
        }
        let step = steps[&column.table];
        (
            step,
            reading.steps[step].request(&column.stored, column.may_cast),
        )
    }

    fn tasks(&self, filters: &[Expr], state: &dyn Session) -> Result<Vec<Task>> {
        let chosen = filters.iter().filter_map(|filter| self.sources(filter));
        let chosen: Vec<Vec<&str>> = chosen.collect();
        let is_chosen = |source: &str| chosen.iter().all(|names| names.contains(&source));
        match &self.rows {
            Rows::Run(run) => {
                let names = filters
                    .iter()
                    .filter_map(|each| self.name_filter(each, state));
                let names: Vec<NameFilter> = names.collect();
                let splits = split::splits(run, &self.base, |partition, table| {
                    if !is_chosen(partition.guid()) {
                        return Ok(Vec::new());
                    }
                    let narrow = |pieces, name: &NameFilter| name.narrow(partition, table, pieces);
                    names.iter().try_fold(table.split(PIECE_ROWS)?, narrow)
                })?;
                Ok(splits.into_iter().map(Task::Split).collect())
            }
            Rows::Files(files) => {
                let mut tasks = Vec::new();
                for file in files.iter().filter(|file| is_chosen(&file.run)) {
                    for rows in file.table.split(&(0..file.table.rows()))? {
                        tasks.push(Task::File(file.clone(), rows));
                    }
                }
                Ok(tasks)
            }
            Rows::Memory(_) => Ok(Vec::new()),
        }
    }
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        let fields: Vec<Field> = self.columns.iter().map(ScanColumn::field).collect();
        Arc::new(Schema::new(fields))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(filters
            .iter()
            .map(|filter| {
                let may_rule_out = self.range_filter(filter).is_some()
                    || self.sources(filter).is_some()
                    || self.looked_up_by(filter).is_some();
                if may_rule_out {
                    TableProviderFilterPushDown::Inexact
                } else {
                    TableProviderFilterPushDown::Unsupported
                }
            })
            .collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        if let Rows::Memory(chunks) = &self.rows {
            let schema = self.schema();
            let mut parts = vec![Vec::new(); state.config().target_partitions()];
            parts.truncate(chunks.len().max(1));
            for (number, chunk) in chunks.iter().enumerate() {
                let part = number * parts.len() / chunks.len();
                let columns = chunk.columns.clone();
                parts[part].push(RecordBatch::try_new(Arc::clone(&schema), columns)?);
            }
            return Ok(MemorySourceConfig::try_new_exec(
                &parts,
                self.schema(),
                projection.cloned(),
            )?);
        }
        let projection = projection
            .cloned()
            .unwrap_or_else(|| (0..self.columns.len()).collect());
        let reading = self.reading(
            &projection,
            filters
                .iter()
                .filter_map(|filter| self.range_filter(filter))
                .collect(),
        );
        let scanner = Scanner::new(
            reading,
            Arc::clone(&state.runtime_env().memory_pool),
            self.odd_cells.clone(),
        );
        Ok(scanner.into_plan(
            self.tasks(filters, state).map_err(Stop::from)?,
            state.config().target_partitions(),
        ))
    }
}
