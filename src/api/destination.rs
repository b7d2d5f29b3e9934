//! Where a result is written, and in which format.
//!
//! Results are written through the run or session that gave them, which knows the files that must
//! not be replaced.

use std::path::{Path, PathBuf};

use super::run::Run;
use super::table::Table;
use crate::cells::Answer;
use crate::error::{Error, Result};
use crate::output::{Format, Output, Style, html, print_document, set};
use crate::package::overwrite::check_file;
use crate::runtime::Context;
use crate::store::Location;
use crate::store::staged::write_file;

/// A file or standard output, with a format. A file appears only when it is whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Destination {
    /// `None` is standard output.
    path: Option<PathBuf>,
    style: Style,
    protected: Vec<PathBuf>,
}

impl Destination {
    /// Exactly this file. As with `rocpd`, a result without rows makes no new file.
    pub fn file(path: impl Into<PathBuf>, format: Format) -> Self {
        Self {
            path: Some(path.into()),
            ..Self::stdout(format)
        }
    }

    /// The process's standard output.
    pub fn stdout(format: Format) -> Self {
        Self {
            path: None,
            style: Style::new(format),
            protected: Vec::new(),
        }
    }

    /// The heading of a dashboard.
    #[must_use]
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.style.title = title.into();
        self
    }

    /// Reads a dashboard's page, with `{{ title }}`, `{{ timestamp }}` and `{{ table_html }}`.
    pub fn template(mut self, file: impl AsRef<Path>) -> Result<Self> {
        let template = Location::parse(&file)?.read_text()?;
        let name = file.as_ref().display();
        html::page(&template, "").map_err(|error| Error::usage(format!("{name}: {error}")))?;
        self.style.template = Some(template);
        Ok(self.protect([file]))
    }

    /// In the console format, rounds reals, gives times a unit, and shortens names to fit.
    #[must_use]
    pub fn for_reading(mut self, for_reading: bool) -> Self {
        self.style.is_for_reading = for_reading;
        self
    }

    /// In the console format, shows at most this many rows, and says how many more there are.
    #[must_use]
    pub fn max_rows(mut self, rows: Option<usize>) -> Self {
        self.style.max_rows = rows;
        self
    }

    /// In CSV, leaves text that a spreadsheet would run as a formula without its leading `'`.
    #[must_use]
    pub fn exact_text(mut self, exact: bool) -> Self {
        self.style.is_text_exact = exact;
        self
    }

    /// More files that must not be replaced, such as those of the other run of a diff.
    #[must_use]
    pub fn protect(mut self, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let files = files.into_iter().map(|file| file.as_ref().to_owned());
        self.protected.extend(files);
        self
    }

    pub(super) fn format(&self) -> Format {
        self.style.format
    }

    pub(super) fn is_stdout(&self) -> bool {
        self.path.is_none()
    }

    pub(super) fn open(&self, inputs: &[PathBuf], context: &Context) -> Result<Output> {
        let style = self.style.clone();
        let Some(path) = &self.path else {
            return Ok(Output::to_stdout(style, context));
        };
        self.check(path, inputs)?;
        Ok(Output::to_file(path, style, context))
    }

    fn check(&self, target: &Path, inputs: &[PathBuf]) -> Result<()> {
        require_local(target)?;
        check_file(target, inputs)?;
        check_file(target, &self.protected)
    }
}

impl Run {
    /// Writes a table, such as that of an analysis or a diff.
    pub fn write_table(&self, table: &Table, to: &Destination) -> Result<()> {
        let context = self.context();
        context.enter(|| to.open(self.files(), context)?.write(&table.to_answer()?))
    }

    /// Writes named tables, such as those of a summary.
    ///
    /// A file's path is a stem: each table goes to `STEM_<name>.<format>`, and none takes its place
    /// until all are whole. Standard output gets one document that holds them all.
    pub fn write_tables(&self, tables: &[(String, Table)], to: &Destination) -> Result<()> {
        let mut answers: Vec<(&str, Answer)> = Vec::new();
        for (name, table) in tables {
            answers.push((name, table.to_answer()?));
        }
        let context = self.context();
        let Some(stem) = &to.path else {
            return context.enter(|| set::print(&answers, &to.style, context));
        };
        for (name, _) in &answers {
            to.check(&set::member(stem, name, to.style.format), self.files())?;
        }
        context.enter(|| set::write(&answers, stem, &to.style, context))
    }

    pub(super) fn write_text(&self, text: &str, to: &Destination) -> Result<()> {
        let Some(path) = &to.path else {
            return print_document(text.trim_end());
        };
        to.check(path, self.files())?;
        let context = self.context();
        context.enter(|| write_file(path, text.as_bytes()))?;
        context.note(format!("wrote {}", path.display()));
        Ok(())
    }
}

impl Run {
    /// Checks `target` before the work of `render` begins. The file appears only when it is whole.
    pub(super) fn write_rendered(
        &self,
        target: &Path,
        render: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        require_local(target)?;
        check_file(target, self.files())?;
        let text = render()?;
        self.context().enter(|| write_file(target, text.as_bytes()))
    }
}

pub(crate) fn require_local(target: &Path) -> Result<()> {
    if Location::parse(target)?.is_remote() {
        return Err(Error::usage(
            "only `export` and `merge --format parquet` write to s3://",
        ));
    }
    Ok(())
}
