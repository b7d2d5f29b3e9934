//! How our nodes of a plan travel, within Ballista's protobuf: a mark, and then lines of JSON.
//!
//! The first line says which node it is. A leaf has one more line for each partition.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::Bytes;
use datafusion::common::{Result as EngineResult, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::work::{Header, Packed};
use crate::exec::operator::{self, Plan};
use crate::merge::{ParquetSink, WindowFilter};
use crate::query::dialect::functions::Function;
use crate::runtime::Scope;

/// No message of Ballista's starts with a zero byte.
const OURS: &[u8] = b"\0rankfold";

#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Only on an executor: the scope in which its tasks run.
    executor: Option<Scope>,
}

impl Codec {
    pub fn for_executor(scope: Scope) -> Self {
        Self {
            executor: Some(scope),
            ..Self::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Node {
    Leaf(Header),
    WindowFilter(WindowFilter),
    ParquetSink(ParquetSink),
}

impl Node {
    /// With the lines that follow it. `None` for a node that is not ours.
    fn of(plan: &Plan) -> Option<(Self, Vec<Bytes>)> {
        if let Some(Packed { header, lines }) = Packed::of_file_scan(plan) {
            return Some((Self::Leaf(header), lines));
        }
        let filter = operator::downcast(plan).cloned().map(Self::WindowFilter);
        let sink = operator::downcast(plan).cloned().map(Self::ParquetSink);
        Some((filter.or(sink)?, Vec::new()))
    }
}

fn unreadable(cause: serde_json::Error) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a plan cannot be packed or read: {cause}")
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<Plan> {
        let Some(bytes) = bytes.strip_prefix(OURS) else {
            return self.ballista.try_decode(bytes, inputs, task, converter);
        };
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let node = serde_json::from_slice(lines.next().unwrap_or_default()).map_err(unreadable)?;
        let lines = lines.map(Bytes::copy_from_slice).collect();
        let plan = || match node {
            Node::WindowFilter(filter) => Ok(operator::plan(filter, inputs.to_vec())),
            Node::ParquetSink(sink) => Ok(operator::plan(sink, inputs.to_vec())),
            Node::Leaf(header) if self.executor.is_some() => {
                Packed { header, lines }.into_leaf(Arc::clone(task.memory_pool()))
            }
            Node::Leaf(header) => Ok(Packed { header, lines }.into_file_scan()),
        };
        let scope = self.executor.clone().unwrap_or_default();
        scope.enter(plan).map_err(operator::to_engine)
    }

    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<()> {
        let Some((node, lines)) = Node::of(&plan) else {
            return self.ballista.try_encode(plan, out, converter);
        };
        out.extend_from_slice(OURS);
        serde_json::to_writer(&mut *out, &node).map_err(unreadable)?;
        for line in lines {
            out.push(b'\n');
            out.extend_from_slice(&line);
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> EngineResult<Arc<ScalarUDF>> {
        match bytes.strip_prefix(OURS) {
            Some(bytes) => Ok(Arc::new(
                serde_json::from_slice::<Function>(bytes)
                    .map_err(unreadable)?
                    .udf(),
            )),
            None => self.ballista.try_decode_udf(name, bytes),
        }
    }

    fn try_encode_udf(&self, udf: &ScalarUDF, out: &mut Vec<u8>) -> EngineResult<()> {
        let Some(function) = Function::of(udf) else {
            return self.ballista.try_encode_udf(udf, out);
        };
        out.extend_from_slice(OURS);
        serde_json::to_writer(out, function).map_err(unreadable)
    }
}
