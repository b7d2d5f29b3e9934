//! Fails a CI job if a kernel got over 5% slower, and gives up after ten minutes.
//!
//!     cargo run --example regression_gate -- before.rpdb after.rpdb

#![allow(clippy::print_stderr, clippy::print_stdout)]

use std::process::ExitCode;
use std::time::Duration;

use rankfold::{Cancellation, DiffOptions, Measure, Options, Regression, Run};

fn regressions(before: &str, after: &str) -> rankfold::Result<Vec<Regression>> {
    let cancellation = Cancellation::new();
    let options = Options::new().cancellation(&cancellation);
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(600));
        cancellation.cancel();
    });
    let limits = DiffOptions::new()
        .fail_above(5.0)?
        .by(Measure::Mean)
        .ignore_below(Duration::from_millis(1));
    let before = Run::open_paths([before], &options)?;
    let after = Run::open_paths([after], &options)?;
    Ok(before.diff(&after, &limits)?.regressions)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [before, after] = &arguments[..] else {
        eprintln!("usage: regression_gate BEFORE AFTER");
        return ExitCode::from(2);
    };
    match regressions(before, after) {
        Ok(slower) if slower.is_empty() => return ExitCode::SUCCESS,
        Ok(slower) => {
            for regression in slower {
                println!("slower: {}", regression.name);
            }
        }
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
