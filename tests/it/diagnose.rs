//! `diagnose` names and prices what is wrong with a job, and `critical_path` says where its time
//! goes: against the simulator's right answers, and on real traces.

use crate::support::*;

const SMALL: &str = "tp=2,dp=2,pp=2";
const LAYOUTS: [&str; 3] = ["tp=2,dp=2,pp=3", "tp=4,dp=2,pp=2", "dp=4,pp=3"];
const FAULTS: [&str; 6] = ["gpu:9", "stage:1", "link:0", "host:2", "pause", "batch"];
/// In percent: a cause that is worth this much must be named, and no other may be priced so high.
const WORTH_NAMING: f64 = 3.0;
/// In points.
const TOLERANCE: f64 = 3.0;

fn run_diagnose(sandbox: &Sandbox, inputs: &str) -> Ran {
    sandbox.run(&format!("diagnose {inputs} -f json -o -"))
}

#[track_caller]
fn diagnosis(sandbox: &Sandbox, inputs: &str) -> Json {
    run_diagnose(sandbox, inputs).exits(0).json()
}

fn causes(diagnosis: &Json) -> &[Json] {
    diagnosis["causes"].as_array().unwrap()
}

fn ranks(cause: &Json) -> Vec<i64> {
    serde_json::from_value(cause["ranks"].clone()).unwrap()
}

/// 0 where the trace cannot price it.
fn gain(cause: &Json) -> f64 {
    cause["gain_percent"].as_f64().unwrap_or(0.0)
}

/// Faults that move are known only by the ranks on which they were seen.
fn is_named(meant: &TrueCause, cause: &Json) -> bool {
    let named = ranks(cause);
    let has_ranks = match meant.kind.as_str() {
        "host_pauses" | "uneven_batches" => {
            !named.is_empty() && named.iter().all(|rank| meant.ranks.contains(rank))
        }
        _ => named == meant.ranks,
    };
    cause["kind"] == meant.kind && has_ranks
}

fn check_diagnosis(job: &Hybrid) -> Result<(), String> {
    let ran = run_diagnose(&job.sandbox, &job.inputs);
    require(ran.status == Some(0), || ran.stderr.clone())?;
    let diagnosis = ran.json();
    let found = causes(&diagnosis);
    let truth = &job.truth;
    let is_near = |cause: &Json, meant: f64| (gain(cause) - meant).abs() <= TOLERANCE;
    let is_right = |meant: &TrueCause, cause: &Json| {
        is_named(meant, cause) && is_near(cause, meant.gain_percent)
    };
    let faults = truth.faults.iter();
    let mut weighty = faults.filter(|meant| meant.gain_percent >= WORTH_NAMING);
    let is_complete = weighty.all(|meant| found.iter().any(|cause| is_right(meant, cause)));
    let mut priced = found.iter().filter(|cause| gain(cause) >= WORTH_NAMING);
    let is_true = priced.all(|cause| truth.faults.iter().any(|meant| is_right(meant, cause)));
    let is_ordered = found.is_sorted_by(|a, b| gain(a) >= gain(b));
    let is_total_near = is_near(&diagnosis, truth.gain_percent);
    require(
        is_complete && is_true && is_ordered && is_total_near,
        || {
            let brief =
                |cause: &Json| format!("{} {} {:.1}", cause["kind"], cause["ranks"], gain(cause));
            let found: Vec<String> = found.iter().map(brief).collect();
            format!(
                "found {:.1}: {}\n    meant {:.1}: {:.1?}",
                gain(&diagnosis),
                found.join(", "),
                truth.gain_percent,
                truth.faults
            )
        },
    )
}

/// Layouts, recordings and batching take turns.
fn check_each(options: impl Iterator<Item = String>) {
    let options: Vec<String> = options.collect();
    let mut findings = Findings::default();
    for round in 0..rounds(options.len()) {
        let cycle = round / options.len();
        let layout = LAYOUTS[(round + cycle) % LAYOUTS.len()];
        let recording = RECORDINGS[(round + cycle) % RECORDINGS.len()];
        let batching = ["", "--batched-sends"][(round / 3 + cycle) % 2];
        let own = &options[round % options.len()];
        let options = format!("{own} {recording} {batching} --steps 8 --seed {round}");
        let job = Hybrid::new(layout, &options);
        findings.note(&job, check_diagnosis(&job));
    }
    findings.assert_none();
}

#[test]
fn each_fault_is_named_and_priced() {
    check_each(FAULTS.iter().map(|fault| format!("--fault {fault}")));
}

#[test]
fn faults_are_named_and_priced_despite_lost_kernels_and_late_starts() {
    let faults = FAULTS.iter().rev();
    check_each(faults.map(|fault| format!("--fault {fault} --lose 0.01 --late-ms 500")));
}

#[test]
fn two_faults_are_told_apart() {
    let pairs = FAULTS.iter().enumerate().flat_map(|(position, first)| {
        let later = FAULTS[position + 1..].iter();
        later.map(move |second| format!("--fault {first} --fault {second}"))
    });
    check_each(pairs);
}

#[test]
fn two_slow_gpus_are_both_named() {
    let job = Hybrid::new("tp=4,dp=2,pp=2", "--fault gpu:1 --fault gpu:14");
    let diagnosis = diagnosis(&job.sandbox, &job.inputs);
    let slow = causes(&diagnosis).iter();
    let slow = slow.filter(|cause| cause["kind"] == "slow_gpu");
    let mut named: Vec<i64> = slow.flat_map(ranks).collect();
    named.sort_unstable();
    assert_eq!(named, [1, 14]);
    assert!((gain(&diagnosis) - job.truth.gain_percent).abs() <= TOLERANCE);
}

#[test]
fn a_slow_link_that_every_transfer_between_hosts_crosses_is_not_cleared() {
    // The middle stage has a host of its own, so nothing shows how fast a sound link would be.
    let job = Hybrid::new("dp=4,pp=3", "--fault link:1");
    let found = diagnosis(&job.sandbox, &job.inputs);
    let meant = &job.truth.faults[0];
    assert!(causes(&found).iter().all(|cause| is_named(meant, cause)));
    let is_in_doubt = found["notes"].to_string().contains("node001");
    assert!(is_in_doubt || !causes(&found).is_empty(), "{found}");
}

#[test]
fn neither_warming_up_nor_a_late_start_is_a_cause() {
    let options = [
        "",
        "--late-ms 2000",
        "--lose 0.01",
        "--microbatches 1",
        "--microbatches 7",
    ];
    check_each(options.into_iter().map(str::to_owned));
}

#[test]
fn a_sound_job_gets_a_breakdown_and_replays_to_its_own_time() {
    let job = Hybrid::new(SMALL, "");
    let text = job.sandbox.ok(&format!("diagnose {}", job.inputs)).stdout;
    assert!(
        text.to_lowercase().contains("nothing worth fixing"),
        "{text}"
    );
    let diagnosis = diagnosis(&job.sandbox, &job.inputs);
    assert_eq!(diagnosis["format_version"], 1);
    assert!(diagnosis["verdict"].is_string() && diagnosis["notes"].is_array());
    assert!(diagnosis["breakdown"].to_string().contains("compute"));
    assert_eq!(diagnosis["steady_steps"], 4);
    let step_ns = diagnosis["step_ns"].as_f64().unwrap();
    assert!((step_ns / job.truth.step_ns - 1.0).abs() < 0.01);
    assert!(diagnosis["replay_error_percent"].as_f64().unwrap().abs() < 5.0);
}

#[test]
fn a_cause_has_words_evidence_and_advice() {
    let job = Hybrid::new(SMALL, "--fault gpu:6");
    let diagnosis = diagnosis(&job.sandbox, &job.inputs);
    let cause = &causes(&diagnosis)[0];
    assert!(!cause["evidence"].as_object().unwrap().is_empty());
    let text = job.sandbox.ok(&format!("diagnose {}", job.inputs)).stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["summary", "advice"] {
        let words = cause[part].as_str().unwrap();
        assert!(!words.is_empty() && text.contains(words), "{text}");
    }
    assert!(text.to_lowercase().contains("rank 6"), "{text}");
}

#[test]
fn without_groups_it_asks_for_the_layout() {
    for recording in &RECORDINGS[1..] {
        let job = Hybrid::new(LAYOUTS[0], &format!("{recording} --fault gpu:5"));
        let ran = job.sandbox.fails(&format!("diagnose {RUN}"), "--parallel");
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn merged_and_aligned_inputs_get_the_diagnosis_of_their_captures() {
    let job = Hybrid::new(SMALL, "--fault stage:1");
    let expected = diagnosis(&job.sandbox, &job.inputs);
    for (options, output) in [
        ("--format parquet", "merged.rpdb"),
        ("--align collectives", "merged.db"),
    ] {
        job.sandbox
            .ok(&format!("merge {} {options} -d out", job.inputs));
        let found = diagnosis(&job.sandbox, &format!("out/{output} --parallel {SMALL}"));
        assert!(is_named(&job.truth.faults[0], &causes(&found)[0]));
        assert!((gain(&found) - gain(&expected)).abs() < 0.1, "{output}");
    }
}

#[test]
fn one_process_and_a_job_without_steps_get_what_can_be_said() {
    let alone = Hybrid::new("dp=1", "");
    let found = diagnosis(&alone.sandbox, RUN);
    assert!(found["breakdown"].to_string().contains("compute"));
    assert!(causes(&found).is_empty(), "{found}");

    let job = Hybrid::new(SMALL, "--fault gpu:3");
    for database in job.sandbox.databases(RUN) {
        let rename = "UPDATE rocpd_event@ SET extdata = replace(extdata, 'step', 'iteration')";
        job.sandbox.edit(database.to_str().unwrap(), rename);
    }
    let found = diagnosis(&job.sandbox, &job.inputs);
    assert!(is_named(&job.truth.faults[0], &causes(&found)[0]));
    assert!(found["notes"].to_string().contains("--step-marker"));
    let inputs = format!("{} --step-marker iteration", job.inputs);
    assert_eq!(check_diagnosis(&Hybrid { inputs, ..job }), Ok(()));
}

#[test]
fn the_critical_path_fills_each_step_and_runs_through_the_fault() {
    for (options, rank, kind) in [
        ("--fault gpu:5", 5, "compute"),
        ("--fault host:2 --format pytorch --batched-sends", 2, "host"),
    ] {
        let job = Hybrid::new(SMALL, options);
        let inputs = format!("{} --align collectives", job.inputs);
        let steady = "(SELECT * FROM critical_path WHERE step > (SELECT min(step) FROM steps))";
        let query = |sql: &str| job.sandbox.query(&inputs, &sql.replace('@', steady));
        let steps = query(
            "SELECT sum(duration_ns), max(end) - min(start), min(duration_ns = end - start),
            min(duration_ns) FROM @ GROUP BY step",
        );
        assert_eq!(steps.len(), 4);
        for step in &steps {
            for total in &step[..2] {
                let share = total.as_f64().unwrap() / job.truth.step_ns;
                assert!((share - 1.0).abs() < 0.05, "{options}: {steps:?}");
            }
            assert!(step[2] == 1 && step[3].as_i64().unwrap() >= 0);
        }
        let kinds = query("SELECT DISTINCT kind FROM @ WHERE kind != 'host' ORDER BY kind");
        assert_rows(kinds, json!([["compute"], ["transfer"]]));
        let longest =
            query("SELECT rank, kind FROM @ GROUP BY 1, 2 ORDER BY sum(duration_ns) DESC LIMIT 1");
        assert_rows(longest, json!([[rank, kind]]));
        let unnamed = query("SELECT count(*) FROM @ WHERE kind != 'host' AND name IS NULL");
        assert_rows(unnamed, json!([[0]]));
    }
}

#[test]
fn the_plain_demo_ends_with_the_diagnosis_of_its_fault() {
    let sandbox = Sandbox::new();
    let ran = sandbox.ok("demo").prints("Simulated").prints("Try next");
    let command = format!("diagnose rankfold-demo/captures --parallel {SMALL}");
    let (_, ending) = ran.stdout.split_once(&command).unwrap();
    assert!(ending.to_lowercase().contains("rank 5"), "{ending}");
    let aligned = sandbox.ok(&format!("{command} --align collectives"));
    assert_eq!(ending.trim(), aligned.stdout.trim());
}

fn real_diagnosis(name: &str) -> Option<Json> {
    Some(diagnosis(&Sandbox::new(), shared(name)?.to_str().unwrap()))
}

#[test]
fn a_real_pipeline_has_a_heavy_last_stage() {
    let Some(found) = real_diagnosis("data/pipelines/heavy-last-stage") else {
        return;
    };
    let cause = &causes(&found)[0];
    assert!(cause["kind"] == "heavy_stage", "{found}");
    assert_eq!(ranks(cause), [6, 7]);
    // Its authors found it 1.1787 times as slow as it need be.
    assert!((gain(&found) - 15.2).abs() <= 5.0, "{found}");
}

#[test]
fn one_kernel_of_a_real_mixtral_rank_is_slower_which_is_worth_little() {
    let Some(found) = real_diagnosis("data/mixtral-8-ranks") else {
        return;
    };
    let is_meant = |cause: &&Json| cause["kind"] == "slow_gpu" && ranks(cause) == [3];
    let cause = causes(&found).iter().find(is_meant);
    let cause = cause.unwrap_or_else(|| panic!("{found}"));
    assert!(cause["gain_percent"].as_f64().unwrap() < WORTH_NAMING);
    assert!(cause["evidence"].to_string().contains("bmm"), "{cause}");
}

#[test]
fn two_real_megatron_ranks_launch_late_and_no_gpu_is_blamed() {
    let Some(found) = real_diagnosis("data/torch/megatron-8-ranks") else {
        return;
    };
    let blamed = |kind: &str| {
        let of_kind = causes(&found).iter().filter(|cause| cause["kind"] == kind);
        let mut blamed: Vec<i64> = of_kind.flat_map(ranks).collect();
        blamed.sort_unstable();
        blamed
    };
    assert_eq!(blamed("slow_host"), [0, 6], "{found}");
    assert!(blamed("slow_gpu").is_empty(), "{found}");
}
