use rankfold::{ErrorKind, Inputs, MergeFormat, Options, Run, Value, Window};

use crate::support::*;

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
