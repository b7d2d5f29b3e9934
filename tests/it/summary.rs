//! `summary` writes `rocpd`'s tables, with the totals that SQL gives.

use crate::support::*;

fn table(sandbox: &Sandbox, name: &str) -> Table {
    tables(&sandbox.read(&format!("out/out_{name}.json"))).remove(0)
}

fn names_written(sandbox: &Sandbox, options: &str) -> String {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    sandbox.ok(&format!("summary -i {RUN} -f json -d out {options}"));
    sandbox
        .names_in("out")
        .join(" ")
        .replace("out_", "")
        .replace("_summary", "")
        .replace(".json", "")
}

#[test]
fn totals_equal_those_of_sql_and_domains_are_not_sums_of_averages() {
    let sandbox = Sandbox::with_run(5, 2);
    assert_eq!(
        names_written(&sandbox, "--domain-summary --engine datafusion"),
        "domain files hip kernels markers memory_allocations memory_copies"
    );
    let expected = |name: &str, rows: &str| {
        let columns = "count(*), sum(duration), avg(duration),
            sum(duration) * 100.0 / sum(sum(duration)) OVER (),
            min(duration), max(duration), stddev(duration)";
        sandbox.query(
            &format!("{RUN} --engine sqlite"),
            &format!("SELECT {name}, {columns} FROM {rows} GROUP BY 1 ORDER BY 3 DESC"),
        )
    };
    let sources = [
        ("kernels", "name", "kernels"),
        ("hip", "name", "regions WHERE category LIKE 'HIP%'"),
        ("markers", "name", "markers"),
        ("memory_allocations", "type", "memory_allocations"),
        ("memory_copies", "name", "memory_copies"),
    ];
    for (summary, name, rows) in sources {
        let written = table(&sandbox, &format!("{summary}_summary"));
        assert!(
            same_rows(&written.rows, &expected(name, rows), false),
            "{summary}"
        );
    }
    let all = sources
        .map(|(summary, _, rows)| {
            format!("SELECT upper('{summary}') AS domain, duration FROM {rows}")
        })
        .join(" UNION ALL ");
    let domains = table(&sandbox, "domain_summary");
    assert!(same_rows(
        &domains.rows,
        &expected("domain", &format!("({all})")),
        true
    ));
    assert_eq!(
        domains.names,
        [
            "Name",
            "Calls",
            "DURATION (nsec)",
            "AVERAGE (nsec)",
            "PERCENT (INC)",
            "MIN (nsec)",
            "MAX (nsec)",
            "STD_DEV"
        ]
    );
}

#[test]
fn by_rank_keeps_processes_with_one_pid_apart() {
    let sandbox = Sandbox::with_run(8, 1);
    names_written(&sandbox, "--summary-by-rank");
    let copies = table(&sandbox, "memory_copies_summary_by_rank");
    assert_eq!(copies.rows.len(), 8);
    assert_eq!(copies.names[..4], ["Rank", "ProcessID", "Hostname", "Name"]);
    let row = &copies.rows[4];
    assert_rows(
        vec![row[..5].to_vec()],
        json!([["4", 4100, "node001", "MEMORY_COPY_HOST_TO_DEVICE", 1]]),
    );
    assert_rows(vec![row[7..8].to_vec()], json!([[100.0]]));
}

#[test]
fn categories_select_tables_in_either_spelling() {
    let sandbox = Sandbox::with_run(2, 1);
    sandbox.edit(
        RANK_1,
        "UPDATE rocpd_string@ SET string = 'rocm_hip_api' WHERE string = 'HIP_RUNTIME_API';
        UPDATE rocpd_string@ SET string = 'rocm_marker_api' WHERE string = 'MARKER_CORE_RANGE_API';
        UPDATE rocpd_memory_allocate@ SET level = 'SCRATCH'",
    );
    let cases = [
        ("HIP", "files hip rocm_hip"),
        ("markers", "files markers"),
        ("MARKER KERNEL", "files kernels markers"),
        ("scratch", "files scratch_memory"),
        (
            "NONE",
            "files kernels memory_allocations memory_copies scratch_memory",
        ),
    ];
    for (categories, expected) in cases {
        assert_eq!(
            names_written(&sandbox, &format!("--region-categories {categories}")),
            expected
        );
    }
    names_written(&sandbox, "");
    assert_eq!(
        table(&sandbox, "markers_summary").rows[0][..2],
        [json!("step"), json!(2)]
    );
}

#[test]
fn kernel_names_follow_the_flags_and_fit_the_terminal() {
    let mut sandbox = Sandbox::with_run(1, 1);
    sandbox
        .ok(&format!("summary {RUN} --truncate-kernels"))
        .prints("KERNELS_SUMMARY:")
        .prints(" gemm     12 ");
    sandbox
        .ok(&format!(
            "summary {RUN} --truncate-kernels --mangled-kernels"
        ))
        .prints("_Z4gemm1.kd");
    sandbox.variables.push(("COLUMNS".into(), "120".into()));
    let ran = sandbox.ok(&format!("summary {RUN}")).prints("…");
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 120));
}
