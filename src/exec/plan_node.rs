//! What DataFusion asks of a node in a physical plan, answered once for all nodes of our own.
//!
//! A [`Node`] says only what it is called, what it gives, and how to start one partition.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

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

use super::source::Stream;

pub type Plan = Arc<dyn ExecutionPlan>;

pub trait Node: Any + Send + Sync {
    /// Such as `PageCopyExec`.
    fn name(&self) -> &'static str;

    /// Its line in a printed plan.
    fn line(&self) -> String {
        self.name().to_owned()
    }

    fn schema(&self, inputs: &[Plan]) -> SchemaRef;

    fn partitions(&self, inputs: &[Plan]) -> usize {
        inputs.first().map_or(1, partition_count)
    }

    /// Whether its first input's size is a fair guess at its own. A join above picks its smaller
    /// side by that.
    fn is_sized_like_input(&self) -> bool {
        false
    }

    fn start(&self, task: Task) -> EngineResult<Stream>;
}

/// One partition of a node, with the means to read its inputs.
#[derive(Clone)]
pub struct Task {
    pub partition: usize,
    pub inputs: Arc<[Plan]>,
    pub context: Arc<TaskContext>,
}

pub fn plan(node: Arc<dyn Node>, inputs: Vec<Plan>) -> Plan {
    let properties = PlanProperties::new(
        EquivalenceProperties::new(node.schema(&inputs)),
        Partitioning::UnknownPartitioning(node.partitions(&inputs)),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    plan_with(node, inputs, Arc::new(properties))
}

/// For a node that takes another's place, and keeps what is known of its order and partitions.
pub fn plan_with(node: Arc<dyn Node>, inputs: Vec<Plan>, properties: Arc<PlanProperties>) -> Plan {
    Arc::new(NodeExec {
        node,
        inputs: inputs.into(),
        properties,
    })
}

/// Undoes [`plan`], if the node has this type.
pub fn downcast<N: Node>(plan: &Plan) -> Option<&N> {
    let node: &dyn Any = &*plan.downcast_ref::<NodeExec>()?.node;
    node.downcast_ref()
}

pub fn partition_count(plan: &Plan) -> usize {
    plan.properties().output_partitioning().partition_count()
}

struct NodeExec {
    node: Arc<dyn Node>,
    inputs: Arc<[Plan]>,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for NodeExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node.line())
    }
}

impl DisplayAs for NodeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node.line())
    }
}

impl ExecutionPlan for NodeExec {
    fn name(&self) -> &str {
        self.node.name()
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

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let mut requests = Vec::new();
        if self.node.is_sized_like_input() {
            requests.push(ChildStats::At(partition));
        }
        requests.resize_with(self.inputs.len(), || ChildStats::Skip);
        requests
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> EngineResult<Arc<Statistics>> {
        let mut guess = Statistics::new_unknown(&self.schema());
        if self.node.is_sized_like_input() {
            guess = guess
                .with_num_rows(inputs[0].num_rows.to_inexact())
                .with_total_byte_size(inputs[0].total_byte_size.to_inexact());
        }
        Ok(Arc::new(guess))
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> EngineResult<Plan> {
        Ok(plan(Arc::clone(&self.node), inputs))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let rows = self.node.start(Task {
            partition,
            inputs: Arc::clone(&self.inputs),
            context,
        })?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
