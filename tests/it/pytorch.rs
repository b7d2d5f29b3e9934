//! PyTorch traces as inputs. The small ones are written here, and the figures for the real ones
//! were counted from their JSON.

use std::io::Write;

use crate::support::traces::*;
use crate::support::*;

const TIMELINE: &str =
    "SELECT compute_ns, exposed_communication_ns, exposed_copy_ns, idle_ns, span_ns
    FROM gpu_timeline";
const TOTALS: &str = "
    SELECT count(*), (SELECT count(*) FROM memory_copies),
           (SELECT count(*) FROM rocpd_other_operation WHERE kind = 'gpu_memset'),
           sum(duration), min(start) FROM kernels";

fn gzipped(text: &str) -> Vec<u8> {
    let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipper.write_all(text.as_bytes()).unwrap();
    zipper.finish().unwrap()
}

fn with_two_ranks() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job/nodeA_41.1700.pt.trace.json", step_trace(0));
    sandbox.write(
        "job/nodeB_41.1700.pt.trace.json.gz",
        gzipped(&step_trace(1)),
    );
    sandbox
}

#[test]
fn each_kind_of_event_has_its_place_before_and_after_any_merge() {
    let sandbox = with_two_ranks();
    sandbox
        .ok("merge job -d out")
        .says("missing from the inputs: 2-3");
    sandbox.ok("merge job -d out -f parquet");
    sandbox.ok("merge job -d out -o flat --layout flat");
    sandbox.ok("package job -c --copy -d gathered");
    assert_sound(sandbox.path("out/merged.db"));
    let cases = [
        (
            "SELECT rank, hostname FROM ranks ORDER BY 1",
            json!([[0, "nodeA"], [1, "nodeB"]]),
        ),
        (
            "SELECT DISTINCT start, duration, tid, stack_id, stream_id, grid_x, grid_y, lds_size
             FROM kernels WHERE name = 'gemm'",
            json!([[BASE_TIME + 200_000, 100_000, 41, 1, 7, 256, 2, 512]]),
        ),
        (
            "SELECT DISTINCT name, size FROM memory_copies",
            json!([["MEMORY_COPY_DEVICE_TO_HOST", 64]]),
        ),
        (
            "SELECT name FROM markers",
            json!([["ProfilerStep#3"], ["ProfilerStep#3"]]),
        ),
        (
            "SELECT DISTINCT json_extract(extdata, '$.\"Collective name\"') FROM rocpd_event
             WHERE stack_id = 2 AND extdata <> '{}'",
            json!([["allreduce"]]),
        ),
    ];
    for input in [
        "job",
        "out/merged.db",
        "out/flat.db",
        "out/merged.rpdb",
        "gathered.rpdb",
    ] {
        let (answers, _) = sandbox.query_all(input, &cases.each_ref().map(|(sql, _)| *sql));
        for ((sql, expected), answer) in cases.iter().zip(answers) {
            assert_eq!(json!(answer.unwrap().rows), *expected, "{input}: {sql}");
        }
    }
    let in_sqlite = sandbox.select("out/merged.db", "SELECT count(*) FROM kernels");
    assert_eq!(in_sqlite, [[4]]);
    sandbox.ok("check gathered.rpdb --thorough");
}

#[test]
fn the_timeline_and_the_operators_add_up() {
    let sandbox = with_two_ranks();
    let input = "job --ranks 0";
    let operators = "SELECT name, input_shapes, depth, self_ns, kernels, gpu_ns, self_kernels
        FROM operators";
    for engine in ["auto", "sqlite"] {
        let input = format!("{input} --engine {engine}");
        assert_eq!(
            json!(sandbox.query(&input, TIMELINE)),
            json!([[110_000, 100_000, 50_000, 50_000, 310_000]])
        );
        assert_eq!(
            json!(sandbox.query(&input, operators)),
            json!([
                ["aten::linear", null, 0, 30_000, 1, 100_000, 0],
                ["aten::mm", "[[2,3],[3,4]]", 1, 30_000, 1, 100_000, 1]
            ])
        );
    }
    sandbox
        .ok("analyze gpu_timeline job")
        .prints("exposed_copy_ns");
    sandbox.ok("summary job -f csv -d out");
    let by_shape = sandbox
        .names_in("out")
        .into_iter()
        .find(|name| name.contains("by_shape"));
    let by_shape = sandbox.read(&format!("out/{}", by_shape.unwrap()));
    assert!(
        by_shape.contains("\"aten::mm [[2,3],[3,4]]\",2,60000"),
        "{by_shape}"
    );
}

#[test]
fn windows_and_outputs_work_on_traces() {
    let sandbox = with_two_ranks();
    assert_eq!(sandbox.kernels("job --end +250us"), 2);
    assert_eq!(sandbox.kernels("job --start-marker ProfilerStep#3"), 4);
    sandbox.ok("merge job --end +250us -d out");
    assert_sound(sandbox.path("out/merged.db"));
    sandbox.ok("convert job -f csv pftrace otf2 -d out");
    sandbox.ok("report job -d out");
    if cfg!(feature = "lake") {
        sandbox.ok("export job --to lake --run a");
        assert_eq!(sandbox.kernels("lake"), 4);
    }
}

#[test]
fn a_folder_gives_each_trace_once_and_passes_over_other_json() {
    let sandbox = Sandbox::new();
    sandbox.write("job/a/t.json", step_trace(2));
    sandbox.write("job/b/copy.JSON.GZ", gzipped(&step_trace(2)));
    sandbox.write("job/a/rank-3.20240101.json", trace("", &step_events()[..3]));
    sandbox.write("job/config.json", r#"{"layers": 12}"#);
    sandbox.write("job/0_et.json", r#"{"schema": "1.0.1", "nodes": []}"#);
    sandbox.write(
        "job/other.json",
        r#"{"traceEvents": [{"ph": "X", "cat": "viz", "ts": 1}]}"#,
    );
    let ran = sandbox
        .try_query("job", "SELECT rank FROM ranks ORDER BY 1")
        .exits(0);
    assert_eq!(ran.rows(), [[2], [3]]);
    ran.says("counts once")
        .says("config.json")
        .says("share one clock");
    sandbox.fails("info job/config.json", "no traceEvents");
    sandbox.fails("info job/other.json", "no PyTorch trace");

    sandbox.write(
        "job/later.json",
        step_trace(2).replace("\"ts\": ", "\"ts\": 7"),
    );
    sandbox
        .ok("info job")
        .says("several captures of the same rank");
}

#[test]
fn a_merged_trace_is_split_by_rank_and_refused_beside_its_sources() {
    let sandbox = Sandbox::new();
    let kernel = |rank: i64| {
        let kernel = span(
            "kernel",
            "k",
            7,
            "5",
            "1",
            &json!({"rank": rank, "device": rank}),
        );
        kernel.replace(
            "\"pid\": 41",
            &format!("\"pid\": {}", rank * 100_000_000 + 2),
        )
    };
    sandbox.write("job/merged.json", trace("", &[0, 2, 2].map(kernel)));
    let by_rank =
        "SELECT rank, count(*) FROM kernels JOIN ranks USING (guid) GROUP BY 1 ORDER BY 1";
    assert_eq!(sandbox.query("job", by_rank), [[0, 1], [2, 2]]);
    sandbox.write("job/source.json", step_trace(2));
    sandbox.fails("info job", "would count twice");
}

#[test]
fn the_invalid_json_of_released_profilers_is_read() {
    let sandbox = Sandbox::new();
    let names = [
        "say(\"a\", \"b\")\nline",
        r"C:\Users\x.py",
        "bell\u{7}",
        "<ff>",
    ];
    let mut events = names
        .map(|name| span("python_function", name, 1, "1", "1", &json!({})))
        .to_vec();
    events.push(
        span("kernel", "k", 7, "2", "1", &json!({"d": "?", "device": 3})).replace("\"?\"", ""),
    );
    events.insert(1, span("kernel", "lost", 7, "2 2", "1", &json!({})));
    events.insert(1, span("new_kind", "lost", 7, "2", "1", &json!({})));
    let log = "\n  \"INFO\": [\"ran \"a b\" twice\"],\n  \"baseTime";
    let text = trace("", &events).replace("\n  \"baseTime", log);
    let (before, after) = text.split_once("<ff>").unwrap();
    sandbox.write(
        "t.json",
        [before.as_bytes(), b"\xff", after.as_bytes()].concat(),
    );

    let ran = sandbox
        .try_query("t.json", "SELECT name FROM regions ORDER BY id")
        .exits(0);
    assert_eq!(
        ran.rows(),
        [[names[0]], [names[1]], [names[2]], ["\u{fffd}"]]
    );
    ran.says("1 whose JSON is invalid").says("new_kind");
    let kernels = sandbox.query("t.json", "SELECT start, agent_abs_index FROM kernels");
    assert_eq!(kernels, [[BASE_TIME + 2000, 3]]);
}

#[test]
fn bad_traces_are_named_and_can_be_skipped() {
    let sandbox = with_two_ranks();
    let whole = step_trace(2);
    let zipped = gzipped(&whole);
    let deep = format!(" \"x\": {}{},", "[".repeat(200), "]".repeat(200));
    let cases = [
        (whole.as_bytes()[..900].to_vec(), "byte offset 900"),
        (zipped[..zipped.len() / 2].to_vec(), "truncated"),
        (trace(&deep, &[]).into_bytes(), "limit of 128"),
        (whole.repeat(2).into_bytes(), "invalid JSON"),
        (
            trace(&format!(" \"x\": \"{}\",", "a".repeat(65 << 20)), &[]).into_bytes(),
            "limit of 64",
        ),
    ];
    for (bytes, cause) in cases {
        sandbox.write("job/bad.json", bytes);
        sandbox.fails("merge job -d out", cause).says("bad.json");
        assert!(sandbox.names_in("out").is_empty());
    }
    sandbox.write("job/bad.json", &whole[..900]);
    let ran = sandbox.try_query("job --skip-bad", "SELECT count(*) FROM kernels");
    assert_eq!(ran.exits(3).rows(), [[4]]);
    assert!(sandbox.names_in("tmp").is_empty());
}

/// The answer of a shell, and the most memory that it had held by then.
fn answer_and_peak_mib(sandbox: &Sandbox, file: &str, sql: &str) -> (String, u64) {
    let mut shell = sandbox.start(&format!("shell -q {file} --threads 2"));
    shell.send(&format!(".mode csv\n{sql};\n"));
    let [_header, answer] = [shell.line(), shell.line()];
    let status = std::fs::read_to_string(format!("/proc/{}/status", shell.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = peak.unwrap().trim_end_matches("kB").trim();
    (answer, kib.parse::<u64>().unwrap() / 1024)
}

#[test]
fn a_gzip_that_expands_hugely_takes_no_more_memory() {
    let long = json!({"note": "a".repeat(1 << 20)});
    let event = span("cpu_op", "op", 1, "1", "1", &long);
    let two_mib = gzipped(&format!("{event},{}", " ".repeat(1 << 20)));
    let whole = trace("", &["<more>".to_owned(), event]);
    let (head, tail) = whole.split_once("<more>,").unwrap();
    let sandbox = Sandbox::new();
    let [small, huge] = [8, 72].map(|copies| {
        // A gzip file may be several, one after another.
        let zipped = [gzipped(head), two_mib.repeat(copies), gzipped(tail)].concat();
        assert!(zipped.len() < 2 << 20);
        sandbox.write("t.json.gz", zipped);
        let count = "SELECT count(*) FROM regions";
        let (events, peak) = answer_and_peak_mib(&sandbox, "t.json.gz", count);
        assert_eq!(events, (copies + 1).to_string());
        peak
    });
    assert!(huge < small + 32, "{small} MiB, then {huge} MiB");
}

#[test]
fn unknown_keys_reach_no_output_and_clamped_times_set_no_span() {
    let sandbox = Sandbox::new();
    let keys = r#" "token": "hush-hush", "distributedInfo": {"rank": 0, "key": "hush-hush"},"#;
    let events = ["0", "4458676983543.183"].map(|ts| span("cpu_op", "op", 1, ts, "2", &json!({})));
    sandbox.write("t.json", trace(keys, &events));
    sandbox
        .ok("merge t.json -d out")
        .says("1 early event at time 0");
    let merged = std::fs::read(sandbox.path("out/merged.db")).unwrap();
    assert!(!String::from_utf8_lossy(&merged).contains("hush-hush"));
    let kept = sandbox.query("t.json --start 0%", "SELECT start FROM regions");
    assert_eq!(kept, [[BASE_TIME + 4_458_676_983_543_183]]);
}

#[test]
fn real_traces_give_their_known_figures() {
    let Some(folder) = shared("data/torch") else {
        return;
    };
    let folder = folder.display();
    #[rustfmt::skip]
    let figures: [(&str, [i64; 5]); 12] = [
        ("a100-rank-0-of-2", [2700, 960, 114, 162532340, 1716423322422880181]),
        ("alexnet-syncs", [79, 16, 3, 10692000, 1695835573023613000]),
        ("b200-71-groups", [768, 161, 0, 10862916, 1768554939866520196]),
        ("event-syncs", [3, 0, 3, 369000, 1712867402348700000]),
        ("layout-of-2020", [9484, 12, 352, 649603000, 1606911006433418000]),
        ("merged-by-tracelens", [84, 0, 0, 164892540, 1106964729645220]),
        ("mi250", [14, 2, 0, 110881, 1739836029603771648]),
        ("mi300-resnet-rank-0-of-8", [2995, 550, 108, 97255826, 1770932723222894405]),
        ("mi300-stacks-and-memory", [2360, 5, 10, 358908852, 1776384066306794554]),
        ("sglang-decode", [555, 3, 0, 9765437, 1779988464216285224]),
        ("triton", [12, 0, 0, 12549021, 1778681579046460717]),
        ("vllm-graphs", [425, 9, 0, 10674517, 1773709930861901761]),
    ];
    let sandbox = Sandbox::new();
    let single = |name: &str| format!("{folder}/single/{name}.json.gz");
    for (name, expected) in figures {
        let ran = sandbox.ok(&format!("merge {} -d out", single(name)));
        assert!(!ran.stderr.contains("left out"), "{}", ran.stderr);
        assert_sound(sandbox.path("out/merged.db"));
        assert_eq!(
            sandbox.select("out/merged.db", TOTALS),
            [expected],
            "{name}"
        );
    }
    let timelines = [
        ("vllm-graphs", [10_674_517, 0, 43_191, 25_473, 10_743_181]),
        (
            "sglang-decode",
            [9_759_749, 0, 13_177, 463_977_017, 473_749_943],
        ),
        ("triton", [12_549_021, 0, 0, 11, 12_549_032]),
    ];
    for (name, expected) in timelines {
        assert_eq!(sandbox.query(&single(name), TIMELINE), [expected], "{name}");
    }
    let megatron = format!("{folder}/megatron-8-ranks --ranks 0-1");
    let idle = sandbox.query(&megatron, "SELECT idle_ns, span_ns FROM gpu_timeline");
    assert_eq!(idle, [[222_514_000, 595_241_000], [7_383_000, 620_790_000]]);
}
