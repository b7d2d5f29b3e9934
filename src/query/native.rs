//! Statements that SQLite cannot even read, because they use DataFusion's own functions.
//!
//! There is no SQLite answer to keep to, so DataFusion's own front end plans them, with a warning.
//! Our tables and views are still bound by `dialect`, and handed over as plans.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{SQLOptions, SessionContext};

use super::embedded::Embedded;
use crate::cells::Sink;
use crate::exec::{Executor, PlanResult, Stop, batch};
use crate::runtime::Context;
use crate::sqlite::tokens::{Class, Token, tokenize};

/// A table or view that the statement mentions.
pub struct View {
    pub name: String,
    pub plan: LogicalPlan,
    pub columns: Vec<String>,
}

impl View {
    fn register(self, session: &SessionContext) -> PlanResult<()> {
        let columns = self.plan.schema().columns().into_iter().zip(&self.columns);
        let renamed = columns.map(|(column, name)| Expr::Column(column).alias(name.to_lowercase()));
        let plan = LogicalPlanBuilder::from(self.plan)
            .project(renamed)?
            .build()?;
        let view = Arc::new(ViewTable::new(plan, None));
        session.register_table(TableReference::bare(self.name), view)?;
        Ok(())
    }
}

pub fn is_meant(sql: &str, executor: &Executor, embedded: &Embedded) -> bool {
    let state = executor.native_state();
    let in_sqlite = embedded.function_names();
    let is_native_function = |token: &Token<'_>| {
        let name = token.text.to_ascii_lowercase();
        let in_datafusion = state.aggregate_functions().contains_key(&name)
            || state.scalar_functions().contains_key(&name);
        token.class == Class::Word && in_datafusion && !in_sqlite.contains(&name)
    };
    tokenize(sql).array_windows().any(|[first, second]| {
        first.is("WITHIN") && second.is("GROUP") || second.is("(") && is_native_function(first)
    })
}

pub fn run(
    sql: &str,
    views: Vec<View>,
    executor: &Executor,
    context: &Context,
    sink: &mut dyn Sink,
) -> PlanResult<()> {
    let session = SessionContext::new_with_state(executor.native_state());
    for view in views {
        view.register(&session)?;
    }
    let state = session.state();
    let plan = executor.wait(state.create_logical_plan(sql))??;
    SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false)
        .verify_plan(&plan)?;
    refuse_inner_offset(&plan)?;
    context.warn(
        "SQLite lacks a function in this statement, so it runs by DataFusion's rules: \
         LIKE heeds case, NULL sorts last, and integers may wrap",
    );
    let fields = plan.schema().fields();
    let names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
    sink.begin(&names, &batch::kinds_of(fields))?;
    executor.run_native(&state, &plan, &mut |rows| {
        if rows.num_rows() > 0 {
            sink.chunk(batch::chunk_of(&rows)?)?;
        }
        Ok(())
    })
}

/// DataFusion loses rows of an `OFFSET` that lies under a sort, and nothing rewrites its own plans.
fn refuse_inner_offset(plan: &LogicalPlan) -> PlanResult<()> {
    let mut has_inner_offset = false;
    plan.apply_with_subqueries(|node| {
        let has_offset = matches!(node, LogicalPlan::Limit(limit) if limit.skip.is_some());
        has_inner_offset |= has_offset && !std::ptr::eq(node, plan);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if has_inner_offset {
        return Err(Stop::Declined(
            "OFFSET in a subquery is not supported".to_owned(),
        ));
    }
    Ok(())
}
