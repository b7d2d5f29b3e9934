//! Puts a process's kernels and its host's side together.

use super::host::{Host, Strings};
use super::kernels::{Device, Kernel, Kernels, Name};
use super::launches::Launch;
use crate::error::Result;
use crate::job::settings::Settings;
use crate::partition::Partition;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only the kernels that communicate.
    Communication,
    /// The same kernels, and the host's side if it may label them.
    Labels,
    /// The kernels of a long process spill.
    Everything,
    /// Quicker for a long process, in more memory.
    EverythingInMemory,
}

pub struct Timeline {
    /// The time from which all others are counted.
    pub origin: i64,
    pub names: Vec<Name>,
    /// Those that ran any kernel.
    pub devices: Vec<Device>,
    pub host: Host,
    pub(super) may_spill: bool,
}

impl Timeline {
    pub fn read(partition: &Partition, settings: &Settings, depth: Depth) -> Result<Self> {
        let keeps_compute = matches!(depth, Depth::Everything | Depth::EverythingInMemory);
        let kernels = Kernels::read(partition, &settings.collectives, keeps_compute)?;
        let mut timeline = Self {
            origin: kernels.origin,
            names: kernels.names,
            devices: kernels.devices,
            host: Host::default(),
            may_spill: depth == Depth::Everything,
        };
        if timeline.may_spill {
            for device in &mut timeline.devices {
                device.kernels.spill_if_huge();
            }
        }
        let is_silent = timeline.devices.iter().all(|gpu| gpu.kernels.is_empty());
        if depth == Depth::Communication || depth == Depth::Labels && is_silent {
            return Ok(timeline);
        }
        let strings = Strings::read(partition, &settings.steps)?;
        let may_have_labels = partition.facts.stated_world_size.is_some()
            || partition.table("rocpd_other_operation").is_some()
            || strings.name_scopes();
        if depth == Depth::Labels && !may_have_labels {
            return Ok(timeline);
        }
        timeline.host = Host::read(partition, &strings, &settings.steps, timeline.origin)?;
        Ok(timeline)
    }

    #[inline]
    pub fn launch(&self, kernel: &Kernel) -> Option<Launch> {
        self.host.launches.of(kernel.event)
    }
}
