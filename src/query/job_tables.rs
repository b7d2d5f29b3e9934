//! The model of the job, as the tables that the views of `sql/analyses/job.sql` read.
//!
//! `process` is a position in `rankfold_partitions`. Times are on each process's own timeline.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::kept_rows::{Keeper, KeptRows};
use crate::cells::Cell::{self, Integer, Null, Real};
use crate::cells::{Chunk, ColumnBuilder, Kind};
use crate::diagnosis;
use crate::error::Result;
use crate::job::Model;
use crate::job::model::{Gpu, Member, Part, Source};
use crate::job::timeline::shares::OtherWork;
use crate::job::timeline::{Depth, Stacks, Timeline};
use crate::partition::{Partition, RankSet};
use crate::run::Run;
use crate::runtime::parallel;

/// A larger table spills. These have a row for each step or transfer of every rank.
const ROOM_BYTES: usize = 48 << 20;
const CHUNK_ROWS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobTable {
    /// Each matched kernel, under a number that its counterparts on other ranks share.
    Collectives,
    Steps,
    Communicators,
    Transfers,
    Waits,
    ClockQuality,
    CriticalPath,
}

impl JobTable {
    pub const ALL: [Self; 7] = [
        Self::Collectives,
        Self::Steps,
        Self::Communicators,
        Self::Transfers,
        Self::Waits,
        Self::ClockQuality,
        Self::CriticalPath,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Collectives => "rankfold_collectives",
            Self::Steps => "rankfold_steps",
            Self::Communicators => "rankfold_communicators",
            Self::Transfers => "rankfold_transfers",
            Self::Waits => "rankfold_waits",
            Self::ClockQuality => "rankfold_clock_quality",
            Self::CriticalPath => "rankfold_critical_path",
        }
    }

    #[rustfmt::skip]
    pub fn columns(self) -> &'static [(&'static str, Kind)] {
        use Kind::{Integer, Real, Text};
        match self {
            Self::Collectives => &[
                ("process", Integer), ("collective", Integer), ("start", Integer), ("end", Integer),
            ],
            Self::Steps => &[
                ("process", Integer), ("gpu", Integer), ("step", Integer), ("start", Integer),
                ("end", Integer), ("compute_ns", Integer), ("exposed_communication_ns", Integer),
                ("exposed_copy_ns", Integer), ("idle_ns", Integer),
            ],
            Self::Communicators => &[
                ("communicator", Text), ("size", Integer), ("ranks", Text), ("source", Text),
                ("axes", Text), ("transfers", Integer),
            ],
            Self::Transfers => &[
                ("process", Integer), ("gpu", Integer), ("stack_id", Integer), ("start", Integer),
                ("end", Integer), ("operation", Text), ("bytes", Integer), ("communicator", Text),
                ("peer", Integer), ("transfer_id", Integer), ("members", Integer),
                ("complete", Integer), ("wait_ns", Integer), ("transfer_ns", Integer),
                ("bus_gb_per_s", Real),
            ],
            Self::Waits => &[
                ("process", Integer), ("collectives", Integer), ("transfer_ns", Integer),
                ("judged", Integer), ("arrived_last", Integer), ("wait_caused_ns", Integer),
                ("wait_ns", Integer), ("slow", Integer),
            ],
            Self::ClockQuality => &[
                ("hostname", Text), ("method", Text), ("anchors", Integer), ("residual_ns", Real),
                ("uncertainty_ns", Real), ("hops", Integer), ("via", Text),
            ],
            Self::CriticalPath => &[
                ("process", Integer), ("step", Integer), ("start", Integer), ("end", Integer),
                ("kind", Text), ("name", Text), ("position", Integer),
            ],
        }
    }

    pub fn rows(self, run: &Run) -> Result<KeptRows> {
        let mut rows = Rows::new(self.columns().iter().map(|(_, kind)| *kind).collect());
        match self {
            Self::Collectives => collectives(&*run.model_with_warning()?, &mut rows),
            Self::Steps => steps(run, &mut rows),
            Self::Communicators => communicators(&*run.model_with_warning()?, &mut rows),
            Self::Transfers => transfers(run, &mut rows),
            Self::Waits => waits(run, &mut rows),
            Self::ClockQuality => clock_quality(run, &mut rows),
            Self::CriticalPath => critical_path(run, &mut rows),
        }?;
        rows.end_chunk()?;
        rows.kept.finish()
    }
}

struct Rows {
    kept: Keeper,
    columns: Vec<ColumnBuilder>,
    count: usize,
}

impl Rows {
    fn new(kinds: Vec<Kind>) -> Self {
        Self {
            columns: builders(&kinds, 0),
            kept: Keeper::new(kinds, ROOM_BYTES),
            count: 0,
        }
    }

    /// A row that ends early is filled with NULL.
    fn push<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> Result<()> {
        if self.count > 0 && self.count.is_multiple_of(CHUNK_ROWS) {
            self.end_chunk()?;
        }
        let cells = cells.into_iter().chain(std::iter::repeat(Null));
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            column.push(cell);
        }
        self.count += 1;
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        let full = std::mem::replace(&mut self.columns, builders(&self.kept.kinds, CHUNK_ROWS));
        let columns: Vec<_> = full.into_iter().map(|column| column.finish().0).collect();
        let rows = columns[0].len();
        self.kept.push(0, Chunk::of_columns(columns, rows))
    }
}

fn builders(kinds: &[Kind], capacity: usize) -> Vec<ColumnBuilder> {
    let builder = |kind: &Kind| ColumnBuilder::new(*kind, capacity);
    kinds.iter().map(builder).collect()
}

fn count(number: usize) -> Cell<'static> {
    Integer(number as i64)
}

fn rounded(nanoseconds: f64) -> Cell<'static> {
    Integer(nanoseconds.round() as i64)
}

fn integer(number: Option<i64>) -> Cell<'static> {
    number.map_or(Null, Integer)
}

fn text(text: &str) -> Cell<'_> {
    if text.is_empty() {
        Null
    } else {
        Cell::text(text)
    }
}

fn times(gpu: &Gpu, part: &Part) -> [Cell<'static>; 2] {
    [part.time.start, part.time.end].map(|time| Integer(gpu.absolute(time)))
}

fn collectives(model: &Model, rows: &mut Rows) -> Result<()> {
    for gpu in &model.gpus {
        for part in &gpu.parts {
            if let Some(id) = part.transfer
                && model.transfers[id as usize].ends_together
            {
                let [start, end] = times(gpu, part);
                rows.push([count(gpu.process), Integer(id.into()), start, end])?;
            }
        }
    }
    Ok(())
}

fn steps(run: &Run, rows: &mut Rows) -> Result<()> {
    for workload in run.workloads()?.iter() {
        for step in &workload.steps {
            let place = [count(workload.process), integer(workload.index)];
            let marker = [step.number, step.span.start, step.span.end].map(Integer);
            let shares = step.shares.parts().map(rounded);
            rows.push(place.into_iter().chain(marker).chain(shares))?;
        }
    }
    if rows.count == 0 {
        run.context.warn(run.settings.steps.none_found());
    }
    Ok(())
}

fn communicators(model: &Model, rows: &mut Rows) -> Result<()> {
    let mut transfers = vec![0; model.communicators.len()];
    for transfer in &model.transfers {
        transfers[transfer.communicator] += 1;
    }
    for (group, transfers) in model.communicators.iter().zip(transfers) {
        let ranks = RankSet::of(group.ranks.iter().copied()).to_string();
        let source = match group.source {
            Source::Trace => "trace",
            Source::Layout => "layout",
            Source::Timing => "timing",
        };
        rows.push([
            text(&group.name),
            count(group.size),
            text(&ranks),
            text(source),
            text(&group.axes),
            Integer(transfers),
        ])?;
    }
    Ok(())
}

/// The model keeps no ids, so that it stays small. They are read here.
fn transfers(run: &Run, rows: &mut Rows) -> Result<()> {
    let model = run.model_with_warning()?;
    let shortest = model.transfers.iter().map(|each| model.shortest(each).1);
    let shortest: Vec<f64> = shortest.collect();
    let read = |partition: &Arc<Partition>| {
        let timeline = Timeline::read(partition, &run.settings, Depth::Communication)?;
        let other = OtherWork::read(partition, timeline.origin)?;
        let stacks = if timeline.devices.iter().all(|gpu| gpu.kernels.is_empty()) {
            Stacks::default()
        } else {
            Stacks::read(partition)?
        };
        Ok((other, timeline, stacks))
    };
    let mut gpus = (0..).zip(&model.gpus);
    parallel::pipeline(
        run.context.threads,
        &run.partitions,
        read,
        |_, (other, timeline, stacks)| {
            for (device, (number, gpu)) in timeline.devices.iter().zip(&mut gpus) {
                for (position, part) in (0..).zip(&gpu.parts) {
                    let member = Member {
                        gpu: number,
                        part: position,
                    };
                    let kernel = device.kernels.get(part.kernel as usize);
                    let stack_id = kernel.and_then(|kernel| stacks.of(kernel.event));
                    let index = other.absolute_index(device);
                    let mut row = vec![count(gpu.process), integer(index), integer(stack_id)];
                    row.extend(times(gpu, part));
                    describe_transfer(&model, member, &shortest, &mut row);
                    rows.push(row)?;
                }
            }
            Ok(())
        },
    )
}

fn describe_transfer<'m>(
    model: &'m Model,
    member: Member,
    shortest: &[f64],
    row: &mut Vec<Cell<'m>>,
) {
    let part = model.part(member);
    let label = model.label(member);
    let operation = model.operation(member);
    let transfer = part.transfer.map(|id| (id, &model.transfers[id as usize]));
    let group = transfer.map(|(_, each)| each.communicator).or(label.group);
    let pair = transfer.and_then(|(_, transfer)| transfer.pair);
    let other = pair.and_then(|pair| {
        pair.into_iter()
            .find(|rank| *rank != model.gpu(member).rank)
    });
    row.extend([
        operation.name().map_or(Null, text),
        integer(label.bytes),
        group.map_or(Null, |group| text(&model.communicators[group].name)),
        integer(label.peer.or(other)),
    ]);
    let Some((id, transfer)) = transfer else {
        return;
    };
    let is_complete = model.is_complete(transfer);
    row.extend([
        Integer(id.into()),
        count(transfer.members.len()),
        Integer(is_complete.into()),
    ]);
    if is_complete && model.shows_waits(transfer) {
        let length = shortest[id as usize];
        let factor = operation
            .bus_factor(model.size(transfer))
            .filter(|_| length > 0.0);
        let moved = label
            .bytes
            .zip(factor)
            .map(|(bytes, factor)| bytes as f64 * factor);
        row.extend([
            rounded(part.time.length() - length),
            rounded(length),
            moved.map_or(Null, |bytes| Real(bytes / length)),
        ]);
    }
}

/// A row for each GPU with a matched transfer.
fn waits(run: &Run, rows: &mut Rows) -> Result<()> {
    let model = run.model_with_warning()?;
    if !model.transfers.iter().any(|each| model.shows_waits(each)) {
        return Ok(());
    }
    let comparison = run.comparison()?;
    let all = comparison.waits.iter().enumerate();
    for (gpu, waits) in all.filter(|(_, waits)| waits.transfers > 0) {
        let matched = [
            count(model.gpus[gpu].process),
            Integer(waits.transfers),
            rounded(waits.transfer_time),
        ];
        let judged = [
            Integer(waits.judged),
            Integer(waits.arrived_last),
            rounded(waits.caused),
            rounded(waits.waited),
            integer(comparison.is_slow(gpu).map(i64::from)),
        ];
        rows.push(
            matched
                .into_iter()
                .chain(judged.into_iter().filter(|_| waits.judged > 0)),
        )?;
    }
    Ok(())
}

fn clock_quality(run: &Run, rows: &mut Rows) -> Result<()> {
    let mut hosts = BTreeSet::new();
    for partition in run
        .partitions
        .iter()
        .filter(|each| hosts.insert(each.host()))
    {
        let hostname = Cell::text(&partition.record.hostname);
        let Some(clock) = &partition.record.clock else {
            rows.push([hostname, text("none"), Integer(0)])?;
            continue;
        };
        rows.push([
            hostname,
            text(&clock.method),
            Integer(clock.anchors as i64),
            clock.residual_ns.map_or(Null, Real),
            clock.uncertainty_ns.map_or(Null, Real),
            clock
                .uncertainty_ns
                .map_or(Null, |_| count(clock.via.len())),
            text(&clock.via.join(",")),
        ])?;
    }
    Ok(())
}

fn critical_path(run: &Run, rows: &mut Rows) -> Result<()> {
    let model = run.model_with_warning()?;
    for stretch in diagnosis::critical_path(run)? {
        let gpu = &model.gpus[stretch.gpu];
        rows.push([
            count(gpu.process),
            integer(stretch.step),
            Integer(gpu.absolute(stretch.time.start)),
            Integer(gpu.absolute(stretch.time.end)),
            text(stretch.kind.name()),
            text(&stretch.name),
            count(rows.count),
        ])?;
    }
    Ok(())
}
