//! What `benches/run python` compares Python with: a Rust program that keeps a query's batches.
//!
//!     python_peer INPUT SQL    prints the seconds, the rows, and the sum of the last column

#![allow(clippy::print_stdout, unsafe_code)]

use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::ffi_stream::ArrowArrayStreamReader;
use rankfold::{Options, Run};

#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, input, sql] = &arguments[..] else {
        return Err("give an input and a query, or use `benches/run python`".into());
    };
    let run = Run::open_paths([input], &Options::new())?;
    let began = Instant::now();
    let mut stream = run.query_arrow(sql)?;
    // SAFETY: the pointer is to a live `ArrowArrayStream`, which the reader moves out.
    let reader = unsafe { ArrowArrayStreamReader::from_raw(stream.as_mut_ptr().cast()) }?;
    let batches: Vec<RecordBatch> = reader.collect::<Result<_, _>>()?;
    let seconds = began.elapsed().as_secs_f64();

    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let last_columns = batches.iter().filter_map(|batch| batch.columns().last());
    let numbers = last_columns.flat_map(|column| column.as_primitive::<Int64Type>());
    println!("{seconds} {rows} {}", numbers.flatten().sum::<i64>());
    Ok(())
}
