//! `shell`: reads entries, each a dot command or whole statements, and runs them in one session.
//!
//! A failed or cancelled entry is reported, and the shell goes on. When it reads from a pipe, a
//! failure also sets the exit status.

mod reader;
mod state;

use std::io::IsTerminal;

use self::reader::Reader;
use self::state::State;
use super::naming::ExactText;
use super::query::Subject;
use super::signals::{self, Activity};
use super::status::Status;
use super::terminal::{self, say};
use crate::error::{ErrorKind, Result};

/// Run SQL interactively, with history and completion
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold shell captures/")]
pub struct Shell {
    #[command(flatten)]
    text: ExactText,
    #[command(flatten)]
    subject: Subject,
}

impl Shell {
    pub fn run(self) -> Result<Status> {
        let is_interactive = std::io::stdin().is_terminal();
        let mut state = State::new(self.subject.open()?, self.text.exact_text, is_interactive);
        let mut status = Status::after(state.session.skipped());
        let mut reader = Reader::new(is_interactive)?;
        if is_interactive {
            reader.complete_from(&mut state.session)?;
            self.subject.reading.running.note("Enter .help for help.");
            terminal::save_modes();
        }
        signals::begin(reader.activity())?;
        while let Some(entry) = reader.next_entry()? {
            if [".quit", ".exit", ".q"].contains(&entry.as_str()) {
                break;
            }
            signals::begin(Activity::Entry)?;
            let result = state.enter(&entry);
            let was_cancelled = signals::CANCELLATION.is_cancelled();
            signals::begin(reader.activity())?;
            match result {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::ClosedPipe => return Err(error),
                Err(_) if was_cancelled => say("cancelled"),
                Err(error) => {
                    say(format_args!("error: {error}"));
                    if !is_interactive {
                        status = Status::Failed;
                    }
                }
            }

            let may_create =
                entry.starts_with(".read") || entry.to_ascii_uppercase().contains("CREATE");
            if is_interactive && may_create {
                reader.complete_from(&mut state.session)?;
            }
        }
        signals::begin(Activity::Command)?;
        Ok(status)
    }
}
