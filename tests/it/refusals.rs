//! Requests that make no sense, or that would do harm, and the reason that each is given.

use crate::support::*;

#[test]
fn senseless_options_are_usage_errors() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write("page.html", "{% for row in rows %}{{ table_html }}");
    let cases = [
        ("merge -o -", "stdout"),
        ("merge -d s3://bucket", "s3://"),
        ("merge -f parquet --layout flat", "--layout"),
        ("info --align soon", "collectives"),
        ("info --start-marker step#0", "count from 1"),
        ("query --query ;", "no statement"),
        (
            "query --query 'SELECT 1' -f dashboard --template-path page.html",
            "table_html",
        ),
        ("convert -f pdf -i", "no format"),
        ("convert -f csv -o -", "stdout"),
        ("convert -f pftrace --split-size 1K", "32K"),
        ("export --to gs://bucket --run a", "s3://"),
        ("export --to lake --run ''", "a name has"),
        ("export --to lake --run a --tag commit", "KEY=VALUE"),
        ("export --to lake --run a --tag k=1 --tag k=2", "same key"),
    ];
    for (line, reason) in cases {
        sandbox.run(&format!("{line} {RUN}")).exits(2).says(reason);
    }
}

#[test]
fn odd_files_and_targets_are_refused_with_their_cause() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    sandbox.ok(&format!("merge {RUN} -d out --layout flat"));
    sandbox.edit(
        "out/merged.db",
        "DELETE FROM rankfold_manifest WHERE key = 'format_version'",
    );
    for (name, sql) in [
        ("four.db", "CREATE TABLE rocpd_timestamp@ (id INTEGER)"),
        (
            "early.db",
            "UPDATE rocpd_region@ SET start = -5 WHERE id = 1",
        ),
    ] {
        sandbox.copy(RANK_0, name);
        sandbox.edit(name, sql);
    }
    for file in [
        "taken/merged.db/mine",
        "taken/merged.rpdb",
        "taken/out_results/mine",
    ] {
        sandbox.write(file, "mine");
    }
    sandbox.write("odd.yaml", "rocprofiler-sdk: {rocpd: {files: [[a]]}}");
    let before = sandbox.snapshot("");
    let cases = [
        ("info four.db", "4.x"),
        ("info odd.yaml", "not a path"),
        ("info /dev/null", "not a regular file"),
        ("info nothing*.db", "matches nothing"),
        ("info out/merged.db", "format_version"),
        ("convert early.db -f pftrace", "before 0"),
        ("merge early.db -d taken", "is a folder"),
        ("merge early.db -d taken -f parquet", "not a folder"),
        ("convert early.db -f otf2 -d taken", "not replaced"),
        ("package out/merged.rpdb -d p", "use `merge`"),
        ("package early.db -d out/merged", "must stay"),
        ("query early.db --query 'SELECT ?'", "parameter"),
    ];
    for (line, reason) in cases {
        sandbox.fails(line, reason);
    }
    assert!(sandbox.snapshot("") == before);
}

#[test]
fn files_whose_processes_cannot_be_told_apart_are_refused() {
    let sandbox = Sandbox::with_run(2, 1);
    let second_process = "CREATE TEMP TABLE copy AS SELECT * FROM rocpd_info_process@;
        UPDATE copy SET id = id + 1, guid = 'another';
        INSERT INTO rocpd_info_process@ SELECT * FROM copy";
    for (sql, reason) in [
        (second_process, "several guids"),
        (
            "CREATE TABLE rocpd_string (id INTEGER)",
            "with and without a suffix",
        ),
        (
            "DELETE FROM rocpd_metadata@ WHERE tag = 'schema_version'",
            "no schema_version",
        ),
    ] {
        sandbox.copy(RANK_0, "odd.db");
        sandbox.edit("odd.db", sql);
        sandbox.fails("merge odd.db -d none", reason).says("odd.db");
    }
    for (sql, reason) in [
        (
            "UPDATE rocpd_region@ SET rowid = 1
             WHERE rowid = (SELECT min(rowid) FROM rocpd_region@)",
            "renumbered",
        ),
        ("DROP TABLE rocpd_sample@", "is missing"),
        ("DROP TABLE rankfold_partitions", "manifest cannot be read"),
    ] {
        sandbox.ok(&format!("merge {RUN} -d out --layout flat"));
        sandbox.edit("out/merged.db", sql);
        sandbox
            .fails("merge out/merged.db -d none", reason)
            .says("out/merged.db");
        std::fs::remove_file(sandbox.path("out/merged.db")).unwrap();
    }
    assert_eq!(sandbox.names_in("none"), [""; 0]);
}
