//! Sends a local file to S3, in parts if it is large.
//!
//! S3 keeps the parts of an unfinished upload out of sight, and bills for them. So an upload that
//! fails or is cancelled is aborted.

use std::path::Path;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};

use super::client::Bucket;
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::runtime::Scope;
use crate::runtime::bridge::block_on;
use crate::store::disk;

const PART_BYTES: u64 = 16 << 20;
const PARTS_AT_ONCE: usize = 4;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;
const ABORT_LIMIT: Duration = Duration::from_secs(20);
/// A cancelled command must end within a second.
const HURRIED_ABORT_LIMIT: Duration = Duration::from_millis(600);

/// `name` is what errors call the object.
pub fn upload(bucket: &Bucket, key: &Key, file: &Path, name: &Path) -> Result<()> {
    let size = disk::size(file)?;
    let client = bucket.client_for(size);
    if size <= PART_BYTES {
        let put = client.put(key, read_part(file, 0, size)?);
        return block_on(bucket.while_reachable(key, put))?
            .map(drop)
            .writing(name);
    }
    let begin = bucket.while_reachable(key, client.put_multipart(key));
    let mut upload = block_on(begin)?.writing(name)?;
    let Err(error) = send_parts(bucket, key, &mut *upload, file, name) else {
        return Ok(());
    };
    if error.kind() == ErrorKind::Interrupted {
        abort(&mut *upload, HURRIED_ABORT_LIMIT);
    } else if !abort(&mut *upload, ABORT_LIMIT) {
        let cause = format!("its upload could not be aborted, so parts may remain; {error}");
        return Err(Error::output(name, cause));
    }
    Err(error)
}

fn read_part(file: &Path, start: u64, end: u64) -> Result<PutPayload> {
    let range = start..end;
    Ok(PutPayload::from_iter(disk::read_ranges(file, &[range])?))
}

fn send_parts(
    bucket: &Bucket,
    key: &Key,
    upload: &mut dyn MultipartUpload,
    file: &Path,
    name: &Path,
) -> Result<()> {
    let size = disk::size(file)?;
    let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
    let mut starts = (0..size).step_by(part_bytes as usize);
    let mut running = FuturesUnordered::new();
    loop {
        for start in starts.by_ref().take(PARTS_AT_ONCE - running.len()) {
            running.push(upload.put_part(read_part(file, start, size.min(start + part_bytes))?));
        }
        let next = async { running.next().await.transpose() };
        if block_on(bucket.while_reachable(key, next))?
            .writing(name)?
            .is_none()
        {
            break;
        }
    }
    block_on(bucket.while_reachable(key, upload.complete()))?
        .map(drop)
        .writing(name)
}

/// True if the store has dropped the parts.
fn abort(upload: &mut dyn MultipartUpload, limit: Duration) -> bool {
    let abort = async { tokio::time::timeout(limit, upload.abort()).await };
    // Outside the caller's scope, which may be cancelled.
    let outcome = Scope::default().enter(|| block_on(abort));
    matches!(
        outcome,
        Ok(Ok(Ok(()) | Err(object_store::Error::NotFound { .. })))
    )
}
