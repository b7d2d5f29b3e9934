//! A query reads only the processes and row groups that its conditions leave, and still gives
//! SQLite's answer.

use crate::support::*;

const PACKAGE: &str = "out/merged.rpdb";

/// Three ranks, of which only rank 1 has a kernel called `rare`, and one without a symbol.
fn run_with_a_rare_kernel() -> Sandbox {
    let sandbox = Sandbox::with_run(3, 4);
    sandbox.edit(
        RANK_1,
        "UPDATE rocpd_info_kernel_symbol@ SET display_name = 'rare' WHERE id = 2;
         DELETE FROM rocpd_info_kernel_symbol@ WHERE id = 3",
    );
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    sandbox
}

/// The number of pieces of tables that the plan reads, once the answer is known to be SQLite's.
fn pieces_read(sandbox: &Sandbox, input: &str, sql: &str) -> usize {
    let expected = sandbox.query(&format!("{input} --engine sqlite"), sql);
    for threads in [1, 2, 8] {
        let options = format!("{input} --engine datafusion --threads {threads}");
        assert_eq!(sandbox.query(&options, sql), expected, "{sql}");
    }
    let plan = sandbox.try_query(input, &format!("EXPLAIN {sql}")).stdout;
    let files = ["[rank ", ", rank "];
    files.iter().map(|file| plan.matches(file).count()).sum()
}

#[test]
fn a_condition_on_guid_rank_or_name_leaves_processes_unread() {
    let sandbox = run_with_a_rare_kernel();
    let guids = sandbox.query(RUN, "SELECT guid FROM ranks WHERE rank = 1");
    let by_guid = format!("WHERE guid = '{}'", guids[0][0].as_str().unwrap());
    for (condition, pieces) in [
        (by_guid.as_str(), 1),
        ("WHERE guid IN ('a', 'b')", 0),
        ("JOIN ranks USING (guid) WHERE rank = 1", 1),
        (
            "JOIN ranks USING (guid) WHERE rank > 0 AND hostname <> ''",
            2,
        ),
        ("JOIN ranks USING (guid) WHERE rank = 9", 0),
        (
            "WHERE guid IN (SELECT guid FROM ranks WHERE rank % 2 = 0)",
            2,
        ),
        ("WHERE guid = (SELECT guid FROM ranks WHERE rank = 2)", 1),
        ("WHERE guid = (SELECT guid FROM ranks WHERE rank > 0)", 2),
        ("WHERE name = 'rare'", 1),
        ("WHERE name LIKE 'RAR%' AND duration > 0", 1),
        ("WHERE name IN ('none', 'nothing')", 0),
        // Rows of any process may pass these.
        (
            "LEFT JOIN ranks ON ranks.guid = kernels.guid AND rank = 1",
            3,
        ),
        (
            "WHERE guid NOT IN (SELECT guid FROM ranks WHERE rank = 1)",
            3,
        ),
        (
            "WHERE guid = (SELECT guid FROM ranks WHERE rank = 2) OR id = 1",
            3,
        ),
        ("WHERE name IS NULL", 3),
        ("WHERE coalesce(name, 'rare') = 'rare'", 3),
        ("WHERE name = 'rare' OR id = 1", 3),
    ] {
        let sql = format!("SELECT count(*), sum(start % 1000) FROM kernels {condition}");
        for input in [RUN, PACKAGE] {
            assert_eq!(pieces_read(&sandbox, input, &sql), pieces, "{sql}");
        }
    }
}

#[test]
fn a_choice_of_ranks_does_not_reach_below_what_mixes_processes() {
    let sandbox = run_with_a_rare_kernel();
    for rows in [
        "SELECT guid, count(*) OVER () AS n FROM kernels",
        "SELECT min(guid) AS guid, count(*) AS n FROM kernels",
        "SELECT guid, id AS n FROM kernels ORDER BY start, guid LIMIT 5",
    ] {
        let sql = format!("SELECT sum(n) FROM ({rows}) JOIN ranks USING (guid) WHERE rank < 2");
        assert_eq!(pieces_read(&sandbox, RUN, &sql), 3, "{sql}");
    }
}

#[test]
fn a_condition_on_a_name_or_a_time_leaves_row_groups_unread() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "INSERT INTO rocpd_string@ (id, string) VALUES (9000, 'late');
         WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
         INSERT INTO rocpd_region@ (id, nid, pid, tid, start, \"end\", name_id)
         SELECT i, nid, pid, tid, start + i * 10000, start + i * 10000 + abs(random() % 9999999),
                iif(i > 199000, 9000, name_id)
         FROM n, (SELECT * FROM rocpd_region@ WHERE id = 1)",
    );
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    let count = "SELECT count(duration) FROM regions";
    let late = format!("{count} WHERE name = 'late'");
    assert!(pieces_read(&sandbox, PACKAGE, count) > 1);
    assert_eq!(pieces_read(&sandbox, PACKAGE, &late), 1);
    assert_eq!(sandbox.number(PACKAGE, &late), 1000);

    // Damage in the first row group goes unseen only if that is not read.
    let first_late = "SELECT min(start) FROM regions WHERE name = 'late'";
    let by_time = format!("{count} WHERE start >= {}", sandbox.number(RUN, first_late));
    let file = "out/merged.rpdb/rocpd_region/part-00000.parquet";
    let mut bytes = std::fs::read(sandbox.path(file)).unwrap();
    let among_first_ends = bytes.len() / 3;
    bytes[among_first_ends] ^= 1;
    sandbox.write(file, bytes);
    assert_eq!(sandbox.number(PACKAGE, &by_time), 1000);
    sandbox.try_query(PACKAGE, count).exits(1).says("checksum");

    sandbox.write("offsets.txt", "node000 -5000000000\n");
    let shifted = format!("{PACKAGE} --align offsets:offsets.txt");
    let moved = sandbox.number(RUN, first_late) - 5_000_000_000;
    assert_eq!(sandbox.number(&shifted, first_late), moved);
    assert_eq!(
        sandbox.number(&shifted, &format!("{count} WHERE start >= {moved}")),
        1000
    );
}
