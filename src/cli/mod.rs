//! The command line. Results go to stdout; progress, notes and warnings go to stderr.

mod analyze;
mod choices;
#[cfg(feature = "cluster")]
mod cluster;
mod convert;
mod demo;
#[cfg(feature = "lake")]
mod export;
mod inspect;
mod manuals;
mod merge;
mod naming;
mod options;
mod package;
mod placeholders;
mod query;
mod shell;
mod signals;
mod summary;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use terminal::say;

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Scope, cancel};

/// Deeply nested statements recurse.
const STACK_BYTES: usize = 64 << 20;
/// A link of one of these names stands for a command, as AMD's wrappers do.
const WRAPPERS: [(&str, &[&str]); 4] = [
    ("rocpd2csv", &["convert", "--output-format=csv"]),
    ("rocpd2pftrace", &["convert", "--output-format=pftrace"]),
    ("rocpd2otf2", &["convert", "--output-format=otf2"]),
    ("rocpd2summary", &["summary"]),
];

/// Merge and query the rocpd databases that AMD's GPU profilers write
#[derive(Parser)]
#[command(
    name = "rankfold",
    version,
    disable_version_flag = true,
    max_term_width = 120
)]
#[command(
    after_help = "Example:\n  rankfold demo\n\nExit status: 0 done, 1 failed, 2 usage, 3 done but inputs were skipped, 130 interrupted"
)]
struct Arguments {
    /// Print the version
    #[arg(short = 'v', short_alias = 'V', long, action = clap::ArgAction::Version)]
    version: (),
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Merge(merge::Merge),
    Package(package::Package),
    Info(inspect::Info),
    Check(inspect::Check),
    Query(query::Query),
    Shell(shell::Shell),
    Summary(summary::Summary),
    Convert(convert::Convert),
    Analyze(analyze::Analyze),
    Diff(analyze::Diff),
    Report(analyze::Report),
    #[cfg(feature = "lake")]
    Export(export::Export),
    #[cfg(feature = "cluster")]
    Cluster(cluster::Cluster),
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    /// The command has already said why.
    Failed = 1,
    Skipped = 3,
}

impl Status {
    fn after(skipped: &[Error]) -> Self {
        if skipped.is_empty() {
            Self::Done
        } else {
            Self::Skipped
        }
    }
}

impl Command {
    fn run(self) -> Result<Status> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Merge(command) => command.run(),
            Self::Package(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Query(command) => command.run(),
            Self::Shell(command) => command.run(),
            Self::Summary(command) => command.run(),
            Self::Convert(command) => command.run(),
            Self::Analyze(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Report(command) => command.run(),
            #[cfg(feature = "lake")]
            Self::Export(command) => command.run(),
            #[cfg(feature = "cluster")]
            Self::Cluster(command) => command.run(),
            Self::Manuals(command) => command.run(),
        }
    }
}

fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let called = arguments
        .first()
        .and_then(|path| Path::new(path).file_name())
        .unwrap_or_default();
    if let Some((_, words)) = WRAPPERS.iter().find(|(name, _)| called == *name) {
        let wants_version = arguments
            .get(1)
            .is_some_and(|first| first == "-v" || first == "--version");
        arguments.splice(
            ..1,
            ["rankfold"]
                .iter()
                .chain(if wants_version { &[] } else { *words })
                .map(OsString::from),
        );
    }
    arguments
}

fn exit_status() -> u8 {
    let Some(command) = Arguments::parse_from(arguments()).command else {
        return u8::from(Arguments::command().print_help().is_err());
    };
    Scope {
        cancellation: signals::CANCELLATION.clone(),
        ..Scope::default()
    }
    .adopt();
    match signals::install().and_then(|()| command.run()) {
        Ok(status) => status as u8,
        Err(error) if error.kind() == ErrorKind::ClosedPipe => 0,
        Err(_) if cancel::requested() => {
            say("interrupted");
            signals::INTERRUPTED
        }
        Err(error) => {
            say(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Usage {
                2
            } else {
                1
            }
        }
    }
}

/// Runs the command that the process's arguments give.
pub fn run_command_line() -> ExitCode {
    let worker = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(exit_status);
    ExitCode::from(worker.map_or_else(|_| exit_status(), |worker| worker.join().unwrap_or(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_an_example() {
        Arguments::command().debug_assert();
        let mut pending = vec![Arguments::command()];
        while let Some(command) = pending.pop() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(help.starts_with("Example"), "{}", command.get_name());
            pending.extend(command.get_subcommands().cloned());
        }
    }
}
