use crate::support::*;

const COLLECTIVE: i64 = 7;

/// One process with only these kernels: the symbol, start, end, and when the launch returned.
fn trace(kernels: &[(i64, i64, i64, i64)]) -> Sandbox {
    let sandbox = Sandbox::with_run(1, 1);
    let mut sql = format!(
        "DELETE FROM rocpd_kernel_dispatch@ WHERE id > {};",
        kernels.len()
    );
    for ((symbol, start, end, returned), id) in kernels.iter().zip(1..) {
        sql += &format!(
            "UPDATE rocpd_kernel_dispatch@ SET kernel_id = {symbol}, start = {start}, \"end\" = {end} WHERE id = {id};
             UPDATE rocpd_region@ SET start = {returned} - 1, \"end\" = {returned} WHERE event_id = (SELECT event_id - 1 FROM rocpd_kernel_dispatch@ WHERE id = {id});"
        );
    }
    sandbox.edit(RANK_0, &sql);
    sandbox
}

fn analysis(sandbox: &Sandbox, name: &str, inputs: &str, columns: &str) -> Rows {
    let rows = sandbox
        .ok(&format!(
            "analyze {name} {inputs} -f json -o - --engine datafusion"
        ))
        .json();
    let rows: Rows = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| {
            columns
                .split(", ")
                .map(|column| row[column].clone())
                .collect()
        })
        .collect();
    assert!(same_rows(
        &rows,
        &sandbox.query(
            &format!("{inputs} --engine sqlite"),
            &format!("SELECT {columns} FROM {name}")
        ),
        true
    ));
    rows
}

#[test]
fn overlap_and_idle_come_from_unions_of_intervals() {
    // Compute covers 100-400 and 700-800; communication 300-500 and 900-1000.
    let sandbox = trace(&[
        (1, 100, 400, 50),
        (2, 150, 200, 60),
        (COLLECTIVE, 300, 500, 70),
        (1, 700, 800, 650),
        (COLLECTIVE, 900, 1000, 660),
    ]);
    let columns = "span_ns, compute_ns, communication_ns, both_ns, neither_ns";
    assert_rows(
        analysis(&sandbox, "overlap", RUN, columns),
        json!([[900, 300, 200, 100, 300]]),
    );
    assert_rows(
        analysis(
            &sandbox,
            "idle",
            RUN,
            "gaps, idle_ns, launch_bound_ns, other_ns, longest_gap_ns",
        ),
        json!([[2, 300, 200, 100, 200]]),
    );
}

#[test]
fn peak_memory_matches_frees_by_address() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(RANK_0, "DELETE FROM rocpd_memory_allocate@; UPDATE rocpd_memory_copy@ SET start = 0, \"end\" = 250, size = 1000;
        INSERT INTO rocpd_memory_allocate@ (nid, pid, start, \"end\", type, level, agent_id, address, size) SELECT 7000, 4100, column1, * FROM (VALUES
        (1, 'ALLOC', 'REAL', 2, 16, 100), (2, 'ALLOC', 'REAL', 2, 32, 50), (3, 'FREE', 'REAL', NULL, 16, 0), (4, 'ALLOC', 'REAL', 2, 16, 120),
        (5, 'ALLOC', 'VIRTUAL', 2, 64, 9000), (6, 'ALLOC', 'REAL', 1, 80, 7000), (7, 'FREE', 'REAL', NULL, 99, 0), (8, 'FREE', 'REAL', NULL, 32, 0))");
    assert_rows(
        analysis(
            &sandbox,
            "memory",
            RUN,
            "peak_bytes, allocations, allocated_bytes, copy_bytes, to_gpu_gb_per_s",
        ),
        json!([[170, 3, 270, 1000, 4.0]]),
    );
}

#[test]
fn only_the_slow_rank_is_called_slow() {
    let sandbox = Sandbox::new();
    for (seed, straggler) in [(1, 0), (2, 6), (3, -1), (4, -1)] {
        sandbox.simulate(
            "job",
            &format!("--steps 4 --seed {seed} --straggler {straggler}"),
        );
        let reference = sandbox
            .make_run(
                &format!("run{seed}"),
                &format!("--seed {seed} --straggler {straggler}"),
            )
            .map(|_| format!("run{seed}"));
        for input in reference.into_iter().chain([RUN.to_owned()]) {
            let rows = analysis(&sandbox, "stragglers", &input, "rank, slow");
            let slow: Vec<_> = rows
                .iter()
                .filter(|row| row[1] == 1)
                .map(|row| row[0].as_i64().unwrap())
                .collect();
            assert_eq!(
                (rows.len(), slow),
                (8, Vec::from_iter((straggler >= 0).then_some(straggler))),
                "{input}"
            );
            assert!(straggler < 0 || rows[0][0] == straggler);
        }
    }
}

#[test]
fn gpu_time_per_marker_equals_the_quadratic_join() {
    let sandbox = Sandbox::with_run(2, 3);
    let join = "SELECT m.guid, m.id, count(*), sum(k.duration) FROM markers m JOIN regions r ON r.guid = m.guid AND r.start BETWEEN m.start AND m.end
        JOIN kernels k ON k.guid = r.guid AND k.stack_id = r.stack_id WHERE m.duration > 0 GROUP BY 1, 2";
    let rows = sandbox.query(
        &format!("{RUN} --engine datafusion"),
        "SELECT guid, id, kernels, gpu_ns FROM marker_gpu_time",
    );
    assert!(rows.len() == 6 && same_rows(&rows, &sandbox.query(RUN, join), false));
}

#[test]
fn diff_finds_a_regression_and_fails_above_the_limit() {
    let sandbox = Sandbox::with_run(1, 2);
    sandbox.copy(RANK_0, "slower.db");
    sandbox.edit(
        "slower.db",
        "UPDATE rocpd_kernel_dispatch@ SET \"end\" = \"end\" + (\"end\" - start) / 10 WHERE kernel_id = 4",
    );
    let top = sandbox
        .ok(&format!(
            "diff {RUN} slower.db --fail-above 11% -f json -o -"
        ))
        .json()[0]
        .take();
    assert!(
        top["name"].as_str().unwrap().starts_with("flash")
            && top["status"] == "slower"
            && (top["change_percent"].as_f64().unwrap() - 10.0).abs() < 0.01
    );
    sandbox
        .fails(
            &format!("diff {RUN} slower.db --fail-above 5%"),
            "flash_attention",
        )
        .prints("hipLaunchKernel");
    sandbox.ok(&format!("diff slower.db {RUN} --fail-above 0%"));
    sandbox.ok(&format!(
        "diff {RUN} slower.db --fail-above 5% --ignore-below 1s"
    ));
    sandbox.edit(
        "slower.db",
        "UPDATE rocpd_info_kernel_symbol@ SET display_name = 'renamed' WHERE id = 2",
    );
    sandbox
        .fails(&format!("diff {RUN} slower.db --fail-above 15%"), "renamed")
        .prints("gone")
        .prints("new");
}

#[test]
fn the_report_is_offline_and_names_stay_text_in_a_browser() {
    let sandbox = Sandbox::with_run(8, 3);
    sandbox.edit(RANK_0, "UPDATE rocpd_info_kernel_symbol@ SET display_name = '<script>document.title = 1</script><img src=x>' WHERE id = 2");
    sandbox.write("job/captures/broken.db", "");
    sandbox
        .run(&format!(
            "report {RUN} -d out --align collectives --skip-bad"
        ))
        .exits(3);
    let page = sandbox.read("out/out_report.html");
    assert!(
        page.contains("Rank 5 on node001 is holding the job up")
            && page.contains("broken.db")
            && !page.contains("http")
    );
    if has_program("chromium") {
        let options = "--headless --disable-gpu --disable-quic --disable-sync --disable-background-networking --disable-component-update --no-first-run --user-data-dir=tmp/browser --dump-dom";
        let mut browser = sandbox.program("chromium");
        // Chromium does not start as root without this.
        browser.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
        let dom = finish(
            browser
                .args(options.split(' '))
                .arg("--host-resolver-rules=MAP * ~NOTFOUND")
                .arg(sandbox.path("out/out_report.html")),
        )
        .exits(0)
        .stdout;
        assert!(
            dom.contains("<title>GPU profile report</title>")
                && dom.contains("&lt;script&gt;")
                && !dom.contains("<img")
        );
        assert_eq!(
            (
                dom.matches("<section>").count(),
                dom.matches("<rect").count()
            ),
            (7, 8 * 120 + 21)
        );
    }
}
