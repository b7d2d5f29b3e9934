//! Long lists that move to a temporary file once they are finished, and are still read as slices.
//!
//! The model of a job and its graph grow with the job's steps, and each pass over them runs from
//! start to end. So a spilled list is mapped (`mapping`), and the pages behind a pass go back to
//! the kernel (`sweeper`).

mod mapping;
mod sweeper;

use std::ops::Deref;

use mapping::Mapping;

use crate::runtime::release_freed_memory;

/// A shorter list stays in memory.
const MIN_BYTES: usize = if cfg!(test) { 64 } else { 512 << 10 };
/// The same for a list of which there is only one for each thread.
const MIN_BYTES_IF_ALONE: usize = 32 * MIN_BYTES;

/// A `Vec` of plain values, until [`Self::spill`].
pub struct Spillable<T> {
    values: Vec<T>,
    mapping: Option<Mapping<T>>,
}

impl<T: Copy> Spillable<T> {
    /// Brings a spilled list back.
    #[inline]
    pub fn to_mut(&mut self) -> &mut Vec<T> {
        if self.mapping.is_some() {
            *self = self.to_vec().into();
        }
        &mut self.values
    }

    /// A list that `$TMPDIR` has no room for stays in memory.
    pub fn spill(&mut self) {
        if size_of_val(&self.values[..]) >= MIN_BYTES
            && let Ok(mapping) = Mapping::of(&self.values)
        {
            self.mapping = Some(mapping);
            self.values.clear();
        }
        self.values.shrink_to_fit();
    }

    /// For a list that goes when its thread turns to the next process.
    pub fn spill_if_huge(&mut self) {
        if size_of_val(&self.values[..]) >= MIN_BYTES_IF_ALONE {
            self.spill();
            release_freed_memory();
        }
    }

    pub fn spilled(values: Vec<T>) -> Self {
        let mut list = Self::from(values);
        list.spill();
        list
    }
}

impl<T> From<Vec<T>> for Spillable<T> {
    fn from(values: Vec<T>) -> Self {
        Self {
            values,
            mapping: None,
        }
    }
}

impl<T> Default for Spillable<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Spillable<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let Some(mapping) = &self.mapping else {
            return &self.values;
        };
        sweeper::note_reading();
        mapping.values()
    }
}

impl<T> AsRef<[T]> for Spillable<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<'l, T> IntoIterator for &'l Spillable<T> {
    type Item = &'l T;
    type IntoIter = std::slice::Iter<'l, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spilled_list_keeps_its_values_and_can_grow_again() {
        let mut random = fastrand::Rng::with_seed(18);
        for length in [0, 1, 3, 4, 1000, 100_000] {
            let value = |_| (random.bool().then(|| random.u8(..)), random.i64(..));
            let mut plain: Vec<_> = (0..length).map(value).collect();
            let mut list = Spillable::spilled(plain.clone());
            assert_eq!(list.mapping.is_some(), length >= 4);
            assert_eq!(list[..], plain);
            mapping::release_all();
            assert_eq!(list[..], plain);
            list.to_mut().push((None, 7));
            plain.push((None, 7));
            list.spill();
            list.spill();
            assert_eq!(list[..], plain);
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_pages_of_a_list_go_back_after_it_was_read() {
        let list = Spillable::spilled(vec![1_u8; 96 << 20]);
        let start = format!("{:x}-", list.as_ptr().addr());
        let resident_kib = || -> usize {
            let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
            let own = maps.split_once(&format!("\n{start}")).unwrap().1;
            let mut words = own.split_once("Rss:").unwrap().1.split_whitespace();
            words.next().unwrap().parse().unwrap()
        };
        for _ in 0..1000 {
            assert_eq!(list.iter().step_by(4096).max(), Some(&1));
            std::thread::sleep(std::time::Duration::from_millis(20));
            if resident_kib() < 48 << 10 {
                return;
            }
        }
        panic!("the whole list stays resident");
    }
}
