//! Exports that are cut short or refused, and lakes that other programs have changed.

use std::fs;

use crate::faults::{can_inject, with_fault};
use crate::support::*;

const FORMATS: [&str; 2] = ["delta", "parquet"];
/// One rank of the same job, so every table differs.
const OLD: &str = RANK_0;
const SIZES: &str = "SELECT ranks, kernels_rows, (SELECT count(*) FROM processes),
    (SELECT count(*) FROM kernels), (SELECT count(*) FROM counters) FROM runs";

fn export(inputs: &str, format: &str) -> String {
    format!("export {inputs} --to {format} --table-format {format} --run a")
}

/// The ranks of the lake's one run, on which its first and last tables must agree.
#[track_caller]
fn ranks_in(sandbox: &Sandbox, lake: &str) -> i64 {
    let rows = sandbox.query(lake, SIZES);
    let ranks = rows.first().expect("a run")[0].as_i64().unwrap();
    assert_rows(
        rows,
        json!([[ranks, 42 * ranks, ranks, 42 * ranks, 42 * ranks]]),
    );
    ranks
}

fn restore(
    sandbox: &Sandbox,
    lake: &str,
    files: &std::collections::BTreeMap<std::path::PathBuf, Vec<u8>>,
) {
    fs::remove_dir_all(sandbox.path(lake)).unwrap();
    for (name, bytes) in files {
        sandbox.write(&format!("{lake}/{}", name.display()), bytes);
    }
}

/// Adds a commit to a Delta table, as another engine would.
fn commit(sandbox: &Sandbox, table: &str, action: &Json) {
    let version = sandbox.names_in(&format!("{table}/_delta_log")).len();
    sandbox.write(
        &format!("{table}/_delta_log/{version:020}.json"),
        format!("{action}\n"),
    );
}

fn first_metadata(sandbox: &Sandbox, table: &str) -> Json {
    let log = sandbox.read(&format!("{table}/_delta_log/{:020}.json", 0));
    serde_json::from_str(log.lines().find(|line| line.contains("metaData")).unwrap()).unwrap()
}

#[test]
fn a_replace_that_stops_at_any_table_leaves_the_old_run_or_the_new() {
    let sandbox = Sandbox::with_run(2, 1);
    if !can_inject(&sandbox) {
        return;
    }
    for format in FORMATS {
        sandbox.ok(&export(OLD, format));
        let before = sandbox.snapshot(format);
        let replace = export(RUN, format) + " --replace";
        // Each change to a table is followed by a sync of its folders.
        let folder = if format == "delta" {
            "_delta_log"
        } else {
            "run=a"
        };
        for (table, fault, ranks) in [
            ("runs", "signal=KILL", 1),
            ("kernels", "error=ENOSPC", 1),
            ("counters", "signal=KILL", 1),
            ("runs", "signal=KILL:when=2", 2),
        ] {
            restore(&sandbox, format, &before);
            // The rows of plain Parquet wait elsewhere during a replace.
            let is_row = format == "parquet" && table == "runs";
            let place = if is_row { "_withdrawn" } else { table };
            let path = format!("{format}/{place}/{folder}");
            assert_ne!(
                with_fault(&sandbox, "fsync", fault, &path, &replace).status,
                Some(0)
            );
            assert_eq!(ranks_in(&sandbox, format), ranks, "{path} {fault}");
            if table == "counters" {
                // Two cut short in a row, and then back to the old data.
                let other = export(&format!("{RUN} --end 50%"), format) + " --replace";
                let path = format!("{format}/kernels/{folder}");
                assert_ne!(
                    with_fault(&sandbox, "fsync", fault, &path, &other).status,
                    Some(0)
                );
                assert_eq!(ranks_in(&sandbox, format), 1);
                sandbox
                    .ok(&(export(OLD, format) + " --replace"))
                    .prints("Exported");
                assert_eq!(ranks_in(&sandbox, format), 1);
            }
        }
        sandbox.ok(&replace);
        assert_eq!(ranks_in(&sandbox, format), 2);
    }
    let tables = sandbox.names_in("parquet").into_iter();
    for table in tables.filter(|name| !name.starts_with('_')) {
        assert_eq!(
            sandbox.names_in(&format!("parquet/{table}/run=a")).len(),
            1,
            "{table}"
        );
    }
}

#[test]
fn a_runs_table_without_its_transactions_still_takes_a_replace() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&export(OLD, "delta"));
    for name in sandbox.names_in("delta/runs/_delta_log") {
        let path = format!("delta/runs/_delta_log/{name}");
        let log = sandbox.read(&path);
        let kept: Vec<&str> = log
            .lines()
            .filter(|line| !line.starts_with("{\"txn\""))
            .collect();
        sandbox.write(&path, kept.join("\n"));
    }
    sandbox.ok(&(export(RUN, "delta") + " --replace"));
    assert_eq!(ranks_in(&sandbox, "delta"), 2);
}

#[test]
fn a_table_that_forbids_the_replace_refuses_it_before_anything_moves() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&export(OLD, "delta"));
    let sound = sandbox.snapshot("delta");
    let mut append_only = first_metadata(&sandbox, "delta/kernels");
    append_only["metaData"]["configuration"]["delta.appendOnly"] = json!("true");
    let feature = json!({"protocol": {
        "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["identityColumns"]}});
    let mut narrower = first_metadata(&sandbox, "delta/kernels");
    let schema = narrower["metaData"]["schemaString"]
        .as_str()
        .unwrap()
        .replacen("long", "integer", 1);
    narrower["metaData"]["schemaString"] = json!(schema);
    for action in [append_only, feature, narrower] {
        restore(&sandbox, "delta", &sound);
        commit(&sandbox, "delta/kernels", &action);
        let before = sandbox.snapshot("delta");
        sandbox.fails(&(export(RUN, "delta") + " --replace"), "delta/kernels");
        assert!(sandbox.snapshot("delta") == before, "{action}");
    }
}

#[test]
fn an_export_says_nothing_changed_only_if_the_rows_are_there() {
    let sandbox = Sandbox::with_run(2, 1);
    for format in FORMATS {
        sandbox.ok(&export(RUN, format));
        fs::remove_dir_all(sandbox.path(format!("{format}/kernels"))).unwrap();
        sandbox.fails(&export(RUN, format), "where 84 were exported");
        sandbox.ok(&(export(RUN, format) + " --replace"));
        assert_eq!(ranks_in(&sandbox, format), 2);
    }
}

#[test]
fn a_lake_of_a_later_version_is_refused() {
    let sandbox = Sandbox::with_run(1, 1);
    let row = "SELECT 99 AS format_version";
    sandbox.ok(&format!(
        "query {RUN} -f parquet -d later -o row --query '{row}'"
    ));
    let row = sandbox.snapshot("later").into_values().next().unwrap();
    for format in FORMATS {
        sandbox.ok(&export(RUN, format));
        sandbox.write(&format!("{format}/runs/run=z/row.parquet"), &row);
    }
    let add = json!({"add": {"path": "run=z/row.parquet", "partitionValues": {"run": "z"},
        "size": row.len(), "modificationTime": 0, "dataChange": true}});
    commit(&sandbox, "delta/runs", &add);
    for format in FORMATS {
        sandbox
            .try_query(format, "SELECT 1")
            .exits(1)
            .says("format_version 99");
        sandbox.fails(
            &export(RUN, format).replace("--run a", "--run b"),
            "upgrade rankfold",
        );
    }
}

#[test]
fn a_column_keeps_its_type_across_runs() {
    let sandbox = Sandbox::with_run(2, 1);
    for (file, declared) in [(RANK_0, "INTEGER"), (RANK_1, "TEXT")] {
        let add = format!("ALTER TABLE rocpd_info_agent@ ADD COLUMN slot {declared} DEFAULT 10");
        sandbox.edit(file, &add);
    }
    for format in FORMATS {
        sandbox.ok(&export(RANK_0, format));
        let before = sandbox.snapshot(format);
        let second = export(RANK_1, format).replace("--run a", "--run b");
        sandbox.fails(
            &second,
            "has the column slot as INTEGER, and this run has it as TEXT",
        );
        assert!(sandbox.snapshot(format) == before);
    }
}

#[test]
fn text_that_is_not_utf8_is_exported_with_a_warning() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(
        RANK_1,
        r#"UPDATE rocpd_event@ SET extdata = '{"message":"a' || CAST(x'ff' AS TEXT) || 'b"}'
           WHERE extdata LIKE '%message%'"#,
    );
    let sql = "SELECT count(*) FROM markers WHERE rank = 1 AND name = 'a\u{fffd}b'";
    let markers = sandbox.number(RANK_1, "SELECT count(*) FROM markers");
    for format in FORMATS {
        sandbox
            .ok(&export(RUN, format))
            .says("4110_results.db")
            .says("U+FFFD");
        assert_eq!(sandbox.number(format, sql), markers);
    }
}

#[test]
fn captures_in_a_folder_like_a_lakes_are_captures() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.copy(RANK_0, "sweep/runs/run=3/results.db");
    sandbox.ok(&format!("summary {RUN} -f parquet -d sweep/runs/run=3"));
    assert_eq!(sandbox.kernels("sweep"), 42);
    sandbox.ok(&export(RUN, "parquet"));
    fs::remove_dir_all(sandbox.path("parquet/_claims")).unwrap();
    assert_eq!(ranks_in(&sandbox, "parquet"), 1);
}

#[test]
fn exports_from_machines_that_share_no_locks_both_land() {
    let sandbox = Sandbox::with_run(2, 1);
    if !can_inject(&sandbox) {
        return;
    }
    let mut first = sandbox.start(&export(RUN, "delta"));
    wait_until("a workspace", || {
        !sandbox.names_in("delta").is_empty() || first.has_ended()
    });
    first.signal(libc::SIGSTOP);
    let second = export(OLD, "delta").replace("--run a", "--run b");
    with_fault(&sandbox, "flock", "retval=0", "", &second).exits(0);
    first.signal(libc::SIGCONT);
    first.finish("").exits(0);
    assert_eq!(sandbox.kernels("delta"), 84 + 42);
}
