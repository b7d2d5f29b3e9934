//! Kills, Ctrl-C and full disks.

use std::time::Instant;

use crate::support::*;

const WRITERS: [&str; 4] = [
    "merge",
    "merge -f parquet",
    "convert -f csv -i",
    "query --query 'SELECT * FROM kernels' -f csv",
];

fn has_work_in(sandbox: &Sandbox, folder: &str) -> bool {
    sandbox
        .names_in(folder)
        .iter()
        .any(|name| name.starts_with('.'))
}

#[test]
fn after_a_kill_the_output_is_the_old_or_the_new_one() {
    let sandbox = Sandbox::with_run(6, 30);
    let mut random = fastrand::Rng::with_seed(4);
    for (format, output) in [("sqlite", "out/merged.db"), ("parquet", "out/merged.rpdb")] {
        let line = format!("merge {RUN} -d out -f {format}");
        let began = Instant::now();
        sandbox.ok(&line);
        let usual = began.elapsed();
        sandbox.ok(&format!("{line} --ranks 0"));
        for _ in 0..5 {
            let merge = sandbox.start(&line);
            std::thread::sleep(usual.mul_f64(1.1 * random.f64()));
            drop(merge);
            sandbox.ok(&format!("check {output}"));
            assert!([1260, 6 * 1260].contains(&sandbox.kernels(output)));
        }
        sandbox.ok(&line);
    }
    assert_eq!(sandbox.names_in("out"), ["merged.db", "merged.rpdb"]);
}

#[test]
fn ctrl_c_leaves_the_earlier_output_and_no_litter() {
    let sandbox = Sandbox::with_run(6, 120);
    let mut interrupted = 0;
    for writer in WRITERS {
        sandbox.ok(&format!("{writer} {RUN} -d out --end 1%"));
        let before = sandbox.snapshot("out");
        let mut running = sandbox.start(&format!("{writer} {RUN} -d out"));
        wait_until("work to begin", || {
            has_work_in(&sandbox, "out") || running.has_ended()
        });
        running.signal(libc::SIGINT);
        // A quick machine may finish first.
        if running.finish("").status == Some(130) {
            assert!(sandbox.snapshot("out") == before, "{writer}");
            interrupted += 1;
        }
        assert!(!has_work_in(&sandbox, "out"), "{writer}");
    }
    assert!(interrupted > 0);
}

#[test]
fn a_file_size_limit_fails_cleanly() {
    let sandbox = Sandbox::with_run(4, 20);
    for writer in WRITERS {
        // The cursor reader would meet the limit earlier, in its temporary copy.
        sandbox
            .script(&format!(
                "ulimit -f 8; RANKFOLD_READER=pages $0 {writer} {RUN} -d out"
            ))
            .exits(1)
            .says("out/")
            .says("too large");
        assert!(!sandbox.path("out").exists(), "{writer}");
    }
}

/// `input` is a file that is read through a temporary copy.
fn assert_no_room_is_not_skipped(sandbox: &Sandbox, input: &str) {
    sandbox
        .script(&format!(
            "ulimit -f 8; $0 info {RANK_1} '{input}' --skip-bad"
        ))
        .exits(1)
        .says("cannot hold a copy")
        .says("TMPDIR");
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}

#[test]
fn no_room_for_a_temporary_copy_does_not_make_a_file_bad() {
    let sandbox = Sandbox::with_run(2, 20);
    sandbox.edit(
        RANK_0,
        "CREATE TABLE notes@ (name TEXT PRIMARY KEY) WITHOUT ROWID",
    );
    assert_no_room_is_not_skipped(&sandbox, RUN);
}

#[test]
fn no_room_to_convert_a_simulated_rpd_file_does_not_make_it_bad() {
    let sandbox = Sandbox::with_run(2, 1);
    // A conversion stays in SQLite's cache until it outgrows it.
    sandbox.simulate_rpd("rpd", 1, 20);
    assert_no_room_is_not_skipped(&sandbox, "rpd/trace_0.rpd");
}

#[test]
fn no_room_to_convert_a_real_rpd_file_does_not_make_it_bad() {
    let Some(real) = shared("data/mixtral-8-ranks/trace_0.rpd") else {
        return;
    };
    assert_no_room_is_not_skipped(&Sandbox::with_run(2, 1), real.to_str().unwrap());
}

#[test]
fn a_full_file_system_fails_cleanly() {
    let sandbox = Sandbox::with_run(4, 20);
    let on_small_disk = |script: &str| {
        let script = format!("mkdir -p disk && mount -t tmpfs -o size=48k none disk && {script}");
        finish(
            sandbox
                .program("unshare")
                .args(["-rm", "bash", "-c", &script, BINARY]),
        )
    };
    let succeeds = |ran: Ran| ran.status == Some(0);
    let can_mount = succeeds(sandbox.script("unshare -rm true")) && succeeds(on_small_disk("true"));
    if !can_mount {
        return skip("leave to mount a small file system of its own");
    }
    let before = sandbox.snapshot(RUN);
    let lines = WRITERS.map(|writer| format!("{writer} {RUN} -d disk/out"));
    for line in lines
        .into_iter()
        .chain([format!("package {RUN} -c -d disk/moved")])
    {
        let ran = on_small_disk(&format!(
            "echo old > disk/kept; $0 {line}; echo status $?; ls -A disk; cat disk/kept"
        ));
        assert_eq!(
            ran.says("No space left").stdout,
            "status 1\nkept\nold\n",
            "{line}"
        );
    }
    assert!(sandbox.snapshot(RUN) == before);
}

#[test]
fn a_killed_move_loses_nothing_and_is_finished_by_running_it_again() {
    let sandbox = Sandbox::with_run(12, 2);
    let mut random = fastrand::Rng::with_seed(5);
    let originals = sandbox.snapshot(RUN);
    // Memory is another file system, where files must be copied.
    let elsewhere = tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap();
    for round in 0..10 {
        let source = format!("source{round}");
        let parent = if round % 2 == 0 {
            elsewhere.path().to_str().unwrap()
        } else {
            "."
        };
        let package = format!("{parent}/{round}.rpdb");
        for (name, bytes) in &originals {
            sandbox.write(&format!("{source}/{}", name.display()), bytes);
        }
        let line = format!("package {source} -c -d {package}");
        let mut moving = sandbox.start(&line);
        wait_until("the move to begin", || {
            sandbox.path(&package).exists() || moving.has_ended()
        });
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..1 << round)));
        drop(moving);
        let somewhere: Vec<Vec<u8>> = [&source, &package]
            .iter()
            .flat_map(|folder| sandbox.snapshot(folder).into_values())
            .collect();
        assert!(
            originals.values().all(|bytes| somewhere.contains(bytes)),
            "round {round}"
        );
        sandbox.ok(&line);
        assert!(sandbox.snapshot(&source).is_empty(), "round {round}");
        assert_eq!(sandbox.names_in(&package).len(), 13, "round {round}");
        sandbox
            .ok(&format!("check {package}"))
            .prints("12 processes");
    }
}
