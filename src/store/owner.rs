//! Names the process that owns a workspace or a lock file, so that others can tell whether it
//! lives.
//!
//! `flock` cannot tell: on many cluster file systems each machine has locks of its own, so a lock
//! that another machine holds looks free. A name says whose the file is. On the owner's own machine
//! the process table then gives a sure answer, and anywhere else the answer is "unknown".

use std::fs;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// Equal for processes that see one another's ids: the same boot, and the same namespace of ids.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let identity = format!(
        "{} {boot} {}",
        crate::runtime::hostname(),
        namespace.display()
    );
    format!(
        "{:012x}",
        xxhash_rust::xxh3::xxh3_64(identity.as_bytes()) >> 16
    )
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    Ended,
    /// The owner is on another machine, or in another container.
    Unknown,
}

/// `MACHINE-PID-`, to be followed by something random.
pub fn tag() -> String {
    format!("{}-{}-", *MACHINE, std::process::id())
}

/// `tagged` starts with the [`tag`] of some process.
pub fn liveness(tagged: &str) -> Liveness {
    let mut parts = tagged.split('-');
    if parts.next() != Some(MACHINE.as_str()) {
        return Liveness::Unknown;
    }
    let Some(pid) = parts
        .next()
        .and_then(|pid| Pid::from_raw(pid.parse().ok()?))
    else {
        return Liveness::Unknown;
    };
    if test_kill_process(pid) == Err(Errno::SRCH) || is_zombie(pid) {
        Liveness::Ended
    } else {
        Liveness::Running
    }
}

/// A killed process keeps its id until its parent asks after it.
fn is_zombie(pid: Pid) -> bool {
    let status =
        fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
    status
        .rsplit_once(") ")
        .is_some_and(|(_, state)| state.starts_with('Z'))
}
