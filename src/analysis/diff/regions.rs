//! One process's API calls and operators, by the rules of `sql/summary.sql` and of the view
//! `operators`. A test holds the two together.

use crate::cells::{ColumnRequest, FastMap, Kind};
use crate::error::Result;
use crate::job::interval::Interval;
use crate::job::timeline::Timeline;
use crate::partition::marker_message;
use crate::partition::{Partition, is_marker_category};
use crate::time::Span;

const OPERATOR_CATEGORY: &str = "OPERATOR";
/// Under NVTX or ROCTx, PyTorch writes an operator as a range with this in its message.
const OPERATOR_SIGN: &str = ", op_id = ";

pub struct Operator {
    pub name: String,
    thread: i64,
    pub time: Interval,
    /// That of the kernels launched while it was open. `None` if there were none.
    pub gpu_time: Option<f64>,
}

enum Class {
    Operator,
    /// With its message.
    Marker(Option<String>),
}

#[derive(Default)]
pub struct Regions {
    strings: FastMap<i64, String>,
    /// By the id of the name.
    calls: FastMap<Option<i64>, Vec<Interval>>,
    /// In order of thread and start.
    pub operators: Vec<Operator>,
    /// By a kernel's event, the position of the innermost operator that launched it.
    launchers: FastMap<i64, usize>,
}

impl Regions {
    pub fn read(partition: &Partition, timeline: &Timeline) -> Result<Self> {
        let mut regions = Self {
            strings: partition.strings()?,
            ..Self::default()
        };
        let classes = regions.read_classes(partition)?;
        let columns = ColumnRequest::integers(&["event_id", "name_id", "tid", "start", "end"]);
        partition.each_row("rocpd_region", &columns, |row| {
            let [event, name, thread, start, end] = [0, 1, 2, 3, 4].map(|at| row[at].integer());
            if let Some((start, end)) = start.zip(end).filter(|(start, end)| start <= end) {
                let time = Interval::since(timeline.origin, Span { start, end });
                let class = event.and_then(|event| classes.get(&event));
                regions.add(class, name, thread.unwrap_or(0), time);
            }
            Ok(())
        })?;
        regions.assign_kernels(timeline);
        Ok(regions)
    }

    /// Each function with its calls.
    pub fn calls(&self) -> impl Iterator<Item = (&str, &[Interval])> {
        let calls = self.calls.iter();
        calls.map(|(name, times)| (self.text(*name), &times[..]))
    }

    pub fn operator_of(&self, event: i64) -> Option<&str> {
        Some(&self.operators[*self.launchers.get(&event)?].name)
    }

    fn text(&self, id: Option<i64>) -> &str {
        let text = id.and_then(|id| self.strings.get(&id));
        text.map_or("", String::as_str)
    }

    /// By event, for those that are no calls.
    fn read_classes(&self, partition: &Partition) -> Result<FastMap<i64, Class>> {
        let markers = self.strings.iter();
        let markers = markers.filter(|(_, text)| is_marker_category(text));
        let markers: Vec<Option<i64>> = markers.map(|(id, _)| Some(*id)).collect();
        let mut columns = ColumnRequest::integers(&["id", "category_id"]);
        columns.push(ColumnRequest::new("extdata", Kind::Text));
        let mut classes = FastMap::default();
        partition.each_row("rocpd_event", &columns, |row| {
            let category = row[1].integer();
            let class = if markers.contains(&category) {
                Class::Marker(row[2].as_str().and_then(marker_message))
            } else if self.text(category) == OPERATOR_CATEGORY {
                Class::Operator
            } else {
                return Ok(());
            };
            classes.extend(row[0].integer().map(|id| (id, class)));
            Ok(())
        })?;
        Ok(classes)
    }

    fn add(&mut self, class: Option<&Class>, name: Option<i64>, thread: i64, time: Interval) {
        let operator = match class {
            None => return self.calls.entry(name).or_default().push(time),
            Some(Class::Operator) => self.text(name),
            Some(Class::Marker(message)) => {
                let message = message.as_deref().unwrap_or_else(|| self.text(name));
                match message.split_once(", ") {
                    Some((operator, _)) if message.contains(OPERATOR_SIGN) => operator,
                    _ => return,
                }
            }
        };
        self.operators.push(Operator {
            name: operator.to_owned(),
            thread,
            time,
            gpu_time: None,
        });
    }

    /// A kernel belongs to the operators that were open at the middle of its launch.
    fn assign_kernels(&mut self, timeline: &Timeline) {
        if self.operators.is_empty() {
            return;
        }
        self.operators.sort_by(|a, b| {
            let by_start = a.time.start.total_cmp(&b.time.start);
            let outer_first = b.time.end.total_cmp(&a.time.end);
            a.thread.cmp(&b.thread).then(by_start).then(outer_first)
        });
        let mut launches = Vec::new();
        for kernel in timeline.devices.iter().flat_map(|device| &device.kernels) {
            if let Some(launch) = timeline.launch(kernel) {
                let moment = f64::midpoint(launch.call.start, launch.call.end);
                launches.push((launch.thread, moment, kernel));
            }
        }
        launches.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut open: Vec<usize> = Vec::new();
        let mut next = 0;
        for (thread, moment, kernel) in launches {
            let has_begun = |each: &&Operator| (each.thread, each.time.start) <= (thread, moment);
            let begun = self.operators[next..].iter().take_while(has_begun).count();
            open.extend(next..next + begun);
            next += begun;
            open.retain(|position| {
                let operator = &self.operators[*position];
                operator.thread == thread && moment < operator.time.end
            });
            for position in &open {
                *self.operators[*position].gpu_time.get_or_insert(0.0) += kernel.time.length();
            }
            let innermost = open.last().map(|position| (kernel.event, *position));
            self.launchers.extend(innermost);
        }
    }
}
