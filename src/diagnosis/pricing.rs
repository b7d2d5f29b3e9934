//! Prices each suspect by replay, once the replay has shown that it can be trusted.

use super::causes::Suspect;
use super::fix::Fix;
use super::graph::{Graph, Order};
use super::replay::Replay;
use super::result::{Cause, Diagnosis, WORTH_FIXING_PERCENT, percent};
use super::step_times::Stopwatch;
use crate::error::Result;
use crate::runtime::{Context, parallel};

/// A replay that is further off than this prices nothing.
const MAX_REPLAY_ERROR_PERCENT: f64 = 5.0;
/// Of the communication kernels.
const MIN_MATCHED: f64 = 0.8;
/// Circles of waiting, as a share of the transfers. Each means a wrong match.
const MAX_CIRCLES: f64 = 0.01;
/// Each holds a time for every node.
const MAX_REPLAYS_AT_ONCE: usize = 4;

pub fn price(
    graph: &Graph,
    stopwatch: &Stopwatch<'_>,
    suspects: Vec<Suspect>,
    diagnosis: &mut Diagnosis,
    context: &Context,
) -> Result<()> {
    let order = graph.order()?;
    let circles = order.circles;
    let mut replays = Replays {
        graph,
        stopwatch,
        order,
        premise: Fix::default(),
        unchanged: 0.0,
    };
    let recorded = stopwatch.measure(&|place| stopwatch.recorded(place));
    let total = recorded.iter().sum::<f64>().max(1.0);
    diagnosis.step_ns = (diagnosis.steady_steps > 0).then(|| total as i64 / recorded.len() as i64);
    let unchanged = replays.times(&Fix::default());
    let misses = recorded.iter().zip(&unchanged).map(|(a, b)| (a - b).abs());
    diagnosis.replay_error_percent = percent((misses.sum::<f64>() / total).min(1e6));
    if let Some(reason) = reason_not_to_price(graph, circles, diagnosis.replay_error_percent) {
        diagnosis
            .notes
            .push(format!("Nothing is priced, since {reason}."));
        diagnosis.causes = suspects.into_iter().map(|suspect| suspect.cause).collect();
        return Ok(());
    }
    replays.unchanged = unchanged.iter().sum();
    let absent_gain = replays.settle_premise();

    let threads = context.threads.min(MAX_REPLAYS_AT_ONCE);
    let gains = parallel::map(threads, &suspects, |suspect| Ok(replays.gain(&suspect.fix)))?;
    let mut all = Fix::default();
    for (mut suspect, gain) in suspects.into_iter().zip(gains) {
        if gain >= suspect.least_gain_percent {
            all.add(&suspect.fix);
            suspect.cause.gain_percent = Some(gain);
            diagnosis.causes.push(suspect.cause);
        }
    }
    let gain = |cause: &Cause| cause.gain_percent.unwrap_or(0.0);
    diagnosis.causes.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    let gain_of_all = match &diagnosis.causes[..] {
        [] => 0.0,
        [only] => gain(only),
        _ => replays.gain(&all),
    };
    let is_open = !replays.premise.ignores_absent && gain_of_all < WORTH_FIXING_PERCENT;
    diagnosis.gain_percent = (!is_open).then_some(gain_of_all);
    if !replays.premise.ignores_absent {
        diagnosis.notes.push(format!(
            "Transfers with ranks that are missing or unmatched take up to {absent_gain:.0}% of \
             the time. A cause may lie there, and each gain may be greater."
        ));
    }
    let unexplained = replays.gain(&Fix {
        drops_delays: true,
        ..Fix::default()
    });
    if unexplained > MAX_REPLAY_ERROR_PERCENT {
        diagnosis.notes.push(format!(
            "Gaps that no launch or transfer explains take {unexplained:.0}% of the time. Every \
             replay keeps them."
        ));
    }
    Ok(())
}

fn reason_not_to_price(graph: &Graph, circles: usize, error_percent: f64) -> Option<&'static str> {
    if graph.model.matched_share() < MIN_MATCHED {
        Some("too many transfers are unmatched")
    } else if circles as f64 > MAX_CIRCLES * graph.meetings.len() as f64 {
        Some("the matched transfers would wait for each other in a circle")
    } else {
        let is_off = error_percent > MAX_REPLAY_ERROR_PERCENT;
        is_off.then_some("the replay does not give the recorded times")
    }
}

struct Replays<'r> {
    graph: &'r Graph,
    stopwatch: &'r Stopwatch<'r>,
    order: Order,
    /// Holds in every replay.
    premise: Fix,
    /// The time of which gains are shares.
    unchanged: f64,
}

impl Replays<'_> {
    fn times(&self, fix: &Fix) -> Vec<f64> {
        let mut fix = fix.clone();
        fix.ignores_absent |= self.premise.ignores_absent;
        fix.drops_delays |= self.premise.drops_delays;
        let replay = Replay::of(self.graph, &self.order, &fix);
        self.stopwatch.measure(&|place| replay.end(place))
    }

    fn gain(&self, fix: &Fix) -> f64 {
        self.gain_at(self.times(fix).iter().sum())
    }

    fn gain_at(&self, time: f64) -> f64 {
        percent(((self.unchanged - time) / self.unchanged.max(1.0)).clamp(0.0, 1.0))
    }

    /// Waiting for a rank that the graph lacks would stay in every replay, and hide each gain. So
    /// would the gap where a kernel was lost and has no stand-in. If the job takes as long without
    /// those, they are left out. Returns what the waiting costs.
    fn settle_premise(&mut self) -> f64 {
        let model = &self.graph.model;
        let has_losses = model.transfers.iter().any(|each| !model.is_complete(each));
        let mut gain = 0.0;
        for drops_delays in [true, false]
            .into_iter()
            .filter(|drops| has_losses || !drops)
        {
            let premise = Fix {
                ignores_absent: true,
                drops_delays,
                ..Fix::default()
            };
            let time = self.times(&premise).iter().sum();
            gain = self.gain_at(time);
            if gain < WORTH_FIXING_PERCENT {
                self.premise = premise;
                self.unchanged = time;
                break;
            }
        }
        gain
    }
}
