//! Reduces one process after another to a series for each name and total.
//!
//! What is kept grows with the names and the ranks, but not with the events or the steps.

use std::collections::{BTreeMap, BTreeSet};

use super::change::Compared;
use super::places::Places;
use super::regions::Regions;
use super::series::{Cuts, MAX_STEP_PARTS, SLICES, Series, Sum, add_at};
use crate::error::Result;
use crate::job::interval::Interval;
use crate::job::timeline::sequence::Sequence;
use crate::job::timeline::shares::{Occupancy, OtherWork, Shares};
use crate::job::timeline::{Depth, Device, Timeline};
use crate::job::workload::{StepWork, step_work};
use crate::partition::Partition;
use crate::run::Run;
use crate::runtime::parallel;

pub type Key = (Compared, String);

#[derive(Default)]
pub struct Sampled {
    pub names: BTreeMap<Key, Cuts<Series>>,
    /// Elapsed time, compute and exposed communication. A call is a GPU's step, or its whole run.
    pub totals: [Cuts<Series>; 3],
    /// Its calls count the steady steps of all processes.
    pub steady_steps: Series,
    /// Those of all processes, with the warm-up.
    pub all_steps: f64,
    pub collectives: BTreeSet<String>,
    pub places: Places,
}

impl Sampled {
    /// `shared` has the kernels of both runs.
    pub fn read(run: &Run, shared: &BTreeSet<&str>) -> Result<Self> {
        let mut sampled = Self::default();
        let processes: Vec<usize> = (0..run.partitions.len()).collect();
        let read = |process: &usize| Process::read(&run.partitions[*process], run, shared);
        parallel::pipeline(
            run.context.threads,
            &processes,
            read,
            |position, process| {
                sampled.add(*position, process);
                Ok(())
            },
        )?;
        Ok(sampled)
    }

    fn add(&mut self, position: usize, process: Process) {
        for (key, parts) in process.names {
            let cuts = self.names.entry(key).or_default();
            cuts.add_process(position, &parts);
        }
        for (cuts, parts) in self.totals.iter_mut().zip(&process.totals) {
            cuts.add_process(position, parts);
        }
        let steps = &process.steps;
        self.steady_steps.add_process(position, &steps.counts());
        self.all_steps += steps.busy as f64;
        self.collectives.extend(process.collectives);
        self.places.add(&process.places);
    }
}

/// The steps of a process, whichever of its GPUs they used.
#[derive(Default)]
struct Steps {
    /// In order, each with the time up to the next step, unless the job paused there.
    steady: Vec<Interval>,
    busy: usize,
}

impl Steps {
    fn of(devices: &[Vec<StepWork>]) -> Self {
        let mut steps = Self::default();
        let all = devices.first().map_or(&[][..], Vec::as_slice);
        for (position, step) in all.iter().enumerate() {
            let on_devices = || devices.iter().map(|steps| &steps[position]);
            steps.busy += usize::from(on_devices().any(|step| !step.issues().is_empty()));
            if on_devices().any(|step| step.is_steady) {
                let next = all.get(position + 1).filter(|next| next.interval == 0.0);
                steps.steady.push(Interval {
                    start: step.time.start,
                    end: next.map_or(step.time.end, |next| next.time.start),
                });
            }
        }
        steps
    }

    fn part(&self, step: usize) -> usize {
        step * MAX_STEP_PARTS / self.steady.len().max(MAX_STEP_PARTS)
    }

    fn part_at(&self, moment: f64) -> Option<usize> {
        let step = self.steady.partition_point(|step| step.end <= moment);
        (self.steady.get(step)?.start <= moment).then(|| self.part(step))
    }

    fn counts(&self) -> Vec<Sum> {
        let mut counts = Vec::new();
        for step in 0..self.steady.len() {
            add_at(&mut counts, self.part(step), Sum::one(0.0));
        }
        counts
    }
}

/// One kernel, call or operator.
struct Event {
    /// When the host issued it, which settles its step.
    at: f64,
    time: f64,
}

#[derive(Default)]
struct Process {
    names: Vec<(Key, Cuts<Vec<Sum>>)>,
    totals: [Cuts<Vec<Sum>>; 3],
    steps: Steps,
    collectives: Vec<String>,
    places: Places,
}

impl Process {
    fn read(partition: &Partition, run: &Run, shared: &BTreeSet<&str>) -> Result<Self> {
        let timeline = Timeline::read(partition, &run.settings, Depth::Everything)?;
        let other = OtherWork::read(partition, timeline.origin)?;
        let regions = Regions::read(partition, &timeline)?;
        let mut process = Self {
            places: Places::of(&timeline, &regions, shared),
            ..Self::default()
        };
        let mut kernels: Vec<Vec<Event>> = timeline.names.iter().map(|_| Vec::new()).collect();
        let mut steps = Vec::new();
        for device in &timeline.devices {
            let occupancy = Occupancy::of(device, &timeline, &other);
            let sequence = Sequence::of(device, &timeline);
            steps.push(step_work::of(device, &timeline, &sequence, &occupancy));
            process.add_slices_of_totals(device, &occupancy);
            for issue in &sequence.issues {
                if let Some(kernel) = issue.kernel(device) {
                    let time = kernel.time.length();
                    kernels[kernel.name as usize].push(Event { at: issue.at, time });
                }
            }
        }
        process.steps = Steps::of(&steps);
        for step in steps.iter().flatten().filter(|step| step.is_steady) {
            process.add_step_to_totals(step);
        }

        let mut events: BTreeMap<(Compared, &str), Vec<Event>> = BTreeMap::new();
        for (name, own) in timeline.names.iter().zip(kernels) {
            let key = (Compared::Kernels, name.text.as_str());
            events.entry(key).or_default().extend(own);
            let collective = name.operation.map(|_| name.text.clone());
            process.collectives.extend(collective);
        }
        for (name, calls) in regions.calls() {
            let own = calls.iter().map(|call| Event {
                at: call.start,
                time: call.length(),
            });
            let key = (Compared::Calls, name);
            events.entry(key).or_default().extend(own);
        }
        for operator in &regions.operators {
            let at = operator.time.start;
            let own = operator.gpu_time.map(|time| Event { at, time });
            let key = (Compared::Operators, operator.name.as_str());
            events.entry(key).or_default().extend(own);
        }
        for ((compared, name), own) in events.into_iter().filter(|(_, own)| !own.is_empty()) {
            process.add_name((compared, name.to_owned()), own);
        }
        Ok(process)
    }

    fn add_name(&mut self, key: Key, mut events: Vec<Event>) {
        events.sort_by(|a, b| a.at.total_cmp(&b.at));
        let mut parts: Cuts<Vec<Sum>> = Cuts::default();
        for (position, event) in events.iter().enumerate() {
            let sum = Sum::one(event.time);
            add_at(&mut parts.slices, position * SLICES / events.len(), sum);
            if let Some(part) = self.steps.part_at(event.at) {
                add_at(&mut parts.steps, part, sum);
            }
        }
        self.names.push((key, parts));
    }

    fn add_step_to_totals(&mut self, step: &StepWork) {
        let Some(part) = self.steps.part_at(step.time.start) else {
            return;
        };
        for (total, time) in self.totals.iter_mut().zip(totals(step.time, step.shares)) {
            add_at(&mut total.steps, part, Sum::one(time));
        }
    }

    /// Each slice starts as many kernels as the next.
    fn add_slices_of_totals(&mut self, device: &Device, occupancy: &Occupancy) {
        let slices = SLICES.min(device.kernels.len());
        let edge = |slice: usize| {
            let first = device.kernels.get(slice * device.kernels.len() / slices);
            first.map_or(device.span.end, |kernel| kernel.time.start)
        };
        for slice in 0..slices {
            let range = Interval {
                start: edge(slice),
                end: edge(slice + 1),
            };
            let times = totals(range, occupancy.within(range));
            let calls = 1.0 / slices as f64;
            for (total, time) in self.totals.iter_mut().zip(times) {
                add_at(&mut total.slices, slice, Sum { time, calls });
            }
        }
    }
}

fn totals(range: Interval, shares: Shares) -> [f64; 3] {
    [range.length(), shares.compute, shares.communication]
}
