//! Corners of SQL in which DataFusion or the bundled SQLite, left alone, gives a wrong answer.

use crate::support::*;

const ENGINES: [&str; 2] = ["auto", "sqlite"];

/// Holds the statements against SQLite's own answers on a merge of the input.
#[track_caller]
fn assert_sqlites_answers(sandbox: &Sandbox, options: &str, statements: &[impl AsRef<str>]) {
    sandbox.ok(&format!("merge {RANK_0} -d out"));
    let expected = sandbox.oracle_answers("out/merged.db", statements);
    let answers = sandbox.answers(&format!("{RANK_0} {options}"), statements);
    let mut faults = Vec::new();
    for ((sql, ours), sqlites) in statements.iter().zip(&answers).zip(&expected) {
        assert!(sqlites.is_ok(), "{}", sql.as_ref());
        if let Some(fault) = difference(ours, sqlites, false) {
            faults.push(format!("{options}: {}\n{fault}", sql.as_ref()));
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn a_constant_condition_applies_to_the_row_of_an_aggregate() {
    let mut statements = Vec::new();
    for condition in ["1 = 2", "NULL", "1", "(SELECT 0)"] {
        statements.extend([
            format!("SELECT count(*) FROM kernels HAVING {condition}"),
            format!("SELECT count(*) FROM kernels WHERE id > 3 HAVING max(id) > 0 AND {condition}"),
            format!("SELECT * FROM (SELECT max(id) FROM kernels) WHERE {condition}"),
            format!("SELECT n FROM (SELECT count(*) n, {condition} AS c FROM kernels) WHERE c"),
            format!(
                "SELECT * FROM (SELECT count(*) FROM kernels UNION ALL SELECT 1) WHERE {condition}"
            ),
            format!(
                "SELECT n FROM (SELECT 1) LEFT JOIN (SELECT sum(id) n FROM kernels) ON {condition}"
            ),
            format!("SELECT count(*) FROM kernels GROUP BY 'all' HAVING {condition}"),
        ]);
    }
    let sandbox = Sandbox::with_run(1, 1);
    assert_sqlites_answers(&sandbox, "--engine datafusion", &statements);
}

#[test]
fn comparisons_of_one_column_with_constants_all_count() {
    let statements = [
        "id = 5 AND 5 = id",
        "id >= 5 AND 5 < id",
        "5 >= id AND 5 > id",
        "id < 5 AND 5 >= id",
        "id > NULL AND id > 5",
        "id > 5 AND id > NULL",
        "id < 9 AND NULL > id",
    ]
    .map(|condition| format!("SELECT id FROM kernels WHERE {condition}"));
    let sandbox = Sandbox::with_run(1, 1);
    assert_sqlites_answers(&sandbox, "--engine datafusion", &statements);
}

#[test]
fn a_percentile_is_interpolated_exactly() {
    let sandbox = Sandbox::with_run(1, 1);
    let values = "(SELECT 0 x UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT NULL
        UNION ALL SELECT 1000000000)";
    let is_right = |call: &str| format!("SELECT abs({call} - 850000000.3) < 1e-5 FROM {values}");
    let plain = is_right("percentile_cont(x, 0.95)");
    for engine in ["datafusion", "sqlite"] {
        let options = format!("{RUN} --engine {engine}");
        assert_eq!(sandbox.number(&options, &plain), 1);
        assert_eq!(
            sandbox.number(&options, &format!("{plain} GROUP BY x < 0 ORDER BY 1 DESC")),
            1
        );
        let of_nothing = "SELECT percentile_cont(id, 0.95) FROM kernels WHERE id < 0";
        assert_rows(sandbox.query(&options, of_nothing), json!([[null]]));
    }
    assert_eq!(
        sandbox.number(RUN, &is_right("percentile_cont(x, 0.95) OVER ()")),
        1
    );
}

#[test]
fn infinities_of_both_signs_sum_to_null() {
    let values = "(SELECT iif(id % 2, 1e999, -1e999) x, id FROM kernels)";
    let statements = [
        format!("SELECT sum(x) IS NULL, total(x) IS NULL, avg(x) IS NULL FROM {values}"),
        format!("SELECT id, sum(x) OVER (ORDER BY id) IS NULL FROM {values}"),
        format!("SELECT id % 3 FROM {values} GROUP BY 1 HAVING sum(x) > 0"),
    ];
    let sandbox = Sandbox::with_run(1, 1);
    assert_sqlites_answers(&sandbox, "--engine datafusion", &statements);
    let spread = format!("SELECT stddev(x) IS NULL, median(x) IS NULL FROM {values}");
    for engine in ENGINES {
        let rows = sandbox.query(&format!("{RUN} --engine {engine}"), &spread);
        assert_rows(rows, json!([[1, 1]]));
    }
}

#[test]
fn a_power_heeds_the_sign_of_zero() {
    let sandbox = Sandbox::with_run(1, 1);
    for (base, is_negative) in [
        ("-0.0", 1),
        ("0.0", 0),
        ("id * 0.0 * -1", 1),
        ("ceil(-0.5)", 1),
        ("(SELECT -0.0)", 1),
    ] {
        let sql = format!("SELECT pow({base}, -1) < 0 FROM kernels");
        assert_eq!(sandbox.number(RUN, &sql), is_negative, "{base}");
    }
}

/// The bundled SQLite cannot be the oracle here, so the right values are written as subqueries.
#[test]
fn a_filter_counts_every_row_of_a_frame_that_lies_ahead() {
    let sandbox = Sandbox::with_run(1, 1);
    let mut statements = Vec::new();
    for (start, end, last) in [("1", "3", 3), ("2", "2", 2), ("(1 + 1)", "UNBOUNDED", 99)] {
        for aggregate in ["count(*)", "sum(id)", "group_concat(id)", "median(id)"] {
            let call = format!("{aggregate} FILTER (WHERE id % 3 = 0)");
            statements.push(format!(
                "SELECT count(*) FROM (
                   SELECT id AS own, {call} OVER w AS found FROM kernels WINDOW w AS
                     (ORDER BY id ROWS BETWEEN {start} FOLLOWING AND {end} FOLLOWING))
                 WHERE found IS
                   (SELECT {call} FROM kernels WHERE id BETWEEN own + {start} AND own + {last})"
            ));
        }
    }
    for answer in sandbox.answers(RUN, &statements) {
        assert_rows(answer.unwrap().rows, json!([[42]]));
    }
    let call = "count(*) FILTER (WHERE id = 2) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING)";
    let script = [
        format!("CREATE VIEW v AS SELECT {call} FROM kernels"),
        "SELECT * FROM v".to_owned(),
    ];
    for engine in ["datafusion", "sqlite"] {
        let table = sandbox
            .answers(&format!("{RUN} --engine {engine}"), &script)
            .remove(1)
            .unwrap();
        assert_eq!(table.names, [call]);
        assert_eq!(table.rows[0][0], 1);
    }
}

#[test]
fn text_counts_as_a_number_beside_a_column_of_numeric_affinity() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        "ALTER TABLE rocpd_info_node@ ADD day DATE;
         ALTER TABLE rocpd_info_node@ ADD year TEXT;
         UPDATE rocpd_info_node@ SET day = '2024-05-01', year = '2025'",
    );
    let mut statements = [
        "day < '2025'",
        "' 2025.0 ' > day",
        "day < year",
        "day < year || ''",
        "day BETWEEN '2024' AND '2025'",
        "+day < '2025'",
        "max(day, '2025') = '2025'",
        "(SELECT day FROM rocpd_info_node) < '2025'",
    ]
    .map(|condition| format!("SELECT count(*) FROM rocpd_info_node WHERE {condition}"))
    .to_vec();
    statements.extend([
        "SELECT d < '2025' FROM (SELECT day d FROM rocpd_info_node GROUP BY 1)".to_owned(),
        "SELECT count(*) FROM rocpd_info_node a JOIN rocpd_info_node b ON a.day < b.year"
            .to_owned(),
    ]);
    for engine in ENGINES {
        assert_sqlites_answers(&sandbox, &format!("--engine {engine}"), &statements);
    }
    let dates = ["SELECT day < '2025-01-01' FROM rocpd_info_node"];
    assert_sqlites_answers(&sandbox, "--engine datafusion", &dates);
}
