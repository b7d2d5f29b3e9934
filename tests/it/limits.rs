//! `LIMIT` and `OFFSET` give SQLite's rows, however the plan is split among threads.

use crate::support::*;

#[test]
fn an_offset_skips_rows_without_shortening_the_limit() {
    let sandbox = Sandbox::with_run(2, 1);
    let cases = [
        ("SELECT id FROM kernels ORDER BY id LIMIT 10 OFFSET 3", 10),
        ("SELECT id FROM kernels ORDER BY id LIMIT 10 OFFSET 10", 10),
        ("SELECT id FROM kernels ORDER BY id DESC LIMIT 20, 5", 5),
        ("SELECT id FROM kernels ORDER BY id LIMIT 0 OFFSET 3", 0),
        (
            "SELECT id FROM (SELECT id FROM kernels ORDER BY id LIMIT 10 OFFSET 4) ORDER BY id LIMIT 9 OFFSET 2",
            8,
        ),
        (
            "SELECT id FROM (SELECT id FROM kernels ORDER BY id LIMIT 6 OFFSET 4) ORDER BY id DESC",
            6,
        ),
        (
            "SELECT DISTINCT id FROM kernels ORDER BY id LIMIT -1 OFFSET 40",
            2,
        ),
        (
            "SELECT id FROM kernels GROUP BY id LIMIT 9223372036854775807 OFFSET 39",
            3,
        ),
        ("SELECT id FROM rocpd_kernel_dispatch LIMIT 4 OFFSET 2", 4),
    ];
    let statements = cases.map(|(sql, _)| sql);
    for input in [RANK_0, RUN] {
        sandbox.ok(&format!("merge {input} -d out"));
        let sqlite = open(sandbox.path("out/merged.db"));
        for threads in [1, 2, 8] {
            let options = format!("{input} --engine datafusion --threads {threads}");
            let (answers, errors) = sandbox.query_all(&options, &statements);
            for ((sql, count), answer) in cases.iter().zip(answers) {
                let rows = answer.unwrap_or_else(|| panic!("{sql}: {errors}")).rows;
                assert_eq!(rows, select(&sqlite, sql), "{options}: {sql}");
                assert_eq!(rows.len(), *count, "{options}: {sql}");
            }
        }
    }
}

#[test]
fn datafusions_own_dialect_takes_only_an_outermost_offset() {
    let sandbox = Sandbox::with_run(1, 1);
    let page =
        "SELECT id, approx_distinct(name) FROM kernels GROUP BY id ORDER BY id LIMIT 10 OFFSET 3";
    assert_eq!(sandbox.query(RUN, page).len(), 10);
    sandbox
        .try_query(RUN, &format!("SELECT id FROM ({page}) ORDER BY id"))
        .exits(1)
        .says("OFFSET in a subquery");
}
