//! What a test may need beyond Rust. Without it the test says that it skips; in CI, a missing
//! reader is a failure.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Json, Rows, Sandbox, finish};

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Not `eprintln!`, which the harness hides for tests that pass.
pub fn skip(lacking: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr()
        .write_all(format!("SKIPPED in {test}: it needs {lacking}\n").as_bytes())
        .unwrap();
}

/// A file of the reference material beside the checkout.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = project().join("../shared").join(name).canonicalize().ok();
    if path.is_none() {
        skip(&format!("../shared/{name}"));
    }
    path
}

fn works(what: &str, command: &mut Command) -> bool {
    let works = command.output().is_ok_and(|output| output.status.success());
    assert!(works || std::env::var_os("CI").is_none(), "CI lacks {what}");
    if !works {
        skip(what);
    }
    works
}

pub fn has_program(name: &str) -> bool {
    works(name, Command::new(name).arg("--version"))
}

pub fn has_modules(modules: &str) -> bool {
    works(
        &format!("the Python packages {modules}"),
        Command::new("python3").args(["-c", &format!("import {modules}")]),
    )
}

pub fn has_table_readers() -> bool {
    has_modules("duckdb, pyarrow, deltalake")
}

impl Sandbox {
    /// Runs a script of `tests/readers`.
    #[track_caller]
    pub fn reader(&self, script: &str, arguments: &[&str]) -> Json {
        finish(
            self.program("python3")
                .arg(project().join("tests/readers").join(script))
                .args(arguments),
        )
        .exits(0)
        .json()
    }

    #[track_caller]
    pub fn table_reader(&self, arguments: &[&str]) -> Rows {
        serde_json::from_value(self.reader("tables.py", arguments)).unwrap()
    }

    /// A run from the reference simulator, whose files have the tables and views of a real capture.
    pub fn make_run(&self, folder: &str, options: &str) -> Option<Json> {
        let script = shared("tools/make_run.py").filter(|_| has_program("python3"))?;
        finish(
            self.program("python3")
                .arg("-B")
                .arg(script)
                .arg(folder)
                .args(options.split_whitespace()),
        )
        .exits(0);
        serde_json::from_str(&self.read(&format!("{folder}/truth.json"))).ok()
    }

    /// The real capture and a simulated run with counters and two schema versions, in `mixed`.
    /// `with_simulated_mixed_run` is its twin.
    pub fn with_mixed_run(ranks: usize) -> Option<Self> {
        let sandbox = Self::new();
        sandbox.make_run(
            "mixed",
            &format!("--ranks {ranks} --steps 2 --counters --newer-every 3"),
        )?;
        sandbox.copy(shared("data/llama-cpp.db")?, "mixed/real/llama-cpp.db");
        Some(sandbox)
    }
}

/// How often a seeded test repeats: `quick` times, unless `RANKFOLD_FUZZ_ROUNDS` asks for more.
pub fn rounds(quick: usize) -> usize {
    std::env::var("RANKFOLD_FUZZ_ROUNDS").map_or(quick, |rounds| rounds.parse().unwrap())
}
