//! `shell`: reads entries, each a dot command or whole statements, and runs them in one session.
//!
//! A failed or cancelled entry is reported, and the shell goes on. When it reads from a pipe, a
//! failure also sets the exit status.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::naming::ExactText;
use super::query::Subject;
use super::signals::{self, Activity};
use super::status::Status;
use super::terminal::{self, say};
use crate::api::{Column, Destination, OutputFormat, Script, Session, Table, Value, quote_name};
use crate::error::{Error, ErrorKind, Result};
use crate::output::{print, show};
use crate::text::printable;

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
    text: ExactText,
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
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let start = line[..at].trim_end_matches(is_in_name).len();
        let typed = line[start..at].to_lowercase();
        let matches = |name: &&String| name.to_lowercase().starts_with(&typed);
        Ok((start, self.0.iter().filter(matches).cloned().collect()))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}

impl Names {
    fn of(session: &mut Session) -> Result<Self> {
        let mut names = BTreeSet::new();
        for table in session.tables()? {
            let columns = session.columns(&table).unwrap_or_default();
            names.extend(columns.into_iter().map(|column| column.name));
            names.insert(table);
        }
        // The editor writes candidates to the terminal as they are.
        names.retain(|name| printable(name) == *name);
        Ok(Self(names))
    }
}

/// Standard input, with editing and history if it is a terminal.
struct Reader {
    editor: Editor<Names, FileHistory>,
    history: Option<PathBuf>,
    is_interactive: bool,
    has_ended: bool,
}

impl Reader {
    fn new(is_interactive: bool) -> Result<Self> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .build();
        let mut editor = Editor::with_config(config).map_err(Error::refused)?;
        let home = std::env::var_os("HOME").filter(|_| is_interactive);
        let history = home.map(|home| PathBuf::from(home).join(".rankfold_history"));
        if let Some(file) = &history {
            let _ = editor.load_history(file);
        }
        Ok(Self {
            editor,
            history,
            is_interactive,
            has_ended: false,
        })
    }

    fn activity(&self) -> Activity {
        if self.is_interactive {
            Activity::Prompt
        } else {
            Activity::Input
        }
    }

    /// `None` at the end of the input, where a last statement needs no semicolon.
    fn next_entry(&mut self) -> Result<Option<String>> {
        let mut entry = String::new();
        while !self.has_ended {
            let prompt = match (self.is_interactive, entry.is_empty()) {
                (false, _) => "",
                (true, true) => "rankfold> ",
                (true, false) => "     ...> ",
            };
            match self.editor.readline(prompt) {
                Ok(line) => entry += &(line.trim_start_matches('\u{feff}').to_owned() + "\n"),
                Err(ReadlineError::Interrupted) => entry.clear(),
                Err(ReadlineError::Eof) => self.has_ended = true,
                Err(error) => return Err(Error::input("standard input", error)),
            }
            let is_command = entry.trim_start().starts_with('.');
            if self.has_ended || is_command || Script::new(&entry).is_complete() {
                self.remember(entry.trim());
                return Ok(Some(entry.trim().to_owned()));
            }
        }
        Ok(None)
    }

    /// A history that cannot be kept is no reason to stop.
    fn remember(&mut self, entry: &str) {
        let _ = self.editor.add_history_entry(entry);
        if let Some(file) = &self.history {
            let _ = self.editor.append_history(file);
        }
    }
}

impl Shell {
    pub fn run(self) -> Result<Status> {
        let is_interactive = std::io::stdin().is_terminal();
        let mut state = State {
            session: self.subject.open()?,
            format: OutputFormat::Console,
            is_text_exact: self.text.exact_text,
            shows_time: is_interactive,
        };
        let mut status = Status::after(state.session.skipped());
        let mut reader = Reader::new(is_interactive)?;
        if is_interactive {
            reader
                .editor
                .set_helper(Some(Names::of(&mut state.session)?));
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

            if is_interactive && entry.to_ascii_uppercase().contains("CREATE") {
                reader
                    .editor
                    .set_helper(Some(Names::of(&mut state.session)?));
            }
        }
        signals::begin(Activity::Command)?;
        Ok(status)
    }
}

struct State {
    session: Session,
    format: OutputFormat,
    is_text_exact: bool,
    shows_time: bool,
}

impl State {
    fn enter(&mut self, entry: &str) -> Result<()> {
        let words: Vec<&str> = entry.trim_end_matches(';').split_whitespace().collect();
        match words[..] {
            [".help"] => print(HELP)?,
            [".tables"] => self.list_tables()?,
            [".schema"] => {
                for table in self.session.tables()? {
                    self.describe(&table)?;
                }
            }
            [".schema", table] => self.describe(table)?,
            [".timer", switch @ ("on" | "off")] => self.shows_time = switch == "on",
            [".mode", format] if !format.eq_ignore_ascii_case("parquet") => {
                self.format = format.parse()?;
            }
            [first, ..] if first.starts_with('.') => {
                return Err(Error::usage(format!("{entry} is no command; see .help")));
            }
            _ => {
                for sql in Script::new(entry).statements() {
                    self.run(sql)?;
                }
            }
        }
        Ok(())
    }

    fn list_tables(&mut self) -> Result<()> {
        let names = self.session.tables()?.into_iter();
        let table = Table {
            columns: vec!["name".to_owned()],
            rows: names.map(|name| vec![Value::Text(name)]).collect(),
        };
        show(&table.to_answer()?)
    }

    fn describe(&mut self, table: &str) -> Result<()> {
        let line = |column: &Column| {
            let line = format!("  {} {}", column.name, column.declared_type);
            printable(line.trim_end()).into_owned()
        };
        let lines: Vec<String> = self.session.columns(table)?.iter().map(line).collect();
        print(format_args!(
            "{} (\n{}\n)",
            quote_name(table),
            lines.join(",\n")
        ))
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        let began = Instant::now();
        let destination = Destination::stdout(self.format).exact_text(self.is_text_exact);
        self.session.write(sql, &destination)?;
        if self.shows_time {
            say(format_args!("{:.3} s", began.elapsed().as_secs_f64()));
        }
        Ok(())
    }
}
