//! `package`: indexes, moves and copies of captures, automerge, and writers that compete.

use std::fs;

use crate::support::*;

fn listed(sandbox: &Sandbox, index: &str) -> Vec<String> {
    let index: serde_yaml::Value = serde_yaml::from_str(&sandbox.read(index)).unwrap();
    let amd = &index["rocprofiler-sdk"]["rocpd"];
    assert_eq!(amd["path"].as_str(), Some("."));
    assert_eq!(amd["rocpd_package_version"].as_str(), Some("1.0"));
    serde_yaml::from_value(amd["files"].clone()).unwrap()
}

#[test]
fn an_index_in_place_points_at_the_files() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.ok(&format!("package -i {RUN}"));
    assert_eq!(listed(&sandbox, "index.yaml"), [RANK_0, RANK_1]);
    sandbox.ok("package index.yaml -d deeper/inner");
    assert_eq!(
        listed(&sandbox, "deeper/inner.rpdb/index.yaml"),
        [RANK_0, RANK_1].map(|file| format!("../../{file}"))
    );
    assert_eq!(sandbox.kernels("deeper/inner.rpdb"), 84);
    fs::remove_file(sandbox.path(RANK_1)).unwrap();
    sandbox
        .fails("info index.yaml", "4110_results.db")
        .says("index.yaml lists it");
}

#[test]
fn equal_names_are_all_kept_and_a_package_can_be_moved_and_extended() {
    let sandbox = Sandbox::with_run(8, 1);
    sandbox.simulate("late", "--ranks 2 --steps 1 --seed 9");
    sandbox.ok(&format!("package {RUN} --consolidate --copy -d copied"));
    sandbox.ok(&format!("package {RUN} -c -d moved"));
    assert_eq!(listed(&sandbox, "moved.rpdb/index.yaml").len(), 8);
    assert_eq!(sandbox.databases(RUN).len(), 0);
    assert!(sandbox.cells_under("moved.rpdb") == sandbox.cells_under("copied.rpdb"));
    fs::rename(sandbox.path("moved.rpdb"), sandbox.path("it's [new].rpdb")).unwrap();
    sandbox
        .script(r#"$0 package late/captures -c -d "it's [new]""#)
        .exits(1)
        .says("name it among the inputs");
    sandbox
        .script(r#"$0 package "it's [new].rpdb" late/captures -c -d "it's [new]""#)
        .exits(0);
    sandbox
        .script(r#"$0 check "it's [new].rpdb""#)
        .exits(0)
        .prints("10 processes");
    sandbox.ok("package copied.rpdb -c");
    assert_eq!(sandbox.kernels("rocpd-*.rpdb"), 8 * 42);
}

#[test]
fn logs_and_journals_travel_with_their_database() {
    let sandbox = Sandbox::with_run(2, 1);
    let (writer, suffix) = sandbox.writable(RANK_0);
    writer
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; DELETE FROM rocpd_kernel_dispatch{suffix} WHERE id = 1"
        ))
        .unwrap();
    for (from, to) in [
        (RANK_0, "a.db"),
        (&format!("{RANK_0}-wal"), "a.db-wal"),
        (RANK_1, "b.db"),
    ] {
        sandbox.copy(from, &format!("crashed/{to}"));
    }
    sandbox.write("crashed/b.db-journal", [0; 512]);
    sandbox.ok("package crashed -c -d kept");
    assert_eq!(
        sandbox.names_in("kept.rpdb"),
        ["a.db", "a.db-wal", "b.db", "b.db-journal", "index.yaml"]
    );
    assert_eq!(sandbox.kernels("kept.rpdb"), 83);
    assert_eq!(sandbox.names_in("crashed"), [""; 0]);
}

#[test]
fn hand_edited_and_draft_indexes_read_like_clean_ones() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.copy(RANK_0, "données/rank [0] it's.db");
    sandbox.copy(RANK_1, "données/rank 1.db");
    let indexes = [
        concat!(
            "\u{feff}# ours\r\n",
            "rocprofiler-sdk:\r\n",
            "  rocpd:\r\n",
            "    rocpd_package_version: 1.0 # unquoted\r\n",
            "    files:\r\n",
            "    - \"données/rank [0] it's.db\"\r\n",
            "    - données/rank 1.db\r\n",
        ),
        "rocprofiler-sdk: {rocpd: {files: données/*.db, path: ignored}}",
        "rocpd_package_version: '1.0'\n\
         rocpd_current_directory: données\n\
         rocpd_relative_path_to_database_files: ['*.db']",
    ];
    for index in indexes {
        sandbox.write("edited.yml", index);
        assert_eq!(sandbox.kernels("edited.yml"), 84, "{index}");
    }
    for (index, cause) in [
        (
            "rocprofiler-sdk: {rocpd: {files: [edited.yml]}}",
            "lists itself",
        ),
        ("a: [", "not valid YAML"),
        ("a: 1", "not a rocpd index"),
        ("rankfold: {format_version: 2}", "upgrade rankfold"),
    ] {
        sandbox.write("edited.yml", index);
        sandbox.fails("info edited.yml", cause).says("edited.yml");
    }
}

#[test]
fn automerge_happens_only_when_asked_and_says_where() {
    let sandbox = Sandbox::with_run(5, 2);
    let packages = || {
        sandbox
            .names_in("")
            .into_iter()
            .filter(|name| name.starts_with("rocpd-2"))
            .collect::<Vec<_>>()
    };
    assert_eq!(sandbox.kernels(RUN), 420);
    assert_eq!(sandbox.kernels(&format!("{RUN} --automerge-limit 5")), 420);
    assert_eq!(packages(), [""; 0]);
    let ran = sandbox.try_query(
        &format!("{RUN} --automerge-limit 2 --end-marker step#1"),
        "SELECT count(*) FROM kernels",
    );
    assert_rows(ran.says(&packages()[0]).rows(), json!([[210]]));
    let files = listed(&sandbox, &format!("{}/index.yaml", packages()[0]));
    assert_eq!(files.len(), 2, "{files:?}");
    assert!(files[0].starts_with("merged_db_0_"), "{files:?}");
    assert!(files[1].starts_with("merged_db_1_"), "{files:?}");
    assert_eq!(sandbox.kernels(&packages()[0]), 420);
    sandbox
        .run(&format!("summary {RUN} --automerge-limit 0"))
        .exits(2);
}

#[test]
fn of_two_moves_into_one_package_one_is_refused_and_nothing_is_lost() {
    let sandbox = Sandbox::new();
    let jobs = [("small", 8), ("large", 12)];
    for (seed, (job, ranks)) in jobs.iter().enumerate() {
        sandbox.simulate(job, &format!("--ranks {ranks} --steps 1 --seed {seed}"));
    }
    for round in 0..rounds(12) {
        for (job, _) in jobs {
            for (file, bytes) in sandbox.snapshot(&format!("{job}/captures")) {
                sandbox.write(&format!("{round}/{job}/{}", file.display()), bytes);
            }
        }
        let racers = jobs
            .map(|(job, _)| sandbox.start(&format!("package {round}/{job} -c -d {round}/both")));
        let statuses = racers.map(|racer| racer.finish("").status.unwrap());
        assert!(statuses == [0, 1] || statuses == [1, 0], "{statuses:?}");
        for ((job, ranks), status) in jobs.into_iter().zip(statuses) {
            let left = sandbox.databases(&format!("{round}/{job}")).len();
            assert_eq!(left, if status == 0 { 0 } else { ranks });
            if status == 0 {
                assert_eq!(
                    listed(&sandbox, &format!("{round}/both.rpdb/index.yaml")).len(),
                    ranks
                );
                assert_eq!(
                    sandbox.names_in(&format!("{round}/both.rpdb")).len(),
                    ranks + 1
                );
                sandbox.ok(&format!("check {round}/both.rpdb"));
            }
        }
        fs::remove_dir_all(sandbox.path(round.to_string())).unwrap();
    }
}

#[test]
fn a_writer_on_another_machine_is_respected_until_it_falls_silent() {
    let sandbox = Sandbox::with_run(2, 1);
    let lock = "both.rpdb/.rankfold-lock-elsewhere-77-abc";
    sandbox.write(lock, "");
    sandbox.fails(
        &format!("package {RUN} -c -d both"),
        "another rankfold command is writing here",
    );
    assert_eq!(sandbox.databases(RUN).len(), 2);
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(600);
    fs::File::open(sandbox.path(lock))
        .unwrap()
        .set_modified(long_ago)
        .unwrap();
    sandbox.ok(&format!("package {RUN} -c -d both"));
    assert_eq!(sandbox.names_in("both.rpdb").len(), 3);
}
