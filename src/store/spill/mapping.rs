//! Values in a temporary file that is mapped into memory.
//!
//! The file has no name and is never written again, so unlike an input it cannot shrink under its
//! mapping.

#![expect(unsafe_code, reason = "no dependency maps files")]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use crate::runtime::lock;

/// The kernel caches a file in pieces as large as its writes, and maps a piece whole at one touch.
const WRITE_BYTES: usize = 128 << 10;

/// The length of each mapping, by its address.
static MAPPINGS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub struct Mapping<T> {
    address: usize,
    bytes: usize,
    values: PhantomData<T>,
}

impl<T: Copy> Mapping<T> {
    pub fn of(values: &[T]) -> io::Result<Self> {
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
        lock(&MAPPINGS).insert(address, bytes);
        Ok(Self {
            address,
            bytes,
            values: PhantomData,
        })
    }
}

impl<T> Mapping<T> {
    #[inline]
    pub fn values(&self) -> &[T] {
        let first = std::ptr::with_exposed_provenance(self.address);
        // SAFETY: `of` copied these bytes from a slice of `T`, which is `Copy`. They start at a
        // page, nothing writes to them, and they stay mapped for as long as `self` is borrowed.
        unsafe { std::slice::from_raw_parts(first, self.bytes / size_of::<T>()) }
    }
}

impl<T> Drop for Mapping<T> {
    fn drop(&mut self) {
        lock(&MAPPINGS).remove(&self.address);
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the mapping is ours, and no slice of it outlives it.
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
        let count =
            unsafe { libc::write(file.as_raw_fd(), rest, WRITE_BYTES.min(bytes - written)) };
        if count <= 0 {
            return Err(io::Error::last_os_error());
        }
        written += count as usize;
    }
    Ok(())
}

/// Hands the pages of all mappings back to the kernel. Returns how many mappings there are.
pub fn release_all() -> usize {
    let mappings = lock(&MAPPINGS);
    for (&address, &length) in &*mappings {
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the lock keeps it mapped, and its next reader gets the same bytes from the file.
        unsafe { libc::madvise(start, length, libc::MADV_DONTNEED) };
    }
    mappings.len()
}

pub fn page_bytes() -> usize {
    // SAFETY: the call takes and gives only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
