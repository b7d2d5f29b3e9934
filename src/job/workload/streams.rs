//! Whether compute waits for a stream's transfers. Traces rarely record that, but times show it.

use std::collections::BTreeMap;

use crate::job::timeline::sequence::Sequence;
use crate::job::timeline::{Device, Kernel};

/// A kernel that starts this near to another's end was waiting for it.
pub const HANDOVER_NS: f64 = 12_000.0;

/// Counts a stream's transfers by what the compute that was launched next did.
#[derive(Clone, Copy, Default)]
pub struct StreamUse {
    pub stream: i64,
    pub transfers: f64,
    /// It started while the transfer ran.
    pub overlapped: f64,
    /// It started as the transfer ended.
    pub awaited: f64,
}

pub fn of(device: &Device, sequence: &Sequence) -> Vec<StreamUse> {
    let mut streams: BTreeMap<i64, StreamUse> = BTreeMap::new();
    let mut pending: Vec<&Kernel> = Vec::new();
    for kernel in sequence
        .issues
        .iter()
        .filter_map(|issue| issue.kernel(device))
    {
        if kernel.communicates {
            pending.push(kernel);
            continue;
        }
        for transfer in pending.drain(..) {
            let since = kernel.time.start - transfer.time.end;
            let counts = streams.entry(transfer.stream).or_default();
            counts.stream = transfer.stream;
            counts.transfers += 1.0;
            counts.overlapped += f64::from(since < -HANDOVER_NS);
            counts.awaited += f64::from(since.abs() <= HANDOVER_NS);
        }
    }
    streams.into_values().collect()
}

impl StreamUse {
    fn is_ever_hidden(&self) -> bool {
        self.overlapped > 0.05 * self.transfers
    }
}

/// For each GPU, the streams on which compute waits for every transfer.
///
/// A host that launches late shows neither waiting nor overlap. Then the other GPUs tell.
pub fn blocking<'s>(gpus: impl Iterator<Item = &'s [StreamUse]> + Clone) -> Vec<Vec<i64>> {
    let mut pooled: BTreeMap<i64, StreamUse> = BTreeMap::new();
    for own in gpus.clone().flatten() {
        let all = pooled.entry(own.stream).or_default();
        all.transfers += own.transfers;
        all.overlapped += own.overlapped;
    }
    let blocks = |own: &&StreamUse| {
        let is_awaited = own.awaited >= 0.85 * own.transfers;
        !own.is_ever_hidden() && (is_awaited || !pooled[&own.stream].is_ever_hidden())
    };
    let streams = |gpu: &[StreamUse]| gpu.iter().filter(blocks).map(|own| own.stream).collect();
    gpus.map(streams).collect()
}
