//! Reads a running statement, for us or for a consumer of Arrow's C stream.
//!
//! A consumer may ask on any thread, with the GIL or without. On a thread of Python's, a wait lets
//! go of the GIL, and looks for Ctrl-C and warnings. A consumer's own thread is left alone, since
//! whoever waits for it may hold the GIL.

use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use super::owned::Owned;
use super::watch::{TICK, Watch};
use crate::api::batches::{Batches, stream_error};
use crate::error::Result;

/// Taking the GIL from a busy thread costs 5 ms, which is too much for each batch.
const BRIEF_WAIT: Duration = Duration::from_millis(10);

pub struct Statement {
    batches: Owned<Batches>,
    watch: Watch,
    last_tick: Instant,
}

impl Statement {
    pub fn new(batches: Batches, watch: Watch) -> Self {
        Self {
            batches: Owned::new(batches),
            watch,
            last_tick: Instant::now(),
        }
    }

    /// The outer error is what Python raised meanwhile, and the inner one the statement's.
    pub fn next(&mut self, listener: &Py<PyAny>) -> PyResult<Result<Option<RecordBatch>>> {
        let batches = match self.batches.get_mut() {
            Ok(batches) => batches,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            let mut polled = batches.next_within(BRIEF_WAIT);
            let has_batch = matches!(polled, Poll::Ready(Ok(Some(_))));
            if (!has_batch || self.last_tick.elapsed() > TICK) && is_thread_of_python() {
                let wait_and_tick = |py: Python<'_>| {
                    if polled.is_pending() {
                        polled = py.detach(|| batches.next_within(TICK));
                    }
                    self.watch.tick(listener.bind(py))
                };
                Python::try_attach(wait_and_tick).transpose()?;
                self.last_tick = Instant::now();
            }
            if let Poll::Ready(next) = polled {
                return Ok(next);
            }
        }
    }
}

/// The batches that were read already, and then those of the statement.
pub struct Stream {
    schema: SchemaRef,
    kept: std::vec::IntoIter<RecordBatch>,
    statement: Option<Statement>,
    /// It is repeated, so that a consumer that asks again does not take it for the end.
    failure: Option<String>,
    listener: Py<PyAny>,
}

impl Stream {
    pub fn new(
        schema: SchemaRef,
        kept: Vec<RecordBatch>,
        statement: Option<Statement>,
        listener: Py<PyAny>,
    ) -> Self {
        Self {
            schema,
            kept: kept.into_iter(),
            statement,
            failure: None,
            listener,
        }
    }
}

impl Iterator for Stream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(batch) = self.kept.next() {
            return Some(Ok(batch));
        }
        if let Some(statement) = &mut self.statement {
            self.failure = Some(match statement.next(&self.listener) {
                Ok(Ok(batch)) => return batch.map(Ok),
                Ok(Err(error)) => error.to_string(),
                Err(raised) => describe_and_pass_on(&raised),
            });
            self.statement = None;
        }
        self.failure.as_ref().map(stream_error).map(Err)
    }
}

impl RecordBatchReader for Stream {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// A stream carries only text, which its consumer raises as an ordinary error. An `except
/// Exception` must not swallow a Ctrl-C that way, so the signal is left pending again.
#[expect(unsafe_code, reason = "pyo3 has no wrapper")]
fn describe_and_pass_on(raised: &PyErr) -> String {
    if Python::try_attach(|py| raised.is_instance_of::<PyKeyboardInterrupt>(py)) == Some(false) {
        return raised.to_string();
    }
    // SAFETY: it takes no arguments, and may be called without the GIL.
    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    "interrupted".to_owned()
}

#[expect(unsafe_code, reason = "pyo3 has no wrapper")]
fn is_thread_of_python() -> bool {
    // SAFETY: it only reads this thread's own state, and may be called without the GIL.
    !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null()
}
