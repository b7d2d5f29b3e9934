//! A store whose listings come in order, as those of S3 do.
//!
//! Delta's crate relies on that order for any address but `file://`. With `file://` it decodes the
//! path twice, and so looks for the folder `50%41` under `50A`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

type Listing = BoxStream<'static, Result<ObjectMeta>>;

#[derive(Debug)]
pub struct Sorted(pub Arc<dyn ObjectStore>);

fn sort(listing: Listing) -> Listing {
    let sorted = listing
        .try_collect()
        .map_ok(|mut objects: Vec<ObjectMeta>| {
            objects.sort_by(|a, b| a.location.cmp(&b.location));
            stream::iter(objects).map(Ok)
        });
    sorted.try_flatten_stream().boxed()
}

impl fmt::Display for Sorted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Sorted {
    fn list(&self, prefix: Option<&Key>) -> Listing {
        sort(self.0.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Key>, offset: &Key) -> Listing {
        sort(self.0.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Key>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn get_opts(&self, key: &Key, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(key, options).await
    }

    async fn put_opts(
        &self,
        key: &Key,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.0.put_opts(key, bytes, options).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Key,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(key, options).await
    }

    async fn copy_opts(&self, from: &Key, to: &Key, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Key>>,
    ) -> BoxStream<'static, Result<Key>> {
        self.0.delete_stream(keys)
    }
}
