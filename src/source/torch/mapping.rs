//! Says what each of Kineto's events is, in the layouts from 2020 on.
//!
//! Categories and keys were renamed one by one, so any mix of old and new names is taken.

use std::borrow::Cow;
use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::fields::Fields;
use super::json::{Raw, unescape};
use crate::source::trace::{Activity, Argument, Batch, Direction, Event, Geometry, Work, WorkKind};

/// TraceLens adds this many to the pids of each further rank that it merges.
const MERGED_PIDS: i64 = 100_000_000;
/// A message names no more kinds of dropped events, whatever a file holds.
const MAX_DROPPED_KINDS: usize = 32;
const CORRELATION: &[u8] = b"correlation";
const EXTERNAL_ID: &[u8] = b"External id";
const OLD_EXTERNAL_ID: &[u8] = b"external id";
const NO_STREAM: [i64; 2] = [-1, u32::MAX as i64];
#[rustfmt::skip]
const COLLECTIVE_LABELS: [&str; 17] = [
    "Collective name", "In msg nelems", "Out msg nelems", "In split size", "Out split size",
    "dtype", "Group size", "Process Group Name", "Process Group Description",
    "Process Group Ranks", "Global rank start", "Global rank stride", "Rank", "Src Rank",
    "Dst Rank", "Seq", "Comms Id",
];

/// What events say about their process.
#[derive(Default)]
pub struct Notes {
    /// That of the first event on the host.
    pub pid: Option<i64>,
    /// By pid and tid; a process's own has no tid.
    pub names: BTreeMap<(i64, Option<i64>), String>,
}

impl Notes {
    pub fn append(&mut self, later: Self) {
        self.pid = self.pid.or(later.pid);
        for (key, name) in later.names {
            self.names.entry(key).or_insert(name);
        }
    }
}

/// How many events of each kind were left out.
#[derive(Default)]
pub struct Dropped(pub BTreeMap<String, u64>);

impl Dropped {
    pub fn add(&mut self, mut kind: String, count: u64) {
        if self.0.len() >= MAX_DROPPED_KINDS && !self.0.contains_key(&kind) {
            "of other kinds".clone_into(&mut kind);
        }
        *self.0.entry(kind).or_default() += count;
    }
}

/// What some consecutive events give.
#[derive(Default)]
pub struct Mapped {
    /// By the rank that a merged file gives them. All other files have only 0.
    pub ranks: BTreeMap<i64, (Batch, Notes)>,
    pub dropped: Dropped,
}

impl Mapped {
    pub fn add(&mut self, fields: &Fields<'_>) {
        let phase = fields.phase.contents();
        let category = fields.category.contents();
        let activity = match (phase, category) {
            // Flows repeat the correlation, and the rest is about the profiler itself.
            (b"s" | b"t" | b"f", _) | (b"X", b"Trace" | b"overhead") | (b"i" | b"I", b"") => return,
            (b"M", _) => return self.add_name(fields),
            (b"i" | b"I", _) => Some(instant(fields)),
            (b"X", _) => span(fields),
            _ => None,
        };
        let Some(activity) = activity else {
            let short = |raw: Raw<'_>| raw.text().chars().take(40).collect::<String>();
            let kind = format!(
                "of phase {:?} and category {:?}",
                short(fields.phase),
                short(fields.category)
            );
            return self.dropped.add(kind, 1);
        };
        let duration = if phase == b"X" {
            fields.dur.nanoseconds()
        } else {
            Some(0)
        };
        let times = fields.ts.nanoseconds().zip(duration);
        match times.and_then(|(start, duration)| Some((start, start.checked_add(duration)?))) {
            Some((start, end)) => self.add_event(fields, activity, start, end),
            None => self.dropped.add("without a valid time".to_owned(), 1),
        }
    }

    fn add_event(&mut self, fields: &Fields<'_>, activity: Activity, start: i64, end: i64) {
        let kind = match activity {
            Activity::Device(work) => Some(work.kind),
            _ => None,
        };
        let mut name = fields.name.text();
        let mut correlation = 0;
        let mut external_id = 0;
        for &(key, value) in &fields.args {
            match key {
                CORRELATION => correlation = value.integer().unwrap_or(0),
                EXTERNAL_ID | OLD_EXTERNAL_ID => external_id = value.integer().unwrap_or(0),
                _ => {}
            }
        }
        let mut description = None;
        if let Some(WorkKind::Copy(direction)) = kind {
            description = Some(Argument {
                name: "description".into(),
                kind: "string",
                value: std::mem::replace(&mut name, Cow::Borrowed(direction.name())),
            });
        }
        let labels = (kind == Some(WorkKind::Kernel))
            .then(|| collective_labels(fields))
            .flatten();

        let rank = merged_rank(fields);
        let (batch, notes) = self.ranks.entry(rank).or_default();
        let is_on_host = matches!(kind, None | Some(WorkKind::Allocation | WorkKind::Free));
        if is_on_host && notes.pid.is_none() {
            notes.pid = fields.pid.integer().map(|pid| pid - rank * MERGED_PIDS);
        }
        let event = Event {
            name: &name,
            start,
            end,
            thread: is_on_host.then(|| thread_id(fields.tid)),
            correlation,
            external_id,
            activity,
            extdata: labels.as_deref(),
        };
        let others = fields.args.iter().filter(|(key, _)| !has_column(kind, key));
        let arguments = others.map(|(key, value)| Argument {
            name: unescape(key),
            kind: value.kind(),
            value: value.text(),
        });
        batch.push(&event, arguments.chain(description));
    }

    fn add_name(&mut self, fields: &Fields<'_>) {
        let thread = match fields.name.contents() {
            b"process_name" => None,
            b"thread_name" => Some(thread_id(fields.tid)),
            _ => return,
        };
        if let Some(pid) = fields.pid.integer() {
            let (_, notes) = self.ranks.entry(0).or_default();
            let name = || fields.arg("name").text().trim().to_owned();
            notes.names.entry((pid, thread)).or_insert_with(name);
        }
    }
}

/// `None` for an unknown category.
fn span(fields: &Fields<'_>) -> Option<Activity> {
    let on_gpu = |kind| Some(Activity::Device(gpu_work(kind, fields)));
    match fields.category.contents() {
        b"cpu_op" | b"Operator" if fields.name.contents().starts_with(b"ProfilerStep#") => {
            Some(Activity::Range)
        }
        b"cpu_op" | b"Operator" => Some(Activity::Operator),
        b"user_annotation" => Some(Activity::Range),
        b"python_function" => Some(Activity::PythonFunction),
        b"cuda_runtime" | b"cuda_driver" | b"Runtime" => Some(Activity::Call(geometry(fields))),
        b"kernel" | b"Kernel" => on_gpu(WorkKind::Kernel),
        b"gpu_memcpy" | b"Memcpy" => on_gpu(WorkKind::Copy(direction(fields.name.contents()))),
        b"gpu_memset" | b"Memset" => on_gpu(WorkKind::Fill),
        b"cuda_sync" => on_gpu(WorkKind::Wait),
        b"gpu_user_annotation" => on_gpu(WorkKind::Annotation),
        // The profiler before Kineto gave no categories.
        b"" if fields.pid.contents() == b"CPU functions" => Some(Activity::Operator),
        _ => None,
    }
}

fn instant(fields: &Fields<'_>) -> Activity {
    let bytes = fields.arg("Bytes").integer();
    let Some(bytes) = bytes.filter(|_| fields.name.contents() == b"[memory]") else {
        return Activity::Instant;
    };
    let is_on_host = fields.arg("Device Type").integer() == Some(0);
    Activity::Device(Work {
        kind: if bytes < 0 {
            WorkKind::Free
        } else {
            WorkKind::Allocation
        },
        device: fields.arg("Device Id").integer().filter(|_| !is_on_host),
        stream: None,
        geometry: Geometry {
            bytes: Some(bytes.abs()),
            ..Geometry::default()
        },
        target: fields.arg("Addr").integer(),
    })
}

/// An annotation has no arguments for its device and stream, but lies on their lane.
fn gpu_work(kind: WorkKind, fields: &Fields<'_>) -> Work {
    let lane = || Some(fields.pid.integer()? - merged_rank(fields) * MERGED_PIDS);
    let device = fields
        .arg("device")
        .integer()
        .or_else(|| fields.arg("inDevice").integer());
    let stream = fields
        .arg("stream")
        .integer()
        .or_else(|| fields.tid.integer());
    Work {
        kind,
        device: device.or_else(lane),
        stream: stream.filter(|stream| !NO_STREAM.contains(stream)),
        geometry: geometry(fields),
        target: fields.arg("toDevice").integer(),
    }
}

fn geometry(fields: &Fields<'_>) -> Geometry {
    let mut geometry = Geometry::default();
    for &(key, value) in &fields.args {
        match key {
            b"grid" => geometry.grid = value.triple().unwrap_or_default(),
            b"block" => geometry.block = value.triple().unwrap_or_default(),
            b"shared memory" | b"bytes" | b"size" => geometry.bytes = value.integer(),
            _ => {}
        }
    }
    geometry
}

/// `kind` is `None` for an event on the host.
#[inline]
fn has_column(kind: Option<WorkKind>, key: &[u8]) -> bool {
    if matches!(key, CORRELATION | EXTERNAL_ID | OLD_EXTERNAL_ID) {
        return true;
    }
    let Some(kind) = kind else {
        return false;
    };
    match kind {
        WorkKind::Kernel => matches!(
            key,
            b"device" | b"stream" | b"grid" | b"block" | b"shared memory"
        ),
        WorkKind::Copy(_) => matches!(key, b"device" | b"stream" | b"bytes"),
        WorkKind::Allocation | WorkKind::Free => matches!(key, b"Addr" | b"Bytes"),
        _ => matches!(key, b"device" | b"stream"),
    }
}

/// From a name such as `Memcpy HtoD (Pinned -> Device)`. `A` is an array, and `P` a peer.
fn direction(name: &[u8]) -> Direction {
    match name.strip_prefix(b"Memcpy ") {
        Some([b'H', b't', b'o', b'H', ..]) => Direction::OnHost,
        Some([b'H', b't', b'o', ..]) => Direction::ToDevice,
        Some([_, b't', b'o', b'H', ..]) => Direction::ToHost,
        Some([_, b't', b'o', ..]) => Direction::OnDevices,
        _ => Direction::Unknown,
    }
}

/// A thread may go by a name, which then stands for a number.
fn thread_id(tid: Raw<'_>) -> i64 {
    tid.integer()
        .unwrap_or_else(|| i64::from(xxh3_64(tid.contents()) as u32))
}

/// 0 unless the event has both marks of TraceLens: a `rank`, and a pid that is shifted by it.
fn merged_rank(fields: &Fields<'_>) -> i64 {
    let shift = fields.pid.integer().map(|pid| pid / MERGED_PIDS);
    shift
        .filter(|shift| *shift > 0 && fields.arg("rank").integer() == Some(*shift))
        .unwrap_or(0)
}

fn collective_labels(fields: &Fields<'_>) -> Option<String> {
    if fields.arg("Collective name").is_missing() {
        return None;
    }
    let mut labels = serde_json::Map::new();
    for name in COLLECTIVE_LABELS {
        let raw = fields.arg(name);
        if !raw.is_missing() {
            let value = serde_json::from_slice(raw.0).unwrap_or_else(|_| raw.text().into());
            labels.insert(name.to_owned(), value);
        }
    }
    Some(serde_json::Value::from(labels).to_string())
}
