//! Our operators as nodes of a logical plan, and how they become physical ones.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, Result as EngineResult};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::streaming::{Physical, Streaming, StreamingExec};
use crate::exec::operator::Plan;

/// Makes an expression over the given columns ready to run.
pub type Compile<'c> = &'c dyn Fn(&Expr, &DFSchema) -> EngineResult<Physical>;

/// What a node does.
pub trait Step: fmt::Debug + Send + Sync {
    fn name(&self) -> &'static str;

    /// The column that it adds, if all that it does is number its input's rows.
    fn position_column(&self) -> Option<&str> {
        None
    }

    fn operator(&self, node: &Node, compile: Compile<'_>) -> EngineResult<Arc<dyn Streaming>>;
}

#[derive(Debug)]
pub struct Node {
    pub step: Arc<dyn Step>,
    pub inputs: Vec<LogicalPlan>,
    pub schema: DFSchemaRef,
}

impl Node {
    pub fn into_plan(self) -> LogicalPlan {
        let node = Arc::new(self);
        LogicalPlan::Extension(Extension { node })
    }
}

pub fn numbered_schema(input: &LogicalPlan, name: &str) -> EngineResult<DFSchemaRef> {
    let field = Field::new(name, DataType::Int64, false);
    let added = DFSchema::from_unqualified_fields(vec![field].into(), HashMap::new())?;
    Ok(Arc::new(input.schema().join(&added)?))
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.step, &other.step) && self.inputs == other.inputs
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inputs.hash(state);
    }
}

/// The input of a node that only numbers its rows.
pub fn numbered_input(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Extension(extension) = plan else {
        return None;
    };
    let node = extension.node.as_any().downcast_ref::<Node>()?;
    node.step.position_column().and(node.inputs.first())
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

/// Only `Positions` is there while the optimiser runs, so no expressions are shown to it.
impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        self.step.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.step
            .position_column()
            .map(str::to_owned)
            .into_iter()
            .collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.step.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> EngineResult<Self> {
        let schema = match self.step.position_column() {
            Some(name) => numbered_schema(&inputs[0], name)?,
            None => Arc::clone(&self.schema),
        };
        Ok(Self {
            step: Arc::clone(&self.step),
            inputs,
            schema,
        })
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        self.step.position_column()?;
        let width = self.inputs[0].schema().fields().len();
        let passed_on = outputs.iter().copied().filter(|column| *column < width);
        Some(vec![passed_on.collect()])
    }
}

pub struct Planner;

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> EngineResult<Option<Plan>> {
        let Some(node) = node.as_any().downcast_ref::<Node>() else {
            return Ok(None);
        };
        let compile = |expr: &Expr, columns: &DFSchema| {
            planner.create_physical_expr(expr, columns, session, context)
        };
        let schema = Arc::clone(node.schema.inner());
        let operator = node.step.operator(node, &compile)?;
        Ok(Some(StreamingExec::plan(operator, inputs.to_vec(), schema)))
    }
}
