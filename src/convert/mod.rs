//! Writes a run for other tools: `rocpd`'s CSV files, a Perfetto trace, or an OTF2 archive.
//!
//! Every format takes the same route. The statements of `sql/convert` select rows, `ordered` sorts
//! them by process and time in bounded memory, and a writer streams them into a `bundle` of files.

mod agent_info;
mod bundle;
mod csv;
mod event;
mod lanes;
mod ordered;
mod otf2;
mod perfetto;
mod process;
mod record;
mod settings;
mod statements;
mod stream;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::bundle::Bundle;
use crate::error::Result;
use crate::job::anomalies::Subject;
use crate::query::Setup;
use crate::run::Run;

pub use settings::{AgentIndex, Settings};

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

/// Writes files whose names start with `stem`, and returns them.
pub fn write(
    run: &Run,
    setup: &Setup,
    formats: &BTreeSet<Format>,
    stem: &Path,
    settings: &Settings,
) -> Result<Vec<PathBuf>> {
    let mut bundle = Bundle::new(stem, &run.files)?;
    if formats.contains(&Format::Pftrace) || formats.contains(&Format::Otf2) {
        run.warn_about(Subject::KernelTimes)?;
    }
    let mut watches = Vec::new();
    if formats.contains(&Format::Csv) || formats.contains(&Format::Pftrace) {
        watches = run.watch_counters();
    }
    for format in formats {
        match format {
            Format::Csv => csv::write(run, setup, settings, &mut bundle),
            Format::Pftrace => perfetto::write(run, setup, settings, &mut bundle),
            Format::Otf2 => otf2::write(run, setup, settings, &mut bundle),
        }?;
    }
    run.warn_about_counters(watches)?;
    bundle.commit()
}
