//! What people read: the console's tables and plans, and the shell's commands.

use crate::support::*;

fn shell(sandbox: &Sandbox, input: &str) -> Ran {
    sandbox.start(&format!("shell {RUN}")).finish(input)
}

#[test]
fn a_name_keeps_its_telling_part_and_a_time_gets_a_unit() {
    let mut sandbox = Sandbox::with_run(1, 1);
    sandbox.variables.push(("COLUMNS".into(), "50".into()));
    let sql =
        "SELECT 'void at::native::(anonymous namespace)::fill<at::Half, 4>(int, void (*)(int))'
               AS name, 1234567 AS wait_ns, 1234567 AS duration, 0.00123 AS share;";
    let ran = shell(&sandbox, &format!(".exact off\n{sql}")).exits(0);
    let row = ran.stdout.lines().nth(1).unwrap().trim();
    assert_eq!(row, "fill<Half, 4>(…)  1.23 ms   1234567  1.2e-3");
    shell(&sandbox, sql).prints("void (*)(int))  1234567   1234567  0.00123");
}

#[test]
fn top_keeps_the_worst_rows_and_files_keep_exact_values() {
    let sandbox = Sandbox::with_run(3, 2);
    let summary = |options: &str| {
        let ran = sandbox.ok(&format!("summary {RUN} -f json -o - {options}"));
        let tables = ran.json();
        let mut tables = tables.as_object().unwrap().iter();
        let (_, rows) = tables
            .find(|(name, _)| name.starts_with("kernels"))
            .unwrap();
        rows.as_array().unwrap().clone()
    };
    assert_eq!(summary("--top 2"), summary("")[..2]);
    assert!(summary("--top 2")[0]["DURATION (nsec)"].is_i64());
    assert_eq!(summary("--top 2 --summary-by-rank").len(), 6);
    sandbox.ok(&format!("summary {RUN} --top 1")).prints(" µs ");
    sandbox.run(&format!("summary {RUN} --top 0")).exits(2);
    let worst = sandbox
        .ok(&format!("analyze idle {RUN} --top 1 -f json -o -"))
        .json();
    assert_eq!(worst.as_array().unwrap().len(), 1);
    assert_eq!(
        worst[0]["idle_ns"],
        sandbox.number(RUN, "SELECT max(idle_ns) FROM idle")
    );
}

#[test]
fn a_plan_prints_as_lines() {
    let sandbox = Sandbox::with_run(1, 1);
    let ran = shell(&sandbox, "EXPLAIN SELECT count(*) FROM kernels;").prints("physical_plan:\n  ");
    assert!(!ran.stdout.contains("\\n"));
}

#[test]
fn the_shell_reads_scripts_and_writes_each_result_to_a_file() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write(
        "two words.sql",
        "CREATE VIEW v AS SELECT 7 AS n; SELECT n FROM v; SELECT 8 AS n",
    );
    let input = ".output r.json\n.read 'two words.sql'\n.output\nSELECT 9 AS shown;";
    let ran = shell(&sandbox, input).exits(0);
    assert_eq!(ran.stdout, "shown\n    9\n");
    assert_rows(tables(&sandbox.read("r.json")).remove(0).rows, json!([[7]]));
    assert_rows(
        tables(&sandbox.read("r-2.json")).remove(0).rows,
        json!([[8]]),
    );
    shell(&sandbox, ".read absent.sql")
        .exits(1)
        .says("absent.sql");
}

#[test]
fn the_shell_describes_views_and_bounds_results() {
    let sandbox = Sandbox::with_run(1, 1);
    shell(&sandbox, ".describe kernels")
        .prints("its marker range")
        .prints("On the host's clock");
    let ran = shell(&sandbox, ".rows 2\nSELECT id FROM kernels;");
    assert_eq!(ran.stdout, "id\n 1\n 2\n… and 40 more rows\n");
    shell(&sandbox, ".rows few").exits(1).says("takes a number");
    shell(&sandbox, "SELECT rank FROM kernels;").says("JOIN ranks USING (guid)");
}
