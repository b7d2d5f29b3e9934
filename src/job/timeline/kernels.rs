//! Reads a process's kernels, GPU by GPU. Those with impossible times are left out.

use std::collections::BTreeMap;

use crate::cells::{ColumnRequest, FastMap, Kind};
use crate::error::Result;
use crate::job::interval::Interval;
use crate::job::names::CollectiveNames;
use crate::job::operation::Operation;
use crate::job::times::PossibleTimes;
use crate::partition::Partition;
use crate::source::WHOLE;
use crate::store::spill::Spillable;

const COLUMNS: [&str; 6] = [
    "agent_id",
    "kernel_id",
    "stream_id",
    "event_id",
    "start",
    "end",
];

#[derive(Clone, Copy)]
pub struct Kernel {
    pub time: Interval,
    /// A position among the process's names.
    pub name: u32,
    pub communicates: bool,
    pub stream: i64,
    pub event: i64,
}

#[derive(Default)]
pub struct Device {
    pub agent: Option<i64>,
    /// From its first kernel to its last, also where not all are kept.
    pub span: Interval,
    /// In order of their starts.
    pub kernels: Spillable<Kernel>,
}

pub struct Name {
    pub text: String,
    /// `None` unless it communicates.
    pub operation: Option<Operation>,
}

#[derive(Default)]
pub struct Kernels {
    /// The time from which all of the process's are counted.
    pub origin: i64,
    /// The first is that of kernels whose symbol is missing.
    pub names: Vec<Name>,
    pub devices: Vec<Device>,
    name_by_symbol: FastMap<i64, u32>,
}

impl Kernels {
    pub fn read(
        partition: &Partition,
        collectives: &CollectiveNames,
        keeps_compute: bool,
    ) -> Result<Self> {
        let mut kernels = Self::default();
        kernels.read_names(partition, collectives)?;
        // The same rule as `PossibleTimes::of_kernels`, which would read the table once more.
        for possible in [PossibleTimes(partition.life()), PossibleTimes::ANY] {
            if kernels.devices.is_empty() {
                kernels.read_devices(partition, &possible, keeps_compute)?;
            }
        }
        Ok(kernels)
    }

    fn read_names(&mut self, partition: &Partition, collectives: &CollectiveNames) -> Result<()> {
        let columns = [
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("display_name", Kind::Text),
        ];
        self.names.push(Name {
            text: String::new(),
            operation: None,
        });
        partition.each_row("rocpd_info_kernel_symbol", &columns, |row| {
            if let (Some(id), Some(text)) = (row[0].integer(), row[1].as_str()) {
                self.name_by_symbol.insert(id, self.names.len() as u32);
                self.names.push(Name {
                    text: text.to_owned(),
                    operation: collectives.matches(text).then(|| Operation::named_in(text)),
                });
            }
            Ok(())
        })
    }

    fn read_devices(
        &mut self,
        partition: &Partition,
        possible: &PossibleTimes,
        keeps_compute: bool,
    ) -> Result<()> {
        let Some(table) = partition.table("rocpd_kernel_dispatch") else {
            return Ok(());
        };
        // Growing would copy the first GPU's kernels, and most processes have no other GPU.
        let mut reserved = Vec::new();
        if keeps_compute {
            let rows = table.estimated_rows()? as usize;
            let _ = reserved.try_reserve_exact(rows.saturating_add(rows / 8));
        }
        let mut origin = None;
        let mut devices: BTreeMap<Option<i64>, Device> = BTreeMap::new();
        for chunk in partition.read(table, &WHOLE, &ColumnRequest::integers(&COLUMNS), &[])? {
            let chunk = chunk?;
            let [agents, symbols, streams, events, starts, ends] = chunk.integer_columns();
            for row in 0..chunk.rows() {
                let span = possible.span(starts.get(row), ends.get(row));
                let Some(span) = span.filter(|span| span.end >= span.start) else {
                    continue;
                };
                let time = Interval::since(*origin.get_or_insert(span.start), span);
                let agent = agents.get(row);
                let device = devices.entry(agent).or_insert_with(|| Device {
                    agent,
                    span: time,
                    kernels: std::mem::take(&mut reserved).into(),
                });
                device.span = device.span.covering(time);
                let name = symbols.get(row).and_then(|id| self.name_by_symbol.get(&id));
                let name = name.copied().unwrap_or(0);
                let communicates = self.names[name as usize].operation.is_some();
                if communicates || keeps_compute {
                    device.kernels.to_mut().push(Kernel {
                        time,
                        name,
                        communicates,
                        stream: streams.get(row).unwrap_or(0),
                        event: events.get(row).unwrap_or(0),
                    });
                }
            }
        }
        self.origin = origin.unwrap_or(0);
        self.devices = devices.into_values().collect();
        for device in &mut self.devices {
            let by_start = |a: &Kernel, b: &Kernel| a.time.start.total_cmp(&b.time.start);
            if !device.kernels.is_sorted_by(|a, b| by_start(a, b).is_le()) {
                device.kernels.to_mut().sort_by(by_start);
            }
        }
        Ok(())
    }
}
