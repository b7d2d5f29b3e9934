//! Writes a run for other tools: `rocpd`'s CSV files, a Perfetto trace, or an OTF2 archive.

mod agent_info;
mod bundle;
mod csv;
mod events;
mod lanes;
mod ordered;
mod otf2;
pub mod perfetto;
mod process;

use std::path::{Path, PathBuf};

use bundle::Bundle;

use crate::error::Result;
use crate::query::Setup;
use crate::run::Run;
use crate::views::{self, View};

/// What a run can be converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// rocpd's CSV files
    Csv,
    /// A Perfetto trace
    Pftrace,
    /// An OTF2 archive
    Otf2,
}

/// How converted files number agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentIndex {
    /// Agent, and the index among all agents
    Absolute,
    /// Agent, and the logical index
    Relative,
    /// GPU or CPU, and the index among agents of that type
    TypeRelative,
}

pub struct Settings {
    pub agent_index: AgentIndex,
    pub groups_by_queue: bool,
    pub annotates_arguments: bool,
    pub annotates_counters: bool,
    pub split_bytes: Option<usize>,
}

/// Writes files whose names start with `stem`, and returns them.
pub fn write(
    run: &Run,
    setup: &Setup,
    format: Format,
    stem: &Path,
    settings: &Settings,
) -> Result<Vec<PathBuf>> {
    let mut bundle = Bundle::new(stem, &run.files)?;
    match format {
        Format::Csv => csv::write(run, setup, settings, &mut bundle),
        Format::Pftrace => perfetto::write(run, setup, settings, &mut bundle),
        Format::Otf2 => otf2::write(run, setup, settings, &mut bundle),
    }?;
    bundle.commit()
}

/// The statements of a file in `sql/convert`.
fn statements(file: &str, run: &Run, agent_index: AgentIndex) -> Result<Vec<View>> {
    let label = |agent: &str| match agent_index {
        AgentIndex::Absolute => format!("'Agent ' || {agent}_abs_index"),
        AgentIndex::Relative => format!("'Agent ' || {agent}_log_index"),
        AgentIndex::TypeRelative => format!("{agent}_type || ' ' || {agent}_type_index"),
    };
    views::load(
        file,
        &run.schema,
        &[
            ("agent", &label("agent")),
            ("src_agent", &label("src_agent")),
            ("dst_agent", &label("dst_agent")),
        ],
    )
}
