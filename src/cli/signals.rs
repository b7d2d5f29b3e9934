//! Turns Ctrl-C and SIGTERM into a cancellation. Only the program does this: a library leaves
//! signals to its host.
//!
//! Cancelled work removes its unfinished output and ends. Work that has not ended within [`GRACE`]
//! is ended by force, and the next writer of that output removes what is left.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::status::Status;
use super::terminal::say;
use crate::error::{Error, Result};
use crate::runtime::Cancellation;

const GRACE: Duration = Duration::from_millis(900);

/// That of the whole command.
pub static CANCELLATION: LazyLock<Cancellation> = LazyLock::new(Cancellation::new);
static OUTLIVES_CTRL_C: AtomicBool = AtomicBool::new(false);
static MUST_END: AtomicBool = AtomicBool::new(false);

pub fn install() -> Result<()> {
    let cannot = |cause| Error::refused(format!("cannot handle signals: {cause}"));
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(cannot)?;
    // With SIGXFSZ caught, a file size limit fails the write, as a full disk does.
    let watch = move || {
        signals
            .forever()
            .filter(|signal| *signal != SIGXFSZ)
            .for_each(receive);
    };
    std::thread::Builder::new()
        .spawn(watch)
        .map(drop)
        .map_err(cannot)
}

/// For the shell, where Ctrl-C cancels only the current query.
pub fn outlive_ctrl_c() {
    OUTLIVES_CTRL_C.store(true, Ordering::Relaxed);
}

/// Lets the shell's next query run, unless the whole command must end.
pub fn resume() {
    CANCELLATION.reset();
    if must_end() {
        CANCELLATION.cancel();
    }
}

/// Whether a signal has asked the whole command to end.
pub fn must_end() -> bool {
    MUST_END.load(Ordering::Relaxed)
}

fn receive(signal: i32) {
    let cancels_one_query =
        signal == SIGINT && OUTLIVES_CTRL_C.load(Ordering::Relaxed) && !CANCELLATION.is_cancelled();
    MUST_END.store(!cancels_one_query, Ordering::Relaxed);
    CANCELLATION.cancel();
    if !cancels_one_query {
        std::thread::sleep(GRACE);
        say("interrupted");
        signal_hook::low_level::exit(Status::Interrupted as i32);
    }
}
