//! `convert`, which takes `rocpd`'s flags, also those that it has no use for.

use std::path::{Path, PathBuf};

use super::choices;
use super::naming::{ExactText, Naming};
use super::options::{Automerge, Reading};
use super::status::Status;
use crate::api::words::{self, size};
use crate::api::{AgentIndex, ConvertFormat, ConvertOptions, Run};
use crate::error::{Error, Result};
use crate::output::print;

/// Write rocpd's CSV files, a Perfetto trace or an OTF2 archive
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold convert captures/ -f pftrace --align collectives\n  \
    rankfold convert -i run1.rpdb -f csv otf2 --ranks 0-3 -d out")]
pub struct Convert {
    /// Databases, wildcards, folders, .rpdb packages or YAML indexes
    #[arg(value_name = "INPUT")]
    bare: Vec<PathBuf>,
    /// The same, as rocpd spells it
    #[arg(short, long, num_args = 1.., value_name = "INPUT")]
    input: Vec<PathBuf>,
    /// Any of csv, pftrace and otf2
    #[arg(short = 'f', long, alias = "format")]
    #[arg(value_name = "FORMAT", num_args = 1.., required = true)]
    output_format: Vec<PathBuf>,
    /// Name each kernel after its marker range, where it has one
    #[arg(long)]
    kernel_rename: bool,
    /// How agents are numbered
    #[arg(long)]
    #[arg(value_parser = choices::one_of(words::AGENT_INDEXES))]
    #[arg(value_name = "HOW", default_value = "relative")]
    agent_index_value: AgentIndex,
    /// Perfetto: a track for each queue, in place of one for each stream
    #[arg(long)]
    group_by_queue: bool,
    /// Perfetto: add each call's arguments to its slice
    #[arg(long)]
    annotate_args: bool,
    /// Perfetto: add each kernel's counter values to its slice
    #[arg(long)]
    annotate_pmc: bool,
    /// Perfetto: write parts of at most this size, such as 300M, that each open alone
    #[arg(long, value_name = "SIZE", value_parser = size)]
    split_size: Option<usize>,
    /// Accepted, as are rocpd's other --perfetto-* flags, but not needed: packets go straight to
    /// disk
    #[arg(long, value_name = "KB")]
    #[arg(aliases = ["perfetto-backend", "perfetto-buffer-fill-policy"])]
    #[arg(aliases = ["perfetto-shmem-size-hint"])]
    perfetto_buffer_size: Vec<String>,
    #[arg(long, hide = true)]
    no_annotate_kfd: bool,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    text: ExactText,
    #[command(flatten)]
    automerge: Automerge,
    #[command(flatten)]
    reading: Reading,
}

impl Convert {
    pub fn run(self) -> Result<Status> {
        let (formats, inputs) = self.formats_and_inputs()?;
        if self.naming.is_stdout() {
            return Err(Error::usage(
                "convert writes several files, so it cannot write to stdout; give -o a name",
            ));
        }
        let mut conversion = ConvertOptions::new(formats)
            .agent_index(self.agent_index_value)
            .group_by_queue(self.group_by_queue)
            .annotate_arguments(self.annotate_args)
            .annotate_counters(self.annotate_pmc)
            .exact_text(self.text.exact_text);
        if let Some(bytes) = self.split_size {
            conversion = conversion.split_size(bytes)?;
        }
        let stem = self.naming.stem()?;
        let options = self.reading.options()?.rename_kernels(self.kernel_rename);
        let run = Run::open_paths(inputs, &self.automerge.apply(options))?;
        if !self.perfetto_buffer_size.is_empty() {
            self.reading.running.note(
                "the --perfetto-* flags are not needed: \
                 packets go straight to disk, and none is discarded",
            );
        }
        for file in run.convert(stem, &conversion)? {
            print(format_args!("Wrote {}", file.display()))?;
        }
        Ok(Status::after(run.skipped()))
    }

    /// In `-f csv captures/`, the last word is an input.
    fn formats_and_inputs(&self) -> Result<(Vec<ConvertFormat>, Vec<PathBuf>)> {
        let mut formats = Vec::new();
        let mut inputs = [&self.input[..], &self.bare].concat();
        for word in &self.output_format {
            match words::find(words::CONVERSIONS, &word.to_string_lossy()) {
                Some(format) => formats.push(format),
                None if !formats.is_empty() && may_be_input(word) => inputs.push(word.clone()),
                None => {
                    return Err(Error::usage(format!(
                        "{} is no format; choose from csv, pftrace and otf2",
                        word.display()
                    )));
                }
            }
        }
        Ok((formats, inputs))
    }
}

fn may_be_input(word: &Path) -> bool {
    word.exists() || word.to_string_lossy().contains(['/', '.', '*'])
}
