//! The bridge from our blocking code to libraries that are asynchronous.
//!
//! A library's caller may itself be inside a tokio runtime, so nothing here uses tokio's own
//! `block_on`.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::{Scope, cancel};
use crate::error::{Error, Result};

/// Deeply nested plans recurse.
const STACK_BYTES: usize = 16 << 20;
/// Cancelled tasks end at their next batch. One stuck on the network must not hold up the exit.
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Its threads stay in `scope`.
pub fn start(threads: usize, scope: Scope) -> Result<Runtime> {
    let runtime = Builder::new_multi_thread()
        .on_thread_start(move || scope.adopt())
        .worker_threads(threads)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    runtime.map_err(|error| Error::refused(format!("cannot start threads: {error}")))
}

/// Waits for cancelled tasks, whose spill files and copies of inputs an exit would leave behind.
/// Tokio forbids waiting inside another runtime, where a library's caller may be.
pub fn stop(runtime: Runtime) {
    if Handle::try_current().is_ok() {
        runtime.shutdown_background();
    } else {
        runtime.shutdown_timeout(STOP_LIMIT);
    }
}

/// Network work has threads of its own, so a query's threads may block on it.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    static NETWORK: OnceLock<Result<Runtime>> = OnceLock::new();
    let network = NETWORK.get_or_init(|| start(2, Scope::default()));
    wait_for(network.as_ref().map_err(Error::clone)?, future)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike tokio's `block_on`, this notices a cancellation and may be called inside a runtime.
pub fn wait_for<T>(runtime: &Runtime, future: impl Future<Output = T>) -> Result<T> {
    let _entered = runtime.enter();
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        std::thread::park_timeout(Duration::from_millis(100));
        cancel::check()?;
    }
}
