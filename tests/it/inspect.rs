//! `info` and `check`: what they say of a run's ranks and of its faults.

use crate::support::*;

#[test]
fn info_reports_missing_ranks_and_empty_traces() {
    let sandbox = Sandbox::with_run(6, 1);
    std::fs::remove_file(sandbox.path(RANK_1)).unwrap();
    for table in [
        "kernel_dispatch",
        "region",
        "memory_copy",
        "memory_allocate",
    ] {
        sandbox.edit(RANK_0, &format!("DELETE FROM rocpd_{table}@"));
    }
    let info = sandbox.ok(&format!("info {RUN} --format json")).json();
    assert_eq!(info["world_size"], 6);
    assert_eq!(info["missing_ranks"], json!([1]));
    assert_eq!(info["empty_ranks"], json!([0]));
    assert_eq!(info["tables"]["rocpd_kernel_dispatch"], 168);
    assert_eq!(info["hosts"][1]["ranks"], json!([4, 5]));
    sandbox
        .ok(&format!("info {RUN}"))
        .prints("Missing ranks: [1]")
        .prints("empty traces: [0]")
        .prints("Simulated GPU");
    sandbox
        .ok(&format!("merge {RUN}"))
        .says("missing from the inputs: 1");
}

#[test]
fn a_launchers_rank_wins_over_the_schedulers_and_order_comes_last() {
    let sandbox = Sandbox::with_run(3, 1);
    sandbox.edit(
        RANK_0,
        r#"UPDATE rocpd_info_process@
           SET environment = '{"SLURM_PROCID": "0", "OMPI_COMM_WORLD_RANK": "7"}'"#,
    );
    sandbox.edit(RANK_1, "UPDATE rocpd_info_process@ SET environment = '{}'");
    let sql = "SELECT rank, rank_source, pid FROM ranks";
    assert_rows(
        sandbox.query(RUN, sql),
        json!([
            [2, "RANK", 4120],
            [7, "OMPI_COMM_WORLD_RANK", 4100],
            [8, "order", 4110]
        ]),
    );
    sandbox
        .ok(&format!("merge {RUN} --ranks 0-2,8 -d out"))
        .says("lacks: 0-1");
    assert_rows(
        sandbox.query("out/merged.db", sql),
        json!([[2, "RANK", 4120], [8, "order", 4110]]),
    );
    sandbox.fails(&format!("info {RUN} --ranks 99"), "selects nothing");
}

#[test]
fn check_counts_dangling_keys_and_reversed_events() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox
        .ok(&format!("check {RUN} --thorough"))
        .prints("ok: 2 files");
    sandbox.ok(&format!("package {RUN} -d indexed"));
    sandbox.edit(
        RANK_1,
        "DELETE FROM rocpd_info_kernel_symbol@ WHERE id = 2;
         UPDATE rocpd_region@ SET \"end\" = start - 1 WHERE id <= 3",
    );
    let problems = sandbox.run(&format!("check {RUN} --json")).exits(1).json()["problems"].take();
    let expected = json!([
        {"file": RANK_1, "table": "rocpd_region", "problem": "end before start", "count": 3},
        {
            "file": RANK_1,
            "table": "rocpd_kernel_dispatch",
            "problem": "foreign key kernel_id has no row in rocpd_info_kernel_symbol",
            "count": 6,
        },
    ]);
    assert_eq!(problems, expected);
    sandbox
        .run("check indexed.rpdb")
        .exits(1)
        .prints("checksum");
    sandbox.fails(&format!("merge {RUN} --check -d out"), "(6 rows)");
    assert!(!sandbox.path("out").exists());
    assert_rows(
        sandbox.query(RUN, "SELECT count(*), count(name) FROM kernels"),
        json!([[84, 78]]),
    );
}
