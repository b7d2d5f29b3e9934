//! A purely data-parallel job, as rocpd databases with copies, allocations and counters.
//!
//! Each step loads a batch and runs six layers, each of which ends in an all-reduce. A rank can
//! work out when the slowest one arrives, so each is simulated alone, and a job of any length takes
//! little memory.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use rusqlite::Result as SqlResult;

use super::folder::write_ranks;
use super::hosts::{HostClock, Interval, host_of};
use super::rocpd::{self, CPU, Capture, Dispatch, GPU, MARKER, ONLY_ROW, RowId, text};
use crate::cells::Cell::{self, Integer, Null};
use crate::error::{ErrorContext, Result};
use crate::runtime::Context;

const STREAM: RowId = 1;
const LAYERS: usize = 6;
const SLOWDOWN: f64 = 1.3;
const GAP_NS: i64 = 3_000;
const TRANSFER_NS: i64 = 90_000;
const LOADING_NS: i64 = 120_000;
const COPIED_BYTES_PER_NS: i64 = 40;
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

/// Its `Debug` text gives the guids, so a change to its name or fields changes every capture.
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
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.ranks).map(rocpd::file)
    }

    pub fn write(&self, folder: &Path, context: &Context) -> Result<()> {
        let files: Vec<PathBuf> = self.files().collect();
        write_ranks(folder, &files, context, |rank, path| {
            let writer = RankWriter::new(self, rank, path).writing(folder)?;
            writer.write().writing(folder)
        })
    }
}

struct RankWriter<'j> {
    job: &'j Job,
    rank: usize,
    capture: Capture,
    random: Rng,
    /// So far. Their number is the latest one's `stack_id`.
    calls: i64,
}

impl<'j> RankWriter<'j> {
    fn new(job: &'j Job, rank: usize, path: &Path) -> SqlResult<Self> {
        let clock = HostClock::uptime(host_of(rank), job.seed);
        Ok(Self {
            job,
            rank,
            capture: Capture::create(path, job, rank, job.ranks, clock)?,
            random: Rng::with_seed(!job.seed ^ ((rank as u64) << 16)),
            calls: 0,
        })
    }

    /// Every rank draws the same layer sizes, so a collective ends everywhere at once in true time.
    fn write(mut self) -> SqlResult<()> {
        self.describe()?;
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
            self.calls += 1;
            self.capture.step(self.calls, [began, now])?;
            now += 1_000 + i64::from(self.job.pause_ms) * 1_000_000;
        }
        self.capture.finish(now)
    }

    fn describe(&self) -> SqlResult<()> {
        self.capture.describe_stream(STREAM)?;
        self.capture.describe_code_object()?;
        let counter = text("SQ_WAVES");
        let counter = [("agent_id", GPU), ("name", counter), ("symbol", counter)];
        self.capture.insert_own("info_pmc", &counter)?;
        for (number, (name, _)) in KERNELS.into_iter().enumerate() {
            self.capture.describe_kernel(name, number)?;
        }
        Ok(())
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

    /// An event that belongs to the latest call.
    fn event(&mut self, category: &'static str, extdata: &str) -> SqlResult<RowId> {
        self.capture.event(category, self.calls, extdata)
    }

    /// Returns the call's event.
    fn call(&mut self, name: &'static str, interval: Interval) -> SqlResult<RowId> {
        self.calls += 1;
        self.capture.call(name, self.calls, interval)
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
        self.capture.insert("arg", &argument)?;
        let event = self.capture.dispatch(&Dispatch {
            stack_id: self.calls,
            symbol: kernel_id,
            stream: STREAM,
            blocks,
            interval: [start, end],
        })?;
        let waves = [
            ("event_id", Integer(event)),
            ("pmc_id", ONLY_ROW),
            ("value", Integer(4 * blocks)),
        ];
        self.capture.insert("pmc_event", &waves)?;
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
            (
                "name_id",
                self.capture.string("MEMORY_COPY_HOST_TO_DEVICE")?,
            ),
            ("src_agent_id", CPU),
            ("dst_agent_id", GPU),
            ("size", Integer(size)),
            ("stream_id", ONLY_ROW),
        ];
        let start = at + 8_000;
        let end = start + size / COPIED_BYTES_PER_NS;
        self.capture
            .insert_timed("memory_copy", [start, end], event, &copy)?;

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
        self.capture
            .insert_timed("memory_allocate", interval, event, &allocation)?;
        Ok(())
    }

    fn mark_warm(&mut self, at: i64) -> SqlResult<()> {
        self.calls += 1;
        let event = self.event(MARKER, r#"{"message":"warmup done"}"#)?;
        let name = self.capture.string(MARKER)?;
        let thread = self.capture.main_thread();
        let track = self
            .capture
            .insert_own("track", &[("tid", thread), ("name_id", name)])?;
        let sample = [
            ("track_id", Integer(track)),
            ("timestamp", self.capture.time(at)),
            ("event_id", Integer(event)),
        ];
        self.capture.insert("sample", &sample)?;
        Ok(())
    }
}
