//! Runs the sqllogictest files of `tests/sql`, whose README gives the rules for a case.
//!
//! Each way of running takes all its cases in one shell. The sqllogictest runner then replays those
//! answers, and holds them against the rows in the files.

use std::collections::HashMap;
use std::future::ready;
use std::io;
use std::path::PathBuf;

use sqllogictest::{
    Condition, DB, DBOutput, DefaultColumnType as ColumnType, MakeConnection, QueryExpect, Record,
    Runner, SortMode, default_normalizer, default_validator,
};

use crate::support::*;

/// Set, it has the expected rows rewritten from SQLite's answers before they are checked.
const REGENERATE: &str = "RANKFOLD_REGENERATE";

/// A result with more cells stands in its file as a hash.
const MOST_CELLS_SHOWN: usize = 100;

/// The ways in which a `datafusion` case is run. None of them can fall back to SQLite.
const FORCED: [&str; 4] = [
    "--engine datafusion --threads 1",
    "--engine datafusion --threads 2",
    "--engine datafusion --threads 8",
    "--engine unfolded",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Engine {
    DataFusion,
    Sqlite,
}

impl Engine {
    const ALL: [Self; 2] = [Self::DataFusion, Self::Sqlite];

    fn label(self) -> &'static str {
        match self {
            Self::DataFusion => "datafusion",
            Self::Sqlite => "sqlite",
        }
    }

    /// The options under which this engine's cases must be answered.
    fn ways(self) -> &'static [&'static str] {
        match self {
            Self::DataFusion => &FORCED,
            Self::Sqlite => &["--engine auto"],
        }
    }
}

#[derive(Debug)]
struct Case {
    record: Record<ColumnType>,
    place: String,
    sql: String,
    engine: Engine,
    is_ordered: bool,
}

impl Case {
    /// `None` for a record that runs nothing. Whatever could skip a case is an error.
    fn of(record: Record<ColumnType>) -> Result<Option<Self>, String> {
        let Record::Query {
            loc,
            conditions,
            sql,
            expected,
            ..
        } = &record
        else {
            return match record {
                Record::Comment(_) | Record::Newline | Record::Condition(_) => Ok(None),
                other => Err(format!("only queries are run, not {other:?}")),
            };
        };
        let is_stated = |engine: &Engine| match &conditions[..] {
            [Condition::OnlyIf { label }] => label == engine.label(),
            _ => false,
        };
        let Some(engine) = Engine::ALL.into_iter().find(is_stated) else {
            let choices = "`onlyif datafusion` or `onlyif sqlite`";
            return Err(format!("{loc}: state the engine, as {choices}"));
        };
        // Any other statement goes to SQLite even when DataFusion is forced.
        let first_word = sql.split_whitespace().next().unwrap_or_default();
        if !["SELECT", "WITH"].contains(&first_word.to_uppercase().as_str()) {
            return Err(format!("{loc}: a case begins with SELECT or WITH"));
        }
        let is_ordered = matches!(
            expected,
            QueryExpect::Results {
                sort_mode: None | Some(SortMode::NoSort),
                ..
            }
        );
        Ok(Some(Self {
            place: loc.to_string(),
            sql: sql.clone(),
            engine,
            is_ordered,
            record,
        }))
    }

    fn fault(&self, options: &str, what: &str) -> String {
        format!("{} on {options}\n{}\n{what}", self.place, self.sql)
    }
}

fn files() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(project().join("tests/sql")).unwrap();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "slt"));
    files.sort();
    files
}

fn cases_in(name: &str, script: &str) -> Result<Vec<Case>, String> {
    let records = sqllogictest::parse_with_name(script, name).map_err(|error| error.to_string())?;
    records
        .into_iter()
        .filter_map(|record| Case::of(record).transpose())
        .collect()
}

fn all_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for file in files() {
        let name = file.strip_prefix(project()).unwrap().to_str().unwrap();
        let script = std::fs::read_to_string(&file).unwrap();
        cases.extend(cases_in(name, &script).unwrap_or_else(|error| panic!("{error}")));
    }
    cases
}

fn statements<'c>(cases: impl IntoIterator<Item = &'c Case>) -> Vec<&'c str> {
    cases.into_iter().map(|case| case.sql.as_str()).collect()
}

/// Answers that were given earlier, as a database for the sqllogictest runner.
#[derive(Clone)]
struct Replay {
    answers: HashMap<String, Answer>,
    /// A short name for each guid, which also outlasts a change of the simulator's guids.
    aliases: HashMap<String, String>,
}

impl Replay {
    fn new(sandbox: &Sandbox, statements: &[&str], answers: &[Answer]) -> Self {
        let ranks = sandbox.select(WHOLE_RUN.oracle, "SELECT guid, rank FROM ranks");
        let alias = |row: &Vec<Json>| {
            (
                row[0].as_str().unwrap().to_owned(),
                format!("guid{}", row[1]),
            )
        };
        let statements = statements.iter().map(|sql| sql.to_string());
        Self {
            answers: statements.zip(answers.iter().cloned()).collect(),
            aliases: ranks.iter().map(alias).collect(),
        }
    }

    fn runner(self) -> Runner<Self, impl MakeConnection<Conn = Self>> {
        let mut runner = Runner::new(move || ready(Ok(self.clone())));
        runner.with_hash_threshold(MOST_CELLS_SHOWN);
        runner.with_column_validator(types_agree);
        for engine in Engine::ALL {
            runner.add_label(engine.label());
        }
        runner
    }

    fn show(&self, cell: &Json) -> String {
        if let Some(real) = real(cell) {
            // Nine digits, since the order of a sum changes the last ones.
            let rounded: f64 = format!("{real:.8e}").parse().unwrap();
            return format!("{:?}", rounded + 0.0);
        }
        match cell {
            Json::Null => "NULL".to_owned(),
            Json::String(text) if text.is_empty() => "(empty)".to_owned(),
            Json::String(text) => self.aliases.get(text).unwrap_or(text).clone(),
            integer => integer.to_string(),
        }
    }
}

impl DB for Replay {
    type Error = io::Error;
    type ColumnType = ColumnType;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<ColumnType>> {
        let rows = self.answers[sql].clone().map_err(io::Error::other)?.rows;
        let width = rows.first().map_or(0, Vec::len);
        let show = |row: &Vec<Json>| row.iter().map(|cell| self.show(cell)).collect();
        Ok(DBOutput::Rows {
            types: (0..width).map(|column| type_of(&rows, column)).collect(),
            rows: rows.iter().map(show).collect(),
        })
    }
}

/// `Any` if the column has values of several types, or only nulls.
fn type_of(rows: &Rows, column: usize) -> ColumnType {
    let mut types = rows.iter().filter_map(|row| match &row[column] {
        Json::Null => None,
        Json::String(_) => Some(ColumnType::Text),
        number if number.is_f64() => Some(ColumnType::FloatingPoint),
        _ => Some(ColumnType::Integer),
    });
    match types.next() {
        Some(first) if types.all(|other| other == first) => first,
        _ => ColumnType::Any,
    }
}

/// A result without rows has no types.
fn types_agree(actual: &Vec<ColumnType>, expected: &Vec<ColumnType>) -> bool {
    actual.is_empty() || actual == expected
}

/// The rows come from SQLite, so that no fault of rankfold's can become the expectation.
fn regenerate(sandbox: &Sandbox) {
    let cases = all_cases();
    let statements = statements(&cases);
    let answers = sandbox.oracle_answers(WHOLE_RUN.oracle, &statements);
    let mut runner = Replay::new(sandbox, &statements, &answers).runner();
    for file in files() {
        let update = runner.update_test_file(
            file,
            " ",
            default_validator,
            default_normalizer,
            types_agree,
        );
        futures::executor::block_on(update).unwrap();
    }
}

/// The cases of one engine, with what they gave under some options.
struct Trial<'c> {
    options: String,
    cases: Vec<&'c Case>,
    answers: Vec<Answer>,
}

impl<'c> Trial<'c> {
    fn run(sandbox: &Sandbox, options: String, cases: &'c [Case], engine: Engine) -> Self {
        let cases: Vec<&Case> = cases.iter().filter(|case| case.engine == engine).collect();
        assert!(!cases.is_empty(), "there is no {engine:?} case");
        let answers = sandbox.answers(&options, &statements(cases.iter().copied()));
        Self {
            options,
            cases,
            answers,
        }
    }

    fn against_sqlite(&self, sandbox: &Sandbox, oracle: &str) -> Vec<String> {
        let expected = sandbox.oracle_answers(oracle, &statements(self.cases.iter().copied()));
        let mut faults = Vec::new();
        for ((case, ours), sqlites) in self.cases.iter().zip(&self.answers).zip(&expected) {
            if let Some(difference) = difference(ours, sqlites, case.is_ordered) {
                faults.push(case.fault(&self.options, &difference));
            }
        }
        faults
    }

    fn against_files(&self, sandbox: &Sandbox) -> Vec<String> {
        let statements = statements(self.cases.iter().copied());
        let mut runner = Replay::new(sandbox, &statements, &self.answers).runner();
        let errors = self
            .cases
            .iter()
            .filter_map(|case| runner.run(case.record.clone()).err());
        errors
            .map(|error| format!("on {}: {}", self.options, error.display(false)))
            .collect()
    }

    /// The cases that a forced DataFusion did not leave to SQLite. One that must fail may do so
    /// before an engine is chosen.
    fn unrefused(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (case, answer) in self.cases.iter().zip(&self.answers) {
            let must_fail = matches!(
                case.record,
                Record::Query {
                    expected: QueryExpect::Error(_),
                    ..
                }
            );
            let what = match answer {
                Ok(_) => "DataFusion runs this now: make it `onlyif datafusion`",
                Err(_) if must_fail || refusal(answer).is_some() => continue,
                Err(error) => error,
            };
            faults.push(case.fault(&self.options, what));
        }
        faults
    }
}

#[test]
fn each_case_gives_its_rows_in_its_engine() {
    let sandbox = Sandbox::with_sql_run();
    if std::env::var_os(REGENERATE).is_some() {
        regenerate(&sandbox);
    }
    let cases = all_cases();
    let mut faults = Vec::new();
    for Subject { input, oracle } in [WHOLE_RUN, SINGLE_INPUT] {
        for engine in Engine::ALL {
            for way in engine.ways() {
                let trial = Trial::run(&sandbox, format!("{input} {way}"), &cases, engine);
                faults.extend(trial.against_sqlite(&sandbox, oracle));
                // The files hold the rows of the whole run.
                if input == WHOLE_RUN.input {
                    faults.extend(trial.against_files(&sandbox));
                }
            }
        }
    }
    let forced = format!("{} --engine datafusion", WHOLE_RUN.input);
    faults.extend(Trial::run(&sandbox, forced, &cases, Engine::Sqlite).unrefused());
    assert_no_faults(&faults);
}

#[test]
fn a_case_that_could_escape_its_engine_is_an_error() {
    let query = "query I\nSELECT 1\n----\n1\n";
    let stated = cases_in("a.slt", &format!("onlyif sqlite\n{query}")).unwrap();
    assert_eq!(stated[0].engine, Engine::Sqlite);
    for (before, reason) in [
        ("", "state the engine"),
        ("onlyif duckdb\n", "state the engine"),
        ("skipif sqlite\n", "state the engine"),
        ("onlyif sqlite\nonlyif datafusion\n", "state the engine"),
        ("halt\n", "only queries"),
        ("statement ok\nSELECT 1\n\n", "only queries"),
        (
            "onlyif datafusion\nquery I\nVALUES (1)\n----\n1\n\n",
            "SELECT or WITH",
        ),
    ] {
        let error = cases_in("a.slt", &format!("{before}{query}")).unwrap_err();
        assert!(error.contains(reason), "{before}: {error}");
    }
}
