//! What DataFusion asks of an operator, for those that turn each partition of their first input
//! into one of their own.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as EngineResult, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};

use crate::exec::operator::{Plan, Task, partition_count};
use crate::exec::source::Stream;

pub type Physical = Arc<dyn PhysicalExpr>;

pub trait Streaming: Send + Sync + 'static {
    /// Such as `SweepJoinExec`.
    fn name(&self) -> &'static str;

    /// `rows` are the task's partition of the first input.
    fn stream(self: Arc<Self>, rows: Stream, task: Task) -> EngineResult<Stream>;
}

pub struct StreamingExec {
    operator: Arc<dyn Streaming>,
    inputs: Arc<[Plan]>,
    properties: Arc<PlanProperties>,
}

impl StreamingExec {
    pub fn plan(operator: Arc<dyn Streaming>, inputs: Vec<Plan>, schema: SchemaRef) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partition_count(&inputs[0])),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self::with_properties(operator, inputs, Arc::new(properties))
    }

    pub fn with_properties(
        operator: Arc<dyn Streaming>,
        inputs: Vec<Plan>,
        properties: Arc<PlanProperties>,
    ) -> Plan {
        Arc::new(Self {
            operator,
            inputs: inputs.into(),
            properties,
        })
    }
}

impl fmt::Debug for StreamingExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for StreamingExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for StreamingExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Physical) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let mut requests = vec![ChildStats::At(partition)];
        requests.resize_with(self.inputs.len(), || ChildStats::Skip);
        requests
    }

    /// A guess, by which a join above picks its smaller side.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> EngineResult<Arc<Statistics>> {
        let guess = Statistics::new_unknown(&self.schema())
            .with_num_rows(inputs[0].num_rows.to_inexact())
            .with_total_byte_size(inputs[0].total_byte_size.to_inexact());
        Ok(Arc::new(guess))
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> EngineResult<Plan> {
        let operator = Arc::clone(&self.operator);
        Ok(Self::plan(operator, inputs, self.schema()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let rows = self.inputs[0].execute(partition, Arc::clone(&context))?;
        let task = Task {
            partition,
            inputs: Arc::clone(&self.inputs),
            context,
        };
        let rows = Arc::clone(&self.operator).stream(Box::pin(rows), task)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

pub fn evaluate(expr: &Physical, batch: &RecordBatch) -> EngineResult<ArrayRef> {
    expr.evaluate(batch)?.into_array(batch.num_rows())
}

pub fn evaluate_all(exprs: &[Physical], batch: &RecordBatch) -> EngineResult<Vec<ArrayRef>> {
    exprs.iter().map(|expr| evaluate(expr, batch)).collect()
}

/// It may have no columns.
pub fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> EngineResult<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options);
    Ok(batch?)
}
