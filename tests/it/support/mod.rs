//! Runs the binary in a folder of its own, and reads what it prints.

mod captures;
mod database;
mod handmade;
mod hybrid;
mod oracle;
mod pages;
mod tools;
pub mod traces;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use captures::*;
pub use database::*;
pub use handmade::*;
pub use hybrid::*;
pub use oracle::*;
pub use pages::*;
pub use serde_json::{Value as Json, json};
pub use tools::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rankfold");
/// In the folder that `Sandbox::with_run` fills.
pub const RUN: &str = "job/captures";
pub const RANK_0: &str = "job/captures/node000/4100_results.db";
pub const RANK_1: &str = "job/captures/node000/4110_results.db";
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub type Rows = Vec<Vec<Json>>;

/// A working folder, in which commands are run.
pub struct Sandbox {
    folder: tempfile::TempDir,
    pub variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

/// Splits at spaces, but not within single quotes.
fn words(line: &str) -> Vec<String> {
    let parts = line.split('\'').enumerate();
    parts
        .flat_map(|(at, part)| {
            if at % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            }
        })
        .map(str::to_owned)
        .collect()
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    /// With a simulated run in `RUN`.
    pub fn with_run(ranks: usize, steps: usize) -> Self {
        let sandbox = Self::new();
        sandbox.simulate("job", &format!("--ranks {ranks} --steps {steps}"));
        sandbox
    }

    pub fn simulate(&self, folder: &str, options: &str) {
        self.ok(&format!("demo {folder} --only-simulate {options}"));
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn copy(&self, from: impl AsRef<Path>, to: &str) {
        self.write(to, fs::read(self.path(from)).unwrap());
    }

    /// Every file under a folder, with its contents.
    pub fn snapshot(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(folder);
        let mut found = BTreeMap::new();
        let mut pending = vec![root.clone()];
        while let Some(path) = pending.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                pending.extend(entries.map(|entry| entry.unwrap().path()));
            } else if let Ok(bytes) = fs::read(&path) {
                found.insert(path.strip_prefix(&root).unwrap().to_owned(), bytes);
            }
        }
        found
    }

    /// The entries of a folder, hidden ones too; none if it is missing.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// No test sees the credentials, token or output settings of whoever runs it.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let hidden = ["AWS_", "ROCPD_", "RANKFOLD_CLUSTER", "COLUMNS"];
        for (name, _) in std::env::vars() {
            if hidden.iter().any(|start| name.starts_with(start)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.path(""))
            .env("TMPDIR", self.path("tmp"))
            .envs(self.variables.clone());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(words(line));
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running(self.command(line).spawn().unwrap())
    }

    pub fn run(&self, line: &str) -> Ran {
        self.start(line).finish("")
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.run(line).exits(0)
    }

    #[track_caller]
    pub fn fails(&self, line: &str, message: &str) -> Ran {
        self.run(line).exits(1).says(message)
    }

    /// A shell script, in which `$0` is rankfold.
    pub fn script(&self, script: &str) -> Ran {
        finish(
            self.program("bash")
                .args(["-o", "pipefail", "-c", script, BINARY]),
        )
    }

    pub fn try_query(&self, inputs: &str, sql: &str) -> Ran {
        finish(
            self.command(&format!("query {inputs} --format json -o -"))
                .args(["--query", sql]),
        )
    }

    #[track_caller]
    pub fn query(&self, inputs: &str, sql: &str) -> Rows {
        self.try_query(inputs, sql).exits(0).rows()
    }

    #[track_caller]
    pub fn number(&self, inputs: &str, sql: &str) -> i64 {
        self.query(inputs, sql)[0][0].as_i64().unwrap()
    }

    #[track_caller]
    pub fn kernels(&self, inputs: &str) -> i64 {
        self.number(inputs, "SELECT count(*) FROM kernels")
    }

    /// Runs statements in one shell. A statement that fails gives `None`.
    pub fn query_all(
        &self,
        inputs: &str,
        statements: &[impl AsRef<str>],
    ) -> (Vec<Option<Table>>, String) {
        let script: String = statements
            .iter()
            .map(|sql| format!("{};\nSELECT 0 AS \"<end>\";\n", sql.as_ref()))
            .collect();
        let ran = self
            .start(&format!("shell -q {inputs}"))
            .finish(&format!(".mode json\n{script}"));
        let mut answers = Vec::new();
        let mut last = None;
        for table in tables(&ran.stdout) {
            if table.names == ["<end>"] {
                answers.push(last.take());
            } else {
                last = Some(table);
            }
        }
        assert_eq!(answers.len(), statements.len(), "{}", ran.stderr);
        (answers, ran.stderr)
    }
}

pub fn finish(command: &mut Command) -> Ran {
    Running(command.spawn().unwrap()).finish("")
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIME_LIMIT, "waited too long for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl Running {
    pub fn signal(&self, signal: i32) {
        let signal = rustix::process::Signal::from_named_raw(signal).unwrap();
        // The process may have ended already.
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal);
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        line.trim().to_owned()
    }

    pub fn send(&mut self, input: &str) {
        let stdin = self.0.stdin.as_mut().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self, input: &str) -> Ran {
        let input = input.to_owned();
        let stdin = self.0.stdin.take();
        let stdout = self.0.stdout.take().unwrap();
        let stderr = self.0.stderr.take().unwrap();
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        let readers = [
            std::thread::spawn(|| std::io::read_to_string(stdout)),
            std::thread::spawn(|| std::io::read_to_string(stderr)),
        ];
        wait_until("a command", || self.has_ended());
        let [stdout, stderr] = readers.map(|reader| reader.join().unwrap().unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        assert!(!stderr.contains("internal error"), "{stderr}");
        Ran {
            status: self.0.wait().unwrap().code(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "{}\n{:.2000}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn says(self, message: &str) -> Self {
        assert!(
            self.stderr.contains(message),
            "{message:?} is not in: {}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "{text:?} is not in: {:.4000}",
            self.stdout
        );
        self
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn rows(&self) -> Rows {
        tables(&self.stdout).pop().unwrap().rows
    }
}

/// A JSON result with its columns in order. Without rows it has no names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub names: Vec<String>,
    pub rows: Rows,
}

/// Each cell is on a line of its own. The whole text is parsed too, so that it is known to be JSON.
pub fn tables(text: &str) -> Vec<Table> {
    let text = text
        .replace(" 9e999", " 1e308")
        .replace(" -9e999", " -1e308");
    let count = serde_json::Deserializer::from_str(&text)
        .into_iter::<Json>()
        .map(Result::unwrap)
        .count();
    let mut tables: Vec<Table> = Vec::new();
    for line in text.lines() {
        if line.starts_with('[') {
            tables.push(Table::default());
        }
        let table = tables.last_mut().unwrap();
        if line == "  {" {
            table.rows.push(Vec::new());
        } else if line.starts_with("    ") {
            let cell: serde_json::Map<_, _> =
                serde_json::from_str(&format!("{{{}}}", line.trim_end_matches(','))).unwrap();
            let (name, value) = cell.into_iter().next().unwrap();
            if table.rows.len() == 1 {
                table.names.push(name);
            }
            table.rows.last_mut().unwrap().push(value);
        }
    }
    assert_eq!(tables.len(), count);
    tables
}

/// Reals may differ in their last digits, since sums are taken in another order.
pub fn same_rows(a: &Rows, b: &Rows, is_ordered: bool) -> bool {
    if !is_ordered {
        return same_rows(&sorted(a), &sorted(b), true);
    }
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_row(a, b))
}

fn sorted(rows: &Rows) -> Rows {
    let key = |cell: &Json| match real(cell) {
        // Adding zero turns -0.0 into 0.0.
        Some(real) => format!("{:.6e}", real + 0.0),
        None => cell.to_string(),
    };
    let mut rows = rows.clone();
    rows.sort_by_cached_key(|row| row.iter().map(key).collect::<Vec<_>>());
    rows
}

fn same_row(a: &[Json], b: &[Json]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_cell(a, b))
}

fn same_cell(a: &Json, b: &Json) -> bool {
    match (real(a), real(b)) {
        (Some(a), Some(b)) => (a - b).abs() <= 1e-9 * a.abs().max(b.abs()).max(1e-3),
        _ => a == b,
    }
}

/// `None` for an integer too, which never equals a real here.
pub fn real(cell: &Json) -> Option<f64> {
    cell.as_f64().filter(|_| cell.is_f64())
}

#[track_caller]
pub fn assert_rows(rows: Rows, expected: Json) {
    let expected: Rows = serde_json::from_value(expected).unwrap();
    assert!(
        same_rows(&rows, &expected, true),
        "{}\nis not\n{}",
        json!(rows),
        json!(expected)
    );
}
