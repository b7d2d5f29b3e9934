//! Requests that make no sense, or that would do harm, and the reason that each is given.

use crate::support::*;

#[test]
fn senseless_options_are_usage_errors() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write("page.html", "{% for row in rows %}{{ table_html }}");
    let cases = [
        ("merge -o -", "stdout"),
        ("merge -f parquet --layout flat", "--layout"),
        ("info --align soon", "collectives"),
        ("info --start-marker step#0", "count from 1"),
        ("query --query ;", "no statement"),
        ("query --query 'SELECT 1' -f dashboard --template-path page.html", "table_html"),
        ("convert -f pdf -i", "no format"),
        ("convert -f csv -o -", "stdout"),
        ("convert -f pftrace --split-size 1K", "32K"),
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
    sandbox.edit("out/merged.db", "DELETE FROM rankfold_manifest WHERE key = 'format_version'");
    for (name, sql) in [
        ("four.db", "CREATE TABLE rocpd_timestamp@ (id INTEGER)"),
        ("early.db", "UPDATE rocpd_region@ SET start = -5 WHERE id = 1"),
    ] {
        sandbox.copy(RANK_0, name);
        sandbox.edit(name, sql);
    }
    for file in ["taken/merged.db/mine", "taken/merged.rpdb", "taken/out_results/mine"] {
        sandbox.write(file, "mine");
    }
    sandbox.write("odd.yaml", "rocprofiler-sdk: {rocpd: {files: [[a]]}}");
    let before = sandbox.snapshot("");
    let cases = [
        ("info four.db", "4.x"),
        ("info odd.yaml", "not a path"),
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
