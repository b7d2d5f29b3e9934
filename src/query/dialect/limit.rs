//! Binds `LIMIT` and `OFFSET`.
//!
//! DataFusion never sees an `OFFSET`. When it removes a sort above a limit, it hands the limit's
//! count to the sort below without the offset, and rows go missing. So the first `skip + fetch`
//! rows are numbered, and a filter drops the first `skip`.

use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{ExprFunctionExt, lit};

use super::binder::Binder;
use super::relation::Relation;
use super::syntax::ast::{Expr, Select};
use super::typed::column;
use crate::exec::{PlanResult, decline};

impl Binder<'_> {
    pub fn limit_clause(&mut self, relation: Relation, select: &Select) -> PlanResult<Relation> {
        let Some(limit) = &select.limit else {
            return Ok(relation);
        };
        let skip = match &select.offset {
            Some(offset) => row_count(offset)?.unwrap_or(0),
            None => 0,
        };
        self.limit(relation, skip, row_count(limit)?)
    }

    pub fn limit(
        &mut self,
        relation: Relation,
        skip: usize,
        fetch: Option<usize>,
    ) -> PlanResult<Relation> {
        let may_have_several_rows = relation.plan.max_rows().is_none_or(|rows| rows > 1);
        self.is_sequential |= relation.order.is_empty() && may_have_several_rows;
        let fields = relation.fields.clone();
        let order = relation.order.clone();
        let mut builder = relation.sorted()?;
        // No table has more rows than this, so a greater count limits nothing.
        let rows = fetch
            .and_then(|fetch| fetch.checked_add(skip))
            .filter(|rows| i64::try_from(*rows).is_ok());
        if rows.is_some() {
            builder = builder.limit(0, rows)?;
        }
        if skip > 0 {
            let position = self.unique_name("position");
            let mut numbering = row_number();
            if !order.is_empty() {
                numbering = numbering.order_by(order.clone()).build()?;
            }
            builder = builder
                .window([numbering.alias(&position)])?
                .filter(column(&position).gt(lit(skip as u64)))?;
        }
        Ok(Relation {
            plan: builder.build()?,
            fields,
            order,
        })
    }
}

/// `None` for a negative count, which SQLite takes for no clause at all.
fn row_count(expr: &Expr) -> PlanResult<Option<usize>> {
    match expr.whole_number() {
        Some(count) => Ok(usize::try_from(count).ok()),
        None => decline("a LIMIT or OFFSET that is not a number"),
    }
}
