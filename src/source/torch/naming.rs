//! The rank and host that a trace's path gives, where its content does not.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// The last number of a name would often be a timestamp, so a rank must follow the word.
const RANK: &str = r"(?i)(?:^|[^a-z])rank[-_.=]?([0-9]{1,7})(?:[^0-9]|$)";
/// `<host>_<pid>.<nanoseconds>.pt.trace.json`, as PyTorch names a file by default.
const DEFAULT_NAME: &str = r"^(.+)_([0-9]+)\.[0-9]+\.pt\.trace\.json(?:\.gz)?$";

#[expect(clippy::expect_used, reason = "the patterns are constants")]
static PATTERNS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [RANK, DEFAULT_NAME].map(|text| Regex::new(text).expect("a valid pattern")));

pub fn rank_in_name(path: &Path) -> Option<i64> {
    let name = path.file_name()?.to_string_lossy();
    PATTERNS[0].captures(&name)?[1].parse().ok()
}

/// Users put names such as `worker_3` in place of host and pid, so the number must be the pid.
pub fn host_in_name(path: &Path, pid: Option<i64>) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let parts = PATTERNS[1].captures(&name)?;
    let is_default = pid.is_none_or(|pid| parts[2].parse() == Ok(pid));
    is_default.then(|| parts[1].to_owned())
}
