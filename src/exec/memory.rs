//! Shares `--memory-limit` among the operators of all queries that run in this process.
//!
//! A command may have a session for each worker, so all sessions with one limit draw on one pool.
//! DataFusion's own fair pool lets sorts take everything, and then has nothing left for merging
//! what they spilled.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use datafusion::common::{Result as EngineResult, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

use crate::runtime::lock;
use crate::text::bytes;

/// The operators that can spill share this much, and so do the merges of spilled runs.
const SHARED_PERCENT: usize = 35;
/// Joins, lookups and windows get what is free below this. Scans use the rest unseen.
const TOTAL_PERCENT: usize = 75;

/// Enough for a few batches of wide rows, which is what a merge of two spilled runs takes.
const WORKING_BYTES: usize = 8 << 20;

#[derive(Debug, Default)]
pub struct Pool {
    limit: usize,
    reserved: AtomicUsize,
    spillers: AtomicUsize,
    mergers: AtomicUsize,
}

impl Pool {
    pub fn shared(limit: usize) -> Arc<Self> {
        static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
        let mut pools = lock(&POOLS);
        pools.retain(|pool| pool.strong_count() > 0);
        if let Some(pool) = pools
            .iter()
            .filter_map(Weak::upgrade)
            .find(|pool| pool.limit == limit)
        {
            return pool;
        }
        let pool = Arc::new(Self {
            limit,
            ..Self::default()
        });
        pools.push(Arc::downgrade(&pool));
        pool
    }

    /// In a plan of many operators a share can be too small to work in, while most lie unused.
    fn may_borrow(&self, reservation: &MemoryReservation, more: usize) -> bool {
        let consumer = reservation.consumer();
        let working_bytes = WORKING_BYTES.min(self.limit / 100 * SHARED_PERCENT);
        // One that holds nothing has nothing to spill, and must take a batch to go on.
        let is_modest = reservation.size() == 0 || reservation.size() + more <= working_bytes;
        // Those that can spill leave room for those that cannot.
        let can_spill_instead = consumer.can_spill() && reservation.size() > 0;
        let ceiling = if can_spill_instead {
            self.limit / 2
        } else {
            self.limit
        };
        self.peers(consumer).is_some() && is_modest && self.reserved() + more <= ceiling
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

/// In bytes, for any pool that has one.
pub fn limit_of(pool: &dyn MemoryPool) -> Option<usize> {
    match pool.memory_limit() {
        MemoryLimit::Finite(limit) => Some(limit),
        MemoryLimit::Infinite | MemoryLimit::Unknown => None,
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
        if more > 0 && held + more > room && !self.may_borrow(reservation, more) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::executor::environment;
    use crate::runtime::{Context, Resources};

    #[test]
    fn what_one_session_holds_another_cannot_have() {
        let context = Context::new(&Resources {
            memory_limit: Some(123_400),
            ..Resources::default()
        });
        let join = || {
            let session = environment(&context).unwrap();
            MemoryConsumer::new("join").register(&session.memory_pool)
        };
        let first = join();
        let second = join();
        first.try_grow(60_000).unwrap();
        assert!(second.try_grow(60_000).is_err());
        drop(first);
        second.try_grow(60_000).unwrap();
    }
}
