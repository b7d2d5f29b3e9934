//! How our part of a plan travels. Work stays packed until an executor starts on it.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::Bytes;
use datafusion::common::{Result as EngineResult, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::work::Packed;
use crate::query::dialect::functions::Function;

/// No message of Ballista's starts with a zero byte.
const OURS: &[u8] = b"\0rankfold";

#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
}

fn unreadable(cause: serde_json::Error) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a plan cannot be packed or read: {cause}")
}

/// A line of JSON with the columns, and then a line for each partition's work.
impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let Some(bytes) = bytes.strip_prefix(OURS) else {
            return self.ballista.try_decode(bytes, inputs, task, converter);
        };
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let columns =
            serde_json::from_slice(lines.next().unwrap_or_default()).map_err(unreadable)?;
        Ok(Packed {
            columns,
            work: lines.map(Bytes::copy_from_slice).collect(),
        }
        .into_plan(Some(Arc::clone(task.memory_pool()))))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<()> {
        let Some(Packed { columns, work }) = Packed::of_plan(&plan) else {
            return self.ballista.try_encode(plan, out, converter);
        };
        out.extend_from_slice(OURS);
        serde_json::to_writer(&mut *out, &columns).map_err(unreadable)?;
        for line in work {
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
