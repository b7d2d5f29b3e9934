//! Small PyTorch traces, laid out as Kineto does.

use super::{Json, json};

pub const BASE_TIME: i64 = 1_711_964_646_000_000_000;

/// `name` and `ts` go in as they are, so that a test can spell them in any way.
pub fn span(category: &str, name: &str, tid: i64, ts: &str, dur: &str, args: &Json) -> String {
    format!(
        "  {{\n    \"ph\": \"X\", \"cat\": \"{category}\", \"name\": \"{name}\", \"pid\": 41, \
         \"tid\": {tid},\n    \"ts\": {ts}, \"dur\": {dur},\n    \"args\": {args}\n  }}"
    )
}

/// `keys` go before the events, each with its comma.
pub fn trace(keys: &str, events: &[String]) -> String {
    format!(
        "{{\n  \"deviceProperties\": [{{\"id\": 0, \"name\": \"Test GPU\"}}],{keys}\n  \
         \"traceEvents\": [\n{}\n  ],\n  \"baseTimeNanoseconds\": {BASE_TIME}\n}}",
        events.join(",\n")
    )
}

/// One step, with times in microseconds:
///
/// ```text
/// host      linear 100-160 > mm 110-140 > launch 120-130; launch 170-172; copy call 180-182
/// stream 7  gemm 200-300; fill 500-510
/// stream 8  all-reduce 250-400; copy 380-450
/// ```
pub fn step_events() -> Vec<String> {
    let on = |stream: i64, correlation: i64, mut more: Json| {
        more["device"] = json!(0);
        more["stream"] = json!(stream);
        more["correlation"] = json!(correlation);
        more
    };
    let shapes = json!({"Input Dims": [[2, 3], [3, 4]], "Input type": ["float", "float"]});
    let sizes = json!({"grid": [4, 2, 1], "block": [64, 1, 1], "shared memory": 512});
    let labels = json!({"Collective name": "allreduce", "In msg nelems": 8, "dtype": "Float"});
    let none = json!({});
    vec![
        span("kernel", "gemm", 7, "200", "100", &on(7, 1, sizes)),
        span("user_annotation", "ProfilerStep#3", 41, "90", "500", &none),
        span("cpu_op", "aten::linear", 41, "100", "60", &none),
        span("cpu_op", "aten::mm", 41, "110", "30", &shapes),
        span(
            "python_function",
            "train.py(3): step",
            41,
            "95",
            "100",
            &none,
        ),
        span(
            "cuda_runtime",
            "cudaLaunchKernel",
            41,
            "120",
            "10",
            &json!({"correlation": 1}),
        ),
        span(
            "cuda_runtime",
            "cudaLaunchKernel",
            41,
            "170",
            "2",
            &json!({"correlation": 2}),
        ),
        span(
            "cuda_runtime",
            "hipMemcpy",
            41,
            "180",
            "2",
            &json!({"correlation": 3, "size": "64"}),
        ),
        span(
            "kernel",
            "ncclDevKernel_Generic",
            8,
            "250",
            "150",
            &on(8, 2, labels),
        ),
        span(
            "gpu_memcpy",
            "Memcpy DtoH (Device -> Pinned)",
            8,
            "380",
            "70",
            &on(8, 3, json!({})),
        ),
        span(
            "gpu_memset",
            "Memset (Device)",
            7,
            "500",
            "10",
            &on(7, 4, json!({})),
        ),
        span(
            "cuda_sync",
            "Stream Sync",
            7,
            "440",
            "140",
            &on(7, 5, json!({})),
        ),
        span(
            "gpu_user_annotation",
            "ProfilerStep#3",
            7,
            "200",
            "310",
            &none,
        ),
    ]
}

pub fn step_trace(rank: i64) -> String {
    let keys = format!(r#" "distributedInfo": {{"rank": {rank}, "world_size": 4}},"#);
    trace(&keys, &step_events())
}
