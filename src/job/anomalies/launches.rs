//! Sets kernels against the host's side of the trace: the calls that launched them, and the steps.
//!
//! A kernel and its launch share a `stack_id`, which each has through its event. A step has kernels
//! if any starts or is launched within it.

use super::detector::{Cases, Columns, Detector, EVENTS, KERNELS, Observations, REGIONS, shown};
use super::kind::AnomalyKind;
use crate::cells::{ColumnRequest, FastMap, IdSet, Kind};
use crate::error::Result;
use crate::job::id_map::IdMap;
use crate::job::settings::StepNames;
use crate::job::timeline::{KERNEL_CATEGORY, marker_message};
use crate::job::times::PossibleTimes;
use crate::partition::{Partition, is_marker_category};
use crate::source::Table;
use crate::text::nanoseconds;
use crate::time::Span;

const EVENT_COLUMNS: [&str; 3] = ["id", "category_id", "stack_id"];
const REGION_COLUMNS: [&str; 5] = ["id", "event_id", "name_id", "start", "end"];
const KERNEL_COLUMNS: [&str; 4] = ["dispatch_id", "event_id", "start", "end"];

/// The ids of the strings that matter here.
#[derive(Default)]
struct Strings {
    marker_categories: Vec<i64>,
    kernel_category: Option<i64>,
    step_names: IdSet,
}

impl Strings {
    fn read(partition: &Partition, steps: &StepNames) -> Result<Self> {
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
            } else if steps.matches(text) {
                strings.step_names.insert(id);
            }
            Ok(())
        })?;
        Ok(strings)
    }
}

struct Kernel {
    dispatch_id: i64,
    stack_id: i64,
    start: i64,
}

struct Step {
    region_id: Option<i64>,
    span: Span,
}

pub struct Launches {
    possible: PossibleTimes,
    strings: Strings,
    step_names: StepNames,
    stack_by_event: IdMap,
    kernel_events: IdSet,
    /// The events of markers that may be steps, and whether their message says so. One without
    /// a message goes by its region's name.
    marker_events: FastMap<i64, Option<bool>>,
    /// When the earliest call of each stack began.
    call_by_stack: IdMap,
    kernels: Vec<Kernel>,
    steps: Vec<Step>,
}

impl Launches {
    pub fn new(partition: &Partition, possible: PossibleTimes, steps: &StepNames) -> Result<Self> {
        Ok(Self {
            possible,
            strings: Strings::read(partition, steps)?,
            step_names: steps.clone(),
            stack_by_event: IdMap::default(),
            kernel_events: IdSet::default(),
            marker_events: FastMap::default(),
            call_by_stack: IdMap::default(),
            kernels: Vec::new(),
            steps: Vec::new(),
        })
    }

    fn add_events(&mut self, columns: &Columns<'_>) {
        let [ids, categories, stacks] = columns.integers(EVENT_COLUMNS);
        let extdata = columns.cells("extdata");
        for row in 0..columns.rows() {
            let Some(id) = ids.get(row) else {
                continue;
            };
            if let Some(stack_id) = stacks.get(row).filter(|id| *id != 0) {
                self.stack_by_event.insert(id, stack_id);
            }
            let Some(category) = categories.get(row) else {
                continue;
            };
            if self.strings.kernel_category == Some(category) {
                self.kernel_events.insert(id);
            } else if self.strings.marker_categories.contains(&category) {
                let message = extdata.get(row).as_str().and_then(marker_message);
                let is_step = message.map(|message| self.step_names.matches(&message));
                if is_step != Some(false) {
                    self.marker_events.insert(id, is_step);
                }
            }
        }
    }

    fn add_regions(&mut self, columns: &Columns<'_>) {
        let [ids, events, names, starts, ends] = columns.integers(REGION_COLUMNS);
        for row in 0..columns.rows() {
            let Some(event) = events.get(row) else {
                continue;
            };
            let Some(span) = self.possible.span(starts.get(row), ends.get(row)) else {
                continue;
            };
            if let Some(stack_id) = self.stack_by_event.get(event)
                && !self.kernel_events.contains(event)
            {
                let earlier = self.call_by_stack.get(stack_id).unwrap_or(span.start);
                self.call_by_stack.insert(stack_id, earlier.min(span.start));
            }
            if let Some(by_message) = self.marker_events.get(&event) {
                let by_name = names
                    .get(row)
                    .is_some_and(|name| self.strings.step_names.contains(name));
                if by_message.unwrap_or(by_name) && span.end > span.start {
                    self.steps.push(Step {
                        region_id: ids.get(row),
                        span,
                    });
                }
            }
        }
    }

    fn add_kernels(&mut self, columns: &Columns<'_>) {
        let [dispatches, events, starts, ends] = columns.integers(KERNEL_COLUMNS);
        for row in 0..columns.rows() {
            if let Some(span) = self.possible.span(starts.get(row), ends.get(row)) {
                let stack_id = events
                    .get(row)
                    .and_then(|event| self.stack_by_event.get(event));
                self.kernels.push(Kernel {
                    dispatch_id: dispatches.get(row).unwrap_or(0),
                    stack_id: stack_id.unwrap_or(0),
                    start: span.start,
                });
            }
        }
    }

    fn launch_of(&self, kernel: &Kernel) -> Option<i64> {
        self.call_by_stack.get(kernel.stack_id)
    }

    fn early_kernels(&self) -> Cases {
        let mut cases = Cases::default();
        for kernel in &self.kernels {
            if let Some(launch) = self.launch_of(kernel)
                && kernel.start < launch
            {
                let id = kernel.dispatch_id;
                let lead = launch.saturating_sub(kernel.start);
                cases.add(AnomalyKind::StartBeforeLaunch, Some(id), Some(lead), || {
                    let lead = nanoseconds(lead as f64);
                    format!("dispatch {id} starts {lead} before the call that launched it")
                });
            }
        }
        cases
    }

    fn empty_steps(&self) -> Cases {
        let mut cases = Cases::default();
        if self.steps.is_empty() {
            return cases;
        }
        let starts = sorted(self.kernels.iter().map(|kernel| kernel.start));
        let launches = sorted(
            self.kernels
                .iter()
                .filter_map(|kernel| self.launch_of(kernel)),
        );
        for &Step { region_id, span } in &self.steps {
            if any_within(&starts, span) || any_within(&launches, span) {
                continue;
            }
            let length = span.end.saturating_sub(span.start);
            cases.add(
                AnomalyKind::StepWithoutKernels,
                region_id,
                Some(length),
                || {
                    let id = shown(region_id);
                    let steps = self.steps.len();
                    format!("region {id}, one of {steps} marked steps, has no kernel")
                },
            );
        }
        cases
    }
}

fn sorted(times: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut times: Vec<i64> = times.collect();
    times.sort_unstable();
    times
}

fn any_within(sorted_times: &[i64], span: Span) -> bool {
    let first = sorted_times.partition_point(|time| *time < span.start);
    sorted_times
        .get(first)
        .is_some_and(|time| *time <= span.end)
}

impl Detector for Launches {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        match table.base() {
            EVENTS => {
                let mut columns = ColumnRequest::integers(&EVENT_COLUMNS);
                columns.push(ColumnRequest::new("extdata", Kind::Text));
                columns
            }
            REGIONS => ColumnRequest::integers(&REGION_COLUMNS),
            KERNELS => ColumnRequest::integers(&KERNEL_COLUMNS),
            _ => Vec::new(),
        }
    }

    fn add(&mut self, table: &Table, columns: &Columns<'_>) {
        match table.base() {
            EVENTS => self.add_events(columns),
            REGIONS => self.add_regions(columns),
            _ => self.add_kernels(columns),
        }
    }

    fn finish(self: Box<Self>, observations: &mut Observations) -> Result<()> {
        self.early_kernels().report(observations);
        self.empty_steps().report(observations);
        let traced = self
            .kernels
            .iter()
            .filter_map(|kernel| self.launch_of(kernel))
            .count();
        observations.lacks_launches = 2 * traced < self.kernels.len();
        Ok(())
    }
}
