//! Cuts standard input into entries: a dot command's line, or lines up to a statement's end.
//!
//! A pipe goes through the line editor too, so that both are cut alike. Only a terminal gets
//! prompts, history and completion.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::api::{Script, Session};
use crate::cli::signals::Activity;
use crate::error::{Error, Result};
use crate::text::printable;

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
pub struct Reader {
    editor: Editor<Names, FileHistory>,
    history: Option<PathBuf>,
    is_interactive: bool,
    has_ended: bool,
}

impl Reader {
    pub fn new(is_interactive: bool) -> Result<Self> {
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

    /// Offers the names that the session has by now.
    pub fn complete_from(&mut self, session: &mut Session) -> Result<()> {
        self.editor.set_helper(Some(Names::of(session)?));
        Ok(())
    }

    pub fn activity(&self) -> Activity {
        if self.is_interactive {
            Activity::Prompt
        } else {
            Activity::Input
        }
    }

    /// `None` at the end of the input, where a last statement needs no semicolon.
    pub fn next_entry(&mut self) -> Result<Option<String>> {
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
