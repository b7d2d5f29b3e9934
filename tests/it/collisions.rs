//! Ids, pids and guids that repeat: no process is mixed with another, lost, or counted twice.

use crate::support::*;

#[test]
fn equal_ids_and_pids_on_two_hosts_never_mix() {
    let sandbox = Sandbox::with_run(8, 1);
    sandbox.edit(
        RANK_0,
        "UPDATE rocpd_info_kernel_symbol@ SET display_name = 'only here' WHERE id = 1",
    );
    sandbox.ok(&format!("merge {RUN} -d out"));
    let sql = "SELECT (SELECT count(*) FROM kernels WHERE name = 'only here'),
        (SELECT count(*) FROM threads),
        (SELECT count(*) FROM memory_allocations)";
    assert_rows(sandbox.query(RUN, sql), json!([[6, 8, 16]]));
    assert_rows(sandbox.select("out/merged.db", sql), json!([[6, 8, 16]]));
}

#[test]
fn a_copy_in_any_format_counts_once() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.copy(RANK_0, "copy.db");
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    sandbox.ok(&format!("merge {RUN} -d out --layout flat"));
    let ran = sandbox.try_query(
        &format!("{RUN} copy.db out/merged.rpdb out/merged.db --on-collision error"),
        "SELECT count(*) FROM kernels",
    );
    assert_rows(ran.says("counts once").rows(), json!([[84]]));
}

#[test]
fn one_guid_with_other_data_keeps_both_whatever_the_order() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.copy(RANK_0, "twin.db");
    sandbox.edit(
        "twin.db",
        "UPDATE rocpd_kernel_dispatch@ SET \"end\" = \"end\" + 1 WHERE id = 42",
    );
    sandbox
        .ok(&format!("merge {RANK_0} twin.db -d out -o a"))
        .says("both are kept");
    sandbox.ok(&format!("merge twin.db {RANK_0} -d out -o b"));
    assert!(cells(sandbox.path("out/a.db")) == cells(sandbox.path("out/b.db")));
    assert_sound(sandbox.path("out/a.db"));
    let manifest =
        "SELECT count(DISTINCT guid), count(DISTINCT original_guid) FROM rankfold_partitions";
    assert_rows(sandbox.select("out/a.db", manifest), json!([[2, 1]]));
    assert_eq!(sandbox.kernels(&format!("out/a.db twin.db {RANK_0}")), 84);
    sandbox.fails(
        &format!("merge {RANK_0} twin.db -d refused --on-collision error"),
        "twin.db",
    );
    assert!(!sandbox.path("refused").exists());
}

#[test]
fn a_slice_beside_its_origin_is_refused_but_disjoint_slices_are_not() {
    let sandbox = Sandbox::with_run(2, 4);
    sandbox.ok(&format!("merge {RUN} -d out -o early --end-marker step#1"));
    sandbox.ok(&format!(
        "merge {RUN} -d out -o late --start-marker step#3 -f parquet"
    ));
    for slice in ["out/early.db", "out/late.rpdb"] {
        sandbox.fails(&format!("info {RUN} {slice}"), "count twice");
    }
    assert_eq!(sandbox.kernels("out/early.db out/late.rpdb"), 2 * 3 * 42);
}
