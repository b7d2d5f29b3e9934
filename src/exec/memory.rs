//! Shares `--memory-limit` among a query's operators.
//!
//! DataFusion's own fair pool lets sorts take everything, and then has nothing left for merging
//! what they spilled.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{Result as EngineResult, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

use crate::text::bytes;

/// The operators that can spill share this much, and so do the merges of spilled runs.
const SHARED_PERCENT: usize = 35;
/// Joins, lookups and windows get what is free below this. Scans use the rest unseen.
const TOTAL_PERCENT: usize = 75;

#[derive(Debug, Default)]
pub struct Pool {
    limit: usize,
    reserved: AtomicUsize,
    spillers: AtomicUsize,
    mergers: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// The count of those with whom a consumer shares, if it can make do with a share.
    fn peers(&self, consumer: &MemoryConsumer) -> Option<&AtomicUsize> {
        if consumer.can_spill() {
            Some(&self.spillers)
        } else {
            consumer
                .name()
                .starts_with("ExternalSorterMerge")
                .then_some(&self.mergers)
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pool of {}", bytes(self.limit as u64))
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "rankfold"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.peers(consumer)
            .map(|peers| peers.fetch_add(1, Relaxed));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.peers(consumer)
            .map(|peers| peers.fetch_sub(1, Relaxed));
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        self.reserved.fetch_add(more, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        self.reserved.fetch_sub(less, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> EngineResult<()> {
        let (held, room) = match self.peers(reservation.consumer()) {
            Some(peers) => (
                reservation.size(),
                self.limit / 100 * SHARED_PERCENT / peers.load(Relaxed).max(1),
            ),
            None => (self.reserved(), self.limit / 100 * TOTAL_PERCENT),
        };
        if more > 0 && held + more > room {
            return resources_err!(
                "{} needs more than {}",
                reservation.consumer().name(),
                bytes(room as u64)
            );
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
