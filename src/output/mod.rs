//! Writes a table of results, as it arrives, to the console or to a file.

mod console;
pub mod csv;
pub mod html;
mod json;
mod markdown;
mod parquet;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::cells::{Answer, Cell, Chunk, Kind, Sink};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::Context;
use crate::store::staged::Staged;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Console,
    Csv,
    Json,
    Markdown,
    Html,
    Dashboard,
    Parquet,
}

const FORMATS: [(&str, Format); 7] = [
    ("console", Format::Console),
    ("csv", Format::Csv),
    ("json", Format::Json),
    ("md", Format::Markdown),
    ("html", Format::Html),
    ("dashboard", Format::Dashboard),
    ("parquet", Format::Parquet),
];

impl Format {
    pub fn extension(self) -> &'static str {
        FORMATS
            .iter()
            .find(|(_, format)| *format == self)
            .map_or("", |(name, _)| name)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase();
        FORMATS.iter().find(|(name, _)| *name == text).map(|(_, format)| *format).ok_or_else(|| {
            Error::usage(match text.as_str() {
                "pdf" => "rankfold writes no pdf; use --format html, and print that to PDF from a browser".to_owned(),
                "clipboard" => "rankfold has no clipboard; pipe `--format csv -o -` into xclip or wl-copy".to_owned(),
                _ => format!("the formats are {}", FORMATS.map(|(name, _)| name).join(", ")),
            })
        })
    }
}

#[derive(Clone, Debug)]
pub struct Style {
    pub format: Format,
    pub title: String,
    /// On the console, rounds reals and shortens names to fit the terminal.
    pub is_for_reading: bool,
    /// A dashboard's page, in place of ours.
    pub template: Option<String>,
}

impl Style {
    pub fn for_reading(format: Format, title: &str) -> Self {
        Self {
            format,
            title: title.to_owned(),
            is_for_reading: true,
            template: None,
        }
    }
}

/// A format that is text.
trait Layout {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>);
    fn end(&mut self, _out: &mut Vec<u8>) {}
}

type Out = Box<dyn Write + Send>;

enum Encoder {
    Text {
        layout: Box<dyn Layout>,
        pending: Vec<u8>,
        out: Out,
    },
    Parquet(Box<parquet::Writer>),
}

pub struct Output {
    style: Style,
    /// `None` is stdout.
    target: Option<PathBuf>,
    context: Context,
    open: Option<(Encoder, Option<Staged>)>,
    rows: u64,
}

impl Output {
    pub fn new(style: Style, target: Option<PathBuf>, context: &Context) -> Self {
        Self {
            style,
            target,
            context: context.clone(),
            open: None,
            rows: 0,
        }
    }

    fn name(&self) -> PathBuf {
        self.target
            .clone()
            .unwrap_or_else(|| "standard output".into())
    }

    pub fn write(mut self, answer: &Answer) -> Result<()> {
        answer.pour(&mut self)?;
        self.finish()
    }

    /// As with `rocpd`, an empty result makes no new file. It does replace an earlier one, which would mislead.
    pub fn finish(mut self) -> Result<()> {
        let name = self.name();
        let Some((encoder, staged)) = self.open.take() else {
            return Ok(());
        };
        if self.rows == 0 && staged.is_some() && !name.exists() {
            self.context.note(format!(
                "the result has no rows, so {} was not written",
                name.display()
            ));
            return Ok(());
        }
        match encoder {
            Encoder::Parquet(writer) => writer.finish(&self.context)?,
            Encoder::Text {
                mut layout,
                mut pending,
                mut out,
            } => {
                layout.end(&mut pending);
                out.write_all(&pending)
                    .and_then(|()| out.flush())
                    .writing(&name)?;
            }
        }
        if self.rows == 0 {
            self.context.note("the result has no rows");
        }
        staged.map_or(Ok(()), |staged| {
            staged
                .commit()
                .map(|()| self.context.note(format!("wrote {}", name.display())))
        })
    }
}

impl Sink for Output {
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()> {
        let staged = self.target.as_deref().map(Staged::new).transpose()?;
        let out: Out = match &staged {
            Some(staged) => Box::new(staged.create_file()?),
            None => Box::new(io::stdout()),
        };
        let mut pending = Vec::new();
        let layout: Box<dyn Layout> = match self.style.format {
            Format::Parquet => {
                let out = BufWriter::with_capacity(BUFFER_BYTES, out);
                let writer = parquet::Writer::new(out, &self.name(), &distinct(names), kinds)?;
                self.open = Some((Encoder::Parquet(Box::new(writer)), staged));
                return Ok(());
            }
            Format::Console => Box::new(console::Console::new(names, self.style.is_for_reading)),
            Format::Csv => {
                pending = csv::header(names);
                Box::new(csv::Csv)
            }
            Format::Json => Box::new(json::Json::new(&distinct(names))),
            Format::Markdown => Box::new(markdown::Markdown::new(names, kinds, &mut pending)),
            Format::Html => Box::new(html::Table::bare(names, &mut pending)),
            Format::Dashboard => Box::new(html::Table::in_page(names, &self.style, &mut pending)?),
        };
        self.open = Some((
            Encoder::Text {
                layout,
                pending,
                out,
            },
            staged,
        ));
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.rows += chunk.rows() as u64;
        let name = self.name();
        match &mut self.open {
            None => Err(Error::internal("rows came before their columns")),
            Some((Encoder::Parquet(writer), _)) => writer.add(chunk),
            Some((
                Encoder::Text {
                    layout,
                    pending,
                    out,
                },
                _,
            )) => chunk.each_row(|_, cells| {
                layout.row(cells, pending);
                if pending.len() >= BUFFER_BYTES {
                    out.write_all(pending).writing(&name)?;
                    pending.clear();
                }
                Ok(())
            }),
        }
    }

    fn needs_settled_kinds(&self) -> bool {
        self.style.format == Format::Parquet
    }

    fn restart(&mut self) -> Result<bool> {
        (self.open, self.rows) = (None, 0);
        Ok(self.target.is_some())
    }
}

/// Prints to stdout without the panic of `print!` when the reader has gone.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout(), "{text}").writing(Path::new("standard output"))
}

/// Prints a table for reading.
pub fn show(answer: &Answer, context: &Context) -> Result<()> {
    Output::new(Style::for_reading(Format::Console, ""), None, context).write(answer)
}

/// Numbers repeated names as SQLite does, for the formats where one would hide the other.
fn distinct(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let free = |name: &String| {
        let mut candidates =
            std::iter::once(name.clone()).chain((1..).map(|number| format!("{name}:{number}")));
        candidates
            .find(|candidate| taken.insert(candidate.to_lowercase()))
            .unwrap_or_default()
    };
    names.iter().map(free).collect()
}

/// A cell as text, without the cost of a formatter for the common ones.
fn append(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Integer(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
        }
        other => out.extend_from_slice(other.to_string().as_bytes()),
    }
}
