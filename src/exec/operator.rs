//! Our own nodes in a DataFusion physical plan, written as blocking code.
//!
//! Reading pages and writing files never wait for anything that a runtime could overlap. So an
//! [`Operator`] gives a plain iterator, and [`plan`] makes a node of it. Such a plan runs on our
//! threads or in Ballista's tasks, one partition at a time.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use futures::{FutureExt, StreamExt};
use tokio::task::unconstrained;

use super::plan_node::{self, Node};
pub use super::plan_node::{Plan, Task, partition_count};
use super::source::Stream;
use super::stop::Stop;
use crate::error::{Error, Result};
use crate::runtime::{Scope, cancel};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub trait Operator: Send + Sync + 'static {
    /// Such as `PageCopyExec`.
    fn name(&self) -> &'static str;

    /// What follows the name in a printed plan.
    fn describe(&self) -> String;

    fn schema(&self, inputs: &[Plan]) -> SchemaRef;

    /// By default, each partition reads the same one of the only input.
    fn partitions(&self, inputs: &[Plan]) -> usize {
        inputs.iter().map(partition_count).sum()
    }

    fn execute(&self, task: Task) -> Result<Batches>;
}

impl Task {
    /// The same partition of the only input.
    pub fn input(&self) -> Result<Batches> {
        execute(&self.inputs[0], self.partition, &self.context)
    }
}

pub fn plan(operator: impl Operator, inputs: Vec<Plan>) -> Plan {
    let node = Blocking {
        operator: Arc::new(operator),
        scope: Scope::current(),
    };
    plan_node::plan(Arc::new(node), inputs)
}

/// Undoes [`plan`], if the node is an operator of this type.
pub fn downcast<O: Operator>(plan: &Plan) -> Option<&O> {
    Some(&plan_node::downcast::<Blocking<O>>(plan)?.operator)
}

pub fn single(batch: RecordBatch) -> Batches {
    Box::new(std::iter::once(Ok(batch)))
}

/// Runs one partition on this thread. No node of the plan may need a runtime.
pub fn execute(plan: &Plan, partition: usize, context: &Arc<TaskContext>) -> Result<Batches> {
    let mut stream = plan
        .execute(partition, Arc::clone(context))
        .map_err(from_engine)?;
    let mut next = move || {
        cancel::check()?;
        let next = unconstrained(stream.next()).now_or_never();
        let next = next.ok_or_else(|| Error::internal("an operator's input had to wait"))?;
        next.transpose().map_err(from_engine)
    };

    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// Keeps an error whole within this process, and prints as the text that a cluster carries back.
#[derive(Debug)]
struct Failure(Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DataFusionError::from(Stop::from(self.0.clone())).fmt(f)
    }
}

impl std::error::Error for Failure {}

pub fn to_engine(error: Error) -> DataFusionError {
    // Ballista sends the `Debug` text of some errors, so the carried form must be in that too.
    let carried = Failure(error.clone()).to_string();
    DataFusionError::External(Box::new(Failure(error))).context(carried)
}

fn from_engine(error: DataFusionError) -> Error {
    if let DataFusionError::External(cause) = error.find_root()
        && let Some(Failure(error)) = cause.downcast_ref()
    {
        return error.clone();
    }
    failure_of(Stop::from(error))
}

/// A plan of operators has no other engine to fall back on.
pub fn failure_of(stop: Stop) -> Error {
    match stop {
        Stop::Failed(error) => error,
        other => Error::internal(other),
    }
}

struct Blocking<O> {
    operator: Arc<O>,
    /// That of the call that made the plan, which Ballista's threads do not inherit.
    scope: Scope,
}

impl<O: Operator> Node for Blocking<O> {
    fn name(&self) -> &'static str {
        self.operator.name()
    }

    fn line(&self) -> String {
        format!("{}: {}", self.operator.name(), self.operator.describe())
    }

    fn schema(&self, inputs: &[Plan]) -> SchemaRef {
        self.operator.schema(inputs)
    }

    fn partitions(&self, inputs: &[Plan]) -> usize {
        self.operator.partitions(inputs)
    }

    /// The work starts only when the stream is first polled.
    fn start(&self, task: Task) -> EngineResult<Stream> {
        let operator = Arc::clone(&self.operator);
        let start = move || {
            let started = operator.execute(task);
            started.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        };
        let mut batches = std::iter::once_with(start).flatten();
        let scope = self.scope.clone();
        let next = move || Some(scope.enter(|| batches.next())?.map_err(to_engine));
        Ok(futures::stream::iter(std::iter::from_fn(next)).boxed())
    }
}
