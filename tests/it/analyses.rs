//! The analyses, on traces whose right answers are known.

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
            "UPDATE rocpd_kernel_dispatch@
             SET kernel_id = {symbol}, start = {start}, \"end\" = {end} WHERE id = {id};
             UPDATE rocpd_region@ SET start = {returned} - 1, \"end\" = {returned}
             WHERE event_id = (SELECT event_id - 1 FROM rocpd_kernel_dispatch@ WHERE id = {id});"
        );
    }
    sandbox.edit(RANK_0, &sql);
    sandbox
}

/// Some columns of an analysis, which both engines must give alike.
fn analysis(sandbox: &Sandbox, name: &str, inputs: &str, columns: &str) -> Rows {
    let line = format!("analyze {name} {inputs} -f json -o - --engine datafusion");
    let objects = sandbox.ok(&line).json();
    let cells = |object: &Json| {
        columns
            .split(", ")
            .map(|column| object[column].clone())
            .collect()
    };
    let rows: Rows = objects.as_array().unwrap().iter().map(cells).collect();
    let in_sqlite = sandbox.query(
        &format!("{inputs} --engine sqlite"),
        &format!("SELECT {columns} FROM {name}"),
    );
    assert!(same_rows(&rows, &in_sqlite, true));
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
    sandbox.edit(
        RANK_0,
        "DELETE FROM rocpd_memory_allocate@;
         UPDATE rocpd_memory_copy@ SET start = 0, \"end\" = 250, size = 1000;
         INSERT INTO rocpd_memory_allocate@
             (nid, pid, start, \"end\", type, level, agent_id, address, size)
         SELECT 7000, 4100, column1, * FROM (VALUES
             (1, 'ALLOC', 'REAL', 2, 16, 100),
             (2, 'ALLOC', 'REAL', 2, 32, 50),
             (3, 'FREE', 'REAL', NULL, 16, 0),
             (4, 'ALLOC', 'REAL', 2, 16, 120),
             (5, 'ALLOC', 'VIRTUAL', 2, 64, 9000),
             (6, 'ALLOC', 'REAL', 1, 80, 7000),
             (7, 'FREE', 'REAL', NULL, 99, 0),
             (8, 'FREE', 'REAL', NULL, 32, 0))",
    );
    assert_rows(
        analysis(
            &sandbox,
            "memory",
            RUN,
            "peak_bytes, allocations, allocated_bytes, copy_bytes, to_gpu_gb_per_s",
        ),
        json!([[9170, 4, 9270, 1000, 4.0]]),
    );
}

/// Seeds, each with the rank that is slow, or -1 for none.
const STRAGGLERS: [(u64, i64); 4] = [(1, 0), (2, 6), (3, -1), (4, -1)];

fn assert_only_slow_rank(sandbox: &Sandbox, input: &str, straggler: i64) {
    let rows = analysis(sandbox, "stragglers", input, "rank, slow");
    assert_eq!(rows.len(), 8, "{input}");
    let slow: Vec<i64> = rows
        .iter()
        .filter(|row| row[1] == 1)
        .map(|row| row[0].as_i64().unwrap())
        .collect();
    if straggler < 0 {
        assert!(slow.is_empty(), "{input}: {slow:?}");
    } else {
        assert_eq!(slow, [straggler], "{input}");
        assert_eq!(rows[0][0], straggler, "{input}");
    }
}

#[test]
fn only_the_slow_rank_is_called_slow() {
    let sandbox = Sandbox::new();
    for (seed, straggler) in STRAGGLERS {
        sandbox.simulate(
            "job",
            &format!("--steps 4 --seed {seed} --straggler {straggler}"),
        );
        assert_only_slow_rank(&sandbox, RUN, straggler);
    }
}

#[test]
fn only_the_slow_rank_of_the_reference_simulator_is_called_slow() {
    let sandbox = Sandbox::new();
    for (seed, straggler) in STRAGGLERS {
        let folder = format!("run{seed}");
        let options = format!("--seed {seed} --straggler {straggler}");
        if sandbox.make_run(&folder, &options).is_none() {
            return;
        }
        assert_only_slow_rank(&sandbox, &folder, straggler);
    }
}

#[test]
fn gpu_time_per_marker_equals_the_quadratic_join() {
    let sandbox = Sandbox::with_run(2, 3);
    let join = "SELECT m.guid, m.id, count(*), sum(k.duration) FROM markers m
        JOIN regions r ON r.guid = m.guid AND r.start BETWEEN m.start AND m.end
        JOIN kernels k ON k.guid = r.guid AND k.stack_id = r.stack_id
        WHERE m.duration > 0 GROUP BY 1, 2";
    let rows = sandbox.query(
        &format!("{RUN} --engine datafusion"),
        "SELECT guid, id, kernels, gpu_ns FROM marker_gpu_time",
    );
    assert_eq!(rows.len(), 6);
    assert!(same_rows(&rows, &sandbox.query(RUN, join), false));
}
