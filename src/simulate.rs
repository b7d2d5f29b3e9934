//! Writes the captures of a simulated training job, for `demo`, the tests and the benchmarks.
//!
//! Each step loads a batch and runs six layers, each of which ends in an all-reduce. Events are
//! laid out in true time, which all ranks share, and written in their host's time. So the right
//! answer of an alignment or an analysis is known.
//!
//! As on a real cluster, each host has a clock of its own, and pids and file names repeat from
//! host to host. The same job always gives the same rows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rusqlite::{Connection, Result as SqlResult};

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
const COPIED_BYTES_PER_NS: i64 = 40;
const MARKER: &str = "MARKER_CORE_RANGE_API";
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
        let staged = Staged::new(folder)?;
        let progress = context.progress("simulating", self.ranks);
        let ranks: Vec<usize> = (0..self.ranks).collect();
        parallel::map(context.threads, &ranks, |&rank| {
            let path = staged.path().join(Self::file(rank));
            if let Some(host_folder) = path.parent() {
                std::fs::create_dir_all(host_folder).writing(folder)?;
            }
            progress.advance(1);
            let writer = RankWriter::new(self, rank, &path).writing(folder)?;
            writer.write().writing(folder)
        })?;
        staged.commit()
    }
}

fn text(text: &str) -> Cell<'_> {
    Cell::text(text)
}

fn pid(rank: usize) -> i64 {
    4100 + 10 * (rank % RANKS_PER_HOST) as i64
}

struct HostClock {
    /// At true time 0.
    uptime_ns: i64,
    drift: f64,
}

impl HostClock {
    fn new(host: u64, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed ^ (host << 32));
        let mut uptime_ns = random.i64(1 << 40..1 << 50);
        if host == 0 {
            // Beyond what a double holds exactly, which shows any reader that goes through one.
            uptime_ns += 1 << 53;
        }
        let drift = 30e-6 * (random.f64() - 0.5);
        Self { uptime_ns, drift }
    }
}

type RowId = i64;
/// A column's name, and its cell.
type Field<'a> = (&'a str, Cell<'a>);
/// A start and an end, in true time.
type Interval = [i64; 2];

/// The rows that describe a process are numbered in the order of `describe_gpu`.
const CPU: Cell<'static> = Integer(1);
const GPU: Cell<'static> = Integer(2);
const ONLY_ROW: Cell<'static> = Integer(1);

struct RankWriter<'j> {
    job: &'j Job,
    rank: usize,
    sqlite: Connection,
    suffix: String,
    random: Rng,
    clock: HostClock,
    strings: HashMap<&'static str, RowId>,
    calls: i64,
    nid: Cell<'static>,
    pid: Cell<'static>,
}

impl<'j> RankWriter<'j> {
    fn new(job: &'j Job, rank: usize, path: &Path) -> SqlResult<Self> {
        let host = (rank / RANKS_PER_HOST) as u64;
        let guid = baseline::derived_guid(format!("{job:?} {rank}").as_bytes());
        let sqlite = Connection::open(path)?;
        sqlite.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        baseline::create(&sqlite, &guid)?;
        Ok(Self {
            job,
            rank,
            sqlite,
            suffix: baseline::suffix_for(&guid),
            random: Rng::with_seed(!job.seed ^ ((rank as u64) << 16)),
            clock: HostClock::new(host, job.seed),
            strings: HashMap::new(),
            calls: 0,
            nid: Integer(7000 + host as i64),
            pid: Integer(pid(rank)),
        })
    }

    /// Every rank draws the same layer sizes, so a collective ends everywhere at once in true time.
    fn write(mut self) -> SqlResult<()> {
        self.describe_process()?;
        self.describe_gpu()?;
        self.describe_kernels()?;
        let mut sizes = Rng::with_seed(self.job.seed);
        let mut now = 1_000_000_000;
        for step in 0..self.job.steps {
            if step == 1 {
                self.mark_warm(now - 200)?;
            }
            let began = now;
            self.load_batch(now + 1_000)?;
            now += LOADING_NS;
            for _ in 0..LAYERS {
                now = self.layer(now, 0.6 + 0.8 * sizes.f64())?;
            }
            self.region(
                MARKER,
                "roctxThreadRangeA",
                [began, now],
                r#"{"message":"step"}"#,
            )?;
            now += 1_000 + i64::from(self.job.pause_ms) * 1_000_000;
        }
        let suffix = &self.suffix;
        let end = format!("UPDATE rocpd_info_process{suffix} SET fini = ?1, \"end\" = ?1");
        self.sqlite.execute(&end, [self.time(now)])?;
        self.sqlite.execute_batch("COMMIT")
    }

    /// Returns the layer's end, which waits for the slowest rank.
    fn layer(&mut self, began: i64, size: f64) -> SqlResult<i64> {
        let slowdown = |is_slow| if is_slow { SLOWDOWN } else { 1.0 };
        let own = slowdown(self.job.straggler == Some(self.rank));
        let slowest = slowdown(self.job.straggler.is_some());
        let collective = KERNELS.len() - 1;
        let mut start = began + GAP_NS;
        let mut all_arrived = began;
        for (symbol, (_, usual_ns)) in KERNELS[..collective].iter().enumerate() {
            let sized_ns = *usual_ns as f64 * size;
            let jitter = 0.98 + 0.04 * self.random.f64();
            let end = start + (sized_ns * own * jitter) as i64;
            self.kernel(symbol, [start, end])?;
            start = end + GAP_NS;
            all_arrived += (sized_ns * slowest * 1.02) as i64 + GAP_NS;
        }
        let ended = all_arrived + TRANSFER_NS;
        let own_end = ended - self.random.i64(0..400);
        self.kernel(collective, [start, own_end])?;
        Ok(ended)
    }

    fn time(&self, true_ns: i64) -> Cell<'static> {
        let drift_ns = (true_ns as f64 * self.clock.drift) as i64;
        Integer(self.clock.uptime_ns + true_ns + drift_ns)
    }

    fn insert(&self, table: &str, fields: &[Field<'_>]) -> SqlResult<RowId> {
        let columns: Vec<&str> = fields.iter().map(|(column, _)| *column).collect();
        let sql = format!(
            "INSERT INTO rocpd_{table}{} (\"{}\") VALUES ({})",
            self.suffix,
            columns.join("\", \""),
            vec!["?"; fields.len()].join(", ")
        );
        let cells = rusqlite::params_from_iter(fields.iter().map(|(_, cell)| cell));
        self.sqlite.prepare_cached(&sql)?.insert(cells)
    }

    /// A row that names this host and process.
    fn insert_own(&self, table: &str, fields: &[Field<'_>]) -> SqlResult<RowId> {
        let owner = [("nid", self.nid), ("pid", self.pid)];
        self.insert(table, &[&owner, fields].concat())
    }

    /// A row of the main thread.
    fn insert_timed(
        &self,
        table: &str,
        [start, end]: Interval,
        event: RowId,
        fields: &[Field<'_>],
    ) -> SqlResult<RowId> {
        let timing = [
            ("tid", self.pid),
            ("start", self.time(start)),
            ("end", self.time(end)),
            ("event_id", Integer(event)),
        ];
        self.insert_own(table, &[&timing, fields].concat())
    }

    fn string(&mut self, string: &'static str) -> SqlResult<Cell<'static>> {
        if !self.strings.contains_key(string) {
            let id = self.insert("string", &[("string", text(string))])?;
            self.strings.insert(string, id);
        }
        Ok(Integer(self.strings[string]))
    }

    /// An event that belongs to the latest call.
    fn event(&mut self, category: &'static str, extdata: &str) -> SqlResult<RowId> {
        let event = [
            ("category_id", self.string(category)?),
            ("stack_id", Integer(self.calls)),
            ("parent_stack_id", Integer(0)),
            ("correlation_id", Integer(0)),
            ("extdata", text(extdata)),
        ];
        self.insert("event", &event)
    }

    /// Returns the region's event.
    fn region(
        &mut self,
        category: &'static str,
        name: &'static str,
        interval: Interval,
        extdata: &str,
    ) -> SqlResult<RowId> {
        self.calls += 1;
        let event = self.event(category, extdata)?;
        let name = self.string(name)?;
        self.insert_timed("region", interval, event, &[("name_id", name)])?;
        Ok(event)
    }

    fn call(&mut self, name: &'static str, interval: Interval) -> SqlResult<RowId> {
        self.region("HIP_RUNTIME_API", name, interval, "{}")
    }

    fn describe_process(&self) -> SqlResult<()> {
        let host = format!("node{:03}", self.rank / RANKS_PER_HOST);
        let node = [
            ("id", self.nid),
            ("hash", self.nid),
            ("machine_id", text(&host)),
            ("system_name", text("Linux")),
            ("hostname", text(&host)),
        ];
        self.insert("info_node", &node)?;
        let environment = serde_json::json!({
            "RANK": self.rank.to_string(),
            "WORLD_SIZE": self.job.ranks.to_string(),
        });
        let environment = environment.to_string();
        let process = [
            ("id", self.pid),
            ("ppid", Integer(1)),
            ("init", self.time(0)),
            ("start", self.time(0)),
            ("command", text("python simulated.py")),
            ("environment", text(&environment)),
        ];
        self.insert_own("info_process", &process)?;
        self.insert_own("info_thread", &[("id", self.pid), ("tid", self.pid)])?;
        Ok(())
    }

    fn describe_gpu(&self) -> SqlResult<()> {
        let local_rank = (self.rank % RANKS_PER_HOST) as i64;
        for (kind, index, type_index) in [("CPU", 0, 0), ("GPU", local_rank + 1, local_rank)] {
            let name = format!("Simulated {kind}");
            let agent = [
                ("type", text(kind)),
                ("absolute_index", Integer(index)),
                ("logical_index", Integer(index)),
                ("type_index", Integer(type_index)),
                ("name", text(&name)),
                ("product_name", text(&name)),
            ];
            self.insert_own("info_agent", &agent)?;
        }
        self.insert_own("info_queue", &[("name", text("Queue 1"))])?;
        self.insert_own("info_stream", &[("name", text("Stream 1"))])?;
        let code_object = [("agent_id", GPU), ("uri", text("memory://simulated"))];
        self.insert_own("info_code_object", &code_object)?;
        let counter = text("SQ_WAVES");
        let counter = [("agent_id", GPU), ("name", counter), ("symbol", counter)];
        self.insert_own("info_pmc", &counter)?;
        Ok(())
    }

    fn describe_kernels(&self) -> SqlResult<()> {
        for (number, (name, _)) in KERNELS.into_iter().enumerate() {
            let short = name.split(['<', '(']).next().unwrap_or(name);
            let mangled = format!("_Z{}{short}{number}.kd", short.len());
            let extdata = serde_json::json!({ "truncated_kernel_name": short }).to_string();
            let symbol = [
                ("code_object_id", ONLY_ROW),
                ("kernel_name", text(&mangled)),
                ("display_name", text(name)),
                ("sgpr_count", Integer(32)),
                ("arch_vgpr_count", Integer(64)),
                ("accum_vgpr_count", Integer(0)),
                ("extdata", text(&extdata)),
            ];
            self.insert_own("info_kernel_symbol", &symbol)?;
        }
        Ok(())
    }

    /// A launch with one argument, and its kernel with one counter value.
    fn kernel(&mut self, symbol: usize, [start, end]: Interval) -> SqlResult<()> {
        let kernel_id = symbol as i64 + 1;
        let blocks = 64 * kernel_id;
        let returned = start - self.random.i64(300..1_500);
        let launch = self.call("hipLaunchKernel", [start - 2_500, returned])?;
        let argument = [
            ("event_id", Integer(launch)),
            ("position", Integer(0)),
            ("type", text("dim3")),
            ("name", text("numBlocks")),
            ("value", Integer(blocks)),
        ];
        self.insert("arg", &argument)?;
        let event = self.event("KERNEL_DISPATCH", "{}")?;
        let dispatch = [
            ("agent_id", GPU),
            ("kernel_id", Integer(kernel_id)),
            ("dispatch_id", Integer(self.calls)),
            ("queue_id", ONLY_ROW),
            ("stream_id", ONLY_ROW),
            ("private_segment_size", Integer(0)),
            ("group_segment_size", Integer(0)),
            ("workgroup_size_x", Integer(256)),
            ("workgroup_size_y", Integer(1)),
            ("workgroup_size_z", Integer(1)),
            ("grid_size_x", Integer(256 * blocks)),
            ("grid_size_y", Integer(1)),
            ("grid_size_z", Integer(1)),
        ];
        self.insert_timed("kernel_dispatch", [start, end], event, &dispatch)?;
        let waves = [
            ("event_id", Integer(event)),
            ("pmc_id", ONLY_ROW),
            ("value", Integer(4 * blocks)),
        ];
        self.insert("pmc_event", &waves)?;
        Ok(())
    }

    /// Allocates memory on the GPU, copies a batch into it, and frees it.
    fn load_batch(&mut self, at: i64) -> SqlResult<()> {
        let size = self.random.i64(1..4) << 20;
        self.call("hipMalloc", [at, at + 4_000])?;
        self.allocation("ALLOC", GPU, size, [at + 500, at + 3_500])?;

        self.call("hipMemcpyAsync", [at + 5_000, at + 7_000])?;
        let event = self.event("MEMORY_COPY", "{}")?;
        let copy = [
            ("name_id", self.string("MEMORY_COPY_HOST_TO_DEVICE")?),
            ("src_agent_id", CPU),
            ("dst_agent_id", GPU),
            ("size", Integer(size)),
            ("stream_id", ONLY_ROW),
        ];
        let start = at + 8_000;
        let end = start + size / COPIED_BYTES_PER_NS;
        self.insert_timed("memory_copy", [start, end], event, &copy)?;

        // As the profiler writes it, a free has neither an agent nor a size.
        self.call("hipFree", [at + 100_000, at + 104_000])?;
        self.allocation("FREE", Null, 0, [at + 100_500, at + 103_500])
    }

    fn allocation(
        &mut self,
        kind: &str,
        agent: Cell<'_>,
        size: i64,
        interval: Interval,
    ) -> SqlResult<()> {
        let event = self.event("MEMORY_ALLOCATION", "{}")?;
        let allocation = [
            ("type", text(kind)),
            ("level", text("REAL")),
            ("agent_id", agent),
            ("address", Integer(0x7f00_0000_0000)),
            ("size", Integer(size)),
        ];
        self.insert_timed("memory_allocate", interval, event, &allocation)?;
        Ok(())
    }

    fn mark_warm(&mut self, at: i64) -> SqlResult<()> {
        self.calls += 1;
        let event = self.event(MARKER, r#"{"message":"warmup done"}"#)?;
        let name = self.string(MARKER)?;
        let track = self.insert_own("track", &[("tid", self.pid), ("name_id", name)])?;
        let sample = [
            ("track_id", Integer(track)),
            ("timestamp", self.time(at)),
            ("event_id", Integer(event)),
        ];
        self.insert("sample", &sample)?;
        Ok(())
    }
}
