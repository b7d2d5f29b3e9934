//! The files of a lake, by their paths within it, the same on a disk and on S3.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use crate::error::{Error, ErrorContext, Result};
use crate::runtime::bridge::block_on;
use crate::store::{Location, disk};

/// How many small files are read at a time. On S3 each takes a few round trips.
pub const READS_AT_ONCE: usize = 16;

pub struct Root {
    pub location: Location,
    /// Its keys are relative to the lake.
    pub store: Arc<dyn ObjectStore>,
}

impl Root {
    /// A folder on a disk must exist.
    pub fn open(location: &Location) -> Result<Self> {
        match location {
            Location::S3(address) => {
                let (bucket, prefix) = address.open()?;
                Ok(Self {
                    location: location.clone(),
                    store: Arc::new(PrefixStore::new(bucket, prefix)),
                })
            }
            Location::Local(folder) => {
                let folder = folder.canonicalize().reading(folder)?;
                let Some(name) = folder.to_str() else {
                    return Err(Error::input(&folder, "has a name that is not UTF-8"));
                };
                let prefix = Key::parse(name).reading(&folder)?;
                Ok(Self {
                    location: Location::Local(folder),
                    store: Arc::new(PrefixStore::new(LocalFileSystem::new(), prefix)),
                })
            }
        }
    }

    pub fn join(&self, inner: impl AsRef<Path>) -> Location {
        self.location.join(inner)
    }

    fn key(&self, inner: &Path) -> Result<Key> {
        Key::parse(inner.to_string_lossy()).reading(self.join(inner))
    }

    /// The files at any depth under a folder; none if it is missing.
    pub fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        let files = self.store.list(Some(&self.key(folder)?));
        block_on(files.try_collect())?.reading(self.join(folder))
    }

    /// The files and folders that lie directly in a folder.
    pub fn entries(&self, folder: &Path) -> Result<ListResult> {
        let key = self.key(folder)?;
        block_on(self.store.list_with_delimiter(Some(&key)))?.reading(self.join(folder))
    }

    /// A small file; `None` if it is not there.
    pub fn read(&self, inner: &Path) -> Result<Option<Bytes>> {
        let key = self.key(inner)?;
        match block_on(async { self.store.get(&key).await?.bytes().await })? {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).reading(self.join(inner)),
        }
    }

    /// Gives a finished local file its place in the lake, whole and durable.
    pub fn place(&self, file: &Path, inner: &Path) -> Result<()> {
        let target = match self.join(inner) {
            Location::S3(address) => return address.upload(file),
            Location::Local(path) => path,
        };
        fs::create_dir_all(disk::parent_of(&target))
            .and_then(|()| File::open(file)?.sync_all())
            .and_then(|()| fs::rename(file, &target))
            .writing(&target)?;
        self.sync_folders_above(inner)
    }

    /// As `place`, for bytes. `workspace` is the export's local folder.
    pub fn write(&self, workspace: &Path, inner: &Path, bytes: &[u8]) -> Result<()> {
        let file = workspace.join(uuid::Uuid::new_v4().to_string());
        fs::write(&file, bytes).writing(self.join(inner))?;
        self.place(&file, inner)
    }

    /// False if the file is there already. Of several writers, exactly one succeeds.
    pub fn create_new(&self, inner: &Path, text: &str) -> Result<bool> {
        let key = self.key(inner)?;
        let put = self
            .store
            .put_opts(&key, text.to_owned().into(), PutMode::Create.into());
        match block_on(put)? {
            Err(object_store::Error::AlreadyExists { .. }) => return Ok(false),
            other => other.writing(self.join(inner))?,
        };
        self.sync(inner)?;
        Ok(true)
    }

    /// `object_store` leaves what it writes to a disk in the page cache.
    pub fn sync(&self, inner: &Path) -> Result<()> {
        if let Location::Local(path) = self.join(inner) {
            let file = File::open(&path).writing(&path)?;
            file.sync_all().writing(&path)?;
        }
        self.sync_folders_above(inner)
    }

    fn sync_folders_above(&self, inner: &Path) -> Result<()> {
        let Some(lake) = self.location.local() else {
            return Ok(());
        };
        for folder in inner.ancestors().skip(1) {
            disk::sync_folder(&lake.join(folder)).writing(self.join(inner))?;
        }
        Ok(())
    }

    pub fn delete(&self, inner: &Path) -> Result<()> {
        match block_on(self.store.delete(&self.key(inner)?))? {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.writing(self.join(inner)),
        }
    }
}
