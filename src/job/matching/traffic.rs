//! Reads what each GPU communicated, and the groups that the traces name.
//!
//! Every process describes its own groups. They become one communicator where name and members
//! agree, since several groups may have the same ranks.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};

use crate::cells::FastMap;
use crate::error::Result;
use crate::job::model::{Communicator, Gpu, Model, Part, RoughClock, Source};
use crate::job::settings::Settings;
use crate::job::timeline::labels::{Group, Labeller};
use crate::job::timeline::{Depth, Timeline};
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::store::spill::Spillable;

/// A model without transfers.
pub fn read<P: Borrow<Partition> + Sync>(
    partitions: &[P],
    settings: &Settings,
    context: &Context,
) -> Result<Model> {
    let mut model = Model::default();
    let mut registry = Registry::default();
    let mut timelines = HashMap::new();
    let processes: Vec<usize> = (0..partitions.len()).collect();
    let read = |&process: &usize| of_process(process, partitions[process].borrow(), settings);
    parallel::ahead(
        context.threads,
        64,
        &processes,
        read,
        |&process, (gpus, groups)| {
            let partition: &Partition = partitions[process].borrow();
            let known = timelines.len();
            let timeline = *timelines.entry(partition.timeline()).or_insert(known);
            let number = |group| registry.number(group, partition.rank());
            let communicators: Vec<usize> = groups.into_iter().map(number).collect();
            for mut gpu in gpus {
                for label in &mut gpu.labels {
                    label.group = label.group.map(|group| communicators[group]);
                }
                model.gpus.push(Gpu { timeline, ..gpu });
            }
            Ok(())
        },
    )?;
    model.communicators = registry.finish();
    Ok(model)
}

fn of_process(
    process: usize,
    partition: &Partition,
    settings: &Settings,
) -> Result<(Vec<Gpu>, Vec<Group>)> {
    let timeline = Timeline::read(partition, settings, Depth::Labels)?;
    let mut labeller = Labeller::new(partition, &timeline)?;
    let mut gpus = Vec::new();
    for device in &timeline.devices {
        let mut parts = Vec::with_capacity(device.kernels.len());
        let mut labels = Vec::new();
        let mut numbers = FastMap::default();
        labeller.label(device, |kernel, (label, sequence)| {
            let number = numbers.entry(label).or_insert_with(|| {
                labels.push(label);
                labels.len() as u32 - 1
            });
            parts.push(Part {
                time: device.kernels[kernel].time,
                kernel: kernel as u32,
                label: *number,
                sequence: sequence.map(|sequence| sequence as u32),
                transfer: None,
            });
        });
        gpus.push(Gpu {
            process,
            rank: partition.rank(),
            timeline: 0,
            origin: timeline.origin,
            span: device.span,
            parts: Spillable::spilled(parts),
            labels,
            clock: RoughClock::default(),
        });
    }
    Ok((gpus, labeller.groups))
}

#[derive(Default)]
struct Registry {
    /// Each with the ranks that name it.
    groups: Vec<(Group, BTreeSet<i64>)>,
    /// By name and least rank.
    numbers: HashMap<(String, Option<i64>), usize>,
}

impl Registry {
    fn number(&mut self, group: Group, rank: i64) -> usize {
        let key = (group.name.clone(), group.ranks.iter().min().copied());
        let number = *self.numbers.entry(key).or_insert(self.groups.len());
        if number == self.groups.len() {
            self.groups.push((group, BTreeSet::new()));
        }
        self.groups[number].1.insert(rank);
        number
    }

    fn finish(self) -> Vec<Communicator> {
        let communicator = |(group, seen): (Group, BTreeSet<i64>)| {
            let listed = BTreeSet::from_iter(group.ranks);
            let ranks = if listed.is_empty() { seen } else { listed };
            Communicator {
                name: group.name,
                size: group.size.unwrap_or(ranks.len()),
                ranks: ranks.into_iter().collect(),
                source: Source::Trace,
                axes: String::new(),
            }
        };
        self.groups.into_iter().map(communicator).collect()
    }
}
