//! A statement's rows as Arrow batches, while it runs.
//!
//! The engines push rows, and a consumer pulls them. So the statement runs on a thread of its own
//! and waits at a short channel, which bounds memory. The thread borrows the session, and gives it
//! back when the batches end or are dropped.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;

use crate::cells::{Chunk, Kind, Sink};
use crate::error::{Error, ErrorContext, Result};
use crate::output::distinct;
use crate::query::Session;
use crate::runtime::{Cancellation, Context, cancel, lock, parallel};

/// How far a statement may run ahead of its consumer.
const WAITING_BATCHES: usize = 2;

/// Empty while a stream has the session.
pub(super) type SessionSlot = Arc<Mutex<Option<Session>>>;

pub struct Batches {
    schema: SchemaRef,
    batches: Receiver<RecordBatch>,
    thread: Option<JoinHandle<(Session, Result<()>)>>,
    slot: SessionSlot,
    /// The session's own.
    cancellation: Cancellation,
    /// A failure is kept, so that a consumer that asks again does not take it for the end.
    outcome: Result<()>,
}

impl Batches {
    /// Returns once the columns are known.
    pub(super) fn start(
        session: Session,
        sql: &str,
        slot: &SessionSlot,
        context: &Context,
    ) -> Result<Self> {
        let (schema_sender, schema) = sync_channel(1);
        let (batch_sender, batches) = sync_channel(WAITING_BATCHES);
        let producer = Producer {
            schema_sender,
            batch_sender,
            schema: None,
            cast_columns: BTreeSet::new(),
            context: context.clone(),
        };
        let sql = sql.to_owned();
        let thread = std::thread::Builder::new()
            .spawn(move || producer.run(session, &sql))
            .map_err(|cause| Error::refused(format!("cannot start a thread: {cause}")))?;
        let mut reader = Self {
            schema: Arc::new(Schema::empty()),
            batches,
            thread: Some(thread),
            slot: Arc::clone(slot),
            cancellation: context.scope.cancellation.clone(),
            outcome: Ok(()),
        };
        match schema.recv() {
            Ok(schema) => reader.schema = schema,
            // The statement failed, or has no columns.
            Err(_) => reader.join()?,
        }
        Ok(reader)
    }

    /// The next batch, or `None` at the end, if either comes within `patience`.
    pub fn next_within(&mut self, patience: Duration) -> Poll<Result<Option<RecordBatch>>> {
        match self.batches.recv_timeout(patience) {
            Ok(batch) => Poll::Ready(Ok(Some(batch))),
            Err(RecvTimeoutError::Timeout) => Poll::Pending,
            Err(RecvTimeoutError::Disconnected) => Poll::Ready(self.join().map(|()| None)),
        }
    }

    /// Gives the session back, and returns how the statement ended.
    fn join(&mut self) -> Result<()> {
        if let Some(thread) = self.thread.take() {
            let ended = thread
                .join()
                .map_err(|_| Error::internal("a query panicked"));
            self.outcome = ended.and_then(|(session, outcome)| {
                self.cancellation.reset();
                *lock(&self.slot) = Some(session);
                outcome
            });
        }
        self.outcome.clone()
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(next) = self.next_within(Duration::MAX) {
                return next.map_err(|error| stream_error(&error)).transpose();
            }
        }
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.cancellation.cancel();
            // Closing the channel wakes a producer that waits for room in it.
            self.batches = sync_channel(0).1;
            let _ = self.join();
        }
    }
}

/// The message leaves as a C string.
pub fn stream_error(cause: &impl ToString) -> ArrowError {
    ArrowError::ExternalError(cause.to_string().replace('\0', "\\0").into())
}

pub(super) fn schema_of(names: &[String], kinds: &[Kind]) -> SchemaRef {
    let columns = distinct(names).into_iter().zip(kinds);
    let fields = columns.map(|(name, kind)| Field::new(name, kind.arrow(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

struct Producer {
    schema_sender: SyncSender<SchemaRef>,
    batch_sender: SyncSender<RecordBatch>,
    schema: Option<SchemaRef>,
    cast_columns: BTreeSet<usize>,
    context: Context,
}

impl Producer {
    fn run(mut self, mut session: Session, sql: &str) -> (Session, Result<()>) {
        let context = self.context.clone();
        let execute = || {
            cancel::check()?;
            session.execute(sql, &mut self)
        };
        let result = context.enter(|| parallel::caught(execute));
        (session, result)
    }
}

impl Sink for Producer {
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()> {
        let schema = schema_of(names, kinds);
        self.schema = Some(Arc::clone(&schema));
        self.schema_sender.send(schema).or_bug()
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        let Some(schema) = &self.schema else {
            return Err(Error::internal("rows came before their columns"));
        };
        for cell in &chunk.odd {
            if self.cast_columns.insert(cell.column) {
                let field = schema.field(cell.column);
                self.context.warn(format!(
                    "an Arrow column has one type, so the mixed values of {} were cast to {}",
                    field.name(),
                    field.data_type()
                ));
            }
        }
        let batch = RecordBatch::try_new(Arc::clone(schema), chunk.columns).or_bug()?;
        self.batch_sender
            .send(batch)
            .map_err(|_| Error::interrupted())
    }

    fn needs_settled_kinds(&self) -> bool {
        true
    }

    fn restart(&mut self) -> Result<bool> {
        Ok(self.schema.is_none())
    }
}
