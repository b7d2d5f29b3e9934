//! Captures that are well formed but mislead: each is listed, and warned of where it matters.

use crate::support::*;

const LISTED: &str = "SELECT kind, events, example_id, example_ns FROM anomalies";

fn overlong_kernel() -> Sandbox {
    let mut capture = Capture::default();
    for index in 0..10 {
        let start = SECOND + index * MS;
        // The others overlap by 300 ns, which is ordinary.
        let length = if index == 3 { 3 * SECOND } else { MS + 300 };
        capture.kernel("gemm", start, start + length);
    }
    Sandbox::with_captures(&[capture])
}

#[test]
fn an_overlong_kernel_is_kept_and_warned_of_by_what_it_distorts() {
    let sandbox = overlong_kernel();
    sandbox.assert_query(LISTED, json!([["overlong_kernel", 1, 4, 3 * SECOND]]));
    assert_eq!(sandbox.kernels(RUN), 10);
    for command in [
        "summary",
        "analyze idle",
        "analyze overlap",
        "convert -f pftrace -i",
    ] {
        sandbox
            .ok(&format!("{command} {RUN}"))
            .says("dispatch 4 claims 3.00 s, while 6 later kernels");
    }
    sandbox
        .try_query(RUN, "SELECT * FROM top_kernels")
        .says("overlong_kernel");
    let own_table = "WITH top AS (SELECT 1 AS idle) SELECT * FROM top";
    assert_eq!(sandbox.try_query(RUN, own_table).exits(0).stderr, "");
}

#[test]
fn info_check_and_the_report_show_anomalies() {
    let sandbox = overlong_kernel();
    for command in ["info", "check"] {
        sandbox
            .ok(&format!("{command} {RUN}"))
            .prints("overlong_kernel");
        let listed = sandbox.ok(&format!("{command} {RUN} --json")).json();
        assert_eq!(listed["anomalies"][0]["kind"], "overlong_kernel");
        assert_eq!(listed["anomalies"][0]["events"], 1);
    }
    sandbox
        .ok(&format!("report {RUN} -o -"))
        .prints("<h2>Anomalies</h2>")
        .prints("dispatch 4 claims");
}

#[test]
fn a_step_has_kernels_if_one_starts_or_is_launched_in_it() {
    let mut capture = Capture::default();
    for (index, name) in (0..).zip(["step", "step", "step", "ProfilerStep#3", "save"]) {
        let start = SECOND + index * MS;
        capture.marker(name, start, start + MS - 1);
    }
    capture.kernel("gemm", SECOND + 10 * US, SECOND + 20 * US);
    capture.kernel_called_at(SECOND + MS + US, "gemm", 2 * SECOND, 2 * SECOND + US);
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query(
        "SELECT kind, events FROM anomalies",
        json!([["step_without_kernels", 2]]),
    );
    sandbox
        .ok(&format!("analyze idle {RUN}"))
        .says("2 steps without kernels");
}

#[test]
fn impossible_times_are_kept_but_measure_nothing() {
    let mut capture = Capture::default();
    for start in [SECOND, SECOND + 100 * US] {
        capture.kernel("gemm", start, start + 90 * US);
    }
    capture.kernel_called_at(SECOND, "lost", 0, 0);
    capture.kernel_called_at(SECOND, "lost", 900 * SECOND, 901 * SECOND);
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query(LISTED, json!([["impossible_time", 2, 4, 800 * SECOND]]));
    assert_eq!(sandbox.kernels(RUN), 4);
    let expected = json!([[190 * US, 10 * US]]);
    sandbox.assert_query("SELECT span_ns, idle_ns FROM idle", expected.clone());
    sandbox.assert_query("SELECT span_ns, neither_ns FROM overlap", expected);
    sandbox
        .ok(&format!("report {RUN} -o -"))
        .prints(">190.00 µs</text>");
}

#[test]
fn a_kernel_before_its_launch_is_counted() {
    let mut capture = Capture::default();
    for (index, delay) in (0..).zip([2 * US, -5 * US, 0, -US]) {
        let start = SECOND + index * MS;
        capture.kernel_called_at(start - delay, "gemm", start, start + 50 * US);
    }
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query(LISTED, json!([["start_before_launch", 2, 2, 5 * US]]));
    for command in ["analyze idle", "convert -f pftrace -i"] {
        sandbox
            .ok(&format!("{command} {RUN}"))
            .says("2 kernels starting before the launch");
    }
}

#[test]
fn counter_values_that_the_views_leave_out_are_counted() {
    let mut capture = Capture::default();
    let dispatch = capture.kernel("gemm", SECOND, SECOND + US);
    let poll = capture.event("amd_smi", 0);
    capture.sample(poll, "power", SECOND);
    for event in [dispatch, 0, poll, 0] {
        capture.value(event, "power", GPU, 1.0);
    }
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query(LISTED, json!([["counter_without_dispatch", 2, 2, null]]));
    let warning = "2 counter values without a dispatch";
    sandbox
        .try_query(RUN, "SELECT count(*) FROM counters_collection")
        .says(warning);
    sandbox.ok(&format!("convert {RUN} -f csv")).says(warning);
}

#[test]
fn an_orphaned_counter_value_is_warned_of_however_little_a_statement_reads() {
    let sandbox = Sandbox::with_run(3, 4);
    let statements = [
        "SELECT name, sum(counter_value) FROM pmc_events GROUP BY 1",
        "SELECT * FROM pmc_events WHERE id < 3",
        "SELECT * FROM pmc_events LIMIT 0",
    ];
    for sql in statements {
        let ran = sandbox.try_query(RUN, sql).exits(0);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }
    for event in ["NULL", "1 << 40"] {
        let change = format!("UPDATE rocpd_pmc_event@ SET event_id = {event} WHERE id = 9");
        sandbox.edit(RANK_1, &change);
        sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
        for input in [RUN, "out/merged.rpdb"] {
            for sql in statements {
                let ran = sandbox.try_query(input, sql).exits(0);
                ran.says("1 counter value without a dispatch on rank 1");
            }
        }
    }
}

#[test]
fn a_late_start_makes_no_straggler_and_hides_none() {
    let exchanges = ["ncclDevKernel_Generic"; 12];
    let delays = [0, 17 * SECOND, 5 * SECOND, SECOND];
    let waits = "SELECT rank, collectives, wait_ns, slow FROM stragglers ORDER BY rank";
    let skew = "SELECT rank, kind, example_ns FROM anomalies";

    let even = Sandbox::with_captures(&job("gemm", &exchanges, &delays, None));
    even.assert_query(
        waits,
        json!([[0, 12, 0, 0], [1, 12, 0, 0], [2, 12, 0, 0], [3, 12, 0, 0]]),
    );
    even.assert_query(skew, json!([[1, "start_skew", 17 * SECOND]]));
    even.ok(&format!("analyze stragglers {RUN}"))
        .says("17.00 s");
    even.ok(&format!("check {RUN}")).prints("start_skew");

    let uneven = Sandbox::with_captures(&job("gemm", &exchanges, &delays, Some(3)));
    let wait = 11 * 25 * US;
    uneven.assert_query(
        waits,
        json!([
            [0, 12, wait, 0],
            [1, 12, wait, 0],
            [2, 12, wait, 0],
            [3, 12, 0, 1]
        ]),
    );
}

#[test]
fn a_users_table_or_view_hides_the_newer_views() {
    let sandbox = Sandbox::with_run(1, 1);
    let own_view = "CREATE VIEW anomalies AS SELECT 7; SELECT * FROM anomalies";
    assert_eq!(sandbox.number(RUN, own_view), 7);
    for name in ["anomalies", "readings"] {
        let table = format!("CREATE TABLE {name}@ (own INT); INSERT INTO {name}@ VALUES (8)");
        sandbox.edit(RANK_0, &table);
        assert_eq!(sandbox.number(RUN, &format!("SELECT own FROM {name}")), 8);
    }
    sandbox.ok(&format!("convert {RUN} -f csv pftrace"));
}

#[test]
fn a_sound_simulated_run_has_none() {
    Sandbox::with_run(8, 3).assert_query(LISTED, json!([]));
}

#[test]
fn sound_real_captures_have_none() {
    let captures = [
        "llama-cpp.db",
        "mixtral-8-ranks",
        "rocprof-sys/no-guid-tag.db",
        "rocprof-sys/sampled-metrics.db",
    ];
    for path in captures
        .iter()
        .filter_map(|name| shared(&format!("data/{name}")))
    {
        let sql = "SELECT kind, example FROM anomalies WHERE kind <> 'start_skew'";
        assert_rows(Sandbox::new().query(path.to_str().unwrap(), sql), json!([]));
    }
}
