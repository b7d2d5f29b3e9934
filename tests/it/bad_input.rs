//! Damaged, foreign, changing and read-only files are named with their cause, and do no harm.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::*;

/// The offset of the root of the table of regions, which is an interior page.
fn root_of_regions(sandbox: &Sandbox) -> usize {
    let sql = "SELECT rootpage FROM sqlite_master WHERE name LIKE 'rocpd_region%'";
    let root = sandbox.select(RANK_0, sql);
    (root[0][0].as_u64().unwrap() as usize - 1) * 4096
}

fn assert_refused(sandbox: &Sandbox, file: &str, cause: &str) {
    for command in ["merge -d out", "merge -d out -f parquet", "summary"] {
        sandbox
            .fails(&format!("{command} {RANK_1} {file}"), cause)
            .says(file);
    }
    sandbox.run(&format!("check {file}")).exits(1).prints(cause);
}

#[test]
fn each_bad_file_is_named_with_its_cause_and_nothing_is_lost() {
    let sandbox = Sandbox::with_run(2, 3);
    let whole = fs::read(sandbox.path(RANK_0)).unwrap();
    let root = root_of_regions(&sandbox);
    let patched =
        |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    sandbox.write("bad/empty.db", "");
    sandbox.write(
        "bad/text.db",
        "a note that somebody called a database\n".repeat(9),
    );
    sandbox.write("bad/header.db", &whole[..60]);
    sandbox.write("bad/page-size.db", patched(16, &[3, 3]));
    sandbox.write("bad/cut.db", &whole[..whole.len() - 4096]);
    sandbox.write(
        "bad/cycle.db",
        patched(root + 8, &(root as u32 / 4096 + 1).to_be_bytes()),
    );
    sandbox.write("bad/zeroed.db", patched(root, &[0; 4096]));
    sandbox.write("bad/hot.db", &whole);
    let journal_magic = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
    sandbox.write(
        "bad/hot.db-journal",
        [&journal_magic[..], &[1; 600]].concat(),
    );
    sandbox.write("bad/four.db", &whole);
    sandbox.edit(
        "bad/four.db",
        "UPDATE rocpd_metadata@ SET value = '4.0.0' WHERE tag = 'schema_version'",
    );
    for (name, tables) in [
        ("compute", ["compute_workload", "compute_kernel"]),
        ("nsight", ["CUPTI_ACTIVITY_KIND_KERNEL", "StringIds"]),
        ("v1", ["KERN", "HSA"]),
        ("other", ["people", "pets"]),
    ] {
        let sqlite = rusqlite::Connection::open(sandbox.path(format!("bad/{name}.db"))).unwrap();
        for table in tables {
            sqlite
                .execute_batch(&format!("CREATE TABLE {table} (id)"))
                .unwrap();
        }
    }
    let cases = [
        ("empty", "is empty"),
        ("text", "not a SQLite file"),
        ("header", "truncated"),
        ("page-size", "header is not valid"),
        ("cut", "truncated"),
        ("cycle", "is damaged"),
        ("zeroed", "damaged"),
        ("hot", "hot journal"),
        ("four", "version 4.0.0"),
        ("compute", "rocprofiler-compute"),
        ("nsight", "Nsight"),
        ("v1", "rocprof v1"),
        ("other", "no rocpd_metadata"),
        ("absent", "does not exist"),
    ];

    sandbox.ok(&format!("merge {RANK_1} -d out"));
    sandbox.ok(&format!("merge {RANK_1} -d out -f parquet"));
    let before = sandbox.snapshot("");
    for (name, cause) in cases {
        assert_refused(&sandbox, &format!("bad/{name}.db"), cause);
    }
    assert!(sandbox.snapshot("") == before);
    assert_eq!(sandbox.names_in("out"), ["merged.db", "merged.rpdb"]);
    let ran = sandbox
        .run(&format!("merge {RANK_1} bad --skip-bad -d rest"))
        .exits(3);
    assert_eq!(ran.stderr.matches("skipped bad/").count(), cases.len() - 1);
    assert!(cells(sandbox.path("rest/merged.db")) == cells(sandbox.path(RANK_1)));
    sandbox.fails("merge bad --skip-bad -d none", "no usable input");
}

#[test]
fn a_real_database_of_rocprof_v1_is_named_as_one() {
    let Some(real) = shared("data/not-rocpd/rocprof-v1.db") else {
        return;
    };
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.copy(real, "v1.db");
    let before = sandbox.snapshot("");
    assert_refused(&sandbox, "v1.db", "rocprof v1");
    assert!(sandbox.snapshot("") == before);
    sandbox
        .run(&format!("merge {RANK_1} v1.db --skip-bad -d rest"))
        .exits(3)
        .says("skipped v1.db");
    assert!(cells(sandbox.path("rest/merged.db")) == cells(sandbox.path(RANK_1)));
}

#[test]
fn a_live_log_gives_its_committed_rows_and_stays_untouched() {
    let sandbox = Sandbox::with_run(1, 1);
    let (writer, suffix) = sandbox.writable(RANK_0);
    let delete = |id: i64| format!("DELETE FROM rocpd_kernel_dispatch{suffix} WHERE id = {id};");
    writer
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; {} BEGIN; {}",
            delete(1),
            delete(2)
        ))
        .unwrap();
    let before = sandbox.snapshot(RUN);
    assert_eq!(sandbox.kernels(RUN), 41);
    sandbox.ok(&format!("merge {RUN} -d out"));
    assert_sound(sandbox.path("out/merged.db"));
    assert!(sandbox.snapshot(RUN) == before);
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}

#[test]
fn a_file_that_changes_after_it_was_opened_is_refused() {
    let sandbox = Sandbox::with_run(1, 1);
    let mut command = sandbox.command(&format!("shell {RUN}"));
    let mut shell = Running(command.env("RANKFOLD_READER", "pages").spawn().unwrap());
    shell.send(".mode csv\nSELECT 1 AS a;\n");
    assert!(!shell.line().is_empty());
    sandbox.edit(RANK_0, "CREATE TABLE later AS SELECT * FROM rocpd_region@");
    shell
        .finish("SELECT sum(duration) FROM kernels;\n")
        .says(RANK_0)
        .says("changed while it was being read");
}

#[test]
fn an_output_is_never_an_input_or_a_folder_of_other_files() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    sandbox.ok(&format!("package {RUN} -c --copy -d out/only"));
    sandbox.ok(&format!("merge {RUN} -d out -o noted -f parquet"));
    sandbox.write("out/noted.rpdb/notes.txt", "mine");
    sandbox.copy(RANK_0, "named.csv");
    std::os::unix::fs::symlink(sandbox.path(RANK_0), sandbox.path("link.db")).unwrap();
    let before = sandbox.snapshot("");
    sandbox.fails(
        &format!("merge {RUN} -d {RUN}/node000 -o 4100_results"),
        "also an input",
    );
    sandbox.fails(&format!("merge {RUN} -d . -o link"), "also an input");
    sandbox.fails("merge out/merged.rpdb -d out -f parquet", "input");
    sandbox.fails(
        "query named.csv --query 'SELECT 1' -f csv -d . -o named",
        "also an input",
    );
    sandbox.fails(
        &format!("merge {RUN} -d out -o only -f parquet"),
        "no merge wrote",
    );
    sandbox.fails(
        &format!("merge {RUN} -d out -o noted -f parquet"),
        "notes.txt",
    );
    assert!(sandbox.snapshot("") == before);
}

#[test]
fn a_read_only_folder_can_be_read_but_not_written() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(RANK_0, "PRAGMA journal_mode = WAL");
    sandbox.script("chmod -R a-w job").exits(0);
    let as_plain_user = |line: &str| {
        const OVERRIDE_PERMISSIONS: libc::c_ulong = 1;
        let mut command = sandbox.command(line);
        #[expect(
            unsafe_code,
            reason = "only the child may lose root's leave to write anywhere"
        )]
        // SAFETY: the child makes one system call, and takes no lock.
        let command = unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_CAPBSET_DROP, OVERRIDE_PERMISSIONS);
                Ok(())
            })
        };
        finish(command)
    };
    as_plain_user(&format!("merge {RUN} -d out")).exits(0);
    as_plain_user(&format!("merge {RUN} -d job"))
        .exits(1)
        .says("job/merged.db")
        .says("ermission denied");
    as_plain_user(&format!("package {RUN} -c -d moved"))
        .exits(1)
        .says("ermission denied");
    assert_eq!(sandbox.kernels(RUN), 84);
    sandbox.script("chmod -R u+w job").exits(0);
}

#[test]
fn a_damaged_package_is_named() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    let file = "out/merged.rpdb/rocpd_kernel_dispatch/part-00000.parquet";
    let mut bytes = fs::read(sandbox.path(file)).unwrap();
    bytes[200] ^= 1;
    sandbox.write(file, bytes);
    sandbox
        .run("check out/merged.rpdb")
        .exits(1)
        .prints("checksum");
    sandbox.fails("merge out/merged.rpdb -d back", "part-00000.parquet");
    sandbox
        .try_query("out/merged.rpdb", "SELECT sum(duration) FROM kernels")
        .exits(1)
        .says("checksum");
    let index = sandbox.read("out/merged.rpdb/index.yaml");
    for (from, to, reason) in [
        ("rocpd_kernel_dispatch/part", "../part", "is not valid"),
        (
            "rocpd_kernel_dispatch: 42",
            "rocpd_kernel_dispatch: 41",
            "but its files have 84",
        ),
    ] {
        sandbox.write("out/merged.rpdb/index.yaml", index.replace(from, to));
        sandbox
            .fails("info out/merged.rpdb", reason)
            .says("index.yaml");
    }
    sandbox.write("out/merged.rpdb/index.yaml", index);
    sandbox.write(file, "cut short");
    sandbox
        .try_query("out/merged.rpdb", "SELECT sum(duration) FROM kernels")
        .exits(1)
        .says("it has 9 bytes");
    fs::remove_file(sandbox.path(file)).unwrap();
    sandbox.fails("info out/merged.rpdb", "part-00000.parquet: is missing");
}

#[test]
fn nesting_beyond_the_limit_is_refused() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.copy(RANK_0, &format!("{}a.db", "d/".repeat(70)));
    sandbox.fails("info d", "limit of 64");
    for level in 0..70 {
        let index = format!(
            "rocprofiler-sdk: {{rocpd: {{files: [{}.yaml]}}}}",
            level + 1
        );
        sandbox.write(&format!("{level}.yaml"), index);
    }
    sandbox.fails("info 0.yaml", "64 nested indexes");
    let deep = format!("SELECT {}1{}", "(".repeat(20_000), ")".repeat(20_000));
    sandbox.try_query(RUN, &deep).exits(1);
}

#[test]
fn random_damage_never_panics_or_leaves_output() {
    let sandbox = Sandbox::with_run(1, 2);
    let mut random = fastrand::Rng::with_seed(3);
    let whole = fs::read(sandbox.path(RANK_0)).unwrap();
    for round in 0..rounds(24) {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..12) {
            let within = if random.bool() {
                random.usize(..24)
            } else {
                random.usize(..4096)
            };
            bytes[random.usize(..whole.len() / 4096) * 4096 + within] = random.u8(..);
        }
        sandbox.write("fuzzed.db", bytes);
        let command = [
            "merge",
            "merge -f parquet",
            "merge --start 20% --layout flat",
            "summary -f csv",
            "convert -f pftrace otf2 -i",
            "report",
        ][round % 6];
        let ran = sandbox.run(&format!("{command} fuzzed.db -d out"));
        if ran.status != Some(0) {
            assert_eq!(ran.status, Some(1), "round {round}: {ran:?}");
            let left = sandbox.names_in("out");
            assert!(
                left.iter().all(|name| name.ends_with(".pftrace")),
                "round {round}: {ran:?}"
            );
        }
        let _ = fs::remove_dir_all(sandbox.path("out"));
    }
}
