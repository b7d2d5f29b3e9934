//! Captures whose few events a test spells out, so that its answers can be checked by eye.

use super::{RUN, Sandbox};

pub const US: i64 = 1000;
pub const MS: i64 = 1000 * US;
pub const SECOND: i64 = 1000 * MS;

/// The ids of the agents.
pub const CPU: i64 = 1;
pub const GPU: i64 = 2;
pub const OTHER_GPU: i64 = 3;

const EMPTIED: [&str; 11] = [
    "kernel_dispatch",
    "memory_copy",
    "memory_allocate",
    "region",
    "sample",
    "arg",
    "pmc_event",
    "event",
    "track",
    "info_pmc",
    "info_kernel_symbol",
];

/// Lets ids start at 1 again, and adds the second GPU.
const RESET: &str = "
    DELETE FROM sqlite_sequence;
    INSERT INTO rocpd_info_agent@ (id, nid, pid, type, absolute_index, logical_index, type_index)
    SELECT 3, nid, pid, type, absolute_index + 1, logical_index + 1, type_index + 1
    FROM rocpd_info_agent@ WHERE type = 'GPU';";

/// The SQL that fills one process. It lives from 1 µs to 100 s, and has one thread.
#[derive(Default)]
pub struct Capture {
    sql: String,
    events: i64,
    kernels: i64,
    operations: i64,
}

impl Capture {
    pub fn add(&mut self, statement: &str) {
        self.sql += &format!("{statement};\n");
    }

    /// Inserts a row that also names the process.
    fn insert(&mut self, table: &str, columns: &str, values: &str) {
        self.add(&format!(
            "INSERT INTO rocpd_{table}@ (nid, pid, {columns}) SELECT nid, id, {values} FROM rocpd_info_process@"
        ));
    }

    /// An expression for the text's id.
    fn string(&mut self, text: &str) -> String {
        self.add(&format!(
            "INSERT OR IGNORE INTO rocpd_string@ (string) VALUES ('{text}')"
        ));
        format!("(SELECT id FROM rocpd_string@ WHERE string = '{text}')")
    }

    pub fn event(&mut self, category: &str, stack_id: i64) -> i64 {
        self.events += 1;
        let id = self.events;
        let category = self.string(category);
        self.add(&format!(
            "INSERT INTO rocpd_event@ (id, category_id, stack_id) VALUES ({id}, {category}, {stack_id})"
        ));
        id
    }

    pub fn region(&mut self, event: i64, name: &str, start: i64, end: i64) {
        let name = self.string(name);
        let values = format!("pid, {start}, {end}, {name}, {event}");
        self.insert("region", "tid, start, end, name_id, event_id", &values);
    }

    pub fn marker(&mut self, message: &str, start: i64, end: i64) {
        let event = self.event("MARKER_CORE_RANGE_API", 0);
        self.add(&format!(
            "UPDATE rocpd_event@ SET extdata = json_object('message', '{message}') WHERE id = {event}"
        ));
        self.region(event, "roctxThreadRangeA", start, end);
    }

    /// Its dispatch id, symbol and stack id are all its number, from 1. Returns its event.
    pub fn untraced_kernel(&mut self, name: &str, start: i64, end: i64) -> i64 {
        self.kernels += 1;
        let id = self.kernels;
        let event = self.event("KERNEL_DISPATCH", id);
        let symbol = format!("{id}, 1, '{name}'");
        self.insert(
            "info_kernel_symbol",
            "id, code_object_id, display_name",
            &symbol,
        );
        self.insert(
            "kernel_dispatch",
            "tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end, event_id,
             workgroup_size_x, workgroup_size_y, workgroup_size_z,
             grid_size_x, grid_size_y, grid_size_z",
            &format!("pid, {GPU}, {id}, {id}, 1, 1, {start}, {end}, {event}, 1, 1, 1, 1, 1, 1"),
        );
        event
    }

    pub fn kernel_called_at(&mut self, called: i64, name: &str, start: i64, end: i64) -> i64 {
        let call = self.event("HIP_RUNTIME_API", self.kernels + 1);
        self.region(call, "hipLaunchKernel", called, called + US);
        self.untraced_kernel(name, start, end)
    }

    pub fn kernel(&mut self, name: &str, start: i64, end: i64) -> i64 {
        self.kernel_called_at(start - 2 * US, name, start, end)
    }

    /// `place` is a queue for scratch memory, and otherwise an address.
    pub fn memory(&mut self, kind: &str, level: &str, agent: i64, place: i64, size: i64) {
        self.operations += 1;
        let at = SECOND + self.operations * US;
        let address_and_queue = match level {
            "SCRATCH" => format!("0, {place}"),
            _ => format!("{place}, NULL"),
        };
        self.insert(
            "memory_allocate",
            "tid, type, level, agent_id, address, queue_id, size, start, end",
            &format!("pid, '{kind}', '{level}', {agent}, {address_and_queue}, {size}, {at}, {at}"),
        );
    }

    /// It takes 100 ns, and both of its ends name `agent`.
    pub fn copy(&mut self, name: &str, agent: i64, size: i64) {
        let name = self.string(name);
        self.insert(
            "memory_copy",
            "name_id, src_agent_id, dst_agent_id, size, stream_id, start, end",
            &format!("{name}, {agent}, {agent}, {size}, 1, {SECOND}, {SECOND} + 100"),
        );
    }

    pub fn sample(&mut self, event: i64, track: &str, time: i64) {
        let name = self.string(track);
        self.insert("track", "name_id", &name);
        self.add(&format!(
            "INSERT INTO rocpd_sample@ (track_id, timestamp, event_id)
             SELECT max(id), {time}, {event} FROM rocpd_track@"
        ));
    }

    pub fn value(&mut self, event: i64, counter: &str, agent: i64, value: f64) {
        let values = format!("{agent}, '{counter}', '{counter}', 'W'");
        self.insert("info_pmc", "agent_id, name, symbol, units", &values);
        self.add(&format!(
            "INSERT INTO rocpd_pmc_event@ (pmc_id, event_id, value)
             SELECT max(id), {event}, {value} FROM rocpd_info_pmc@"
        ));
    }
}

impl Sandbox {
    /// With up to four ranks of one host in `RUN`.
    pub fn with_captures(captures: &[Capture]) -> Self {
        let sandbox = Self::with_run(captures.len(), 1);
        let emptying = EMPTIED
            .map(|table| format!("DELETE FROM rocpd_{table}@;"))
            .concat();
        let life = format!("UPDATE rocpd_info_process@ SET init = {US}, fini = 100 * {SECOND};");
        for (file, capture) in sandbox.databases(RUN).iter().zip(captures) {
            let events = &capture.sql;
            let sql = format!("BEGIN; {emptying} {RESET} {life} {events} COMMIT");
            sandbox.edit(file.to_str().unwrap(), &sql);
        }
        sandbox
    }

    /// Asks both engines, which must agree.
    #[track_caller]
    pub fn assert_query(&self, sql: &str, expected: super::Json) {
        for engine in ["datafusion", "sqlite"] {
            let rows = self.query(&format!("{RUN} --engine {engine}"), sql);
            super::assert_rows(rows, expected.clone());
        }
    }
}

/// Ranks that compute and then meet, for each of `exchanges`. They start `delays` apart, and `slow`
/// takes 25 µs longer each time. A collective ends 14 µs after the last rank has arrived.
pub fn job(compute: &str, exchanges: &[&str], delays: &[i64], slow: Option<usize>) -> Vec<Capture> {
    let mut captures: Vec<Capture> = delays.iter().map(|_| Capture::default()).collect();
    let mut ready: Vec<i64> = delays.iter().map(|delay| SECOND + delay).collect();
    for (round, exchange) in (0..).zip(exchanges) {
        let work = (100 + round * 37 % 200) * US;
        let arrival = |rank: usize| ready[rank] + work + i64::from(slow == Some(rank)) * 25 * US;
        let end = (0..delays.len()).map(arrival).max().unwrap() + 14 * US;
        for (rank, capture) in captures.iter_mut().enumerate() {
            capture.kernel(compute, ready[rank], arrival(rank));
            capture.kernel(exchange, arrival(rank), end);
        }
        ready.fill(end + 4 * US);
    }
    captures
}
