//! Rules out the processes, files and row groups whose rows cannot pass a scan's filters.
//!
//! DataFusion still applies each filter to the rows that remain, so to keep too much is harmless.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::name_filter::NameFilter;
use super::reading::Task;
use super::table::{Rows, Scan, ScanColumn};
use crate::cells::{Kind, RangeFilter};
use crate::error::Result;
use crate::exec::split::{self, PIECE_ROWS};

impl Scan {
    pub(super) fn may_prune_by(&self, filter: &Expr) -> bool {
        self.range_filter(filter).is_some()
            || self.sources(filter).is_some()
            || self.looked_up_by(filter).is_some()
    }

    /// What a comparison of one of the table's own integers with a constant rules out.
    pub(super) fn range_filter(&self, filter: &Expr) -> Option<RangeFilter> {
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

    pub(super) fn tasks(&self, filters: &[Expr], state: &dyn Session) -> Result<Vec<Task>> {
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
