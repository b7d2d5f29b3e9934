//! What rocprofiler-systems samples: readings of devices, and call stacks.

use crate::convert::{ask_perfetto, has_perfetto};
use crate::support::*;

const TRACE: &str = "out/out_results.pftrace";

/// Two polls of two GPUs. Temperature is read 1 µs after power, and stored before it.
fn polled() -> Sandbox {
    let mut capture = Capture::default();
    for (agent, time, power) in [(GPU, SECOND, 100.0), (OTHER_GPU, 2 * SECOND, 200.0)] {
        for later in [0, MS] {
            let poll = capture.event("amd_smi", 0);
            capture.sample(poll, "power", time + later);
            capture.sample(poll, "temp", time + later + US);
            capture.value(poll, "temp", agent, 50.0);
            capture.value(poll, "power", agent, power + (later / MS) as f64);
        }
    }
    Sandbox::with_captures(&[capture])
}

#[test]
fn readings_pair_values_with_samples_by_name() {
    let sandbox = polled();
    let sql = "SELECT name, timestamp, value FROM readings WHERE agent_abs_index = 1 ORDER BY 2";
    let expected = json!([
        ["power", SECOND, 100.0],
        ["temp", SECOND + US, 50.0],
        ["power", SECOND + MS, 101.0],
        ["temp", SECOND + MS + US, 50.0]
    ]);
    sandbox.assert_query(sql, expected.clone());
    sandbox.ok(&format!("merge {RUN} -d out"));
    assert_rows(sandbox.select("out/merged.db", sql), expected.clone());
    if cfg!(feature = "lake") {
        sandbox.ok(&format!("export {RUN} --to lake --run a"));
        assert_rows(sandbox.query("lake", sql), expected);
    }
}

#[test]
fn readings_are_rows_of_a_csv_file_and_counter_tracks() {
    let sandbox = polled();
    sandbox.ok(&format!(
        "convert {RUN} -f csv pftrace -d out --engine datafusion"
    ));
    let table = sandbox.read("out/out_readings_trace.csv").replace('"', "");
    assert_eq!(table.lines().count(), 1 + 8);
    assert!(
        table.contains(",power,Agent 2,201.0,W,2001000000\n"),
        "{table}"
    );
    if has_perfetto() {
        let series = "SELECT name, unit, count(*), max(value)
            FROM counter JOIN counter_track t ON t.id = track_id GROUP BY t.id ORDER BY name";
        let expected = json!([
            [
                ["power on Agent [1] (GPU)", "W", 2, 101.0],
                ["power on Agent [2] (GPU)", "W", 2, 201.0],
                ["temp on Agent [1] (GPU)", "W", 2, 50.0],
                ["temp on Agent [2] (GPU)", "W", 2, 50.0]
            ],
            [[0]]
        ]);
        let answers = ask_perfetto(&sandbox, TRACE, &[series, "SELECT count(*) FROM slice"]);
        assert_eq!(json!(answers), expected);
    }
}

#[test]
fn sampled_stacks_have_their_own_track_and_streamed_counters_are_no_instants() {
    let mut capture = Capture::default();
    for frame in ["main", "train"] {
        let event = capture.event("timer_sampling", 0);
        capture.region(event, frame, SECOND, SECOND + MS);
        capture.sample(event, "Timer samples", SECOND);
    }
    let dispatch = capture.kernel("gemm", SECOND + 200 * US, SECOND + 300 * US);
    capture.sample(dispatch, "SPM", 5);
    capture.value(dispatch, "SQ_WAVES", GPU, 1.0);
    let lone = capture.event("user", 0);
    capture.sample(lone, "tick", 2 * SECOND);
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query(
        "SELECT (SELECT count(*) FROM readings), (SELECT count(*) FROM anomalies)",
        json!([[0, 0]]),
    );
    sandbox.ok(&format!(
        "convert {RUN} -f pftrace otf2 -d out --engine datafusion"
    ));
    if has_perfetto() {
        let slices = "SELECT slice.name, depth, ifnull(t.name GLOB 'SAMPLED STACKS*', 0)
            FROM slice JOIN track t ON t.id = track_id ORDER BY ts, depth";
        let expected = json!([
            ["main", 0, 1],
            ["train", 1, 1],
            ["hipLaunchKernel", 0, 0],
            ["gemm", 0, 0],
            ["tick", 0, 0]
        ]);
        assert_rows(ask_perfetto(&sandbox, TRACE, &[slices]).remove(0), expected);
    }
    if has_program("otf2-print") {
        let mut print = sandbox.program("otf2-print");
        finish(print.args(["-G", "out/out_results.otf2"]))
            .exits(0)
            .prints("Thread 4100, Sampled Stacks");
    }
}

#[test]
fn the_real_capture_keeps_all_readings_and_copies() {
    let Some(path) = shared("data/rocprof-sys/sampled-metrics.db") else {
        return;
    };
    let sandbox = Sandbox::new();
    let input = path.to_str().unwrap();
    assert_eq!(sandbox.number(input, "SELECT count(*) FROM readings"), 2684);
    let copies = "SELECT gpu, copies, to_gpu_gb_per_s > 0, to_host_gb_per_s > 0 FROM memory";
    assert_rows(sandbox.query(input, copies), json!([[2, 48, 1, 1]]));
}
