//! Finds the transfers of one process's kernels, so that flows can join their members.
//!
//! The model keeps no ids of kernels, so one is known here by its times and by a symbol that
//! communicates. Events and a GPU's parts both come in order of their starts, so one walk along
//! each GPU's parts finds them all.

use std::ops::Range;
use std::sync::Arc;

use crate::cells::IdSet;
use crate::convert::event::{Event, EventKind};
use crate::error::Result;
use crate::job::Model;
use crate::job::model::{Gpu, Part};
use crate::run::Run;
use crate::time::Span;

pub struct KernelTransfers {
    symbols: IdSet,
    model: Arc<Model>,
    /// One for each of the process's GPUs.
    walks: Vec<Walk>,
}

struct Walk {
    /// A position among the model's GPUs.
    gpu: usize,
    /// The first part that starts after the last event.
    next: usize,
    /// The kernels that start with that event and have not had their own, in order of their ends.
    simultaneous: Vec<(Span, Range<usize>)>,
}

impl KernelTransfers {
    pub fn of_process(process: usize, run: &Run, model: &Arc<Model>) -> Result<Self> {
        let walk = |gpu| Walk {
            gpu,
            next: 0,
            simultaneous: Vec::new(),
        };
        Ok(Self {
            symbols: run.settings.collectives.symbols(&run.partitions[process])?,
            model: Arc::clone(model),
            walks: model.gpus_of(process).map(walk).collect(),
        })
    }

    /// Positions among the model's transfers. A kernel that batches sends has several.
    pub fn take(&mut self, event: &Event<'_>) -> Option<impl Iterator<Item = u32>> {
        if event.kind != EventKind::Kernel || !self.symbols.contains(event.symbol()?) {
            return None;
        }
        let Model {
            gpus, transfers, ..
        } = &*self.model;
        let mut walks = self.walks.iter_mut();
        let parts = walks.find_map(|walk| walk.take(&gpus[walk.gpu], event))?;
        let ids = parts.iter().filter_map(|part| part.transfer);
        Some(ids.filter(|id| transfers[*id as usize].members.len() > 1))
    }
}

impl Walk {
    /// The parts of a kernel with the event's times.
    fn take<'g>(&mut self, gpu: &'g Gpu, event: &Event<'_>) -> Option<&'g [Part]> {
        self.advance(gpu, event.start);
        let kernels = &mut self.simultaneous;
        let position = kernels.partition_point(|(span, _)| span.end <= event.end);
        let position = position.checked_sub(1)?;
        let (span, _) = kernels[position];
        let is_its_own = span.start == event.start && span.end == event.end;
        is_its_own.then(|| &gpu.parts[kernels.remove(position).1])
    }

    fn advance(&mut self, gpu: &Gpu, start: i64) {
        let known = self.next;
        for parts in gpu.parts[known..].chunk_by(|a, b| a.kernel == b.kernel) {
            let span = Span {
                start: gpu.absolute(parts[0].time.start),
                end: gpu.absolute(parts[0].time.end),
            };
            if span.start > start {
                break;
            }
            if self.next == known {
                self.simultaneous.clear();
            }
            let positions = self.next..self.next + parts.len();
            self.next = positions.end;
            if span.start == start {
                self.simultaneous.push((span, positions));
            }
        }
        if self.next > known {
            self.simultaneous.sort_by_key(|(span, _)| span.end);
        }
    }
}
