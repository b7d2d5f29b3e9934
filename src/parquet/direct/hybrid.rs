//! Decodes Parquet's mix of runs and packed groups, which holds dictionary indexes and null flags.

use super::bits::{self, GROUP, varint};

/// So many groups are unpacked at a time.
const GROUPS_AT_ONCE: usize = 128;

pub enum Stretch<'h> {
    Repeated { value: u32, count: usize },
    Each(&'h [u32]),
}

pub struct Hybrid {
    width: usize,
    at: usize,
    repeated: u32,
    repeats: usize,
    packed_groups: usize,
    unpacked: Vec<u32>,
    /// How many of `unpacked` have been visited.
    taken: usize,
}

impl Hybrid {
    pub fn new(width: usize, at: usize) -> Option<Self> {
        (width <= u32::BITS as usize).then(|| Self {
            width,
            at,
            repeated: 0,
            repeats: 0,
            packed_groups: 0,
            unpacked: Vec::new(),
            taken: 0,
        })
    }

    /// Visits the next `count` values.
    pub fn read(
        &mut self,
        page: &[u8],
        mut count: usize,
        mut visit: impl FnMut(Stretch<'_>) -> Option<()>,
    ) -> Option<()> {
        while count > 0 {
            let unvisited = &self.unpacked[self.taken..];
            if !unvisited.is_empty() {
                let values = &unvisited[..count.min(unvisited.len())];
                self.taken += values.len();
                count -= values.len();
                visit(Stretch::Each(values))?;
            } else if self.repeats > 0 {
                let repeats = count.min(self.repeats);
                self.repeats -= repeats;
                count -= repeats;
                visit(Stretch::Repeated {
                    value: self.repeated,
                    count: repeats,
                })?;
            } else if self.packed_groups > 0 {
                self.unpack(page, count.div_ceil(GROUP))?;
            } else {
                self.read_header(page)?;
            }
        }
        Some(())
    }

    fn read_header(&mut self, page: &[u8]) -> Option<()> {
        let header = varint(page, &mut self.at)?;
        let length = usize::try_from(header >> 1).ok()?;
        if header & 1 == 1 {
            self.packed_groups = length;
            return Some(());
        }
        let stored = page.get(self.at..)?.get(..self.width.div_ceil(8))?;
        let mut value = [0; size_of::<u32>()];
        value[..stored.len()].copy_from_slice(stored);
        self.at += stored.len();
        self.repeated = u32::from_le_bytes(value);
        self.repeats = length;
        Some(())
    }

    fn unpack(&mut self, page: &[u8], wanted_groups: usize) -> Option<()> {
        let groups = self.packed_groups.min(wanted_groups).min(GROUPS_AT_ONCE);
        let unpacked = &mut self.unpacked;
        unpacked.clear();
        self.taken = 0;
        bits::unpack(page.get(self.at..)?, self.width, groups, |values| {
            unpacked.extend_from_slice(&values.map(|value| value as u32));
        })?;
        self.packed_groups -= groups;
        self.at += groups * self.width;
        Some(())
    }
}
