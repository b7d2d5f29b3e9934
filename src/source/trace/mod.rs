//! Maps the events of other tools' traces onto rocpd's tables.
//!
//! A reader only says what each event is (`event.rs`). Many threads can then turn events into rows,
//! a batch each (`batch.rs`). A process takes its batches in the file's order, and so gives every
//! row and name the same id at any number of threads (`process.rs`). GPU work may precede the call
//! that launched it, so it is joined with its call at the end (`device.rs`).

mod batch;
mod description;
mod device;
mod event;
mod process;
mod tables;

pub use batch::Batch;
pub use description::Description;
pub use event::{Activity, Argument, Direction, Event, Geometry, Work, WorkKind};
pub use process::Process;
