//! Writes a run in the formats of other tools.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::destination::require_local;
use super::run::Run;
use crate::convert::{self, AgentIndex, Format, Settings};
use crate::error::{Error, Result};

/// Each part of a Perfetto trace repeats the descriptions of its tracks.
const SMALLEST_PART: usize = 32 << 10;

/// Options for [`Run::convert`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConvertOptions {
    formats: BTreeSet<Format>,
    agent_index: AgentIndex,
    groups_by_queue: bool,
    annotates_arguments: bool,
    annotates_counters: bool,
    split_bytes: Option<usize>,
    is_text_exact: bool,
}

impl ConvertOptions {
    /// Writes each of `formats`.
    pub fn new(formats: impl IntoIterator<Item = Format>) -> Self {
        Self {
            formats: formats.into_iter().collect(),
            agent_index: AgentIndex::Relative,
            groups_by_queue: false,
            annotates_arguments: false,
            annotates_counters: false,
            split_bytes: None,
            is_text_exact: false,
        }
    }

    /// How agents are numbered; by default, [`AgentIndex::Relative`].
    #[must_use]
    pub fn agent_index(mut self, index: AgentIndex) -> Self {
        self.agent_index = index;
        self
    }

    /// CSV: leaves text that a spreadsheet would run as a formula without its leading `'`.
    #[must_use]
    pub fn exact_text(mut self, exact: bool) -> Self {
        self.is_text_exact = exact;
        self
    }

    /// Perfetto: a track for each queue, in place of one for each stream.
    #[must_use]
    pub fn group_by_queue(mut self, group: bool) -> Self {
        self.groups_by_queue = group;
        self
    }

    /// Perfetto: adds each call's arguments to its slice.
    #[must_use]
    pub fn annotate_arguments(mut self, annotate: bool) -> Self {
        self.annotates_arguments = annotate;
        self
    }

    /// Perfetto: adds each kernel's counter values to its slice.
    #[must_use]
    pub fn annotate_counters(mut self, annotate: bool) -> Self {
        self.annotates_counters = annotate;
        self
    }

    /// Perfetto: writes parts of at most this size, from 32 KiB up, that each open alone.
    pub fn split_size(mut self, bytes: usize) -> Result<Self> {
        if bytes < SMALLEST_PART {
            return Err(Error::usage("--split-size must be at least 32K"));
        }
        self.split_bytes = Some(bytes);
        Ok(self)
    }
}

impl Run {
    /// Writes files whose paths start with `stem`, and returns them.
    ///
    /// None takes its place until all are whole.
    pub fn convert(
        &self,
        stem: impl AsRef<Path>,
        options: &ConvertOptions,
    ) -> Result<Vec<PathBuf>> {
        let stem = stem.as_ref();
        require_local(stem)?;
        let mut setup = self.options.local_setup("convert", self.context());
        setup.renames_kernels = self.options.renames_kernels;
        let settings = Settings {
            agent_index: options.agent_index,
            groups_by_queue: options.groups_by_queue,
            annotates_arguments: options.annotates_arguments,
            annotates_counters: options.annotates_counters,
            split_bytes: options.split_bytes,
            is_text_exact: options.is_text_exact,
        };
        let write = || convert::write(&self.inner, &setup, &options.formats, stem, &settings);
        self.context().enter(write)
    }
}
