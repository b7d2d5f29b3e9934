//! `diff` as a gate: it fails on what got slower, and neither on noise nor on a new name.

use rankfold::{Compared, DiffOptions, Options, Run, Verdict};

use crate::support::traces::{span, trace};
use crate::support::*;

const GATE: &str = "diff a.json b.json --fail-above 5%";

/// An operator, the kernel that it launches, and that one's microseconds.
type Launch = (&'static str, &'static str, f64);

const NORM: Launch = ("aten::layer_norm", "norm", 100.0);
const GEMM: Launch = ("aten::mm", "gemm_a", 1000.0);
const GELU: Launch = ("aten::gelu", "gelu", 200.0);
const ATTENTION: Launch = ("aten::sdpa", "attention", 600.0);
const ADD: Launch = ("aten::add", "add", 100.0);
const LAYER: [Launch; 5] = [NORM, GEMM, GELU, ATTENTION, ADD];

/// A PyTorch trace in which each step runs one layer four times.
struct Job {
    layer: Vec<Launch>,
    /// For each step, what its kernels' times are multiplied by.
    sizes: Vec<f64>,
    has_steps: bool,
    has_operators: bool,
    idle_us: f64,
}

fn job_of(layer: &[Launch]) -> Job {
    Job {
        layer: layer.to_vec(),
        sizes: vec![1.0; 6],
        has_steps: true,
        has_operators: true,
        idle_us: 0.0,
    }
}

fn with_gemm(name: &'static str, microseconds: f64) -> Job {
    job_of(&[NORM, (GEMM.0, name, microseconds), GELU, ATTENTION, ADD])
}

impl Job {
    fn trace(&self) -> String {
        let event = |category: &str, name: &str, start: f64, length: f64, args: &Json| {
            let [start, length] = [start, length].map(|time| format!("{time:.3}"));
            span(category, name, 41, &start, &length, args)
        };
        let none = json!({});
        let mut events = Vec::new();
        let mut now = 100.0;
        for (step, size) in self.sizes.iter().enumerate() {
            let began = now;
            now += self.idle_us;
            for (operator, kernel, length) in self.layer.repeat(4) {
                let ids = json!({"correlation": events.len() + 1, "device": 0, "stream": 7});
                if self.has_operators {
                    events.push(event("cpu_op", "module", now + 1.0, 8.0, &none));
                    events.push(event("cpu_op", operator, now + 2.0, 6.0, &none));
                }
                events.push(event(
                    "cuda_runtime",
                    "cudaLaunchKernel",
                    now + 3.0,
                    2.0,
                    &ids,
                ));
                events.push(event("kernel", kernel, now + 10.0, length * size, &ids));
                now += 10.0 + length * size;
            }
            if self.has_steps {
                let name = format!("ProfilerStep#{step}");
                events.push(event("user_annotation", &name, began, now - began, &none));
            }
            now += 1.0;
        }
        trace("", &events)
    }
}

fn pair(before: &Job, after: &Job) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", before.trace());
    sandbox.write("b.json", after.trace());
    sandbox
}

/// Each renamed group, as its names in both runs.
fn renamed(sandbox: &Sandbox) -> Vec<String> {
    let open = |name| Run::open_paths([sandbox.path(name)], &Options::new()).unwrap();
    let diff = open("a.json").diff(&open("b.json"), &DiffOptions::new());
    let changes = diff.unwrap().changes.into_iter();
    let groups = changes.filter(|change| change.is_renamed());
    let spelt = groups.map(|change| change.names.map(|names| names.join("+")).join(" > "));
    let mut spelt: Vec<String> = spelt.collect();
    spelt.sort();
    spelt
}

fn slow_down(sandbox: &Sandbox, folder: &str, kernel_id: usize) {
    let sql = format!(
        "UPDATE rocpd_kernel_dispatch@ SET \"end\" = \"end\" + (\"end\" - start) / 10
         WHERE kernel_id = {kernel_id}"
    );
    for file in sandbox.databases(folder) {
        sandbox.edit(file.to_str().unwrap(), &sql);
    }
}

#[test]
fn diff_finds_a_regression_and_fails_above_the_limit() {
    let sandbox = Sandbox::with_run(1, 2);
    sandbox.copy(RANK_0, "slower/0.db");
    slow_down(&sandbox, "slower", 4);
    let line = format!("diff {RUN} slower --fail-above 11% -f json -o -");
    let top = sandbox.ok(&line).json()[0].take();
    assert!(top["name"].as_str().unwrap().starts_with("flash"));
    assert_eq!(top["status"], "slower");
    assert!((top["change_percent"].as_f64().unwrap() - 10.0).abs() < 0.01);
    sandbox
        .fails(&format!("diff {RUN} slower --fail-above 5%"), "flash")
        .prints("hipLaunchKernel");
    sandbox.ok(&format!("diff slower {RUN} --fail-above 0%"));
    sandbox.ok(&format!(
        "diff {RUN} slower --fail-above 5% --ignore-below 1s"
    ));
    sandbox.ok(&format!("diff {RUN} slower --fail-above 5% --only calls"));
}

#[test]
fn another_seed_passes_and_a_slower_kernel_fails() {
    let sandbox = Sandbox::new();
    let options = DiffOptions::new().fail_above(5.0).unwrap();
    let open = |folder| Run::open_paths([sandbox.path(folder)], &Options::new()).unwrap();
    let pairs = rounds(6);
    let mut false_alarms = 0;
    for round in 0..pairs {
        let size = ["--ranks 2 --steps 8", "--ranks 1 --steps 2"][round % 2];
        sandbox.simulate("a", &format!("{size} --seed {}", 2 * round + 1));
        sandbox.simulate("b", &format!("{size} --seed {}", 2 * round + 2));
        let compare = || open("a/captures").diff(&open("b/captures"), &options);
        false_alarms += usize::from(!compare().unwrap().regressions.is_empty());
        let (kernel_id, name) = [(2, "Tile<128"), (4, "flash"), (5, "Tile<256")][round % 3];
        slow_down(&sandbox, "b/captures", kernel_id);
        let found = compare().unwrap().regressions;
        let found = found.iter().find(|found| found.name.contains(name));
        let percent = found.and_then(|found| found.percent);
        assert!((percent.unwrap() - 10.0).abs() < 3.0, "round {round}");
    }
    assert!(50 * false_alarms <= pairs, "{false_alarms} of {pairs}");
}

#[test]
fn noise_that_could_hide_a_change_is_named() {
    let sized = |sizes: [f64; 6]| Job {
        sizes: sizes.to_vec(),
        ..job_of(&LAYER)
    };
    let before = sized([1.0, 0.8, 1.2, 0.9, 1.1, 1.0]);
    pair(&before, &sized([1.0, 1.3, 0.9, 1.2, 1.0, 1.1]))
        .ok(&format!("{GATE} -f md -o -"))
        .says("noise could hide a change above 5% in step time (+9.8%, noise ±")
        .prints("### Passed, but noise could hide");
    // The same batches in the same order leave no doubt.
    pair(&before, &sized([1.1, 0.88, 1.32, 0.99, 1.21, 1.1])).fails(GATE, "gemm_a (+10.0%)");
    let quiet = pair(&before, &before).ok(&format!("{GATE} -f md -o -"));
    assert!(!quiet.stderr.contains("warning"));
    quiet.prints("### Passed: no regression");
}

#[test]
fn a_slow_warm_up_is_no_regression() {
    let mut after = job_of(&LAYER);
    after.sizes[0] = 9.0;
    pair(&job_of(&LAYER), &after).ok(GATE);
}

#[test]
fn ranks_that_differ_in_both_runs_are_noise_unless_they_differ_alike() {
    let sandbox = Sandbox::new();
    let write = |folder: &str, speeds: [f64; 4]| {
        for (rank, speed) in speeds.into_iter().enumerate() {
            let trace = with_gemm(GEMM.1, 1000.0 * speed).trace();
            let keys = format!(r#""distributedInfo": {{"rank": {rank}}}, "traceEvents""#);
            let trace = trace.replace("\"traceEvents\"", &keys);
            sandbox.write(&format!("{folder}/{rank}.json"), trace);
        }
    };
    write("a", [0.8, 1.2, 0.9, 1.1]);
    write("shuffled", [1.32, 0.88, 1.21, 0.99]);
    write("alike", [0.88, 1.32, 0.99, 1.21]);
    sandbox
        .ok("diff a shuffled --fail-above 5%")
        .says("gemm_a (+10.0%, noise ±");
    sandbox.fails("diff a alike --fail-above 5%", "gemm_a (+10.0%)");
}

#[test]
fn runs_without_steps_or_of_other_lengths_are_compared() {
    for has_steps in [true, false] {
        let job = |microseconds: f64, steps: usize| Job {
            has_steps,
            sizes: vec![1.0; steps],
            ..with_gemm(GEMM.1, microseconds)
        };
        pair(&job(1000.0, 6), &job(1100.0, 6))
            .fails(GATE, "1 name slowed by more than 5%: gemm_a (+10.0%)")
            .prints(if has_steps { "step time" } else { "run time" });
        let longer = pair(&job(1000.0, 20), &job(1000.0, 40));
        longer.fails(GATE, "gemm_a (+100.0%)");
        longer.ok(&format!("{GATE} --by mean --only totals,kernels,calls"));
    }
}

#[test]
fn a_single_call_counts_once_it_doubles() {
    let sandbox = Sandbox::new();
    for (file, length) in [("a.json", "100"), ("b.json", "150"), ("c.json", "250")] {
        let ids = json!({"correlation": 1, "device": 0, "stream": 7});
        let kernel = span("kernel", "once", 7, "100", length, &ids);
        sandbox.write(file, trace("", &[kernel]));
    }
    sandbox.ok(GATE).says("once (+50.0%, noise unknown)");
    sandbox.fails("diff a.json c.json --fail-above 5%", "once (+150.0%)");
}

#[test]
fn a_renamed_kernel_is_set_against_its_predecessor() {
    for has_operators in [true, false] {
        let after = |microseconds| Job {
            has_operators,
            ..with_gemm("gemm_b", microseconds)
        };
        let before = Job {
            has_operators,
            ..job_of(&LAYER)
        };
        let faster = pair(&before, &after(500.0));
        faster
            .ok(GATE)
            .prints("gemm_b, was gemm_a")
            .prints("-50.0%");
        faster
            .ok(&format!("{GATE} -f csv -o -"))
            .prints("\"gemm_a\",24,0,24000000,0,-24000000")
            .prints("\"gone\"")
            .prints("\"new\"");
        pair(&before, &after(1080.0)).fails(GATE, "gemm_b (+8.0%)");
    }
}

#[test]
fn neighbours_fusions_and_moved_kernels_are_paired() {
    let before = job_of(&LAYER);
    let gemm = (GEMM.0, "gemm_b", 500.0);
    let gelu = (GELU.0, "gelu_b", 240.0);
    let neighbours = pair(&before, &job_of(&[NORM, gemm, gelu, ATTENTION, ADD]));
    assert_eq!(renamed(&neighbours), ["gelu > gelu_b", "gemm_a > gemm_b"]);
    neighbours.fails(GATE, "1 name slowed by more than 5%: gelu_b (+20.0%)");

    let fused = ("compiled", "fused", 1150.0);
    let fusion = pair(&before, &job_of(&[NORM, fused, ATTENTION, ADD]));
    assert_eq!(renamed(&fusion), ["gemm_a+gelu > fused"]);
    fusion.ok(&format!("{GATE} --by mean")).prints("-4.2%");

    let moved = pair(&before, &job_of(&[NORM, GELU, ATTENTION, gemm, ADD]));
    assert_eq!(renamed(&moved), ["gemm_a > gemm_b"]);

    let other = (GEMM.0, "gemm_b", 1000.0);
    let retuned = pair(
        &job_of(&[NORM, GEMM, GELU, other]),
        &job_of(&[NORM, other, GELU, other]),
    );
    assert_eq!(renamed(&retuned), ["gemm_a+gemm_b > gemm_b"]);
    retuned.ok(GATE);
}

#[test]
fn a_kernel_without_a_predecessor_is_new() {
    let sort = ("aten::sort", "sort", 220.0);
    let added = job_of(&[NORM, GEMM, GELU, ATTENTION, sort, ADD]);
    let sandbox = pair(&job_of(&LAYER), &added);
    assert!(renamed(&sandbox).is_empty());
    sandbox.fails(GATE, "sort (+11.0%)").prints("new");
    sandbox
        .ok("diff b.json a.json --fail-above 5%")
        .prints("gone");

    let swapped = job_of(&[NORM, GEMM, ATTENTION, sort, ADD]);
    let sandbox = pair(&job_of(&LAYER), &swapped);
    assert!(renamed(&sandbox).is_empty());
    sandbox.ok(GATE).prints("+1.0% of all").prints("gone");
}

#[test]
fn operators_go_by_their_kernels_as_in_the_view() {
    let sandbox = pair(&job_of(&LAYER), &with_gemm("gemm_b", 1080.0));
    let line = format!("{GATE} --only operators -f json -o -");
    let rows = sandbox
        .fails(&line, "1 name slowed by more than 5%: aten::mm (+8.0%)")
        .rows();
    let columns = |row: &Vec<Json>| [0, 1, 3, 5].map(|at| row[at].clone()).to_vec();
    let view = "SELECT 'operator', name, count(*), sum(gpu_ns) FROM operators GROUP BY name";
    let view = sandbox.query("b.json", view);
    assert_eq!(view.len(), 6);
    assert!(same_rows(&rows.iter().map(columns).collect(), &view, false));

    let line = format!("diff {RUN} {RUN} --only operators");
    Sandbox::with_run(1, 1).fails(&line, "no operators that launched a kernel");
}

#[test]
fn totals_lead_and_fail_on_request() {
    let starved = Job {
        idle_us: 820.0,
        ..job_of(&LAYER)
    };
    let sandbox = pair(&job_of(&LAYER), &starved);
    let ran = sandbox.ok(GATE).says("name totals in --only");
    assert!(ran.stdout.starts_with("TOTALS:"));
    sandbox.fails(&format!("{GATE} --only totals"), "step time (+10.0%)");

    let sandbox = Sandbox::with_run(2, 5);
    let run = Run::open_paths([sandbox.path(RUN)], &Options::new()).unwrap();
    let options = DiffOptions::new().only([Compared::Totals]);
    let diff = run.diff(&run, &options).unwrap();
    let view = "SELECT avg(duration_ns), avg(compute_ns), avg(exposed_communication_ns)
        FROM steps WHERE step > 1";
    assert_eq!([diff.totals.len(), diff.table.rows.len()], [3, 3]);
    for (total, expected) in diff.totals.iter().zip(&sandbox.query(RUN, view)[0]) {
        assert!((total.nanoseconds[0] - expected.as_f64().unwrap()).abs() < 1.0);
        assert_eq!(total.verdict, Verdict::Same);
    }
}

#[test]
fn a_comment_is_short_and_its_names_stay_text() {
    let name = "k<a|b> `@team` #1\\n";
    let sandbox = pair(&job_of(&LAYER), &with_gemm(name, 1100.0));
    sandbox.fails(&format!("{GATE} -d . -o comment.md"), "wrote");
    let comment = sandbox.read("comment.md");
    assert!(comment.starts_with("### Failed: 1 regression above 5%\n\n| name |"));
    let row = r"| kernel | `k<a\|b> '@team' #1\n`, was `gemm_a` | 24 | 24.00 ms | 26.40 ms |";
    assert!(comment.contains(row), "{comment}");
    assert!(comment.ends_with("Not shown: 5 names within the noise.\n"));

    let many = (0..30).map(|number| (GEMM.0, &*format!("new_{number}").leak(), 1.0));
    let many: Vec<Launch> = LAYER.into_iter().chain(many).collect();
    pair(&job_of(&LAYER), &job_of(&many))
        .ok("diff a.json b.json --only kernels -f md -o -")
        .prints("Not shown: 10 names with lesser changes.");
}

#[cfg(feature = "lake")]
#[test]
fn the_page_leads_from_a_nightly_job_to_a_failing_check_and_a_trend() {
    let blocks = code_blocks("docs/regressions.md", "sh");
    let [nightly, check, trend] = &blocks[..] else {
        panic!("the page has {} scripts", blocks.len());
    };
    let sandbox = Sandbox::new();
    let run = |variables: &str, script: &str| sandbox.follow(&format!("{variables}\n{script}"));
    let profile = |seed: usize| {
        sandbox.simulate("job", &format!("--ranks 2 --steps 8 --seed {seed}"));
        run("", "rm -rf captures; mv job/captures .; rm -r job").exits(0);
    };
    profile(1);
    run("NIGHT=monday COMMIT=3fa9c1", nightly).exits(0);
    profile(2);
    run("NIGHT=monday", check).exits(0);
    assert!(sandbox.read("comment.md").starts_with("### Passed"));
    slow_down(&sandbox, "captures", 4);
    run("NIGHT=monday", check).exits(1).says("flash_attention");
    assert!(sandbox.read("comment.md").starts_with("### Failed: 1"));
    run("NIGHT=tuesday COMMIT=77b0e2", nightly).exits(0);
    run("", trend).exits(0).prints("3fa9c1").prints("77b0e2");
}
