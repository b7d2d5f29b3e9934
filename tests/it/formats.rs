//! What earlier releases wrote must keep opening. `tests/fixtures` has a small output of each
//! format version.

use crate::support::*;

const FACTS: &str = "
    SELECT count(*), sum(duration), max(start), count(DISTINCT guid), count(DISTINCT name)
    FROM kernels";

#[test]
fn version_1_opens_whole() {
    let sandbox = Sandbox::new();
    let fixtures = project().join("tests/fixtures/v1");
    let fixture = |name: &str| format!("'{}'", fixtures.join(name).display());
    let per_process = fixtures.join("per-process.rpdb/per-process.db");
    let expected = select(&open(&per_process), FACTS);
    assert_eq!(expected[0][3], 2);
    for name in ["per-process.rpdb", "flat.db", "parquet.rpdb"] {
        sandbox.ok(&format!("check {}", fixture(name)));
        sandbox.ok(&format!("merge {} -d out", fixture(name)));
        assert!(
            cells(sandbox.path("out/merged.db")) == cells(&per_process),
            "{name}"
        );
        assert_rows(
            sandbox.query(
                &fixture(name),
                "SELECT rank, method FROM ranks JOIN clocks USING (hostname) ORDER BY 1",
            ),
            json!([[3, "collectives"], [4, "collectives"]]),
        );
    }
    sandbox
        .ok(&format!("check {}", fixture("gathered.rpdb")))
        .prints("1 process");
    // The digests that tell a slice from its origin, and one run from another, have not changed.
    sandbox.fails(
        &format!(
            "info {} {}",
            fixture("gathered.rpdb"),
            fixture("parquet.rpdb")
        ),
        "count twice",
    );
    for lake in ["delta", "hive"]
        .into_iter()
        .filter(|_| cfg!(feature = "lake"))
    {
        assert_eq!(sandbox.query(&fixture(lake), FACTS), expected);
        sandbox
            .script(&format!("cp -r {} .", fixture(lake)))
            .exits(0);
        sandbox
            .ok(&format!(
                "export {} --to {lake} --run v1",
                fixture("flat.db")
            ))
            .prints("nothing changed");
    }
}

#[test]
fn a_later_version_is_refused() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.ok(&format!("merge {RUN} -d out"));
    sandbox.edit(
        "out/merged.db",
        "UPDATE rankfold_manifest SET value = '2' WHERE key = 'format_version'",
    );
    sandbox.fails("info out/merged.db", "format_version 2");
}
