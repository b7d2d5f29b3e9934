//! `summary`, with `rocpd`'s flags.

use std::num::NonZeroUsize;

use super::naming::Tables;
use super::options::{Automerge, Reading, Source};
use super::status::Status;
use crate::api::{SummaryOptions, words};
use crate::error::Result;

/// Total the kernels, copies, allocations, API calls and markers by name
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold summary captures/ --domain-summary\n  \
    rankfold summary -i captures/ --summary-by-rank --region-categories HIP MARKER -f csv")]
pub struct Summary {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    tables: Tables,
    /// Add a table with one row for each of the other tables
    #[arg(long)]
    domain_summary: bool,
    /// Give each table by process
    #[arg(long)]
    summary_by_rank: bool,
    /// Keep only the N names that take longest, in each table or of each process
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Only these, such as HIP, HSA, MARKER, KERNEL or MEMORY; NONE drops all API and marker tables
    #[arg(long, value_name = "CATEGORY", num_args = 1..)]
    region_categories: Vec<String>,
    /// Name kernels by their mangled symbols
    #[arg(long)]
    mangled_kernels: bool,
    /// Name kernels without template and function arguments
    #[arg(long)]
    truncate_kernels: bool,
    /// Name each kernel after its marker range, where it has one
    #[arg(long)]
    kernel_rename: bool,
    #[command(flatten)]
    automerge: Automerge,
    #[command(flatten)]
    reading: Reading,
}

impl Summary {
    pub fn run(self) -> Result<Status> {
        let summary = SummaryOptions::new()
            .by_rank(self.summary_by_rank)
            .top(self.top.map(usize::from))
            .domain_summary(self.domain_summary)
            .kernel_names(words::kernel_names(
                self.mangled_kernels,
                self.truncate_kernels,
                self.kernel_rename,
            ))
            .categories(&self.region_categories);
        let destination = self.tables.destination_of_set("summary")?;
        let options = self.automerge.apply(self.reading.options()?);
        let run = self.source.open(options)?;
        run.write_tables(&run.summary(&summary)?, &destination)?;
        Ok(Status::after(run.skipped()))
    }
}
