//! A result as Arrow batches, through Arrow's C stream interface, which pins no version of Arrow.
//!
//! The engines push rows, and a stream's consumer pulls them. So the statement runs on a thread of
//! its own and waits at a short channel, which bounds memory. The thread borrows the session, and
//! gives it back when the stream ends or is released.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::fmt;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi_stream::FFI_ArrowArrayStream;

use crate::cells::{Chunk, Kind, Sink};
use crate::error::{Error, ErrorContext, Result};
use crate::output::distinct;
use crate::query::Session;
use crate::runtime::{Cancellation, Context, cancel, lock, parallel};

/// How far a statement may run ahead of its consumer.
const WAITING_BATCHES: usize = 2;

/// Empty while a stream has the session.
pub(super) type SessionSlot = Arc<Mutex<Option<Session>>>;

/// An `ArrowArrayStream` of the
/// [C stream interface](https://arrow.apache.org/docs/format/CStreamInterface.html).
///
/// Columns are `Int64`, `Float64`, `Utf8View` or `BinaryView`. Releasing the stream, or dropping
/// it, stops the statement.
#[repr(transparent)]
pub struct ArrowStream(FFI_ArrowArrayStream);

impl ArrowStream {
    /// The `struct ArrowArrayStream *` to give to a consumer, valid while `self` stays in place.
    ///
    /// A consumer moves the stream out, as `ArrowArrayStreamReader::from_raw` of the crate `arrow`
    /// does. Dropping `self` afterwards does nothing.
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        std::ptr::from_mut(&mut self.0).cast()
    }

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
        let mut reader = Reader {
            schema: Arc::new(Schema::empty()),
            batches,
            thread: Some(thread),
            slot: Arc::clone(slot),
            cancellation: context.scope.cancellation.clone(),
        };
        match schema.recv() {
            Ok(schema) => reader.schema = schema,
            // The statement failed, or has no columns.
            Err(_) => reader.join()?,
        }
        Ok(Self(FFI_ArrowArrayStream::new(Box::new(reader))))
    }
}

impl fmt::Debug for ArrowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrowStream").finish_non_exhaustive()
    }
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
        let columns = distinct(names).into_iter().zip(kinds);
        let fields = columns.map(|(name, kind)| Field::new(name, kind.arrow(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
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

struct Reader {
    schema: SchemaRef,
    batches: Receiver<RecordBatch>,
    thread: Option<JoinHandle<(Session, Result<()>)>>,
    slot: SessionSlot,
    /// The session's own.
    cancellation: Cancellation,
}

impl Reader {
    /// Gives the session back, and returns how the statement ended.
    fn join(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };
        let (session, result) = thread
            .join()
            .map_err(|_| Error::internal("a query panicked"))?;
        self.cancellation.reset();
        *lock(&self.slot) = Some(session);
        result
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Ok(batch) = self.batches.recv() {
            return Some(Ok(batch));
        }
        let error = self.join().err()?;
        // The message leaves as a C string.
        let message = error.to_string().replace('\0', "\\0");
        Some(Err(ArrowError::ExternalError(message.into())))
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.cancellation.cancel();
            // Closing the channel wakes a producer that waits for room in it.
            self.batches = sync_channel(0).1;
            let _ = self.join();
        }
    }
}
