//! Statements that SQLite cannot even read, because they use DataFusion's own functions.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{SQLOptions, SessionContext};

use super::{Session, embedded};
use crate::cells::Sink;
use crate::exec::{PlanResult, Stop, executor};
use crate::sqlite::tokens::{Class, quote_name, tokenize};

pub fn is_meant(session: &Session, sql: &str) -> bool {
    let (tokens, state, known) = (
        tokenize(sql),
        session.executor.native_state(),
        session.embedded.function_names(),
    );
    tokens.windows(2).any(|pair| {
        let name = pair[0].text.to_ascii_lowercase();
        let is_theirs = state.aggregate_functions().contains_key(&name)
            || state.scalar_functions().contains_key(&name);
        pair[0].is("WITHIN") && pair[1].is("GROUP")
            || pair[0].class == Class::Word
                && pair[1].is("(")
                && is_theirs
                && !known.contains(&name)
    })
}

pub fn run(session: &Session, sql: &str, sink: &mut dyn Sink) -> PlanResult<()> {
    let context = SessionContext::new_with_state(session.executor.native_state());
    let temporary = session.embedded.temporary()?;
    for name in embedded::mentioned(sql)
        .into_iter()
        .filter(|name| temporary.contains_key(name) || session.catalog.find(name).is_some())
    {
        let plan = session
            .plan(
                &format!("SELECT * FROM {}", quote_name(&name)),
                &HashMap::new(),
                true,
            )?
            .plan;
        let columns = plan
            .schema()
            .columns()
            .into_iter()
            .zip(session.embedded.columns_of(&name)?);
        let renamed: Vec<Expr> = columns
            .map(|(column, (name, _))| Expr::Column(column).alias(name.to_lowercase()))
            .collect();
        context.register_table(
            TableReference::bare(name),
            Arc::new(ViewTable::new(
                LogicalPlanBuilder::from(plan).project(renamed)?.build()?,
                None,
            )),
        )?;
    }
    let state = context.state();
    let plan = session.executor.wait(state.create_logical_plan(sql))??;
    SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false)
        .verify_plan(&plan)?;
    refuse_inner_offset(&plan)?;
    session.context.warn("SQLite lacks a function in this statement, so it runs by DataFusion's rules: LIKE heeds case, NULL sorts last, and integers may wrap");
    let (names, kinds): (Vec<_>, Vec<_>) = plan
        .schema()
        .fields()
        .iter()
        .map(|field| (field.name().clone(), executor::kind_of(field.data_type())))
        .unzip();
    sink.begin(&names, &kinds)?;
    session
        .executor
        .run_here(&state, &state.optimize(&plan)?, &mut |batch| {
            if batch.num_rows() == 0 {
                Ok(())
            } else {
                sink.chunk(executor::chunk_of(&batch)?).map_err(Stop::from)
            }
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
