//! Turns Ctrl-C and SIGTERM into a cancellation. Only the program does this: a library leaves
//! signals to its host.
//!
//! Cancelled work removes its unfinished output and ends. Work that has not ended within [`GRACE`]
//! is ended by force, once its temporary folders are removed.

use std::sync::{LazyLock, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::status::Status;
use super::terminal;
use crate::error::{Error, Result};
use crate::runtime::{Cancellation, leftovers, lock};

/// It leaves the rest of a second for the clean-up.
const GRACE: Duration = Duration::from_millis(700);
/// Stderr may be a pipe that nobody reads.
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(50);

/// That of the whole command.
pub static CANCELLATION: LazyLock<Cancellation> = LazyLock::new(Cancellation::new);
static ACTIVITY: Mutex<Activity> = Mutex::new(Activity::Command);

/// What a signal would interrupt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Either signal cancels the work and ends the program.
    Command,
    /// The first Ctrl-C cancels only this entry of the shell.
    Entry,
    /// The shell waits for a person, whose Ctrl-C may have been meant for the last query.
    Prompt,
    /// The shell waits for a pipe.
    Input,
    /// A signal has asked the program to end.
    Ending,
}

pub fn install() -> Result<()> {
    let cannot = |cause| Error::refused(format!("cannot handle signals: {cause}"));
    // With SIGXFSZ caught, a file size limit fails the write, as a full disk does.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(cannot)?;
    let watch = move || {
        for signal in signals.forever().filter(|signal| *signal != SIGXFSZ) {
            receive(signal);
        }
    };
    thread::Builder::new().spawn(watch).map_err(cannot)?;
    Ok(())
}

/// Forgets a Ctrl-C that cancelled the shell's last entry. Fails if the program must end.
pub fn begin(next: Activity) -> Result<()> {
    let mut activity = lock(&ACTIVITY);
    if *activity == Activity::Ending {
        return Err(Error::interrupted());
    }
    *activity = next;
    CANCELLATION.reset();
    Ok(())
}

fn receive(signal: i32) {
    let mut activity = lock(&ACTIVITY);
    let grace = match (*activity, signal) {
        (Activity::Prompt, SIGINT) => return,
        (Activity::Entry, SIGINT) if !CANCELLATION.is_cancelled() => return CANCELLATION.cancel(),
        (Activity::Prompt | Activity::Input, _) => Duration::ZERO,
        _ => GRACE,
    };
    *activity = Activity::Ending;
    CANCELLATION.cancel();
    drop(activity);
    thread::sleep(grace);
    end_by_force();
}

fn end_by_force() -> ! {
    leftovers::remove_all();
    let (done, waiting) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        terminal::restore_modes();
        terminal::say("interrupted");
        done.send(())
    });
    let _ = waiting.recv_timeout(LAST_WORDS_LIMIT);
    signal_hook::low_level::exit(Status::Interrupted as i32)
}
