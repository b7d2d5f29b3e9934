//! Reads ranges of a file, whether its path is local or an `s3://` address.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::s3;
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;
use crate::text::hex;

pub fn is_remote(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"s3://")
}

pub fn absolute(path: &Path) -> std::path::PathBuf {
    std::path::absolute(path)
        .ok()
        .filter(|_| !is_remote(path))
        .unwrap_or_else(|| path.to_owned())
}

pub fn size(path: &Path) -> Result<u64> {
    if is_remote(path) {
        s3::size(path)
    } else {
        Ok(std::fs::metadata(path).reading(path)?.len())
    }
}

pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    if is_remote(path) {
        return s3::read_ranges(path, ranges);
    }
    let file = File::open(path).reading(path)?;
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).reading(path)?;
        Ok(bytes.into())
    };
    ranges.iter().map(read).collect()
}

pub fn read_range(path: &Path, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    Ok(read_ranges(path, &[range])?.pop().unwrap_or_default())
}

pub fn sha256(path: &Path) -> Result<String> {
    const STEP: u64 = 8 << 20;
    let (size, mut hasher) = (size(path)?, Sha256::new());
    for start in (0..size).step_by(STEP as usize) {
        cancel::check()?;
        hasher.update(read_range(path, start..size.min(start + STEP))?);
    }
    Ok(hex(&hasher.finalize()))
}

/// A file that a person may have edited: UTF-8 or UTF-16, with or without a byte order mark. It may be a pipe.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = if is_remote(path) {
        read_range(path, 0..size(path)?)?.into()
    } else {
        std::fs::read(path).reading(path)?
    };
    let text = decode(&bytes).ok_or_else(|| Error::input(path, "is not UTF-8 or UTF-16 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.to_vec()).ok(),
    };
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .ok()
}
