//! Writes tables of results, as their rows arrive, to standard output or to files.
//!
//! A trace's text stays text: each format escapes what its own reader would act on.

mod console;
pub mod csv;
mod format;
pub mod html;
mod json;
mod layout;
mod markdown;
mod names;
mod parquet;
mod plans;
pub mod set;
mod stdout;
mod writer;

pub use format::{Format, Style};
pub use layout::distinct;
pub use stdout::{print, print_document};
pub use writer::{Output, show};
