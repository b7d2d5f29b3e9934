//! A file or folder on a disk or on S3, and the reading of its bytes.
//!
//! A path that a user or an index gives is parsed once, so no code further in can mistake an
//! `s3://` address for a local folder named `s3:`.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{disk, s3};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;

const HASHED_AT_ONCE: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "PathBuf", into = "PathBuf")]
pub enum Location {
    Local(PathBuf),
    S3(s3::Address),
}

impl Location {
    pub fn parse(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(match s3::Address::parse(path)? {
            Some(address) => Self::S3(address),
            None => Self::Local(path.to_owned()),
        })
    }

    /// For a path that is known to be on a disk.
    pub fn on_disk(path: impl Into<PathBuf>) -> Self {
        Self::Local(path.into())
    }

    pub fn local(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            Self::S3(_) => None,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.local().is_none()
    }

    /// `inner` is relative.
    pub fn join(&self, inner: impl AsRef<Path>) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(inner)),
            Self::S3(address) => Self::S3(address.join(inner.as_ref())),
        }
    }

    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(disk::parent_of(path).to_owned()),
            Self::S3(address) => Self::S3(address.parent()),
        }
    }

    /// The same place for a process with another working folder.
    pub fn absolute(self) -> Self {
        match self {
            Self::Local(path) => Self::Local(disk::absolute(&path)),
            remote => remote,
        }
    }

    pub fn exists(&self) -> Result<bool> {
        match self {
            Self::Local(path) => path.try_exists().reading(path),
            Self::S3(address) => address.exists(),
        }
    }

    pub fn size(&self) -> Result<u64> {
        match self {
            Self::Local(path) => disk::size(path),
            Self::S3(address) => address.size(),
        }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self {
            Self::Local(path) => disk::read_ranges(path, ranges),
            Self::S3(address) => address.read_ranges(ranges),
        }
    }

    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.read_ranges(&[range])?.pop().unwrap_or_default())
    }

    pub fn sha256(&self) -> Result<String> {
        let size = self.size()?;
        let mut hasher = Sha256::new();
        for start in (0..size).step_by(HASHED_AT_ONCE as usize) {
            cancel::check()?;
            hasher.update(self.read_range(start..size.min(start + HASHED_AT_ONCE))?);
        }
        Ok(hex::encode(hasher.finalize()))
    }

    /// A file that a person may have edited: UTF-8, or UTF-16 with a byte order mark. It may be a
    /// pipe.
    pub fn read_text(&self) -> Result<String> {
        let bytes = match self {
            Self::Local(path) => std::fs::read(path).reading(path)?.into(),
            Self::S3(_) => self.read_range(0..self.size()?)?,
        };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(Error::input(self, "is not UTF-8 or UTF-16 text"));
        }
        Ok(text.into_owned())
    }
}

/// As messages spell it.
impl AsRef<Path> for Location {
    fn as_ref(&self) -> &Path {
        match self {
            Self::Local(path) => path,
            Self::S3(address) => address.as_ref(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_ref().display().fmt(f)
    }
}

impl From<Location> for PathBuf {
    fn from(location: Location) -> Self {
        location.as_ref().to_owned()
    }
}

impl TryFrom<PathBuf> for Location {
    type Error = Error;

    fn try_from(path: PathBuf) -> Result<Self> {
        Self::parse(path)
    }
}
