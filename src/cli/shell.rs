//! `shell`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::query::{Opened, Subject};
use super::terminal::say;
use super::{Status, signals};
use crate::cells::Answer;
use crate::error::{Error, ErrorKind, Result};
use crate::output::{Format, Output, Style, print, show};
use crate::runtime::cancel;
use crate::sqlite::tokens::{quote_name, split_statements};

const HELP: &str = "\
End a statement with ; to run it. Tab completes names. Ctrl-C cancels a query, and Ctrl-D leaves.
.tables          list tables and views
.schema [NAME]   show the columns of one, or of all
.mode FORMAT     console, csv, json, md or html
.timer on|off    show how long each statement takes
.quit            leave";

/// Run SQL interactively, with history and completion
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold shell captures/")]
pub struct Shell {
    #[command(flatten)]
    subject: Subject,
}

/// The tables, views and columns to complete.
struct Names(BTreeSet<String>);

impl rustyline::completion::Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at]
            .trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_')
            .len();
        let typed = line[start..at].to_lowercase();
        Ok((
            start,
            self.0
                .iter()
                .filter(|name| name.to_lowercase().starts_with(&typed))
                .cloned()
                .collect(),
        ))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}

struct State {
    opened: Opened,
    format: Format,
    shows_time: bool,
}

impl Shell {
    pub fn run(self) -> Result<Status> {
        let is_interactive = std::io::stdin().is_terminal();
        let mut state = State {
            opened: self.subject.open()?,
            format: Format::Console,
            shows_time: is_interactive,
        };
        signals::outlive_ctrl_c();
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .build();
        let mut editor: Editor<Names, FileHistory> =
            Editor::with_config(config).map_err(Error::refused)?;
        let history = std::env::var_os("HOME")
            .filter(|_| is_interactive)
            .map(|home| PathBuf::from(home).join(".rankfold_history"));
        if is_interactive {
            history
                .iter()
                .for_each(|file| drop(editor.load_history(file)));
            editor.set_helper(Some(state.names()?));
            state.opened.context.note("Enter .help for help.");
        }
        let (mut pending, mut status, mut has_ended) = (String::new(), state.opened.status, false);
        while !has_ended {
            match editor.readline(if !is_interactive {
                ""
            } else if pending.is_empty() {
                "rankfold> "
            } else {
                "     ...> "
            }) {
                Ok(line) => pending += &(line + "\n"),
                Err(ReadlineError::Interrupted) => pending.clear(),
                Err(ReadlineError::Eof) => has_ended = true,
                Err(error) => return Err(Error::input("standard input", error)),
            }
            if !(has_ended || pending.trim_start().starts_with('.') || split_statements(&pending).1)
            {
                continue;
            }
            let entry = std::mem::take(&mut pending).trim().to_owned();
            if [".quit", ".exit", ".q"].contains(&entry.as_str()) {
                break;
            }
            let _ = editor.add_history_entry(&entry);
            history
                .iter()
                .for_each(|file| drop(editor.append_history(file)));
            match state.enter(&entry) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::ClosedPipe => return Err(error),
                Err(_) if signals::must_end() => return Err(Error::interrupted()),
                Err(_) if cancel::requested() => say("cancelled"),
                Err(error) => {
                    say(format_args!("error: {error}"));
                    status = if is_interactive {
                        status
                    } else {
                        Status::Failed
                    };
                }
            }
            signals::CANCELLATION.reset();
            if is_interactive && entry.to_ascii_uppercase().contains("CREATE") {
                editor.set_helper(Some(state.names()?));
            }
        }
        Ok(status)
    }
}

impl State {
    fn names(&mut self) -> Result<Names> {
        let (session, mut names) = (&mut self.opened.session, BTreeSet::new());
        for table in session.names()? {
            names.extend(
                session
                    .columns_of(&table)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|(column, _)| column),
            );
            names.insert(table);
        }
        Ok(Names(names))
    }

    fn enter(&mut self, entry: &str) -> Result<()> {
        match entry
            .trim_end_matches(';')
            .split_whitespace()
            .collect::<Vec<_>>()[..]
        {
            [".help"] => print(HELP),
            [".tables"] => show(
                &Answer::new(
                    &["name"],
                    self.opened
                        .session
                        .names()?
                        .into_iter()
                        .map(|name| vec![name.into()])
                        .collect(),
                ),
                &self.opened.context,
            ),
            [".schema"] => self
                .opened
                .session
                .names()?
                .iter()
                .try_for_each(|name| self.describe(name)),
            [".schema", name] => self.describe(name),
            [".timer", switch @ ("on" | "off")] => {
                self.shows_time = switch == "on";
                Ok(())
            }
            [".mode", format] if !format.eq_ignore_ascii_case("parquet") => {
                format.parse().map(|format| self.format = format)
            }
            [first, ..] if first.starts_with('.') => {
                Err(Error::usage(format!("{entry} is no command; see .help")))
            }
            _ => split_statements(entry)
                .0
                .into_iter()
                .try_for_each(|sql| self.run(sql)),
        }
    }

    fn describe(&mut self, name: &str) -> Result<()> {
        let columns = self.opened.session.columns_of(name)?;
        let lines: Vec<String> = columns
            .iter()
            .map(|(column, declared)| format!("  {column} {declared}").trim_end().to_owned())
            .collect();
        print(format_args!(
            "{} (\n{}\n)",
            quote_name(name),
            lines.join(",\n")
        ))
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        let style = Style {
            is_for_reading: false,
            ..Style::for_reading(self.format, "Query result")
        };
        let (began, mut output) = (
            Instant::now(),
            Output::new(style, None, &self.opened.context),
        );
        self.opened.session.execute(sql, &mut output)?;
        output.finish()?;
        if self.shows_time {
            say(format_args!("{:.3} s", began.elapsed().as_secs_f64()));
        }
        Ok(())
    }
}
