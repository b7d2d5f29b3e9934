//! An analysis claims only what the trace shows, whichever tool wrote it.

use crate::support::*;

#[test]
fn each_family_of_collectives_is_known_and_no_look_alike() {
    let collectives = [
        "ncclKernel_AllReduce_RING_LL_Sum_float",
        "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE",
        "ncclSymDevKernel_AllGather_LL",
        "ncclSymkDevKernel_ReduceScatter_LL",
        "rccl_main_kernel(ncclDevComm*)",
        "void rcclGenericKernel<1, false>",
        "mscclKernel_Sum_half",
        "void meta::comms::ddaAllToAllIpc<float, 8>",
        "ddaAllReduceTreeIpc",
        "void aiter::reduce_scatter_cross_device_store<half, 8>",
        "void vllm::cross_device_reduce_1stage<half, 2>",
        "void quickreduce::allreduce_prototype_twoshot<A>",
        "void c10d::twoShotAllReduceKernel<8u>(int)",
        "multimem_all_reduce_kernel",
        "void deep_ep::intranode::notify_dispatch<8>(int*)",
        "void dpsk::ep::internode::combine<false, 8>(int4*)",
        "void deep_ep::dispatch_impl<1>(int4*)",
        "_ZN7deep_ep9internode8dispatchILb0EEEvP4int4",
    ];
    let local = [
        "triton_poi_fused_all_reduce_0",
        "triton_red_fused_add_allreduce_3",
        "small_reduce",
        "smallReduceKernel",
        "void deep_ep::layout::get_dispatch_layout<256>(long*)",
        "_ZN7deep_ep6layout19get_dispatch_layoutILi256EEEvPl",
        "_combined_routing_compute",
        "moe::dispatch(int)",
        "all_gather_copy_in",
    ];
    let ranks = [(); 2].map(|()| {
        let mut capture = Capture::default();
        for (index, name) in (0..).zip(collectives.iter().chain(&local)) {
            let start = SECOND + index * MS;
            capture.kernel(name, start, start + US);
        }
        capture
    });
    let sandbox = Sandbox::with_captures(&ranks);
    let in_sql = "SELECT name FROM compute_stretches JOIN kernels USING (guid, start)
        GROUP BY name ORDER BY min(start)";
    sandbox.assert_query(in_sql, json!(local.map(|name| [name])));
    sandbox.assert_query(
        "SELECT DISTINCT collectives FROM stragglers",
        json!([[collectives.len()]]),
    );
}

#[test]
fn without_a_known_collective_stragglers_are_unknown() {
    let sandbox = Sandbox::with_captures(&job("gemm", &["swap"; 8], &[0, 0, 0], Some(1)));
    sandbox.assert_query("SELECT DISTINCT slow FROM stragglers", json!([[null]]));
    sandbox.assert_query(
        "SELECT DISTINCT communication_ns FROM overlap",
        json!([[0]]),
    );
    for command in ["analyze stragglers", "analyze overlap", "report"] {
        sandbox
            .ok(&format!("{command} {RUN}"))
            .says("0 kernels of ranks 0-2 match");
    }
    sandbox
        .ok(&format!("report {RUN} -o -"))
        .prints("Stragglers cannot be told");
    let named = format!("{RUN} --collective-pattern swap");
    assert_eq!(
        sandbox.number(&named, "SELECT rank FROM stragglers WHERE slow"),
        1
    );
}

#[test]
fn one_rank_alone_is_not_called_sound() {
    let sandbox = Sandbox::with_run(1, 2);
    sandbox.assert_query("SELECT slow FROM stragglers", json!([[null]]));
    sandbox
        .ok(&format!("analyze stragglers {RUN}"))
        .says("only one GPU ran collectives");
}

#[test]
fn without_traced_calls_nothing_is_said_about_launches() {
    for repeats_kernels_as_regions in [false, true] {
        let mut capture = Capture::default();
        capture.marker("phase", SECOND - US, SECOND + MS);
        for (stack_id, start) in [(1, SECOND), (2, SECOND + 30 * US)] {
            capture.untraced_kernel("gemm", start, start + 10 * US);
            if repeats_kernels_as_regions {
                let event = capture.event("rocm_kernel_dispatch", stack_id);
                capture.region(event, "gemm", start, start + 10 * US);
            }
        }
        let sandbox = Sandbox::with_captures(&[capture]);
        sandbox.assert_query(
            "SELECT idle_ns, launch_bound_ns, other_ns FROM idle",
            json!([[20 * US, null, null]]),
        );
        sandbox.assert_query(
            "SELECT kernels, gpu_ns FROM marker_gpu_time",
            json!([[null, null]]),
        );
        sandbox
            .ok(&format!("analyze idle {RUN}"))
            .says("--hip-trace");
        let page = sandbox.ok(&format!("report {RUN} -o -")).stdout;
        assert!(!page.contains("is launch-bound") && page.contains("were not traced"));
    }
}

#[track_caller]
fn assert_peaks(operations: &[(&str, &str, i64, i64, i64)], expected: Json) -> Sandbox {
    let mut capture = Capture::default();
    for &(kind, level, agent, place, size) in operations {
        capture.memory(kind, level, agent, place, size);
    }
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.assert_query("SELECT peak_bytes FROM memory", expected.clone());
    if crate::convert::has_perfetto() {
        sandbox.ok(&format!("convert {RUN} -f pftrace -d out"));
        let peaks =
            "SELECT CAST(max(value) AS INT) FROM counter GROUP BY track_id ORDER BY min(ts)";
        let mut answers =
            crate::convert::ask_perfetto(&sandbox, "out/out_results.pftrace", &[peaks]);
        assert_rows(answers.remove(0), expected);
    }
    sandbox
}

#[test]
fn virtual_handles_are_real_memory() {
    let operations = [
        ("ALLOC", "REAL", GPU, 64, 1),
        ("ALLOC", "VIRTUAL", GPU, 64, 100),
        ("FREE", "VIRTUAL", GPU, 64, 0),
        ("ALLOC", "VIRTUAL", GPU, 128, 50),
    ];
    assert_peaks(&operations, json!([[101]]));
}

#[test]
fn scratch_memory_belongs_to_a_queue_of_a_gpu() {
    let operations = [
        ("ALLOC", "SCRATCH", GPU, 1, 30),
        ("ALLOC", "SCRATCH", GPU, 2, 50),
        ("ALLOC", "SCRATCH", OTHER_GPU, 1, 100),
        ("FREE", "SCRATCH", GPU, 1, 0),
        ("FREE", "SCRATCH", GPU, 2, 0),
        ("FREE", "SCRATCH", OTHER_GPU, 1, 0),
        ("ALLOC", "SCRATCH", GPU, 1, 60),
    ];
    assert_peaks(&operations, json!([[80], [100]]));
}

#[test]
fn an_address_that_is_handed_out_again_was_freed() {
    let sandbox = assert_peaks(&[("ALLOC", "REAL", GPU, 64, 100); 5], json!([[100]]));
    sandbox
        .ok(&format!("analyze memory {RUN}"))
        .says("4 allocations whose free is missing");
}

#[test]
fn a_copy_whose_ends_name_one_agent_goes_by_its_name() {
    let mut capture = Capture::default();
    capture.copy("MEMORY_COPY_HOST_TO_DEVICE", GPU, 400);
    capture.copy("MEMORY_COPY_DEVICE_TO_HOST", CPU, 200);
    capture.copy("MEMORY_COPY_HOST_TO_HOST", CPU, 9000);
    let sandbox = Sandbox::with_captures(&[capture]);
    let sql = "SELECT gpu, peak_bytes, copies, to_gpu_gb_per_s, to_host_gb_per_s FROM memory";
    sandbox.assert_query(sql, json!([[1, null, 2, 4.0, 2.0]]));
    sandbox
        .ok(&format!("analyze memory {RUN}"))
        .says("peak memory is unknown");
}

#[test]
fn kernels_get_short_names_where_none_are_stored() {
    let mut capture = Capture::default();
    for name in [
        "void scale<Tile<2>>(float*) [clone .kd]",
        "void lib::scale<int>(int)",
        "other()",
    ] {
        capture.kernel(name, SECOND, SECOND + US);
    }
    capture.add(
        "UPDATE rocpd_info_kernel_symbol@
         SET extdata = json_object('truncated_kernel_name', 'as::stored') WHERE id = 3",
    );
    let sandbox = Sandbox::with_captures(&[capture]);
    sandbox.ok(&format!("summary {RUN} --truncate-kernels -f csv -d out"));
    let table = sandbox.read("out/out_kernels_summary.csv").replace('"', "");
    assert!(
        table.contains("\nscale,2,") && table.contains("\nas::stored,1,"),
        "{table}"
    );
}

#[test]
fn an_offsets_table_is_read_by_its_header() {
    let sandbox = Sandbox::with_run(5, 1);
    sandbox.write(
        "offsets.csv",
        "offset_ns,rack,host\n0,3,node000\n-70,4,node001\n",
    );
    let inputs = format!("{RUN} --align offsets:offsets.csv");
    let offsets = sandbox.query(&inputs, "SELECT offset_ns FROM clocks ORDER BY hostname");
    assert_rows(offsets, json!([[0], [-70]]));
}
