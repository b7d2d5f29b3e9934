//! `s3://` addresses, and the one place where an S3 client is made.
//!
//! Left alone, `object_store` asks the cloud's instance metadata address when it finds no
//! credentials. Here that happens only where the caller's [`Scope`] allows it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use url::Url;

use super::disk;
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::bridge::block_on;
use crate::runtime::{Scope, lock};

const PART_BYTES: u64 = 16 << 20;
const PARTS_AT_ONCE: usize = 4;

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

    /// A client for the bucket, and the key within it. Clients are kept, with their connections.
    pub fn open(&self) -> Result<(Arc<dyn ObjectStore>, Key)> {
        type Clients = HashMap<(String, bool), Arc<dyn ObjectStore>>;
        static CLIENTS: LazyLock<Mutex<Clients>> = LazyLock::new(Mutex::default);

        let key = Key::from_url_path(self.url.path()).reading(self)?;
        let bucket = self.url.host_str().unwrap_or_default();
        let may_ask_instance = Scope::current().allows_instance_credentials;
        let mut clients = lock(&CLIENTS);
        let name = (bucket.to_owned(), may_ask_instance);
        if let Some(client) = clients.get(&name) {
            return Ok((Arc::clone(client), key));
        }
        let client =
            connect(bucket, may_ask_instance).map_err(|cause| Error::input(self, cause))?;
        clients.insert(name, Arc::clone(&client));
        Ok((client, key))
    }

    pub fn size(&self) -> Result<u64> {
        let (store, key) = self.open()?;
        Ok(block_on(store.head(&key))?.reading(self)?.size)
    }

    pub fn exists(&self) -> Result<bool> {
        let (store, key) = self.open()?;
        match block_on(store.head(&key))? {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            other => other.map(|_| true).reading(self),
        }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (store, key) = self.open()?;
        block_on(store.get_ranges(&key, ranges))?.reading(self)
    }

    /// The object appears only when it is whole.
    pub fn upload(&self, file: &Path) -> Result<()> {
        let (store, key) = self.open()?;
        let size = disk::size(file)?;
        let read_part = |start: u64| -> Result<Bytes> {
            let range = start..size.min(start + PART_BYTES);
            Ok(disk::read_ranges(file, &[range])?.remove(0))
        };
        if size <= PART_BYTES {
            return block_on(store.put(&key, read_part(0)?.into()))?
                .map(drop)
                .writing(self);
        }
        block_on(async {
            let upload = store.put_multipart(&key).await.writing(self)?;
            let mut parts = WriteMultipart::new_with_chunk_size(upload, PART_BYTES as usize);
            for start in (0..size).step_by(PART_BYTES as usize) {
                parts.wait_for_capacity(PARTS_AT_ONCE).await.writing(self)?;
                parts.put(read_part(start)?);
            }
            parts.finish().await.map(drop).writing(self)
        })?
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

#[cfg(feature = "lake")]
fn connect(bucket: &str, may_ask_instance: bool) -> Result<Arc<dyn ObjectStore>, String> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
    use std::time::Duration;

    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let has = |setting: Setting| {
        builder
            .get_config_value(&setting)
            .is_some_and(|value| !value.is_empty())
    };
    if !(has(Setting::AccessKeyId) && has(Setting::SecretAccessKey) || may_ask_instance) {
        return Err(
            "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass \
                    --instance-credentials to use the role of this machine"
                .to_owned(),
        );
    }
    // As with AWS's own tools, an endpoint that is spelled with http:// means it.
    let is_plain = |name: &str| std::env::var(name).is_ok_and(|url| url.starts_with("http://"));
    if ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
        .into_iter()
        .any(is_plain)
    {
        builder = builder.with_allow_http(true);
    }
    let attempts = std::env::var("AWS_MAX_ATTEMPTS")
        .ok()
        .and_then(|text| text.parse::<usize>().ok());
    let retry = object_store::RetryConfig {
        backoff: object_store::BackoffConfig {
            init_backoff: Duration::from_millis(300),
            max_backoff: Duration::from_secs(4),
            base: 3.0,
        },
        max_retries: attempts.map_or(10, |attempts| attempts.saturating_sub(1)),
        retry_timeout: Duration::from_secs(60),
    };
    Ok(Arc::new(
        builder
            .with_retry(retry)
            .build()
            .map_err(|error| error.to_string())?,
    ))
}

#[cfg(not(feature = "lake"))]
fn connect(_: &str, _: bool) -> Result<Arc<dyn ObjectStore>, String> {
    Err("this build has no S3 support; build with the feature `lake`".to_owned())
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
