//! Where the simulated ranks run.
//!
//! As on a real cluster, each host has a clock of its own, and pids repeat from host to host.

use fastrand::Rng;

pub const RANKS_PER_HOST: usize = 4;
/// What a wall clock that is right shows at true time 0, in nanoseconds since 1970.
pub const WALL_CLOCK_NS: i64 = 1_772_000_000_000_000_000;

/// A start and an end, in true time.
pub type Interval = [i64; 2];

pub fn host_of(rank: usize) -> usize {
    rank / RANKS_PER_HOST
}

pub fn hostname(host: usize) -> String {
    format!("node{host:03}")
}

/// The index of a rank's GPU on its host.
pub fn gpu_of(rank: usize) -> i64 {
    (rank % RANKS_PER_HOST) as i64
}

pub fn pid(rank: usize) -> i64 {
    4100 + 10 * gpu_of(rank)
}

#[derive(Clone, Copy)]
pub struct HostClock {
    /// What it shows at true time 0.
    pub offset_ns: i64,
    pub drift: f64,
}

impl HostClock {
    /// Counts from the host's boot, as rocprofv3's times do.
    pub fn uptime(host: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed ^ ((host as u64) << 32));
        let mut offset_ns = random.i64(1 << 40..1 << 50);
        if host == 0 {
            // Beyond what a double holds exactly, which shows any reader that goes through one.
            offset_ns += 1 << 53;
        }
        let drift = 30e-6 * (random.f64() - 0.5);
        Self { offset_ns, drift }
    }

    /// Within a few milliseconds of the right time, as NTP keeps it.
    pub fn wall(host: usize, seed: u64) -> Self {
        let uptime = Self::uptime(host, seed);
        let error_ns = uptime.offset_ns % 6_000_000 - 3_000_000;
        Self {
            offset_ns: WALL_CLOCK_NS + error_ns,
            drift: uptime.drift,
        }
    }

    pub fn time(self, true_ns: i64) -> i64 {
        let drift_ns = (true_ns as f64 * self.drift) as i64;
        self.offset_ns + true_ns + drift_ns
    }
}
