//! What to simulate, and what the profiler records of it.

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::grid::Grid;
use crate::simulate::hosts::HostClock;

/// The kind of files that a simulated profiler writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DemoFormat {
    /// rocprofv3's databases. Each host's clock counts from its boot.
    #[default]
    Rocpd,
    /// PyTorch's JSON traces. The hosts' wall clocks differ by milliseconds.
    PyTorch,
}

/// What simulated captures say about each communication kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DemoLabels {
    /// Its operation, group, size, and peer or sequence number. Only PyTorch records these.
    Groups,
    /// Its operation.
    Operations,
    /// Nothing: all have one name.
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HybridJob {
    /// As `--parallel` takes it.
    pub layout: String,
    pub grid: Grid,
    /// The first one warms up.
    pub steps: usize,
    pub microbatches: usize,
    pub faults: Vec<Fault>,
    pub batches_sends: bool,
    /// The latest that a rank may start.
    pub late_ms: u32,
    /// The share of communication kernels that the profiler loses.
    pub lost_share: f64,
    pub format: DemoFormat,
    /// `None` for all that the format can hold.
    pub labels: Option<DemoLabels>,
    pub seed: u64,
}

impl HybridJob {
    pub fn labels(&self) -> DemoLabels {
        self.labels.unwrap_or(match self.format {
            DemoFormat::Rocpd => DemoLabels::Operations,
            DemoFormat::PyTorch => DemoLabels::Groups,
        })
    }

    pub fn clock(&self, host: usize) -> HostClock {
        match self.format {
            DemoFormat::Rocpd => HostClock::uptime(host, self.seed),
            DemoFormat::PyTorch => HostClock::wall(host, self.seed),
        }
    }
}
