//! Shows the library's messages and progress on stderr, so that stdout holds only results.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::runtime::{Message, Progress, lock};
use crate::text::{printable, printable_lines};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

static SAVED_MODES: OnceLock<Termios> = OnceLock::new();

/// Everything on stderr passes here, since any message may quote a trace's text.
pub fn say(text: impl Display) {
    // `eprintln!` panics when stderr is closed; a lost message is no reason to stop.
    let _ = writeln!(std::io::stderr(), "{}", printable_lines(&text.to_string()));
}

pub fn warn(text: &str) {
    say(format_args!("warning: {}", printable(text)));
}

/// Warnings show even under `--quiet`.
pub fn show_message(message: Message<'_>, is_quiet: bool) {
    match message {
        Message::Warning(text) => warn(text),
        Message::Note(text) if !is_quiet => say(printable(text)),
        Message::Note(_) => {}
    }
}

/// The shell's editor turns echo off while it reads, and a forced exit must not leave it so.
pub fn save_modes() {
    if let Ok(modes) = tcgetattr(std::io::stdin()) {
        let _ = SAVED_MODES.set(modes);
    }
}

pub fn restore_modes() {
    const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
    if let Some(modes) = SAVED_MODES.get() {
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, modes);
        if std::io::stderr().is_terminal() {
            let _ = writeln!(std::io::stderr(), "{END_BRACKETED_PASTE}");
        }
    }
}

/// One bar for the current stage. It draws only when stderr is a terminal.
#[derive(Default)]
pub struct Bar(Mutex<Option<ProgressBar>>);

impl Bar {
    pub fn show(&self, progress: Progress) {
        let mut current = lock(&self.0);
        if progress.is_over {
            if let Some(bar) = current.take() {
                bar.finish_and_clear();
            }
            return;
        }
        current
            .get_or_insert_with(|| new_bar(progress))
            .set_position(progress.done);
    }
}

fn new_bar(progress: Progress) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(progress.total)
        .with_style(style)
        .with_message(progress.stage);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_INTERVAL);
    }
    bar
}
