//! Failing system calls, machines that share no locks, and indexes that lost a line.

use std::fs;

use crate::support::*;

/// Whether `strace` may trace here; many containers forbid it.
pub fn can_inject(sandbox: &Sandbox) -> bool {
    let works = sandbox.script("strace -o /dev/null true").status == Some(0);
    if !works {
        skip("strace, and leave to trace its own children");
    }
    works
}

/// Runs a command in which `call` meets `fault`, on every path or on `only` one.
pub fn with_fault(sandbox: &Sandbox, call: &str, fault: &str, only: &str, line: &str) -> Ran {
    let mut strace = format!("strace -f -o /dev/null -e trace={call} -e inject={call}:{fault}");
    if !only.is_empty() {
        strace += &format!(" -P \"$PWD/{only}\"");
    }
    // It is much faster, but delivers no signal.
    if !fault.contains("signal") {
        strace += " --seccomp-bpf";
    }
    sandbox.script(&format!("{strace} $0 {line}"))
}

/// `out/merged.db` as a killed program leaves it: the table `notes` is only in its log.
fn output_with_a_live_log() -> Sandbox {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("merge {RANK_0} -d earlier"));
    let (writer, _) = sandbox.writable("earlier/merged.db");
    let note = "PRAGMA journal_mode = WAL; CREATE TABLE notes AS SELECT 'kept' AS note";
    writer.execute_batch(note).unwrap();
    sandbox.copy("earlier/merged.db", "out/merged.db");
    sandbox.copy("earlier/merged.db-wal", "out/merged.db-wal");
    sandbox
}

#[test]
fn a_merge_that_fails_keeps_the_commits_in_its_outputs_log() {
    let faults = [
        ("fsync", "error=ENOSPC"),
        ("rename,renameat,renameat2", "error=ENOSPC"),
        ("rename,renameat,renameat2", "signal=KILL"),
    ];
    for (call, fault) in faults {
        let sandbox = output_with_a_live_log();
        if !can_inject(&sandbox) {
            return;
        }
        let ran = with_fault(&sandbox, call, fault, "", &format!("merge {RUN} -d out"));
        assert_ne!(ran.status, Some(0));
        let (earlier, _) = sandbox.writable("out/merged.db");
        assert_eq!(
            texts(&earlier, "SELECT note FROM notes"),
            ["kept"],
            "{call} {fault}"
        );
    }
}

#[test]
fn a_merge_replaces_an_output_with_its_log_but_not_during_a_transaction() {
    let sandbox = output_with_a_live_log();
    let line = format!("merge {RUN} -d out");
    let (writer, _) = sandbox.writable("out/merged.db");
    writer.execute_batch("BEGIN; DELETE FROM notes").unwrap();
    sandbox.fails(&line, "in a transaction of another program");
    writer.execute_batch("ROLLBACK").unwrap();
    sandbox.ok(&line);
    assert_eq!(sandbox.names_in("out"), ["merged.db"]);
    drop(writer);
    assert_sound(sandbox.path("out/merged.db"));
    assert_eq!(sandbox.kernels("out/merged.db"), 84);
}

#[test]
fn a_failing_disk_does_not_make_a_file_bad() {
    let sandbox = Sandbox::with_run(2, 1);
    if !can_inject(&sandbox) {
        return;
    }
    for (call, fault) in [
        ("read,pread64", "error=EIO"),
        ("read,pread64", "error=EIO:when=2+"),
        ("openat", "error=EMFILE"),
    ] {
        for command in ["merge", "package -c"] {
            let line = format!("{command} \"$PWD/{RUN}\" --skip-bad -d out");
            with_fault(&sandbox, call, fault, RANK_1, &line)
                .exits(1)
                .says("4110_results.db");
            assert_eq!(sandbox.names_in(""), ["job", "tmp"]);
        }
    }
}

#[test]
fn the_workspace_of_another_machine_stays_until_it_is_a_day_old() {
    let sandbox = Sandbox::with_run(1, 1);
    let workspace = "out/.merged.db.rankfold-partial-elsewhere-77-abc";
    let file = format!("{workspace}/new");
    sandbox.write(&file, "being written");
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(2 * 24 * 3600);
    for path in [workspace, &file] {
        sandbox.ok(&format!("merge {RUN} -d out"));
        assert_eq!(sandbox.read(&file), "being written");
        fs::File::open(sandbox.path(path))
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
    }
    sandbox.ok(&format!("merge {RUN} -d out"));
    assert_eq!(sandbox.names_in("out"), ["merged.db"]);
}

#[test]
fn a_merge_does_not_replace_a_package_that_another_command_is_filling() {
    let sandbox = Sandbox::with_run(1, 1);
    let line = format!("merge {RUN} -f parquet -d out");
    sandbox.ok(&line);
    sandbox.write("out/merged.rpdb/.rankfold-lock-elsewhere-77-abc", "");
    let before = sandbox.snapshot("out");
    sandbox.fails(&line, "another rankfold command is writing here");
    assert!(sandbox.snapshot("out") == before);
}

/// Takes out the first line that holds `text`.
fn without_line(index: &str, text: &str) -> String {
    let mut lines: Vec<&str> = index.lines().collect();
    lines.remove(lines.iter().position(|line| line.contains(text)).unwrap());
    lines.join("\n") + "\n"
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, package: &str, index: &str, mismatch: &str) {
    sandbox.write(&format!("{package}/index.yaml"), index);
    sandbox
        .try_query(package, "SELECT max(start) FROM kernels")
        .exits(1)
        .says(mismatch);
    sandbox
        .run(&format!("check {package}"))
        .exits(1)
        .prints(mismatch);
}

/// Gives the first definition of `rocpd_kernel_dispatch` another name for its `start`.
fn with_start_renamed(index: &str) -> String {
    let table = index.find("rocpd_kernel_dispatch$suffix$").unwrap();
    let start = table + index[table..].find("start").unwrap();
    format!(
        "{}begin{}",
        &index[..start],
        &index[start + "start".len()..]
    )
}

#[test]
fn a_gathered_index_must_agree_with_its_manifest() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("package {RUN} -c -d both"));
    let index = sandbox.read("both.rpdb/index.yaml");
    let shorter = without_line(&index, "- 4110_results.db");
    assert_refused(
        &sandbox,
        "both.rpdb",
        &shorter,
        "4110_results.db, which `files` lacks",
    );
    let longer = index.replacen("files:", "files:\n    - late.db", 1);
    assert_refused(
        &sandbox,
        "both.rpdb",
        &longer,
        "late.db, which `databases` lacks",
    );
    sandbox.ok("package both.rpdb/*.db -d both");
    assert_eq!(sandbox.kernels("both.rpdb"), 84);
}

#[test]
fn a_parquet_index_must_agree_with_itself_and_its_files() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(
        RANK_1,
        "ALTER TABLE rocpd_kernel_dispatch@ ADD COLUMN extra INTEGER",
    );
    sandbox.ok(&format!("merge {RANK_0} -f parquet -o one -d out"));
    let index = sandbox.read("out/one.rpdb/index.yaml");
    // As the first release wrote it.
    let renamed = with_start_renamed(&without_line(&index, "schema_digest"));
    assert_refused(
        &sandbox,
        "out/one.rpdb",
        &renamed,
        "the column start, which no shape defines",
    );

    let (before, table) = renamed
        .split_once("- name: rocpd_kernel_dispatch\n")
        .unwrap();
    let table = table.replacen("name: start\n", "name: begin\n", 1);
    let in_both_places = format!("{before}- name: rocpd_kernel_dispatch\n{table}");
    assert_refused(
        &sandbox,
        "out/one.rpdb",
        &in_both_places,
        "the column start, which index.yaml",
    );

    // The second process still defines the column that the first has lost.
    sandbox.ok(&format!("merge {RUN} -f parquet -o two -d out"));
    let index = sandbox.read("out/two.rpdb/index.yaml");
    let swapped = index.replacen("shape: 1", "shape: 0", 1);
    assert_refused(&sandbox, "out/two.rpdb", &swapped, "schema_digest");
}

#[test]
fn gathered_rpd_files_keep_their_hosts_and_ranks() {
    let sandbox = Sandbox::new();
    sandbox.simulate_rpd("rpd", 4, 1);
    let files = [
        "nodeA/trace_0.rpd",
        "nodeB/trace_1.rpd",
        "again/nodeB/trace_1.rpd",
        "n7/t.db",
    ];
    for (rank, file) in files.iter().enumerate() {
        sandbox.copy(format!("rpd/trace_{rank}.rpd"), file);
    }
    let sql = "SELECT guid, hostname, rank_source FROM ranks ORDER BY guid";
    let before = sandbox.query(&files.join(" "), sql);
    sandbox.ok(&format!("package {} -c -d run1", files[..3].join(" ")));
    sandbox.ok(&format!("package run1.rpdb {} -c -d run1", files[3]));
    sandbox.ok("package run1.rpdb -c -d run2");
    assert_eq!(sandbox.query("run2.rpdb", sql), before);
    assert_eq!(
        sandbox.number("run2.rpdb", "SELECT count(DISTINCT hostname) FROM ranks"),
        3
    );
}
