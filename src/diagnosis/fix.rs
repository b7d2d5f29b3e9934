//! The changes that a replay can make to a job.

use crate::cells::FastMap;

#[derive(Clone, Default)]
pub struct Fix {
    pub mends_gpus: bool,
    pub evens_batches: bool,
    pub ends_pauses: bool,
    /// By GPU, the share by which its compute grows.
    pub compute_growth: FastMap<usize, f64>,
    /// By GPU, what its host's gaps between launches are multiplied by.
    pub host_scales: FastMap<usize, f64>,
    /// By transfer, what its length is multiplied by.
    pub transfer_scales: FastMap<usize, f64>,
    /// No fix, but a premise: ranks that are missing or unmatched hold nobody up.
    pub ignores_absent: bool,
    /// No fix, but a test of how much the graph explains.
    pub drops_delays: bool,
}

impl Fix {
    pub fn add(&mut self, other: &Self) {
        self.mends_gpus |= other.mends_gpus;
        self.evens_batches |= other.evens_batches;
        self.ends_pauses |= other.ends_pauses;
        for (gpu, growth) in &other.compute_growth {
            *self.compute_growth.entry(*gpu).or_default() += growth;
        }
        self.host_scales.extend(&other.host_scales);
        self.transfer_scales.extend(&other.transfer_scales);
    }
}
