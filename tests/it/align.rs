//! `--align` recovers the hosts' clocks, and refuses evidence that is too poor for it.

use std::path::Path;

use crate::support::*;

/// The widest spread of one collective's ends. In a simulated run, `dispatch_id` tells a kernel's
/// collective.
fn spread(sandbox: &Sandbox, inputs: &str) -> i64 {
    let sql = "SELECT max(spread) FROM (
        SELECT max(end) - min(end) AS spread FROM kernels
        WHERE name LIKE 'nccl%' GROUP BY dispatch_id)";
    sandbox.number(inputs, sql)
}

fn collectives(inputs: &str) -> String {
    format!("{inputs} --align collectives")
}

#[test]
fn offsets_and_drifts_are_recovered_across_seeds() {
    let sandbox = Sandbox::new();
    for seed in 1..=4 {
        sandbox.simulate(
            "job",
            &format!("--ranks 12 --steps 8 --pause-ms 5000 --seed {seed}"),
        );
        assert!(spread(&sandbox, &collectives(RUN)) < 2000, "seed {seed}");
        assert!(
            spread(&sandbox, &format!("{RUN} --align marker:step#1")) > 10_000,
            "seed {seed} has no drift to find"
        );
    }
}

/// `drifts` are those of the hosts' clocks against the first host's, in parts per million.
fn assert_clocks_are_recovered(sandbox: &Sandbox, inputs: &str, drifts: &[f64]) {
    assert!(spread(sandbox, &collectives(inputs)) < 2000);
    let sql = "SELECT drift_ppm FROM clocks ORDER BY hostname";
    let corrections = sandbox.query(&collectives(inputs), sql);
    assert_eq!(corrections.len(), drifts.len());
    for (row, drift) in corrections.iter().zip(drifts) {
        let correction = row[0].as_f64().unwrap();
        assert!(
            (correction + drift).abs() < 0.01,
            "{correction} for {drift}"
        );
    }
}

#[test]
fn sixty_four_ranks_of_the_reference_simulator_meet_within_two_microseconds() {
    let sandbox = Sandbox::new();
    let Some(truth) = sandbox.make_run("run", "--ranks 64 --steps 20 --pause-ms 5000") else {
        return;
    };
    let first_of_each_host = truth["ranks"].as_array().unwrap().iter().step_by(4);
    let drifts: Vec<f64> = first_of_each_host
        .map(|rank| rank["clock_drift_ppm"].as_f64().unwrap())
        .collect();
    assert_clocks_are_recovered(&sandbox, "run", &drifts);
}

#[test]
fn sixty_four_simulated_ranks_meet_within_two_microseconds() {
    let sandbox = Sandbox::new();
    sandbox.simulate("job", "--ranks 64 --steps 6 --pause-ms 20000");
    // Every simulated process lives equally long in true time, so its own record of that time
    // gives its clock's rate, without a look at the collectives.
    let lifetime = |host: usize| {
        let file = format!("{RUN}/node{host:03}/4100_results.db");
        let (sqlite, suffix) = sandbox.writable(&file);
        let sql = format!("SELECT fini - init FROM rocpd_info_process{suffix}");
        sqlite
            .query_one(&sql, [], |row| row.get::<_, f64>(0))
            .unwrap()
    };
    let drifts: Vec<f64> = (0..16)
        .map(|host| (lifetime(host) / lifetime(0) - 1.0) * 1e6)
        .collect();
    assert!(drifts.iter().any(|drift| drift.abs() > 5.0), "{drifts:?}");
    assert_clocks_are_recovered(&sandbox, RUN, &drifts);
}

#[test]
fn a_late_start_lost_events_and_outliers_are_coped_with() {
    let sandbox = Sandbox::with_run(5, 20);
    let lone = "job/captures/node001/4100_results.db";
    sandbox.edit(
        lone,
        "DELETE FROM rocpd_kernel_dispatch@ WHERE id <= 130 OR id BETWEEN 400 AND 420;
        UPDATE rocpd_kernel_dispatch@ SET \"end\" = \"end\" + 40000, dispatch_id = -id
        WHERE id IN (210, 700)",
    );
    assert!(spread(&sandbox, &collectives(RUN)) < 2000);
}

#[test]
fn a_rank_with_collectives_of_its_own_is_left_out_with_a_warning() {
    let sandbox = Sandbox::with_run(6, 10);
    let out_of_step = "UPDATE rocpd_kernel_dispatch@
        SET start = start + id * id * 977, \"end\" = \"end\" + id * id * 977";
    sandbox.edit("job/captures/node001/4110_results.db", out_of_step);
    sandbox
        .ok(&collectives(&format!("info {RUN}")))
        .says("rank 5 does not help");
    sandbox
        .ok(&format!("analyze stragglers {RUN}"))
        .says("ranks 5 do not match");
}

#[test]
fn poor_evidence_is_refused_with_a_reason() {
    let sandbox = Sandbox::with_run(4, 10);
    sandbox.simulate("other", "--ranks 8 --steps 10 --seed 2");
    sandbox.fails(
        &collectives(&format!("info {RUN} other/captures/node001")),
        "node001",
    );
    sandbox.fails(
        &collectives("info other/captures --collective-pattern nothing"),
        "collective",
    );
}

#[test]
fn collectives_that_match_but_cannot_be_the_same_operations_are_refused() {
    let sandbox = Sandbox::with_run(5, 20);
    let lone = "job/captures/node001/4100_results.db";
    // As if this rank entered each collective after the others had left it.
    sandbox.edit(
        RANK_1,
        "UPDATE rocpd_kernel_dispatch@ SET start = \"end\" + 15000, \"end\" = \"end\" + 15000",
    );
    sandbox.fails(
        &collectives(&format!("info {RUN}")),
        "before they start on another",
    );
    sandbox.edit(
        lone,
        "UPDATE rocpd_kernel_dispatch@ SET \"end\" = \"end\" + (id - 420) * (id - 420) * 2",
    );
    sandbox.fails(&collectives(&format!("info {RUN}")), "from any one clock");
}

#[test]
fn an_output_records_its_alignment_which_is_never_applied_twice() {
    let sandbox = Sandbox::with_run(8, 4);
    sandbox
        .ok(&format!("info {RUN}"))
        .says("hint: the 2 hosts' clocks differ");
    let sql = "SELECT hostname, method, offset_ns, anchors,
            (SELECT sum(start % 1000003) FROM regions)
        FROM clocks ORDER BY 1";
    let expected = sandbox.query(&collectives(RUN), sql);
    for (format, output) in [("sqlite", "out/merged.db"), ("parquet", "out/merged.rpdb")] {
        sandbox.ok(&collectives(&format!("merge {RUN} -d out -f {format}")));
        assert_eq!(sandbox.try_query(output, sql).stderr, "");
        assert_eq!(sandbox.query(output, sql), expected);
        assert_eq!(sandbox.query(&collectives(output), sql), expected);
        sandbox.fails(
            &format!("info {output} --align start"),
            "never applied twice",
        );
    }
    assert_eq!(sandbox.select("out/merged.db", sql), expected);
}

#[test]
fn start_markers_and_given_offsets_align_too() {
    let sandbox = Sandbox::with_run(8, 2);
    let first_events = "SELECT max(first) - min(first)
        FROM (SELECT min(start) AS first FROM regions GROUP BY nid)";
    for method in ["start", "marker:step#1"] {
        assert_eq!(
            sandbox.number(&format!("{RUN} --align {method}"), first_events),
            0
        );
    }
    let apart = sandbox.number(RUN, first_events);
    for text in [
        format!("node000: 0\nnode001: {apart}"),
        format!("\u{feff}{{\"node000\": -{apart}, \"node001\": 0}}"),
        format!("# ns\r\nnode000 0\r\nnode001 {apart}\r\n"),
        format!("host;offset\rnode000;0;\r;;\r\"node001\";{apart};"),
    ] {
        sandbox.write("offsets.txt", &text);
        assert_eq!(
            sandbox.number(&format!("{RUN} --align offsets:offsets.txt"), first_events),
            0,
            "{text}"
        );
    }
    for (text, reason) in [
        ("node000: 0", "node001"),
        ("node000 0\nnode000 1", "twice"),
        ("node000 1.5ms", "whole number"),
    ] {
        sandbox.write("offsets.txt", text);
        sandbox.fails(&format!("info {RUN} --align offsets:offsets.txt"), reason);
    }
    sandbox.write("offsets.txt", "node000 0\nnode001 0\nnode1 5");
    sandbox
        .ok(&format!("info {RUN} --align offsets:offsets.txt"))
        .says("hosts that the run lacks: node1");
}

/// The count and time of kernels, of all GPU operations and of calls, in an `.rpd` file.
const RPD_TOTALS: &str = "
    (SELECT count(*), sum(end - start) FROM op WHERE opType IN ('KernelExecution', 'Task')),
    (SELECT count(*), sum(end - start) FROM op),
    (SELECT count(*), sum(end - start) FROM api)";

/// The same for each rank of a run.
const TOTALS: &str = "
    WITH operations AS (
             SELECT guid, end - start AS duration FROM kernels
             UNION ALL SELECT guid, end - start FROM memory_copies
             UNION ALL SELECT guid, end - start FROM rocpd_other_operation),
         k AS (SELECT guid, count(*) AS n, sum(duration) AS ns FROM kernels GROUP BY 1),
         o AS (SELECT guid, count(*) AS n, sum(duration) AS ns FROM operations GROUP BY 1),
         r AS (SELECT guid, count(*) AS n, sum(duration) AS ns FROM regions_and_samples GROUP BY 1)
    SELECT rank, k.n, k.ns, o.n, o.ns, r.n, r.ns
    FROM ranks JOIN k USING (guid) JOIN o USING (guid) JOIN r USING (guid)
    ORDER BY 1";

/// Takes the `.rpd` files of one host, and moves the later half of its ranks to a second host,
/// whose clock is a day ahead.
fn assert_rpd_job_survives_a_move(sandbox: &Sandbox, original: &Path, ranks: usize) {
    let shift = 86_400_123_456_789_i64;
    let mut expected = Rows::new();
    for rank in 0..ranks {
        let is_moved = rank >= ranks / 2;
        let host = if is_moved { "second" } else { "first" };
        let file = format!("job/{host}/trace_{rank}.rpd");
        sandbox.copy(original.join(format!("trace_{rank}.rpd")), &file);
        expected.extend(sandbox.select(&file, &format!("SELECT {rank}, * FROM {RPD_TOTALS}")));
        if is_moved {
            let sqlite = rusqlite::Connection::open(sandbox.path(&file)).unwrap();
            for table in ["rocpd_op", "rocpd_api"] {
                let sql =
                    format!("UPDATE {table} SET start = start + {shift}, end = end + {shift}");
                sqlite.execute_batch(&sql).unwrap();
            }
        }
    }
    let ran = sandbox.try_query("job", TOTALS).says("not carried over");
    assert_eq!(ran.rows(), expected);

    let original = original.to_str().unwrap();
    let middle = format!(
        "SELECT CAST(median(start % 1000000000000) AS INTEGER)
         FROM kernels JOIN ranks USING (guid) WHERE rank = {}",
        ranks - 2
    );
    let before = sandbox.number(original, &middle);
    let after = sandbox.number(&collectives("job"), &middle);
    assert!((after - before).abs() < 2000, "{after} against {before}");

    let unmoved = format!("{original} --ranks 0-{}", ranks / 2 - 1);
    let guids = "SELECT guid FROM ranks";
    assert_eq!(
        sandbox.query("job/first", guids),
        sandbox.query(&unmoved, guids)
    );
}

#[test]
fn the_real_rpd_job_keeps_its_totals_and_is_aligned_again_after_a_move() {
    if let Some(real) = shared("data/mixtral-8-ranks") {
        assert_rpd_job_survives_a_move(&Sandbox::new(), &real, 8);
    }
}

#[test]
fn a_simulated_rpd_job_keeps_its_totals_and_is_aligned_again_after_a_move() {
    let sandbox = Sandbox::new();
    sandbox.simulate_rpd("rpd", 4, 6);
    assert_rpd_job_survives_a_move(&sandbox, &sandbox.path("rpd"), 4);
}

#[test]
fn empty_traces_and_unchosen_hosts_need_no_evidence() {
    let sandbox = Sandbox::with_run(9, 3);
    let lone = "job/captures/node002/4100_results.db";
    sandbox.edit(lone, "DELETE FROM rocpd_kernel_dispatch@");
    sandbox.fails(&collectives(&format!("info {RUN}")), "node002");
    let chosen = format!("{RUN} --ranks 3-4 --start 20% --end 80%");
    assert!(spread(&sandbox, &collectives(&chosen)) < 2000);
    for table in ["region", "sample", "memory_copy", "memory_allocate"] {
        sandbox.edit(lone, &format!("DELETE FROM rocpd_{table}@"));
    }
    sandbox.ok(&format!("info {RUN} --align marker:step#1"));
    sandbox
        .ok(&collectives(&format!("report {RUN} -o -")))
        .prints("recorded no kernels: 8");
    sandbox.fails(
        &format!("diff {RUN} {lone} --fail-above 5%"),
        "nothing to compare",
    );
}
