//! What a trace says about a communication kernel: its operation, group, peer, size and number.
//!
//! PyTorch puts that on the kernel, or only on the operator around its launch. Other tools name at
//! most the operation, by a call or a range around the launch. A batch of sends and receives is one
//! kernel, whose parts are the labelled operators before it that launched nothing.

use serde_json::{Map, Value};

use super::host::{Host, Scope};
use super::kernels::{Device, Kernel};
use super::launches::Launch;
use super::process::Timeline;
use crate::cells::{ColumnRequest, FastMap, Kind};
use crate::error::Result;
use crate::job::operation::Operation;
use crate::partition::Partition;
use crate::source::RANK_IN_TRACE;

/// How many of the scopes before a launch are tried. They nest only a few deep.
const MAX_SCOPE_DEPTH: usize = 6;
/// In bytes, by how the name of a PyTorch type starts. A name comes before its own beginnings.
#[rustfmt::skip]
const TYPE_SIZES: [(&str, i64); 15] = [
    ("ComplexDouble", 16), ("ComplexFloat", 8), ("Double", 8), ("Long", 8), ("UInt64", 8),
    ("Float8", 1), ("Float4", 1), ("Float", 4), ("Int", 4), ("BFloat16", 2), ("Half", 2),
    ("Short", 2), ("Byte", 1), ("Char", 1), ("Bool", 1),
];

/// A communicator, as one process's trace describes it.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// In the group's own order. Empty if the trace does not list them.
    pub ranks: Vec<i64>,
    pub size: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Label {
    pub stream: i64,
    pub operation: Operation,
    /// A position among the process's groups, and later among the model's communicators.
    pub group: Option<usize>,
    /// The rank at the other end of a send or a receive.
    pub peer: Option<i64>,
    pub bytes: Option<i64>,
}

/// A label, with the transfer's number in its group.
pub type Numbered = (Label, Option<i64>);

type Fields = Map<String, Value>;

pub struct Labeller<'t> {
    pub groups: Vec<Group>,
    timeline: &'t Timeline,
    /// By the operator's event.
    arguments: FastMap<i64, Fields>,
}

impl<'t> Labeller<'t> {
    pub fn new(partition: &Partition, timeline: &'t Timeline) -> Result<Self> {
        let host = &timeline.host;
        let mut kernels = timeline.devices.iter().flat_map(|gpu| &gpu.kernels);
        let lacks_labels = kernels.any(|kernel| {
            let labels = host.labels.get(&kernel.event);
            labels.is_none_or(|labels| labels.contains("\"coalesced\""))
        });
        let mut arguments = FastMap::default();
        if lacks_labels {
            arguments = operator_arguments(partition, host)?;
        }
        Ok(Self {
            groups: stated_groups(partition)?,
            timeline,
            arguments,
        })
    }

    /// For each of the device's kernels, a label for each transfer that it takes part in.
    pub fn label(&mut self, device: &Device, mut add: impl FnMut(usize, Numbered)) {
        let timeline = self.timeline;
        let scopes = &timeline.host.scopes;
        let launches = device
            .kernels
            .iter()
            .filter_map(|kernel| timeline.launch(kernel));
        let mut launches: Vec<Launch> = launches.filter(|_| !scopes.is_empty()).collect();
        launches.sort_by(|a, b| a.call.start.total_cmp(&b.call.start));
        for (position, kernel) in device.kernels.iter().enumerate() {
            let (label, number) = self.own_label(kernel);
            let mut parts = Vec::new();
            if let Some(launch) = timeline.launch(kernel)
                && label.operation.may_be_point_to_point()
                && label.peer.is_none()
            {
                let earlier =
                    launches.partition_point(|other| other.call.start < launch.call.start);
                let since = launches[..earlier].last().map(|last| last.call.start);
                parts = self.batched(launch, since.unwrap_or(f64::MIN));
            }
            if parts.is_empty() {
                add(position, (label, number));
            }
            for part in parts {
                let stream = kernel.stream;
                add(position, (Label { stream, ..part }, None));
            }
        }
    }

    fn own_label(&mut self, kernel: &Kernel) -> Numbered {
        let timeline = self.timeline;
        let launch = timeline.launch(kernel);
        let around = scopes_before(&timeline.host, launch)
            .take(MAX_SCOPE_DEPTH)
            .filter(|scope| launch.is_some_and(|at| scope.time.end >= at.call.start));
        let around: Vec<&Scope> = around.collect();
        let on_kernel = timeline.host.labels.get(&kernel.event);
        let on_kernel = on_kernel.and_then(|labels| serde_json::from_str(labels).ok());
        let on_operator = || {
            let mut found = around
                .iter()
                .filter_map(|scope| self.arguments.get(&scope.event));
            found.next().cloned()
        };
        let fields: Fields = on_kernel.or_else(on_operator).unwrap_or_default();
        let mut label = self.label_of(&fields);
        label.stream = kernel.stream;
        if label.operation == Operation::Unknown {
            // The outermost, since an all-to-all is made of sends.
            let by_scope = around.iter().rev().find_map(|scope| scope.operation);
            let by_name = timeline.names[kernel.name as usize].operation;
            label.operation = by_scope.or(by_name).unwrap_or_default();
        }
        let is_numbered = !label.operation.may_be_point_to_point();
        (label, integer(&fields, "Seq").filter(|_| is_numbered))
    }

    /// The sends and receives that were recorded between two launches.
    fn batched(&mut self, launch: Launch, since: f64) -> Vec<Label> {
        let timeline = self.timeline;
        let between = scopes_before(&timeline.host, Some(launch));
        let mut parts = Vec::new();
        for scope in between.take_while(|scope| scope.time.start > since) {
            if let Some(fields) = self.arguments.get(&scope.event).cloned() {
                parts.push(self.label_of(&fields));
            }
        }
        parts.retain(|part| part.peer.is_some());
        parts.reverse();
        parts
    }

    fn label_of(&mut self, fields: &Fields) -> Label {
        let text = |key: &str| fields.get(key).and_then(Value::as_str);
        let operation = Operation::named_in(text("Collective name").unwrap_or(""));
        let group = self.group_of(fields);
        let peer_in_group = || {
            let position = usize::try_from(integer(fields, "Rank")?).ok()?;
            self.groups[group?].ranks.get(position).copied()
        };
        let peer = match operation {
            Operation::Send => integer(fields, "Dst Rank").or_else(peer_in_group),
            Operation::Receive => integer(fields, "Src Rank").or_else(peer_in_group),
            _ => None,
        };
        let elements = integer(fields, "In msg nelems").max(integer(fields, "Out msg nelems"));
        let bytes = || {
            let name = text("dtype")?;
            let (_, size) = TYPE_SIZES
                .iter()
                .find(|(known, _)| name.starts_with(known))?;
            elements?.checked_mul(*size)
        };
        Label {
            stream: 0,
            operation,
            group,
            peer: peer.filter(|peer| *peer >= 0),
            bytes: bytes(),
        }
    }

    fn group_of(&mut self, fields: &Fields) -> Option<usize> {
        let name = group_name(fields.get("Process Group Name")?)?;
        if let Some(known) = self.groups.iter().position(|group| group.name == name) {
            return Some(known);
        }
        // A list that PyTorch cut short is no JSON.
        let listed = fields
            .get("Process Group Ranks")
            .and_then(|ranks| match ranks {
                Value::String(text) => serde_json::from_str(text).ok(),
                list => serde_json::from_value(list.clone()).ok(),
            });
        self.groups.push(Group {
            name,
            ranks: listed.unwrap_or_default(),
            size: integer(fields, "Group size").and_then(|size| size.try_into().ok()),
        });
        Some(self.groups.len() - 1)
    }
}

/// Those of the launch's thread that began before it, the latest first.
fn scopes_before(host: &Host, launch: Option<Launch>) -> impl Iterator<Item = &Scope> {
    let before = launch.map_or(0, |launch| {
        let place = (launch.thread, launch.call.start);
        let scopes = &host.scopes;
        scopes.partition_point(|scope| (scope.thread, scope.time.start) <= place)
    });
    let thread = launch.map(|launch| launch.thread);
    let scopes = host.scopes[..before].iter().rev();
    scopes.take_while(move |scope| Some(scope.thread) == thread)
}

fn integer(fields: &Fields, key: &str) -> Option<i64> {
    let value = fields.get(key)?;
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn group_name(value: &Value) -> Option<String> {
    let number = || value.as_i64().map(|number| number.to_string());
    let name = value.as_str().map(str::to_owned).or_else(number)?;
    (!name.is_empty()).then_some(name)
}

/// Of the operators that name a collective.
fn operator_arguments(partition: &Partition, host: &Host) -> Result<FastMap<i64, Fields>> {
    let operators = host.scopes.iter().filter(|scope| scope.operation.is_none());
    let mut arguments: FastMap<i64, Fields> = operators
        .map(|scope| (scope.event, Fields::new()))
        .collect();
    if arguments.is_empty() {
        return Ok(arguments);
    }
    let columns = [
        ColumnRequest::new("event_id", Kind::Integer),
        ColumnRequest::new("name", Kind::Text),
        ColumnRequest::new("value", Kind::Text),
    ];
    partition.each_row("rocpd_arg", &columns, |row| {
        if let Some(fields) = row[0].integer().and_then(|id| arguments.get_mut(&id)) {
            fields.insert(row[1].to_string(), row[2].to_string().into());
        }
        Ok(())
    })?;
    arguments.retain(|_, fields| fields.contains_key("Collective name"));
    Ok(arguments)
}

/// From the head of a PyTorch trace.
fn stated_groups(partition: &Partition) -> Result<Vec<Group>> {
    let Some(world_size) = partition.facts.stated_world_size else {
        return Ok(Vec::new());
    };
    let processes = partition
        .stored
        .values("rocpd_info_process", &["extdata"])?;
    let extdata = processes.first().and_then(|row| row[0].as_str());
    let mut extdata: Value = serde_json::from_str(extdata.unwrap_or("")).unwrap_or_default();
    let listed = extdata.pointer_mut(&format!("/{RANK_IN_TRACE}/pg_config"));
    let mut groups = Vec::new();
    for group in listed.and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(name) = group_name(&group["pg_name"]) else {
            continue;
        };
        let size = group["pg_size"].as_i64();
        let mut ranks: Vec<i64> = serde_json::from_value(group["ranks"].take()).unwrap_or_default();
        // The group of all ranks may list none.
        if ranks.is_empty() && size == Some(world_size) && world_size <= 1 << 20 {
            ranks.extend(0..world_size);
        }
        groups.push(Group {
            name,
            ranks,
            size: size.and_then(|size| size.try_into().ok()),
        });
    }
    Ok(groups)
}
