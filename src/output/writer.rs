//! The sink that writes one table in any format.
//!
//! Nothing is opened until the columns are known. A file is staged, so a statement that fails
//! leaves the earlier file, and one that moves to another engine can start again.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::format::{Format, Style};
use super::layout::{Layout, distinct};
use super::plans::Plans;
use super::{console, csv, html, json, markdown, parquet, stdout};
use crate::cells::{Answer, Chunk, Kind, Sink};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::{Context, Resources, cancel};
use crate::store::staged::Staged;

const BUFFER_BYTES: usize = 256 << 10;

enum Target {
    Stdout,
    File,
    /// A file at this place in a workspace that the caller commits.
    Member(PathBuf),
}

enum Encoder {
    Text(TextWriter),
    Parquet(Box<parquet::Writer>),
}

pub struct Output {
    style: Style,
    target: Target,
    /// The file's final path, or what errors call standard output.
    name: PathBuf,
    context: Context,
    encoder: Option<Encoder>,
    staged: Option<Staged>,
    rows: u64,
}

impl Output {
    pub fn to_stdout(style: Style, context: &Context) -> Self {
        Self::new(Target::Stdout, Path::new(stdout::NAME), style, context)
    }

    pub fn to_file(path: &Path, style: Style, context: &Context) -> Self {
        Self::new(Target::File, path, style, context)
    }

    pub(super) fn to_member(place: PathBuf, name: &Path, style: Style, context: &Context) -> Self {
        Self::new(Target::Member(place), name, style, context)
    }

    fn new(target: Target, name: &Path, style: Style, context: &Context) -> Self {
        Self {
            style,
            target,
            name: name.to_owned(),
            context: context.clone(),
            encoder: None,
            staged: None,
            rows: 0,
        }
    }

    pub fn write(mut self, answer: &Answer) -> Result<()> {
        answer.pour(&mut self)?;
        self.finish()
    }

    /// As with `rocpd`, an empty result makes no new file. It does replace an earlier one, which
    /// would mislead.
    pub fn finish(self) -> Result<()> {
        let name = self.name.display();
        let is_file = matches!(self.target, Target::File);
        let Some(encoder) = self.encoder else {
            if is_file {
                self.context.warn(format!(
                    "the statement has no result, so {name} was not written"
                ));
            }
            return Ok(());
        };
        if is_file && self.rows == 0 && !self.name.exists() {
            self.context
                .note(format!("the result has no rows, so {name} was not written"));
            return Ok(());
        }
        match encoder {
            Encoder::Parquet(writer) => writer.finish(&self.context)?,
            Encoder::Text(writer) => writer.finish(&self.name, &self.context)?,
        }
        if self.rows == 0 {
            self.context.note("the result has no rows");
        }
        if let Some(staged) = self.staged {
            staged.commit()?;
            self.context.note(format!("wrote {name}"));
        }
        Ok(())
    }

    fn open(&mut self) -> Result<Box<dyn Write + Send>> {
        Ok(match &self.target {
            Target::Stdout => stdout::for_documents(),
            Target::File => Box::new(self.staged.insert(Staged::new(&self.name)?).create_file()?),
            Target::Member(place) => Box::new(File::create_new(place).writing(&self.name)?),
        })
    }
}

impl Sink for Output {
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()> {
        let out = self.open()?;
        let style = &self.style;
        let mut pending = Vec::new();
        let layout: Box<dyn Layout> = match style.format {
            Format::Parquet => {
                let out = BufWriter::with_capacity(BUFFER_BYTES, out);
                let writer = parquet::Writer::new(out, &self.name, &distinct(names), kinds)?;
                self.encoder = Some(Encoder::Parquet(Box::new(writer)));
                return Ok(());
            }
            Format::Console if Plans::has_columns(names) => Box::new(Plans),
            Format::Console => Box::new(console::Console::new(names, style)),
            Format::Csv => {
                let csv = csv::Csv::new(style.is_text_exact);
                pending = csv.header(names);
                Box::new(csv)
            }
            Format::Json => Box::new(json::Json::new(&distinct(names))),
            Format::Markdown => Box::new(markdown::Markdown::new(names, kinds, &mut pending)),
            Format::Html => Box::new(html::Table::bare(names, &mut pending)),
            Format::Dashboard => Box::new(html::Table::in_page(names, style, &mut pending)?),
        };
        self.encoder = Some(Encoder::Text(TextWriter {
            layout,
            pending,
            out,
        }));
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        cancel::check()?;
        self.rows += chunk.rows() as u64;
        match &mut self.encoder {
            Some(Encoder::Parquet(writer)) => writer.add(chunk),
            Some(Encoder::Text(writer)) => writer.add(&chunk, &self.name),
            None => Err(Error::internal("rows came before their columns")),
        }
    }

    fn needs_settled_kinds(&self) -> bool {
        self.style.format == Format::Parquet
    }

    fn restart(&mut self) -> Result<bool> {
        self.encoder = None;
        self.staged = None;
        self.rows = 0;
        Ok(matches!(self.target, Target::File))
    }
}

struct TextWriter {
    layout: Box<dyn Layout>,
    /// Whole rows that are not yet written.
    pending: Vec<u8>,
    out: Box<dyn Write + Send>,
}

impl TextWriter {
    fn add(&mut self, chunk: &Chunk, name: &Path) -> Result<()> {
        chunk.each_row(|_, cells| {
            self.layout.row(cells, &mut self.pending);
            if self.pending.len() >= BUFFER_BYTES {
                self.out.write_all(&self.pending).writing(name)?;
                self.pending.clear();
            }
            Ok(())
        })
    }

    fn finish(mut self, name: &Path, context: &Context) -> Result<()> {
        self.layout.end(&mut self.pending);
        self.out.write_all(&self.pending).writing(name)?;
        self.out.flush().writing(name)?;
        self.layout.warn_of_changes(context);
        Ok(())
    }
}

/// Prints a table for reading.
pub fn show(answer: &Answer) -> Result<()> {
    let style = Style {
        is_for_reading: true,
        ..Style::new(Format::Console)
    };
    Output::to_stdout(style, &Context::new(&Resources::default())).write(answer)
}
