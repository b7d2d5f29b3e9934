//! The one place where an S3 client is made.
//!
//! Left alone, `object_store` asks the cloud's instance metadata address when it finds no credentials.
//! Here that happens only after [`allow_instance_credentials`].

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};

use super::location;
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::bridge::block_on;
use crate::runtime::lock;

static INSTANCE_CREDENTIALS: AtomicBool = AtomicBool::new(false);

pub fn allow_instance_credentials() {
    INSTANCE_CREDENTIALS.store(true, Ordering::Relaxed);
}

/// The bucket of an `s3://` address, and the key within it.
pub fn locate(address: &Path) -> Result<(Arc<dyn ObjectStore>, Key)> {
    static BUCKETS: LazyLock<Mutex<HashMap<String, Arc<dyn ObjectStore>>>> =
        LazyLock::new(Mutex::default);
    let text = address.to_string_lossy();
    let rest = text.trim_start_matches("s3://");
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let key = Key::parse(key).map_err(|error| Error::usage(format!("{text}: {error}")))?;
    let mut buckets = lock(&BUCKETS);
    if !buckets.contains_key(bucket) {
        let store = connect(bucket).map_err(|cause| Error::input(address, cause))?;
        buckets.insert(bucket.to_owned(), store);
    }
    Ok((Arc::clone(&buckets[bucket]), key))
}

#[cfg(feature = "lake")]
fn connect(bucket: &str) -> Result<Arc<dyn ObjectStore>, String> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
    use std::time::Duration;

    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let has = |setting: Setting| {
        builder
            .get_config_value(&setting)
            .is_some_and(|value| !value.is_empty())
    };
    if !(has(Setting::AccessKeyId) && has(Setting::SecretAccessKey)
        || INSTANCE_CREDENTIALS.load(Ordering::Relaxed))
    {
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
fn connect(_: &str) -> Result<Arc<dyn ObjectStore>, String> {
    Err("this build has no S3 support; build with the feature `lake`".to_owned())
}

pub fn size(address: &Path) -> Result<u64> {
    let (store, key) = locate(address)?;
    Ok(block_on(store.head(&key))?.reading(address)?.size)
}

pub fn exists(address: &Path) -> Result<bool> {
    let (store, key) = locate(address)?;
    match block_on(store.head(&key))? {
        Err(object_store::Error::NotFound { .. }) => Ok(false),
        other => other.map(|_| true).reading(address),
    }
}

pub fn read_ranges(address: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let (store, key) = locate(address)?;
    block_on(store.get_ranges(&key, ranges))?.reading(address)
}

/// The object appears only when it is whole.
pub fn upload(file: &Path, address: &Path) -> Result<()> {
    const PART: u64 = 16 << 20;
    let ((store, key), size) = (locate(address)?, location::size(file)?);
    if size <= PART {
        return block_on(store.put(&key, location::read_range(file, 0..size)?.into()))?
            .map(drop)
            .writing(address);
    }
    block_on(async {
        let mut parts = WriteMultipart::new_with_chunk_size(
            store.put_multipart(&key).await.writing(address)?,
            PART as usize,
        );
        for start in (0..size).step_by(PART as usize) {
            parts.wait_for_capacity(4).await.writing(address)?;
            parts.put(location::read_range(file, start..size.min(start + PART))?);
        }
        parts.finish().await.map(drop).writing(address)
    })?
}

pub fn delete(address: &Path) -> Result<()> {
    let (store, key) = locate(address)?;
    block_on(store.delete(&key))?.writing(address)
}
