//! Summaries, analyses and the report. Their results are small, so they come back as tables.

use std::path::Path;

use super::run::Run;
use super::table::Table;
use super::top;
use crate::analysis::summary::{self, Request};
use crate::analysis::{Analysis, KernelNames, report};
use crate::error::Result;

/// Options for [`Run::summary`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SummaryOptions {
    by_rank: bool,
    with_domains: bool,
    kernel_names: KernelNames,
    categories: Vec<String>,
    top: Option<usize>,
}

impl SummaryOptions {
    /// Every kind of event, over all processes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each table by process.
    #[must_use]
    pub fn by_rank(mut self, by_rank: bool) -> Self {
        self.by_rank = by_rank;
        self
    }

    /// Adds a table with one row for each of the other tables.
    #[must_use]
    pub fn domain_summary(mut self, add: bool) -> Self {
        self.with_domains = add;
        self
    }

    /// Keeps only this many names of each table, or of each process: those that take longest.
    #[must_use]
    pub fn top(mut self, names: Option<usize>) -> Self {
        self.top = names;
        self
    }

    /// Which name kernels are totalled by.
    #[must_use]
    pub fn kernel_names(mut self, names: KernelNames) -> Self {
        self.kernel_names = names;
        self
    }

    /// Keeps only these, such as `HIP`, `MARKER` or `KERNEL`. `NONE` drops API calls and markers.
    #[must_use]
    pub fn categories(mut self, categories: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.categories = categories.into_iter().map(Into::into).collect();
        self
    }
}

impl Run {
    /// Totals the events by name. Each table comes with its own name, such as `kernels_summary`.
    pub fn summary(&self, options: &SummaryOptions) -> Result<Vec<(String, Table)>> {
        let request = Request {
            by_rank: options.by_rank,
            kernel_names: options.kernel_names,
            categories: options.categories.clone(),
        };
        let answers = self.with_setup(|setup| {
            summary::tables(&self.inner, setup, &request, options.with_domains)
        })?;
        let tables = answers.into_iter();
        Ok(tables
            .map(|(name, answer)| (name, top::of_summary(Table::of(answer), options.top)))
            .collect())
    }

    /// The rows of the analysis's [view](Analysis::view).
    pub fn analyze(&self, analysis: Analysis) -> Result<Table> {
        self.with_setup(|setup| analysis.answer(&self.inner, setup))
            .map(Table::of)
    }

    /// Only the `count` rows of an analysis that most deserve a look, the worst first.
    pub fn analyze_top(&self, analysis: Analysis, count: usize) -> Result<Table> {
        Ok(top::of_analysis(self.analyze(analysis)?, analysis, count))
    }

    /// One HTML page that needs no network: findings, a heat map, stragglers and top kernels.
    pub fn report(&self) -> Result<String> {
        self.with_setup(|setup| report::render(&self.inner, setup))
    }

    /// Writes [`Run::report`] to a file, which appears only when it is whole.
    pub fn write_report(&self, target: impl AsRef<Path>) -> Result<()> {
        self.write_rendered(target.as_ref(), || self.report())
    }
}
