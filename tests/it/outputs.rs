//! What commands write: sets of files, names that imply a format, and text that must stay text.

use crate::support::*;

const STEERING: [char; 4] = ['\x1b', '\x07', '\r', '\u{202e}'];
/// As an expression of SQL.
const HOSTILE: &str = "'a' || char(27) || '[2J' || char(7, 13, 8238) || 'z'";
const ESCAPED: &str = r"a\u{1b}[2J\u{7}\r\u{202e}z";

fn rename_kernel(sandbox: &Sandbox, file: &str, name: &str) {
    let names = format!("kernel_name = {name}, display_name = {name}");
    sandbox.edit(
        file,
        &format!("UPDATE rocpd_info_kernel_symbol@ SET {names} WHERE id = 2"),
    );
}

#[test]
fn a_summary_that_does_not_fit_leaves_all_earlier_files() {
    let sandbox = Sandbox::with_run(12, 2);
    for format in ["csv", "json", "md"] {
        let summary = format!("summary {RUN} --summary-by-rank -f {format} -d {format}");
        sandbox.ok(&format!("{summary} --ranks 0"));
        let before = sandbox.snapshot(format);
        // The first file, which lists the inputs, fits. That of the kernels does not.
        sandbox
            .script(&format!("ulimit -f 4; RANKFOLD_READER=pages $0 {summary}"))
            .exits(1)
            .says("kernels_summary_by_rank");
        assert!(sandbox.snapshot(format) == before, "{format}");
    }
}

#[test]
fn a_summary_names_the_earlier_files_that_it_leaves() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.ok(&format!("summary {RUN} -f csv -d out"));
    let again = sandbox.ok(&format!("summary {RUN} -f csv -d out"));
    assert!(!again.stderr.contains("warning"), "{}", again.stderr);
    sandbox
        .ok(&format!(
            "summary {RUN} -f csv -d out --region-categories HIP"
        ))
        .says("were not replaced: out_kernels_summary.csv");
}

#[test]
fn a_summary_on_stdout_is_one_document() {
    let sandbox = Sandbox::with_run(2, 1);
    let summary = format!("summary {RUN} --region-categories KERNEL -o - -f");
    let json = sandbox.ok(&format!("{summary} json")).json();
    assert_eq!(json["files"].as_array().unwrap().len(), 2);
    assert_eq!(json["kernels_summary"][0]["Calls"], 12);

    let csv = sandbox.ok(&format!("{summary} csv")).stdout;
    assert!(csv.starts_with("\"Table\",\"Rank\","), "{csv}");
    let tables: Vec<_> = csv
        .lines()
        .skip(1)
        .map(|line| line.split(',').next().unwrap())
        .collect();
    assert_eq!(
        tables,
        [&["\"files\""; 2][..], &["\"kernels_summary\""; 7]].concat()
    );

    sandbox
        .script(&format!("$0 {summary} parquet > all.parquet"))
        .exits(0);
    let file = std::fs::File::open(sandbox.path("all.parquet")).unwrap();
    let rows = parquet::file::reader::SerializedFileReader::new(file).unwrap();
    assert_eq!(rows.into_iter().map(Result::unwrap).count(), 9);
    let page = sandbox.ok(&format!("{summary} dashboard")).stdout;
    assert!(page.starts_with("<!DOCTYPE") && page.matches("<html").count() == 1);
}

#[test]
fn the_ending_of_a_name_stands_for_a_missing_format() {
    let mut sandbox = Sandbox::with_run(1, 1);
    let query = format!("query {RUN} --query 'SELECT 7 AS n'");
    sandbox.ok(&format!("{query} -o res.csv")).says("wrote");
    assert_eq!(sandbox.read("rocpd-output-data/res.csv"), "\"N\"\n7\n");
    sandbox.ok(&format!("{query} -d out -o res.JSON"));
    sandbox.ok(&format!("analyze idle {RUN} -d out -o idle.md"));
    sandbox.ok(&format!("diff {RUN} {RUN} -d out -o d.parquet"));
    sandbox.ok(&format!(
        "summary {RUN} --region-categories KERNEL -d out -o s.csv"
    ));
    assert_eq!(
        sandbox.names_in("out"),
        [
            "d.parquet",
            "idle.md",
            "res.JSON",
            "s_files.csv",
            "s_kernels_summary.csv"
        ]
    );
    for unused in [
        "-o res",
        "-o res.xlsx",
        "-d elsewhere",
        "-f console -o res.csv",
    ] {
        sandbox
            .ok(&format!("{query} {unused}"))
            .prints("7")
            .says("no file is written");
    }
    sandbox
        .variables
        .push(("ROCPD_OUTPUT_NAME".into(), "all.csv".into()));
    assert_eq!(sandbox.ok(&query).prints("7").stderr, "");
}

#[test]
fn a_merge_says_when_its_name_suggests_another_format() {
    let sandbox = Sandbox::with_run(1, 1);
    let merge = |flags: &str| sandbox.ok(&format!("merge {RUN} -q {flags}"));
    merge("-o out.parquet").says("out.parquet.db; for Parquet, pass --format parquet");
    merge("-o out.db -f parquet").says("Parquet package");
    assert_eq!(merge("-o run.v2").stderr, "");
}

#[test]
fn a_script_has_any_line_ends_and_needs_a_statement() {
    let sandbox = Sandbox::with_run(1, 1);
    let query = format!("query {RUN} --script s.sql -f json -o -");
    for end in ["\n", "\r\n", "\r"] {
        let lines = [
            "-- it's a comment",
            "SELECT 1 -- one",
            "+ 2, '--\r' /* -- */;",
            "-- end",
        ];
        sandbox.write("s.sql", lines.join(end));
        assert_rows(sandbox.ok(&query).rows(), json!([[3, "--\r"]]));
        let piped = format!("-- a{end}SELECT 40 + 2;{end}");
        sandbox
            .start(&format!("shell {RUN}"))
            .finish(&piped)
            .exits(0)
            .prints("42");
    }
    sandbox.write("s.sql", "SELECT 1\0 + 2");
    sandbox.fails(&query, "s.sql: holds a NUL");
    for empty in ["", " \n", "\u{feff}", "-- only this\r", ";"] {
        sandbox.write("s.sql", empty);
        sandbox.fails(&query, "s.sql: holds no statement");
        sandbox
            .ok(&format!("{query} --query 'SELECT 1'"))
            .says("holds no statement");
    }
}

#[test]
fn no_csv_holds_a_formula_unless_exact_text_is_asked_for() {
    let sandbox = Sandbox::with_run(1, 1);
    rename_kernel(&sandbox, RANK_0, "'=1+1'");
    let commands = [
        ("query --query 'SELECT name FROM kernels'", "out.csv"),
        ("summary", "out_kernels_summary.csv"),
        ("convert", "out_kernel_trace.csv"),
        (&*format!("diff {RUN}"), "out_diff.csv"),
    ];
    for (command, file) in commands {
        let line = format!("{command} {RUN} -d . -f csv");
        sandbox.ok(&line).says("would run as a formula");
        let csv = sandbox.read(file);
        assert!(
            csv.contains("\"'=1+1\"") && !csv.contains("\"=1+1"),
            "{command}"
        );
        let exact = sandbox.ok(&format!("{line} --exact-text"));
        assert!(!exact.stderr.contains("formula"));
        assert!(sandbox.read(file).contains("\"=1+1\""), "{command}");
    }
    let sql = "SELECT '+a' AS \"=h\", '-b', '@c', char(9) || '=d', '-inf', -1, '-1.5', '-', 'e=f'";
    let ran = finish(
        sandbox
            .command(&format!("query {RUN} -f csv -o - --query"))
            .arg(sql),
    );
    ran.says("6 CSV cells")
        .prints("\"'=H\",")
        .prints("\n\"'+a\",\"'-b\",\"'@c\",\"'\t=d\",\"'-inf\",-1,\"-1.5\",\"-\",\"e=f\"\n");
    assert_rows(sandbox.query(RUN, "SELECT '=1'"), json!([["=1"]]));
}

#[test]
fn a_name_or_host_cannot_steer_a_terminal() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.copy(RANK_0, "before.db");
    let secret = format!("json_object({HOSTILE} || '_TOKEN', 'hunter2hunter2')");
    sandbox.edit(
        RANK_0,
        &format!(
            "UPDATE rocpd_info_node@ SET hostname = {HOSTILE};
             UPDATE rocpd_info_process@ SET environment = {secret};
             UPDATE rocpd_kernel_dispatch@ SET end = end + 1000000 WHERE kernel_id = 2"
        ),
    );
    rename_kernel(&sandbox, RANK_0, HOSTILE);
    sandbox.write("offsets.csv", "hostname,offset_ns\nother,1\n");
    sandbox.write("bad/a\x1b[2J\x07\r\u{202e}z.db", "no database");
    let mut shown = vec![sandbox.try_query(RUN, "SELECT json_extract('{}', hostname) FROM ranks")];
    for line in [
        format!("merge {RUN}"),
        format!("diff before.db {RUN} --fail-above 5%"),
        format!("info {RUN} --align offsets:offsets.csv"),
        format!("info {RUN}"),
        format!("summary {RUN}"),
        format!("query {RUN} --query 'SELECT name FROM kernels'"),
        "check bad".to_owned(),
    ] {
        shown.push(sandbox.run(&line));
    }
    for ran in shown {
        let all = ran.stdout + &ran.stderr;
        assert!(all.contains(ESCAPED) && !all.contains(STEERING), "{all:?}");
    }
    let hostname = &sandbox.ok(&format!("info {RUN} --json")).json()["hosts"][0]["hostname"];
    assert_eq!(hostname, "a\x1b[2J\x07\r\u{202e}z");

    if has_program("script") {
        let query =
            format!("'{BINARY}' query {RUN} -q -f csv -o - --query 'SELECT hostname FROM ranks'");
        finish(
            sandbox
                .program("script")
                .args(["-qec", &query, "/dev/null"]),
        )
        .prints(ESCAPED);
    }
}
