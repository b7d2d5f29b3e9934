//! Says what each row of an export's CUDA and NVTX tables is, and whose.
//!
//! A global id has the thread in its low 24 bits, the pid in the next 24, and the machine above.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;

use super::export::{Export, Strings};
use crate::cells::{Cell, FastMap};
use crate::error::Result;
use crate::source::trace::{
    Activity, Argument, Batch, Direction, Event, Geometry, Process, Work, WorkKind,
};

pub const ID_BITS: u32 = 24;
pub const ID_MASK: i64 = (1 << ID_BITS) - 1;
const NO_STREAM: i64 = u32::MAX as i64;

const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const FILLS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
pub const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
const WAITS: &str = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION";
const NVTX: &str = "NVTX_EVENTS";
pub const MAPPED_TABLES: [&str; 7] = [CALLS, KERNELS, COPIES, FILLS, GRAPHS, WAITS, NVTX];

/// What every table of GPU work starts with here.
const WORK_COLUMNS: [&str; 6] = [
    "globalPid",
    "start",
    "end",
    "correlationId",
    "deviceId",
    "streamId",
];

/// The processes that have events, by their global ids without the thread.
#[derive(Default)]
pub struct Processes {
    open: BTreeMap<i64, (Process, Batch)>,
    /// The calls that wait, by process and correlation.
    waiting_calls: FastMap<(i64, i64), Rc<str>>,
    /// Rows without a process or a time.
    pub unplaced: u64,
    /// Ranges that were still open when recording stopped.
    pub unended: u64,
}

/// The part of an event that differs by table.
struct What<'a> {
    name: &'a str,
    activity: Activity,
    arguments: Vec<Argument<'a>>,
}

fn arguments<'a>(names: &[&'a str], cells: &[Cell<'_>]) -> Vec<Argument<'a>> {
    let known = names
        .iter()
        .zip(cells)
        .filter(|(_, cell)| **cell != Cell::Null);
    known
        .map(|(name, cell)| Argument {
            name: (*name).into(),
            kind: if cell.number().is_some() {
                "number"
            } else {
                "string"
            },
            value: cell.to_string().into(),
        })
        .collect()
}

/// From a row that starts with [`WORK_COLUMNS`].
fn work(kind: WorkKind, row: &[Cell<'_>]) -> Work {
    Work {
        kind,
        device: row[4].integer(),
        stream: row[5].integer().filter(|stream| *stream != NO_STREAM),
        geometry: Geometry::default(),
        target: None,
    }
}

/// From `ENUM_CUDA_MEMCPY_OPER`, in which arrays and unified memory have kinds of their own.
fn direction(copy_kind: Option<i64>) -> Direction {
    match copy_kind {
        Some(1 | 3 | 11) => Direction::ToDevice,
        Some(2 | 4 | 12) => Direction::ToHost,
        Some(5..=8 | 10 | 13) => Direction::OnDevices,
        Some(9) => Direction::OnHost,
        _ => Direction::Unknown,
    }
}

/// `cudaLaunchKernel` for `cudaLaunchKernel_v7000`.
fn without_version(call: &str) -> &str {
    match call.rsplit_once("_v") {
        Some((name, version)) if version.len() >= 4 && version.parse::<u32>().is_ok() => name,
        _ => call,
    }
}

impl Processes {
    pub fn read(export: &Export<'_>, strings: &mut Strings<'_>) -> Result<Self> {
        let mut processes = Self::default();
        processes.read_calls(export, strings)?;
        processes.read_kernels(export, strings)?;
        processes.read_copies(export)?;
        processes.read_other_work(export)?;
        processes.read_nvtx(export, strings)?;
        Ok(processes)
    }

    pub fn finish(self) -> impl Iterator<Item = Result<(i64, Process)>> {
        self.open.into_iter().map(|(id, (mut process, batch))| {
            process.append(batch)?;
            Ok((id, process))
        })
    }

    /// The row starts with a global id, a start, an end and a correlation.
    fn push(&mut self, row: &[Cell<'_>], what: What<'_>) -> Result<()> {
        let [id, start, end, correlation] = [0, 1, 2, 3].map(|column| row[column].integer());
        let end = if matches!(what.activity, Activity::Mark) {
            start
        } else {
            end
        };
        let (Some(id), Some(start), Some(end)) = (id, start, end) else {
            self.unplaced += 1;
            return Ok(());
        };
        let (process, batch) = match self.open.entry(id >> ID_BITS) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((Process::new()?, Batch::default())),
        };
        let event = Event {
            name: what.name,
            start,
            end,
            thread: (!matches!(what.activity, Activity::Device(_))).then_some(id & ID_MASK),
            correlation: correlation.unwrap_or(0),
            external_id: 0,
            activity: what.activity,
            extdata: None,
        };
        batch.push(&event, what.arguments);
        if batch.is_full() {
            process.append(std::mem::take(batch))?;
        }
        Ok(())
    }

    fn read_calls(&mut self, export: &Export<'_>, strings: &mut Strings<'_>) -> Result<()> {
        let columns = [
            "globalTid",
            "start",
            "end",
            "correlationId",
            "nameId",
            "returnValue",
        ];
        export.each_row(CALLS, &columns, |row| {
            let name = strings.get(row[4])?;
            if name.contains("Synchronize") || name.contains("WaitEvent") {
                self.waiting_calls
                    .extend(call_key(row).map(|key| (key, Rc::clone(&name))));
            }
            let has_failed = row[5].integer().is_some_and(|status| status != 0);
            let arguments = if has_failed {
                arguments(&columns[5..], &row[5..])
            } else {
                Vec::new()
            };
            let activity = Activity::Call(Geometry::default());
            self.push(
                row,
                What {
                    name: without_version(&name),
                    activity,
                    arguments,
                },
            )
        })
    }

    fn read_kernels(&mut self, export: &Export<'_>, strings: &mut Strings<'_>) -> Result<()> {
        let sizes = [
            "gridX",
            "gridY",
            "gridZ",
            "blockX",
            "blockY",
            "blockZ",
            "staticSharedMemory",
            "dynamicSharedMemory",
        ];
        let others = [
            "registersPerThread",
            "localMemoryPerThread",
            "graphId",
            "graphNodeId",
        ];
        let columns = [
            &WORK_COLUMNS[..],
            &["demangledName", "shortName"],
            &sizes,
            &others,
        ]
        .concat();
        export.each_row(KERNELS, &columns, |row| {
            let name = strings.get(if row[6] == Cell::Null { row[7] } else { row[6] })?;
            let [grid_x, grid_y, grid_z, block @ .., fixed, dynamic]: [i64; 8] =
                std::array::from_fn(|size| row[8 + size].integer().unwrap_or(0));
            let geometry = Geometry {
                grid: [grid_x, grid_y, grid_z],
                block,
                bytes: Some(fixed.saturating_add(dynamic)),
            };
            let activity = Activity::Device(Work {
                geometry,
                ..work(WorkKind::Kernel, row)
            });
            self.push(
                row,
                What {
                    name: &name,
                    activity,
                    arguments: arguments(&others, &row[16..]),
                },
            )
        })
    }

    fn read_copies(&mut self, export: &Export<'_>) -> Result<()> {
        let others = [
            "copyKind",
            "srcKind",
            "dstKind",
            "srcDeviceId",
            "graphNodeId",
        ];
        let columns = [&WORK_COLUMNS[..], &["bytes", "dstDeviceId"], &others].concat();
        export.each_row(COPIES, &columns, |row| {
            let direction = direction(row[8].integer());
            let activity = Activity::Device(Work {
                geometry: Geometry {
                    bytes: row[6].integer(),
                    ..Geometry::default()
                },
                target: row[7]
                    .integer()
                    .filter(|_| direction == Direction::OnDevices),
                ..work(WorkKind::Copy(direction), row)
            });
            self.push(
                row,
                What {
                    name: direction.name(),
                    activity,
                    arguments: arguments(&others, &row[8..]),
                },
            )
        })
    }

    fn read_other_work(&mut self, export: &Export<'_>) -> Result<()> {
        let tables = [
            (FILLS, WorkKind::Fill, "Memset", ["bytes", "value"]),
            (GRAPHS, WorkKind::Graph, "Graph", ["graphId", "graphExecId"]),
            (WAITS, WorkKind::Wait, "Sync", ["eventId", "eventSyncId"]),
        ];
        for (table, kind, name, others) in tables {
            export.each_row(table, &[&WORK_COLUMNS[..], &others].concat(), |row| {
                let mut work = work(kind, row);
                let mut name = name;
                if kind == WorkKind::Wait {
                    // The export has device 0 for every wait, and versions number its kinds apart.
                    work.device = None;
                    let call = call_key(row).and_then(|key| self.waiting_calls.get(&key));
                    name = call.and_then(|call| wait_of(call)).unwrap_or(name);
                }
                let arguments = arguments(&others, &row[6..]);
                self.push(
                    row,
                    What {
                        name,
                        activity: Activity::Device(work),
                        arguments,
                    },
                )
            })?;
        }
        Ok(())
    }

    fn read_nvtx(&mut self, export: &Export<'_>, strings: &mut Strings<'_>) -> Result<()> {
        let others = [
            "domainId",
            "category",
            "int64Value",
            "uint64Value",
            "doubleValue",
            "jsonText",
        ];
        let own = [
            "globalTid",
            "start",
            "end",
            "correlationId",
            "eventType",
            "text",
            "textId",
        ];
        export.each_row(NVTX, &[&own[..], &others].concat(), |row| {
            let activity = match row[4].integer() {
                Some(59 | 60 | 70 | 71) if row[2] == Cell::Null => {
                    self.unended += 1;
                    Activity::Mark
                }
                Some(59 | 60 | 70 | 71) => Activity::Range,
                Some(34) => Activity::Mark,
                // These only name a category, a thread or a domain, or end a domain.
                Some(33 | 39 | 75 | 76) => return Ok(()),
                _ => {
                    self.unplaced += 1;
                    return Ok(());
                }
            };
            let name = if row[5] == Cell::Null {
                strings.get(row[6])?
            } else {
                row[5].to_string().into()
            };
            let mut arguments = arguments(&others, &row[7..]);
            arguments.retain(|argument| argument.name != "domainId" || argument.value != "0");
            self.push(
                row,
                What {
                    name: &name,
                    activity,
                    arguments,
                },
            )
        })
    }
}

fn call_key(row: &[Cell<'_>]) -> Option<(i64, i64)> {
    Some((row[0].integer()? >> ID_BITS, row[3].integer()?))
}

/// As PyTorch names the wait of a call.
fn wait_of(call: &str) -> Option<&'static str> {
    let kinds = [
        ("StreamSynchronize", "Stream Sync"),
        ("EventSynchronize", "Event Sync"),
        ("StreamWaitEvent", "Stream Wait Event"),
        ("Synchronize", "Context Sync"),
    ];
    let (_, name) = kinds.into_iter().find(|(part, _)| call.contains(part))?;
    Some(name)
}
