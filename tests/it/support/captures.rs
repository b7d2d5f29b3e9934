//! Simulated stand-ins for the real captures, so that every test on `../shared` has a twin that
//! runs anywhere.

use std::fs;

use rusqlite::Connection;

use super::{Sandbox, open, texts};

/// Two files of `Sandbox::with_simulated_mixed_run`, of an earlier and a later schema version.
pub const MIXED_EARLIER: &str = "mixed/node000/4100_results.db";
pub const MIXED_LATER: &str = "mixed/node000/4110_results.db";

const LATER_VERSION: &str = "
    UPDATE rocpd_metadata@ SET value = '3.0.1' WHERE tag = 'schema_version';
    ALTER TABLE rocpd_kernel_dispatch@ ADD COLUMN graph_exec_id INTEGER DEFAULT 7;
    ALTER TABLE rocpd_kernel_dispatch@ ADD COLUMN graph_node_id INTEGER DEFAULT 0";

/// A real profiler's agent can have a uuid above 2^63, which SQLite stores as a REAL.
const WIDE_UUID: &str = "UPDATE rocpd_info_agent@ SET uuid = 1.5e19 WHERE type = 'GPU'";

/// Writes the events of the database attached as `new` as an `.rpd` file. A call has the id of its
/// stack, which links it to its operations.
const TO_RPD: &str = "
    CREATE TABLE rocpd_string (id INTEGER PRIMARY KEY, string TEXT UNIQUE);
    CREATE TABLE rocpd_api (
        id INTEGER PRIMARY KEY, pid INT, tid INT, start INT, end INT, apiName_id INT, args_id INT);
    CREATE TABLE rocpd_op (
        id INTEGER PRIMARY KEY, gpuId INT, queueId INT, start INT, end INT,
        description_id INT, opType_id INT);
    CREATE TABLE rocpd_api_ops (id INTEGER PRIMARY KEY, api_id INT, op_id INT);
    CREATE TABLE rocpd_kernelapi (
        api_ptr_id INTEGER PRIMARY KEY, gridX INT, gridY INT, gridZ INT,
        workgroupX INT, workgroupY INT, workgroupZ INT,
        groupSegmentSize INT, privateSegmentSize INT);
    CREATE TABLE rocpd_copyapi (api_ptr_id INTEGER PRIMARY KEY, size INT);
    CREATE VIEW api AS SELECT * FROM rocpd_api;
    CREATE VIEW op AS
        SELECT o.*, s.string AS opType FROM rocpd_op o JOIN rocpd_string s ON s.id = o.opType_id;

    CREATE TEMP TABLE calls AS
        SELECT stack_id, pid, tid, start, end, name, '' AS args
        FROM new.regions WHERE category LIKE 'HIP%'
        UNION ALL SELECT stack_id, pid, tid, start, end, 'UserMarker', name FROM new.markers;
    CREATE TEMP TABLE operations AS
        SELECT stack_id, agent_type_index AS gpu, start, end, name,
               iif(kernel_id = 3, 'Task', 'KernelExecution') AS kind
        FROM new.kernels
        UNION ALL SELECT stack_id, dst_agent_type_index, start, end, '', 'CopyHostToDevice'
        FROM new.memory_copies
        UNION ALL SELECT stack_id, agent_type_index, start, end, '', 'FillBuffer'
        FROM new.memory_allocations WHERE type = 'ALLOC';

    INSERT INTO rocpd_string (string)
        SELECT name FROM calls UNION SELECT args FROM calls
        UNION SELECT name FROM operations UNION SELECT kind FROM operations;
    INSERT INTO rocpd_api
        SELECT stack_id, pid, tid, start, end, n.id, a.id FROM calls
        JOIN main.rocpd_string n ON n.string = name JOIN main.rocpd_string a ON a.string = args;
    INSERT INTO rocpd_op
        SELECT operations.rowid, gpu, 0, start, end, n.id, k.id FROM operations
        JOIN main.rocpd_string n ON n.string = name JOIN main.rocpd_string k ON k.string = kind;
    INSERT INTO rocpd_api_ops SELECT rowid, stack_id, rowid FROM operations;
    INSERT INTO rocpd_kernelapi
        SELECT stack_id, grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z,
               lds_size, scratch_size
        FROM new.kernels;
    INSERT INTO rocpd_copyapi SELECT stack_id, size FROM new.memory_copies";

impl Sandbox {
    /// A simulated run in `mixed`, with what real ones have and the simulator leaves out: two
    /// schema versions, a REAL in an INTEGER column, and views in each capture.
    pub fn with_simulated_mixed_run(ranks: usize) -> Self {
        let sandbox = Self::with_run(ranks, 2);
        fs::rename(sandbox.path(super::RUN), sandbox.path("mixed")).unwrap();
        sandbox.edit(MIXED_EARLIER, WIDE_UUID);
        sandbox.edit(MIXED_LATER, LATER_VERSION);
        for capture in sandbox.databases("mixed") {
            sandbox.add_views(capture.to_str().unwrap());
        }
        sandbox
    }

    /// Gives a capture the views of its own merge, but for those on a merge's manifest.
    fn add_views(&self, capture: &str) {
        self.ok(&format!("merge '{capture}' -d job -o alone"));
        let missing = "SELECT sql FROM main.sqlite_master
            WHERE type = 'view' AND sql NOT LIKE '%rankfold_%'
              AND name NOT IN (SELECT name FROM capture.sqlite_master)";
        let merged = open(self.path("job/alone.db"));
        merged.execute("ATTACH ?1 AS capture", [capture]).unwrap();
        let views = texts(&merged, missing).join(";\n");
        let (sqlite, _) = self.writable(capture);
        sqlite.execute_batch(&views).unwrap();
    }

    /// Writes `trace_0.rpd` and so on, for up to four simulated ranks, which share one clock.
    pub fn simulate_rpd(&self, folder: &str, ranks: usize, steps: usize) {
        assert!(ranks <= 4, "a simulated host has four ranks");
        self.simulate("source", &format!("--ranks {ranks} --steps {steps}"));
        fs::create_dir_all(self.path(folder)).unwrap();
        for rank in 0..ranks {
            self.ok(&format!("merge source/captures --ranks {rank} -d source"));
            let merged = self.path("source/merged.db");
            let rpd = Connection::open(self.path(format!("{folder}/trace_{rank}.rpd"))).unwrap();
            rpd.execute("ATTACH ?1 AS new", [merged.to_str()]).unwrap();
            rpd.execute_batch(&format!("BEGIN; {TO_RPD}; COMMIT"))
                .unwrap();
        }
        fs::remove_dir_all(self.path("source")).unwrap();
    }
}
