//! Our answers against those of SQLite running the same views.

use fastrand::Rng;

use crate::support::*;

/// A statement that ends in this has one right order.
const ORDERED: &str = "/* ordered */";

const WRITTEN: &str = r#"
SELECT name, id, max(duration) FROM kernels GROUP BY name;
SELECT name, min(start), grid_x FROM kernels;
SELECT count(*) FROM region_args WHERE value > 100;
SELECT count(*) FROM kernels WHERE kernel_id = '3' OR name > 5;
SELECT environment ->> 'RANK', environment -> '$.RANK', typeof(environment ->> 'RANK'), environment ->> 'RANK' = 1 FROM rocpd_info_process;
SELECT typeof(sum(duration)), typeof(total(duration)), total(NULL), sum(NULL), avg(id), count(*) FILTER (WHERE duration > 20000) FROM kernels;
SELECT guid, id, sum(duration) OVER (PARTITION BY guid ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) FROM kernels;
SELECT guid, id, count(*) OVER (ORDER BY duration RANGE BETWEEN 500 PRECEDING AND CURRENT ROW) FROM kernels;
SELECT guid, id, max(duration) OVER (ORDER BY kernel_id GROUPS 1 PRECEDING EXCLUDE TIES) FROM kernels;
SELECT 7 / 2, -7 / 2, 7 % -3, 1 / 0, 1.0 / 0, 7.5 % 2, '3x' + 1, 5 || 6, 9223372036854775807 + 1, CAST(3.9 AS INTEGER), CAST('12ab' AS INT);
SELECT start * 100000, CAST(start AS REAL), CAST(duration AS TEXT) FROM kernels WHERE id = 1;
SELECT sum(start * 8) FROM kernels WHERE id < 3;
SELECT name FROM kernels WHERE name LIKE 'GEMM%' AND name NOT GLOB '*256*' GROUP BY 1;
SELECT agent_abs_index FROM memory_allocations ORDER BY 1 LIMIT 12 /* ordered */;
SELECT agent_abs_index FROM memory_allocations ORDER BY 1 DESC /* ordered */;
SELECT duration / 1000 AS Micros, id, id FROM kernels WHERE Micros > 200;
SELECT k.id, (SELECT count(*) FROM kernels o WHERE o.guid = k.guid AND o.duration > k.duration) FROM kernels k WHERE k.id < 4;
SELECT name FROM regions r WHERE NOT EXISTS (SELECT 1 FROM kernels k WHERE k.guid = r.guid AND k.stack_id = r.stack_id);
SELECT count(*) FROM kernels WHERE agent_abs_index NOT IN (SELECT agent_abs_index FROM memory_allocations);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i, (SELECT count(*) FROM kernels WHERE kernel_id = i) FROM n;
SELECT name FROM regions UNION SELECT name FROM kernels EXCEPT SELECT 'hipFree' ORDER BY 1 /* ordered */;
SELECT CASE WHEN id % 2 THEN name ELSE id END, coalesce(region, 0) FROM kernels WHERE id < 5;
SELECT DISTINCT substr(name, -6), instr(name, '<'), upper(name), round(grid_x / 7.0, 2), abs(-grid_x), min(kernel_id, 3), nullif(kernel_id, 2) FROM kernels;
SELECT r.rank, count(k.id) FROM ranks r LEFT JOIN kernels k ON k.guid = r.guid AND k.duration > 250000 GROUP BY 1;
SELECT count(*), count(k.id), count(c.id) FROM kernels k FULL JOIN memory_copies c USING (guid, stack_id);
SELECT name FROM kernels GROUP BY name COLLATE NOCASE HAVING count(*) > 1 ORDER BY 1 LIMIT 2, 3 /* ordered */;
SELECT name, duration FROM markers;
SELECT r.guid, count(*) FROM kernels k LEFT JOIN memory_copies r ON r.guid = k.guid AND r.id = k.id GROUP BY 1;
SELECT guid, id, start - lag(end) OVER (PARTITION BY guid ORDER BY start), count(*) OVER (PARTITION BY name) FROM kernels;
SELECT guid, sum(duration > (SELECT avg(duration) FROM kernels)) FROM kernels WHERE id < (SELECT count(*) / 9 FROM regions) GROUP BY guid;
SELECT count(*) FROM kernels a JOIN memory_copies b USING (guid) JOIN (SELECT guid, max(id) AS m FROM regions GROUP BY 1) USING (guid) WHERE a.id * 2 < m;
SELECT id FROM kernels WHERE id IN (1, CASE WHEN name IS NULL THEN 3 END);
SELECT k.id, c.id, c.guid FROM kernels k RIGHT JOIN memory_copies c ON c.guid = k.guid AND c.id = k.id AND k.duration > 20000;
SELECT a.guid, a.id, b.guid, b.id FROM (SELECT * FROM kernels WHERE id < 5) a FULL JOIN memory_allocations b ON a.guid = b.guid AND a.agent_abs_index = b.agent_abs_index AND a.id = b.id;
SELECT a.guid, count(b.id), count(*) FROM memory_copies a RIGHT JOIN rocpd_string b ON a.guid = b.guid AND a.id = b.id GROUP BY a.guid;
SELECT agent_abs_index FROM memory_allocations INTERSECT SELECT nullif(agent_abs_index, agent_abs_index * (id % 2)) FROM kernels;
SELECT id AS n FROM kernels INTERSECT SELECT id * 2 FROM regions UNION ALL SELECT 4 ORDER BY n DESC LIMIT 2, 30 /* ordered */;
SELECT * FROM (SELECT guid, id, name FROM kernels) NATURAL JOIN (SELECT id, size, guid FROM memory_copies);
SELECT * FROM (SELECT id FROM memory_copies) NATURAL LEFT JOIN (SELECT DISTINCT kernel_id FROM kernels);
SELECT id, ~id, TRUE, id IS TRUE, NOT (id - 2) / 2.0 FROM kernels WHERE (id - 3) * 0.5 AND id < 6 AND NOT FALSE;
SELECT id FROM kernels ORDER BY +1 DESC LIMIT -1 OFFSET -2 /* ordered */;
SELECT guid, id, lag(id, -1) OVER w, lead(id, +2, 0) OVER w, sum(id) OVER (w ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) FROM kernels WINDOW w AS (PARTITION BY guid ORDER BY id);
SELECT guid, id, sum(id) OVER (PARTITION BY guid ORDER BY id ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW) FROM kernels;
SELECT guid, id, min(duration) OVER (PARTITION BY guid ORDER BY id ROWS BETWEEN CURRENT ROW AND CURRENT ROW) FROM kernels;
SELECT sum(name), avg(guid), CAST(max(id) AS DECIMAL(4, 1)), hex(x'0a') FROM kernels;
SELECT name, type FROM pragma_table_info('rocpd_region') WHERE name = 'start'"#;

/// Returns how many statements DataFusion ran alone.
fn compare(sandbox: &Sandbox, inputs: &str, oracle: &str, statements: &[String]) -> usize {
    let sqlite = open(sandbox.path(oracle));
    let expected: Vec<Option<Table>> = statements
        .iter()
        .map(|sql| try_select(&sqlite, sql).ok())
        .collect();
    let mut in_datafusion = 0;
    for engine in ["auto", "unfolded"] {
        let (answers, errors) =
            sandbox.query_all(&format!("{inputs} --engine {engine}"), statements);
        for ((sql, ours), theirs) in statements.iter().zip(answers).zip(&expected) {
            match (ours, theirs) {
                (Some(ours), Some(theirs)) => {
                    assert!(
                        same_rows(&ours.rows, &theirs.rows, sql.ends_with(ORDERED)),
                        "{engine}: {sql}\n{:.600}\n{:.600}",
                        json!(ours.rows).to_string(),
                        json!(theirs.rows).to_string()
                    );
                    assert!(
                        ours.names
                            .iter()
                            .zip(&theirs.names)
                            .all(|(ours, theirs)| ours.starts_with(theirs)),
                        "{sql}: {:?}",
                        ours.names
                    );
                    in_datafusion += usize::from(engine == "unfolded");
                }
                (Some(_), None) => panic!("{engine} answers what SQLite refuses: {sql}"),
                (None, Some(theirs)) => {
                    assert!(
                        engine == "unfolded" || theirs.names.is_empty(),
                        "no answer to {sql}: {errors}"
                    )
                }
                (None, None) => {}
            }
        }
    }
    in_datafusion
}

fn run_and_oracle() -> Sandbox {
    let sandbox = Sandbox::with_run(5, 2);
    sandbox.edit(RANK_1, "DELETE FROM rocpd_info_kernel_symbol@ WHERE id = 3; UPDATE rocpd_kernel_dispatch@ SET event_id = NULL, group_segment_size = NULL WHERE id % 5 = 0;
        UPDATE rocpd_kernel_dispatch@ SET kernel_id = kernel_id + (1 << 60) WHERE kernel_id = 6; UPDATE rocpd_info_kernel_symbol@ SET id = id + (1 << 60) WHERE id = 6");
    sandbox.ok(&format!("merge {RUN} -d out --layout flat"));
    sandbox
}

#[test]
fn written_statements_give_sqlites_answers() {
    let statements: Vec<String> = WRITTEN
        .split(";\n")
        .map(|sql| sql.trim().to_owned())
        .collect();
    assert!(compare(&run_and_oracle(), RUN, "out/merged.db", &statements) >= 8);
}

#[test]
fn the_fields_habits_give_sqlites_answers() {
    let (Some(habits), Some(sandbox)) = (
        shared("queries/sqlite-habits.sql"),
        Sandbox::with_mixed_run(2),
    ) else {
        return;
    };
    let habits = std::fs::read_to_string(habits).unwrap();
    let script: Vec<&str> = habits
        .lines()
        .filter(|line| !line.starts_with("--"))
        .collect();
    let statements: Vec<String> = script
        .join("\n")
        .split_terminator(';')
        .map(|sql| sql.trim().to_owned())
        .filter(|sql| !sql.is_empty())
        .collect();
    // A capture has AMD's views, which lack the columns of later versions, as ours then do.
    for file in ["mixed/real/llama-cpp.db", "mixed/node000/1000_results.db"] {
        let (same, views): (Vec<String>, Vec<String>) = statements
            .iter()
            .cloned()
            .partition(|sql| !sql.starts_with("PRAGMA"));
        compare(&sandbox, file, file, &same);
        let names = |rows: Rows| {
            rows.into_iter()
                .map(|row| row[1].clone())
                .collect::<Vec<_>>()
        };
        let (ours, theirs) = (
            names(sandbox.query(file, &views[0])),
            names(sandbox.select(file, &views[0])),
        );
        assert_eq!(
            ours.into_iter()
                .filter(|name| theirs.contains(name))
                .collect::<Vec<_>>(),
            theirs
        );
    }
    sandbox.ok("merge mixed/node000 -d out");
    compare(
        &sandbox,
        "mixed/node000",
        "out/merged.db",
        &statements
            .into_iter()
            .filter(|sql| !sql.starts_with("PRAGMA"))
            .collect::<Vec<_>>(),
    );
}

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &str) -> String {
        self.0
            .choice(choices.split('¦').collect::<Vec<_>>())
            .unwrap()
            .to_owned()
    }

    /// Fills each `N`, `T` and `C` of a pattern with a number, a text and a condition.
    fn expand(&mut self, pattern: &str, depth: u32) -> String {
        let mut parts = pattern.split('$');
        let mut sql = parts.next().unwrap().to_owned();
        for part in parts {
            // Now and then a value of the wrong type.
            let kind = if self.0.u8(..25) == 0 {
                self.pick("N¦T¦C")
            } else {
                part[..1].to_owned()
            };
            let choices = match (kind.as_str(), depth == 0 || self.0.u8(..3) == 0) {
                ("N", true) => {
                    "k.id¦k.duration¦k.kernel_id¦k.lds_size¦k.stack_id¦k.grid_x¦k.start¦0¦1¦-3¦7¦2.5¦1e3¦NULL"
                }
                ("T", true) => "k.name¦k.category¦k.region¦k.queue¦'gemm%'¦'12'¦''¦'%A%'",
                ("C", true) => {
                    "(k.id % 3 = 0)¦(k.duration > 20000)¦(k.name IS NULL)¦(k.lds_size = 0)"
                }
                ("N", _) => {
                    "($N + $N)¦($N - $N)¦($N * $N)¦($N / $N)¦($N % $N)¦(- $N)¦abs($N)¦length($T)¦coalesce($N, $N)¦iif($C, $N, $N)¦max($N, $N)¦nullif($N, $N)¦CAST($N AS INTEGER)¦CAST($N AS REAL)¦round($N)¦($N & 6)¦CASE $N WHEN $N THEN $N END"
                }
                ("T", _) => {
                    "lower($T)¦substr($T, $N)¦($T || $T)¦typeof($N)¦ifnull($T, $T)¦CAST($N AS TEXT)¦CASE WHEN $C THEN $T ELSE $T END"
                }
                _ => {
                    "($N < $N)¦($N = $N)¦($N >= $N)¦($T = $T)¦($T > $T)¦($N IS NOT $N)¦($T LIKE $T)¦($N BETWEEN $N AND $N)¦($N IN ($N, $N))¦($N NOT IN (1, NULL))¦(NOT $C)¦($C AND $C)¦($C OR $C)"
                }
            };
            let choice = self.pick(choices);
            sql += &(self.expand(&choice, depth.saturating_sub(1)) + &part[1..]);
        }
        sql
    }

    fn statement(&mut self) -> String {
        let aggregate = self.pick("sum($N % 1000)¦count($N)¦avg(k.duration)¦total(k.lds_size)¦min($T)¦max(k.id * $C)¦count(DISTINCT $T)¦sum(k.id) FILTER (WHERE $C)");
        let window = self.pick("row_number()¦lag($N)¦lead($T, 2)¦sum(k.lds_size)¦min(k.duration)¦count($N)¦first_value($N)¦last_value(k.stack_id)¦ntile(4)¦avg(k.stack_id)");
        let frame = self.pick("¦ROWS 2 PRECEDING¦ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING¦ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING");
        let pattern = self.pick(&format!(
            "SELECT $N, $T, $C FROM kernels k WHERE $C¦\
             SELECT k.kernel_id % 3, $C, {aggregate} FROM kernels k WHERE $C GROUP BY 1, 2¦\
             SELECT {aggregate}, count(*) FROM kernels k WHERE $C¦\
             SELECT k.name, {aggregate} AS x FROM kernels k GROUP BY k.name HAVING count(*) > 12¦\
             SELECT k.guid, k.id, $N AS x FROM kernels k ORDER BY x DESC, $T || '', 1, 2 LIMIT 9 OFFSET 2 {ORDERED}¦\
             SELECT k.guid, k.id, {window} OVER (PARTITION BY $C ORDER BY k.guid, k.id {frame}) FROM kernels k¦\
             SELECT rank() OVER w, sum(k.id) OVER w, cume_dist() OVER w FROM kernels k WINDOW w AS (ORDER BY k.lds_size DESC, $C)¦\
             SELECT r.name, {aggregate} FROM kernels k LEFT JOIN regions r ON r.guid = k.guid AND r.stack_id = k.stack_id AND $C GROUP BY 1¦\
             SELECT DISTINCT $T FROM kernels k WHERE k.id IN (SELECT k.id FROM kernels k WHERE $C)¦\
             SELECT $T FROM kernels k WHERE $C UNION SELECT $T FROM kernels k¦\
             SELECT count(*), (SELECT {aggregate} FROM kernels k) FROM kernels k WHERE $C"
        ));
        self.expand(&pattern, 2)
    }
}

#[test]
fn generated_statements_give_sqlites_answers() {
    let count = std::env::var("RANKFOLD_FUZZ_ROUNDS").map_or(250, |rounds| rounds.parse().unwrap());
    let mut generator = Generator(Rng::with_seed(6));
    let statements: Vec<String> = (0..count).map(|_| generator.statement()).collect();
    let in_datafusion = compare(&run_and_oracle(), RUN, "out/merged.db", &statements);
    assert!(
        in_datafusion > count / 2,
        "DataFusion ran only {in_datafusion} of {count}"
    );
}

#[test]
fn lookups_by_task_agree_with_joins_on_tables_of_many_pieces() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(RANK_0, "
        WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)
        INSERT INTO rocpd_event@ (id, category_id, stack_id) SELECT i, 1 + i % 3, i * 7 FROM n WHERE i % 1001;
        INSERT INTO rocpd_region@ (nid, pid, tid, start, \"end\", name_id, event_id) SELECT 7000, 4100, 4100, id, id + 5, 2, id + 1 FROM rocpd_event@;
        UPDATE rocpd_kernel_dispatch@ SET event_id = id * 7001");
    sandbox.ok(&format!("merge {RUN} -d out"));
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    let statements = ["regions", "kernels"].map(|view| {
        format!("SELECT category, count(*), sum(stack_id * (id % 5)) FROM {view} GROUP BY 1")
    });
    for input in [RUN, "out/merged.rpdb"] {
        assert_eq!(compare(&sandbox, input, "out/merged.db", &statements), 2);
    }
}

#[test]
fn names_of_single_processes_temporary_views_and_extras_work() {
    let sandbox = Sandbox::with_run(2, 1);
    let suffix = sandbox.writable(RANK_1).1;
    assert_eq!(
        sandbox.number(
            RUN,
            &format!("SELECT count(*) FROM rocpd_kernel_dispatch{suffix}")
        ),
        42
    );
    assert_eq!(
        sandbox.number(
            RUN,
            "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_region_%'"
        ),
        2
    );
    assert_eq!(sandbox.number(RUN, "CREATE VIEW v AS SELECT * FROM kernels WHERE id < 3; CREATE TEMP TABLE t AS SELECT id FROM v; SELECT sum(id) FROM t"), 6);
    for engine in ["datafusion", "sqlite"] {
        let sql =
            "SELECT median(id), stddev(id), percentile_cont(id, 0.25) FROM kernels WHERE id <= 3";
        assert_rows(
            sandbox.query(&format!("{RANK_0} --engine {engine}"), sql),
            json!([[2.0, 1.0, 1.5]]),
        );
    }
    assert_eq!(
        sandbox
            .try_query(RUN, "SELECT approx_distinct(name) FROM kernels")
            .says("DataFusion's rules")
            .rows()[0][0],
        7
    );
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
        INSERT INTO rocpd_loose@ VALUES (1, 9, 9007199254740993, 1), (2, 10, 2, 2.5), (3, 100, 2.5, 3)",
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
    let calls = (unary.iter().map(|name| format!("{name}(column1)"))).chain(
        ["pow", "mod", "atan2", "log"]
            .iter()
            .flat_map(|name| [format!("{name}(column1, 2)"), format!("{name}(3, column1)")]),
    );
    let list = calls.collect::<Vec<_>>().join(", ");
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
    let sql = "SELECT median(nullif(id * id, 4)) OVER last, var_pop(id) OVER last FROM kernels WHERE id <= 5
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
        .try_query(RUN, "EXPLAIN SELECT group_concat(id) FROM kernels")
        .exits(0)
        .prints("embedded SQLite");
}
