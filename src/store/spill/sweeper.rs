//! A thread that keeps few pages of the spilled lists resident, however they are read.
//!
//! A reader cannot tell how much it has brought in, since the kernel maps many pages around each
//! one that is touched. So this asks the kernel. It starts with a read, and ends soon after the
//! last. Without it the pages stay until the kernel needs the room.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::mapping;
use crate::runtime::release_freed_memory;

/// Pages go back once this much has come in, and so much more for each mapping.
const ROOM_BYTES: usize = 12 << 20;
const ROOM_BYTES_PER_MAPPING: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(2);
/// A sweep takes a system call for each, and those should take little of the time.
const PAUSE_PER_MAPPING: Duration = Duration::from_micros(10);
/// One read may be of a slice that a long loop then goes through.
const PATIENCE: Duration = Duration::from_secs(2);

static STATE: AtomicU8 = AtomicU8::new(STOPPED);
const STOPPED: u8 = 0;
/// Whether a list was read since the thread last looked.
const UNREAD: u8 = 1;
const READ: u8 = 2;

#[inline]
pub fn note_reading() {
    if STATE.load(Relaxed) != READ {
        wake();
    }
}

#[cold]
fn wake() {
    if STATE.swap(READ, Relaxed) == STOPPED {
        let _ = thread::Builder::new().spawn(sweep);
    }
}

fn sweep() -> Option<()> {
    let statistics = File::open("/proc/self/statm").ok()?;
    let mut last_read = Instant::now();
    let mut ceiling = 0;
    loop {
        let mut pause = PAUSE;
        if mapped_bytes(&statistics)? > ceiling {
            release_freed_memory();
            let mappings = mapping::release_all();
            ceiling = mapped_bytes(&statistics)? + ROOM_BYTES + ROOM_BYTES_PER_MAPPING * mappings;
            pause = PAUSE.max(PAUSE_PER_MAPPING * mappings as u32);
        }
        thread::sleep(pause);
        let stop = || STATE.compare_exchange(UNREAD, STOPPED, Relaxed, Relaxed);
        if STATE.swap(UNREAD, Relaxed) == READ {
            last_read = Instant::now();
        } else if last_read.elapsed() > PATIENCE && stop().is_ok() {
            return Some(());
        }
    }
}

/// What this process has resident of all files. proc_pid_statm(5) calls it `shared`.
fn mapped_bytes(statistics: &File) -> Option<usize> {
    let mut line = [0; 128];
    let length = statistics.read_at(&mut line, 0).ok()?;
    let fields = str::from_utf8(&line[..length]).ok()?;
    let pages: usize = fields.split(' ').nth(2)?.parse().ok()?;
    Some(pages * mapping::page_bytes())
}
