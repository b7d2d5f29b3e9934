//! Our own nodes in a DataFusion physical plan, written as blocking code.
//!
//! Reading pages and writing files never wait for anything that a runtime could overlap. So an
//! [`Operator`] gives a plain iterator, and [`OperatorExec`] adds all else that `ExecutionPlan`
//! asks for. Such a plan runs on our threads or in Ballista's tasks, one partition at a time.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result as EngineResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{FutureExt, StreamExt};
use tokio::task::unconstrained;

use super::stop::Stop;
use crate::error::{Error, Result};
use crate::runtime::{Scope, cancel};

pub type Plan = Arc<dyn ExecutionPlan>;
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub trait Operator: Any + Send + Sync {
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

/// One partition of an operator, with the means to read its inputs.
#[derive(Clone)]
pub struct Task {
    pub partition: usize,
    pub inputs: Arc<[Plan]>,
    pub context: Arc<TaskContext>,
}

impl Task {
    /// The same partition of the only input.
    pub fn input(&self) -> Result<Batches> {
        execute(&self.inputs[0], self.partition, &self.context)
    }
}

pub fn plan(operator: impl Operator, inputs: Vec<Plan>) -> Plan {
    Arc::new(OperatorExec::new(
        Arc::new(operator),
        inputs,
        Scope::current(),
    ))
}

/// Undoes [`plan`], if the node is an operator of this type.
pub fn downcast<O: Operator>(plan: &Plan) -> Option<&O> {
    let operator: &dyn Any = &*plan.downcast_ref::<OperatorExec>()?.operator;
    operator.downcast_ref()
}

pub fn partition_count(plan: &Plan) -> usize {
    plan.properties().output_partitioning().partition_count()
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

pub struct OperatorExec {
    operator: Arc<dyn Operator>,
    inputs: Arc<[Plan]>,
    properties: Arc<PlanProperties>,
    /// That of the call that made the plan, which Ballista's threads do not inherit.
    scope: Scope,
}

impl OperatorExec {
    fn new(operator: Arc<dyn Operator>, inputs: Vec<Plan>, scope: Scope) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(operator.schema(&inputs)),
            Partitioning::UnknownPartitioning(operator.partitions(&inputs)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            operator,
            inputs: inputs.into(),
            properties: Arc::new(properties),
            scope,
        }
    }
}

impl fmt::Debug for OperatorExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.operator.name(), self.operator.describe())
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    /// A partition is a unit of the output, such as a file, and must stay as it was planned.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> EngineResult<Plan> {
        let operator = Arc::clone(&self.operator);
        Ok(Arc::new(Self::new(operator, inputs, self.scope.clone())))
    }

    /// The work starts only when the stream is first polled.
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let operator = Arc::clone(&self.operator);
        let task = Task {
            partition,
            inputs: Arc::clone(&self.inputs),
            context,
        };
        let start = move || {
            let started = operator.execute(task);
            started.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        };
        let mut batches = std::iter::once_with(start).flatten();
        let scope = self.scope.clone();
        let next = move || Some(scope.enter(|| batches.next())?.map_err(to_engine));
        let stream = futures::stream::iter(std::iter::from_fn(next));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream,
        )))
    }
}
