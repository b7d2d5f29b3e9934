//! Merges the middle half of a run to Parquet, and prints its top kernels.
//!
//!     cargo run --example merge_and_query -- rankfold-demo/captures middle.rpdb

#![allow(clippy::needless_for_each, clippy::print_stderr, clippy::print_stdout)]

use std::process::ExitCode;

use rankfold::{Inputs, MergeFormat, Options, Run, Window};

fn merge_and_query(input: &str, target: &str) -> rankfold::Result<()> {
    let window = Window::new().start("25%")?.end("75%")?;
    let run = Run::open(&Inputs::resolve([input])?, &Options::new().window(window))?;
    let merged = run.merge(target, MergeFormat::Parquet)?;
    println!(
        "{}: {} rows of {} processes",
        merged.path.display(),
        merged.rows,
        run.processes().len()
    );
    for row in run
        .query("SELECT total_calls, name FROM top_kernels LIMIT 5")?
        .rows
    {
        println!("{:>8}  {:.80}", row[0], row[1]);
    }
    run.warnings()
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, target] = &arguments[..] else {
        eprintln!("usage: merge_and_query INPUT TARGET.rpdb");
        return ExitCode::from(2);
    };
    merge_and_query(input, target).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
