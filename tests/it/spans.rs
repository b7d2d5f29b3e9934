//! Times that cannot be right are kept, but set no span and no window.

use crate::support::*;

const MIDDLE: &str = "--start 25% --end 75%";
/// Three streamed counter samples for each kernel, stamped in ticks of 10 ns.
const ADD_SAMPLES_IN_TICKS: &str = "
    INSERT INTO rocpd_string@ (id, string) VALUES (900001, 'SPM');
    INSERT INTO rocpd_track@ (id, nid, pid, name_id)
        SELECT 900001, nid, id, 900001 FROM rocpd_info_process@;
    INSERT INTO rocpd_sample@ (track_id, timestamp, event_id)
        SELECT 900001, start / 10 + step.column1, event_id
        FROM rocpd_kernel_dispatch@, (VALUES (0), (1), (2)) step";
const IN_TICKS: &str = "FROM rocpd_sample WHERE track_id = 900001";

fn span_of(sandbox: &Sandbox, input: &str) -> Json {
    let info = sandbox.ok(&format!("info {input} --json")).stdout;
    serde_json::from_str::<Json>(&info).unwrap()["processes"][0]["time_range"].clone()
}

#[test]
fn impossible_times_move_no_window() {
    let sandbox = Sandbox::with_run(1, 4);
    let span = span_of(&sandbox, RANK_0);
    assert!(span["start"].is_i64());
    let windows = [MIDDLE, "--end +1s", "--start +2ms"];
    let kernels = |input: &str| windows.map(|window| sandbox.kernels(&format!("{input} {window}")));
    let expected = kernels(RANK_0);
    assert!(expected.iter().all(|count| *count > 0), "{expected:?}");
    let edits = [
        "start = 0, \"end\" = 0",
        "start = 0",
        "start = 5, \"end\" = 9",
        "start = start + 86400000000000, \"end\" = \"end\" + 86400000000000",
    ];
    for edit in edits {
        sandbox.copy(RANK_0, "edited.db");
        sandbox.edit(
            "edited.db",
            &format!("UPDATE rocpd_region@ SET {edit} WHERE id = 20"),
        );
        sandbox.ok("merge edited.db -d out -f parquet");
        for input in ["edited.db", "out/merged.rpdb"] {
            assert_eq!(kernels(input), expected, "{edit} in {input}");
            assert_eq!(span_of(&sandbox, input), span, "{edit} in {input}");
        }
    }
}

#[test]
fn a_life_that_holds_no_event_is_not_believed() {
    let sandbox = Sandbox::with_run(1, 4);
    let expected = sandbox.kernels(&format!("{RUN} {MIDDLE}"));
    sandbox.edit(RANK_0, "UPDATE rocpd_info_process@ SET init = 1, fini = 2");
    assert_eq!(sandbox.kernels(&format!("{RUN} {MIDDLE}")), expected);
}

#[test]
fn samples_in_gpu_ticks_go_with_their_kernels() {
    let sandbox = Sandbox::with_run(1, 4);
    let kernels = sandbox.kernels(&format!("{RUN} {MIDDLE}"));
    sandbox.edit(RANK_0, ADD_SAMPLES_IN_TICKS);
    // Without a recorded life, only their track gives them away.
    sandbox.edit(RANK_0, "UPDATE rocpd_info_process@ SET init = 0, fini = 0");
    sandbox.ok(&format!("merge {RUN} {MIDDLE} -d out"));
    sandbox.ok(&format!("merge {RUN} {MIDDLE} -d out -f parquet"));
    assert_sound(sandbox.path("out/merged.db"));
    for input in [
        &format!("{RUN} {MIDDLE}"),
        "out/merged.db",
        "out/merged.rpdb",
    ] {
        assert_eq!(sandbox.kernels(input), kernels, "{input}");
        let samples = sandbox.number(input, &format!("SELECT count(*) {IN_TICKS}"));
        assert_eq!(samples, 3 * kernels, "{input}");
    }
}

#[test]
fn alignment_leaves_gpu_ticks_as_they_are() {
    let sandbox = Sandbox::with_run(6, 2);
    for capture in sandbox.databases(RUN) {
        sandbox.edit(capture.to_str().unwrap(), ADD_SAMPLES_IN_TICKS);
    }
    let aligned = format!("{RUN} --align start");
    let ticks = format!("SELECT timestamp {IN_TICKS} ORDER BY 1");
    let others = "SELECT timestamp FROM rocpd_sample WHERE track_id <> 900001 ORDER BY 1";
    assert_eq!(sandbox.query(&aligned, &ticks), sandbox.query(RUN, &ticks));
    assert_ne!(sandbox.query(&aligned, others), sandbox.query(RUN, others));
}

#[test]
fn a_bare_small_number_is_not_taken_for_a_time_in_silence() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox
        .run(&format!("info {RUN} --start 1.5"))
        .exits(2)
        .says("+1.5s");
    sandbox.ok(&format!("info {RUN} --start 2")).says("+2s");
    assert_eq!(sandbox.ok(&format!("info {RUN} --start 0")).stderr, "");
}

#[test]
fn a_marker_at_time_0_bounds_no_window() {
    let sandbox = Sandbox::with_run(1, 1);
    let name = sandbox.query(RUN, "SELECT name FROM markers ORDER BY start")[0][0].clone();
    sandbox.edit(RANK_0, "UPDATE rocpd_region@ SET start = 0");
    let window = format!("--start-marker '{}#1'", name.as_str().unwrap());
    sandbox.fails(&format!("info {RUN} {window}"), "has the time 0");
}
