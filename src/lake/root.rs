//! The files of a lake, by their paths within it, the same on a disk and on S3.

use std::fs::{self, File};
use std::io::{self, ErrorKind::AlreadyExists};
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
use crate::runtime::parallel;
use crate::store::staged::Staged;
use crate::store::{Location, disk};

/// How many small files are read at a time. On S3 each takes a few round trips.
pub const READS_AT_ONCE: usize = 16;

/// Where a local lake's files are made, so that they take their places by renaming.
pub const WORK: &str = "_work";
/// How often a file is placed while others keep removing its empty folder.
const PLACINGS: usize = 5;

/// A local folder in which to make a lake's files. It goes when it is dropped.
pub fn workspace(lake: &Location) -> Result<Staged> {
    let target = match lake {
        Location::Local(folder) => folder.join(WORK).join("export"),
        Location::S3(_) => std::env::temp_dir().join("rankfold"),
    };
    let staged = Staged::new(&disk::absolute(&target))?;
    fs::create_dir(staged.path()).writing(lake)?;
    Ok(staged)
}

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
        Key::parse(inner.to_string_lossy()).or_else(|error| Err(error).reading(self.join(inner)))
    }

    /// The files at any depth under a folder; none if it is missing.
    pub fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        if self.location.is_remote() {
            let files = self.store.list(Some(&self.key(folder)?));
            return block_on(files.try_collect())?.reading(self.join(folder));
        }
        let mut files = Vec::new();
        self.list_on_disk(folder, &mut files)?;
        Ok(files)
    }

    /// The store would make an address of each entry, which takes several times as long.
    fn list_on_disk(&self, folder: &Path, files: &mut Vec<ObjectMeta>) -> Result<()> {
        for entry in self.entries_on_disk(folder)? {
            let inner = folder.join(entry.file_name());
            let metadata = match entry.file_type() {
                Ok(kind) if kind.is_dir() => {
                    self.list_on_disk(&inner, files)?;
                    continue;
                }
                Ok(kind) if kind.is_file() => entry.metadata(),
                _ => fs::metadata(entry.path()),
            };
            let metadata = match metadata {
                Err(error) if is_missing(&error) => continue,
                other => other.reading(entry.path())?,
            };
            if metadata.is_dir() {
                self.list_on_disk(&inner, files)?;
            } else if metadata.is_file() && !is_being_put(&inner) {
                files.push(ObjectMeta {
                    location: self.key(&inner)?,
                    last_modified: metadata.modified().reading(entry.path())?.into(),
                    size: metadata.len(),
                    e_tag: None,
                    version: None,
                });
            }
        }
        Ok(())
    }

    /// None if the folder is missing.
    fn entries_on_disk(&self, folder: &Path) -> Result<Vec<fs::DirEntry>> {
        let path = self.join(folder);
        match fs::read_dir(&path).and_then(Iterator::collect) {
            Err(error) if is_missing(&error) => Ok(Vec::new()),
            other => other.reading(&path),
        }
    }

    /// The files and folders that lie directly in a folder.
    pub fn entries(&self, folder: &Path) -> Result<ListResult> {
        let key = self.key(folder)?;
        block_on(self.store.list_with_delimiter(Some(&key)))?.reading(self.join(folder))
    }

    /// The names of the folders that lie directly in a folder.
    pub fn folders(&self, folder: &Path) -> Result<Vec<String>> {
        if self.location.is_remote() {
            let keys = self.entries(folder)?.common_prefixes;
            let names = keys.iter().filter_map(|key| key.filename());
            return Ok(names.map(str::to_owned).collect());
        }
        let mut names = Vec::new();
        for entry in self.entries_on_disk(folder)? {
            if entry.file_type().is_ok_and(|kind| !kind.is_file()) {
                names.extend(entry.file_name().into_string());
            }
        }
        Ok(names)
    }

    pub fn has_folder(&self, folder: &Path) -> Result<bool> {
        match self.join(folder) {
            Location::Local(path) => Ok(path.is_dir()),
            Location::S3(_) => {
                let first = block_on(self.store.list(Some(&self.key(folder)?)).try_next())?;
                Ok(first.reading(self.join(folder))?.is_some())
            }
        }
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
        let opened = File::open(file).writing(&target)?;
        opened.sync_all().writing(&target)?;
        let rename = || {
            fs::create_dir_all(disk::parent_of(&target))?;
            fs::rename(file, &target)
        };
        let mut renamed = rename();
        for _ in 1..PLACINGS {
            renamed = renamed.or_else(|error| {
                if is_missing(&error) || error.kind() == AlreadyExists {
                    rename()
                } else {
                    Err(error)
                }
            });
        }
        renamed.writing(&target)?;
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
            match disk::sync_folder(&lake.join(folder)) {
                // Another writer has already deleted the file.
                Err(error) if is_missing(&error) => {}
                other => other.writing(self.join(inner))?,
            }
        }
        Ok(())
    }

    pub fn delete(&self, inner: &Path) -> Result<()> {
        match block_on(self.store.delete(&self.key(inner)?))? {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.writing(self.join(inner)),
        }
    }

    /// In no order, and with the folders that they leave empty.
    pub fn delete_all(&self, files: &[ObjectMeta]) -> Result<()> {
        parallel::map(READS_AT_ONCE, files, |file| {
            self.delete_with_folders(Path::new(file.location.as_ref()))
        })?;
        Ok(())
    }

    /// With the folders that it leaves empty, on which other readers would fail.
    pub fn delete_with_folders(&self, inner: &Path) -> Result<()> {
        self.delete(inner)?;
        let Some(lake) = self.location.local() else {
            return Ok(());
        };
        let folders = inner.ancestors().skip(1);
        for folder in folders.filter(|folder| !folder.as_os_str().is_empty()) {
            let _ = fs::remove_dir(lake.join(folder));
        }
        Ok(())
    }
}

fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Whether the name ends in `#1` or the like, as that of a file which the store is still writing.
fn is_being_put(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let number = name.split_once('#').map_or("", |(_, number)| number);
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_of_a_disk_is_that_of_the_store() {
        let lake = tempfile::tempdir().unwrap();
        let files = [
            "t/run=a%20b/1",
            "t/run=é/deep/2",
            "t/3#1",
            "t/4#x",
            "t/5#",
            "u/6",
        ];
        for file in files.map(|file| lake.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, file.as_os_str().as_encoded_bytes()).unwrap();
        }
        for (target, link) in [
            ("../u", "t/folder"),
            ("4#x", "t/file"),
            ("none", "t/broken"),
        ] {
            std::os::unix::fs::symlink(target, lake.path().join(link)).unwrap();
        }
        let root = Root::open(&Location::Local(lake.path().to_owned())).unwrap();
        let sorted = |files: Vec<ObjectMeta>| {
            let facts = |file: ObjectMeta| (file.location, file.size, file.last_modified);
            std::collections::BTreeSet::from_iter(files.into_iter().map(facts))
        };
        for (folder, count) in [("t", 6), ("t/", 6), ("t/run=é", 1), ("missing", 0)] {
            let theirs = root.store.list(Some(&Key::parse(folder).unwrap()));
            let theirs = block_on(theirs.try_collect()).unwrap().unwrap();
            let ours = root.list(Path::new(folder)).unwrap();
            assert_eq!(ours.len(), count);
            assert_eq!(sorted(ours), sorted(theirs));
        }
    }
}
