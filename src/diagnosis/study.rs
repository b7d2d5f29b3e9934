//! Finds the suspects, has each priced, and says what the trace could not show.

use super::causes::{Scene, batches, gpus, hosts, links, stages};
use super::graph::{Graph, Targets};
use super::path::{self, Stretch};
use super::pricing;
use super::result::{Breakdown, Diagnosis, WORTH_FIXING_PERCENT, percent};
use super::step_times::{StepTime, Stopwatch};
use crate::error::{Error, Result};
use crate::job::peers::gpus::Speed;
use crate::job::timeline::Depth;
use crate::job::workload::streams;
use crate::job::{Model, Workload};
use crate::run::Run;
use crate::text::count;

/// Of the communication kernels. With fewer matched, there is no diagnosis.
const MIN_MATCHED: f64 = 0.5;
/// A job that idles more than this is not called sound.
const MAX_IDLE_PERCENT: f64 = 30.0;

/// A diagnosis, with what pictures of it need.
pub struct Study {
    pub diagnosis: Diagnosis,
    /// That of the chosen step.
    pub path: Vec<Stretch>,
    pub step_times: Vec<StepTime>,
    /// The GPUs that do the same work, in the order of their ranks.
    pub stages: Vec<Vec<usize>>,
}

pub fn diagnose(run: &Run) -> Result<Diagnosis> {
    examine(run).map(|(diagnosis, _)| diagnosis)
}

/// Empty where the groups are unknown, since the path would then run through waiting.
pub fn critical_path(run: &Run) -> Result<Vec<Stretch>> {
    if obstacle(&*run.model()?).is_some() {
        return Ok(Vec::new());
    }
    // For Perfetto, whose conversion takes more memory than this anyway. The view pays for that.
    let graph = Graph::of(run, &Targets::default(), Depth::EverythingInMemory)?;
    Ok(path::trace(&graph, &Stopwatch::new(&graph), |_| true))
}

fn obstacle(model: &Model) -> Option<&str> {
    if model.gpus.is_empty() {
        return Some("the inputs hold no kernels; record with rocprofv3 --kernel-trace");
    }
    let is_unmatched = model.matched_share() < MIN_MATCHED;
    let doubt = model.doubt.as_deref();
    is_unmatched.then(|| doubt.unwrap_or("these ranks share no transfers; give those of all ranks"))
}

pub fn study(run: &Run, choose_step: fn(&[StepTime]) -> Option<i64>) -> Result<Study> {
    let (diagnosis, graph) = examine(run)?;
    let stopwatch = Stopwatch::new(&graph);
    let comparison = run.comparison()?;
    let stages = comparison.stages.iter();
    let step_times = stopwatch.steps(&|place| stopwatch.recorded(place));
    let chosen = choose_step(&step_times);
    Ok(Study {
        diagnosis,
        path: path::trace(&graph, &stopwatch, |step| step == chosen),
        step_times,
        stages: stages.map(|stage| stage.gpus.clone()).collect(),
    })
}

fn examine(run: &Run) -> Result<(Diagnosis, Graph)> {
    let model = run.model()?;
    if let Some(obstacle) = obstacle(&model) {
        return Err(Error::refused(format!("cannot diagnose: {obstacle}")));
    }
    let scene = Scene {
        run,
        model: &model,
        workloads: &run.workloads()?,
        comparison: &*run.comparison()?,
    };
    let mut slow = gpus::slow(&scene);
    let odd = slow.is_empty().then(|| gpus::odd(&scene)).flatten();
    slow.extend(odd.iter().map(|(gpu, slowness)| (*gpu, slowness)));
    let (mut suspects, link_note) = links::suspects(&scene);
    suspects.extend(gpus::suspect(&scene, &slow));
    suspects.extend(stages::suspects(&scene));
    suspects.extend(hosts::slow(&scene));
    suspects.extend(hosts::pauses(&scene));
    suspects.extend(batches::suspect(&scene));
    let targets = Targets {
        comparison: Some(scene.comparison),
        blocking_streams: streams::blocking(scene.workloads.iter().map(|each| &each.streams[..])),
        slow: slow.into_iter().collect(),
        even: batches::means(&scene),
    };

    let graph = Graph::of(run, &targets, Depth::Everything)?;
    let stopwatch = Stopwatch::new(&graph);
    let mut diagnosis = Diagnosis::empty();
    diagnosis.breakdown = breakdown(scene.workloads);
    diagnosis.steady_steps = stopwatch.steps.steady().count();
    diagnosis.notes = blind_spots(&scene, diagnosis.steady_steps);
    diagnosis.notes.extend(link_note);
    pricing::price(&graph, &stopwatch, suspects, &mut diagnosis, &run.context)?;
    diagnosis.verdict = verdict(&diagnosis);
    Ok((diagnosis, graph))
}

fn breakdown(workloads: &[Workload]) -> Breakdown {
    let steady = workloads.iter().flat_map(Workload::steady_steps);
    let mut all: Vec<_> = steady.map(|step| step.shares).collect();
    if all.is_empty() {
        all.extend(workloads.iter().map(|workload| workload.shares));
    }
    let sums = [0, 1, 2, 3].map(|part| all.iter().map(|each| each.parts()[part]).sum::<f64>());
    let total = sums.iter().sum::<f64>().max(1.0);
    let [compute, communication, copy, idle] = sums.map(|sum| percent(sum / total));
    Breakdown {
        compute_percent: compute,
        exposed_communication_percent: communication,
        exposed_copy_percent: copy,
        idle_percent: idle,
    }
}

fn blind_spots(scene: &Scene<'_>, steady_steps: usize) -> Vec<String> {
    let gpus = 0..scene.workloads.len();
    let mut notes = Vec::new();
    if scene
        .workloads
        .iter()
        .all(|workload| workload.steps.is_empty())
    {
        let unknown = scene.run.settings.steps.none_found();
        notes.push(format!("Warm-up is not left out: {unknown}."));
    } else if steady_steps == 0 {
        notes.push("Warm-up is not left out, since no step is whole on all ranks.".to_owned());
    }
    let is_unknown = |gpu: &usize| matches!(scene.comparison.speeds[*gpu], Speed::Unknown);
    let uncompared = scene.ranks(gpus.clone().filter(is_unknown));
    if !uncompared.is_empty() {
        let ranks = uncompared.in_words();
        notes.push(format!(
            "A slow GPU at {ranks} could not be told, for want of like peers."
        ));
    }
    let untraced = scene.ranks(gpus.filter(|gpu| scene.comparison.hosts[*gpu].is_none()));
    if !untraced.is_empty() {
        notes.push(format!(
            "A slow or pausing host at {} could not be told, since no launches are seen to run \
             ahead of the GPU; record the runtime's calls too.",
            untraced.in_words()
        ));
    }
    let model = scene.model;
    notes.extend(model.doubt.iter().map(|doubt| format!("Beware: {doubt}.")));
    let incomplete = model
        .transfers
        .iter()
        .filter(|each| !model.is_complete(each))
        .count();
    if 5 * incomplete > model.transfers.len() {
        notes.push(format!(
            "{incomplete} of {} lack a member, which may be the cause of their waiting.",
            count(model.transfers.len(), "transfer")
        ));
    }
    notes
}

fn verdict(diagnosis: &Diagnosis) -> String {
    let causes = count(diagnosis.causes.len(), "cause");
    let time = diagnosis
        .step_ns
        .map_or("the recorded time", |_| "each step");
    let idle = diagnosis.breakdown.idle_percent;
    match diagnosis.gain_percent {
        None if diagnosis.causes.is_empty() => {
            "No cause shows, but the trace cannot rule one out.".to_owned()
        }
        None => format!("Found {causes}, which the trace cannot price."),
        Some(gain) if gain < WORTH_FIXING_PERCENT && idle > MAX_IDLE_PERCENT => {
            format!("The GPUs are idle {idle:.0}% of the time, and the trace does not show why.")
        }
        Some(gain) if gain < WORTH_FIXING_PERCENT => "Found nothing worth fixing.".to_owned(),
        Some(gain) => format!("Found {causes}, worth {gain:.1}% of {time}."),
    }
}
