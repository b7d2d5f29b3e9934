//! The simulated hybrid job is what its truth file says, since other tests trust that file.

use std::collections::BTreeMap;

use crate::support::*;

const LAYOUT: &str = "tp=2,dp=2,pp=3";

/// Each kernel's name, with its start and end in true time.
fn kernels(job: &Hybrid) -> BTreeMap<KernelId, (String, [i64; 2])> {
    let sql = "SELECT p.rank, k.stack_id, k.start, k.end, k.name
        FROM kernels k JOIN ranks p ON p.guid = k.guid";
    let kernel = |row: &Vec<Json>| {
        let [rank, stack_id, start, end] = [0, 1, 2, 3].map(|at| row[at].as_i64().unwrap());
        let time = [start, end].map(|shown| job.truth.clock_of(rank).true_time(shown));
        let name = row[4].as_str().unwrap().to_owned();
        ((rank, stack_id), (name, time))
    };
    job.sandbox.query(RUN, sql).iter().map(kernel).collect()
}

#[test]
fn transfers_end_after_their_last_member_arrives_and_tens_of_microseconds_apart() {
    for options in ["", "--format pytorch --batched-sends --fault link:1"] {
        let job = Hybrid::new(LAYOUT, &format!("--steps 2 {options}"));
        let mut kernels = kernels(&job);
        let mut spreads = Vec::new();
        for transfer in &job.truth.transfers {
            let members = transfer.members.iter();
            let times: Vec<[i64; 2]> = members.map(|id| kernels.remove(id).unwrap().1).collect();
            let last_start = times.iter().map(|time| time[0]).max().unwrap();
            let first_end = times.iter().map(|time| time[1]).min().unwrap();
            let last_end = times.iter().map(|time| time[1]).max().unwrap();
            let moved = last_start + transfer.transfer_ns;
            assert!(moved - 5 <= first_end && last_end < moved + 80_000);
            spreads.push(last_end - first_end);
        }
        spreads.sort_unstable();
        assert!(spreads[spreads.len() / 2] > 10_000);
        assert!(kernels.values().all(|(name, _)| !name.contains("nccl")));
    }
}

#[test]
fn both_formats_hold_the_same_job_and_the_same_seed_the_same_bytes() {
    let options = "--steps 2 --fault batch --late-ms 30 --lose 0.05";
    let rocpd = Hybrid::new(LAYOUT, options);
    let again = Hybrid::new(LAYOUT, &format!("{options} --threads 1"));
    assert!(rocpd.sandbox.snapshot("job") == again.sandbox.snapshot("job"));
    for database in rocpd.sandbox.databases(RUN) {
        assert_sound(database);
    }
    let pytorch = Hybrid::new(LAYOUT, &format!("{options} --format pytorch"));
    for trace in pytorch.sandbox.snapshot(RUN).values() {
        serde_json::from_slice::<Json>(trace).unwrap();
    }
    let [ours, theirs] = [&rocpd, &pytorch].map(kernels);
    assert!(ours.keys().eq(theirs.keys()));
    for (one, other) in ours.values().zip(theirs.values()) {
        assert_eq!(one.0, other.0);
        assert!((0..2).all(|side| (one.1[side] - other.1[side]).abs() <= 2));
    }
    let transfers = &rocpd.truth.transfers;
    let lost: usize = transfers.iter().map(|transfer| transfer.lost).sum();
    let kept: usize = transfers.iter().map(|met| met.members.len()).sum();
    assert!((0.03..0.07).contains(&(lost as f64 / (lost + kept) as f64)));
}

#[test]
fn the_first_axis_is_the_innermost() {
    let groups_of_13 = |layout: &str| {
        let groups = Hybrid::new(layout, "--steps 2 --microbatches 1")
            .truth
            .groups;
        let own = groups.into_iter().filter(|group| group.ranks.contains(&13));
        let own: BTreeMap<_, _> = own.map(|group| (group.kind, group.ranks)).collect();
        json!([own["tensor"], own["data"], own["pipeline"]])
    };
    let usual = json!([[12, 13, 14, 15], [9, 13], [5, 13, 21]]);
    assert_eq!(groups_of_13("tp=4,dp=2,pp=3"), usual);
    let data_last = json!([[12, 13, 14, 15], [1, 13], [13, 17, 21]]);
    assert_eq!(groups_of_13("tp=4,pp=3,dp=2"), data_last);
}

#[test]
fn a_gain_is_the_time_that_the_job_saves_without_the_fault() {
    let sound = Hybrid::new(LAYOUT, "--batched-sends").truth;
    assert_eq!(sound.gain_percent, 0.0);
    for fault in ["gpu:7", "link:1", "host:2", "pause"] {
        let truth = Hybrid::new(LAYOUT, &format!("--batched-sends --fault {fault}")).truth;
        let saved = 100.0 * (1.0 - sound.step_ns / truth.step_ns);
        assert!((truth.gain_percent - saved).abs() < 1e-6, "{fault}");
        assert!(saved > 3.0, "{fault} costs {saved}%");
    }
    // These fixes keep the work, so the job stays slower than one that never had it.
    for fault in ["stage:2", "batch"] {
        let truth = Hybrid::new(LAYOUT, &format!("--batched-sends --fault {fault}")).truth;
        assert!(truth.gain_percent > 3.0, "{fault}");
    }
}

#[test]
fn the_truth_file_is_no_input_and_replaces_only_its_like() {
    let sandbox = Hybrid::new(LAYOUT, "--steps 2").sandbox;
    assert_eq!(sandbox.kernels("job"), sandbox.kernels(RUN));
    sandbox.simulate("job", "--steps 1 --format pytorch");
    sandbox.simulate("job", "--steps 1 --ranks 2");
    assert_eq!(sandbox.names_in("job"), ["captures", "simulated.json"]);
    sandbox.write("job/truth.json", "mine");
    sandbox.fails("demo job", "did not write");
    sandbox.simulate("job", "--steps 1 --ranks 2");
    assert_eq!(sandbox.read("job/truth.json"), "mine");
}

#[test]
fn a_job_that_cannot_be_is_refused() {
    let sandbox = Sandbox::new();
    for (options, message) in [
        ("--fault gpu:8", "the last rank is 7"),
        ("--fault stage:2", "the last stage is 1"),
        ("--fault link:2", "the last host is 1"),
        ("--fault gpu", "none of the faults"),
        ("--parallel tp=2 --fault batch", "one replica"),
        ("--parallel ep=2", "not ep"),
        ("--labels groups", "--format pytorch"),
        ("--lose 2", "from 0 to 1"),
        ("--microbatches 0", "microbatches"),
        ("--parallel dp=60000 --steps 1000", "fewer ranks"),
        ("--ranks 4 --fault pause", "cannot be used with"),
    ] {
        let ran = sandbox.run(&format!("demo {options}"));
        ran.exits(2).says(message);
        assert_eq!(sandbox.names_in("rankfold-demo"), [""; 0]);
    }
}
