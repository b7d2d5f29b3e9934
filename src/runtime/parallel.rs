//! Runs blocking work on a fixed number of threads, with results in the order of the tasks.
//!
//! Order makes outputs and errors the same at any number of threads. Workers take tasks from a
//! shared board, and stop when they are too far ahead of the consumer, which bounds memory. Where
//! all results are kept, nobody need wait, so a task costs no system call however small it is.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use super::{Scope, cancel, lock};
use crate::error::{Error, Result};

/// All results, or the error of the earliest task that failed.
pub fn map<T: Sync, R: Send>(
    threads: usize,
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results: Vec<Mutex<Option<Result<R>>>> = tasks.iter().map(|_| Mutex::default()).collect();
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(task) = tasks.get(index) else {
                return;
            };
            let result = cancel::check().and_then(|()| caught(|| work(task)));
            if result.is_err() {
                next.fetch_max(tasks.len(), Ordering::Relaxed);
            }
            *lock(&results[index]) = Some(result);
        }
    };
    let inherited = Scope::current();
    std::thread::scope(|scope| {
        for _ in 1..threads.min(tasks.len()) {
            scope.spawn(|| inherited.enter(worker));
        }
        worker();
    });
    // Only tasks after one that failed have no result.
    results.iter().map_while(|slot| lock(slot).take()).collect()
}

/// Hands each result to `consume` in order. Only a few results wait at a time, which bounds memory.
pub fn pipeline<T: Sync, R: Send>(
    threads: usize,
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
    consume: impl FnMut(&T, R) -> Result<()>,
) -> Result<()> {
    ahead(threads, 2 * threads + 1, tasks, work, consume)
}

struct Board<R> {
    started: usize,
    consumed: usize,
    finished: BTreeMap<usize, Result<R>>,
    stopped: bool,
}

/// As [`pipeline`], with at most `lookahead` tasks started but not yet handed over.
pub fn ahead<T: Sync, R: Send>(
    threads: usize,
    lookahead: usize,
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
    mut consume: impl FnMut(&T, R) -> Result<()>,
) -> Result<()> {
    let attempt = |task: &T| cancel::check().and_then(|()| caught(|| work(task)));
    if threads <= 1 || tasks.len() <= 1 {
        return tasks
            .iter()
            .try_for_each(|task| consume(task, attempt(task)?));
    }
    let board = Mutex::new(Board {
        started: 0,
        consumed: 0,
        finished: BTreeMap::new(),
        stopped: false,
    });
    let changed = Condvar::new();
    let wait_while = |blocked: &dyn Fn(&Board<R>) -> bool| {
        changed
            .wait_while(lock(&board), |board| blocked(board))
            .unwrap_or_else(PoisonError::into_inner)
    };
    let worker = || {
        loop {
            let mut state = wait_while(&|b| !b.stopped && b.started - b.consumed >= lookahead);
            let index = state.started;
            if state.stopped || index == tasks.len() {
                return;
            }
            state.started += 1;
            drop(state);
            let result = attempt(&tasks[index]);
            let mut state = lock(&board);
            state.stopped |= result.is_err();
            state.finished.insert(index, result);
            changed.notify_all();
        }
    };
    let inherited = Scope::current();
    std::thread::scope(|scope| {
        for _ in 0..threads.min(tasks.len()) {
            scope.spawn(|| inherited.enter(worker));
        }
        let outcome = tasks.iter().enumerate().try_for_each(|(index, task)| {
            let mut state = wait_while(&|b| !b.finished.contains_key(&index));
            let result = state.finished.remove(&index);
            state.consumed += 1;
            drop(state);
            changed.notify_all();
            result.map_or(Ok(()), |result| caught(|| consume(task, result?)))
        });
        lock(&board).stopped = true;
        changed.notify_all();
        outcome
    })
}

/// A panic must become an error here, or the other side would wait for ever.
pub fn caught<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::internal("a worker panicked")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order() {
        let tasks: Vec<u32> = (0..500).collect();
        let mut seen = Vec::new();
        pipeline(
            4,
            &tasks,
            |n| Ok(*n),
            |_, n| {
                seen.push(n);
                Ok(())
            },
        )
        .unwrap();
        assert_eq!(seen, tasks);
    }

    #[test]
    fn the_earliest_error_wins() {
        let tasks: Vec<u32> = (0..500).collect();
        let result = map(
            4,
            &tasks,
            |&n| if n >= 7 { Err(Error::usage(n)) } else { Ok(n) },
        );
        assert_eq!(result.unwrap_err().to_string(), "7");
    }
}
