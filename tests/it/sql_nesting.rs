//! Large and deep statements are answered or refused, and never exhaust time, memory or the stack.
//!
//! Nothing here is timed: a planner that doubled its work at each level would never end.

use rankfold::{ErrorKind, Inputs, Options, Run};

use crate::support::*;

const DEPTH: usize = 100;

/// Puts `pattern` in the place of its own `$`, again and again.
fn nested(pattern: &str, innermost: &str, depth: usize) -> String {
    let (before, after) = pattern.split_once('$').unwrap();
    format!("{}{innermost}{}", before.repeat(depth), after.repeat(depth))
}

/// Common tables with one column `x`, each of which reads the one before as `$`.
fn chained(link: &str, length: usize) -> String {
    let mut sql = "WITH t0 AS (SELECT id AS x FROM rocpd_kernel_dispatch)".to_owned();
    for number in 1..=length {
        let link = link.replace('$', &format!("t{}", number - 1));
        sql += &format!(", t{number} AS ({link})");
    }
    format!("{sql} SELECT sum(x) FROM t{length}")
}

fn sum_of(expression: &str) -> String {
    format!("SELECT sum({expression}) FROM rocpd_kernel_dispatch")
}

fn list(pattern: &str, length: usize) -> String {
    let items = (0..length).map(|number| pattern.replace('$', &number.to_string()));
    items.collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_sqlites_answers(engine: &str, statements: &[String]) {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.ok(&format!("merge {RANK_0} -d out"));
    let expected = sandbox.oracle_answers("out/merged.db", statements);
    let answers = sandbox.answers(&format!("{RANK_0} --engine {engine}"), statements);
    for ((sql, ours), sqlites) in statements.iter().zip(answers).zip(expected) {
        assert_eq!(
            ours.map(|table| table.rows),
            Ok(sqlites.unwrap().rows),
            "{sql:.200}"
        );
    }
}

#[test]
fn an_operand_that_is_used_twice_is_planned_once() {
    let patterns = [
        "max($, kernel_id)",
        "min(kernel_id, $)",
        "nullif($, kernel_id)",
        "coalesce($, kernel_id)",
        "($ BETWEEN 1 AND kernel_id)",
        "($ IN (kernel_id, queue_id))",
        "iif(id = 7, 0, $)",
    ];
    let mut statements = patterns
        .map(|pattern| sum_of(&nested(pattern, "id", DEPTH)))
        .to_vec();
    statements.extend([
        sum_of(&format!("id + 0 IN ({})", list("$ * 2", 5000))),
        sum_of(&format!("id IN ({})", list("kernel_id + $", 100))),
        chained("SELECT coalesce(x, 0) AS x FROM $ WHERE x > 3", DEPTH),
    ]);
    assert_sqlites_answers("datafusion", &statements);
}

#[test]
fn what_datafusion_cannot_plan_in_linear_time_runs_in_sqlite() {
    let patterns = [
        "CASE $ WHEN 1 THEN 2 WHEN 2 THEN 1 ELSE id END",
        "CASE WHEN $ > 1 THEN id END",
        "iif(id > 1, 1 + $, 0)",
    ];
    let mut statements = patterns
        .map(|pattern| sum_of(&nested(pattern, "id", DEPTH)))
        .to_vec();
    statements.extend([
        sum_of(&format!("id + 0 IN ({})", list("kernel_id + $", 5000))),
        nested("SELECT ($)", "SELECT max(id) FROM kernels", 40),
        chained("SELECT x FROM $ GROUP BY x", 300),
    ]);
    assert_sqlites_answers("auto", &statements);
}

/// SQLite itself would write `x` out 3^100 times, so it cannot be the oracle.
#[test]
fn a_chain_that_uses_each_column_thrice_is_answered() {
    let sandbox = Sandbox::with_run(1, 1);
    let sql = chained("SELECT x + x - x AS x FROM $ WHERE x > 0", DEPTH);
    for engine in ["auto", "sqlite"] {
        let sum = sandbox.number(&format!("{RUN} --engine {engine}"), &sql);
        assert_eq!(sum, (1..=42).sum::<i64>());
    }
}

#[test]
fn a_library_on_a_small_stack_answers_or_refuses() {
    let sandbox = Sandbox::with_run(1, 1);
    let inputs = Inputs::resolve([sandbox.path(RUN)]).unwrap();
    let queries = move || {
        let run = Run::open(&inputs, &Options::new()).unwrap();
        for sql in [
            sum_of(&format!("id + 0 IN ({})", list("$ + 0", 3000))),
            sum_of(&nested("$ + 1", "id", 250)),
            chained(&nested("SELECT x FROM ($)", "SELECT x FROM $", 20), 30),
            chained("SELECT x FROM $", 990),
        ] {
            assert_eq!(run.query(&sql).unwrap().rows.len(), 1);
        }
        for (sql, limit) in [
            (chained("SELECT x FROM $", 50_000), "1000 deep"),
            (nested("SELECT * FROM ($)", "SELECT 1", 50_000), "1000 deep"),
            (sum_of(&nested("$ + 1", "id", 50_000)), "depth 1000"),
            (sum_of(&nested("abs($)", "id", 50_000)), "Recursion limit"),
            (
                sum_of(&nested("coalesce($, ascii('a'))", "id", DEPTH)),
                "16 deep",
            ),
        ] {
            let error = run.query(&sql).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Query);
            assert!(error.to_string().contains(limit), "{error}");
        }
    };
    let small = std::thread::Builder::new().stack_size(2 << 20);
    small.spawn(queries).unwrap().join().unwrap();
}
