//! `export` to Delta and Parquet lakes, on disk and on a local S3 server, with kills and races.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::*;

const BY_RUN: &str = "
    SELECT run, count(*), count(DISTINCT rank), max(hostname), max(start)
    FROM kernels WHERE duration > 0 GROUP BY run ORDER BY run";
const OTHER: &str = "other/captures";

fn two_runs() -> Sandbox {
    let sandbox = Sandbox::with_run(5, 2);
    sandbox.simulate("other", "--ranks 2 --steps 1 --seed 2");
    sandbox
}

fn expected(sandbox: &Sandbox, runs: &[(&str, &str)]) -> Rows {
    let sql = |name: &str| {
        format!(
            "SELECT '{name}', count(*), count(DISTINCT rank), max(hostname), max(start)
             FROM kernels JOIN ranks USING (guid)"
        )
    };
    runs.iter()
        .flat_map(|(name, inputs)| sandbox.query(inputs, &sql(name)))
        .collect()
}

fn by_other_readers(sandbox: &Sandbox, lake: &str, format: &str) -> Rows {
    match format {
        "delta" => sandbox.table_reader(&[
            "delta",
            &format!("{lake}/kernels"),
            &BY_RUN.replace("kernels", "t"),
        ]),
        _ => sandbox.table_reader(&[
            "duckdb",
            &BY_RUN.replace("kernels", &format!("'{lake}/kernels/*/*.parquet'")),
        ]),
    }
}

#[test]
fn runs_are_added_once_refused_when_they_differ_and_replaced_on_request() {
    let sandbox = two_runs();
    sandbox.edit(
        RANK_0,
        "UPDATE rocpd_info_process@
         SET environment = json_set(environment, '$.HF_TOKEN', 'very-secret')",
    );
    sandbox.ok(&format!("merge {RUN} -d out -f parquet"));
    for format in ["delta", "parquet"] {
        let lake = format!("{format}-é#1");
        let second = "b/ü %2F=x";
        let export = |inputs: &str, name: &str| {
            format!("export {inputs} --to {lake} --run '{name}' --table-format {format}")
        };
        sandbox.ok(&(export(RUN, "a") + " --tag commit=3f=a"));
        sandbox.ok(&export(OTHER, second));
        let before = sandbox.snapshot(&lake);
        sandbox
            .ok(&export("out/merged.rpdb", "a"))
            .prints("nothing changed");
        sandbox.fails(&export(OTHER, "a"), "--replace");
        assert!(sandbox.snapshot(&lake) == before);
        assert_eq!(
            sandbox.query(&lake, BY_RUN),
            expected(&sandbox, &[("a", RUN), (second, OTHER)])
        );
        let facts = "SELECT tags ->> 'commit', ranks,
                (SELECT max(environment ->> 'HF_TOKEN') FROM processes),
                (SELECT count(*) FROM counters WHERE run = 'a')
            FROM runs WHERE run IN ('a', 'c')";
        assert_rows(
            sandbox.query(&lake, facts),
            json!([["3f=a", 5, "[redacted]", 420]]),
        );
        let slice = format!("{RUN} --ranks 3-4 --align collectives --end 50%");
        sandbox.ok(&(export(&slice, "a") + " --replace"));
        let rows = expected(&sandbox, &[("a", &slice), (second, OTHER)]);
        assert_eq!(sandbox.query(&lake, BY_RUN), rows);
        assert_eq!(sandbox.number(&lake, "SELECT count(*) FROM runs"), 2);
        if has_table_readers() {
            assert_eq!(by_other_readers(&sandbox, &lake, format), rows, "{format}");
        }
    }
    sandbox.fails(
        &format!("export {RUN} --to delta-é#1 --run c --table-format parquet"),
        "one --table-format",
    );
    for lake in ["100%41", "50%"] {
        for inputs in [OTHER, RUN] {
            sandbox.ok(&format!("export {inputs} --to {lake} --run c --replace"));
        }
        assert_eq!(sandbox.kernels(lake), 420);
    }
}

#[test]
fn tables_that_others_have_rewritten_still_take_runs_with_new_columns() {
    if !has_table_readers() {
        return;
    }
    let sandbox = two_runs();
    sandbox.ok(&format!("export {OTHER} --to lake --run a"));
    for table in ["kernels", "runs"] {
        sandbox.table_reader(&["maintain", &format!("lake/{table}")]);
    }
    sandbox
        .ok(&format!("export {OTHER} --to lake --run a"))
        .prints("nothing changed");
    sandbox.edit(
        RANK_0,
        "ALTER TABLE rocpd_kernel_dispatch@ ADD COLUMN graph_exec_id INTEGER DEFAULT 3",
    );
    sandbox.ok(&format!("export {RUN} --to lake --run b"));
    let sql = "SELECT run, count(graph_exec_id), count(*) FROM t GROUP BY run ORDER BY run";
    assert_rows(
        sandbox.table_reader(&["delta", "lake/kernels", sql]),
        json!([["a", 0, 84], ["b", 84, 420]]),
    );
    assert_rows(
        sandbox.query("lake", &sql.replace(" t ", " kernels ")),
        json!([["a", 0, 84], ["b", 84, 420]]),
    );
    assert!(
        sandbox
            .read("lake/regions/_delta_log/00000000000000000001.json")
            .contains(r#"\"minValues\":{"#)
    );
    sandbox.ok(&format!("export {RUN} --to lake --run a --replace"));
    assert_eq!(
        by_other_readers(&sandbox, "lake", "delta"),
        expected(&sandbox, &[("a", RUN), ("b", RUN)])
    );
}

#[test]
fn a_run_that_does_not_fit_the_tables_takes_nothing_away() {
    let sandbox = two_runs();
    sandbox.ok(&format!("export {OTHER} --to lake --run a"));
    sandbox
        .run("query lake --query 'SELECT 1' --end 50%")
        .exits(2)
        .says("use WHERE");
    sandbox.fails("summary lake", "name one of its runs with --run");
    if !has_table_readers() {
        return;
    }
    for (partition, reason) in [
        ("run", "has the column duration as TEXT"),
        ("duration", "partitioned by run"),
    ] {
        std::fs::remove_dir_all(sandbox.path("lake/regions")).unwrap();
        sandbox.table_reader(&[
            "create",
            "lake/regions",
            "SELECT 'z' AS run, 'long' AS duration",
            partition,
        ]);
        let before = sandbox.snapshot("lake");
        sandbox
            .fails(&format!("export {RUN} --to lake --run a --replace"), reason)
            .says("lake/regions");
        assert!(sandbox.snapshot("lake") == before);
    }
}

#[test]
fn a_killed_export_shows_nothing_and_is_finished_by_running_it_again() {
    let sandbox = two_runs();
    let mut random = fastrand::Rng::with_seed(7);
    let [whole, other] = [RUN, OTHER].map(|inputs| expected(&sandbox, &[("a", inputs)]));
    let tables = [
        "runs", "agents", "kernels", "markers", "counters", "regions",
    ];
    for (round, table) in tables.into_iter().enumerate() {
        let lake = format!("lake{round}");
        let format = if round % 2 == 0 { "delta" } else { "parquet" };
        let export =
            |inputs: &str| format!("export {inputs} --to {lake} --run a --table-format {format}");
        let has_earlier_run = round >= 2;
        if has_earlier_run {
            sandbox.ok(&(export(OTHER) + " --replace"));
        }
        let folder = format!("{lake}/{table}");
        let mut running = sandbox.start(&(export(RUN) + " --replace"));
        let before = sandbox.snapshot(&folder).len();
        wait_until("the export to reach a table", || {
            sandbox.snapshot(&folder).len() != before || running.has_ended()
        });
        std::thread::sleep(Duration::from_micros(random.u64(..3000)));
        drop(running);
        let seen = sandbox.try_query(&lake, BY_RUN);
        if seen.status == Some(0) {
            let allowed = [&Rows::new(), &whole, &other];
            assert!(allowed.contains(&&seen.rows()), "round {round}: {seen:?}");
        }
        let replace = if has_earlier_run { " --replace" } else { "" };
        sandbox.ok(&(export(RUN) + replace));
        assert_eq!(sandbox.query(&lake, BY_RUN), whole, "round {round}");
        for folder in ["_work", "_writers"] {
            assert_eq!(sandbox.names_in(&format!("{lake}/{folder}")), [""; 0]);
        }
    }
}

fn race(sandbox: &Sandbox, lake: &str, options: &str) {
    let exports = [
        (RUN, "same"),
        (RUN, "same"),
        (OTHER, "alone"),
        (RUN, "contested"),
        (OTHER, "contested"),
    ];
    let running = exports.map(|(inputs, name)| {
        sandbox.start(&format!(
            "export {inputs} --to {lake} --run {name} {options}"
        ))
    });
    let ran = running.map(|export| export.finish(""));
    let statuses: Vec<i32> = ran.iter().map(|ran| ran.status.unwrap()).collect();
    assert!(
        statuses == [0, 0, 0, 0, 1] || statuses == [0, 0, 0, 1, 0],
        "{ran:?}"
    );
    let winner = if statuses[3] == 0 { RUN } else { OTHER };
    assert_eq!(
        sandbox.query(lake, BY_RUN),
        expected(
            sandbox,
            &[("alone", OTHER), ("contested", winner), ("same", RUN)]
        )
    );
    assert_eq!(sandbox.number(lake, "SELECT count(*) FROM runs"), 3);
}

#[test]
fn exports_at_once_all_land_but_one_of_two_under_one_name() {
    let sandbox = two_runs();
    race(&sandbox, "delta", "");
    race(&sandbox, "plain", "--table-format parquet");
}

#[test]
fn without_credentials_s3_fails_at_once() {
    let mut sandbox = Sandbox::with_run(1, 1);
    // Should the refusal ever break, every request still goes to a port of this test's own.
    let trap = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", trap.local_addr().unwrap());
    sandbox.variables = ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"]
        .map(|name| (name.to_owned(), address.clone()))
        .into();
    for line in [
        format!("export {RUN} --to s3://lake --run a"),
        format!("merge {RUN} -f parquet -d s3://lake"),
        "info s3://lake/merged.rpdb".to_owned(),
    ] {
        sandbox.fails(&line, "AWS_ACCESS_KEY_ID");
    }
    trap.set_nonblocking(true).unwrap();
    assert!(trap.accept().is_err());
}

const SECRET: &str = "a-made-up-secret-key";

pub struct Minio {
    address: String,
    _server: Running,
}

impl Minio {
    /// With the bucket `lake`.
    pub fn start(sandbox: &mut Sandbox, address: Option<&str>) -> Self {
        let free = || {
            std::net::TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .to_string()
        };
        let address = address.map_or_else(free, str::to_owned);
        std::fs::create_dir_all(sandbox.path("minio/lake")).unwrap();
        let mut command = sandbox.program("minio");
        command
            .args(["server", "minio", "--quiet", "--address", &address])
            .env("HOME", sandbox.path("tmp"));
        command.envs([
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_ROOT_USER", "tester"),
            ("MINIO_ROOT_PASSWORD", SECRET),
        ]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let server = Running(command.spawn().unwrap());
        wait_until("MinIO", || std::net::TcpStream::connect(&address).is_ok());
        let endpoint = format!("http://{address}");
        let variables = [
            ("AWS_ENDPOINT_URL", endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", "tester"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", "us-east-1"),
        ];
        sandbox.variables = variables
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        Self {
            address,
            _server: server,
        }
    }
}

#[test]
fn lakes_and_packages_work_on_s3() {
    if !has_program("minio") {
        return;
    }
    let mut sandbox = two_runs();
    let _minio = Minio::start(&mut sandbox, None);
    race(&sandbox, "s3://lake/deep/delta", "");
    race(&sandbox, "s3://lake/plain", "--table-format parquet");
    if has_table_readers() {
        assert_eq!(
            by_other_readers(&sandbox, "s3://lake/deep/delta", "delta"),
            sandbox.query("s3://lake/deep/delta", BY_RUN)
        );
    }
    for inputs in [OTHER, RUN] {
        sandbox.ok(&format!("merge {inputs} -f parquet -d s3://lake/packages"));
    }
    sandbox.ok("merge s3://lake/packages/merged.rpdb -d back");
    assert!(cells(sandbox.path("back/merged.db")) == sandbox.cells_under(RUN));
    assert_eq!(
        sandbox.kernels("s3://lake/packages/merged.rpdb --end-marker step#1"),
        210
    );
    sandbox.variables[2].1 = "a-wrong-secret".into();
    let ran = sandbox.fails(
        &format!("export {RUN} --to s3://lake/x --run a"),
        "s3://lake/x",
    );
    assert!(!ran.stderr.contains("a-wrong-secret"));
}

#[test]
fn a_server_that_stops_mid_export_costs_a_retry_or_a_second_run() {
    if !has_program("minio") {
        return;
    }
    let mut sandbox = two_runs();
    let mut minio = Minio::start(&mut sandbox, None);
    for (lake, comes_back_in_time) in [("paused", true), ("stopped", false)] {
        let line = format!("export {RUN} --to s3://lake/{lake} --run a");
        let mut command = sandbox.command(&line);
        let attempts = if comes_back_in_time { "30" } else { "2" };
        let mut export = Running(command.env("AWS_MAX_ATTEMPTS", attempts).spawn().unwrap());
        wait_until("the export to be midway", || {
            sandbox.path(format!("minio/lake/{lake}/agents")).exists() || export.has_ended()
        });
        let address = minio.address.clone();
        let began = Instant::now();
        drop(minio);
        if comes_back_in_time {
            minio = Minio::start(&mut sandbox, Some(&address));
            export.finish("").exits(0);
        } else {
            let ran = export.finish("").exits(1);
            assert!(!ran.stderr.contains(SECRET));
            assert!(began.elapsed() < Duration::from_secs(60));
            minio = Minio::start(&mut sandbox, Some(&address));
            assert_eq!(
                sandbox.number(&format!("s3://lake/{lake}"), "SELECT count(*) FROM runs"),
                0
            );
            sandbox.ok(&line);
        }
        assert_eq!(
            sandbox.query(&format!("s3://lake/{lake}"), BY_RUN),
            expected(&sandbox, &[("a", RUN)])
        );
    }
}
