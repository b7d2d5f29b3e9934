//! A [`Scan`] as DataFusion's table.
//!
//! Once DataFusion has chosen some of its columns, it becomes a `Reading` of just the tables that
//! they need, and a list of the tasks that filters could not rule out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as EngineResult, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::reading::{ColumnIndex, Reading, TableRead};
use super::scanner::Scanner;
use super::table::{Rows, Scan, ScanColumn};
use crate::cells::{ColumnRequest, RangeFilter};
use crate::exec::Stop;

impl Scan {
    pub fn into_builder(self) -> EngineResult<LogicalPlanBuilder> {
        LogicalPlanBuilder::scan(
            TableReference::bare(self.base.clone()),
            provider_as_source(Arc::new(self)),
            None,
        )
    }

    /// The columns of the scanned table itself that a projection needs.
    pub fn own_requests(&self, projection: &[usize]) -> Vec<ColumnRequest> {
        self.reading(projection, Vec::new())
            .steps
            .swap_remove(0)
            .requests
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
                if self.may_prune_by(filter) {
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
        let mut scanner = Scanner::new(
            reading,
            Arc::clone(&state.runtime_env().memory_pool),
            self.odd_cells.clone(),
        );
        scanner.repeated.clone_from(&self.repeated);
        // A scan that skips rows needs only a part of what it looks up.
        if let Some(shared) = self.shared.as_ref().filter(|_| filters.is_empty()) {
            scanner.share(shared);
        }
        Ok(scanner.into_plan(
            self.tasks(filters, state).map_err(Stop::from)?,
            state.config().target_partitions(),
        ))
    }
}
