//! Spark, polars, DuckDB and pyarrow on every table of both forms of lake, and on a package.
//!
//! It is one test, since Spark takes long to start.

use crate::lake::Minio;
use crate::support::traces::step_trace;
use crate::support::*;

#[test]
fn everyones_reader_reads_every_table() {
    if !has_modules("duckdb, pyarrow, deltalake, polars, pyspark")
        || !has_program("java")
        || !has_program("minio")
    {
        return;
    }
    // Its ranks have two versions of the schema.
    let mut sandbox = Sandbox::with_simulated_mixed_run(3);
    let _minio = Minio::start(&mut sandbox, None);
    sandbox.simulate("plain", "--ranks 2 --steps 1");
    sandbox.write("traces/0.json", step_trace(0));
    let fixtures = project().join("tests/fixtures/v1");
    let copy = format!(
        "cp -r '{0}/delta' . && cp -r '{0}/hive' parquet",
        fixtures.display()
    );
    sandbox.script(&copy).exits(0);

    let lakes = ["delta", "parquet", "s3://lake/delta", "s3://lake/parquet"];
    for lake in lakes {
        let format = lake.rsplit('/').next().unwrap();
        // The later version brings columns, and the run after it lacks them.
        for (inputs, name) in [
            ("plain/captures", "größe"),
            ("traces", "gone"),
            ("mixed", "b/ü %2F=x+y"),
            ("traces", "z.1"),
        ] {
            sandbox.ok(&format!(
                "export {inputs} --to {lake} --table-format {format} --run '{name}'"
            ));
        }
        sandbox.ok(&format!("lake remove {lake} --run gone"));
        // Spark cannot read the reals that the first release wrote.
        if lake == format {
            let captures = fixtures.join("flat.db");
            let captures = captures.display();
            sandbox.ok(&format!(
                "export '{captures}' --to {lake} --run v1 --replace"
            ));
        }
        if format == "delta" {
            sandbox.ok(&format!("lake vacuum {lake}"));
        }
    }
    sandbox.ok("merge mixed -f parquet -d out");
    let package = "out/merged.rpdb";

    let on_loopback = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("SPARK_LOCAL_IP", "127.0.0.1"),
    ];
    sandbox
        .variables
        .extend(on_loopback.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let found = sandbox.reader("everyone.py", &[&lakes[..], &[package]].concat());
    for input in lakes.into_iter().chain([package]) {
        let tables = found[input].as_object().unwrap();
        assert!(tables.len() >= 16, "{input}");
        let run = if input == package { "''" } else { "run" };
        let count = |table| format!("SELECT '{table}', {run}, count(*) FROM {table} GROUP BY 2");
        let sql = Vec::from_iter(tables.keys().map(count)).join(" UNION ALL ");
        let mut theirs = Rows::new();
        for (table, runs) in tables {
            let runs = runs.as_object().unwrap().iter();
            theirs.extend(runs.map(|(run, rows)| vec![json!(table), json!(run), rows.clone()]));
        }
        assert!(
            same_rows(&sandbox.query(input, &sql), &theirs, false),
            "{input}: {theirs:?}"
        );
    }
}
