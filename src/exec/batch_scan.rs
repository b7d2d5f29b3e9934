//! A scan that learns which processes it reads only when it runs.
//!
//! Planning operators anew for each batch of processes takes a tenth of a short query's time. A
//! plan with one scan has no operator that keeps state between runs, as a join keeps its held side.
//! So it is made once, over this scan, and each run's context names the batch.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as EngineResult;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::{execute_stream, project_schema};
use futures::{StreamExt, TryFutureExt};

use super::Stop;
use super::plan_node::{self, Node, Plan, Task};
use super::scan::Scan;
use super::source::Stream;
use crate::error::Error;
use crate::run::Run;

/// An extension of a task's configuration.
struct Batch(Run);

/// In this context, a [`BatchScan`] reads `batch`.
pub fn context_for(batch: &Run, state: &SessionState) -> Arc<TaskContext> {
    let config = state.config().clone();
    let config = config.with_extension(Arc::new(Batch(batch.clone())));
    Arc::new(TaskContext::from(state).with_session_config(config))
}

#[derive(Clone)]
pub struct BatchScan {
    pub scan: Scan,
    /// For one thread.
    pub state: Arc<SessionState>,
}

impl fmt::Debug for BatchScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(f)
    }
}

#[async_trait]
impl TableProvider for BatchScan {
    fn schema(&self) -> SchemaRef {
        self.scan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Plan> {
        let node = BatchScanExec {
            table: self.clone(),
            schema: project_schema(&self.schema(), projection)?,
            projection: projection.cloned(),
            filters: filters.to_vec(),
        };
        Ok(plan_node::plan(Arc::new(node), Vec::new()))
    }
}

#[derive(Clone)]
struct BatchScanExec {
    table: BatchScan,
    schema: SchemaRef,
    projection: Option<Vec<usize>>,
    filters: Vec<Expr>,
}

impl Node for BatchScanExec {
    fn name(&self) -> &'static str {
        "BatchScanExec"
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn start(&self, task: Task) -> EngineResult<Stream> {
        let Some(batch) = task.context.session_config().get_extension::<Batch>() else {
            return Err(Stop::from(Error::internal("a scan has lost its batch")).into());
        };
        let node = self.clone();
        let start = async move {
            let BatchScan { scan, state } = node.table;
            let scan = scan.over(&batch.0);
            let plan = scan.scan(&*state, node.projection.as_ref(), &node.filters, None);
            execute_stream(plan.await?, task.context)
        };
        Ok(start.try_flatten_stream().boxed())
    }
}
