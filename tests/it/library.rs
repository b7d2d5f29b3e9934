//! The public API, used as another crate uses it.

use std::error::Error as _;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::ffi_stream::ArrowArrayStreamReader;
use rankfold::{
    Analysis, ArrowStream, Cancellation, CheckOptions, ConvertFormat, ConvertOptions, DemoOptions,
    Destination, DiffOptions, Error, ErrorKind, Inputs, MergeFormat, MergeOptions, Message,
    Options, OutputFormat, PackageMode, PackageOptions, Run, Session, SummaryOptions, Table, Value,
    Window,
};

use crate::support::*;

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n)";
const COUNT: &str = "SELECT count(*) FROM kernels";

fn open_run(sandbox: &Sandbox, options: &Options) -> Run {
    Run::open_paths([sandbox.path(RUN)], options).unwrap()
}

fn only_value(table: rankfold::Result<Table>) -> Value {
    table.unwrap().rows.remove(0).remove(0)
}

#[expect(unsafe_code, reason = "Arrow's C interface is a pointer")]
fn reader(mut stream: ArrowStream) -> ArrowArrayStreamReader {
    // SAFETY: the pointer is to a live stream, which the reader moves out.
    unsafe { ArrowArrayStreamReader::from_raw(stream.as_mut_ptr().cast()) }.unwrap()
}

fn batches(stream: rankfold::Result<ArrowStream>) -> Vec<RecordBatch> {
    reader(stream.unwrap()).map(Result::unwrap).collect()
}

#[test]
fn a_run_is_opened_windowed_merged_and_queried() {
    let sandbox = Sandbox::with_run(6, 3);
    let window = Window::new()
        .start_marker("step#2")
        .unwrap()
        .end("100%")
        .unwrap();
    let options = Options::new()
        .window(window)
        .ranks("3-5")
        .unwrap()
        .align("collectives")
        .unwrap()
        .threads(2);
    let run = Run::open(&Inputs::resolve([sandbox.path(RUN)]).unwrap(), &options).unwrap();
    assert_eq!(
        run.processes()
            .iter()
            .map(|process| process.rank)
            .collect::<Vec<_>>(),
        [3, 4, 5]
    );
    for (name, format) in [
        ("a.db", MergeFormat::Sqlite),
        ("b.db", MergeFormat::SqliteFlat),
        ("c.rpdb", MergeFormat::Parquet),
    ] {
        let merged = run.merge(sandbox.path(name), format).unwrap();
        let table = Run::open(&Inputs::resolve([merged.path]).unwrap(), &Options::new())
            .unwrap()
            .query("SELECT count(*) AS n FROM kernels")
            .unwrap();
        assert_eq!(
            (table.columns, table.rows),
            (vec!["n".to_owned()], vec![vec![Value::Integer(3 * 84)]])
        );
    }
    let values = run
        .query("SELECT NULL, 1, 1.5, 'é', x'0aff'")
        .unwrap()
        .rows
        .remove(0);
    assert_eq!(
        values[2..],
        [
            Value::Real(1.5),
            Value::Text("é".into()),
            Value::Blob(vec![10, 255])
        ]
    );
    assert_eq!(
        values.iter().map(Value::to_string).collect::<Vec<_>>(),
        ["", "1", "1.5", "é", "0aff"]
    );
    assert_eq!(
        run.query("SELECT nothing").unwrap_err().kind(),
        ErrorKind::Query
    );
}

#[test]
fn errors_have_a_kind_and_a_path_and_nothing_is_printed() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write("empty.db", "");
    let inputs = Inputs::resolve([RUN, "empty.db"].map(|name| sandbox.path(name))).unwrap();
    let error = Run::open(&inputs, &Options::new()).unwrap_err();
    assert_eq!(
        (error.kind(), error.path()),
        (ErrorKind::Input, Some(sandbox.path("empty.db").as_path()))
    );
    let run = Run::open(&inputs, &Options::new().skip_bad(true)).unwrap();
    assert_eq!((run.skipped().len(), run.warnings().len()), (1, 1));
    assert_eq!(
        Window::new().start("soon").unwrap_err().kind(),
        ErrorKind::Usage
    );
    fn is_shareable<T: Send + Sync>(_: &T) {}
    is_shareable(&(run, inputs, error));
}

#[test]
fn an_error_leads_to_its_cause() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.write("file", "");
    let run = open_run(&sandbox, &Options::new());
    let error = run
        .merge(sandbox.path("file/in/a.db"), MergeFormat::Sqlite)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Output);
    let cause: &std::io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(cause.kind(), std::io::ErrorKind::NotADirectory);
    assert!(error.clone().source().is_some());
    assert!(Window::new().start("soon").unwrap_err().source().is_none());
}

#[test]
fn the_types_cross_threads_and_panics() {
    fn is_plain<T: Clone + Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    fn is_shareable<T: Send + Sync>() {}
    fn is_sendable<T: Send>() {}
    is_plain::<Error>();
    is_plain::<Options>();
    is_shareable::<Session>();
    is_sendable::<ArrowStream>();
}

#[test]
fn a_session_keeps_its_views_and_outlives_its_run() {
    let sandbox = Sandbox::with_run(2, 1);
    let mut session = open_run(&sandbox, &Options::new()).session().unwrap();
    session
        .query("CREATE TEMP VIEW mine AS SELECT name FROM kernels")
        .unwrap();
    assert_eq!(
        only_value(session.query("SELECT count(*) FROM mine")),
        Value::Integer(84)
    );
    assert!(session.tables().unwrap().contains(&"mine".to_owned()));
    assert_eq!(session.columns("mine").unwrap()[0].name, "name");
    let csv = Destination::file(sandbox.path("n.csv"), OutputFormat::Csv);
    session
        .write("SELECT count(*) AS n FROM mine", &csv)
        .unwrap();
    assert_eq!(sandbox.read("n.csv"), "\"N\"\n84\n");
    let input = Destination::file(sandbox.path(RANK_0), OutputFormat::Csv);
    let refusal = session.write(COUNT, &input).unwrap_err();
    assert!(
        refusal.to_string().contains("is also an input"),
        "{refusal}"
    );
}

#[test]
fn arrow_batches_hold_the_rows_of_the_query() {
    let sandbox = Sandbox::with_run(4, 60);
    let sql = "SELECT start, name, duration / 2.0 AS half, guid AS name FROM kernels
        ORDER BY start, guid";
    for engine in [rankfold::Engine::Datafusion, rankfold::Engine::Sqlite] {
        let run = open_run(&sandbox, &Options::new().engine(engine));
        let batches = batches(run.query_arrow(sql));
        assert!(batches.len() > 1, "{engine:?}");
        assert_eq!(batches[0].schema().field(3).name(), "name:1");
        let mut rows = Vec::new();
        for batch in batches {
            rows.extend((0..batch.num_rows()).map(|row| {
                vec![
                    Value::Integer(batch.column(0).as_primitive::<Int64Type>().value(row)),
                    Value::Text(batch.column(1).as_string_view().value(row).to_owned()),
                    Value::Real(batch.column(2).as_primitive::<Float64Type>().value(row)),
                    Value::Text(batch.column(3).as_string_view().value(row).to_owned()),
                ]
            }));
        }
        assert_eq!(rows.len(), 4 * 60 * 42);
        assert!(rows == run.query(sql).unwrap().rows, "{engine:?}");
    }
}

#[test]
fn an_arrow_stream_has_a_schema_without_rows_and_warns_of_casts() {
    let sandbox = Sandbox::with_run(1, 1);
    let run = open_run(&sandbox, &Options::new());
    let empty = reader(
        run.query_arrow("SELECT start FROM kernels WHERE start < 0")
            .unwrap(),
    );
    assert_eq!(empty.schema().field(0).data_type(), &DataType::Int64);
    assert_eq!(empty.count(), 0);
    assert!(batches(run.query_arrow("CREATE TEMP VIEW v AS SELECT 1")).is_empty());
    assert_eq!(
        run.query_arrow("SELECT nothing").unwrap_err().kind(),
        ErrorKind::Query
    );
    let blob = batches(run.query_arrow("SELECT x'00ff'"));
    assert_eq!(blob[0].column(0).as_binary_view().value(0), [0, 255]);
    let mixed = batches(run.query_arrow("SELECT 1 AS x UNION ALL SELECT 'one'"));
    let texts = mixed
        .iter()
        .flat_map(|batch| batch.column(0).as_string_view());
    assert_eq!(texts.flatten().collect::<Vec<_>>(), ["1", "one"]);
    assert!(run.warnings()[0].contains("mixed values of x"));
}

#[test]
fn a_released_stream_stops_and_a_cancelled_one_ends_in_an_error() {
    let sandbox = Sandbox::with_run(2, 100);
    let cancellation = Cancellation::new();
    let run = open_run(&sandbox, &Options::new().cancellation(&cancellation));
    let mut session = run.session().unwrap();
    let huge = "SELECT a.start, b.start FROM kernels a, kernels b";
    let mut stream = reader(session.query_arrow(huge).unwrap());
    assert!(stream.next().unwrap().unwrap().num_rows() > 0);
    assert_eq!(session.query(COUNT).unwrap_err().kind(), ErrorKind::Usage);
    drop(stream);
    assert!(!cancellation.is_cancelled());
    assert_eq!(only_value(session.query(COUNT)), Value::Integer(8400));

    let stream = reader(session.query_arrow(huge).unwrap());
    cancellation.cancel();
    let error = stream.filter_map(Result::err).next().unwrap();
    assert!(error.to_string().contains("interrupted"), "{error}");
}

#[test]
fn cancelling_stops_one_run_and_a_reset_lets_it_go_on() {
    let sandbox = Sandbox::with_run(1, 1);
    let cancellation = Cancellation::new();
    let run = open_run(&sandbox, &Options::new().cancellation(&cancellation));
    let other = open_run(&sandbox, &Options::new());
    let mut session = run.session().unwrap();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| session.query(&format!("{ENDLESS} SELECT count(*) FROM n")));
        std::thread::sleep(std::time::Duration::from_millis(200));
        cancellation.cancel();
        assert_eq!(
            query.join().unwrap().unwrap_err().kind(),
            ErrorKind::Interrupted
        );
    });
    assert_eq!(only_value(other.query(COUNT)), Value::Integer(42));
    cancellation.reset();
    assert_eq!(only_value(session.query(COUNT)), Value::Integer(42));
}

#[test]
fn progress_rises_to_its_total_and_a_cancelled_merge_leaves_nothing() {
    let sandbox = Sandbox::with_run(4, 2);
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reports);
    let options = Options::new().on_progress(move |progress| seen.lock().unwrap().push(progress));
    let run = open_run(&sandbox, &options);
    run.merge(sandbox.path("whole.db"), MergeFormat::Sqlite)
        .unwrap();
    let reports = reports.lock().unwrap();
    let stages: Vec<_> = reports.split_inclusive(|report| report.is_over).collect();
    assert!(stages.len() >= 2);
    for stage in stages {
        let last = stage.last().unwrap();
        assert!(stage.is_sorted_by_key(|report| report.done));
        assert!(
            last.is_over && last.total > 0 && last.done == last.total,
            "{last:?}"
        );
    }

    for format in [MergeFormat::Sqlite, MergeFormat::Parquet] {
        let cancellation = Cancellation::new();
        let options = Options::new()
            .cancellation(&cancellation)
            .on_progress(move |progress| {
                if progress.stage != "opening" {
                    cancellation.cancel();
                }
            });
        let merged = open_run(&sandbox, &options).merge(sandbox.path("out/m.rpdb"), format);
        assert_eq!(merged.unwrap_err().kind(), ErrorKind::Interrupted);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_caller_needs_little_stack_and_may_be_in_a_runtime() {
    let sandbox = Sandbox::with_run(1, 1);
    let terms: Vec<String> = (0..100).map(|number| format!("{number} + 0")).collect();
    let sql = format!("{COUNT} WHERE id + 0 IN ({})", terms.join(", "));
    let work = || only_value(open_run(&sandbox, &Options::new()).query(&sql));
    let small = std::thread::Builder::new().stack_size(128 << 10);
    let count = std::thread::scope(|scope| small.spawn_scoped(scope, work).unwrap().join());
    assert_eq!(count.unwrap(), Value::Integer(42));

    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let count = runtime.block_on(async { open_run(&sandbox, &Options::new()).query(COUNT) });
    assert_eq!(only_value(count), Value::Integer(42));
}

#[test]
fn a_merge_warns_of_missing_ranks_and_can_check_first() {
    let sandbox = Sandbox::with_run(3, 1);
    std::fs::remove_file(sandbox.path(RANK_1)).unwrap();
    sandbox.edit(
        RANK_0,
        "UPDATE rocpd_kernel_dispatch@ SET end = start - 1 WHERE id = 1",
    );
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&warnings);
    let options = Options::new().on_message(move |message| {
        if let Message::Warning(text) = message {
            heard.lock().unwrap().push(text.to_owned());
        }
    });
    let report = rankfold::check([sandbox.path(RUN)], &CheckOptions::new(), &options).unwrap();
    assert_eq!(report.problems[0].file, sandbox.path(RANK_0));
    let run = open_run(&sandbox, &options);
    let target = sandbox.path("merged.db");
    let checked = MergeOptions::new(MergeFormat::Sqlite).check(true);
    assert_eq!(
        run.merge_with(&target, &checked).unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert!(!target.exists());
    assert_eq!(
        run.merge(&target, MergeFormat::Sqlite).unwrap().processes,
        2
    );
    let is_of_rank_1 = |text: &String| text.ends_with("missing from the inputs: 1");
    assert!(warnings.lock().unwrap().iter().any(is_of_rank_1));
    assert_eq!(run.info().unwrap().missing_ranks, [1]);
}

#[test]
fn simulated_runs_are_packaged_summarised_converted_and_compared() {
    let sandbox = Sandbox::new();
    let options = Options::new();
    let [sound, slow] = [("sound", None), ("slow", Some(2))].map(|(name, straggler)| {
        let job = DemoOptions::new(4, 5).unwrap().straggler(straggler);
        let demo = rankfold::simulate(sandbox.path(name), &job, &options).unwrap();
        let copy = PackageOptions::new(PackageMode::Copy).folder(sandbox.path(name).join("copy"));
        let packaged = rankfold::package([&demo.captures], &copy, &options).unwrap();
        assert_eq!(packaged.databases, 4);
        let redacting = rankfold::package([&demo.captures], &copy, &Options::new().redact(true));
        assert_eq!(redacting.unwrap_err().kind(), ErrorKind::Usage);
        Run::open_paths([packaged.index], &options).unwrap()
    });

    let summary = slow
        .summary(&SummaryOptions::new().categories(["KERNEL"]))
        .unwrap();
    assert_eq!(summary[1].0, "kernels_summary");
    assert_eq!(summary[1].1.rows.len(), 7);
    slow.write_tables(
        &summary,
        &Destination::file(sandbox.path("s/a"), OutputFormat::Json),
    )
    .unwrap();
    assert_eq!(
        sandbox.names_in("s"),
        ["a_files.json", "a_kernels_summary.json"]
    );

    let stragglers = slow.analyze(Analysis::Stragglers).unwrap();
    let rank = stragglers
        .columns
        .iter()
        .position(|name| name == "rank")
        .unwrap();
    assert_eq!(stragglers.rows[0][rank], Value::Integer(2));
    assert!(slow.report().unwrap().contains("flash_attention"));

    let csv = ConvertOptions::new([ConvertFormat::Csv]);
    let files = slow.convert(sandbox.path("c/a"), &csv).unwrap();
    assert!(files.contains(&sandbox.path("c/a_kernel_trace.csv")));
    assert_eq!(
        sandbox.read("c/a_kernel_trace.csv").lines().count(),
        1 + 4 * 5 * 42
    );

    let limit = DiffOptions::new().fail_above(5.0).unwrap();
    assert_eq!(sound.diff(&sound, &limit).unwrap().regressions, []);
    assert_eq!(
        sound.diff(&slow, &DiffOptions::new()).unwrap().regressions,
        []
    );
    let regressions = sound.diff(&slow, &limit).unwrap().regressions;
    assert!(
        regressions
            .iter()
            .any(|slower| slower.name.starts_with("gemm"))
    );
}

#[cfg(feature = "lake")]
#[test]
fn an_export_removes_secrets_unless_told_to_keep_them() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.edit(
        RANK_0,
        r#"UPDATE rocpd_info_process@ SET environment = '{"HF_TOKEN":"hunter2hunter2"}'"#,
    );
    let run = open_run(&sandbox, &Options::new());
    for (lake, keeps) in [("clean", false), ("kept", true)] {
        let lake = sandbox.path(lake);
        let mut export = rankfold::ExportOptions::new(lake.to_str().unwrap(), "monday").unwrap();
        if keeps {
            export = export.keep_secrets(true);
        }
        assert!(run.export(&export).unwrap().changed);
        assert!(!run.export(&export).unwrap().changed);
        let mut session = Session::open([&lake], &Options::new()).unwrap();
        assert_eq!(only_value(session.query(COUNT)), Value::Integer(42));
        let environment = only_value(session.query("SELECT environment FROM processes"));
        assert_eq!(
            environment.to_string().contains("hunter2"),
            keeps,
            "{environment}"
        );
        let windowed = Session::open([&lake], &Options::new().ranks("0").unwrap());
        assert_eq!(windowed.unwrap_err().kind(), ErrorKind::Usage);
    }
    let environment = only_value(run.query("SELECT environment FROM rocpd_info_process"));
    assert!(environment.to_string().contains("hunter2"));
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_is_served_used_and_stopped() {
    use rankfold::{Cluster, ExecutorOptions};

    let sandbox = Sandbox::with_run(2, 1);
    sandbox.write("token", "a shared secret");
    let at = |address: &str| Cluster::new(address).token_file(sandbox.path("token"));
    let stop = Cancellation::new();
    let serving = Options::new().threads(1).cancellation(&stop);
    let (sender, addresses) = std::sync::mpsc::channel();
    let announce = || {
        let sender = sender.clone();
        move |address| {
            sender.send(address).unwrap();
            Ok(())
        }
    };
    let next_address = || {
        addresses
            .recv_timeout(std::time::Duration::from_secs(60))
            .unwrap()
    };
    let listening = at("127.0.0.1:0");
    let options = serving.clone();
    let ready = announce();
    let scheduler = std::thread::spawn(move || listening.serve_scheduler(&options, ready));
    let cluster = at(&next_address());
    let member = cluster.clone();
    let ready = announce();
    let executor =
        std::thread::spawn(move || member.serve_executor(&ExecutorOptions::new(), &serving, ready));
    next_address();

    let run = open_run(&sandbox, &Options::new().cluster(cluster));
    assert_eq!(only_value(run.query(COUNT)), Value::Integer(84));
    run.merge(sandbox.path("m.rpdb"), MergeFormat::Parquet)
        .unwrap();
    assert_eq!(sandbox.kernels("m.rpdb"), 84);
    assert_eq!(run.warnings(), [""; 0]);
    stop.cancel();
    executor.join().unwrap().unwrap();
    scheduler.join().unwrap().unwrap();
}
