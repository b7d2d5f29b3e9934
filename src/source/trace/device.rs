//! Writes what the devices did, once all calls are known.
//!
//! GPU work gets its thread from the call with its correlation. On ROCm, it may also have its grid
//! or its size only there. Work whose call was not recorded has no thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::batch::{Call, WORK_COLUMNS};
use super::description::Description;
use super::event::{Direction, Geometry, WorkKind};
use super::tables::{Growing, Tables};
use crate::cells::FastMap;
use crate::error::Result;
use crate::runtime::cancel;
use crate::source::columns::{Block, Layout, NULL, Scratch};

/// The id of the host's agent. A GPU's is its device number.
const HOST: i64 = -1;

#[rustfmt::skip]
const KERNELS: Layout<17, 0> = Layout {
    integers: [
        "event_id", "tid", "start", "end", "agent_id", "queue_id", "stream_id",
        "kernel_id", "dispatch_id", "group_segment_size", "region_name_id",
        "grid_size_x", "grid_size_y", "grid_size_z",
        "workgroup_size_x", "workgroup_size_y", "workgroup_size_z",
    ],
    texts: [],
};
#[rustfmt::skip]
const COPIES: Layout<10, 0> = Layout {
    integers: [
        "event_id", "tid", "start", "end", "queue_id", "stream_id",
        "name_id", "src_agent_id", "dst_agent_id", "size",
    ],
    texts: [],
};
const ALLOCATIONS: Layout<7, 2> = Layout {
    integers: [
        "event_id", "tid", "start", "end", "agent_id", "address", "size",
    ],
    texts: ["type", "level"],
};
const OTHERS: Layout<5, 2> = Layout {
    integers: ["event_id", "start", "end", "gpu", "queue"],
    texts: ["kind", "name"],
};

/// All calls of a process.
#[derive(Default)]
pub struct Calls {
    pub calls: Vec<Call>,
    pub geometries: Vec<Geometry>,
}

/// A row as `batch.rs` set it aside, with ids that hold for the whole process.
struct Row {
    event: i64,
    name: i64,
    kind: WorkKind,
    start: i64,
    end: i64,
    correlation: i64,
    thread: i64,
    device: i64,
    stream: i64,
    target: i64,
    geometry: Geometry,
}

impl Row {
    fn of(columns: [i64; WORK_COLUMNS]) -> Self {
        #[rustfmt::skip]
        let [
            event, name, kind, start, end, correlation, thread, device, stream, target, bytes,
            grid @ .., block_x, block_y, block_z,
        ] = columns;
        let geometry = Geometry {
            grid,
            block: [block_x, block_y, block_z],
            bytes: Some(bytes).filter(|bytes| *bytes != NULL),
        };
        let kind = WorkKind::of_code(kind);
        Self {
            event,
            name,
            kind,
            start,
            end,
            correlation,
            thread,
            device,
            stream,
            target,
            geometry,
        }
    }

    /// Takes what it lacks from its call, and brings its grid to work-items.
    fn complete(&mut self, Calls { calls, geometries }: &Calls) {
        let position = calls.partition_point(|call| call.correlation < self.correlation);
        let call = calls
            .get(position)
            .filter(|call| call.correlation == self.correlation);
        if let Some(call) = call {
            self.thread = call.thread;
        }
        if let Some(of_call) = call.and_then(|call| Some(geometries[call.geometry? as usize])) {
            self.geometry.bytes = self.geometry.bytes.or(of_call.bytes);
            if self.geometry.grid == [0; 3] {
                self.geometry.grid = of_call.grid;
                self.geometry.block = of_call.block;
            }
        }
        if !call.is_some_and(|call| call.takes_work_items) {
            for (grid, block) in self.geometry.grid.iter_mut().zip(self.geometry.block) {
                *grid = grid.saturating_mul(block);
            }
        }
    }
}

fn each_row(
    work: &[Block],
    scratch: &Scratch,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    for block in work {
        cancel::check()?;
        let columns = (0..WORK_COLUMNS).map(|column| block.integers(column, scratch));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let row = |row: usize| Row::of(std::array::from_fn(|column| columns[column][row]));
        (0..block.rows).map(row).try_for_each(&mut visit)?;
    }
    Ok(())
}

#[derive(Default)]
pub struct Devices {
    kernels: Growing<17, 0>,
    copies: Growing<10, 0>,
    allocations: Growing<7, 2>,
    others: Growing<5, 2>,
    dispatches: i64,
    gpus: BTreeSet<i64>,
    symbols: BTreeSet<i64>,
    stream_ids: FastMap<(i64, i64), i64>,
    /// The number that the trace gives each stream, by id.
    streams: BTreeMap<i64, i64>,
}

impl Devices {
    /// `names` has the text of each string, from id 1. The first is empty.
    pub fn of(
        work: &[Block],
        mut calls: Calls,
        names: &[Arc<str>],
        scratch: &Scratch,
    ) -> Result<Self> {
        calls.calls.sort_by_key(|call| call.correlation);
        let mut devices = Self::default();
        let mut has_allocations = false;
        each_row(work, scratch, |mut row| {
            if matches!(row.kind, WorkKind::Allocation | WorkKind::Free) {
                has_allocations = true;
                return Ok(());
            }
            row.complete(&calls);
            devices.add_work(&row, &names[row.name as usize - 1], scratch)
        })?;
        // An allocator may number the GPUs otherwise than the kernels do. With one, that is clear.
        let only_gpu = devices
            .gpus
            .first()
            .copied()
            .filter(|_| devices.gpus.len() == 1);
        let work = if has_allocations { work } else { &[] };
        each_row(work, scratch, |row| {
            devices.add_allocation(&row, only_gpu, scratch)
        })?;
        Ok(devices)
    }

    /// A stream's id is its number, unless another device has taken that.
    fn stream_id(&mut self, device: i64, stream: i64) -> i64 {
        *self.stream_ids.entry((device, stream)).or_insert_with(|| {
            let mut id = stream;
            while self.streams.contains_key(&id) {
                id = id.wrapping_add(1 << 32);
            }
            self.streams.insert(id, stream);
            id
        })
    }

    fn add_work(&mut self, row: &Row, name: &str, scratch: &Scratch) -> Result<()> {
        const EMPTY_STRING: i64 = 1;
        let Row {
            event,
            thread,
            start,
            end,
            geometry,
            ..
        } = *row;
        let gpu = row.device.max(0);
        // Nsight Systems puts every wait on device 0.
        if row.kind != WorkKind::Wait {
            self.gpus.insert(gpu);
        }
        let known_stream = if row.stream == NULL { 0 } else { row.stream };
        match row.kind {
            WorkKind::Kernel => {
                let stream = self.stream_id(gpu, known_stream);
                self.symbols.insert(row.name);
                self.dispatches += 1;
                let Geometry { grid, block, bytes } = geometry;
                #[rustfmt::skip]
                let kernel = [
                    event, thread, start, end, gpu, stream, stream,
                    row.name, self.dispatches, bytes.unwrap_or(NULL), EMPTY_STRING,
                    grid[0], grid[1], grid[2], block[0], block[1], block[2],
                ];
                self.kernels.push(kernel, [], scratch)
            }
            WorkKind::Copy(direction) => {
                let stream = self.stream_id(gpu, known_stream);
                let peer = if row.target < 0 { gpu } else { row.target };
                self.gpus.insert(peer);
                let (from, to) = match direction {
                    Direction::ToDevice => (HOST, gpu),
                    Direction::ToHost => (gpu, HOST),
                    Direction::OnDevices | Direction::Unknown => (gpu, peer),
                    Direction::OnHost => (HOST, HOST),
                };
                let size = geometry.bytes.unwrap_or(0);
                let copy = [
                    event, thread, start, end, stream, stream, row.name, from, to, size,
                ];
                self.copies.push(copy, [], scratch)
            }
            kind => {
                let operation = [event, start, end, row.device, row.stream];
                self.others
                    .push(operation, [kind.category(), name], scratch)
            }
        }
    }

    fn add_allocation(
        &mut self,
        row: &Row,
        only_gpu: Option<i64>,
        scratch: &Scratch,
    ) -> Result<()> {
        let kind = match row.kind {
            WorkKind::Allocation => "ALLOC",
            WorkKind::Free => "FREE",
            _ => return Ok(()),
        };
        let mut agent = HOST;
        if row.device >= 0 {
            agent = only_gpu.filter(|_| row.device == 0).unwrap_or(row.device);
            self.gpus.insert(agent);
        }
        let size = row.geometry.bytes.unwrap_or(0);
        let allocation = [
            row.event, row.thread, row.start, row.end, agent, row.target, size,
        ];
        self.allocations.push(allocation, [kind, "REAL"], scratch)
    }

    pub fn write(
        self,
        tables: &mut Tables,
        names: &[Arc<str>],
        description: &Description,
    ) -> Result<()> {
        tables.add("rocpd_kernel_dispatch", &KERNELS, self.kernels)?;
        tables.add("rocpd_memory_copy", &COPIES, self.copies)?;
        tables.add("rocpd_memory_allocate", &ALLOCATIONS, self.allocations)?;
        tables.add("rocpd_other_operation", &OTHERS, self.others)?;

        let layout = Layout {
            integers: ["id", "absolute_index", "logical_index", "type_index"],
            texts: ["type", "name", "product_name"],
        };
        let host = (
            [HOST, NULL, NULL, 0],
            ["CPU", "Host", "Host"].map(String::from),
        );
        let gpu = |&gpu: &i64| {
            (
                [gpu; 4],
                [
                    "GPU".to_owned(),
                    format!("GPU {gpu}"),
                    description.device_name(gpu),
                ],
            )
        };
        tables.add_rows(
            "rocpd_info_agent",
            layout,
            [host].into_iter().chain(self.gpus.iter().map(gpu)),
        )?;

        for (table, word) in [
            ("rocpd_info_queue", "Queue"),
            ("rocpd_info_stream", "Stream"),
        ] {
            let rows = self
                .streams
                .iter()
                .map(|(id, number)| ([*id], [format!("{word} {number}")]));
            tables.add_rows(
                table,
                Layout {
                    integers: ["id"],
                    texts: ["name"],
                },
                rows,
            )?;
        }

        tables.add_rows(
            "rocpd_info_code_object",
            Layout {
                integers: ["id"],
                texts: [],
            },
            [([0], [])],
        )?;
        let layout = Layout {
            integers: ["id", "code_object_id"],
            texts: ["kernel_name", "display_name"],
        };
        let symbol = |&id: &i64| {
            (
                [id, 0],
                [&names[id as usize - 1]; 2].map(|name| name.to_string()),
            )
        };
        tables.add_rows(
            "rocpd_info_kernel_symbol",
            layout,
            self.symbols.iter().map(symbol),
        )
    }
}
