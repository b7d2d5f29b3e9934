//! `merge` keeps every cell, index and view, in every layout and format, and hides secrets.

use rusqlite::Connection;

use crate::support::*;

/// Cells that a typed column cannot hold, a row that overflows, an added column and a table that
/// no version has.
const ODDITIES: &str = "
    UPDATE rocpd_info_agent@ SET uuid = 1.5e19 WHERE id = 1;
    UPDATE rocpd_info_agent@ SET uuid = 'none' WHERE id = 2;
    UPDATE rocpd_arg@ SET value = CAST(x'ff00fe' AS TEXT) WHERE id = 2;
    UPDATE rocpd_arg@ SET value = x'0102' WHERE id = 3;
    UPDATE rocpd_arg@ SET value = printf('%.*c', 70000, 'x') WHERE id = 4;
    ALTER TABLE rocpd_region@ ADD COLUMN added REAL DEFAULT 2.5;
    UPDATE rocpd_region@ SET added = 7 WHERE id = 5;
    CREATE TABLE rocpd_unknown@ (id INTEGER PRIMARY KEY, guid TEXT, anything);
    INSERT INTO rocpd_unknown@
    VALUES (-3, NULL, 1), (9223372036854775807, 'other', 'text'), (4, 'x', -0.0);
    CREATE INDEX by_start@ ON rocpd_region@ (start DESC, name_id);";

fn odd_run() -> Sandbox {
    let sandbox = Sandbox::with_run(5, 2);
    sandbox.edit(RANK_0, ODDITIES);
    sandbox.edit(
        RANK_1,
        "PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL; VACUUM",
    );
    sandbox.edit(
        "job/captures/node000/4120_results.db",
        "PRAGMA page_size = 65536; VACUUM",
    );
    sandbox
}

#[test]
fn every_cell_survives_every_layout() {
    let sandbox = odd_run();
    let before = sandbox.snapshot(RUN);
    let expected = sandbox.cells_under(RUN);
    sandbox.ok(&format!("merge {RUN} -d out -o direct"));
    sandbox.ok(&format!("merge {RUN} -d out -o flat --layout flat"));
    sandbox.ok(&format!("merge {RUN} -d out -o columns --format parquet"));
    sandbox.ok(&format!("merge {RUN} -d out -o boxed.rpdb"));
    assert_sound(sandbox.path("out/flat.db"));
    for source in ["direct.db", "flat.db", "columns.rpdb", "boxed.rpdb"] {
        sandbox.ok(&format!("merge out/{source} -d back"));
        assert_sound(sandbox.path("back/merged.db"));
        assert!(
            cells(sandbox.path("back/merged.db")) == expected,
            "{source}"
        );
        let indexes = "SELECT count(*) FROM sqlite_master WHERE name LIKE 'by_start%'";
        assert_rows(sandbox.select("back/merged.db", indexes), json!([[1]]));
    }
    assert!(sandbox.snapshot(RUN) == before);
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}

#[test]
fn the_cursor_reader_and_one_thread_give_the_same_cells() {
    let mut sandbox = odd_run();
    sandbox
        .variables
        .push(("RANKFOLD_READER".into(), "cursor".into()));
    sandbox.ok(&format!("merge {RUN} -d out --threads 1"));
    assert!(cells(sandbox.path("out/merged.db")) == sandbox.cells_under(RUN));
}

#[test]
fn a_cell_of_another_class_reads_as_its_cast_with_a_count() {
    let sandbox = odd_run();
    sandbox.ok(&format!("merge {RUN} -d out --format parquet"));
    for input in [RUN, "out/merged.rpdb"] {
        let ran = sandbox
            .try_query(
                input,
                "SELECT uuid FROM rocpd_info_agent WHERE uuid IS NOT NULL",
            )
            .says("uuid has 2 cells");
        assert_rows(ran.rows(), json!([[i64::MAX], [0]]));
        assert_rows(
            sandbox.query(
                input,
                "SELECT count(added), sum(added = 7) FROM rocpd_region",
            ),
            json!([[92, 1]]),
        );
    }
}

#[test]
fn utf16_and_tables_without_rowids_are_read_through_sqlite() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "CREATE TABLE rocpd_keyed@ (name TEXT PRIMARY KEY, size INT) WITHOUT ROWID;
         INSERT INTO rocpd_keyed@ VALUES ('é', 3)",
    );
    let narrow = open(sandbox.path(RANK_0));
    let wide = Connection::open(sandbox.path("wide.db")).unwrap();
    wide.execute_batch("PRAGMA encoding = 'UTF-16le'; PRAGMA foreign_keys = OFF; BEGIN")
        .unwrap();
    for table in select(
        &narrow,
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd%'",
    ) {
        let name = table[0].as_str().unwrap();
        wide.execute_batch(table[1].as_str().unwrap()).unwrap();
        let quoted = texts(
            &narrow,
            &format!(
                "SELECT group_concat('quote(\"' || name || '\")', ' || '','' || ')
                 FROM pragma_table_info('{name}')"
            ),
        );
        for row in texts(&narrow, &format!("SELECT {} FROM {name}", quoted[0])) {
            wide.execute_batch(&format!("INSERT INTO {name} VALUES ({row})"))
                .unwrap();
        }
    }
    wide.execute_batch("COMMIT").unwrap();
    for input in [RANK_0, "wide.db"] {
        sandbox.ok(&format!("merge {input} -d out"));
        assert_sound(sandbox.path("out/merged.db"));
        assert!(cells(sandbox.path("out/merged.db")) == cells(sandbox.path(RANK_0)));
    }
}

#[test]
fn no_trigger_or_view_of_an_input_is_run_or_kept() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(
        RANK_0,
        "CREATE TRIGGER wipe AFTER INSERT ON rocpd_region@ BEGIN DELETE FROM rocpd_event@; END;
         CREATE VIEW kernels AS SELECT 1",
    );
    sandbox.ok(&format!("merge {RUN} -d out"));
    let merged = open(sandbox.path("out/merged.db"));
    assert_rows(
        select(
            &merged,
            "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'",
        ),
        json!([[0]]),
    );
    assert_rows(
        select(&merged, "SELECT count(category) FROM kernels"),
        json!([[84]]),
    );
}

/// Views that total over all processes. Every other view of a run is the union of its files' views.
const TOTALS: [&str; 3] = ["top", "top_kernels", "busy"];

/// Selects the columns that a view has in `sqlite`, whatever later versions have added.
fn select_all(sqlite: &Connection, view: &str) -> String {
    let sql = format!("SELECT group_concat('\"' || name || '\"') FROM pragma_table_info('{view}')");
    format!("SELECT {} FROM {view}", texts(sqlite, &sql)[0])
}

fn assert_mixed_run_keeps_its_cells(sandbox: &Sandbox, kernels: usize) {
    sandbox
        .ok("merge mixed -d out")
        .says("AMD's rocpd refuses a mixed file");
    sandbox.ok("merge mixed -d out --format parquet");
    sandbox.ok("merge out/merged.rpdb -d out -o back");
    for merged in ["out/merged.db", "out/back.db"] {
        assert_sound(sandbox.path(merged));
        assert!(cells(sandbox.path(merged)) == sandbox.cells_under("mixed"));
    }
    if has_program("sqlite3") {
        let sql = "PRAGMA integrity_check; SELECT count(*) FROM kernels";
        finish(sandbox.program("sqlite3").args(["out/merged.db", sql]))
            .prints(&format!("ok\n{kernels}\n"));
    }
}

/// Reads the merges that `assert_mixed_run_keeps_its_cells` wrote.
fn assert_mixed_run_keeps_its_views(sandbox: &Sandbox, single_files: [&str; 2]) {
    let inputs: Vec<_> = sandbox.databases("mixed").into_iter().map(open).collect();
    let union =
        |sql: &str| -> Rows { inputs.iter().flat_map(|input| select(input, sql)).collect() };
    let views = texts(
        &inputs[0],
        "SELECT name FROM sqlite_master WHERE type = 'view'",
    );
    let plain: Vec<String> = views
        .iter()
        .filter(|view| !TOTALS.contains(&view.as_str()))
        .map(|view| select_all(&inputs[0], view))
        .collect();
    assert!(plain.len() > 30);
    assert_eq!(views.len(), plain.len() + TOTALS.len());

    for sql in &plain {
        let merged = sandbox.select("out/merged.db", sql);
        assert!(same_rows(&merged, &union(sql), false), "merged: {sql}");
    }
    for source in ["mixed", "out/merged.rpdb"] {
        let (answers, _) = sandbox.query_all(source, &plain);
        for (sql, answer) in plain.iter().zip(answers) {
            // One capture has a REAL in this INTEGER column, which SQL reads as its cast.
            let expected = if sql.ends_with("rocpd_info_agent") {
                union(&sql.replace("\"uuid\"", "CAST(uuid AS INTEGER)"))
            } else {
                union(sql)
            };
            assert!(
                same_rows(&answer.unwrap().rows, &expected, false),
                "{source}: {sql}"
            );
        }
    }

    let totals = TOTALS.map(|view| select_all(&inputs[0], view));
    for file in single_files {
        let (answers, _) = sandbox.query_all(file, &totals);
        for (sql, answer) in totals.iter().zip(answers) {
            let expected = sandbox.select(file, sql);
            assert!(
                same_rows(&answer.unwrap().rows, &expected, false),
                "{file}: {sql}"
            );
        }
    }
}

#[test]
fn real_and_simulated_captures_keep_their_cells_and_views() {
    let Some(sandbox) = Sandbox::with_mixed_run(5) else {
        return;
    };
    assert_mixed_run_keeps_its_cells(&sandbox, 6727);
    assert_mixed_run_keeps_its_views(
        &sandbox,
        ["mixed/real/llama-cpp.db", "mixed/node000/1000_results.db"],
    );
}

#[test]
fn simulated_captures_of_two_versions_keep_their_cells_and_views() {
    let sandbox = Sandbox::with_simulated_mixed_run(5);
    assert_mixed_run_keeps_its_cells(&sandbox, 5 * 84);
    assert_mixed_run_keeps_its_views(&sandbox, [MIXED_EARLIER, MIXED_LATER]);
}

#[test]
fn duckdb_reads_a_package_unaided() {
    if !has_table_readers() {
        return;
    }
    let sandbox = odd_run();
    sandbox.ok(&format!("merge {RUN} -d out --format parquet"));
    let sql = "SELECT guid, nid, extdata, count(*), max(start), min(grid_size_x)
        FROM rocpd_kernel_dispatch WHERE workgroup_size_x = 256 GROUP BY 1, 2, 3 ORDER BY 1";
    let read = sandbox.table_reader(&[
        "duckdb",
        &sql.replace(
            "rocpd_kernel_dispatch",
            "'out/merged.rpdb/rocpd_kernel_dispatch/**/*.parquet'",
        ),
    ]);
    assert_eq!(read, sandbox.query(RUN, sql));
    let chunks = "SELECT DISTINCT compression, stats_min_value IS NOT NULL
        FROM parquet_metadata('out/merged.rpdb/rocpd_region/*.parquet')
        WHERE path_in_schema <> 'added'";
    assert_rows(
        sandbox.table_reader(&["duckdb", chunks]),
        json!([["ZSTD", true]]),
    );
}

#[test]
fn beyond_500_processes_the_layout_is_flat_and_few_files_are_open() {
    let sandbox = Sandbox::with_run(510, 1);
    sandbox
        .script(&format!("ulimit -n 64; $0 merge {RUN} -d out --threads 2"))
        .exits(0)
        .says("flat layout");
    sandbox
        .script(&format!(
            "ulimit -n 64; $0 merge {RUN} -d out -o each --layout per-process --threads 2"
        ))
        .exits(0);
    sandbox
        .script(&format!(
            "ulimit -n 64; $0 merge {RUN} -d out -f parquet --threads 2"
        ))
        .exits(0);
    assert!(sandbox.snapshot("out/merged.rpdb").len() < 30);
    for database in ["out/merged.db", "out/each.db"] {
        assert_rows(
            sandbox.select(database, "SELECT count(*) FROM rocpd_kernel_dispatch"),
            json!([[510 * 42]]),
        );
    }
    let plan = sandbox.select(
        "out/merged.db",
        "EXPLAIN QUERY PLAN SELECT name FROM regions WHERE start BETWEEN 1 AND 2",
    );
    assert!(
        plan.iter()
            .all(|step| step[3].as_str().unwrap().starts_with("SEARCH")),
        "{plan:?}"
    );
    for input in ["out/merged.db", "out/each.db", "out/merged.rpdb"] {
        assert_eq!(sandbox.kernels(input), 510 * 42);
    }
}

#[test]
fn an_earlier_output_in_the_folder_does_not_count_again() {
    let sandbox = Sandbox::with_run(2, 1);
    for format in ["sqlite", "parquet", "sqlite"] {
        sandbox
            .ok(&format!("merge -i {RUN} -d {RUN} --format {format}"))
            .prints("Merged 2 processes");
    }
    sandbox.ok(&format!("info {RUN}")).says("passing over");
    assert_eq!(
        sandbox.kernels(&format!("'{RUN}/node*/41?0_results.db'")),
        84
    );
}

#[test]
fn secrets_are_named_and_redaction_leaves_no_trace() {
    let sandbox = Sandbox::with_run(2, 1);
    let secret = "s3cr3t-value-of-a-token";
    let sql = format!(
        "UPDATE rocpd_info_process@
         SET environment = json_object('PAD', printf('%.*c', 9000, 'x'), 'OLD_TOKEN', '{secret}');
         UPDATE rocpd_info_process@
         SET environment = json_object('RANK', '0', 'HF_TOKEN', '{secret}'),
             command = 'train --key {secret}'"
    );
    sandbox.edit(RANK_0, &sql);
    for command in [
        format!("merge {RUN} -d kept"),
        format!("package {RUN} -d indexed"),
    ] {
        let ran = sandbox.ok(&command).says("HF_TOKEN");
        assert!(!ran.stderr.contains(secret));
    }
    for layout in ["per-process", "flat"] {
        sandbox.ok(&format!("merge {RUN} -d out --redact --layout {layout}"));
        let bytes = std::fs::read(sandbox.path("out/merged.db")).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(secret));
    }
    sandbox.ok(&format!("merge {RUN} -d out --redact -f parquet"));
    let sql = "SELECT environment ->> 'HF_TOKEN', command FROM rocpd_info_process
        WHERE environment ->> 'RANK' = '0'";
    assert_rows(
        sandbox.query("out/merged.rpdb", sql),
        json!([["[redacted]", "train --key [redacted]"]]),
    );
}

#[test]
fn the_demo_runs_twice_and_spares_other_files() {
    let sandbox = Sandbox::new();
    for ranks in [8, 6] {
        sandbox
            .ok(&format!("demo --ranks {ranks} --steps 3"))
            .prints("flash_attention")
            .prints("Try next");
        assert_eq!(sandbox.kernels("rankfold-demo/merged.db"), ranks * 126);
    }
    assert!(
        sandbox
            .read("rankfold-demo/report.html")
            .contains("Rank 5 on node001 is holding the job up")
    );
    sandbox.write("rankfold-demo/captures/mine.db", "mine");
    sandbox.fails("demo", "did not write");
}

#[test]
fn indexes_that_users_added_under_one_name_are_all_rebuilt() {
    let sandbox = Sandbox::with_run(2, 2);
    for file in [RANK_0, RANK_1] {
        sandbox.edit(
            file,
            "CREATE INDEX by_start ON rocpd_region@ (start);
             CREATE INDEX long ON rocpd_region@ (\"end\" - start) WHERE id > 3",
        );
    }
    sandbox.ok(&format!("merge {RUN} -d out"));
    assert_sound(sandbox.path("out/merged.db"));
    let indexes = "SELECT count(*) FROM sqlite_master
        WHERE name LIKE 'by_start%' OR name LIKE 'long%' GROUP BY tbl_name";
    assert_rows(sandbox.select("out/merged.db", indexes), json!([[2], [2]]));
}

#[test]
fn a_table_that_a_user_added_to_a_flat_merge_is_kept() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("merge {RUN} -d out --layout flat"));
    sandbox.edit(
        "out/merged.db",
        "CREATE TABLE notes (note TEXT); INSERT INTO notes VALUES ('mine')",
    );
    sandbox.ok("merge out/merged.db -d out -f parquet");
    assert_rows(
        sandbox.query("out/merged.rpdb", "SELECT note FROM notes"),
        json!([["mine"]]),
    );
}
