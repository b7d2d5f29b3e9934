//! Runs the steps of matching, and names the communicators that it finds.
//!
//! Groups come from the trace where it has them, else from the user's layout, else from the timing.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::sync::Arc;

use super::gather::gather;
use super::inference::{self, Inferred};
use super::labelled::Channels;
use super::lanes::{Lane, Lanes, Split};
use super::links::{Grid, Link};
use super::world::{self, World};
use super::{claims, clocks, ties, traffic};
use crate::error::Result;
use crate::job::layout::{Axis, Layout};
use crate::job::model::{Communicator, Model, Source, Transfer};
use crate::job::settings::Settings;
use crate::partition::{Partition, RankSet};
use crate::runtime::{Context, parallel};

/// `partitions` are in rank order. Fails if the user's layout does not fit them.
pub fn build<P: Borrow<Partition> + Sync>(
    partitions: &[P],
    settings: &Settings,
    context: &Context,
) -> Result<Model> {
    let mut model = traffic::read(partitions, settings, context)?;
    model.layout.clone_from(&settings.layout);
    let sizes = partitions.iter().map(|each| each.borrow().world_size());
    let world_size = sizes.max().flatten();
    let groups = model.communicators.iter().map(|group| &group.ranks[..]);
    let implied = world_size.and_then(|ranks| Layout::implied_by(groups, ranks));
    let mut builder = Builder {
        by_ranks: HashMap::new(),
        lanes: Lanes::default(),
        model,
        context,
    };
    builder.index_communicators();
    match (&settings.layout, implied) {
        (Some(layout), _) => {
            claims::check_groups(layout, &builder.model)?;
            if let Err(why) = builder.match_by_layout(layout, Source::Layout)? {
                return Err(layout.misfit(why));
            }
        }
        (None, Some(layout)) => {
            if builder.match_by_layout(&layout, Source::Trace)?.is_err() {
                builder.model.doubt = Some(world::GROUPS_UNKNOWN.to_owned());
            }
        }
        (None, None) => builder.match_by_timing(world_size)?,
    }
    let mut model = builder.finish();
    if let Some(layout) = &settings.layout {
        claims::check_pipeline(layout, &model)?;
    }
    for gpu in &mut model.gpus {
        gpu.parts.spill();
    }
    Ok(model)
}

struct Builder<'c> {
    model: Model,
    lanes: Lanes,
    /// The first communicator with these members.
    by_ranks: HashMap<Arc<[i64]>, usize>,
    context: &'c Context,
}

impl Builder<'_> {
    fn index_communicators(&mut self) {
        for (number, group) in self.model.communicators.iter().enumerate().rev() {
            self.by_ranks.insert(Arc::clone(&group.ranks), number);
        }
    }

    /// Relates the clocks, and matches the kernels that have labels.
    fn match_labelled(&mut self, more_links: &[Link]) -> Result<()> {
        let channels = Channels::of(&self.lanes);
        let mut links = channels.links(&self.lanes, &self.model.gpus);
        links.extend(more_links);
        clocks::relate(&mut self.model.gpus, &self.lanes, &links, self.context)?;
        self.model.transfers = channels.transfers(&self.lanes, &self.model.gpus, self.context)?;
        Ok(())
    }

    /// The inner result says why the layout does not fit.
    fn match_by_layout(&mut self, layout: &Layout, source: Source) -> Result<Result<(), String>> {
        self.lanes = Lanes::of(&self.model.gpus, Split::ByStreamAndOperation);
        let grid = Grid::new(layout, &self.model.gpus);
        let has_unlabelled = self.lanes.unlabelled.iter().any(|lanes| !lanes.is_empty());
        let links = match &grid {
            Ok(grid) if has_unlabelled => grid.links(&self.model.gpus),
            _ => Vec::new(),
        };
        self.match_labelled(&links)?;
        let grid = match grid {
            _ if !has_unlabelled => return Ok(Ok(())),
            Ok(grid) => grid,
            Err(rank) => return Ok(Err(format!("rank {rank} communicates on several GPUs"))),
        };
        let ties = ties::find(&links, &self.lanes, &self.model.gpus, self.context)?;
        match inference::infer(&grid, &links, &ties, (&self.lanes, &self.model.gpus)) {
            Ok(inferred) => self.add_inferred(inferred, layout, source).map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }

    fn add_inferred(&mut self, inferred: Inferred, layout: &Layout, source: Source) -> Result<()> {
        let mut known = HashMap::new();
        let mut along = |builder: &mut Self, axes: Vec<Axis>, rank: i64| {
            let first = axes.iter().fold(rank, |rank, axis| axis.moved(rank, 0));
            let strides: Vec<i64> = axes.iter().map(|axis| axis.stride).collect();
            let entry = known.entry((strides, first));
            *entry.or_insert_with(|| builder.communicator_along(&axes, first, source))
        };
        if source == Source::Layout {
            for &axis in &layout.axes {
                for gpu in 0..self.model.gpus.len() {
                    along(self, vec![axis], self.model.gpus[gpu].rank);
                }
            }
        }
        let mut groups = Vec::new();
        for (lanes, axes) in inferred.groups {
            let rank = self.model.gpus[self.lanes.all[lanes[0]].gpu].rank;
            let axes = axes.iter().map(|axis| layout.axes[*axis]).collect();
            groups.push((lanes, along(self, axes, rank)));
        }
        for mut transfer in inferred.exchanges {
            let rank = self.model.gpu(transfer.members[0]).rank;
            transfer.communicator = along(self, Vec::from_iter(layout.pipeline()), rank);
            self.model.transfers.push(transfer);
        }
        self.gather_all(&groups)
    }

    /// The one that starts at the rank `first`. A trace's group with the same ranks serves.
    fn communicator_along(&mut self, axes: &[Axis], first: i64, source: Source) -> usize {
        let mut ranks = vec![first];
        for axis in axes {
            ranks = ranks
                .into_iter()
                .flat_map(|rank| axis.group(rank))
                .collect();
        }
        ranks.sort_unstable();
        let names: Vec<&str> = axes.iter().map(|axis| axis.name).collect();
        let axes = names.join("+");
        let name = match source {
            Source::Layout => format!("{axes}:{first}"),
            _ => format!("ranks {}", RankSet::of(ranks.iter().copied())),
        };
        self.communicator(name, ranks, source, axes)
    }

    fn communicator(
        &mut self,
        name: String,
        ranks: Vec<i64>,
        source: Source,
        axes: String,
    ) -> usize {
        let communicators = &mut self.model.communicators;
        let number = self.by_ranks.get(&ranks[..]).copied();
        let number = number.unwrap_or_else(|| {
            communicators.push(Communicator {
                name,
                size: ranks.len(),
                ranks: ranks.into(),
                source,
                axes: String::new(),
            });
            communicators.len() - 1
        });
        communicators[number].axes = axes;
        number
    }

    fn match_by_timing(&mut self, world_size: Option<i64>) -> Result<()> {
        self.lanes = Lanes::of(&self.model.gpus, world::split(&self.model.gpus));
        let world = World::new(&self.lanes);
        self.match_labelled(&world.links(&self.model.gpus))?;
        let ties = ties::find(&world.spokes(), &self.lanes, &self.model.gpus, self.context)?;
        let verdict = world.judge(&ties, (&self.lanes, &self.model.gpus), world_size);
        drop(ties);
        self.model.doubt = verdict.doubt;
        if verdict.groups.is_empty() {
            return Ok(());
        }
        let all = self.communicator(
            "all".to_owned(),
            verdict.ranks,
            Source::Timing,
            String::new(),
        );
        let groups: Vec<_> = verdict
            .groups
            .into_iter()
            .map(|lanes| (lanes, all))
            .collect();
        self.gather_all(&groups)
    }

    /// Each group is its lanes and its communicator.
    fn gather_all(&mut self, groups: &[(Vec<usize>, usize)]) -> Result<()> {
        let found = parallel::map(self.context.threads, groups, |(lanes, communicator)| {
            let lanes: Vec<&Lane> = lanes.iter().map(|lane| &self.lanes.all[*lane]).collect();
            Ok(gather(&lanes, &self.model.gpus, *communicator, None))
        })?;
        self.model.transfers.extend(found.into_iter().flatten());
        Ok(())
    }

    /// Numbers the transfers, and tells each part its own.
    fn finish(self) -> Model {
        drop(self.lanes);
        let mut model = self.model;
        let mut transfers = std::mem::take(&mut model.transfers);
        for transfer in &mut transfers {
            transfer.members.sort_unstable();
        }
        let end = |transfer: &Transfer| {
            let member = transfer.members[0];
            let clock = model.gpu(member).clock;
            let end = clock.to_reference.apply(model.part(member).time.end);
            (clock.reference, end as i64, member)
        };
        transfers.sort_by_cached_key(end);
        for (number, transfer) in (0..).zip(&transfers) {
            for member in &transfer.members {
                let gpu = &mut model.gpus[member.gpu as usize];
                gpu.parts.to_mut()[member.part as usize].transfer = Some(number);
            }
        }
        model.transfers = transfers;
        if model.doubt.is_none() {
            model.doubt = unmatched(&model);
        }
        model
    }
}

fn unmatched(model: &Model) -> Option<String> {
    let parts = || model.gpus.iter().flat_map(|gpu| &gpu.parts);
    let all = parts().count();
    let left = parts().filter(|part| part.transfer.is_none()).count();
    let communicating = model.gpus.iter().filter(|gpu| !gpu.parts.is_empty());
    (communicating.count() > 1 && 20 * left > all).then(|| {
        format!("{left} of {all} communication kernels could not be matched, so they are left out")
    })
}
