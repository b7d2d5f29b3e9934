//! One rank's rocpd database, as rocprofv3 would write it.
//!
//! It takes true times, and stores those of the rank's host. What happens when is the caller's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Result as SqlResult};

use super::hosts::{HostClock, Interval, gpu_of, host_of, hostname, pid};
use crate::cells::Cell::{self, Integer};
use crate::source::baseline;

pub const MARKER: &str = "MARKER_CORE_RANGE_API";

/// The rows that describe a process are numbered in the order of `describe_gpu`.
pub const CPU: Cell<'static> = Integer(1);
pub const GPU: Cell<'static> = Integer(2);
pub const ONLY_ROW: Cell<'static> = Integer(1);

pub type RowId = i64;
/// A column's name, and its cell.
type Field<'a> = (&'a str, Cell<'a>);

/// Relative to the folder of captures. The names repeat from host to host.
pub fn file(rank: usize) -> PathBuf {
    format!("{}/{}_results.db", hostname(host_of(rank)), pid(rank)).into()
}

pub fn text(text: &str) -> Cell<'_> {
    Cell::text(text)
}

pub struct Dispatch {
    /// That of its launch.
    pub stack_id: i64,
    pub symbol: RowId,
    pub stream: RowId,
    pub blocks: i64,
    pub interval: Interval,
}

pub struct Capture {
    rank: usize,
    sqlite: Connection,
    suffix: String,
    clock: HostClock,
    strings: HashMap<&'static str, RowId>,
    nid: Cell<'static>,
    pid: Cell<'static>,
}

impl Capture {
    /// With the rows of its host, process and GPU. The guid depends on `job` and `rank` alone.
    pub fn create(
        path: &Path,
        job: &impl std::fmt::Debug,
        rank: usize,
        world_size: usize,
        clock: HostClock,
    ) -> SqlResult<Self> {
        let guid = baseline::derived_guid(format!("{job:?} {rank}").as_bytes());
        let sqlite = Connection::open(path)?;
        sqlite.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        baseline::create(&sqlite, &guid)?;
        let capture = Self {
            rank,
            sqlite,
            suffix: baseline::suffix_for(&guid),
            clock,
            strings: HashMap::new(),
            nid: Integer(7000 + host_of(rank) as i64),
            pid: Integer(pid(rank)),
        };
        capture.describe_process(world_size)?;
        capture.describe_gpu()?;
        Ok(capture)
    }

    /// The process ends at `true_ns`.
    pub fn finish(self, true_ns: i64) -> SqlResult<()> {
        let suffix = &self.suffix;
        let end = format!("UPDATE rocpd_info_process{suffix} SET fini = ?1, \"end\" = ?1");
        self.sqlite.execute(&end, [self.time(true_ns)])?;
        self.sqlite.execute_batch("COMMIT")
    }

    pub fn time(&self, true_ns: i64) -> Cell<'static> {
        Integer(self.clock.time(true_ns))
    }

    pub fn main_thread(&self) -> Cell<'static> {
        self.pid
    }

    pub fn insert(&self, table: &str, fields: &[Field<'_>]) -> SqlResult<RowId> {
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
    pub fn insert_own(&self, table: &str, fields: &[Field<'_>]) -> SqlResult<RowId> {
        let owner = [("nid", self.nid), ("pid", self.pid)];
        self.insert(table, &[&owner, fields].concat())
    }

    /// A row of the main thread.
    pub fn insert_timed(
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

    pub fn string(&mut self, string: &'static str) -> SqlResult<Cell<'static>> {
        if !self.strings.contains_key(string) {
            let id = self.insert("string", &[("string", text(string))])?;
            self.strings.insert(string, id);
        }
        Ok(Integer(self.strings[string]))
    }

    pub fn event(
        &mut self,
        category: &'static str,
        stack_id: i64,
        extdata: &str,
    ) -> SqlResult<RowId> {
        let event = [
            ("category_id", self.string(category)?),
            ("stack_id", Integer(stack_id)),
            ("parent_stack_id", Integer(0)),
            ("correlation_id", Integer(0)),
            ("extdata", text(extdata)),
        ];
        self.insert("event", &event)
    }

    pub fn region(&mut self, event: RowId, name: &'static str, time: Interval) -> SqlResult<()> {
        let name = self.string(name)?;
        self.insert_timed("region", time, event, &[("name_id", name)])?;
        Ok(())
    }

    /// A call of the HIP runtime. Returns its event.
    pub fn call(&mut self, name: &'static str, stack_id: i64, time: Interval) -> SqlResult<RowId> {
        let event = self.event("HIP_RUNTIME_API", stack_id, "{}")?;
        self.region(event, name, time)?;
        Ok(event)
    }

    /// A marker range named `step`.
    pub fn step(&mut self, stack_id: i64, time: Interval) -> SqlResult<()> {
        let event = self.event(MARKER, stack_id, r#"{"message":"step"}"#)?;
        self.region(event, "roctxThreadRangeA", time)
    }

    /// Returns the kernel's event.
    pub fn dispatch(&mut self, kernel: &Dispatch) -> SqlResult<RowId> {
        let event = self.event("KERNEL_DISPATCH", kernel.stack_id, "{}")?;
        let dispatch = [
            ("agent_id", GPU),
            ("kernel_id", Integer(kernel.symbol)),
            ("dispatch_id", Integer(kernel.stack_id)),
            ("queue_id", Integer(kernel.stream)),
            ("stream_id", Integer(kernel.stream)),
            ("private_segment_size", Integer(0)),
            ("group_segment_size", Integer(0)),
            ("workgroup_size_x", Integer(256)),
            ("workgroup_size_y", Integer(1)),
            ("workgroup_size_z", Integer(1)),
            ("grid_size_x", Integer(256 * kernel.blocks)),
            ("grid_size_y", Integer(1)),
            ("grid_size_z", Integer(1)),
        ];
        self.insert_timed("kernel_dispatch", kernel.interval, event, &dispatch)?;
        Ok(event)
    }

    /// A stream with a queue of its own, which has the same id.
    pub fn describe_stream(&self, id: RowId) -> SqlResult<()> {
        for (table, kind) in [("info_queue", "Queue"), ("info_stream", "Stream")] {
            let name = format!("{kind} {id}");
            self.insert_own(table, &[("id", Integer(id)), ("name", text(&name))])?;
        }
        Ok(())
    }

    /// The one that holds all kernels.
    pub fn describe_code_object(&self) -> SqlResult<RowId> {
        let code_object = [("agent_id", GPU), ("uri", text("memory://simulated"))];
        self.insert_own("info_code_object", &code_object)
    }

    /// `number` tells apart the mangled names of a template's instances.
    pub fn describe_kernel(&self, name: &str, number: usize) -> SqlResult<RowId> {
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
        self.insert_own("info_kernel_symbol", &symbol)
    }

    fn describe_process(&self, world_size: usize) -> SqlResult<()> {
        let host = hostname(host_of(self.rank));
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
            "WORLD_SIZE": world_size.to_string(),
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
        let gpu = gpu_of(self.rank);
        for (kind, index, type_index) in [("CPU", 0, 0), ("GPU", gpu + 1, gpu)] {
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
        Ok(())
    }
}
