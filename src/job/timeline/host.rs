//! Reads the host's side of a process, in one pass over its events and one over its regions.
//!
//! Any call may have launched a kernel. Beyond that, a region matters only by its name, or a marker
//! by its message.

use super::launches::Launches;
use crate::cells::{Cell, ColumnCells, ColumnRequest, FastMap, IdSet, Kind};
use crate::error::Result;
use crate::job::interval::Interval;
use crate::job::operation::Operation;
use crate::job::settings::StepNames;
use crate::partition::{Partition, is_marker_category, marker_message};
use crate::source::WHOLE;
use crate::time::Span;

/// Early rocprofiler-systems repeats each kernel as a region of this category, which is no call.
const KERNEL_CATEGORY: &str = "rocm_kernel_dispatch";
/// The operator that PyTorch records around each launch of a collective.
const LABELLING_OPERATOR: &str = "record_param_comms";

#[derive(Clone, Copy)]
pub struct Step {
    /// The one in its name, or else its place in the process, from 1.
    pub number: i64,
    pub is_numbered: bool,
    pub span: Span,
}

/// A region that says what the launches within it do.
pub struct Scope {
    pub thread: i64,
    pub time: Interval,
    pub event: i64,
    /// `None` where its arguments tell that, and more.
    pub operation: Option<Operation>,
}

#[derive(Clone, Copy)]
enum Role {
    Step(Option<i64>),
    /// A call that returns only when some work on the GPU is done.
    Wait,
    Scope(Option<Operation>),
}

impl Role {
    fn of(name: &str, steps: &StepNames) -> Option<Self> {
        if steps.matches(name) {
            return Some(Self::Step(steps.number(name)));
        }
        if name == LABELLING_OPERATOR {
            return Some(Self::Scope(None));
        }
        if name.starts_with("nccl") && !name.contains("Kernel") {
            let operation = Operation::named_in(name);
            return (operation != Operation::Unknown).then_some(Self::Scope(Some(operation)));
        }
        let is_runtime = name.starts_with("hip") || name.starts_with("cu");
        let is_blocking_copy = name.contains("Memcpy") && !name.contains("Async");
        (is_runtime && (name.contains("Synchronize") || is_blocking_copy)).then_some(Self::Wait)
    }
}

/// The ids of the strings that matter here.
#[derive(Default)]
pub struct Strings {
    roles: FastMap<i64, Role>,
    pub marker_categories: Vec<i64>,
    pub kernel_category: Option<i64>,
}

impl Strings {
    pub fn read(partition: &Partition, steps: &StepNames) -> Result<Self> {
        let columns = [
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("string", Kind::Text),
        ];
        let mut strings = Self::default();
        partition.each_row("rocpd_string", &columns, |row| {
            let (Some(id), Some(text)) = (row[0].integer(), row[1].as_str()) else {
                return Ok(());
            };
            if is_marker_category(text) {
                strings.marker_categories.push(id);
            } else if text == KERNEL_CATEGORY {
                strings.kernel_category = Some(id);
            } else if let Some(role) = Role::of(text, steps) {
                strings.roles.insert(id, role);
            }
            Ok(())
        })?;
        Ok(strings)
    }

    pub fn names_a_step(&self, id: i64) -> bool {
        matches!(self.roles.get(&id), Some(Role::Step(_)))
    }

    pub fn name_scopes(&self) -> bool {
        let mut roles = self.roles.values();
        roles.any(|role| matches!(role, Role::Scope(_)))
    }
}

#[derive(Default)]
pub struct Host {
    /// In order, and without overlaps.
    pub steps: Vec<Step>,
    /// Each with its thread.
    pub waits: Vec<(i64, Interval)>,
    /// In order of thread and start.
    pub scopes: Vec<Scope>,
    /// By event, what PyTorch says of a kernel's transfer, as JSON.
    pub labels: FastMap<i64, String>,
    pub launches: Launches,
    repeated_kernels: IdSet,
    /// By event. `Some(None)` is a marker whose message means nothing here.
    markers: FastMap<i64, Option<Option<Role>>>,
}

impl Host {
    pub fn read(
        partition: &Partition,
        strings: &Strings,
        steps: &StepNames,
        origin: i64,
    ) -> Result<Self> {
        let mut host = Self {
            launches: Launches::new(origin),
            ..Self::default()
        };
        host.read_events(partition, strings, steps)?;
        host.read_regions(partition, strings, origin)?;
        let by_place = |a: &Scope, b: &Scope| {
            let by_thread = a.thread.cmp(&b.thread);
            by_thread.then(a.time.start.total_cmp(&b.time.start))
        };
        host.scopes.sort_by(by_place);
        Ok(host)
    }

    fn read_events(
        &mut self,
        partition: &Partition,
        strings: &Strings,
        steps: &StepNames,
    ) -> Result<()> {
        let Some(table) = partition.table("rocpd_event") else {
            return Ok(());
        };
        let mut columns = ColumnRequest::integers(&["id", "category_id", "stack_id"]);
        columns.push(ColumnRequest::new("extdata", Kind::Text));
        for chunk in partition.read(table, &WHOLE, &columns, &[])? {
            let chunk = chunk?;
            let [ids, categories, stacks] = chunk.integer_columns();
            self.launches.stacks.add(&ids, &stacks);
            let extdata = ColumnCells::new(&chunk.columns[3]);
            for row in 0..chunk.rows() {
                let Some(id) = ids.get(row) else {
                    continue;
                };
                let category = categories.get(row);
                let extdata = extdata.get(row);
                if category.is_some_and(|id| strings.marker_categories.contains(&id)) {
                    let message = extdata.as_str().and_then(marker_message);
                    let role = message.map(|message| Role::of(&message, steps));
                    self.markers.insert(id, role);
                } else if category.is_some() && category == strings.kernel_category {
                    self.repeated_kernels.insert(id);
                } else if let Cell::Text(text @ [_, _, _, ..]) = extdata
                    && memchr::memmem::find(text, b"\"Collective name\"").is_some()
                {
                    self.labels.insert(id, extdata.to_string());
                }
            }
        }
        Ok(())
    }

    fn read_regions(
        &mut self,
        partition: &Partition,
        strings: &Strings,
        origin: i64,
    ) -> Result<()> {
        let Some(table) = partition.table("rocpd_region") else {
            return Ok(());
        };
        let mut steps = Vec::new();
        let columns = ColumnRequest::integers(&["event_id", "name_id", "tid", "start", "end"]);
        for chunk in partition.read(table, &WHOLE, &columns, &[])? {
            let chunk = chunk?;
            let [events, names, threads, starts, ends] = chunk.integer_columns();
            for row in 0..chunk.rows() {
                let event = events.get(row).unwrap_or(0);
                let span = Span {
                    start: starts.get(row).unwrap_or(0),
                    end: ends.get(row).unwrap_or(0),
                };
                if span.start == 0 || span.end < span.start {
                    continue;
                }
                let thread = threads.get(row).unwrap_or(0);
                let time = Interval::since(origin, span);
                if !self.repeated_kernels.contains(event) {
                    self.launches.add_call(event, thread, span);
                }
                let marker = self.markers.get(&event);
                let by_name = || strings.roles.get(&names.get(row)?).copied();
                match marker.copied().flatten().unwrap_or_else(by_name) {
                    Some(Role::Step(number)) if marker.is_some() && span.end > span.start => {
                        steps.push((number, span));
                    }
                    Some(Role::Wait) => self.waits.push((thread, time)),
                    Some(Role::Scope(operation)) => self.scopes.push(Scope {
                        thread,
                        time,
                        event,
                        operation,
                    }),
                    _ => {}
                }
            }
        }
        self.steps = in_sequence(steps);
        Ok(())
    }
}

/// Where some steps have numbers, those without are ranges within them. A step that lies within
/// another is none.
fn in_sequence(mut found: Vec<(Option<i64>, Span)>) -> Vec<Step> {
    if found.iter().any(|(number, _)| number.is_some()) {
        found.retain(|(number, _)| number.is_some());
    }
    found.sort_by_key(|(_, span)| (span.start, std::cmp::Reverse(span.end)));
    let mut steps: Vec<Step> = Vec::new();
    for (number, span) in found {
        if steps.last().is_none_or(|last| span.end > last.span.end) {
            steps.push(Step {
                number: number.unwrap_or(steps.len() as i64 + 1),
                is_numbered: number.is_some(),
                span,
            });
        }
    }
    steps
}
