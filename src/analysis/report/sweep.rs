//! The report's own pass over the kernels: each process is read once, and reduced to all that the
//! page shows of it.

use std::collections::BTreeMap;

use super::heat_map::{Columns, HeatMap, NO_COMPUTE, Scale};
use super::one_step::OneStep;
use super::strip::{Source, Strip};
use super::usage::{Usage, running};
use crate::error::Result;
use crate::job::Model;
use crate::job::interval::Interval;
use crate::job::timeline::shares::OtherWork;
use crate::job::timeline::{Depth, Timeline};
use crate::run::Run;
use crate::runtime::parallel;
use crate::time::Span;

#[derive(Default)]
pub struct Sweep {
    pub gpus: Vec<Usage>,
    /// `None` if no kernel took any time.
    pub heat_map: Option<HeatMap>,
    /// By position among the model's GPUs, those that the picture of a step shows.
    pub strips: BTreeMap<usize, Strip>,
}

struct Reduced {
    gpus: Vec<Usage>,
    columns: Columns,
    strips: Vec<(usize, Strip)>,
}

struct Reducer<'r> {
    run: &'r Run,
    model: &'r Model,
    step: Option<&'r OneStep>,
    scale: Option<Scale>,
}

impl Sweep {
    pub fn over(run: &Run, model: &Model, step: Option<&OneStep>) -> Result<Self> {
        let reducer = Reducer {
            run,
            model,
            step,
            scale: Scale::of(&gpu_spans(run, model)?, run),
        };
        let mut sweep = Self::default();
        let mut processes = Vec::new();
        for reduced in each_process(run, |process| reducer.reduce(process))? {
            sweep.gpus.extend(reduced.gpus);
            sweep.strips.extend(reduced.strips);
            processes.push(reduced.columns);
        }
        sweep.heat_map = reducer.scale.map(|scale| HeatMap { scale, processes });
        Ok(sweep)
    }
}

fn each_process<R: Send>(run: &Run, work: impl Fn(usize) -> Result<R> + Sync) -> Result<Vec<R>> {
    let processes: Vec<usize> = (0..run.partitions.len()).collect();
    parallel::map(run.context.threads, &processes, |process| work(*process))
}

/// Each with its process. Only a job without a model needs a pass for them.
fn gpu_spans(run: &Run, model: &Model) -> Result<Vec<(usize, Span)>> {
    let absolute = |origin: i64, time: Interval| Span {
        start: origin.saturating_add(time.start as i64),
        end: origin.saturating_add(time.end as i64),
    };
    if !model.gpus.is_empty() {
        let gpus = model.gpus.iter();
        let spans = gpus.map(|gpu| (gpu.process, absolute(gpu.origin, gpu.span)));
        return Ok(spans.collect());
    }
    let spans = each_process(run, |process| {
        let timeline = Timeline::read(&run.partitions[process], &run.settings, Depth::Labels)?;
        let devices = timeline.devices.iter();
        let spans = devices.map(|device| (process, absolute(timeline.origin, device.span)));
        Ok(spans.collect::<Vec<_>>())
    })?;
    Ok(spans.concat())
}

impl Reducer<'_> {
    fn reduce(&self, process: usize) -> Result<Reduced> {
        let partition = &self.run.partitions[process];
        let timeline = Timeline::read(partition, &self.run.settings, Depth::Everything)?;
        let other = OtherWork::read(partition, timeline.origin)?;
        let mut gpus = Vec::new();
        let mut computing = Vec::new();
        for device in &timeline.devices {
            let union = running(device, false);
            gpus.push(Usage::of(
                process,
                other.absolute_index(device),
                device,
                &timeline,
                &union,
            ));
            computing.push(union);
        }
        let mut strips = Vec::new();
        for (gpu, device) in self.model.gpus_of(process).zip(&timeline.devices) {
            if let Some(window) = self.step.and_then(|step| step.window(gpu)) {
                let source = Source {
                    model: self.model,
                    gpu: &self.model.gpus[gpu],
                    timeline: &timeline,
                    device,
                    other: &other,
                };
                strips.push((gpu, source.strip(window)));
            }
        }
        let columns = |scale: &Scale| scale.columns(process, timeline.origin, &computing);
        Ok(Reduced {
            gpus,
            columns: self.scale.as_ref().map_or(NO_COMPUTE, columns),
            strips,
        })
    }
}
