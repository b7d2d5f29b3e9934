//! `s3://` addresses, and the reading and writing of the objects that they name.

mod client;
mod upload;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use url::Url;

use self::client::Bucket;
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::bridge::block_on;

/// An object, or a prefix of objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    url: Url,
    /// As users write it. As with AWS's own tools, a `%` in it is part of the key.
    written: PathBuf,
}

impl Address {
    /// `None` unless the path starts with `s3://`.
    pub fn parse(path: &Path) -> Result<Option<Self>> {
        let text = path.to_string_lossy();
        let Some(rest) = text.strip_prefix("s3://") else {
            return Ok(None);
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let invalid = |cause: &dyn std::fmt::Display| Error::usage(format!("{text}: {cause}"));
        let key = Key::parse(key).map_err(|cause| invalid(&cause))?;
        let url = Url::parse(&format!("s3://{bucket}"))
            .ok()
            .filter(|url| url.host_str() == Some(bucket));
        let bucket = Self {
            url: url.ok_or_else(|| invalid(&"names no bucket"))?,
            written: format!("s3://{bucket}").into(),
        };
        Ok(Some(bucket.join(Path::new(key.as_ref()))))
    }

    pub fn join(&self, inner: &Path) -> Self {
        let mut joined = self.clone();
        for segment in inner {
            joined.written.push(segment);
            if let Ok(mut segments) = joined.url.path_segments_mut() {
                segments.pop_if_empty().push(&segment.to_string_lossy());
            }
        }
        joined
    }

    /// That of a bucket is the bucket.
    pub fn parent(&self) -> Self {
        let mut parent = self.clone();
        if self.url.path().len() > 1
            && let Ok(mut segments) = parent.url.path_segments_mut()
        {
            segments.pop();
            parent.written.pop();
        }
        parent
    }

    /// A client for small requests to the bucket, and the key within it.
    pub fn open(&self) -> Result<(Arc<dyn ObjectStore>, Key)> {
        let (bucket, key) = self.locate()?;
        Ok((bucket.client, key))
    }

    fn locate(&self) -> Result<(Bucket, Key)> {
        let key = Key::from_url_path(self.url.path()).reading(self)?;
        let bucket = Bucket::named(self.url.host_str().unwrap_or_default());
        Ok((bucket.map_err(|cause| Error::input(self, cause))?, key))
    }

    /// Only a missing or forbidden object is a bad input. An outage says nothing about it.
    fn read_result<T>(&self, result: object_store::Result<T>) -> Result<T> {
        match result {
            Err(cause @ object_store::Error::Generic { .. }) => Err(Error::system(self, cause)),
            other => other.reading(self),
        }
    }

    pub fn size(&self) -> Result<u64> {
        let (store, key) = self.open()?;
        Ok(self.read_result(block_on(store.head(&key))?)?.size)
    }

    pub fn exists(&self) -> Result<bool> {
        let (store, key) = self.open()?;
        match block_on(store.head(&key))? {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            other => self.read_result(other).map(|_| true),
        }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (bucket, key) = self.locate()?;
        // Ranges that lie close together are fetched with what is between them.
        let start = ranges.iter().map(|range| range.start).min().unwrap_or(0);
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let read = bucket
            .client_for(end.saturating_sub(start))
            .get_ranges(&key, ranges);
        self.read_result(block_on(bucket.while_reachable(&key, read))?)
    }

    /// The object appears only when it is whole.
    pub fn upload(&self, file: &Path) -> Result<()> {
        let (bucket, key) = self.locate()?;
        upload::upload(&bucket, &key, file, self.as_ref())
    }

    pub fn delete(&self) -> Result<()> {
        let (store, key) = self.open()?;
        block_on(store.delete(&key))?.writing(self)
    }
}

impl AsRef<Path> for Address {
    fn as_ref(&self) -> &Path {
        &self.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_what_was_written() {
        let prefix = Address::parse(Path::new("s3://bucket/a b/50%41?#/"))
            .unwrap()
            .unwrap();
        let file = prefix.join(Path::new("run=%2E/ö.parquet"));
        let key = Key::from_url_path(file.url.path()).unwrap();
        assert_eq!(key.as_ref(), "a b/50%41?#/run=%2E/ö.parquet");
        assert_eq!(file.written, Path::new("s3://bucket").join(key.as_ref()));
        assert_eq!(file.parent().parent(), prefix);
        assert_eq!(Address::parse(Path::new("s3/bucket")).unwrap(), None);
        for bad in ["s3://", "s3://bucket/../x", "s3://me@host/x"] {
            assert!(Address::parse(Path::new(bad)).is_err(), "{bad}");
        }
    }
}
