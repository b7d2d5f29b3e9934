//! What the generated statements cannot show: which operator runs, tables that last from one
//! statement to the next, inputs of many batches, and what a query reads and says.

use crate::support::*;

/// 176,400 rows from a run of ten steps.
const PAIRS: &str = "(SELECT a.name, a.id AS a, b.id AS b, a.duration % 97 + b.duration AS both
    FROM kernels a, kernels b)";

#[test]
fn trace_shapes_run_on_their_own_operators() {
    let sandbox = Sandbox::with_run(1, 1);
    for (operator, sql) in [
        (
            "SweepJoinExec",
            "SELECT count(*) FROM markers m JOIN kernels k
             ON k.guid = m.guid AND k.start BETWEEN m.start AND m.end",
        ),
        (
            "ProbeJoinExec",
            "SELECT id FROM kernels WHERE name IN (SELECT name FROM kernels WHERE id < 3)",
        ),
        (
            "FirstRowsExec",
            "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY name ORDER BY end) AS n
             FROM kernels) WHERE n < 3",
        ),
        (
            "FirstRowsExec",
            "SELECT id FROM kernels ORDER BY end DESC LIMIT 3",
        ),
        (
            "GroupsExec",
            "SELECT kernel_id, count(*) FROM kernels GROUP BY 1",
        ),
    ] {
        let explain = format!("EXPLAIN {sql}");
        sandbox.try_query(RUN, &explain).exits(0).prints(operator);
        let plain = sandbox.try_query(&format!("{RUN} --engine unfolded"), &explain);
        assert!(!plain.exits(0).stdout.contains(operator));
    }
}

#[test]
fn operators_agree_with_sqlite_over_many_batches() {
    let sandbox = Sandbox::with_run(1, 10);
    let statements = [
        &format!("CREATE TABLE t AS SELECT * FROM {PAIRS} ORDER BY a, b"),
        "SELECT name, min(both), a, b FROM t GROUP BY name",
        "SELECT name, group_concat(DISTINCT both % 50) FROM t GROUP BY name",
        "SELECT a % 3, group_concat(nullif(both % 11, 4), '; '), group_concat(name)
         FROM t GROUP BY 1",
        "SELECT b % 2, group_concat(a ORDER BY both, a) FROM t WHERE a % 5 > 0 GROUP BY 1",
        "SELECT a, b FROM t ORDER BY nullif(both % 1000, 7) DESC NULLS FIRST, a, b
         LIMIT 900 OFFSET 9",
        "SELECT both * 1000003 % 4099, a % 2, count(*), min(name) FROM t GROUP BY 1, 2",
        "SELECT count(*), sum(n * s % 1000) FROM
         (SELECT count(*) AS n, sum(both) AS s FROM t GROUP BY name, a * 1000 + b)",
        "SELECT * FROM (SELECT a, b, rank() OVER (PARTITION BY name ORDER BY both DESC) AS n
         FROM t) WHERE n <= 5",
        "SELECT k.id, count(t.a), sum(t.b) FROM kernels k
         LEFT JOIN t ON t.a = k.id % 9 AND t.b > k.id - 300 AND t.b <= k.id GROUP BY 1",
        "SELECT count(*) FROM t WHERE both NOT IN (SELECT both + 1 FROM t WHERE a < 9)",
    ];
    let expected = sandbox.answers(&format!("{RUN} --engine sqlite"), &statements);
    for threads in [1, 2, 8] {
        let options = format!("{RUN} --engine datafusion --threads {threads}");
        let answers = sandbox.answers(&options, &statements);
        for ((sql, ours), sqlites) in statements.iter().zip(&answers).zip(&expected) {
            assert!(sqlites.is_ok(), "{sql}");
            assert_eq!(difference(ours, sqlites, false), None, "{sql}");
        }
    }
}

#[test]
fn a_temporary_table_is_the_same_in_both_engines() {
    let sandbox = Sandbox::with_sql_run();
    let script = "CREATE TABLE t AS SELECT guid, id, name, duration / 2.0 AS half, lds_size,
                      NULL AS nothing_here, id FROM kernels";
    let reads = "SELECT name, count(*), sum(half), sum(lds_size), max(\"id:1\") FROM t GROUP BY 1";
    for (engine, changes) in [
        ("datafusion", ""),
        ("datafusion", "CREATE VIEW v AS SELECT 1;"),
        ("datafusion", "DELETE FROM t WHERE id > 9;"),
        (
            "datafusion",
            "SELECT count(*) FROM t; UPDATE t SET half = 3;",
        ),
        (
            "datafusion",
            "BEGIN; DELETE FROM t; SELECT count(*) FROM t; ROLLBACK;",
        ),
        (
            "datafusion",
            "CREATE TABLE u AS SELECT * FROM t WHERE id < 5; DROP TABLE t;
                        ALTER TABLE u RENAME TO t;",
        ),
        ("auto", "WITH x AS (SELECT 7) DELETE FROM t WHERE id IN x;"),
        (
            "auto",
            "SELECT json_group_array(id) FROM t; INSERT INTO t (half) VALUES ('many');",
        ),
    ] {
        let sql = format!("{script}; {changes} {reads} ORDER BY 1");
        let expected = sandbox.query(&format!("{RUN} --engine sqlite"), &sql);
        assert_eq!(
            sandbox.query(&format!("{RUN} --engine {engine}"), &sql),
            expected,
            "{sql}"
        );
    }
    let collated = "CREATE TABLE c (x TEXT COLLATE NOCASE); INSERT INTO c VALUES ('a'), ('A');
        SELECT count(DISTINCT x) FROM c";
    assert_eq!(sandbox.number(RUN, collated), 1);
}

#[test]
fn a_temporary_table_that_outgrows_its_share_of_memory_spills() {
    let sandbox = Sandbox::with_run(1, 10);
    let create = "CREATE TABLE t AS SELECT a.id * 1000 + b.id AS run, b.name AS \"1\", a.id,
            nullif(a.duration % 3, 0) AS \"0\", b.duration / 7.0 AS share, x'00ff' AS bytes, b.id
        FROM kernels a, kernels b ORDER BY 1";
    let totals = "SELECT \"1\", count(\"0\"), sum(run), max(share), sum(\"id:1\"), hex(min(bytes))
        FROM t WHERE run > 9000 GROUP BY 1 ORDER BY 1";
    for statements in [
        totals.to_owned(),
        "SELECT run, share FROM t LIMIT 3 OFFSET 150000".to_owned(),
        format!("DELETE FROM t WHERE id = 20; {totals}"),
    ] {
        let sql = format!("{create}; {statements}");
        assert_eq!(
            sandbox.query(
                &format!("{RUN} --memory-limit 32M --engine datafusion"),
                &sql
            ),
            sandbox.query(&format!("{RUN} --engine sqlite"), &sql),
        );
    }
    let explained = format!("{create}; EXPLAIN {totals}");
    let limited = sandbox.try_query(&format!("{RUN} --memory-limit 32M"), &explained);
    limited.exits(0).prints("file_type=rocpd");
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}

#[test]
fn a_temporary_table_has_its_rows_as_they_are_stored() {
    let sandbox = Sandbox::with_run(4, 300);
    let sql = "CREATE TABLE t AS SELECT guid, id, extdata FROM rocpd_event;
        SELECT guid, id FROM t WHERE id % 5000 = 0";
    let expected = sandbox.query(&format!("{RUN} --engine sqlite"), sql);
    assert!(expected.len() > 8);
    for options in ["--threads 8", "--threads 2 --memory-limit 8M"] {
        let options = format!("{RUN} --engine datafusion {options}");
        assert_eq!(sandbox.query(&options, sql), expected);
    }
}

#[test]
fn a_window_over_each_process_is_the_same_in_order_out_of_order_and_over_the_limit() {
    let sandbox = Sandbox::with_run(4, 700);
    for order in ["start", "duration DESC, id"] {
        let sql = format!(
            "SELECT name, sum(gap), sum(place * (id % 7)) FROM (
                 SELECT name, id, start - lag(end) OVER w AS gap, row_number() OVER w AS place
                 FROM kernels WINDOW w AS (PARTITION BY guid ORDER BY {order}))
             GROUP BY name ORDER BY name"
        );
        let expected = sandbox.query(&format!("{RUN} --engine sqlite"), &sql);
        for options in ["--threads 2", "--memory-limit 1G", "--memory-limit 7M"] {
            let options = format!("{RUN} --engine datafusion {options}");
            assert_eq!(sandbox.query(&options, &sql), expected, "{options}");
        }
    }
}

#[test]
fn scans_that_share_their_reads_agree_with_the_plain_plan() {
    let sandbox = Sandbox::with_run(4, 150);
    sandbox.edit(
        RANK_1,
        "UPDATE rocpd_kernel_dispatch@ SET event_id = NULL WHERE id % 50 = 0;
         UPDATE rocpd_kernel_dispatch@ SET start = start + 9000000000 WHERE id = 70",
    );
    let statements = [
        "SELECT count(*), sum(id) FROM kernels
         WHERE start >= (SELECT max(start) - 7e8 FROM kernels)",
        "SELECT guid, count(*) FROM kernels k
         WHERE 10 * duration > (SELECT 9 * max(duration) FROM kernels WHERE name = k.name)
         GROUP BY guid",
        "SELECT count(*), sum(a.duration - b.duration) FROM kernels a
         JOIN kernels b ON b.guid = a.guid AND b.stack_id = a.stack_id + 1",
        "SELECT k.category, r.name, count(*), sum(k.start - r.end) FROM kernels k
         JOIN regions r ON r.guid = k.guid AND r.stack_id = k.stack_id GROUP BY 1, 2",
    ];
    let expected = sandbox.answers(&format!("{RUN} --engine unfolded"), &statements);
    for options in [
        "--threads 1",
        "--threads 2",
        "--threads 8",
        "--memory-limit 8M",
    ] {
        let answers = sandbox.answers(&format!("{RUN} --engine datafusion {options}"), &statements);
        for ((sql, ours), plain) in statements.iter().zip(&answers).zip(&expected) {
            assert!(plain.is_ok(), "{sql}");
            assert_eq!(difference(ours, plain, false), None, "{sql} with {options}");
        }
    }
}

#[test]
fn a_statement_that_falls_back_over_many_rows_says_why_once() {
    let sandbox = Sandbox::with_run(1, 1);
    let sql = "SELECT length(json_group_array(id)) FROM rocpd_event";
    let notes = |options: &str| {
        let ran = sandbox.try_query(&format!("{RUN} {options}"), sql).exits(0);
        ran.stderr
            .matches("because of the function json_group_array")
            .count()
    };
    assert_eq!(notes(""), 0);
    sandbox.edit(
        RANK_0,
        "WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 130000)
         INSERT INTO rocpd_event@ (id) SELECT i FROM n",
    );
    assert_eq!(notes(""), 1);
    assert_eq!(notes("--engine sqlite"), 0);
}

#[test]
fn a_query_checks_the_blocks_that_it_reads() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
         INSERT INTO rocpd_event@ (id, stack_id, correlation_id) SELECT i, random(), random() FROM n",
    );
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    let package = "out/merged.rpdb";
    let file = "out/merged.rpdb/rocpd_event/part-00000.parquet";
    let intact = std::fs::read(sandbox.path(file)).unwrap();
    let damage = |at: usize| {
        let mut bytes = intact.clone();
        bytes[at] ^= 1;
        sandbox.write(file, bytes);
    };
    let early = "SELECT max(stack_id) FROM rocpd_event";
    let late = "SELECT max(correlation_id) FROM rocpd_event";
    assert_eq!(sandbox.number(package, late), sandbox.number(RUN, late));

    damage(intact.len() / 4);
    sandbox
        .try_query(package, early)
        .exits(1)
        .says("fail their checksum");
    assert_eq!(sandbox.number(package, late), sandbox.number(RUN, late));
    sandbox
        .run(&format!("check {package}"))
        .exits(1)
        .prints("checksum");

    damage(intact.len() - 20);
    sandbox
        .try_query(package, late)
        .exits(1)
        .says("footer's checksum");

    // Without the key, as an earlier release wrote it, the whole file is checked.
    damage(intact.len() / 4);
    let index = sandbox.read("out/merged.rpdb/index.yaml");
    sandbox.write(
        "out/merged.rpdb/index.yaml",
        index.replace(" tail:", " unknown:"),
    );
    sandbox.try_query(package, late).exits(1).says("SHA-256");
}
