//! Time windows keep the events that they should, with every row that those refer to.

use crate::support::*;

const COUNTS: &str = "
    SELECT (SELECT count(*) FROM rocpd_kernel_dispatch), (SELECT count(*) FROM rocpd_region),
           (SELECT count(*) FROM rocpd_sample), (SELECT count(*) FROM rocpd_event),
           (SELECT count(*) FROM rocpd_arg), (SELECT count(*) FROM rocpd_pmc_event)";

#[test]
fn random_windows_keep_what_sqlite_would_select() {
    let sandbox = Sandbox::with_run(1, 3);
    let mut random = fastrand::Rng::with_seed(2);
    sandbox.ok(&format!("merge {RUN} -d whole"));
    sandbox.ok(&format!("merge {RUN} -d whole -f parquet"));
    let whole = open(sandbox.path("whole/merged.db"));
    let edges = select(
        &whole,
        "SELECT start FROM kernels UNION SELECT \"end\" FROM kernels",
    );
    assert!(edges[0][0].as_i64().unwrap() > 1 << 53);
    for round in 0..8 {
        let mut bounds = [0; 2]
            .map(|_| edges[random.usize(..edges.len())][0].as_i64().unwrap() + random.i64(-1..=1));
        bounds.sort_unstable();
        let [from, to] = bounds;
        let inclusive = round % 2 == 0;
        let test = if inclusive {
            format!("start >= {from} AND \"end\" <= {to}")
        } else {
            format!("\"end\" >= {from} AND start <= {to}")
        };
        let timed = [
            "rocpd_kernel_dispatch",
            "rocpd_region",
            "rocpd_memory_copy",
            "rocpd_memory_allocate",
            "sample_regions",
        ];
        let kept = timed.map(|table| format!("SELECT event_id FROM {table} WHERE {test}"));
        let events = kept.join(" UNION ");
        let followers = ["rocpd_arg", "rocpd_pmc_event"]
            .map(|table| format!("SELECT 1 FROM {table} WHERE event_id IN ({events})"));
        let counts = [
            &kept[0],
            &kept[1],
            &kept[4],
            &events,
            &followers[0],
            &followers[1],
        ]
        .map(|rows| format!("(SELECT count(*) FROM ({rows}))"));
        let expected = select(&whole, &format!("SELECT {}", counts.join(", ")));
        let source = if round % 4 < 2 {
            RUN
        } else {
            "whole/merged.rpdb"
        };
        let input = format!("{source} --start {from} --end {to} --inclusive {inclusive}");
        assert_eq!(sandbox.query(&input, COUNTS), expected, "{input}");
        sandbox.ok(&format!("merge {input} -d out"));
        assert_sound(sandbox.path("out/merged.db"));
        assert_eq!(sandbox.select("out/merged.db", COUNTS), expected, "{input}");
    }
}

#[test]
fn a_slice_brings_back_the_rows_outside_it_that_its_own_refer_to() {
    let sandbox = Sandbox::with_run(1, 3);
    let link = "
        CREATE TABLE rocpd_link@ (
            id INTEGER PRIMARY KEY, start BIGINT, \"end\" BIGINT,
            region_id INTEGER REFERENCES rocpd_region@ (id));
        CREATE TABLE rocpd_note@ (
            id INTEGER PRIMARY KEY, region_id INTEGER REFERENCES rocpd_region@ (id),
            event_id INTEGER);
        CREATE TEMP TABLE early AS
            SELECT id, event_id FROM rocpd_region@
            WHERE event_id IN (SELECT event_id FROM rocpd_arg@) ORDER BY start LIMIT 2;
        INSERT INTO rocpd_link@
            SELECT 1, max(start), max(start), (SELECT min(id) FROM early)
            FROM rocpd_kernel_dispatch@;
        INSERT INTO rocpd_note@ SELECT NULL, id, event_id FROM early";
    sandbox.ok(&format!("merge {RUN} -d out -o plain --start 70%"));
    sandbox.edit(RANK_0, link);
    sandbox.ok(&format!("merge {RUN} -d out -o linked --start 70%"));
    assert_sound(sandbox.path("out/linked.db"));
    let [plain, linked] =
        ["out/plain.db", "out/linked.db"].map(|file| sandbox.select(file, COUNTS).remove(0));
    let gained: Vec<i64> = linked
        .iter()
        .zip(&plain)
        .map(|(a, b)| a.as_i64().unwrap() - b.as_i64().unwrap())
        .collect();
    let arguments = "SELECT count(*) FROM rocpd_arg WHERE event_id = (
        SELECT event_id FROM rocpd_region WHERE id = (SELECT region_id FROM rocpd_link))";
    assert_eq!(gained, [0, 1, 0, 1, sandbox.number(RUN, arguments), 0]);
    assert_eq!(
        sandbox.number("out/linked.db", "SELECT count(*) FROM rocpd_note"),
        1
    );
}

#[test]
fn relative_bounds_count_on_each_hosts_clock() {
    let sandbox = Sandbox::with_run(8, 4);
    assert_eq!(
        sandbox.kernels(&format!("{RUN} --start 0% --end 100%")),
        8 * 4 * 42
    );
    for window in ["--start 25% --end 75%", "--start +2ms --end +0.009s"] {
        let hosts = sandbox.query(
            &format!("{RUN} {window}"),
            "SELECT count(*) FROM kernels GROUP BY nid",
        );
        assert_eq!(hosts.len(), 2);
        for row in &hosts {
            assert!((100..500).contains(&row[0].as_i64().unwrap()), "{hosts:?}");
        }
    }
    sandbox
        .ok(&format!("info {RUN} --start 5"))
        .says("unaligned");
}

#[test]
fn markers_are_found_in_each_process() {
    let sandbox = Sandbox::with_run(5, 4);
    assert_eq!(
        sandbox.kernels(&format!("{RUN} --start-marker step#2 --end-marker step#3")),
        5 * 2 * 42
    );
    assert_eq!(
        sandbox.kernels(&format!("{RUN} --start-marker 'warmup done' --end 100%")),
        5 * 3 * 42
    );
    sandbox.fails(
        &format!("info {RUN} --start-marker step#3 --end-marker step#1"),
        "lies after its end",
    );
    sandbox.fails(&format!("info {RUN} --start-marker step"), "step#1");
    sandbox.fails(&format!("info {RUN} --start-marker step#5"), "only 4");
    sandbox.fails(
        &format!("info {RUN} --end-marker stpe"),
        "did you mean \"step\"",
    );
}

#[test]
fn an_empty_window_warns_and_a_senseless_one_is_a_usage_error() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox
        .ok(&format!("merge {RUN} -d out --start 1 --end 2"))
        .says("the window is empty");
    assert_sound(sandbox.path("out/merged.db"));
    for window in [
        "--start 75% --end 25%",
        "--start 101%",
        "--start soon",
        "--start 1 --start-marker step",
    ] {
        sandbox.run(&format!("info {RUN} {window}")).exits(2);
    }
}
