//! `summary`.

use super::Status;
use super::naming::Tables;
use super::options::{Automerge, Inputs, Reading};
use crate::analysis::KernelNames;
use crate::analysis::summary::{self, Request};
use crate::error::Result;
use crate::output::print;

/// Total the kernels, copies, allocations, API calls and markers by name
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankfold summary captures/ --domain-summary\n  rankfold summary -i captures/ --summary-by-rank --region-categories HIP MARKER -f csv"
)]
pub struct Summary {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    tables: Tables,
    /// Add a table with one row for each of the other tables
    #[arg(long)]
    domain_summary: bool,
    /// Give each table by process
    #[arg(long)]
    summary_by_rank: bool,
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
        let (setup, run) = (
            self.reading.setup()?,
            self.automerge.open(&self.reading, &self.inputs.paths())?,
        );
        let flags = [
            (self.mangled_kernels, KernelNames::Mangled),
            (self.truncate_kernels, KernelNames::Truncated),
            (self.kernel_rename, KernelNames::Region),
        ];
        let kernel_names = flags
            .into_iter()
            .find_map(|(is_set, names)| is_set.then_some(names))
            .unwrap_or_default();
        let request = Request {
            by_rank: self.summary_by_rank,
            kernel_names,
            categories: self.region_categories,
        };
        for (position, (name, table)) in
            summary::tables(&run, &setup, &request, self.domain_summary)?
                .iter()
                .enumerate()
        {
            if self.tables.go_to_stdout() {
                print(format_args!(
                    "{}{}:",
                    if position == 0 { "" } else { "\n" },
                    name.to_uppercase().escape_debug()
                ))?;
            }
            self.tables.write(name, table, &run.files, &run.context)?;
        }
        Ok(Status::after(&run.skipped))
    }
}
