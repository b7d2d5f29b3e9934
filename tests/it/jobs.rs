//! Steps, communicators, transfers, clocks and stragglers of jobs with many groups, against the
//! simulator's right answers and on real traces.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

const SMALL: &str = "tp=2,dp=2,pp=2";
const DEEP: &str = "tp=2,dp=2,pp=3";
const LAYOUTS: [&str; 6] = [
    DEEP,
    "tp=4,dp=2,pp=2",
    "dp=3,pp=4",
    "tp=2,pp=2,dp=3",
    "tp=4,pp=3",
    "tp=2,dp=4",
];
const LABELLED: &str = RECORDINGS[0];

fn integers<const N: usize>(row: &[Json]) -> [i64; N] {
    std::array::from_fn(|column| row[column].as_i64().unwrap_or_else(|| panic!("{row:?}")))
}

/// The rows, or the refusal.
fn answer(job: &Hybrid, options: &str, sql: &str) -> Result<Rows, String> {
    let inputs = format!("{} {options}", job.inputs);
    let ran = job.sandbox.try_query(&inputs, sql);
    require(ran.status == Some(0), || ran.stderr.clone())?;
    Ok(ran.rows())
}

/// Each recording, batched and not, on layouts and seeds that take turns.
fn varied_jobs(options: &str) -> impl Iterator<Item = Hybrid> {
    (0..rounds(2 * RECORDINGS.len())).map(move |round| {
        let recording = RECORDINGS[round % RECORDINGS.len()];
        let batching = ["", "--batched-sends"][round / RECORDINGS.len() % 2];
        let layout = LAYOUTS[(round + round / 30) % LAYOUTS.len()];
        let options = format!("{recording} {batching} {options} --seed {round}");
        Hybrid::new(layout, &options)
    })
}

fn true_transfers(truth: &Truth) -> BTreeMap<KernelId, usize> {
    let transfers = truth.transfers.iter().enumerate();
    let members = transfers.flat_map(|(at, met)| met.members.iter().map(move |id| (*id, at)));
    members.collect()
}

/// At least `least_share` of the kernels that have a partner meet one, and under 0.2% of transfers
/// have a wrong member, or pass for complete though they are not.
fn check_matching(job: &Hybrid, least_share: f64) -> Result<(), String> {
    let truth = true_transfers(&job.truth);
    let mut recorded: BTreeMap<usize, BTreeSet<KernelId>> = BTreeMap::new();
    let mut found: BTreeMap<i64, BTreeSet<KernelId>> = BTreeMap::new();
    let mut complete = BTreeSet::new();
    let sql = "SELECT rank, stack_id, transfer_id, complete FROM transfers";
    for row in answer(job, "", sql)? {
        let kernel = integers(&row).into();
        recorded.entry(truth[&kernel]).or_default().insert(kernel);
        if let Some(id) = row[2].as_i64() {
            found.entry(id).or_default().insert(kernel);
            complete.extend((row[3] == 1).then_some(id));
        }
    }
    let with_partners = |sets: &mut dyn Iterator<Item = &BTreeSet<KernelId>>| {
        let kernels = sets.filter(|members| members.len() > 1).flatten();
        kernels.collect::<BTreeSet<_>>().len()
    };
    let matched = with_partners(&mut found.values());
    let matchable = with_partners(&mut recorded.values());
    let is_wrong = |(id, members): &(&i64, &BTreeSet<KernelId>)| {
        let meant: BTreeSet<usize> = members.iter().map(|kernel| truth[kernel]).collect();
        let whole = &job.truth.transfers[*meant.first().unwrap()];
        let is_partial = members.len() < whole.members.len() + whole.lost;
        meant.len() > 1 || is_partial && complete.contains(id)
    };
    let wrong = found.iter().filter(is_wrong).count();
    require(wrong == 0 || 500 * wrong < found.len(), || {
        let (_, example) = found.iter().find(is_wrong).unwrap();
        let meant = &job.truth.transfers[truth[example.first().unwrap()]];
        let all = found.len();
        format!("{wrong} of {all} are wrong, as {example:?} for {meant:?}")
    })?;
    let is_enough = matchable > 0 && matched as f64 >= least_share * matchable as f64;
    require(is_enough, || format!("{matched} of {matchable} matched"))
}

#[test]
fn transfers_are_matched_in_every_recording() {
    let mut findings = Findings::default();
    for job in varied_jobs("") {
        let is_labelled = job.command.contains(LABELLED);
        let least_share = if is_labelled { 1.0 } else { 0.97 };
        findings.note(&job, check_matching(&job, least_share));
    }
    findings.assert_none();
}

#[test]
fn matching_survives_late_starts_lost_kernels_and_faults() {
    let mut findings = Findings::default();
    for job in varied_jobs("--late-ms 300 --lose 0.01 --fault gpu:1 --fault pause") {
        findings.note(&job, check_matching(&job, 0.97));
    }
    findings.assert_none();
}

#[test]
fn batched_sends_without_labels_are_matched_when_hosts_stall() {
    let mut findings = Findings::default();
    for fault in ["pause", "host:2"] {
        let options = format!("--labels none --batched-sends --fault {fault} --steps 8 --seed 3");
        let job = Hybrid::new(DEEP, &options);
        findings.note(&job, check_matching(&job, 0.97));
    }
    findings.assert_none();
}

#[test]
fn matching_survives_profiles_that_begin_and_end_at_different_points() {
    let mut findings = Findings::default();
    for recording in ["--labels operations", "--labels none --batched-sends"] {
        let job = Hybrid::new(DEEP, &format!("{recording} --steps 7"));
        let mut random = fastrand::Rng::with_seed(3);
        for database in job.sandbox.databases(RUN) {
            // A step has about 120 calls.
            let first = random.i64(0..200);
            let last = random.i64(700..800);
            let events = format!(
                "SELECT id FROM rocpd_event@ WHERE stack_id NOT BETWEEN {first} AND {last}"
            );
            let cut = format!("DELETE FROM rocpd_kernel_dispatch@ WHERE event_id IN ({events})");
            job.sandbox.edit(database.to_str().unwrap(), &cut);
        }
        findings.note(&job, check_matching(&job, 0.97));
    }
    findings.assert_none();
}

#[test]
fn a_transfer_that_lacks_a_rank_keeps_its_id_and_is_incomplete() {
    let mut findings = Findings::default();
    for (recording, file) in [(LABELLED, "rank1.pt.trace.json"), ("", "4110_results.db")] {
        let job = Hybrid::new("tp=4,dp=2,pp=2", recording);
        std::fs::remove_file(job.sandbox.path(format!("{RUN}/node000/{file}"))).unwrap();
        findings.note(&job, check_matching(&job, 0.97));
        let sql = "SELECT rank < 4, min(members), max(members), min(complete), max(complete)
            FROM transfers WHERE operation = 'all_gather' AND transfer_id IS NOT NULL
            GROUP BY 1 ORDER BY 1";
        assert_rows(job.query(sql), json!([[0, 4, 4, 1, 1], [1, 3, 3, 0, 0]]));
    }
    findings.assert_none();
}

#[test]
fn without_groups_nothing_is_matched_wrongly_and_nobody_is_judged() {
    let mut findings = Findings::default();
    let unlabelled = varied_jobs("--fault gpu:5").filter(|job| !job.command.contains(LABELLED));
    for job in unlabelled.map(Hybrid::without_layout) {
        findings.note(&job, check_matching(&job, 0.0));
        let ran = job.sandbox.ok(&format!("analyze stragglers {RUN}"));
        let slow = job.query("SELECT DISTINCT slow FROM stragglers");
        let is_unknown = slow == [[Json::Null]] && ran.stderr.contains("--parallel");
        let verdict = require(is_unknown, || format!("slow is {slow:?}; {}", ran.stderr));
        findings.note(&job, verdict);
    }
    findings.assert_none();
}

#[test]
fn a_purely_data_parallel_job_needs_no_layout() {
    let options = "--labels none --steps 12 --microbatches 1 --fault gpu:6";
    let job = Hybrid::new("dp=8", options).without_layout();
    assert_eq!(check_matching(&job, 0.97), Ok(()));
    let sql = "SELECT size, source, transfers FROM communicators";
    assert_rows(job.query(sql), json!([[8, "timing", 24]]));
    let slow = job.query("SELECT rank FROM stragglers WHERE slow");
    assert_rows(slow, json!([[6]]));
}

#[test]
fn a_layout_that_does_not_fit_is_refused() {
    let mut findings = Findings::default();
    for recording in [LABELLED, RECORDINGS[2], RECORDINGS[4]] {
        let job = Hybrid::new(DEEP, recording);
        for (layout, reason) in [
            ("tp=2,dp=2,pp=2", "8 ranks"),
            ("tp=4,pp=3", "does not fit"),
            ("tp=2,dp=3,pp=2", "does not fit"),
            ("pp=3,dp=2,tp=2", "does not fit"),
            ("dp=12", "does not fit"),
        ] {
            let command = format!("analyze stragglers {RUN} --parallel {layout}");
            let ran = job.sandbox.run(&command);
            let is_explained = ran.stderr.contains("--parallel") && ran.stderr.contains(reason);
            let fault = || format!("{command} exits with {:?}: {}", ran.status, ran.stderr);
            findings.note(&job, require(ran.status == Some(1) && is_explained, fault));
        }
        let command = format!("analyze stragglers {RUN} --parallel tp=two");
        job.sandbox.run(&command).exits(2).says("tp=4,dp=2,pp=3");
    }
    findings.assert_none();
}

/// Such as `0-3,8`.
fn listed_ranks(text: &Json) -> Vec<i64> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        first.trim().parse::<i64>().unwrap()..=last.trim().parse().unwrap()
    };
    text.as_str().unwrap().split(',').flat_map(range).collect()
}

#[test]
fn communicators_are_the_jobs_groups() {
    for (recording, source) in [(LABELLED, "trace"), (RECORDINGS[4], "layout")] {
        let job = Hybrid::new(SMALL, recording);
        let sql = "SELECT size, transfers, ranks, source, axes, communicator FROM communicators
            WHERE transfers > 0";
        let rows = job.query(sql);
        assert_eq!(rows.len(), job.truth.groups.len(), "{rows:?}");
        for group in &job.truth.groups {
            let row = rows.iter().find(|row| listed_ranks(&row[2]) == group.ranks);
            let row = row.unwrap_or_else(|| panic!("{:?} is not in {rows:?}", group.ranks));
            let transfers = job.truth.transfers.iter();
            let count = transfers.filter(|met| met.group == group.name).count();
            assert_eq!(integers(row), [group.ranks.len() as i64, count as i64]);
            assert_eq!(row[3], source);
            match (source, group.kind.as_str()) {
                ("trace", _) => assert_eq!(row[5], group.name),
                (_, "tensor") => assert_eq!(row[4], "tp"),
                (_, "data") => assert_eq!(row[4], "dp"),
                (_, "pipeline") => assert_eq!(row[4], "pp"),
                _ => {}
            }
        }
    }
}

#[test]
fn a_transfers_row_splits_its_kernel_into_waiting_and_moving() {
    let job = Hybrid::new("tp=4,dp=2,pp=2", &format!("{LABELLED} --fault gpu:2"));
    let truth = true_transfers(&job.truth);
    let sql = "SELECT rank, stack_id, bytes, members, complete, wait_ns, transfer_ns, end - start,
        operation, communicator, peer, bus_gb_per_s FROM transfers";
    let rows = job.query(sql);
    assert_eq!(rows.len(), truth.len());
    for row in rows {
        let [
            rank,
            stack_id,
            bytes,
            members,
            complete,
            wait,
            moving,
            duration,
        ] = integers(&row);
        let meant = &job.truth.transfers[truth[&(rank, stack_id)]];
        let size = meant.members.len() as i64;
        assert_eq!([bytes, members, complete], [meant.bytes, size, 1]);
        assert_eq!(row[9], meant.group);
        assert!(wait >= 0 && wait + moving == duration, "{row:?}");
        // A kernel runs on for up to 80 µs after the data has moved.
        let excess = moving - meant.transfer_ns;
        assert!((-1_000..80_000).contains(&excess), "{row:?} for {meant:?}");
        let others = (size - 1) as f64 / size as f64;
        let factor = match meant.operation.as_str() {
            "send_recv" => {
                let peer = meant.members[0].0 + meant.members[1].0 - rank;
                assert!(row[10] == peer && (row[8] == "send" || row[8] == "recv"));
                1.0
            }
            operation => {
                assert!(row[8] == operation && row[10].is_null(), "{row:?}");
                others * if operation == "all_reduce" { 2.0 } else { 1.0 }
            }
        };
        let bandwidth = factor * bytes as f64 / moving as f64;
        assert!((row[11].as_f64().unwrap() / bandwidth - 1.0).abs() < 1e-3);
    }
}

#[test]
fn a_batched_kernel_has_a_row_for_each_of_its_transfers() {
    let job = Hybrid::new(DEEP, &format!("{LABELLED} --batched-sends"));
    let sql = "SELECT rank, stack_id FROM transfers GROUP BY rank, stack_id
        HAVING count(DISTINCT transfer_id) = 2 AND count(DISTINCT operation) = 2";
    let rows = job.query(sql);
    let found: BTreeSet<KernelId> = rows.iter().map(|row| integers(row).into()).collect();
    let transfers = job.truth.transfers.iter();
    let exchanges = transfers.filter(|met| met.operation == "exchange");
    let meant: BTreeSet<KernelId> = exchanges.flat_map(|met| met.members.clone()).collect();
    assert!(!meant.is_empty());
    assert_eq!(found, meant);
}

#[test]
fn the_analysis_of_transfers_counts_them_and_shows_a_slow_link() {
    let job = Hybrid::new("tp=2,dp=2,pp=3", &format!("{LABELLED} --fault link:0"));
    let command = format!("analyze transfers {RUN} -f json -o -");
    let rows = job.sandbox.ok(&command).json();
    let rows = rows.as_array().unwrap();
    for group in &job.truth.groups {
        let own = || rows.iter().filter(|row| row["communicator"] == group.name);
        let total = |column: &str| own().map(|row| row[column].as_i64().unwrap()).sum::<i64>();
        let transfers = job.truth.transfers.iter();
        let meant: Vec<_> = transfers.filter(|met| met.group == group.name).collect();
        assert_eq!(total("transfers"), meant.len() as i64, "{}", group.kind);
        let bytes: i64 = meant.iter().map(|met| met.bytes).sum();
        assert_eq!(total("total_bytes"), bytes);
        assert!(total("wait_ns") > 0);
        let moving: i64 = meant.iter().map(|met| met.transfer_ns).sum();
        assert!(total("transfer_ns") >= moving);
        for row in own() {
            assert!(row["operation"].is_string() && row["bytes"] == meant[0].bytes);
            let bandwidth = row["bus_gb_per_s"].as_f64().unwrap();
            match group.kind.as_str() {
                "tensor" | "data" => assert!((60.0..130.0).contains(&bandwidth), "{row}"),
                "pipeline" => assert!((3.0..10.0).contains(&bandwidth), "{row}"),
                _ => assert!(bandwidth < 0.01, "{row}"),
            }
        }
    }
}

#[test]
fn steps_split_their_time_and_take_any_marker() {
    for recording in [LABELLED, RECORDINGS[2]] {
        let job = Hybrid::new(SMALL, recording);
        let sql = "SELECT count(*), count(DISTINCT step), count(DISTINCT hostname),
            min(duration_ns = end - start), min(exposed_communication_ns > 0), max(exposed_copy_ns),
            min(compute_ns + exposed_communication_ns + idle_ns = duration_ns) FROM steps";
        assert_rows(job.query(sql), json!([[40, 5, 2, 1, 1, 0, 1]]));
        let sql = "SELECT avg(duration_ns) FROM steps WHERE step > (SELECT min(step) FROM steps)";
        let mean = job.query(sql)[0][0].as_f64().unwrap();
        assert!((mean / job.truth.step_ns - 1.0).abs() < 0.005);
        let of_kernels = "SELECT sum(duration) FROM kernels WHERE name NOT LIKE 'nccl%'";
        let of_steps = "SELECT sum(compute_ns) FROM steps";
        assert_eq!(job.query(of_steps), job.query(of_kernels));
    }
    let job = Hybrid::new(SMALL, "");
    for database in job.sandbox.databases(RUN) {
        let rename = "UPDATE rocpd_event@ SET extdata = replace(extdata, 'step', 'iteration')";
        job.sandbox.edit(database.to_str().unwrap(), rename);
    }
    let count = "SELECT count(*) FROM steps";
    let unnamed = job.sandbox.try_query(RUN, count).says("--step-marker");
    assert_rows(unnamed.rows(), json!([[0]]));
    let named = format!("{RUN} --step-marker iteration");
    assert_eq!(job.sandbox.number(&named, count), 40);
}

/// Every aligned time is within 10 µs of the true one, or within its host's stated uncertainty.
fn check_clocks(job: &Hybrid) -> Result<(), String> {
    let aligned = "--align collectives";
    let sql = "SELECT hostname, uncertainty_ns FROM clock_quality ORDER BY hostname";
    let hosts = answer(job, aligned, sql)?;
    let names = job.truth.clocks.iter().map(|clock| json!(clock.hostname));
    assert!(hosts.iter().map(|host| host[0].clone()).eq(names));
    let sql = "SELECT p.rank, min(k.start), max(k.end)
        FROM kernels k JOIN ranks p ON p.guid = k.guid GROUP BY p.rank ORDER BY p.rank";
    let recorded = job.sandbox.query(RUN, sql);
    for (before, after) in recorded.iter().zip(answer(job, aligned, sql)?) {
        let [rank, first, last] = integers(before);
        let uncertainty = hosts[rank as usize / 4][1].as_f64().unwrap_or(0.0);
        // No member ends later than this after another, so a larger figure would say nothing.
        require(uncertainty < 80_000.0, || format!("{hosts:?} is vague"))?;
        for (shown, moved) in [first, last].into_iter().zip(&after[1..]) {
            let true_time = job.truth.clock_of(rank).true_time(shown);
            let error = moved.as_i64().unwrap() - job.truth.clock_of(0).shown(true_time);
            require(error.abs() as f64 <= uncertainty.max(10_000.0), || {
                format!("rank {rank} is {error} ns off, with an uncertainty of {uncertainty}")
            })?;
        }
    }
    Ok(())
}

#[test]
fn clocks_are_right_to_ten_microseconds_or_say_how_far() {
    let mut findings = Findings::default();
    for job in varied_jobs("--late-ms 100 --lose 0.01") {
        findings.note(&job, check_clocks(&job));
    }
    findings.assert_none();
}

#[test]
fn hosts_that_share_no_transfer_are_linked_through_others() {
    // Each host is one tensor group. The last is of another replica and stage than the first.
    let job = Hybrid::new("tp=4,dp=2,pp=2", "");
    assert_eq!(check_clocks(&job), Ok(()));
    let sql = "SELECT hops, anchors, via, method, residual_ns FROM clock_quality ORDER BY hostname";
    let hosts = answer(&job, "--align collectives", sql).unwrap();
    assert_eq!(hosts[0][0], 0);
    let [hops, anchors] = integers(&hosts[3]);
    assert!(hops >= 2 && anchors > 0, "{hosts:?}");
    let via = hosts[3][2].as_str().unwrap();
    assert!(via.contains("node001") || via.contains("node002"), "{via}");
    assert_eq!(hosts[3][3], "collectives");
    assert!((1_000.0..80_000.0).contains(&hosts[3][4].as_f64().unwrap()));
}

#[test]
fn hosts_that_nothing_links_are_refused_by_name() {
    let job = Hybrid::new("tp=4,dp=2,pp=2", LABELLED);
    let apart = format!("{RUN}/node000 {RUN}/node003 --align collectives");
    let ran = job.sandbox.try_query(&apart, "SELECT * FROM clocks");
    ran.exits(1).says("node003");
}

/// The slow ranks are `meant`, and every other is cleared.
fn check_stragglers(job: &Hybrid, meant: &[i64]) -> Result<(), String> {
    let found = answer(job, "", "SELECT rank, slow FROM stragglers ORDER BY rank")?;
    let verdict = |rank| vec![json!(rank), json!(i64::from(meant.contains(&rank)))];
    let is_right = found.iter().cloned().eq((0..job.truth.ranks).map(verdict));
    require(is_right, || format!("ranks and slow: {}", json!(found)))
}

#[test]
fn the_slow_gpu_is_the_only_straggler() {
    let mut findings = Findings::default();
    for options in ["--fault gpu:0", "--fault gpu:7 --lose 0.01 --late-ms 200"] {
        for job in varied_jobs(options) {
            findings.note(&job, check_stragglers(&job, &job.truth.faults[0].ranks));
        }
    }
    findings.assert_none();
}

#[test]
fn a_sound_job_has_no_straggler() {
    let mut findings = Findings::default();
    for job in varied_jobs("--late-ms 200") {
        findings.note(&job, check_stragglers(&job, &[]));
    }
    findings.assert_none();
}

#[test]
fn a_rank_that_is_late_because_it_waited_is_no_straggler() {
    let mut findings = Findings::default();
    for fault in ["stage:2", "link:1", "batch", "pause"] {
        let job = Hybrid::new(DEEP, &format!("--fault {fault} --steps 10"));
        let slow = job.query("SELECT rank FROM stragglers WHERE slow");
        findings.note(&job, require(slow.is_empty(), || format!("{slow:?}")));
    }
    findings.assert_none();
}

#[test]
fn a_package_gives_the_answers_of_its_captures() {
    let job = Hybrid::new(SMALL, &format!("{LABELLED} --batched-sends --fault gpu:3"));
    job.sandbox
        .ok(&format!("merge {RUN} --format parquet -d out"));
    for view in ["steps", "communicators", "transfers", "stragglers"] {
        let sql = format!("SELECT * FROM {view}");
        let packaged = job.sandbox.query("out/merged.rpdb", &sql);
        assert!(!packaged.is_empty());
        assert!(same_rows(&packaged, &job.query(&sql), false), "{view}");
    }
}

#[test]
fn the_all_reduces_of_a_real_megatron_job_match_on_all_ranks() {
    let Some(traces) = shared("data/torch/megatron-8-ranks") else {
        return;
    };
    let sql = "SELECT count(*) FROM (SELECT 1 FROM transfers WHERE operation = 'all_reduce'
        AND transfer_id IS NOT NULL GROUP BY transfer_id HAVING count(DISTINCT rank) = 8)";
    assert_eq!(Sandbox::new().number(traces.to_str().unwrap(), sql), 84);
}

#[test]
fn the_transfers_of_other_real_jobs_match() {
    for (name, ranks) in [
        ("data/torch/amd-ddp-4-ranks", 4),
        ("data/nsys/two-ranks-nccl.sqlite", 2),
        ("data/mixtral-8-ranks", 8),
    ] {
        let Some(traces) = shared(name) else {
            return;
        };
        let sql =
            format!("SELECT count(*), count(*) FILTER (WHERE members = {ranks}) FROM transfers");
        let [all, matched] = integers(&Sandbox::new().query(traces.to_str().unwrap(), &sql)[0]);
        let is_enough = all > 0 && 100 * matched >= 97 * all;
        assert!(is_enough, "{name}: {matched} of {all}");
    }
}
