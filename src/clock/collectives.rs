//! Fits each host's clock to the ends of its transfers, which all members leave together.
//!
//! Hosts that share no transfer are linked through others. Noise is reported as each host's
//! uncertainty. Only what is unlinked or contradicts itself is refused, since a wrong timeline is
//! worse than none.

use std::collections::BTreeMap;

use super::fit::{Fit, Fits};
use super::network::{self, HostClock};
use super::series::{self, Hosts};
use crate::error::{Error, ErrorKind, Result};
use crate::job::interval::Interval;
use crate::job::median::median_of;
use crate::job::model::{Member, Transfer};
use crate::job::{Model, Settings, matching};
use crate::partition::{Host, Partition, RankSet};
use crate::runtime::Context;
use crate::text::{nanoseconds, some_of};

/// The share of transfers that may seem to end on one rank before they start on another.
const MAX_IMPOSSIBLE: f64 = 0.05;

/// Fits the hosts of `witnesses`, the first of which keeps its clock. The others of `all` are read
/// only if a layout or a missing link calls for them.
pub fn fit_hosts<'p>(
    witnesses: &[&'p Partition],
    all: &'p [Partition],
    settings: &Settings,
    context: &Context,
) -> Result<Fits<'p>> {
    let fit = |partitions: &[&'p Partition]| {
        let model = matching::build(partitions, settings, context)?;
        Fitter::new(&model, partitions).fit(witnesses, settings, context)
    };
    if witnesses.len() < all.len() && settings.layout.is_none() {
        match fit(witnesses) {
            Err(error) if error.kind() == ErrorKind::Refused => {}
            settled => return settled,
        }
    }
    fit(&Vec::from_iter(all))
}

struct Fitter<'m, 'p> {
    /// In the order of their lowest ranks.
    names: Vec<Host<'p>>,
    numbers: BTreeMap<Host<'p>, usize>,
    hosts: Hosts<'m>,
    clocks: Vec<Option<HostClock>>,
}

impl<'m, 'p> Fitter<'m, 'p> {
    fn new(model: &'m Model, partitions: &[&'p Partition]) -> Self {
        let mut names = Vec::new();
        let mut numbers = BTreeMap::new();
        for partition in partitions {
            numbers.entry(partition.host()).or_insert_with(|| {
                names.push(partition.host());
                names.len() - 1
            });
        }
        let gpus = model.gpus.iter();
        let by_gpu: Vec<usize> = gpus
            .map(|gpu| numbers[&partitions[gpu.process].host()])
            .collect();
        let mut origins = vec![0; names.len()];
        for (gpu, &host) in model.gpus.iter().zip(&by_gpu).rev() {
            origins[host] = gpu.origin;
        }
        Self {
            names,
            numbers,
            hosts: Hosts {
                model,
                by_gpu,
                origins,
            },
            clocks: Vec::new(),
        }
    }

    fn fit(
        mut self,
        witnesses: &[&'p Partition],
        settings: &Settings,
        context: &Context,
    ) -> Result<Fits<'p>> {
        let mut is_needed = vec![false; self.names.len()];
        for partition in witnesses {
            is_needed[self.numbers[&partition.host()]] = true;
        }
        self.solve()?;
        let hosts = 0..self.names.len();
        let needed: Vec<usize> = hosts.filter(|host| is_needed[*host]).collect();
        let unlinked = needed.iter().filter(|host| self.clocks[**host].is_none());
        let unlinked: Vec<usize> = unlinked.copied().collect();
        if !unlinked.is_empty() {
            return Err(self.refusal(&unlinked, &self.why_unlinked(unlinked[0], settings)));
        }
        let mut fits = Fits::new();
        let mut worst_residual: f64 = 0.0;
        let misses = self.misses();
        for host in needed {
            let fit = self.fit_of(host, &misses[host]);
            worst_residual = worst_residual.max(fit.residual_ns.unwrap_or(0.0));
            fits.insert(self.names[host], fit);
        }
        if fits.len() > 1 {
            self.check_order(1_000.0 + 3.0 * worst_residual)?;
            self.warn_of_idle_ranks(context);
        }
        Ok(fits)
    }

    fn solve(&mut self) -> Result<()> {
        let mut spans: Vec<Option<Interval>> = vec![None; self.names.len()];
        for (position, gpu) in self.hosts.model.gpus.iter().enumerate() {
            let span = Interval {
                start: gpu.span.start + self.hosts.shift(position),
                end: gpu.span.end + self.hosts.shift(position),
            };
            let known = &mut spans[self.hosts.by_gpu[position]];
            *known = Some(known.map_or(span, |known| known.covering(span)));
        }
        let spans: Vec<Interval> = spans.into_iter().map(Option::unwrap_or_default).collect();
        let mut series = series::of_ends(&self.hosts);
        if let Some((bent, miss)) = series.iter().find_map(|each| Some((each, each.bend?))) {
            let distance = nanoseconds(miss);
            let why = format!("the ends of its collectives lie {distance} from any one clock");
            return Err(self.refusal(&bent.hosts[1..], &why));
        }
        series.extend(series::of_bounds(&self.hosts));
        self.clocks = network::solve(series, &spans);
        Ok(())
    }

    fn refusal(&self, hosts: &[usize], why: &str) -> Error {
        let noun = if hosts.len() == 1 { "host" } else { "hosts" };
        let names = some_of(hosts.iter().map(|host| self.names[*host].0));
        Error::refused(format!(
            "cannot align {noun} {names} by collectives: {why}. \
             Or try --align marker:NAME or offsets:FILE"
        ))
    }

    fn why_unlinked(&self, host: usize, settings: &Settings) -> String {
        let model = self.hosts.model;
        let communicates = |host: usize| {
            let mut gpus = model.gpus.iter().zip(&self.hosts.by_gpu);
            gpus.any(|(gpu, of)| *of == host && !gpu.parts.is_empty())
        };
        if let Some(silent) = [host, 0].into_iter().find(|host| !communicates(*host)) {
            return format!(
                "{} has no collective kernels: none matches {} (see --collective-pattern)",
                self.names[silent].0, settings.collectives
            );
        }
        let unlinked = format!("no matched transfers lead to host {}", self.names[0].0);
        match &model.doubt {
            Some(doubt) => format!("{unlinked}; {doubt}"),
            None => unlinked,
        }
    }

    /// Those that end together, on linked hosts.
    fn anchors(&self) -> impl Iterator<Item = &Transfer> {
        let model = self.hosts.model;
        let is_linked = |member: &Member| self.clocks[self.hosts.of(*member)].is_some();
        let transfers = model.transfers.iter();
        transfers.filter(move |each| model.shows_waits(each) && each.members.iter().all(is_linked))
    }

    fn moved(&self, member: Member, time: f64) -> f64 {
        let clock = self.clocks[self.hosts.of(member)].as_ref();
        clock.map_or(time, |clock| clock.line.apply(time))
    }

    /// For each host, how far its kernels end from the middle one of the transfer's other members.
    fn misses(&self) -> Vec<Vec<f32>> {
        let mut misses = vec![Vec::new(); self.names.len()];
        for transfer in self.anchors() {
            let members = transfer.members.iter();
            let end = |member: &Member| (self.moved(*member, self.hosts.end(*member)), *member);
            let mut ends: Vec<(f64, Member)> = members.map(end).collect();
            ends.sort_by(|a, b| a.0.total_cmp(&b.0));
            let middle = ends.len() / 2;
            for (position, &(end, member)) in ends.iter().enumerate() {
                let (usual, _) = ends[if position < middle {
                    middle
                } else {
                    middle - 1
                }];
                misses[self.hosts.of(member)].push((end - usual).abs() as f32);
            }
        }
        misses
    }

    fn fit_of(&self, host: usize, misses: &[f32]) -> Fit {
        let origin_ns = self.hosts.origins[host];
        let Some(clock) = &self.clocks[host] else {
            return Fit::default();
        };
        let next = |host: &usize| self.clocks[*host].as_ref()?.toward;
        let via = std::iter::successors(clock.toward, next);
        let apart = self.hosts.origins[0].saturating_sub(origin_ns);
        let residual = median_of(misses.iter().map(|miss| f64::from(*miss)));
        Fit {
            origin_ns,
            offset_ns: apart.saturating_add(clock.line.offset.round() as i64),
            drift_ppm: (clock.line.drift * 1e12).round() / 1e6,
            anchors: misses.len() as u64,
            residual_ns: (!misses.is_empty()).then_some(residual.round()),
            uncertainty_ns: Some(clock.uncertainty.ceil()),
            via: via.map(|host| self.names[host].0.to_owned()).collect(),
        }
    }

    /// No rank can leave a transfer that ends together before the last one has entered it.
    fn check_order(&self, slack: f64) -> Result<()> {
        let is_impossible = |transfer: &&Transfer| {
            let members = transfer.members.iter().copied();
            let starts = members
                .clone()
                .map(|each| self.moved(each, self.hosts.start(each)));
            let ends = members.map(|each| self.moved(each, self.hosts.end(each)));
            starts.fold(f64::MIN, f64::max) - ends.fold(f64::MAX, f64::min) > slack
        };
        let all = self.anchors().count();
        let impossible = self.anchors().filter(is_impossible).count();
        if impossible as f64 > MAX_IMPOSSIBLE * all as f64 {
            return Err(Error::refused(format!(
                "cannot align by collectives: {impossible} of {all} would end on one rank before \
                 they start on another, so the matched kernels are not the same operations"
            )));
        }
        Ok(())
    }

    fn warn_of_idle_ranks(&self, context: &Context) {
        let gpus = self
            .hosts
            .model
            .gpus
            .iter()
            .filter(|gpu| !gpu.parts.is_empty());
        let unmatched = gpus.filter(|gpu| gpu.parts.iter().all(|part| part.transfer.is_none()));
        let ranks = RankSet::of(unmatched.map(|gpu| gpu.rank));
        if !ranks.is_empty() {
            context.warn(format!(
                "{} {} not help to align the hosts: no transfer there is matched",
                ranks.in_words(),
                ranks.agreeing("does", "do")
            ));
        }
    }
}
