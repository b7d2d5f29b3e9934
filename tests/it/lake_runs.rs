//! A lake's runs as inputs, and `lake list`, `lake remove` and `lake vacuum`.

use std::fs;

use crate::faults::{can_inject, with_fault};
use crate::lake::Minio;
use crate::support::traces::step_trace;
use crate::support::*;

const FORMATS: [&str; 2] = ["delta", "parquet"];

/// To the lake that is named after its format.
fn export(inputs: &str, lake: &str, name: &str) -> String {
    let format = lake.rsplit('/').next().unwrap();
    format!("export {inputs} --to {lake} --table-format {format} --run {name}")
}

/// The name, the state and the kernels of each run, by name.
fn listed(sandbox: &Sandbox, lake: &str) -> Rows {
    let rows = sandbox.ok(&format!("lake list {lake} -f json -o -")).rows();
    let brief = |row: &Vec<Json>| [0, 1, 5].map(|column| row[column].clone()).to_vec();
    let mut rows: Rows = rows.iter().map(brief).collect();
    rows.sort_by_key(|row| row[0].to_string());
    rows
}

/// The data files of a run, in its tables and its packages.
fn files_of(sandbox: &Sandbox, lake: &str, name: &str) -> usize {
    let is_of_run = |path: &std::path::PathBuf| {
        path.starts_with(format!("_packages/{name}"))
            || path.iter().any(|part| *part == *format!("run={name}"))
    };
    sandbox.snapshot(lake).into_keys().filter(is_of_run).count()
}

fn with_first_release() -> Sandbox {
    let sandbox = Sandbox::with_run(2, 1);
    let fixtures = project().join("tests/fixtures/v1");
    let copy = "cp -r \"$F/delta\" \"$F/flat.db\" . && cp -r \"$F/hive\" parquet";
    sandbox
        .script(&format!("F='{}'; {copy}", fixtures.display()))
        .exits(0);
    sandbox
}

#[test]
fn a_run_in_a_lake_gives_the_answers_of_its_captures() {
    let sandbox = Sandbox::with_run(4, 4);
    sandbox.ok(&export(RUN, "delta", "a"));
    sandbox.ok(&export(RUN, "parquet", "a"));
    sandbox.ok(&export(RANK_0, "delta", "b"));
    let sql = "SELECT * FROM region_args JOIN ranks USING (guid) ORDER BY rank, id, name";
    for command in [
        "summary INPUT --mangled-kernels --domain-summary -f json -o -",
        "analyze stragglers INPUT -f csv -o -",
        "analyze idle INPUT --ranks 1-2 --end 50% -f csv -o -",
        "diagnose INPUT -f json -o -",
        &format!("query INPUT -f csv -o - --query '{sql}'"),
    ] {
        let expected = sandbox.ok(&command.replace("INPUT", RUN)).stdout;
        assert!(expected.lines().count() > 2, "{command}");
        for lake in FORMATS {
            let line = command.replace("INPUT", &format!("{lake} --run a"));
            assert_eq!(sandbox.ok(&line).stdout, expected, "{line}");
        }
    }
    sandbox.ok("report delta --run a -o -").prints("<html");
    let shell = sandbox.start("shell delta --run b");
    shell
        .finish("SELECT 1000 + count(*) FROM kernels;\n")
        .exits(0)
        .prints("168");
    let changes = sandbox
        .ok(&format!("diff {RANK_0} {RUN} -f csv -o -"))
        .stdout;
    for inputs in [
        "delta parquet --run b --run a",
        &format!("delta {RUN} --run b"),
    ] {
        assert_eq!(
            sandbox.ok(&format!("diff {inputs} -f csv -o -")).stdout,
            changes
        );
    }
    sandbox.ok("merge parquet --run a -d back");
    assert!(cells(sandbox.path("back/merged.db")) == sandbox.cells_under(RUN));

    sandbox.fails("summary delta --run aa", "did you mean \"a\"");
    sandbox.fails("summary delta", "--run");
    sandbox.fails(&format!("summary {RUN} --run a"), "is not a lake");
    sandbox.run("summary delta parquet --run a").exits(2);
}

#[test]
fn the_tables_of_analyses_hold_what_the_views_give() {
    let sandbox = Sandbox::with_run(4, 4);
    for rank in 0..2 {
        sandbox.write(&format!("traces/{rank}.json"), step_trace(rank));
    }
    sandbox.edit(
        RANK_1,
        "UPDATE rocpd_kernel_dispatch@ SET start = 0 WHERE id = 3",
    );
    let diagnosis = sandbox.ok(&format!("diagnose {RUN} -f json -o -")).json();
    for lake in FORMATS {
        sandbox.ok(&export(RUN, lake, "a"));
        sandbox.ok(&export("traces", lake, "b"));
        for (view, inputs, run) in [
            ("steps", RUN, "a"),
            ("transfers", RUN, "a"),
            ("anomalies", RUN, "a"),
            ("operators", "traces", "b"),
        ] {
            let expected = sandbox.query(inputs, &format!("SELECT '{run}', * FROM {view}"));
            let stored = sandbox.query(lake, &format!("SELECT * FROM {view} WHERE run = '{run}'"));
            assert!(
                !expected.is_empty() && same_rows(&stored, &expected, false),
                "{view}"
            );
        }
        let sql = "SELECT verdict, step_ns, kind, causes.gain_percent
            FROM diagnosis JOIN causes USING (run) WHERE run = 'a' ORDER BY 4 DESC LIMIT 1";
        let cause = &diagnosis["causes"][0];
        assert_rows(
            sandbox.query(lake, sql),
            json!([[
                diagnosis["verdict"],
                diagnosis["step_ns"],
                cause["kind"],
                cause["gain_percent"]
            ]]),
        );
    }
}

#[test]
fn a_job_that_cannot_be_diagnosed_is_exported_and_other_options_need_a_replace() {
    let sandbox = Sandbox::with_run(2, 2);
    sandbox.edit(
        RANK_0,
        "DELETE FROM rocpd_kernel_dispatch@; CREATE TABLE steps@ (own TEXT)",
    );
    let sql = "SELECT verdict LIKE '%no kernels%', gain_percent, causes_rows, steps_rows
        FROM diagnosis JOIN runs USING (run) WHERE run = 'a'";
    for lake in FORMATS {
        sandbox.ok(&export(RANK_0, lake, "a")).says("no diagnosis");
        assert_rows(sandbox.query(lake, sql), json!([[1, null, null, null]]));

        let line = export(RANK_1, lake, "b");
        sandbox.ok(&format!("{line} --skip-analyses"));
        let counted = "SELECT count(steps_rows) + count(diagnosis_rows) FROM runs WHERE run = 'b'";
        assert_eq!(sandbox.number(lake, counted), 0);
        sandbox.ok(&format!("{line} --step-marker none --replace"));
        sandbox
            .ok(&line)
            .prints("nothing changed")
            .says("step_marker");
        assert_eq!(sandbox.number(lake, "SELECT count(*) FROM steps"), 0);
        sandbox.ok(&format!("{line} --replace"));
        assert_eq!(sandbox.number(lake, "SELECT count(idle_ns) FROM steps"), 2);
    }
}

#[test]
fn a_run_of_events_only_has_no_package_and_says_so() {
    let sandbox = Sandbox::with_run(2, 2);
    for lake in FORMATS {
        let whole = export(RUN, lake, "a");
        let events = format!("{whole} --events-only");
        let packages = || sandbox.snapshot(lake).into_keys();
        let has_package = || packages().any(|path| path.starts_with("_packages"));
        let one_run = format!("{lake} --run a");
        sandbox.ok(&events);
        assert!(!has_package());
        let again = sandbox.ok(&events).prints("nothing changed");
        assert!(!again.stderr.contains("--replace"), "{}", again.stderr);
        assert_eq!(sandbox.kernels(&one_run), sandbox.kernels(RUN));
        sandbox.fails(&format!("summary {one_run}"), "--events-only");

        sandbox.ok(&whole).prints("nothing changed").says("lacks");
        sandbox.ok(&format!("{whole} --replace"));
        sandbox.ok(&format!("summary {one_run}"));

        sandbox.ok(&format!("{events} --replace"));
        sandbox.ok(&format!("lake vacuum {lake}"));
        assert!(!has_package());
        let sql = "SELECT package, steps_rows, (SELECT count(*) FROM steps) FROM runs";
        assert_rows(sandbox.query(lake, sql), json!([[null, null, 0]]));
        assert_eq!(sandbox.kernels(lake), sandbox.kernels(RUN));
    }
}

#[test]
fn counters_that_are_exported_in_slices_are_all_there() {
    let sandbox = Sandbox::with_run(1, 2);
    sandbox.edit(
        RANK_0,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)
         INSERT INTO rocpd_pmc_event@ (event_id, pmc_id, value)
         SELECT event_id, pmc_id, i FROM rocpd_pmc_event@, n",
    );
    sandbox.ok(&export(RANK_0, "delta", "a"));
    let sql = "SELECT id, event_id, kernel_name, round(value) FROM counters ORDER BY id";
    let expected = sandbox.query(RANK_0, &sql.replace("counters", "counters_collection"));
    assert_eq!(expected.len(), 84);
    assert_eq!(sandbox.query("delta", sql), expected);
}

#[test]
fn a_run_of_the_first_release_says_what_it_lacks() {
    let sandbox = with_first_release();
    for lake in FORMATS {
        let kernels = sandbox.kernels(lake);
        let before = sandbox.snapshot(lake);
        let again = export("flat.db", lake, "v1");
        sandbox.ok(&again).prints("nothing changed").says("lacks");
        assert!(sandbox.snapshot(lake) == before);
        sandbox.ok(&export(RUN, lake, "new"));
        sandbox
            .ok(&format!("lake vacuum {lake}"))
            .prints("Deleted 0 files");
        sandbox.ok(&again).prints("nothing changed");

        let old = format!("{lake} --run v1");
        assert_eq!(sandbox.kernels(&old), kernels);
        sandbox
            .try_query(&old, "SELECT 1")
            .exits(0)
            .says("lacks its rocpd tables");
        sandbox.fails(&format!("summary {old}"), "export it again with --replace");
        sandbox
            .ok(&format!("lake list {lake} -f csv -o -"))
            .prints("lacks");
        sandbox.ok(&format!("{again} --replace")).prints("Exported");
        sandbox.ok(&format!("summary {old}"));
        assert_eq!(sandbox.kernels(lake), kernels + 84);
    }
}

#[test]
fn a_folder_in_the_earlier_spelling_is_the_same_run() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&export(RANK_0, "parquet", "größe"));
    let rename = "for t in parquet/[a-z]*; do mv $t/run=größe $t/run=gr%C3%B6%C3%9Fe; done";
    sandbox.script(rename).exits(0);
    assert_eq!(sandbox.kernels("parquet --run größe"), 42);
    sandbox
        .ok(&export(RANK_0, "parquet", "größe"))
        .prints("nothing changed");
    sandbox.ok(&(export(RUN, "parquet", "größe") + " --replace"));
    assert_eq!(sandbox.names_in("parquet/kernels"), ["run=größe"]);
    assert_eq!(sandbox.kernels("parquet"), 84);
    sandbox
        .ok(&export(RUN, "parquet", "007"))
        .says("for a number");
}

fn remove_and_vacuum(sandbox: &Sandbox, lake: &str) {
    sandbox.ok(&export(RANK_0, lake, "a"));
    sandbox.ok(&export(RANK_0, lake, "b"));
    sandbox.ok(&(export(RUN, lake, "b") + " --replace"));
    assert_rows(
        listed(sandbox, lake),
        json!([["a", "whole", 42], ["b", "whole", 84]]),
    );
    sandbox.fails(&format!("lake remove {lake} --run c"), "no whole run \"c\"");
    let remove = format!("lake remove {lake} --run a");
    sandbox.ok(&remove).prints("Removed");
    sandbox.ok(&remove).prints("nothing changed");
    assert_rows(listed(sandbox, lake), json!([["b", "whole", 84]]));

    let counted = sandbox.ok(&format!("lake vacuum {lake} --dry-run")).stdout;
    let deleted = sandbox.ok(&format!("lake vacuum {lake}")).stdout;
    assert_eq!(counted.replace("Would delete", "Deleted"), deleted);
    assert_eq!(
        deleted.contains(" 0 files"),
        lake.ends_with("parquet"),
        "{deleted}"
    );
    sandbox
        .ok(&format!("lake vacuum {lake}"))
        .prints("Deleted 0 files");
    assert_eq!(sandbox.kernels(&format!("{lake} --run b")), 84);
    assert_eq!(sandbox.number(lake, "SELECT count(start) FROM kernels"), 84);
    assert_eq!(files_of(sandbox, lake, "a"), 0);
    sandbox.ok(&export(RUN, lake, "a"));
    assert_eq!(sandbox.kernels(lake), 168);
}

#[test]
fn a_removed_run_frees_its_name_and_its_files() {
    let sandbox = Sandbox::with_run(2, 1);
    for lake in FORMATS {
        remove_and_vacuum(&sandbox, lake);
        assert_eq!(files_of(&sandbox, lake, "a"), files_of(&sandbox, lake, "b"));
        for run in ["a", "b"] {
            sandbox.ok(&format!("lake remove {lake} --run {run}"));
        }
        assert_eq!(listed(&sandbox, lake), Rows::new());
        assert_eq!(sandbox.number(lake, "SELECT count(*) FROM runs"), 0);
    }
    assert!(
        sandbox
            .names_in("parquet")
            .iter()
            .all(|name| name.starts_with('_'))
    );
    sandbox.fails(&format!("lake vacuum {RUN}"), "is not a lake");
}

#[test]
fn runs_are_removed_and_vacuumed_on_s3() {
    if !has_program("minio") {
        return;
    }
    let mut sandbox = Sandbox::with_run(2, 1);
    let _minio = Minio::start(&mut sandbox, None);
    for format in FORMATS {
        remove_and_vacuum(&sandbox, &format!("s3://lake/{format}"));
    }
}

#[test]
fn a_name_is_free_once_another_program_has_deleted_its_rows() {
    let sandbox = Sandbox::with_run(2, 1);
    for lake in FORMATS {
        sandbox.ok(&export(RANK_0, lake, "a"));
        if lake == "parquet" {
            sandbox.script("rm -r parquet/*/run=a").exits(0);
        } else if has_table_readers() {
            sandbox.table_reader(&["delete", lake, "a"]);
        } else {
            continue;
        }
        sandbox.ok(&export(RUN, lake, "a"));
        assert_eq!(sandbox.kernels(lake), 84);
    }
}

/// The folder that is synced once the table `kernels` has the run `a`.
fn midway(lake: &str) -> String {
    let folder = if lake == "delta" {
        "_delta_log"
    } else {
        "run=a"
    };
    format!("{lake}/kernels/{folder}")
}

#[test]
fn an_export_under_way_is_neither_vacuumed_nor_removed() {
    let sandbox = Sandbox::with_run(2, 1);
    for lake in FORMATS {
        sandbox.ok(&export(RANK_0, lake, "b"));
        let mut running = sandbox.start(&export(RUN, lake, "a"));
        // No pause between the looks, since the export must not get far.
        while !sandbox.path(format!("{lake}/processes/run=a")).exists() {
            assert!(!running.has_ended());
        }
        running.signal(libc::SIGSTOP);
        let is_under_way = !sandbox.names_in(&format!("{lake}/_writers")).is_empty();
        let vacuum = sandbox.ok(&format!("lake vacuum {lake} --assume-ended"));
        if is_under_way {
            vacuum.says("left alone").prints("Deleted 0 files");
            sandbox.fails(&format!("lake remove {lake} --run a"), "is being written");
        }
        sandbox.ok(&format!("lake remove {lake} --run b"));
        running.signal(libc::SIGCONT);
        running.finish("").exits(0);
        assert_eq!(
            sandbox.number(lake, "SELECT count(start) FROM counters"),
            84
        );
        assert_eq!(sandbox.kernels(&format!("{lake} --run a")), 84);
    }
}

#[test]
fn an_export_that_died_on_another_machine_is_spared_until_a_user_says_so() {
    let sandbox = Sandbox::with_run(2, 1);
    if !can_inject(&sandbox) {
        return;
    }
    for lake in FORMATS {
        sandbox.ok(&export(RANK_0, lake, "b"));
        with_fault(
            &sandbox,
            "fsync",
            "signal=KILL",
            &midway(lake),
            &export(RUN, lake, "a"),
        );
        let both = json!([["a", "unfinished", null], ["b", "whole", 42]]);
        assert_rows(listed(&sandbox, lake), both);
        sandbox.fails(&export(RANK_0, lake, "a"), "--replace");
        sandbox.fails(&format!("summary {lake} --run a"), "no whole run");

        let writers = sandbox.path(format!("{lake}/_writers"));
        let ticket = &sandbox.names_in(&format!("{lake}/_writers"))[0];
        fs::rename(writers.join(ticket), writers.join("elsewhere-1-0")).unwrap();
        let files = files_of(&sandbox, lake, "a");
        for options in ["--events-only", "--step-marker none --replace"] {
            let line = format!("{} {options}", export(RUN, lake, "a"));
            sandbox.fails(&line, "with other options");
        }
        sandbox
            .ok(&format!("lake vacuum {lake}"))
            .says("left alone");
        assert_eq!(files_of(&sandbox, lake, "a"), files);
        let remove = format!("lake remove {lake} --run a");
        sandbox.fails(&remove, "--assume-ended");
        sandbox.ok(&format!("{remove} --assume-ended"));
        sandbox.ok(&format!("lake vacuum {lake}"));
        assert_eq!(files_of(&sandbox, lake, "a"), 0);
        assert_rows(listed(&sandbox, lake), json!([["b", "whole", 42]]));
    }
}

#[test]
fn a_vacuum_keeps_the_run_whose_replace_was_killed_and_the_files_of_others() {
    let sandbox = Sandbox::with_run(2, 1);
    if !can_inject(&sandbox) {
        return;
    }
    for lake in FORMATS {
        sandbox.ok(&export(RANK_0, lake, "a"));
        let replace = export(RUN, lake, "a") + " --replace";
        with_fault(&sandbox, "fsync", "signal=KILL", &midway(lake), &replace);
        let foreign = format!("{lake}/kernels/run=a/notes.txt");
        sandbox.write(&foreign, "kept");
        let deleted = sandbox.ok(&format!("lake vacuum {lake}")).stdout;
        assert!(!deleted.contains(" 0 files"), "{deleted}");
        assert_eq!(sandbox.read(&foreign), "kept");
        assert_eq!(sandbox.number(lake, "SELECT count(start) FROM kernels"), 42);
        assert_eq!(sandbox.kernels(&format!("{lake} --run a")), 42);
        sandbox
            .ok(&format!("lake list {lake} -f csv -o -"))
            .prints("cut short");
        sandbox.ok(&replace);
        assert_eq!(sandbox.kernels(lake), 84);
    }
}
