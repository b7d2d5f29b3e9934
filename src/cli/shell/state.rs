//! Carries out an entry. Dot commands keep to the names that the `sqlite3` shell has, where it has
//! one, and what they set holds for all later statements.

use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::api::{Column, Destination, OutputFormat, Script, Session, Table, Value, quote_name};
use crate::cli::terminal::say;
use crate::error::{Error, Result};
use crate::output::{print, show};
use crate::text::printable;

const HELP: &str = "\
End a statement with ; to run it. Tab completes names. Ctrl-C cancels a query, and Ctrl-D leaves.
.tables          list tables and views
.describe NAME   show the columns of a view, with their meanings
.schema [NAME]   show the columns of one, or of all
.read FILE       run the statements of a file
.output [FILE]   write the next results to FILE, FILE-2 and so on; without one, print them again
.mode FORMAT     console, csv, json, md or html
.rows N|all      how many rows the console shows
.exact on|off    whether the console keeps whole names and all digits
.timer on|off    show how long each statement takes
.quit            leave";

/// What a terminal shows of a result at first. A pipe gets all of it.
const SHOWN_ROWS: usize = 100;

pub struct State {
    pub session: Session,
    format: OutputFormat,
    is_text_exact: bool,
    shows_time: bool,
    is_for_reading: bool,
    max_rows: Option<usize>,
    files: Option<Files>,
    /// Those that were read, which no result may replace.
    scripts: Vec<PathBuf>,
}

/// Where `.output` sends results. Each gets a file of its own, so that none replaces another.
struct Files {
    first: PathBuf,
    written: usize,
}

impl Files {
    fn next(&self) -> PathBuf {
        if self.written == 0 {
            return self.first.clone();
        }
        let mut name = self.first.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{}", self.written + 1));
        if let Some(ending) = self.first.extension() {
            name.push(".");
            name.push(ending);
        }
        self.first.with_file_name(name)
    }

    fn format(&self) -> Option<OutputFormat> {
        self.first.extension()?.to_str()?.parse().ok()
    }
}

/// All that follows a command's name, which may have spaces and stand in quotes.
fn file_of(entry: &str) -> &Path {
    let after_command = entry.trim_start_matches(|letter: char| !letter.is_whitespace());
    let name = after_command.trim_end_matches(';').trim();
    let unquoted = |quote| name.strip_prefix(quote)?.strip_suffix(quote);
    Path::new(unquoted('"').or(unquoted('\'')).unwrap_or(name))
}

impl State {
    pub fn new(session: Session, is_text_exact: bool, is_interactive: bool) -> Self {
        let is_watched = is_interactive && std::io::stdout().is_terminal();
        Self {
            session,
            format: OutputFormat::Console,
            is_text_exact,
            shows_time: is_interactive,
            is_for_reading: is_watched,
            max_rows: is_watched.then_some(SHOWN_ROWS),
            files: None,
            scripts: Vec::new(),
        }
    }

    pub fn enter(&mut self, entry: &str) -> Result<()> {
        let words: Vec<&str> = entry.trim_end_matches(';').split_whitespace().collect();
        match words[..] {
            [".help"] => print(HELP)?,
            [".tables"] => self.list_tables()?,
            [".schema"] => {
                for table in self.session.tables()? {
                    self.show_schema(&table)?;
                }
            }
            [".schema", table] => self.show_schema(table)?,
            [".describe", table] => self.describe(table)?,
            [".read", _, ..] => {
                let script = Script::read(file_of(entry))?;
                self.scripts.push(file_of(entry).to_owned());
                self.run_all(&script)?;
            }
            [".output"] | [".output", "stdout"] => self.files = None,
            [".output", ..] => {
                let first = file_of(entry).to_owned();
                self.files = Some(Files { first, written: 0 });
            }
            [".rows", "all"] => self.max_rows = None,
            [".rows", rows] => {
                let invalid = |_| Error::usage(".rows takes a number, or all");
                self.max_rows = Some(rows.parse().map_err(invalid)?);
            }
            [".exact", switch @ ("on" | "off")] => self.is_for_reading = switch == "off",
            [".timer", switch @ ("on" | "off")] => self.shows_time = switch == "on",
            [".mode", format] if !format.eq_ignore_ascii_case("parquet") => {
                self.format = format.parse()?;
            }
            [first, ..] if first.starts_with('.') => {
                return Err(Error::usage(format!("{entry} is no command; see .help")));
            }
            _ => self.run_all(&Script::new(entry))?,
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
        let columns = self.session.columns(table)?;
        let widest = |part: fn(&Column) -> &String| {
            let widths = columns.iter().map(|column| part(column).chars().count());
            widths.max().unwrap_or(0)
        };
        let names = widest(|column| &column.name);
        let types = widest(|column| &column.declared_type);
        for column in &columns {
            let meaning = column.meaning.as_deref().unwrap_or("");
            let line = format!(
                "{:names$}  {:types$}  {meaning}",
                column.name, column.declared_type
            );
            print(printable(line.trim_end()))?;
        }
        Ok(())
    }

    fn show_schema(&mut self, table: &str) -> Result<()> {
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

    fn run_all(&mut self, script: &Script) -> Result<()> {
        let mut statements = script.statements().into_iter();
        statements.try_for_each(|sql| self.run(sql))
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        let began = Instant::now();
        if let Some(files) = &mut self.files {
            let file = files.next();
            let identity = || file.metadata().ok().map(|known| known.ino());
            let before = identity();
            let destination = Destination::file(&file, files.format().unwrap_or(self.format))
                .exact_text(self.is_text_exact)
                .protect(&self.scripts);
            self.session.write(sql, &destination)?;
            // A statement without rows makes no file.
            files.written += usize::from(identity() != before);
        } else {
            let destination = Destination::stdout(self.format)
                .exact_text(self.is_text_exact)
                .for_reading(self.is_for_reading)
                .max_rows(self.max_rows);
            self.session.write(sql, &destination)?;
        }
        if self.shows_time {
            say(format_args!("{:.3} s", began.elapsed().as_secs_f64()));
        }
        Ok(())
    }
}
