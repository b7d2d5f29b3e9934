//! `merge --explain` shows the plan that a merge runs, and says why a table is copied or encoded.

use crate::support::*;

/// The lines of the plan that name an operator and a table.
fn lines_on<'p>(plan: &'p str, operator: &str, table: &str) -> Vec<&'p str> {
    let start = format!("{operator}: table={table},");
    plan.lines()
        .map(str::trim)
        .filter(|line| line.starts_with(&start))
        .collect()
}

#[track_caller]
fn explain(sandbox: &Sandbox, options: &str) -> String {
    let before = sandbox.snapshot("");
    let plan = sandbox
        .ok(&format!("merge {options} -d out --explain"))
        .stdout;
    assert!(sandbox.snapshot("") == before, "a file was written");
    assert!(!sandbox.path("out").exists());
    plan
}

#[test]
fn unchanged_rows_are_copied_by_one_operator_for_all_processes() {
    let sandbox = Sandbox::with_run(6, 2);
    let plan = explain(&sandbox, RUN);
    assert!(
        plan.starts_with("SqliteSinkExec: file=out/merged.db, layout=per-process, processes=6")
    );
    assert_eq!(
        lines_on(&plan, "PageCopyExec", "rocpd_region"),
        ["PageCopyExec: table=rocpd_region, partitions=6, copied: its rows are unchanged"]
    );
    assert!(!plan.contains("LeafEncodeExec"), "{plan}");
}

#[test]
fn each_rewrite_turns_the_copy_off_for_its_tables_alone() {
    let sandbox = Sandbox::with_run(6, 4);
    let secret = r#"UPDATE rocpd_info_process@ SET environment = '{"HF_TOKEN": "abcdefgh"}'"#;
    sandbox.edit(RANK_0, secret);
    sandbox.copy(RANK_1, "twin.db");
    sandbox.edit("twin.db", "UPDATE rocpd_region@ SET start = start - 1");
    sandbox.ok(&format!("merge {RUN} -d earlier -f parquet"));
    let cases = [
        (
            format!("{RUN} --redact"),
            "rocpd_info_process",
            "secrets are redacted",
            "rocpd_region",
        ),
        (
            format!("{RUN} --align collectives"),
            "rocpd_region",
            "aligned clock",
            "rocpd_arg",
        ),
        (format!("{RUN} twin.db"), "rocpd_arg", "new guid", ""),
        (format!("{RUN} twin.db"), "rocpd_metadata", "the tags", ""),
        (
            "earlier/merged.rpdb".to_owned(),
            "rocpd_arg",
            "no pages",
            "",
        ),
        (
            format!("{RUN} --layout flat"),
            "rocpd_arg",
            "flat layout",
            "",
        ),
    ];
    for (options, encoded, reason, untouched) in cases {
        let plan = explain(&sandbox, &options);
        let lines = lines_on(&plan, "LeafEncodeExec", encoded);
        assert!(
            lines.len() == 1 && lines[0].contains(reason),
            "{options}\n{plan}"
        );
        assert!(
            lines_on(&plan, "LeafEncodeExec", untouched).is_empty(),
            "{options}\n{plan}"
        );
    }
}

#[test]
fn a_window_is_a_predicate_on_timed_rows_and_follows_references_for_the_rest() {
    let sandbox = Sandbox::with_run(2, 2);
    let plan = explain(
        &sandbox,
        &format!("{RUN} -f parquet --start 5000000 --end 9000000"),
    );
    assert!(plan.starts_with("UnionExec"), "{plan}");
    let below = |table: &str| {
        let sink = format!("ParquetSinkExec: table={table},");
        let lines = plan.lines().map(str::trim);
        lines
            .skip_while(|line| !line.starts_with(&sink))
            .nth(1)
            .unwrap()
    };
    assert_eq!(
        below("rocpd_region"),
        "TimeFilterExec: start@0 >= 5000000 AND end@1 <= 9000000"
    );
    assert!(below("rocpd_arg").starts_with("KeepReferencedExec"));
    assert!(below("rocpd_string").starts_with("TableScanExec"));

    let plan = explain(&sandbox, &format!("{RUN} --start 25%"));
    assert!(lines_on(&plan, "PageCopyExec", "rocpd_region")[0].contains("the window keeps"));
}

#[test]
fn a_table_in_several_parquet_files_merges_back_to_its_cells() {
    let sandbox = Sandbox::with_run(2, 1);
    let rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
        INSERT INTO rocpd_extra@ SELECT i, iif(i % 50000, i, 'odd') FROM n";
    for capture in [RANK_0, RANK_1] {
        sandbox.edit(
            capture,
            "CREATE TABLE rocpd_extra@ (id INTEGER PRIMARY KEY, value INT)",
        );
        sandbox.edit(capture, rows);
    }
    sandbox.ok(&format!("merge {RUN} -d one -f parquet --threads 1"));
    sandbox.ok(&format!("merge {RUN} -d many -f parquet --threads 8"));
    assert!(sandbox.names_in("one/merged.rpdb/rocpd_extra").len() > 1);
    assert!(sandbox.snapshot("one") == sandbox.snapshot("many"));
    sandbox.ok("merge many/merged.rpdb -d back");
    assert!(sandbox.cells_under("back") == sandbox.cells_under(RUN));
}
