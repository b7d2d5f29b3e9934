//! The one place where S3 clients are made.
//!
//! Left alone, `object_store` asks the cloud's instance metadata address when it finds no
//! credentials. Here that happens only where the caller's [`Scope`] allows it.
//!
//! Its only time limit is on a whole request, which cannot tell a slow link from a dead one. So a
//! bucket has two clients. Small requests keep the short limit. Large ones get a long limit, and
//! while they run, a small request asks now and then whether the store still answers.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures::future::select;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::runtime::{Scope, lock};

const SMALL_REQUEST_BYTES: u64 = 256 << 10;
/// Enough for an upload's four parts at 300 kbit/s.
const LARGE_REQUEST_LIMIT: Duration = Duration::from_secs(30 * 60);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Bucket {
    pub client: Arc<dyn ObjectStore>,
    patient_client: Arc<dyn ObjectStore>,
}

impl Bucket {
    /// Clients are kept, with their connections.
    pub fn named(name: &str) -> Result<Self, String> {
        static KNOWN: LazyLock<Mutex<HashMap<(String, bool), Bucket>>> =
            LazyLock::new(Mutex::default);

        let may_ask_instance = Scope::current().allows_instance_credentials;
        let identity = (name.to_owned(), may_ask_instance);
        let mut known = lock(&KNOWN);
        if let Some(bucket) = known.get(&identity) {
            return Ok(bucket.clone());
        }
        let bucket = Self {
            client: connect(name, may_ask_instance, None)?,
            patient_client: connect(name, may_ask_instance, Some(LARGE_REQUEST_LIMIT))?,
        };
        known.insert(identity, bucket.clone());
        Ok(bucket)
    }

    /// Its requests must run within `while_reachable`.
    pub fn client_for(&self, bytes: u64) -> &dyn ObjectStore {
        if bytes <= SMALL_REQUEST_BYTES {
            &self.client
        } else {
            &self.patient_client
        }
    }

    /// Waits for a transfer for as long as the store answers a request for `key` in any way.
    pub async fn while_reachable<T>(
        &self,
        key: &Key,
        transfer: impl Future<Output = object_store::Result<T>>,
    ) -> object_store::Result<T> {
        let outage = async {
            loop {
                tokio::time::sleep(PROBE_INTERVAL).await;
                if let Err(error @ object_store::Error::Generic { .. }) =
                    self.client.head(key).await
                {
                    return Err(error);
                }
            }
        };
        select(pin!(transfer), pin!(outage)).await.factor_first().0
    }
}

/// Without a `time_limit`, a request has `AWS_TIMEOUT`, or else 30 s.
#[cfg(feature = "lake")]
fn connect(
    bucket: &str,
    may_ask_instance: bool,
    time_limit: Option<Duration>,
) -> Result<Arc<dyn ObjectStore>, String> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
    use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let has = |setting| {
        builder
            .get_config_value(&setting)
            .is_some_and(|value| !value.is_empty())
    };
    if !(has(Setting::AccessKeyId) && has(Setting::SecretAccessKey) || may_ask_instance) {
        let cause = "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass \
                     --instance-credentials to use the role of this machine";
        return Err(cause.to_owned());
    }
    // As with AWS's own tools, an endpoint that is spelled with http:// means it.
    let is_plain = |name: &str| std::env::var(name).is_ok_and(|url| url.starts_with("http://"));
    if ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
        .into_iter()
        .any(is_plain)
    {
        builder = builder.with_allow_http(true);
    }
    if let Some(limit) = time_limit {
        let setting = Setting::Client(ClientConfigKey::Timeout);
        builder = builder.with_config(setting, format!("{}s", limit.as_secs()));
    }
    let attempts = std::env::var("AWS_MAX_ATTEMPTS")
        .ok()
        .and_then(|text| text.parse().ok());
    let retry = RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(300),
            max_backoff: Duration::from_secs(4),
            base: 3.0,
        },
        max_retries: attempts.map_or(10, |attempts: usize| attempts.saturating_sub(1)),
        // It counts from a request's start, so a long one would otherwise never be retried.
        retry_timeout: time_limit.unwrap_or(Duration::from_secs(60)),
    };
    let client = builder.with_retry(retry).build();
    Ok(Arc::new(client.map_err(|error| error.to_string())?))
}

#[cfg(not(feature = "lake"))]
fn connect(_: &str, _: bool, _: Option<Duration>) -> Result<Arc<dyn ObjectStore>, String> {
    Err("this build has no S3 support; build with the feature `lake`".to_owned())
}
