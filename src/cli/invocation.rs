//! The words that the program was started with.
//!
//! The wheel's command runs inside Python, where the process's own arguments are the interpreter's.

use std::ffi::OsString;
use std::sync::OnceLock;

static WORDS: OnceLock<Vec<OsString>> = OnceLock::new();

/// A process runs one command, so only the first call counts.
pub fn set(words: Vec<OsString>) {
    let _ = WORDS.set(words);
}

/// The first is the program's name.
pub fn words() -> &'static [OsString] {
    WORDS.get().map_or(&[], Vec::as_slice)
}
