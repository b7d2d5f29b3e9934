//! SQL that needs data of its own, several statements, or another judge than SQLite on a merge.
//! Plain cases are in `tests/sql`.

use crate::support::*;

/// Requires SQLite's answer to each statement from the automatic choice, and from a forced
/// DataFusion unless that refuses it. Returns the reasons for the refusals, in order.
fn compare(
    sandbox: &Sandbox,
    input: &str,
    oracle: &str,
    statements: &[impl AsRef<str>],
) -> Vec<String> {
    let expected = sandbox.oracle_answers(oracle, statements);
    let mut faults = Vec::new();
    let [automatic, forced, unfolded] = ["auto", "datafusion", "unfolded"].map(|engine| {
        let answers = sandbox.answers(&format!("{input} --engine {engine}"), statements);
        let mut reasons = Vec::new();
        for ((sql, ours), sqlites) in statements.iter().zip(&answers).zip(&expected) {
            if let Some(reason) = refusal(ours) {
                reasons.push(reason.to_owned());
            } else if let Some(difference) = difference(ours, sqlites, false) {
                faults.push(format!(
                    "{engine} on {input}\n{}\n{difference}",
                    sql.as_ref()
                ));
            }
        }
        reasons
    });
    assert_no_faults(&faults);
    assert_eq!(automatic, [""; 0]);
    assert_eq!(forced, unfolded);
    forced
}

/// A capture's own views lack the columns of later versions. Ours have at least theirs, in order.
fn assert_has_the_captures_columns(sandbox: &Sandbox, file: &str, pragma: &str) {
    let names = |rows: Rows| -> Vec<Json> { rows.into_iter().map(|row| row[1].clone()).collect() };
    let theirs = names(sandbox.select(file, pragma));
    assert!(!theirs.is_empty());
    let mut ours = names(sandbox.query(file, pragma));
    ours.retain(|name| theirs.contains(name));
    assert_eq!(ours, theirs);
}

fn statements_of(script: &str) -> Vec<String> {
    let lines: Vec<&str> = script
        .lines()
        .filter(|line| !line.starts_with("--"))
        .collect();
    let text = lines.join("\n");
    let statements = text.split(';').map(str::trim);
    statements
        .filter(|sql| !sql.is_empty())
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_fields_habits_give_sqlites_answers() {
    let Some(habits) = shared("queries/sqlite-habits.sql") else {
        return;
    };
    let Some(sandbox) = Sandbox::with_mixed_run(2) else {
        return;
    };
    let (pragmas, statements): (Vec<String>, Vec<String>) =
        statements_of(&std::fs::read_to_string(habits).unwrap())
            .into_iter()
            .partition(|sql| sql.starts_with("PRAGMA"));
    let needing_sqlite = [
        "a LIMIT or OFFSET that is not a number",
        "the table function json_each",
    ];
    for file in ["mixed/real/llama-cpp.db", "mixed/node000/1000_results.db"] {
        assert_eq!(compare(&sandbox, file, file, &statements), needing_sqlite);
        assert_has_the_captures_columns(&sandbox, file, &pragmas[0]);
    }
    sandbox.ok("merge mixed/node000 -d out");
    let reasons = compare(&sandbox, "mixed/node000", "out/merged.db", &statements);
    assert_eq!(reasons, needing_sqlite);
}

/// With `tests/sql/habits.slt`, this is the twin of the test above.
#[test]
fn habits_that_read_the_catalog_or_add_to_it_give_sqlites_answers() {
    let statements = [
        "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name GLOB 'rocpd_info_*'",
        "SELECT substr(tbl_name, 10), type FROM sqlite_schema WHERE name LIKE 'rocpd_arg%'",
        "CREATE TEMPORARY VIEW IF NOT EXISTS `big copies` AS
         SELECT * FROM memory_copies WHERE size > 1 << 20",
        "SELECT b.*, -size FROM `big copies` b",
    ];
    let reasons = [""; 0];
    let sandbox = Sandbox::with_simulated_mixed_run(2);
    for file in [MIXED_EARLIER, MIXED_LATER] {
        assert_eq!(compare(&sandbox, file, file, &statements), reasons);
        assert_has_the_captures_columns(&sandbox, file, "PRAGMA table_info(counters_collection)");
    }
    sandbox.ok("merge mixed -d out");
    assert_eq!(
        compare(&sandbox, "mixed", "out/merged.db", &statements),
        reasons
    );
}

#[test]
fn lookups_by_task_agree_with_joins_on_tables_of_many_pieces() {
    let sandbox = Sandbox::with_run(1, 1);
    let many_rows = "
        WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)
        INSERT INTO rocpd_event@ (id, category_id, stack_id)
            SELECT i, 1 + i % 3, i * 7 FROM n WHERE i % 1001;
        INSERT INTO rocpd_region@ (nid, pid, tid, start, \"end\", name_id, event_id)
            SELECT 7000, 4100, 4100, id, id + 5, 2, id + 1 FROM rocpd_event@;
        UPDATE rocpd_kernel_dispatch@ SET event_id = id * 7001";
    sandbox.edit(RANK_0, many_rows);
    sandbox.ok(&format!("merge {RUN} -d out"));
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    let statements = ["regions", "kernels"].map(|view| {
        format!("SELECT category, count(*), sum(stack_id * (id % 5)) FROM {view} GROUP BY 1")
    });
    for input in [RUN, "out/merged.rpdb"] {
        let refusals = compare(&sandbox, input, "out/merged.db", &statements);
        assert_eq!(refusals, [""; 0]);
    }
}

#[test]
fn names_of_single_processes_temporary_views_and_extras_work() {
    let sandbox = Sandbox::with_run(2, 1);
    let suffix = sandbox.writable(RANK_1).1;
    let own_kernels = format!("SELECT count(*) FROM rocpd_kernel_dispatch{suffix}");
    assert_eq!(sandbox.number(RUN, &own_kernels), 42);
    let own_tables =
        "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_region_%'";
    assert_eq!(sandbox.number(RUN, own_tables), 2);
    let script = "CREATE VIEW v AS SELECT * FROM kernels WHERE id < 3;
        CREATE TEMP TABLE t AS SELECT id FROM v;
        SELECT sum(id) FROM t";
    assert_eq!(sandbox.number(RUN, script), 6);
    for engine in ["datafusion", "sqlite"] {
        let sql =
            "SELECT median(id), stddev(id), percentile_cont(id, 0.25) FROM kernels WHERE id <= 3";
        assert_rows(
            sandbox.query(&format!("{RANK_0} --engine {engine}"), sql),
            json!([[2.0, 1.0, 1.5]]),
        );
    }
    let ran = sandbox
        .try_query(RUN, "SELECT approx_distinct(name) FROM kernels")
        .says("DataFusion's rules");
    assert_eq!(ran.rows()[0][0], 7);
    sandbox
        .try_query(
            RUN,
            "EXPLAIN ANALYZE SELECT name, count(*) FROM kernels GROUP BY 1",
        )
        .prints("lookups=[rocpd_info_kernel_symbol]")
        .prints("output_rows");
    for refused in [
        "DELETE FROM rocpd_region",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "SELECT rowid FROM rocpd_region",
    ] {
        sandbox.try_query(RUN, refused).exits(1);
    }
    assert!(!sandbox.path("other.db").exists());
}

#[test]
fn columns_without_a_type_keep_their_cells() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(
        RANK_0,
        "CREATE TABLE rocpd_loose@ (id INTEGER PRIMARY KEY, v, n NUMERIC, i INT);
        INSERT INTO rocpd_loose@
        VALUES (1, 9, 9007199254740993, 1), (2, 10, 2, 2.5), (3, 100, 2.5, 3)",
    );
    let ran = sandbox
        .try_query(
            RUN,
            "SELECT max(v), min(v), max(n), sum(v > 50), sum(i) FROM rocpd_loose",
        )
        .says("rocpd_loose.i has 1 cell");
    assert_rows(ran.rows(), json!([[100, 9, 9007199254740993_i64, 1, 6]]));
}

#[test]
fn mathematical_functions_agree_with_those_of_sqlite3() {
    if !has_program("sqlite3") {
        return;
    }
    let unary = [
        "sqrt", "exp", "ln", "log", "log2", "cos", "acos", "atan", "degrees", "floor", "ceil",
        "trunc",
    ];
    let mut calls = Vec::from(unary.map(|name| format!("{name}(column1)")));
    for name in ["pow", "mod", "atan2", "log"] {
        calls.push(format!("{name}(column1, 2)"));
        calls.push(format!("{name}(3, column1)"));
    }
    let list = calls.join(", ");
    let sql = format!(
        "SELECT {list} FROM (VALUES (9), (0.25), (-2.5), (1), (' 4 '), ('1.5'), ('3x'), (NULL))"
    );
    let sandbox = Sandbox::with_run(1, 1);
    let theirs = finish(
        sandbox
            .program("sqlite3")
            .args(["-quote", ":memory:", &sql]),
    )
    .exits(0)
    .stdout;
    let row =
        |line: &str| serde_json::from_str(&format!("[{}]", line.replace("NULL", "null"))).unwrap();
    assert_rows(
        sandbox.query(RUN, &sql),
        Json::Array(theirs.lines().map(row).collect()),
    );
}

#[test]
fn statistics_slide_with_their_frame() {
    let sandbox = Sandbox::with_run(1, 1);
    let sql = "SELECT median(nullif(id * id, 4)) OVER last, var_pop(id) OVER last
        FROM kernels WHERE id <= 5
        WINDOW last AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id";
    for engine in ["auto", "sqlite"] {
        let expected = json!([
            [1.0, 0.0],
            [1.0, 0.25],
            [9.0, 0.25],
            [12.5, 0.25],
            [20.5, 0.25]
        ]);
        assert_rows(
            sandbox.query(&format!("{RUN} --engine {engine}"), sql),
            expected,
        );
    }
    sandbox
        .try_query(RUN, "SELECT percentile(id, 101) FROM kernels")
        .exits(1)
        .says("between 0 and 100");
    sandbox
        .try_query(RUN, "PRAGMA writable_schema = ON")
        .exits(1)
        .says("not available");
    sandbox
        .try_query(RUN, "EXPLAIN SELECT json_group_array(id) FROM kernels")
        .exits(0)
        .prints("embedded SQLite");
}
