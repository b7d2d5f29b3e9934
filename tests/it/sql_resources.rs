//! Statements under a memory limit, on a full disk, and cancelled.

use crate::support::*;

/// 176,400 rows from a run of ten steps.
const PAIRS: &str = "(SELECT a.id * 1000 + b.id AS pair, a.duration + b.duration AS both, a.name
    FROM kernels a, kernels b)";

#[test]
fn a_sort_with_a_large_limit_spills() {
    let sandbox = Sandbox::with_run(1, 10);
    let sql = format!(
        "SELECT count(*), sum(pair), min(name)
         FROM (SELECT * FROM {PAIRS} ORDER BY both, pair LIMIT 150000)"
    );
    let limited = format!("{RUN} --memory-limit 12M --engine datafusion");
    assert_eq!(sandbox.query(&limited, &sql), sandbox.query(RUN, &sql));
}

#[test]
fn a_sort_that_cannot_spill_names_the_folder() {
    let sandbox = Sandbox::with_run(1, 10);
    sandbox.write(
        "sort.sql",
        format!("SELECT * FROM {PAIRS} ORDER BY both, pair"),
    );
    for engine in ["datafusion", "sqlite"] {
        let query = format!("query {RUN} --script sort.sql --memory-limit 12M --engine {engine}");
        sandbox
            .script(&format!("ulimit -f 64; $0 {query}"))
            .exits(1)
            .says(&format!("{}: cannot write", sandbox.path("tmp").display()));
    }
}

/// A shell is never ended by force, and its one thread must be free again for the next statement.
#[test]
fn a_join_without_output_notices_a_cancellation() {
    let sandbox = Sandbox::with_run(1, 10);
    for engine in ["datafusion", "sqlite"] {
        for condition in ["a.pair + b.pair = -7", "a.pair < -b.both"] {
            let mut shell = sandbox.start(&format!("shell {RUN} --threads 1 --engine {engine}"));
            shell.send(&format!(
                "SELECT 1 AS ready; \n SELECT count(*) FROM {PAIRS} a, {PAIRS} b WHERE {condition};\n"
            ));
            assert_eq!(shell.line(), "ready");
            std::thread::sleep(std::time::Duration::from_secs(2));
            shell.signal(libc::SIGINT);
            shell
                .finish("SELECT count(*) FROM kernels;")
                .exits(0)
                .says("cancelled")
                .prints("420");
        }
    }
}

#[test]
fn an_analysis_finishes_where_its_join_does_not_fit() {
    let sandbox = Sandbox::with_run(1, 1500);
    let idle = format!("analyze idle {RUN} --format csv -o -");
    let limited = sandbox.ok(&format!("{idle} --memory-limit 8M"));
    assert_eq!(limited.stdout, sandbox.ok(&idle).stdout);
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}
