//! Finds the hosts that launch too slowly, and tells those from hosts that now and then pause.
//!
//! A few long pauses raise a host's mean gap between launches just as a slow host does. So pauses
//! are set apart first, by the longest gap of an ordinary step, and the rest is compared.

use super::stages::Stage;
use crate::job::median::{lower_median, lower_quartile, mean};
use crate::job::workload::Workload;
use crate::job::workload::pace::Pace;

/// How many times its peers' a host's gaps or its GPU's starvation must be.
const MIN_RATIO: f64 = 3.0;
/// Of the time of the steps.
const MIN_STARVED_SHARE: f64 = 0.03;
const MIN_PAUSE_SHARE: f64 = 0.02;

/// One GPU's host. All figures but the pauses' are without the pauses.
#[derive(Clone, Default)]
pub struct Launching {
    /// Gaps from this length on are pauses.
    pub pause_limit: f64,
    /// The longest gap of an ordinary step.
    pub usual_longest: f64,
    /// Each with its position among the steady steps.
    pub pauses: Vec<(usize, f64)>,
    pub mean_gap: f64,
    /// Shares of the time of the steps.
    pub busy_share: f64,
    pub starved_share: f64,
    pub lead: f64,
    pub lag: Option<Lag>,
}

/// What is usual among the peers of a host that falls behind them.
#[derive(Clone, Copy)]
pub struct Lag {
    /// False for a host that is as fast as they are, but has no lead over its GPU.
    pub is_slower: bool,
    pub mean_gap: f64,
    pub starved_share: f64,
    pub lead: f64,
}

impl Launching {
    /// How much of a gap between launches is a pause.
    pub fn pause_in(&self, gap: f64) -> f64 {
        if gap >= self.pause_limit {
            gap - self.usual_longest
        } else {
            0.0
        }
    }
}

/// For each GPU. `None` where launches are not traced.
pub fn compare(stages: &[Stage], workloads: &[Workload]) -> Vec<Option<Launching>> {
    let mut hosts = vec![None; workloads.len()];
    for stage in stages {
        let paces = stage
            .gpus
            .iter()
            .filter_map(|gpu| workloads[*gpu].pace.as_ref());
        let longest = paces.flat_map(|pace| pace.longest_gaps.iter().copied());
        let usual_longest = match stage.gpus.len() {
            1 => longest.fold(f64::INFINITY, f64::min),
            _ => lower_quartile(longest),
        };
        for &gpu in &stage.gpus {
            let pace = workloads[gpu].pace.as_ref();
            hosts[gpu] = pace.map(|pace| without_pauses(pace, usual_longest));
        }
    }
    let everyone: Vec<usize> = (0..workloads.len()).collect();
    let of_job = usual(&everyone, &hosts);
    for stage in stages {
        // Stages differ in their hosts' work, but a stage of one has no other peers.
        let usual = if stage.gpus.len() > 1 {
            usual(&stage.gpus, &hosts)
        } else {
            of_job
        };
        for &gpu in &stage.gpus {
            if let Some(host) = &mut hosts[gpu] {
                host.lag = lag(host, usual);
            }
        }
    }
    hosts
}

fn without_pauses(pace: &Pace, usual_longest: f64) -> Launching {
    let step = pace.elapsed / pace.longest_gaps.len() as f64;
    let pause_limit = (MIN_RATIO * usual_longest + MIN_PAUSE_SHARE * step).max(pace.long_gap);
    let pauses = pace
        .long_gaps
        .iter()
        .filter(|gap| gap.length >= pause_limit);
    let paused: f64 = pauses.clone().map(|gap| gap.length - usual_longest).sum();
    let starved_by_pauses: f64 = pauses.clone().map(|gap| gap.starved).sum();
    Launching {
        pause_limit,
        usual_longest,
        pauses: pauses.map(|gap| (gap.step, gap.length)).collect(),
        mean_gap: (pace.own_time - paused) / pace.launches.max(1.0),
        busy_share: (pace.own_time - paused) / pace.elapsed,
        starved_share: (pace.starved - starved_by_pauses) / pace.elapsed,
        lead: pace.lead,
        lag: None,
    }
}

fn usual(gpus: &[usize], hosts: &[Option<Launching>]) -> Lag {
    let hosts = gpus.iter().filter_map(|gpu| hosts[*gpu].as_ref());
    Lag {
        is_slower: false,
        mean_gap: lower_median(hosts.clone().map(|host| host.mean_gap)),
        starved_share: lower_median(hosts.clone().map(|host| host.starved_share)),
        lead: -lower_median(hosts.map(|host| -host.lead)),
    }
}

fn lag(host: &Launching, usual: Lag) -> Option<Lag> {
    let is_starved = host.starved_share > MIN_STARVED_SHARE + MIN_RATIO * usual.starved_share;
    // Where others make its GPU wait, a slow host may not starve it yet.
    let is_behind = is_starved || host.busy_share > 0.5 && host.starved_share > usual.starved_share;
    let is_slower = host.mean_gap > MIN_RATIO * usual.mean_gap && is_behind;
    let is_late = is_starved && MIN_RATIO * host.lead < usual.lead;
    (is_slower || is_late).then_some(Lag { is_slower, ..usual })
}

/// The mean share of its time that a GPU waits for launches. `None` if none are traced.
pub fn starved_share(hosts: &[Option<Launching>]) -> Option<f64> {
    let shares = hosts.iter().flatten().map(|host| host.starved_share);
    shares.clone().next().map(|_| mean(shares))
}
