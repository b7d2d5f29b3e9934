//! What a trace says about a process, beside its events.

use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Default)]
pub struct Description {
    pub file: PathBuf,
    pub hostname: String,
    pub pid: i64,
    pub command: String,
    /// The rank, and where it is known from.
    pub rank: Option<(i64, &'static str)>,
    /// What the file itself says that tells this process from others with the same events.
    pub identity: String,
    /// Added to every event's times.
    pub base_time: i64,
    pub thread_names: BTreeMap<i64, String>,
    /// The product name of each device.
    pub device_names: BTreeMap<i64, String>,
    /// A JSON object for `rocpd_info_process.extdata`.
    pub extdata: Option<String>,
}

impl Description {
    /// ROCm numbers devices otherwise in events than in the list of their names. So a device that
    /// is not listed has the name that all listed ones have, if they agree.
    pub(super) fn device_name(&self, device: i64) -> String {
        let mut names = self.device_names.values();
        let common = names
            .next()
            .filter(|first| names.all(|other| other == *first));
        let name = self
            .device_names
            .get(&device)
            .or(common)
            .filter(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| format!("GPU {device}"))
    }
}
