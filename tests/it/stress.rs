//! Kills and races over `merge`, `package -c`, `export` and `lake`, none of which may lose
//! anything.
//!
//! CI runs a quick share. `RANKFOLD_STRESS_ROUNDS` asks for more kills and races,
//! `RANKFOLD_STRESS_LAKE_KILLS` for more kills in a lake that keeps its history,
//! `RANKFOLD_STRESS_SEED` for other ones, and `RANKFOLD_BINARY` for another build.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::*;

/// Two jobs with equal file names and different data, with their ranks.
const JOBS: [(&str, i64); 2] = [("small", 2), ("large", 3)];
const KERNELS_PER_RANK: i64 = 42;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    not(feature = "lake"),
    expect(dead_code, reason = "there is no export")
)]
enum Writer {
    MergeToSqlite,
    MergeToParquet,
    Package,
    ExportToDelta,
    ExportToParquet,
}

const WRITERS: &[Writer] = &[
    Writer::MergeToSqlite,
    Writer::MergeToParquet,
    Writer::Package,
    #[cfg(feature = "lake")]
    Writer::ExportToDelta,
    #[cfg(feature = "lake")]
    Writer::ExportToParquet,
];

impl Writer {
    /// A merge to Parquet and `package` have the same output, so that they can collide.
    fn command(self, job: usize) -> String {
        let inputs = format!("in/{}", JOBS[job].0);
        let export = format!("export {inputs} --to out/lake --run a --replace --table-format");
        match self {
            Self::MergeToSqlite => format!("merge {inputs} -d out -o it"),
            Self::MergeToParquet => format!("merge {inputs} -d out -o it -f parquet"),
            Self::Package => format!("package {inputs} -c -d out/it"),
            Self::ExportToDelta => format!("{export} delta"),
            Self::ExportToParquet => format!("{export} parquet"),
        }
    }

    fn output(self) -> &'static str {
        match self {
            Self::MergeToSqlite => "out/it.db",
            Self::MergeToParquet | Self::Package => "out/it.rpdb",
            Self::ExportToDelta | Self::ExportToParquet => "out/lake",
        }
    }

    fn is_export(self) -> bool {
        self.output() == "out/lake"
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Bench {
    sandbox: Sandbox,
    binary: PathBuf,
    captures: BTreeMap<PathBuf, Vec<u8>>,
    random: Rng,
    rounds: usize,
}

impl Bench {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let mut captures = BTreeMap::new();
        for (seed, (job, ranks)) in JOBS.into_iter().enumerate() {
            sandbox.simulate(job, &format!("--ranks {ranks} --steps 1 --seed {seed}"));
            for (file, bytes) in sandbox.snapshot(&format!("{job}/captures")) {
                captures.insert(PathBuf::from(job).join(file), bytes);
            }
        }
        let binary = std::env::var_os("RANKFOLD_BINARY").unwrap_or(BINARY.into());
        Self {
            sandbox,
            binary: fs::canonicalize(binary).unwrap(),
            captures,
            random: Rng::with_seed(setting("RANKFOLD_STRESS_SEED", 1)),
            rounds: setting("RANKFOLD_STRESS_ROUNDS", 10) as usize,
        }
    }

    /// Fresh inputs and no output.
    fn reset(&self) {
        for folder in ["in", "out"] {
            let _ = fs::remove_dir_all(self.sandbox.path(folder));
        }
        for (file, bytes) in &self.captures {
            self.sandbox.write(&format!("in/{}", file.display()), bytes);
        }
    }

    fn start(&self, line: &str) -> Running {
        let mut command = self.sandbox.program(&self.binary);
        Running(command.args(line.split(' ')).spawn().unwrap())
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Ran {
        self.start(line).finish("").exits(0)
    }

    /// Which job a writer's output holds. It must be all of one, and nothing of the other.
    #[track_caller]
    fn job_in(&self, writer: Writer, run: &str) -> usize {
        let output = writer.output();
        let mut sql = "SELECT count(*), count(DISTINCT guid) FROM kernels".to_owned();
        if writer.is_export() {
            let of_run = format!("WHERE run = '{run}'");
            sql = format!(
                "SELECT kernels_rows, ranks FROM runs {of_run}
                 UNION ALL {sql} {of_run}
                 UNION ALL SELECT count(*), count(DISTINCT guid) FROM counters {of_run}
                 UNION ALL SELECT {KERNELS_PER_RANK} * count(*), count(*) FROM processes {of_run}"
            );
        } else {
            self.ok(&format!("check {output}"));
        }
        let mut query = self.sandbox.program(&self.binary);
        query.args(["query", output, "-f", "json", "-o", "-", "--query", &sql]);
        let rows = finish(&mut query).exits(0).rows();
        let is_job = |(_, ranks): &(&str, i64)| {
            rows.iter()
                .all(|row| *row == [json!(KERNELS_PER_RANK * ranks), json!(ranks)])
        };
        JOBS.iter()
            .position(is_job)
            .unwrap_or_else(|| panic!("{output} holds {rows:?}"))
    }

    /// Every capture is where it was, or else in a package's folder.
    #[track_caller]
    fn assert_nothing_is_lost(&self) {
        let sources = self.sandbox.snapshot("in");
        let gathered: Vec<Vec<u8>> = self.sandbox.snapshot("out/it.rpdb").into_values().collect();
        for (file, bytes) in &self.captures {
            let is_kept = sources.get(file) == Some(bytes) || gathered.contains(bytes);
            assert!(is_kept, "{} is lost", file.display());
        }
    }

    /// Writes the small job where it is replaced by the large one.
    fn prepare(&self, writer: Writer) {
        self.reset();
        if writer != Writer::Package {
            self.ok(&writer.command(0));
        }
    }

    fn usual_time(&self, writer: Writer) -> Duration {
        self.prepare(writer);
        let began = Instant::now();
        self.ok(&writer.command(1));
        began.elapsed()
    }

    /// True if the kill came before the command's end.
    fn kill(&mut self, writer: Writer, usual: Duration) -> bool {
        self.prepare(writer);
        let mut running = self.start(&writer.command(1));
        // Commits come late, so late moments are likelier.
        std::thread::sleep(usual.mul_f64(self.random.f64().sqrt()));
        let was_running = !running.has_ended();
        drop(running);

        self.assert_nothing_is_lost();
        if writer != Writer::Package || self.sandbox.path("out/it.rpdb/index.yaml").exists() {
            self.job_in(writer, "a");
        }
        self.ok(&writer.command(1));
        assert_eq!(self.job_in(writer, "a"), 1);
        self.assert_nothing_is_lost();
        for folder in ["out", writer.output(), "out/lake/_work"] {
            let names = self.sandbox.names_in(folder);
            assert!(
                names.iter().all(|name| !name.starts_with('.')),
                "litter: {names:?}"
            );
        }
        was_running
    }

    /// Starts two commands a moment apart, and tells which exited with 0.
    fn run_both(&mut self, lines: [String; 2], usual: Duration) -> [bool; 2] {
        let first = self.start(&lines[0]);
        std::thread::sleep(usual.mul_f64(self.random.f64().powi(3)));
        let second = self.start(&lines[1]);
        let ran = [first, second].map(|racer| racer.finish(""));
        assert!(
            ran.iter().all(|ran| matches!(ran.status, Some(0 | 1))),
            "{ran:?}"
        );
        assert!(
            ran.iter().any(|ran| ran.status == Some(0)),
            "neither landed: {ran:?}"
        );
        self.assert_nothing_is_lost();
        ran.map(|ran| ran.status == Some(0))
    }

    fn race(&mut self, writer: Writer, usual: Duration) {
        self.reset();
        let mut writers = [writer; 2];
        if writer.output() == "out/it.rpdb" && self.random.bool() {
            writers = [Writer::Package, Writer::MergeToParquet];
            self.random.shuffle(&mut writers);
        }
        let has_earlier_output = !writers.contains(&Writer::Package) && self.random.bool();
        if has_earlier_output {
            self.ok(&format!("{} --ranks 0", writer.command(0)));
        }
        let mut lines = [0, 1].map(|job| writers[job].command(job));
        let variant = if writer.is_export() {
            self.random.usize(..4)
        } else {
            0
        };
        match variant {
            1 => lines[1] = lines[1].replace("--run a", "--run b"),
            2 => lines = lines.map(|line| line.replace("--run a --replace", "--run b")),
            3 => {
                // The same data, which the two cut into different files.
                let line = lines[1].replace("--run a --replace", "--run b");
                lines = [1, 8].map(|threads| format!("{line} --threads {threads}"));
            }
            _ => {}
        }
        let landed = self.run_both(lines, usual);
        match variant {
            0 => {
                let job = self.job_in(writer, "a");
                assert!(landed[job], "the output is that of a command that failed");
                let other_is_gathered = writers[1 - job] == Writer::Package && landed[1 - job];
                assert!(!other_is_gathered, "a package was replaced");
            }
            1 => assert_eq!(
                (landed, ["a", "b"].map(|run| self.job_in(writer, run))),
                ([true; 2], [0, 1])
            ),
            2 => assert_eq!(landed, [0, 1].map(|job| job == self.job_in(writer, "b"))),
            _ => assert_eq!((landed, self.job_in(writer, "b")), ([true; 2], 1)),
        }
    }

    /// Each round's writer, with the time that it takes when it is left alone.
    fn schedule(&self) -> Vec<(Writer, Duration)> {
        let timed: Vec<_> = WRITERS
            .iter()
            .map(|&writer| (writer, self.usual_time(writer)))
            .collect();
        timed.into_iter().cycle().take(self.rounds).collect()
    }
}

#[test]
fn kills_leave_the_old_output_or_the_new() {
    let mut bench = Bench::new();
    let mut in_time = 0;
    for (round, (writer, usual)) in bench.schedule().into_iter().enumerate() {
        println!("kill {round}: {writer:?}");
        in_time += usize::from(bench.kill(writer, usual));
    }
    println!("{in_time} of {} kills met a running command", bench.rounds);
    assert!(in_time > 0);
}

#[test]
fn races_lose_nothing_and_exit_0_means_landed() {
    let mut bench = Bench::new();
    for (round, (writer, usual)) in bench.schedule().into_iter().enumerate() {
        println!("race {round}: {writer:?}");
        bench.race(writer, usual);
    }
}

#[cfg(feature = "lake")]
mod lake {
    use super::*;

    const LAKE: &str = "out/lake";

    /// What is done to the run `a`, in turn. Each starts from what the one before has left.
    #[derive(Clone, Copy, Debug)]
    enum Change {
        Export,
        Replace,
        Remove,
        Vacuum,
    }

    const CHANGES: [Change; 4] = [
        Change::Export,
        Change::Replace,
        Change::Remove,
        Change::Vacuum,
    ];

    impl Change {
        fn command(self) -> String {
            match self {
                Self::Export => format!("export in/small --to {LAKE} --run a"),
                Self::Replace => format!("export in/large --to {LAKE} --run a --replace"),
                Self::Remove => format!("lake remove {LAKE} --run a"),
                Self::Vacuum => format!("lake vacuum {LAKE}"),
            }
        }

        /// The ranks of the run before it and after it.
        fn ranks(self) -> [Option<i64>; 2] {
            let [small, large] = JOBS.map(|(_, ranks)| Some(ranks));
            match self {
                Self::Export => [None, small],
                Self::Replace => [small, large],
                Self::Remove => [large, None],
                Self::Vacuum => [None, None],
            }
        }
    }

    impl Bench {
        fn rows(&self, inputs: &str, sql: &str) -> Rows {
            let mut query = self.sandbox.program(&self.binary);
            query.arg("query").args(inputs.split(' '));
            finish(query.args(["-f", "json", "-o", "-", "--query", sql]))
                .exits(0)
                .rows()
        }

        /// The ranks of the run `a`, if it is there. It and the run `other` must be whole.
        #[track_caller]
        fn ranks_of_a(&self) -> Option<i64> {
            let ranks_in = |table: &str| {
                format!("(SELECT count(DISTINCT guid) FROM {table} t WHERE t.run = runs.run)")
            };
            let tables = ["processes", "kernels", "counters", "steps", "transfers"].map(ranks_in);
            let sql = format!(
                "SELECT run, ranks, {} FROM runs ORDER BY run",
                tables.join(", ")
            );
            let mut runs = BTreeMap::new();
            for row in self.rows(LAKE, &sql) {
                assert!(row[2..].iter().all(|ranks| *ranks == row[1]), "{row:?}");
                let name = row[0].as_str().unwrap().to_owned();
                let ranks = row[1].as_i64().unwrap();
                let kernels = self.rows(
                    &format!("{LAKE} --run {name}"),
                    "SELECT count(name) FROM kernels",
                );
                assert_eq!(kernels, [[json!(KERNELS_PER_RANK * ranks)]]);
                assert!(runs.insert(name, ranks).is_none());
            }
            assert_eq!(runs["other"], JOBS[1].1);
            runs.get("a").copied()
        }

        /// Returns how many kills met a running command.
        fn kill_changes(&mut self, format: &str, kills: usize) -> usize {
            self.reset();
            self.ok(&format!(
                "export in/large --to {LAKE} --run other --table-format {format}"
            ));
            let mut usual = CHANGES.map(|change| {
                let began = Instant::now();
                self.ok(&change.command());
                began.elapsed()
            });
            let mut in_time = 0;
            for (position, change) in CHANGES.into_iter().enumerate().cycle().take(kills) {
                let mut running = self.start(&change.command());
                let wait = usual[position].mul_f64(self.random.f64().sqrt());
                std::thread::sleep(wait);
                let was_running = !running.has_ended();
                drop(running);
                println!("{format}: {change:?} killed after {wait:?}");
                in_time += usize::from(was_running);
                // The machine's pace changes, and the kills must keep meeting the commits.
                usual[position] = usual[position].mul_f64(if was_running { 1.03 } else { 0.8 });

                if self.random.bool() {
                    self.ok(&Change::Vacuum.command());
                }
                assert!(change.ranks().contains(&self.ranks_of_a()));
                self.ok(&change.command());
                assert_eq!(self.ranks_of_a(), change.ranks()[1]);
                let list = self.ok(&format!("lake list {LAKE} -f csv -o -")).stdout;
                assert!(!list.contains("cut short"), "{list}");
                if matches!(change, Change::Vacuum) {
                    let mut left = self.sandbox.snapshot(LAKE).into_keys();
                    let litter = left.find(|file| {
                        let text = file.to_string_lossy();
                        text.contains("run=a/")
                            || text.starts_with("_packages/a/")
                            || text.starts_with("_w") && !text.contains('#')
                    });
                    assert_eq!(litter, None);
                }
            }
            in_time
        }
    }

    #[test]
    fn kills_leave_every_other_run_whole_and_a_rerun_finishes() {
        let mut bench = Bench::new();
        let kills = setting("RANKFOLD_STRESS_LAKE_KILLS", 8).div_ceil(2) as usize;
        let in_time = bench.kill_changes("delta", kills) + bench.kill_changes("parquet", kills);
        println!("{in_time} of {} kills met a running command", 2 * kills);
        assert!(in_time > 0);
    }
}
