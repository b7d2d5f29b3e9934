//! Sets kernels against the host's side of the trace: the calls that launched them, and the steps.
//!
//! A kernel and its launch share a `stack_id`, which each has through its event. A step has kernels
//! if any starts or is launched within it.
//!
//! All regions are seen before any kernel, so each kernel is judged at once and not kept.

use super::detector::{Cases, Columns, Detector, EVENTS, KERNELS, Observations, REGIONS};
use super::kind::AnomalyKind;
use super::steps::{Step, Steps};
use crate::cells::{ColumnRequest, FastMap, IdSet, Kind};
use crate::error::Result;
use crate::job::id_map::IdMap;
use crate::job::settings::StepNames;
use crate::job::timeline::{Stacks, Strings};
use crate::job::times::PossibleTimes;
use crate::partition::{Partition, marker_message};
use crate::source::Table;
use crate::text::{nanoseconds, shown};

const EVENT_COLUMNS: [&str; 3] = ["id", "category_id", "stack_id"];
const REGION_COLUMNS: [&str; 5] = ["id", "event_id", "name_id", "start", "end"];
const KERNEL_COLUMNS: [&str; 4] = ["dispatch_id", "event_id", "start", "end"];

/// What the kernels so far have shown.
struct Kernels {
    count: u64,
    with_launch: u64,
    early: Cases,
    steps: Steps,
}

impl Kernels {
    fn new(steps: Vec<Step>) -> Self {
        Self {
            count: 0,
            with_launch: 0,
            early: Cases::default(),
            steps: Steps::new(steps),
        }
    }

    #[inline]
    fn add(&mut self, id: i64, start: i64, launch: Option<i64>) {
        self.count += 1;
        self.steps.add_time(start);
        let Some(launch) = launch else {
            return;
        };
        self.with_launch += 1;
        self.steps.add_time(launch);
        if start < launch {
            let lead = launch.saturating_sub(start);
            let describe = || {
                let lead = nanoseconds(lead as f64);
                format!("dispatch {id} starts {lead} before the call that launched it")
            };
            let kind = AnomalyKind::StartBeforeLaunch;
            self.early.add(kind, Some(id), Some(lead), describe);
        }
    }

    fn empty_steps(&self) -> Cases {
        let mut cases = Cases::default();
        for &Step { region_id, span } in self.steps.without_times() {
            let length = span.end.saturating_sub(span.start);
            let describe = || {
                let id = shown(region_id);
                let steps = self.steps.count();
                format!("region {id}, one of {steps} marked steps, has no kernel")
            };
            let kind = AnomalyKind::StepWithoutKernels;
            cases.add(kind, region_id, Some(length), describe);
        }
        cases
    }
}

pub struct Launches {
    possible: PossibleTimes,
    strings: Strings,
    step_names: StepNames,
    stacks: Stacks,
    kernel_events: IdSet,
    /// The events of markers that may be steps, and whether their message says so. One without
    /// a message goes by its region's name.
    marker_events: FastMap<i64, Option<bool>>,
    /// When the earliest call of each stack began.
    call_by_stack: IdMap,
    /// They move to `kernels` with the first of those.
    steps: Vec<Step>,
    kernels: Option<Kernels>,
}

impl Launches {
    pub fn new(partition: &Partition, possible: PossibleTimes, steps: &StepNames) -> Result<Self> {
        Ok(Self {
            possible,
            strings: Strings::read(partition, steps)?,
            step_names: steps.clone(),
            stacks: Stacks::default(),
            kernel_events: IdSet::default(),
            marker_events: FastMap::default(),
            call_by_stack: IdMap::default(),
            steps: Vec::new(),
            kernels: None,
        })
    }

    fn add_events(&mut self, columns: &Columns<'_>) {
        let [ids, categories, stacks] = columns.integers(EVENT_COLUMNS);
        let extdata = columns.cells("extdata");
        self.stacks.add(&ids, &stacks);
        // A bit for each category that matters, which spares nearly all rows the tests below.
        let bit = |category: &i64| 1_u64 << (category & 63);
        let markers = self.strings.marker_categories.iter();
        let wanted = markers.chain(&self.strings.kernel_category);
        let wanted = wanted.fold(0, |bits, category| bits | bit(category));
        let rows = categories.0.values().iter().enumerate();
        for (row, _) in rows.filter(|(_, category)| wanted & bit(category) != 0) {
            let Some((id, category)) = ids.get(row).zip(categories.get(row)) else {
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
            if let Some(stack_id) = self.stacks.of(event)
                && !self.kernel_events.contains(event)
            {
                let earlier = self.call_by_stack.get(stack_id).unwrap_or(span.start);
                self.call_by_stack.insert(stack_id, earlier.min(span.start));
            }
            if let Some(by_message) = self.marker_events.get(&event) {
                let by_name = names
                    .get(row)
                    .is_some_and(|name| self.strings.names_a_step(name));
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
        let first = || Kernels::new(std::mem::take(&mut self.steps));
        let kernels = self.kernels.get_or_insert_with(first);
        for row in 0..columns.rows() {
            if let Some(span) = self.possible.span(starts.get(row), ends.get(row)) {
                let launch = events
                    .get(row)
                    .and_then(|event| self.stacks.of(event))
                    .and_then(|stack_id| self.call_by_stack.get(stack_id));
                kernels.add(dispatches.get(row).unwrap_or(0), span.start, launch);
            }
        }
    }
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
        let Self { kernels, steps, .. } = *self;
        let kernels = kernels.unwrap_or_else(|| Kernels::new(steps));
        observations.lacks_launches = 2 * kernels.with_launch < kernels.count;
        kernels.empty_steps().report(observations);
        kernels.early.report(observations);
        Ok(())
    }
}
