//! Our tables as DataFusion sees them: one table, with any number of lookups folded into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as EngineResult, ScalarValue, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlanBuilder, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;

use super::DataFile;
use super::reading::{OddCells, Place, Reading, Step, Task};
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
    Memory(Arc<Chunk>),
}

#[derive(Clone)]
pub struct Scan {
    base: String,
    rows: Rows,
    is_lookup: bool,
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
    may_cast: bool,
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
            is_lookup: schema.is_keyed_by_id,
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
        let named = |stored: &str, kind| {
            self.columns.iter().find(|column| {
                column.stored.name.eq_ignore_ascii_case(stored) && column.stored.kind == kind
            })
        };
        Some((
            named("guid", Kind::Text)?.name.as_str(),
            named("id", Kind::Integer)?.name.as_str(),
        ))
        .filter(|_| self.is_lookup && self.lookups.is_empty())
    }

    /// `None` unless `guid` is the process's in every row where `key` is not null.
    pub fn add_lookup(&mut self, lookup: &Self, guid: &str, key: &str) -> Option<()> {
        let (guid, key) = (&self.columns[self.position(guid)?], self.position(key)?);
        let is_own_guid = guid.stored.name.eq_ignore_ascii_case("guid")
            && (guid.table == 0 && self.is_lookup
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

    /// The run and the table that are scanned, and what the plan calls the table's guid.
    pub fn of_run(&self) -> Option<(&Run, &str, Option<String>)> {
        let Rows::Run(run) = &self.rows else {
            return None;
        };
        let is_guid = |column: &&ScanColumn| {
            column.table == 0
                && column.stored.name.eq_ignore_ascii_case("guid")
                && column.stored.kind == Kind::Text
        };
        // Where some process's table has no guid, the column has nulls.
        Some((
            run,
            &self.base,
            self.columns
                .iter()
                .find(is_guid)
                .filter(|_| self.is_lookup)
                .map(|column| column.name.clone()),
        ))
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
    fn limit(&self, filter: &Expr) -> Option<RangeFilter> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else {
            return None;
        };
        let (column, operator, constant) = left.try_as_col().map_or_else(
            || Some((right.try_as_col()?, op.swap()?, left)),
            |column| Some((column, *op, right)),
        )?;
        let (column, &Expr::Literal(ScalarValue::Int64(Some(number)), _)) =
            (&self.columns[self.position(&column.name)?], &**constant)
        else {
            return None;
        };
        let values = match operator {
            Operator::Eq => number..=number,
            Operator::Gt | Operator::GtEq => number..=i64::MAX,
            Operator::Lt | Operator::LtEq => i64::MIN..=number,
            _ => return None,
        };
        (column.table == 0).then(|| RangeFilter {
            column: column.stored.name.clone(),
            values,
        })
    }

    /// The only runs of a lake whose rows can pass a filter.
    fn runs<'e>(&self, filter: &'e Expr) -> Option<Vec<&'e str>> {
        let (subject, values) = match filter {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) => (left, std::slice::from_ref(&**right)),
            Expr::InList(list) if !list.negated => (&list.expr, &list.list[..]),
            _ => return None,
        };
        let is_run = matches!(self.rows, Rows::Files(_))
            && self.columns[self.position(&subject.try_as_col()?.name)?]
                .stored
                .name
                == "run";
        values
            .iter()
            .map(|value| value.as_literal()?.try_as_str()?.filter(|_| is_run))
            .collect()
    }

    fn reading(&self, projection: &[usize], filters: Vec<RangeFilter>) -> Reading {
        let mut reading = Reading {
            steps: vec![Step {
                base: self.base.clone(),
                wanted: Vec::new(),
                exact: Vec::new(),
                key: None,
            }],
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
    ) -> Place {
        let column = &self.columns[column];
        if !steps.contains_key(&column.table) {
            let (base, key) = &self.lookups[column.table - 1];
            let key = Some(self.place(reading, *key, steps));
            steps.insert(column.table, reading.steps.len());
            reading.steps.push(Step {
                base: base.clone(),
                wanted: Vec::new(),
                exact: Vec::new(),
                key,
            });
        }
        let step = steps[&column.table];
        reading.steps[step]
            .exact
            .extend((!column.may_cast).then(|| column.stored.name.clone()));
        let wanted = &mut reading.steps[step].wanted;
        let known = wanted
            .iter()
            .position(|known| known.name == column.stored.name);
        wanted.extend(known.is_none().then(|| column.stored.clone()));
        (step, known.unwrap_or(wanted.len() - 1))
    }

    fn tasks(&self, filters: &[Expr]) -> Result<Vec<Task>> {
        match &self.rows {
            Rows::Run(run) => Ok(
                split::units(run, &self.base, |table| table.split(PIECE_ROWS))?
                    .into_iter()
                    .map(Task::Split)
                    .collect(),
            ),
            Rows::Files(files) => {
                let mut tasks = Vec::new();
                let chosen: Vec<Vec<&str>> = filters
                    .iter()
                    .filter_map(|filter| self.runs(filter))
                    .collect();
                for file in files
                    .iter()
                    .filter(|file| chosen.iter().all(|runs| runs.contains(&file.run.as_str())))
                {
                    tasks.extend(
                        file.table
                            .split(&(0..file.table.rows()))?
                            .into_iter()
                            .map(|rows| Task::File(file.clone(), rows)),
                    );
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
        Arc::new(Schema::new(
            self.columns
                .iter()
                .map(|column| Field::new(&column.name, column.stored.kind.arrow(), true))
                .collect::<Vec<_>>(),
        ))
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
                if self.limit(filter).is_some() || self.runs(filter).is_some() {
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
        if let Rows::Memory(chunk) = &self.rows {
            let batch = RecordBatch::try_new(self.schema(), chunk.columns.clone())?;
            return Ok(MemorySourceConfig::try_new_exec(
                &[vec![batch]],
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
                .filter_map(|filter| self.limit(filter))
                .collect(),
        );
        let scanner = Scanner::new(
            reading,
            Arc::clone(&state.runtime_env().memory_pool),
            self.odd_cells.clone(),
        );
        Ok(scanner.into_plan(
            self.tasks(filters).map_err(Stop::from)?,
            state.config().target_partitions(),
        ))
    }
}
