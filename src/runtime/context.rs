//! The resources that a job may use, and where its remarks and progress go.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remarks {
    /// Warnings wait for the library's caller.
    Keep,
    WarningsOnly,
    All,
}

#[derive(Clone)]
pub struct Context {
    pub threads: usize,
    pub memory_limit: Option<usize>,
    remarks: Remarks,
    warnings: Arc<Mutex<Warnings>>,
}

#[derive(Default)]
struct Warnings {
    seen: HashSet<String>,
    in_order: Vec<String>,
}

impl Context {
    pub fn new(threads: Option<usize>, memory_limit: Option<usize>, remarks: Remarks) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = threads.unwrap_or_else(cores).max(1);
        Self {
            threads,
            memory_limit,
            remarks,
            warnings: Arc::default(),
        }
    }

    /// Shares this context's warnings.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self {
            threads,
            ..self.clone()
        }
    }

    /// Something that may change what the user concludes. Said once, even under `--quiet`.
    pub fn warn(&self, message: impl Display) {
        let message = message.to_string();
        let mut warnings = lock(&self.warnings);
        if warnings.seen.insert(message.clone()) {
            if self.remarks != Remarks::Keep {
                say(format_args!("warning: {message}"));
            }
            warnings.in_order.push(message);
        }
    }

    pub fn note(&self, message: impl Display) {
        if self.remarks == Remarks::All {
            say(message);
        }
    }

    /// For a remark that each of many files would repeat.
    pub fn note_once(&self, message: &str) {
        if lock(&self.warnings).seen.insert(message.to_owned()) {
            self.note(message);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).in_order.clone()
    }

    /// A bar that draws only when stderr is a terminal.
    pub fn progress(&self, label: &'static str, steps: usize) -> ProgressBar {
        if self.remarks != Remarks::All {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(steps as u64)
            .with_style(style)
            .with_message(label);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        bar.with_finish(ProgressFinish::AndClear)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// `eprintln!` panics when stderr is closed; a lost remark is no reason to stop.
pub fn say(line: impl Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{line}");
}
