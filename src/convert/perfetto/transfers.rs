//! Finds the transfers of one process's kernels, so that flows can join their members.
//!
//! The model keeps no ids of kernels, so one is known here by its times and by a symbol that
//! communicates. Only the open process is indexed, which keeps memory flat.

use crate::cells::{FastMap, IdSet};
use crate::convert::event::{Event, EventKind};
use crate::error::Result;
use crate::job::Model;
use crate::job::model::Part;
use crate::run::Run;

#[derive(Default)]
pub struct KernelTransfers {
    symbols: IdSet,
    /// By start and end, the transfers of each kernel that has these times.
    by_time: FastMap<(i64, i64), Vec<Vec<u32>>>,
}

impl KernelTransfers {
    pub fn of_process(process: usize, run: &Run, model: &Model) -> Result<Self> {
        let has_partner = |id: &u32| model.transfers[*id as usize].members.len() > 1;
        let mut by_time: FastMap<_, Vec<_>> = FastMap::default();
        for gpu in &model.gpus[model.gpus_of(process)] {
            for batch in gpu.parts.chunk_by(|a, b| a.kernel == b.kernel) {
                let transfer = |part: &Part| part.transfer.filter(has_partner);
                let start = gpu.absolute(batch[0].time.start);
                let end = gpu.absolute(batch[0].time.end);
                let kernels = by_time.entry((start, end)).or_default();
                kernels.push(batch.iter().filter_map(transfer).collect());
            }
        }
        Ok(Self {
            symbols: run.settings.collectives.symbols(&run.partitions[process])?,
            by_time,
        })
    }

    /// Positions among the model's transfers. A kernel that batches sends has several.
    pub fn take(&mut self, event: &Event<'_>) -> Option<Vec<u32>> {
        if event.kind != EventKind::Kernel || !self.symbols.contains(event.symbol()?) {
            return None;
        }
        self.by_time.get_mut(&(event.start, event.end))?.pop()
    }
}
