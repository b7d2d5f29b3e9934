//! Fits each host's clock to the ends of its collectives, which all ranks leave together.
//!
//! A fit that the anchors do not bear out is refused: a wrong timeline is worse than none.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::{Anchor, Fit, Fits};
use crate::error::{Error, Result};
use crate::job::CollectiveNames;
use crate::job::collectives::{GpuCollectives, lanes, longest, pair_all};
use crate::job::matching::{Failure, Pair, Pairs};
use crate::partition::{Host, Partition};
use crate::runtime::Context;
use crate::text::nanoseconds;

const MIN_ANCHORS: usize = 4;

const MAX_RESIDUAL_NS: f64 = 10_000.0;

/// The share of collectives that may seem to end on one rank before they start on another.
const MAX_IMPOSSIBLE: f64 = 0.05;

/// A GPU's collectives, and how they pair with the reference's.
struct PairedGpu<'g> {
    collectives: &'g GpuCollectives<'g>,
    pairs: Result<Pairs, Failure>,
}

impl PairedGpu<'_> {
    fn host(&self) -> Host<'_> {
        self.collectives.partition.host()
    }

    /// The reference itself has none.
    fn anchors(&self, reference: &GpuCollectives<'_>) -> Vec<Anchor> {
        if std::ptr::eq(self.collectives, reference) {
            return Vec::new();
        }
        let anchor = |&(own, other): &Pair| Anchor {
            own: self.collectives.ends[own],
            reference: reference.ends[other],
        };
        self.pairs.iter().flatten().map(anchor).collect()
    }
}

/// The first partition's host keeps its clock, and its GPU with the most collectives is the
/// reference.
pub fn fit_hosts<'p>(
    partitions: &'p [Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Fits<'p>> {
    let hosts: BTreeSet<Host<'p>> = partitions.iter().map(Partition::host).collect();
    let home = partitions[0].host();
    let processes: Vec<&Partition> = partitions.iter().collect();
    let gpus = lanes(&processes, names, context)?;
    let Some(reference) = longest(gpus.iter().filter(|gpu| gpu.partition.host() == home)) else {
        if hosts.len() == 1 {
            return Ok(Fits::new());
        }
        return Err(no_kernels(home, names));
    };
    let mut paired = Vec::new();
    for (collectives, pairs) in gpus.iter().zip(pair_all(&gpus, reference, context)?) {
        paired.push(PairedGpu { collectives, pairs });
    }
    let mut by_host: BTreeMap<Host<'_>, Vec<&PairedGpu<'_>>> = BTreeMap::new();
    for gpu in &paired {
        by_host.entry(gpu.host()).or_default().push(gpu);
    }
    let mut fits = Fits::new();
    for host in hosts {
        let of_host = by_host.get(&host).ok_or_else(|| no_kernels(host, names))?;
        let fit = if host == home {
            fit_home(of_host, reference)
        } else {
            fit_host(host, of_host, reference, context)?
        };
        fits.insert(host, fit);
    }
    check_order(&paired, &fits, reference.ends.len())?;
    Ok(fits)
}

/// Moves nothing. Its residual tells how well the GPUs of one host agree.
fn fit_home(gpus: &[&PairedGpu<'_>], reference: &GpuCollectives<'_>) -> Fit {
    let anchors: Vec<Anchor> = gpus.iter().flat_map(|gpu| gpu.anchors(reference)).collect();
    let mut fit = Fit {
        origin_ns: reference.ends[0],
        anchors: (anchors.len() + reference.ends.len()) as u64,
        ..Fit::default()
    };
    fit.residual_ns = Some(fit.residual(&anchors));
    fit
}

/// One line must serve all the host's GPUs.
fn fit_host(
    host: Host<'_>,
    gpus: &[&PairedGpu<'_>],
    reference: &GpuCollectives<'_>,
    context: &Context,
) -> Result<Fit> {
    let by_gpu: Vec<Vec<Anchor>> = gpus.iter().map(|gpu| gpu.anchors(reference)).collect();
    if by_gpu.iter().all(|anchors| anchors.len() < MIN_ANCHORS) {
        return Err(refusal(host, &explain(&gpus[0].pairs, reference)));
    }
    let fit = Fit::through(&mut by_gpu.concat());
    for anchors in &by_gpu {
        let residual = fit.residual(anchors);
        if residual > MAX_RESIDUAL_NS {
            let distance = nanoseconds(residual);
            let why = format!("the ends of its collectives lie {distance} from any one clock");
            return Err(refusal(host, &why));
        }
    }
    for gpu in gpus.iter().filter(|gpu| gpu.pairs.is_err()) {
        let rank = gpu.collectives.partition.rank();
        let why = explain(&gpu.pairs, reference);
        context.warn(format!(
            "rank {rank} does not help to align its host: {why}"
        ));
    }
    Ok(fit)
}

fn refusal((name, _): Host<'_>, why: &str) -> Error {
    Error::refused(format!(
        "cannot align host {name} by collectives: {why}. Try --align marker:NAME or offsets:FILE"
    ))
}

fn no_kernels(host: Host<'_>, names: &CollectiveNames) -> Error {
    let why =
        format!("it has no collective kernels: none matches {names} (see --collective-pattern)");
    refusal(host, &why)
}

fn explain(pairs: &Result<Pairs, Failure>, reference: &GpuCollectives<'_>) -> String {
    let rank = reference.partition.rank();
    match pairs {
        Ok(pairs) => {
            format!(
                "it shares only {} collectives with rank {rank}, and {MIN_ANCHORS} are needed",
                pairs.len()
            )
        }
        Err(Failure::TooFew { found, possible }) => {
            format!(
                "its collectives do not follow the rhythm of rank {rank}'s \
                 (at best {found} of {possible}, loosely)"
            )
        }
        Err(Failure::Ambiguous) => {
            format!(
                "its collectives are so regular that they match rank {rank}'s in more than one way"
            )
        }
    }
}

/// No rank can leave a collective before the last one has entered it.
fn check_order(gpus: &[PairedGpu<'_>], fits: &Fits<'_>, collectives: usize) -> Result<()> {
    let mut last_starts = vec![i64::MIN; collectives];
    let mut first_ends = vec![i64::MAX; collectives];
    for gpu in gpus {
        let fit = fits[&gpu.host()];
        for &(own, collective) in gpu.pairs.iter().flatten() {
            let start = fit.apply(gpu.collectives.starts[own]);
            let end = fit.apply(gpu.collectives.ends[own]);
            last_starts[collective] = last_starts[collective].max(start);
            first_ends[collective] = first_ends[collective].min(end);
        }
    }
    let residuals = fits.values().filter_map(|fit| fit.residual_ns);
    let worst_residual = residuals.fold(0.0, f64::max) as i64;
    let slack = 1000 + 3 * worst_residual;
    let impossible = last_starts
        .iter()
        .zip(first_ends)
        .filter(|(last_start, first_end)| last_start.saturating_sub(*first_end) > slack)
        .count();
    if fits.len() > 1 && impossible as f64 > MAX_IMPOSSIBLE * collectives as f64 {
        return Err(Error::refused(format!(
            "cannot align by collectives: {impossible} of {collectives} would end on one rank \
             before they start on another, so the matched kernels are not the same operations"
        )));
    }
    Ok(())
}
