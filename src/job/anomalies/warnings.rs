//! Says what distorts a result, and what the trace cannot show.
//!
//! There is one sentence for each kind, however many ranks have it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::detector::Observations;
use super::kind::{Anomaly, AnomalyKind};
use super::survey::Subject;
use crate::job::names::CollectiveNames;
use crate::partition::{Partition, RankSet};

/// `processes` has an entry for each of `partitions`.
pub fn sentences(partitions: &[Arc<Partition>], processes: &[Observations]) -> Vec<String> {
    let mut by_kind: BTreeMap<AnomalyKind, Vec<(i64, &Anomaly)>> = BTreeMap::new();
    for (partition, process) in partitions.iter().zip(processes) {
        for anomaly in &process.anomalies {
            by_kind
                .entry(anomaly.kind)
                .or_default()
                .push((partition.rank(), anomaly));
        }
    }
    let mut sentences = Vec::new();
    for (kind, cases) in by_kind {
        let events = kind.counted(cases.iter().map(|(_, anomaly)| anomaly.events).sum());
        let ranks = RankSet::of(cases.iter().map(|(rank, _)| *rank)).in_words();
        let (rank, first) = cases[0];
        let example = match cases.len() {
            1 => first.example.clone(),
            _ => format!("on rank {rank}, {}", first.example),
        };
        sentences.push(format!(
            "{events} on {ranks} ({}): {example}. {}",
            kind.name(),
            kind.effect()
        ));
    }
    sentences
}

/// Why part of a result about `subject` is unknown, and what to do about that.
pub fn blind_spot(
    partitions: &[Arc<Partition>],
    processes: &[Observations],
    subject: Subject,
    names: &CollectiveNames,
) -> Option<String> {
    let ranks_where = |is_so: fn(&Observations) -> bool| {
        let chosen = partitions
            .iter()
            .zip(processes)
            .filter(|(_, process)| is_so(process));
        let ranks = RankSet::of(chosen.map(|(partition, _)| partition.rank()));
        (!ranks.is_empty()).then(|| ranks.in_words())
    };
    let communicating: usize = processes
        .iter()
        .map(|process| process.first_collectives.len())
        .sum();
    match subject {
        Subject::Launches => {
            let ranks = ranks_where(|process| process.lacks_launches)?;
            Some(format!(
                "the calls that launched the kernels of {ranks} were not traced, so launch-bound \
                 time and GPU time by marker are unknown; record with rocprofv3 --hip-trace"
            ))
        }
        Subject::Waits if communicating == 1 => Some(
            "only one GPU ran collectives, so who waits for whom is unknown; \
             give the captures of all ranks"
                .to_owned(),
        ),
        Subject::Overlap | Subject::Waits => {
            let ranks = ranks_where(|process| process.lacks_collectives)?;
            Some(format!(
                "0 kernels of {ranks} match {names}, so no collectives are known there and all \
                 counts as compute; name the kernels that communicate with --collective-pattern"
            ))
        }
        Subject::Memory => {
            let ranks = ranks_where(|process| process.lacks_allocations)?;
            Some(format!(
                "no allocations of {ranks} were traced, so peak memory is unknown; \
                 record with rocprofv3 --memory-allocation-trace"
            ))
        }
        Subject::Everything | Subject::KernelTimes | Subject::Counters => None,
    }
}
