//! `query` and `shell`: output formats, scripts, advice, memory limits and the terminal.

use crate::support::*;

const AWKWARD: &str = "
    SELECT 9007199254740993 AS total_calls, 'a\"b,<i>|*' || char(10) AS \"DURATION (nsec)\",
           NULL AS x, 0.5 AS x";

fn awkward(sandbox: &Sandbox, options: &str) -> Ran {
    let mut command = sandbox.command(&format!("query {RUN} {options}"));
    finish(command.args(["--query", AWKWARD])).exits(0)
}

fn written(sandbox: &Sandbox, format: &str) -> String {
    awkward(sandbox, &format!("--format {format}"));
    sandbox.read(&format!("rocpd-output-data/out.{}", format.to_lowercase()))
}

#[test]
fn text_stays_text_and_integers_stay_exact_in_every_format() {
    let sandbox = Sandbox::with_run(1, 1);
    assert_eq!(
        written(&sandbox, "CSV"),
        "\"Total_Calls\",\"Duration (Nsec)\",\"X\",\"X\"\n\
         9007199254740993,\"a\"\"b,<i>|*\n\",\"\",0.5\n"
    );
    let json: Json = serde_json::from_str(&written(&sandbox, "json")).unwrap();
    assert_eq!(
        json,
        json!([{
            "total_calls": 9007199254740993_i64,
            "DURATION (nsec)": "a\"b,<i>|*\n",
            "x": null,
            "x:1": 0.5,
        }])
    );
    assert!(
        written(&sandbox, "md")
            .ends_with("| 9007199254740993 | a\"b,&lt;i&gt;\\|\\*&#10; |  | 0.5 |\n")
    );
    for format in ["html", "dashboard"] {
        let page = written(&sandbox, format);
        assert!(page.contains("<td>a&quot;b,&lt;i&gt;|*\n</td>"));
        assert_eq!(page.starts_with("<table>"), format == "html");
    }
    let console = awkward(&sandbox, "").stdout;
    assert_eq!(
        console,
        "     total_calls  DURATION (nsec)     x    x\n\
         9007199254740993      a\"b,<i>|*\\n  NULL  0.5\n"
    );
    if has_table_readers() {
        awkward(&sandbox, "-f parquet -d .");
        assert_rows(
            sandbox.table_reader(&["duckdb", "FROM 'out.parquet'"]),
            json!([[9007199254740993_i64, "a\"b,<i>|*\n", null, 0.5]]),
        );
    }
}

#[test]
fn names_come_from_options_variables_and_placeholders() {
    let mut sandbox = Sandbox::with_run(1, 1);
    sandbox.variables = [
        ("ROCPD_OUTPUT_PATH", "by/%env{WHO}%"),
        ("ROCPD_OUTPUT_NAME", "job{job}"),
        ("WHO", "me"),
        ("SLURM_JOB_ID", "7"),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into();
    sandbox
        .ok(&format!("query {RUN} --query 'SELECT 1 WHERE 0' -f csv"))
        .says("not written");
    assert!(!sandbox.path("by").exists());
    sandbox.ok(&format!("query {RUN} --query 'SELECT 1 AS a' -f csv"));
    assert_eq!(sandbox.read("by/me/job7.csv"), "\"A\"\n1\n");
    sandbox.ok(&format!(
        "query {RUN} --query 'SELECT 1 AS a WHERE 0' -f csv"
    ));
    assert_eq!(sandbox.read("by/me/job7.csv"), "\"A\"\n");
}

#[test]
fn scripts_and_templates_are_used() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write(
        "setup.sql",
        "\u{feff}-- a comment; with a semicolon\r\n\
         CREATE TEMP VIEW v AS SELECT 'a;b' AS t;\r\nSELECT 5",
    );
    assert_rows(
        sandbox.query(&format!("{RUN} --script setup.sql"), "SELECT t FROM v"),
        json!([["a;b"]]),
    );
    sandbox
        .ok(&format!("query {RUN} --script setup.sql"))
        .prints("5");
    sandbox.write("page.html", "<h1>{{ title }}</h1>{{ table_html | safe }}!");
    let ran = sandbox.ok(&format!(
        "query {RUN} --query 'SELECT 1' -f dashboard --template-path page.html -o -"
    ));
    assert!(ran.stdout.starts_with("<h1>Query result</h1><table>"));
    assert!(ran.stdout.ends_with('!'));
    sandbox.write("broken.sql", "SELECT nothing;");
    sandbox.fails(&format!("query {RUN} --script broken.sql"), "broken.sql");
}

#[test]
fn kernels_can_take_the_names_of_their_ranges() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "INSERT INTO rocpd_string@ (id, string) VALUES (99, 'forward');
         UPDATE rocpd_kernel_dispatch@ SET region_name_id = 99 WHERE id = 1",
    );
    let sql = "SELECT substr(name, 1, 7) FROM kernels WHERE id <= 2 ORDER BY id";
    assert_rows(
        sandbox.query(&format!("{RUN} --kernel-rename"), sql),
        json!([["forward"], ["gemm<bf"]]),
    );
}

#[test]
fn mistakes_get_advice() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox
        .try_query(RUN, "SELECT * FROM kernals")
        .exits(1)
        .says("did you mean kernels?");
    sandbox
        .try_query(RUN, "SELECT duraton FROM kernels")
        .exits(1)
        .says("did you mean duration?");
    sandbox
        .try_query(
            RUN,
            "SELECT count(*) FROM kernels k JOIN regions r ON r.stack_id = k.stack_id",
        )
        .exits(0)
        .says("without guid");
    for (option, advice) in [
        ("--format pdf", "--format html"),
        ("--format clipboard", "xclip"),
        ("--email-to a --email-from b", "mail program"),
    ] {
        sandbox
            .run(&format!("query {RUN} --query 'SELECT 1' {option}"))
            .exits(2)
            .says(advice);
    }
}

#[test]
fn a_late_move_to_sqlite_restarts_a_file_and_is_refused_on_stdout() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "CREATE TABLE long@ (id INTEGER PRIMARY KEY);
        WITH RECURSIVE ids (id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM ids LIMIT 300000)
        INSERT INTO long@ SELECT id FROM ids",
    );
    // Only the last sum overflows, and SQLite then gives a real number.
    let query = format!(
        "query {RUN} --query 'SELECT id + {} FROM long' -f csv",
        i64::MAX - 299_999
    );
    sandbox.fails(&format!("{query} -o -"), "--engine sqlite");
    sandbox.ok(&format!("{query} -d . -o rows"));
    let rows = sandbox.read("rows.csv");
    assert_eq!(rows.lines().count(), 300_001);
    assert!(rows.lines().last().unwrap().starts_with("9.22337203685477"));
}

#[test]
fn piping_into_head_is_clean() {
    let sandbox = Sandbox::with_run(2, 3);
    let ran = sandbox
        .script(&format!(
            "$0 query {RUN} --query 'SELECT * FROM kernels, regions' -f csv -o - | head -n 2"
        ))
        .exits(0);
    assert_eq!(ran.stdout.lines().count(), 2);
    assert_eq!(ran.stderr, "");
}

#[test]
fn sorts_spill_and_joins_say_that_they_cannot() {
    let sandbox = Sandbox::with_run(2, 10);
    let pairs = "(SELECT a.guid, a.id * 1000 + b.id AS pair, a.duration + b.duration AS both
        FROM kernels a, kernels b)";
    let sort = format!(
        "SELECT max(step)
         FROM (SELECT both - lag(both) OVER (ORDER BY both, pair, guid) AS step FROM {pairs})"
    );
    let limited = format!("{RUN} --threads 2 --memory-limit 48M --engine datafusion");
    assert_eq!(sandbox.query(&limited, &sort), sandbox.query(RUN, &sort));
    let plan = sandbox
        .try_query(&limited, &format!("EXPLAIN ANALYZE {sort}"))
        .stdout;
    assert!(
        plan.split("spill_count=")
            .skip(1)
            .any(|rest| !rest.starts_with('0')),
        "{plan}"
    );
    let join = format!("SELECT count(*) FROM {pairs} a JOIN {pairs} b USING (guid, pair, both)");
    sandbox
        .try_query(&format!("{RUN} --memory-limit 8M"), &join)
        .exits(1)
        .says("--memory-limit");
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}

#[test]
fn a_failed_query_leaves_no_copy_of_its_input() {
    let sandbox = Sandbox::with_run(2, 10);
    let (writer, suffix) = sandbox.writable(RANK_0);
    // A file with a live log is read through a temporary copy.
    writer
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; DELETE FROM rocpd_arg{suffix}"
        ))
        .unwrap();
    let pairs = "(SELECT a.guid, a.id * 1000 + b.id AS pair FROM kernels a, kernels b)";
    let join = format!("SELECT count(*) FROM {pairs} a JOIN {pairs} b USING (guid, pair)");
    // The exit races with the query's threads, so one try proves little.
    for _ in 0..12 {
        sandbox
            .try_query(&format!("{RUN} --threads 4 --memory-limit 2M"), &join)
            .exits(1)
            .says("--memory-limit");
        assert_eq!(sandbox.names_in("tmp"), [""; 0]);
    }
}

#[test]
fn the_shell_goes_on_after_an_error_and_after_ctrl_c() {
    let sandbox = Sandbox::with_run(1, 1);
    let input = ".tables\n.schema ranks\n.timer on\n\
        SELECT absent;\n\
        SELECT 40\n + 2 AS answer;\n\
        .what\n.quit\n\
        SELECT 'unreached';";
    let ran = sandbox
        .start(&format!("shell {RUN}"))
        .finish(input)
        .exits(1)
        .prints("top_kernels")
        .prints("rank_source TEXT")
        .prints("42")
        .says("no such column")
        .says(" s\n")
        .says(".what is no command");
    assert!(!ran.stdout.contains("unreached"));
    let mut shell = sandbox.start(&format!("shell {RUN}"));
    shell.send(
        "SELECT 1 AS ready;\n\
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n;\n",
    );
    assert_eq!(shell.line(), "ready");
    std::thread::sleep(std::time::Duration::from_secs(1));
    shell.signal(libc::SIGINT);
    shell
        .finish("SELECT count(*) FROM kernels;")
        .exits(0)
        .says("cancelled")
        .prints("42");
}

#[test]
fn on_a_terminal_the_shell_completes_names_and_keeps_history() {
    if !has_program("script") {
        return;
    }
    let sandbox = Sandbox::with_run(1, 1);
    let mut command = sandbox.program("script");
    command
        .args(["-qec", &format!("'{BINARY}' shell {RUN}"), "/dev/null"])
        .env("HOME", sandbox.path(""))
        .env("TERM", "xterm");
    let mut shell = Running(command.spawn().unwrap());
    while !shell.line().contains(".help") {}
    std::thread::sleep(std::time::Duration::from_millis(500));
    shell.send("SELECT sum(total_ca\t) FROM top_k\t;\r");
    while !shell.line().ends_with("42") {}
    assert!(
        sandbox
            .read(".rankfold_history")
            .contains("SELECT sum(total_calls) FROM top_kernels;")
    );
}
