//! Writes the captures of a simulated training job, for `demo` and the tests.
//!
//! As on a real cluster, each host has a clock of its own, and pids and file names repeat from host to host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rusqlite::Connection;

use crate::cells::Cell::{self, Integer, Null};
use crate::error::{ErrorContext, Result};
use crate::runtime::{Context, parallel};
use crate::source::baseline;
use crate::store::staged::Staged;

const RANKS_PER_HOST: usize = 4;
const LAYERS: usize = 6;
const SLOWDOWN: f64 = 1.3;
const GAP_NS: i64 = 3_000;
const TRANSFER_NS: i64 = 90_000;
const LOADING_NS: i64 = 120_000;
/// One layer's kernels, with their usual nanoseconds. The collective comes last.
const KERNELS: [(&str, i64); 7] = [
    ("rms_norm<bf16, 256>(bf16*, bf16 const*, float)", 14_000),
    ("gemm<bf16, Tile<128, 128, 64>>(GemmArgs)", 160_000),
    ("rotary_embedding<bf16>(bf16*, long const*)", 9_000),
    ("flash_attention<bf16, 128, true>(AttentionArgs)", 110_000),
    ("gemm<bf16, Tile<256, 128, 32>>(GemmArgs)", 210_000),
    ("silu_and_mul<bf16>(bf16*, bf16 const*, int)", 18_000),
    ("ncclDevKernel_AllReduce(ncclDevKernelArgs*)", 0),
];

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Job {
    pub ranks: usize,
    pub steps: usize,
    pub straggler: Option<usize>,
    /// Idle time between steps, in which clocks drift apart.
    pub pause_ms: u32,
    pub seed: u64,
}

impl Job {
    /// Relative to the folder of captures.
    pub fn file(rank: usize) -> PathBuf {
        format!("node{:03}/{}_results.db", rank / RANKS_PER_HOST, pid(rank)).into()
    }

    pub fn write(&self, folder: &Path, context: &Context) -> Result<()> {
        let (staged, progress) = (
            Staged::new(folder)?,
            context.progress("simulating", self.ranks),
        );
        parallel::map(
            context.threads,
            &(0..self.ranks).collect::<Vec<_>>(),
            |&rank| {
                let path = staged.path().join(Self::file(rank));
                path.parent()
                    .map_or(Ok(()), std::fs::create_dir_all)
                    .writing(folder)?;
                progress.advance(1);
                Rank::new(self, rank, &path)
                    .and_then(Rank::write)
                    .writing(folder)
            },
        )?;
        staged.commit()
    }
}

fn text(text: &str) -> Cell<'_> {
    Cell::text(text)
}

fn pid(rank: usize) -> i64 {
    4100 + 10 * (rank % RANKS_PER_HOST) as i64
}

type Written<T = i64> = rusqlite::Result<T>;

struct Rank<'j> {
    job: &'j Job,
    rank: usize,
    sqlite: Connection,
    suffix: String,
    random: Rng,
    /// The host's uptime at true time 0, and its drift.
    clock: (i64, f64),
    strings: HashMap<&'static str, i64>,
    calls: i64,
    nid: Cell<'static>,
    pid: Cell<'static>,
}

impl<'j> Rank<'j> {
    fn new(job: &'j Job, rank: usize, path: &Path) -> Written<Self> {
        let (sqlite, host) = (Connection::open(path)?, (rank / RANKS_PER_HOST) as u64);
        let guid = baseline::derived_guid(format!("{job:?} {rank}").as_bytes());
        sqlite.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        baseline::create(&sqlite, &guid)?;
        let mut of_host = Rng::with_seed(job.seed ^ host << 32);
        let clock = (
            of_host.i64(1 << 40..1 << 50) + if host == 0 { 1 << 53 } else { 0 },
            30e-6 * (of_host.f64() - 0.5),
        );
        let (suffix, random) = (
            baseline::suffix_for(&guid),
            Rng::with_seed(!job.seed ^ (rank as u64) << 16),
        );
        let (nid, pid) = (Integer(7000 + host as i64), Integer(pid(rank)));
        Ok(Self {
            job,
            rank,
            sqlite,
            suffix,
            random,
            clock,
            strings: HashMap::new(),
            calls: 0,
            nid,
            pid,
        })
    }

    fn time(&self, true_ns: i64) -> Cell<'static> {
        Integer(self.clock.0 + true_ns + (true_ns as f64 * self.clock.1) as i64)
    }

    fn insert(&self, table: &str, columns: &str, cells: &[Cell<'_>]) -> Written {
        let sql = format!(
            "INSERT INTO rocpd_{table}{} ({columns}) VALUES ({})",
            self.suffix,
            vec!["?"; cells.len()].join(", ")
        );
        self.sqlite
            .prepare_cached(&sql)?
            .insert(rusqlite::params_from_iter(cells))
    }

    fn insert_own(&self, table: &str, columns: &str, cells: &[Cell<'_>]) -> Written {
        self.insert(
            table,
            &format!("nid, pid, {columns}"),
            &[&[self.nid, self.pid], cells].concat(),
        )
    }

    /// A row of the main thread, from `start` to `end` in true time.
    fn insert_timed(
        &self,
        table: &str,
        [start, end]: [i64; 2],
        event: i64,
        columns: &str,
        cells: &[Cell<'_>],
    ) -> Written {
        let cells = [
            &[self.pid, self.time(start), self.time(end), Integer(event)],
            cells,
        ]
        .concat();
        self.insert_own(
            table,
            &format!("tid, start, \"end\", event_id, {columns}"),
            &cells,
        )
    }

    fn string(&mut self, text: &'static str) -> Written<Cell<'static>> {
        if !self.strings.contains_key(text) {
            self.strings
                .insert(text, self.insert("string", "string", &[Cell::text(text)])?);
        }
        Ok(Integer(self.strings[text]))
    }

    /// An event that belongs to the latest call.
    fn event(&mut self, category: &'static str, extdata: &str) -> Written {
        let cells = [
            self.string(category)?,
            Integer(self.calls),
            Integer(0),
            Integer(0),
            text(extdata),
        ];
        self.insert(
            "event",
            "category_id, stack_id, parent_stack_id, correlation_id, extdata",
            &cells,
        )
    }

    fn region(
        &mut self,
        category: &'static str,
        name: &'static str,
        times: [i64; 2],
        extdata: &str,
    ) -> Written {
        self.calls += 1;
        let (event, name) = (self.event(category, extdata)?, self.string(name)?);
        self.insert_timed("region", times, event, "name_id", &[name])
            .map(|_| event)
    }

    fn call(&mut self, name: &'static str, times: [i64; 2]) -> Written {
        self.region("HIP_RUNTIME_API", name, times, "{}")
    }

    fn describe(&mut self) -> Written<()> {
        let host = format!("node{:03}", self.rank / RANKS_PER_HOST);
        self.insert(
            "info_node",
            "id, hash, machine_id, system_name, hostname",
            &[self.nid, self.nid, text(&host), text("Linux"), text(&host)],
        )?;
        let environment =
            serde_json::json!({ "RANK": self.rank.to_string(), "WORLD_SIZE": self.job.ranks.to_string() }).to_string();
        self.insert_own(
            "info_process",
            "id, ppid, init, start, command, environment",
            &[
                self.pid,
                Integer(1),
                self.time(0),
                self.time(0),
                text("python simulated.py"),
                text(&environment),
            ],
        )?;
        self.insert_own("info_thread", "id, tid", &[self.pid, self.pid])?;
        let local = (self.rank % RANKS_PER_HOST) as i64;
        for (kind, index, type_index) in [("CPU", 0, 0), ("GPU", local + 1, local)] {
            let name = format!("Simulated {kind}");
            let cells = [
                text(kind),
                Integer(index),
                Integer(index),
                Integer(type_index),
                text(&name),
                text(&name),
            ];
            self.insert_own(
                "info_agent",
                "type, absolute_index, logical_index, type_index, name, product_name",
                &cells,
            )?;
        }
        self.insert_own("info_queue", "name", &[text("Queue 1")])?;
        self.insert_own("info_stream", "name", &[text("Stream 1")])?;
        self.insert_own(
            "info_code_object",
            "agent_id, uri",
            &[Integer(2), text("memory://simulated")],
        )?;
        self.insert_own(
            "info_pmc",
            "agent_id, name, symbol",
            &[Integer(2), text("SQ_WAVES"), text("SQ_WAVES")],
        )?;
        for (number, (name, _)) in KERNELS.into_iter().enumerate() {
            let short = name.split(['<', '(']).next().unwrap_or(name);
            let (mangled, extdata) = (
                format!("_Z{}{short}{number}.kd", short.len()),
                serde_json::json!({ "truncated_kernel_name": short }).to_string(),
            );
            let cells = [
                Integer(1),
                text(&mangled),
                text(name),
                Integer(32),
                Integer(64),
                Integer(0),
                text(&extdata),
            ];
            self.insert_own(
                "info_kernel_symbol",
                "code_object_id, kernel_name, display_name, sgpr_count, arch_vgpr_count, accum_vgpr_count, extdata",
                &cells,
            )?;
        }
        Ok(())
    }

    fn kernel(&mut self, symbol: usize, times: [i64; 2]) -> Written<()> {
        let returned = times[0] - self.random.i64(300..1_500);
        let (launch, blocks) = (
            self.call("hipLaunchKernel", [times[0] - 2_500, returned])?,
            64 * (symbol as i64 + 1),
        );
        let cells = [
            Integer(launch),
            Integer(0),
            text("dim3"),
            text("numBlocks"),
            Integer(blocks),
        ];
        self.insert("arg", "event_id, position, type, name, value", &cells)?;
        let event = self.event("KERNEL_DISPATCH", "{}")?;
        let columns = "agent_id, kernel_id, dispatch_id, queue_id, stream_id, private_segment_size, group_segment_size, \
                       workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z";
        let cells = [
            2,
            symbol as i64 + 1,
            self.calls,
            1,
            1,
            0,
            0,
            256,
            1,
            1,
            256 * blocks,
            1,
            1,
        ]
        .map(Integer);
        self.insert_timed("kernel_dispatch", times, event, columns, &cells)?;
        self.insert(
            "pmc_event",
            "event_id, pmc_id, value",
            &[event, 1, 4 * blocks].map(Integer),
        )
        .map(drop)
    }

    fn load_batch(&mut self, at: i64) -> Written<()> {
        let (size, address) = (self.random.i64(1..4) << 20, Integer(0x7f00_0000_0000));
        let columns = "type, level, agent_id, address, size";
        self.call("hipMalloc", [at, at + 4_000])?;
        let event = self.event("MEMORY_ALLOCATION", "{}")?;
        self.insert_timed(
            "memory_allocate",
            [at + 500, at + 3_500],
            event,
            columns,
            &[
                text("ALLOC"),
                text("REAL"),
                Integer(2),
                address,
                Integer(size),
            ],
        )?;
        self.call("hipMemcpyAsync", [at + 5_000, at + 7_000])?;
        let (event, name) = (
            self.event("MEMORY_COPY", "{}")?,
            self.string("MEMORY_COPY_HOST_TO_DEVICE")?,
        );
        let cells = [name, Integer(1), Integer(2), Integer(size), Integer(1)];
        self.insert_timed(
            "memory_copy",
            [at + 8_000, at + 8_000 + size / 40],
            event,
            "name_id, src_agent_id, dst_agent_id, size, stream_id",
            &cells,
        )?;
        self.call("hipFree", [at + 100_000, at + 104_000])?;
        let event = self.event("MEMORY_ALLOCATION", "{}")?;
        self.insert_timed(
            "memory_allocate",
            [at + 100_500, at + 103_500],
            event,
            columns,
            &[text("FREE"), text("REAL"), Null, address, Integer(0)],
        )
        .map(drop)
    }

    fn mark(&mut self, at: i64) -> Written<()> {
        self.calls += 1;
        let (event, name) = (
            self.event("MARKER_CORE_RANGE_API", r#"{"message":"warmup done"}"#)?,
            self.string("MARKER_CORE_RANGE_API")?,
        );
        let track = self.insert_own("track", "tid, name_id", &[self.pid, name])?;
        self.insert(
            "sample",
            "track_id, timestamp, event_id",
            &[Integer(track), self.time(at), Integer(event)],
        )
        .map(drop)
    }

    /// Every rank draws the same plan, so a collective ends everywhere at once in true time.
    fn write(mut self) -> Written<()> {
        self.describe()?;
        let (mut plan, mut now) = (Rng::with_seed(self.job.seed), 1_000_000_000);
        let [own, slowest] = [
            self.job.straggler == Some(self.rank),
            self.job.straggler.is_some(),
        ]
        .map(|is_slow| if is_slow { SLOWDOWN } else { 1.0 });
        for step in 0..self.job.steps {
            if step == 1 {
                self.mark(now - 200)?;
            }
            let began = now;
            self.load_batch(now + 1_000)?;
            now += LOADING_NS;
            for _ in 0..LAYERS {
                let (size, mut at) = (0.6 + 0.8 * plan.f64(), now + GAP_NS);
                for (symbol, (_, usual)) in KERNELS[..KERNELS.len() - 1].iter().enumerate() {
                    let end = at
                        + (*usual as f64 * size * own * (0.98 + 0.04 * self.random.f64())) as i64;
                    self.kernel(symbol, [at, end])?;
                    at = end + GAP_NS;
                    now += (*usual as f64 * size * slowest * 1.02) as i64 + GAP_NS;
                }
                now += TRANSFER_NS;
                let end = now - self.random.i64(0..400);
                self.kernel(KERNELS.len() - 1, [at, end])?;
            }
            self.region(
                "MARKER_CORE_RANGE_API",
                "roctxThreadRangeA",
                [began, now],
                r#"{"message":"step"}"#,
            )?;
            now += 1_000 + i64::from(self.job.pause_ms) * 1_000_000;
        }
        self.sqlite.execute(
            &format!(
                "UPDATE rocpd_info_process{} SET fini = ?1, \"end\" = ?1",
                self.suffix
            ),
            [self.time(now)],
        )?;
        self.sqlite.execute_batch("COMMIT")
    }
}
