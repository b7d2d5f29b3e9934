//! The command line. It parses flags into the options of `api`, and prints what comes back.
//!
//! Results go to stdout; progress, notes and warnings go to stderr.

mod analyze;
mod choices;
#[cfg(feature = "cluster")]
mod cluster;
mod convert;
mod demo;
mod diagnose;
mod diff;
#[cfg(feature = "lake")]
mod export;
mod huge_pages;
mod inspect;
mod invocation;
#[cfg(feature = "lake")]
mod lake;
mod manuals;
mod merge;
mod naming;
mod options;
mod package;
mod placeholders;
mod query;
mod shell;
mod signals;
mod status;
mod summary;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use status::Status;
use terminal::say;

use crate::error::{ErrorKind, Result};
use crate::runtime::parallel::caught;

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
#[command(after_help = "Example:\n  rankfold demo\n\n\
        Exit status: 0 done, 1 failed, 2 usage, 3 done but inputs were skipped, 130 interrupted")]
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
    Diagnose(diagnose::Diagnose),
    Analyze(analyze::Analyze),
    Diff(diff::Diff),
    Report(analyze::Report),
    #[cfg(feature = "lake")]
    Export(export::Export),
    #[cfg(feature = "lake")]
    Lake(lake::Lake),
    #[cfg(feature = "cluster")]
    Cluster(cluster::Cluster),
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

impl Command {
    fn run(self) -> Result<Status> {
        if !matches!(self, Self::Convert(_)) {
            huge_pages::decline();
        }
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
            Self::Diagnose(command) => command.run(),
            Self::Analyze(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Report(command) => command.run(),
            #[cfg(feature = "lake")]
            Self::Export(command) => command.run(),
            #[cfg(feature = "lake")]
            Self::Lake(command) => command.run(),
            #[cfg(feature = "cluster")]
            Self::Cluster(command) => command.run(),
            Self::Manuals(command) => command.run(Arguments::command()),
        }
    }
}

fn arguments() -> Vec<OsString> {
    let mut arguments = invocation::words().to_vec();
    let program = arguments.first().map(Path::new).and_then(Path::file_name);
    let Some((_, command)) = WRAPPERS
        .iter()
        .find(|(name, _)| program == Some(name.as_ref()))
    else {
        return arguments;
    };
    let wants_version = arguments
        .get(1)
        .is_some_and(|first| first == "-v" || first == "--version");
    arguments[0] = "rankfold".into();
    if !wants_version {
        arguments.splice(1..1, command.iter().map(OsString::from));
    }
    arguments
}

fn run() -> Status {
    let command = match Arguments::try_parse_from(arguments()) {
        Ok(Arguments {
            command: Some(command),
            ..
        }) => command,
        Ok(_) if Arguments::command().print_help().is_ok() => return Status::Done,
        Ok(_) => return Status::Failed,
        // The message repeats an argument, which a wildcard may have taken from a file's name.
        Err(error) if error.use_stderr() => {
            say(error.to_string().trim_end());
            return Status::Usage;
        }
        Err(help_or_version) => help_or_version.exit(),
    };
    match signals::install().and_then(|()| caught(|| command.run())) {
        Ok(status) => status,
        Err(_) if signals::CANCELLATION.is_cancelled() => {
            say("interrupted");
            Status::Interrupted
        }
        Err(error) if error.kind() == ErrorKind::ClosedPipe => Status::Done,
        Err(error) => {
            say(format_args!("error: {error}"));
            match error.kind() {
                ErrorKind::Usage => Status::Usage,
                _ => Status::Failed,
            }
        }
    }
}

/// Runs the command that the process's arguments give.
pub fn run_command_line() -> ExitCode {
    ExitCode::from(run_words(std::env::args_os().collect()))
}

/// Runs a command and returns its exit status. It takes over the process's signals for good.
pub fn run_words(words: Vec<OsString>) -> u8 {
    invocation::set(words);
    run() as u8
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
