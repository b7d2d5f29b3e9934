//! A Perfetto trace with one process for each rank.
//!
//! Events arrive in order and leave as packets at once, so memory does not grow with the trace.
//! `tracks` and `gauges` decide where an event is drawn, `packets` encodes it, and `parts` writes.
//! What joins the ranks, `transfers` and `path_track`, is worked out from the whole run beforehand.

mod events;
mod gauges;
mod launch_order;
mod packets;
mod parts;
mod path_track;
mod proto;
mod tracks;
mod transfers;

use std::mem;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::events::AnnotationValue;
use self::gauges::Gauges;
use self::launch_order::LaunchOrder;
use self::packets::{Packets, Slice};
use self::parts::Parts;
use self::tracks::{ProcessTracks, SystemIds, Timeline};
use self::transfers::KernelTransfers;
use super::bundle::Bundle;
use super::event::{Event, EventKind, Name, Names, TraceWriter};
use super::process::Process;
use super::settings::Settings;
use super::stream::write_events;
use crate::cells::FastMap;
use crate::diagnosis::{Stretch, critical_path};
use crate::error::{ErrorKind, Result};
use crate::job::Model;
use crate::job::anomalies::AnomalyKind;
use crate::query::Setup;
use crate::run::Run;
use crate::runtime::release_freed_memory;

/// Seeds the ids of transfers' flows. Those of launches have a track's uuid, which is never 0.
const TRANSFER_SEED: u64 = 0;

pub fn write(run: &Run, setup: &Setup, settings: &Settings, bundle: &mut Bundle<'_>) -> Result<()> {
    let mut packets = Packets::default();
    let model = unless_refused(
        run.model_with_warning(),
        "no flows between ranks and no critical path",
        run,
    )?;
    // The path of a lone GPU would only repeat its kernels.
    let path = if model.gpus.len() < 2 {
        Vec::new()
    } else {
        unless_refused(critical_path(run), "no critical path", run)?
    };
    let mut writer = Writer {
        run,
        path,
        model,
        begun: 0,
        settings,
        parts: Parts::begin(bundle, settings.split_bytes, &mut packets)?,
        packets,
        ids: SystemIds::default(),
        current: None,
        coarse_categories: FastMap::default(),
        early_kernels: 0,
    };
    let left_out: &[EventKind] = if settings.annotates_arguments {
        &[]
    } else {
        &[EventKind::Argument]
    };
    write_events(run, setup, settings.agent_index, left_out, &mut writer)?;
    writer.end_process();
    if writer.early_kernels > 0 {
        let kind = AnomalyKind::StartBeforeLaunch;
        let kernels = kind.counted(writer.early_kernels);
        run.context.warn(format!(
            "{kernels} ({}): the flow arrows run backwards",
            kind.name()
        ));
    }
    writer.parts.finish(&mut writer.packets, &run.context)
}

/// A run that cannot be analysed still converts, with a warning of what the trace is `lacking`.
fn unless_refused<T: Default>(result: Result<T>, lacking: &str, run: &Run) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::Refused => {
            run.context
                .warn(format!("the trace has {lacking}: {error}"));
            Ok(T::default())
        }
        other => other,
    }
}

/// The names of the annotations that any slice may have.
struct Labels {
    kind: Name,
    corr_id: Name,
    ancestor_id: Name,
    tid: Name,
    agent: Name,
    queue: Name,
    stream_id: Name,
    dst_agent: Name,
}

impl Labels {
    fn intern(names: &mut Names) -> Self {
        Self {
            kind: names.intern("kind"),
            corr_id: names.intern("corr_id"),
            ancestor_id: names.intern("ancestor_id"),
            tid: names.intern("tid"),
            agent: names.intern("agent"),
            queue: names.intern("queue"),
            stream_id: names.intern("stream_id"),
            dst_agent: names.intern("dst_agent"),
        }
    }
}

/// The process whose events are being written.
struct OpenProcess {
    transfers: KernelTransfers,
    tracks: ProcessTracks,
    gauges: Gauges,
    labels: Labels,
    /// By absolute index.
    agent_names: FastMap<i64, Name>,
    launch_order: LaunchOrder,
}

impl OpenProcess {
    fn annotate(&mut self, event: &Event<'_>, names: &mut Names, packets: &mut Packets) {
        let labels = &self.labels;
        packets.annotate_with_name(labels.kind, event.category);
        if let Some(index) = event.agent {
            let name = *self.agent_names.entry(index).or_insert_with(|| {
                let agent = self.tracks.process.agent(event.agent);
                names.intern(format!("{}-{}", agent.prefix, agent.index))
            });
            let label = match event.kind {
                EventKind::Copy => labels.dst_agent,
                _ => labels.agent,
            };
            packets.annotate_with_name(label, name);
        }
        let mut annotate = |label: Name, number: Option<i64>| {
            if let Some(number) = number {
                packets.annotate(label, AnnotationValue::Int(number));
            }
        };
        annotate(labels.corr_id, event.stack_id);
        annotate(
            labels.ancestor_id,
            event.parent_stack_id.filter(|id| *id != 0),
        );
        // A call's thread is plain from its track.
        annotate(labels.tid, event.agent.and(event.tid));
        annotate(labels.queue, event.queue);
        annotate(labels.stream_id, event.stream);
        for (label, detail) in event.detail_names.iter().zip(event.details) {
            annotate(*label, *detail);
        }
    }

    fn join_flows(&mut self, event: &Event<'_>, packets: &mut Packets) {
        // Stack ids repeat in each process, while flows are matched over the whole trace.
        if let Some(stack_id) = event.stack_id.filter(|_| event.is_linked) {
            packets.join_flow(xxh3_64_with_seed(&stack_id.to_le_bytes(), self.tracks.uuid));
        }
        for transfer in self.transfers.take(event).into_iter().flatten() {
            packets.join_flow(xxh3_64_with_seed(&transfer.to_le_bytes(), TRANSFER_SEED));
        }
    }
}

struct Writer<'w, 'b> {
    run: &'w Run,
    model: Arc<Model>,
    /// Until it is written.
    path: Vec<Stretch>,
    /// How many processes have begun.
    begun: usize,
    settings: &'w Settings,
    parts: Parts<'w, 'b>,
    packets: Packets,
    ids: SystemIds,
    current: Option<OpenProcess>,
    /// By an event's kind and its own category.
    coarse_categories: FastMap<(EventKind, Name), Name>,
    early_kernels: u64,
}

impl Writer<'_, '_> {
    fn end_process(&mut self) {
        if let Some(current) = self.current.take() {
            current.gauges.finish(&mut self.packets);
        }
    }

    fn write_slice(&mut self, event: &Event<'_>, names: &mut Names) {
        let Some(current) = &mut self.current else {
            return;
        };
        self.early_kernels += current.launch_order.add(event);
        current.annotate(event, names, &mut self.packets);
        current.join_flows(event, &mut self.packets);
        let known = self.coarse_categories.entry((event.kind, event.category));
        let category = *known.or_insert_with(|| {
            names.intern(event.kind.coarse_category(names.text(event.category)))
        });
        let timeline = Timeline::of(event, self.settings.groups_by_queue);
        let slice = Slice {
            track: current
                .tracks
                .place(timeline, event, &mut self.ids, &mut self.packets),
            start: event.start,
            end: (event.kind != EventKind::Instant).then_some(event.end),
            name: event.name,
            category,
        };
        self.packets.slice(&slice, names);
    }
}

impl TraceWriter for Writer<'_, '_> {
    fn begin(&mut self, names: &mut Names) -> Result<()> {
        let path = mem::take(&mut self.path);
        path_track::write(path, &self.model, names, &mut self.packets, &mut self.parts)?;
        release_freed_memory();
        Ok(())
    }

    fn begin_process(&mut self, process: Process, names: &mut Names) -> Result<()> {
        self.end_process();
        let position = self.begun;
        self.begun += 1;
        self.current = Some(OpenProcess {
            transfers: KernelTransfers::of_process(position, self.run, &self.model)?,
            gauges: Gauges::new(process.clone()),
            tracks: ProcessTracks::begin(process, &mut self.ids, &mut self.packets),
            labels: Labels::intern(names),
            agent_names: FastMap::default(),
            launch_order: LaunchOrder::default(),
        });
        Ok(())
    }

    fn write_event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()> {
        self.parts.make_room(&mut self.packets)?;
        if let Some(current) = &mut self.current {
            current.gauges.add(event, names, &mut self.packets);
        }
        match event.kind {
            EventKind::Argument => {
                let text = String::from_utf8_lossy(event.text);
                self.packets
                    .annotate(event.name, AnnotationValue::String(&text));
            }
            EventKind::Counter => {
                if self.settings.annotates_counters
                    && let Some(value) = event.value()
                {
                    self.packets
                        .annotate(event.name, AnnotationValue::Double(value));
                }
            }
            EventKind::Allocation | EventKind::Reading => {}
            _ => self.write_slice(event, names),
        }
        Ok(())
    }
}
