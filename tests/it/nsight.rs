//! Exports of Nsight Systems as inputs.

use rusqlite::Connection;

use crate::support::*;

const BY_PID: &str = "
    SELECT pid, count(*), (SELECT count(*) FROM memory_copies c WHERE c.pid = k.pid),
           sum(duration), min(start)
    FROM kernels k GROUP BY 1 ORDER BY 1";

/// Processes 5 and 6, whose correlations repeat. A global id is pid << 24 | tid.
const EXPORT: &str = "
    CREATE TABLE META_DATA_EXPORT (name, value);
    CREATE TABLE TARGET_INFO_SESSION_START_TIME AS SELECT 1000000000000 AS utcEpochNs;
    CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
    INSERT INTO TARGET_INFO_SYSTEM_ENV
        VALUES ('Hostname', 'dgx1'), ('DeviceEnvironment', 'TOKEN=hush-hush');
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
    INSERT INTO StringIds VALUES
        (1, 'cudaLaunchKernel_v7000'), (2, 'gemm<float>'), (3, 'printed hush-hush'), (4, 'step');
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
        (20, 30, 5 << 24 | 50, 1, 1), (20, 30, 6 << 24 | 60, 1, 1);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
        start, end, deviceId, streamId, correlationId, globalPid, demangledName, gridX, blockX);
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
        (100, 200, 0, 7, 1, 5 << 24, 2, 3, 32), (100, 400, 1, 7, 1, 6 << 24, 2, 3, 32);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (
        start, end, deviceId, streamId, correlationId, globalPid, bytes, copyKind);
    INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (190, 220, 0, 8, 2, 5 << 24, 4096, 1);
    CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (
        start, end, deviceId, streamId, correlationId, globalPid);
    INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (250, 260, 0, 7, 3, 5 << 24);
    CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
    INSERT INTO NVTX_EVENTS VALUES
        (10, 40, 59, 'aten::mm, op_id = 7, sizes = [[2, 3], []], input_op_ids = [(0,-1)]', NULL,
         5 << 24 | 50),
        (5, NULL, 34, NULL, 4, 6 << 24 | 60),
        (1, NULL, 39, 'a thread', NULL, 9 << 24 | 90)";

fn with_export() -> (Sandbox, Connection) {
    let sandbox = Sandbox::new();
    sandbox.write("job/run.nsys-rep", "NVIDIA Tegra Profiler Report");
    let export = Connection::open(sandbox.path("job/run.sqlite")).unwrap();
    export.execute_batch(EXPORT).unwrap();
    (sandbox, export)
}

#[test]
fn an_export_gives_a_partition_for_each_process_and_no_environment() {
    let (sandbox, _) = with_export();
    sandbox
        .ok("merge job -d out")
        .says("--cuda-graph-trace=node");
    assert_sound(sandbox.path("out/merged.db"));
    let merged = std::fs::read(sandbox.path("out/merged.db")).unwrap();
    assert!(!String::from_utf8_lossy(&merged).contains("hush-hush"));
    let start = 1_000_000_000_100i64;
    let cases = [
        (
            BY_PID,
            json!([[5, 1, 1, 100, start], [6, 1, 0, 300, start]]),
        ),
        (
            "SELECT rank, hostname, pid FROM ranks ORDER BY 1",
            json!([[0, "dgx1", 5], [1, "dgx1", 6]]),
        ),
        (
            "SELECT name, tid, grid_x FROM kernels ORDER BY tid",
            json!([["gemm<float>", 50, 96], ["gemm<float>", 60, 96]]),
        ),
        (
            "SELECT DISTINCT name FROM regions WHERE stack_id = 1",
            json!([["cudaLaunchKernel"]]),
        ),
        ("SELECT name FROM markers WHERE pid = 6", json!([["step"]])),
        (
            "SELECT name, input_shapes, gpu_ns FROM operators",
            json!([["aten::mm", "[[2, 3], []]", 100]]),
        ),
        (
            "SELECT gpu, compute_ns, exposed_copy_ns, idle_ns FROM gpu_timeline",
            json!([[0, 110, 20, 30], [1, 300, 0, 0]]),
        ),
    ];
    for input in ["job", "out/merged.db"] {
        let (answers, _) = sandbox.query_all(input, &cases.each_ref().map(|(sql, _)| *sql));
        for ((sql, expected), answer) in cases.iter().zip(answers) {
            assert_eq!(json!(answer.unwrap().rows), *expected, "{input}: {sql}");
        }
    }
}

#[test]
fn normalised_times_are_not_shifted_twice_and_a_report_gets_its_command() {
    let (sandbox, export) = with_export();
    let normalised = "INSERT INTO META_DATA_EXPORT VALUES ('EXPORT_PARAM_TIME_NORMALIZE', 'true')";
    export.execute_batch(normalised).unwrap();
    assert_eq!(sandbox.number("job", "SELECT min(start) FROM kernels"), 100);
    sandbox.fails("info job/run.nsys-rep", "nsys export --type sqlite");
}

#[test]
fn mutated_exports_keep_each_kernel_or_say_so() {
    let mut random = fastrand::Rng::with_seed(14);
    let columns = [
        "start",
        "end",
        "deviceId",
        "streamId",
        "globalPid",
        "demangledName",
        "gridX",
    ];
    let values = [
        "NULL",
        "'text'",
        "-1",
        "1.5",
        "x'00'",
        "9223372036854775807",
        "-1 << 63",
    ];
    for _ in 0..12 {
        let (sandbox, export) = with_export();
        let [column, value] = [columns, values].map(|choices| random.choice(choices).unwrap());
        let edit =
            format!("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET {column} = {value} WHERE rowid = 1");
        export.execute_batch(&edit).unwrap();
        let ran = sandbox
            .try_query("job", "SELECT count(*) FROM rocpd_kernel_dispatch")
            .exits(0);
        let expected = if ran.stderr.contains("left out: 1 without") {
            1
        } else {
            2
        };
        assert_eq!(ran.rows(), [[expected]], "{edit}");
    }
}

#[test]
fn real_exports_give_their_known_figures() {
    let Some(folder) = shared("data/nsys") else {
        return;
    };
    let folder = folder.display();
    let sandbox = Sandbox::new();
    let expected: [[i64; 5]; 3] = [
        [144, 1993, 510, 270_875_926, 1_779_782_390_288_293_742],
        [145, 2017, 510, 264_324_724, 1_779_782_390_288_265_548],
        [945_961, 3, 1, 3840, 1_785_620_044_762_835_733],
    ];
    sandbox.ok(&format!("merge {folder} -d out"));
    assert_sound(sandbox.path("out/merged.db"));
    assert_eq!(sandbox.query("out/merged.db", BY_PID), expected);
}
