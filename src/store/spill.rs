//! Long lists that move to a temporary file once they are finished, and are still read as slices.
//!
//! The model of a job and its graph grow with the job's steps, and each pass over them runs from
//! start to end. So a spilled list is mapped, and a pass calls [`make_room`] as it goes, which
//! hands the pages behind it back to the kernel. The file has no name and is never written again,
//! so unlike an input it cannot shrink under its mapping.

#![expect(unsafe_code, reason = "no dependency maps files")]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use crate::runtime::lock;

/// A shorter list stays in memory.
const MIN_BYTES: usize = if cfg!(test) { 64 } else { 2 << 20 };
/// Pages are handed back whenever this much has been read, and so much more for each mapping.
const ROOM_BYTES: usize = 16 << 20;
const ROOM_BYTES_PER_MAPPING: usize = 64 << 10;

static MAPPINGS: Mutex<Mappings> = Mutex::new(Mappings {
    lengths: BTreeMap::new(),
    read_bytes: 0,
});

struct Mappings {
    /// By address.
    lengths: BTreeMap<usize, usize>,
    /// Since pages were last handed back.
    read_bytes: usize,
}

/// A `Vec` of plain values, until [`Self::spill`].
pub struct Spillable<T> {
    values: Vec<T>,
    mapping: Option<Mapping>,
}

struct Mapping {
    address: usize,
    bytes: usize,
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
        let Some(Mapping { address, bytes }) = self.mapping else {
            return &self.values;
        };
        let first = std::ptr::with_exposed_provenance(address);
        // SAFETY: `spill` copied these bytes from a slice of `T`, which is `Copy`. They start at a
        // page, nothing writes to them, and they stay mapped for as long as `self` is borrowed.
        unsafe { std::slice::from_raw_parts(first, bytes / size_of::<T>()) }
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

impl Mapping {
    fn of<T: Copy>(values: &[T]) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        write_raw(&file, values)?;
        let bytes = size_of_val(values);
        let anywhere = std::ptr::null_mut();
        let descriptor = file.as_raw_fd();
        // SAFETY: a new mapping at an address of the kernel's choice touches no other memory.
        let start = unsafe {
            libc::mmap(
                anywhere,
                bytes,
                libc::PROT_READ,
                libc::MAP_SHARED,
                descriptor,
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let address = start.expose_provenance();
        lock(&MAPPINGS).lengths.insert(address, bytes);
        Ok(Self { address, bytes })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        lock(&MAPPINGS).lengths.remove(&self.address);
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the mapping is ours, and no slice of it outlives its list.
        unsafe { libc::munmap(start, self.bytes) };
    }
}

/// Values may have padding, which Rust must not see as bytes.
fn write_raw<T: Copy>(file: &File, values: &[T]) -> io::Result<()> {
    let bytes = size_of_val(values);
    let mut written = 0;
    while written < bytes {
        let rest = values.as_ptr().wrapping_byte_add(written).cast();
        // SAFETY: the kernel reads no further than the slice's end.
        let count = unsafe { libc::write(file.as_raw_fd(), rest, bytes - written) };
        if count <= 0 {
            return Err(io::Error::last_os_error());
        }
        written += count as usize;
    }
    Ok(())
}

/// Says that about so many bytes of spilled lists have been read since the last call.
pub fn make_room(bytes: usize) {
    let mut mappings = lock(&MAPPINGS);
    mappings.read_bytes = mappings.read_bytes.saturating_add(bytes);
    if mappings.read_bytes < ROOM_BYTES + ROOM_BYTES_PER_MAPPING * mappings.lengths.len() {
        return;
    }
    mappings.read_bytes = 0;
    for (&address, &length) in &mappings.lengths {
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the lock keeps it mapped, and its next reader gets the same bytes from the file.
        unsafe { libc::madvise(start, length, libc::MADV_DONTNEED) };
    }
}

/// After a pass that did not count what it read.
pub fn make_all_room() {
    make_room(usize::MAX);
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
            make_all_room();
            assert_eq!(list[..], plain);
            list.to_mut().push((None, 7));
            plain.push((None, 7));
            list.spill();
            list.spill();
            assert_eq!(list[..], plain);
        }
    }
}
