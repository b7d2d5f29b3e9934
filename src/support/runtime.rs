//! The bridge from our blocking code to libraries that are asynchronous.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::error::{Error, Result};
use super::interrupt;

/// Deeply nested plans recurse.
const STACK_BYTES: usize = 16 << 20;

pub fn start(threads: usize) -> Result<Runtime> {
    let runtime =
        Builder::new_multi_thread().worker_threads(threads).thread_stack_size(STACK_BYTES).enable_all().build();
    runtime.map_err(|error| Error::refused(format!("cannot start threads: {error}")))
}

/// Network work has threads of its own, so a query's threads may block on it.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    static NETWORK: OnceLock<Result<Runtime>> = OnceLock::new();
    wait_for(NETWORK.get_or_init(|| start(2)).as_ref().map_err(Error::clone)?, future)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike tokio's own `block_on`, this notices Ctrl-C and may be called from within another runtime.
pub fn wait_for<T>(runtime: &Runtime, future: impl Future<Output = T>) -> Result<T> {
    let _entered = runtime.enter();
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        std::thread::park_timeout(Duration::from_millis(100));
        interrupt::check()?;
    }
}
