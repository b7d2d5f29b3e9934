//! Streams every kernel as Arrow batches and adds up their time, with progress on stderr.
//!
//!     cargo run --example arrow_batches -- rankfold-demo/captures
//!
//! The stream crosses Arrow's C interface, so this program could use any version of `arrow`.

#![allow(clippy::print_stderr, clippy::print_stdout, unsafe_code)]

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use arrow::ffi_stream::ArrowArrayStreamReader;
use rankfold::{Message, Options, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::new()
        .on_progress(|progress| {
            if progress.is_over {
                eprintln!(
                    "{}: {} of {}",
                    progress.stage, progress.done, progress.total
                );
            }
        })
        .on_message(|message| {
            if let Message::Warning(text) = message {
                eprintln!("warning: {text}");
            }
        });
    let mut session = Session::open(std::env::args_os().skip(1), &options)?;
    let mut stream = session.query_arrow("SELECT duration FROM kernels")?;
    // SAFETY: the pointer is to a live `ArrowArrayStream`, which the reader moves out.
    let batches = unsafe { ArrowArrayStreamReader::from_raw(stream.as_mut_ptr().cast()) }?;
    let mut kernels = 0;
    let mut nanoseconds = 0;
    for batch in batches {
        let batch = batch?;
        let durations = batch.column(0).as_primitive::<Int64Type>();
        kernels += durations.len();
        nanoseconds += durations.iter().flatten().sum::<i64>();
    }
    println!("{kernels} kernels took {nanoseconds} ns");
    Ok(())
}
