//! Turns files, wildcards, folders, packages and indexes into a list of inputs.
//!
//! A fault in one name does not stop the search, since `--skip-bad` may go on without it. A folder
//! gives its captures, and gives earlier outputs only if it has none: a merge into the folder that
//! it reads must not count those rows twice the next time.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::registry::{capture_patterns, has_known_extension, is_capture};
use super::stored::Input;
use super::wildcards;
use crate::error::{Error, ErrorContext, Result};
use crate::package::index::{self, Index};
use crate::package::manifest::{DatabaseListing, Layout, MANIFEST_TABLE};
use crate::package::{LAKE_FOLDER, is_package_name};
use crate::runtime::{Context, parallel};
use crate::sqlite::file::Database;
use crate::sqlite::schema;
use crate::store::{Location, disk, staged};
use crate::text::some_of;

/// How deep folders and indexes may nest.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Resolved {
    pub inputs: Vec<Input>,
    /// What was named or listed but cannot be used.
    pub faults: Vec<Error>,
}

pub fn resolve(paths: &[PathBuf], context: &Context) -> Resolved {
    let mut resolver = Resolver {
        context,
        resolved: Resolved::default(),
        seen: HashSet::new(),
        open_indexes: Vec::new(),
    };
    for path in paths {
        resolver.named(Path::new(""), path);
    }
    resolver.resolved
}

struct Resolver<'c> {
    context: &'c Context,
    resolved: Resolved,
    seen: HashSet<PathBuf>,
    open_indexes: Vec<PathBuf>,
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_index_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// What a search of a folder has found.
#[derive(Default)]
struct Found {
    files: Vec<PathBuf>,
    packages: Vec<PathBuf>,
    /// Links may lead to a folder twice.
    visited: HashSet<PathBuf>,
}

impl Resolver<'_> {
    /// Follows a name that the user gave, or that an index in `folder` lists.
    fn named(&mut self, folder: &Path, name: &Path) {
        let result = Location::parse(name).and_then(|location| match location {
            Location::Local(name) => self.on_disk(folder, &name),
            file if is_index_name(file.as_ref()) => self.index(&file),
            package => self.index(&package.join(index::FILE_NAME)),
        });
        self.resolved.faults.extend(result.err());
    }

    fn on_disk(&mut self, folder: &Path, name: &Path) -> Result<()> {
        let path = if folder == Path::new(".") {
            name.to_owned()
        } else {
            folder.join(name)
        };
        // A name that exists is no pattern, whatever brackets it holds.
        let paths = if disk::metadata(&path)?.is_some() {
            vec![path]
        } else {
            self.matches(folder, name, &path)?
        };
        for path in paths {
            let result = self.existing(&path);
            self.resolved.faults.extend(result.err());
        }
        Ok(())
    }

    fn matches(&self, folder: &Path, name: &Path, path: &Path) -> Result<Vec<PathBuf>> {
        let listed = self
            .open_indexes
            .last()
            .map(|index| format!(", but {} lists it", index.display()))
            .unwrap_or_default();
        if !wildcards::has_wildcards(name.as_os_str()) {
            return Err(Error::input(path, format!("does not exist{listed}")));
        }
        let mut found = wildcards::expand(folder, name).reading(path)?;
        let is_companion = |path: &PathBuf| {
            ["-wal", "-shm", "-journal"]
                .iter()
                .any(|ending| path.to_string_lossy().ends_with(ending))
        };
        found.retain(|path| !is_companion(path) && !self.open_indexes.contains(&real_path(path)));
        if found.is_empty() {
            Err(Error::input(
                path,
                format!("does not exist and matches nothing{listed}"),
            ))
        } else {
            Ok(found)
        }
    }

    fn existing(&mut self, path: &Path) -> Result<()> {
        let index = path.join(index::FILE_NAME);
        if is_index_name(path) && !path.is_dir() {
            self.index(&Location::on_disk(path))
        } else if is_package_name(&real_path(path)) && index.is_file() || is_our_package(path) {
            self.index(&Location::Local(index))
        } else if path.is_dir() {
            self.folder(path)
        } else {
            self.add(Input::Database {
                path: path.to_owned(),
                listing: None,
            });
            Ok(())
        }
    }

    fn add(&mut self, input: Input) {
        if self.seen.insert(real_path(input.path())) {
            self.resolved.inputs.push(input);
        } else {
            self.context.warn(format!(
                "{} is given more than once; it counts once",
                input.path().display()
            ));
        }
    }

    fn index(&mut self, path: &Location) -> Result<()> {
        let real = real_path(path.as_ref());
        if self.open_indexes.contains(&real) {
            return Err(Error::input(
                path,
                "lists itself, directly or through another index",
            ));
        }
        if self.open_indexes.len() == MAX_DEPTH {
            return Err(Error::input(
                path,
                format!("lies beyond the limit of {MAX_DEPTH} nested indexes"),
            ));
        }
        let Index {
            folder,
            files,
            manifest,
            ..
        } = Index::read(path)?;
        let listings = manifest
            .as_ref()
            .map(|manifest| manifest.databases.clone())
            .unwrap_or_default();
        match manifest.filter(|manifest| manifest.layout == Layout::Parquet) {
            Some(manifest) => self.add(Input::Parquet {
                index: path.to_owned(),
                manifest: Arc::new(manifest),
            }),
            None if files.is_empty() => return Err(Error::input(path, "lists no files")),
            None if path.is_remote() => {
                return Err(Error::input(
                    path,
                    "lists databases, which must be copied to a disk first",
                ));
            }
            None => {}
        }
        let mut listings: HashMap<String, DatabaseListing> = listings
            .into_iter()
            .map(|listing| (listing.path.clone(), listing))
            .collect();
        self.open_indexes.push(real);
        for file in &files {
            let before = self.resolved.inputs.len();
            self.named(folder.as_ref(), Path::new(file));
            if let [Input::Database { listing, .. }] = &mut self.resolved.inputs[before..] {
                *listing = listings.remove(file).or(listing.take());
            }
        }
        self.open_indexes.pop();
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        let mut found = Found::default();
        self.walk(folder, 0, &mut found)?;
        self.pass_over_other_files(folder, &mut found.files)?;
        let is_output = |path: &PathBuf| Ok(is_our_database(path));
        let are_outputs = parallel::map(self.context.threads, &found.files, is_output)?;
        let mut captures = Vec::new();
        let mut outputs = Vec::new();
        for (path, is_output) in found.files.into_iter().zip(are_outputs) {
            if is_output {
                outputs.push(path);
            } else {
                captures.push(path);
            }
        }
        outputs.extend(found.packages);
        if captures.is_empty() && outputs.is_empty() {
            return self.folder_without_inputs(folder);
        }
        if !captures.is_empty() && !outputs.is_empty() {
            let names = some_of(outputs.iter().map(|path| path.display()));
            self.context.note(format!(
                "passing over earlier outputs and packages in {}: {names}",
                folder.display()
            ));
        }
        let chosen = if captures.is_empty() {
            outputs
        } else {
            captures
        };
        for path in chosen {
            let result = self.existing(&path);
            self.resolved.faults.extend(result.err());
        }
        Ok(())
    }

    /// Keeps only captures. Configurations and logs share their extensions.
    fn pass_over_other_files(&self, folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
        let are_captures = parallel::map(self.context.threads, files, |path| Ok(is_capture(path)))?;
        let mut are_captures = are_captures.into_iter();
        let others: Vec<PathBuf> = files
            .extract_if(.., |_| are_captures.next() == Some(false))
            .collect();
        if !others.is_empty() {
            let names = some_of(others.iter().map(|path| path.display()));
            self.context.note(format!(
                "passing over files in {} that are not read as captures: {names}",
                folder.display()
            ));
        }
        Ok(())
    }

    fn folder_without_inputs(&mut self, folder: &Path) -> Result<()> {
        let index = folder.join(index::FILE_NAME);
        if index.is_file() {
            return self.index(&Location::Local(index));
        }
        let mut cause = format!("holds no capture ({}) and no package", capture_patterns());
        if looks_like_lake(folder) {
            cause.push_str("; if it is a lake, name one of its runs with --run");
        }
        Err(Error::input(folder, cause))
    }

    fn walk(&mut self, folder: &Path, depth: usize, found: &mut Found) -> Result<()> {
        if depth == MAX_DEPTH {
            return Err(Error::input(
                folder,
                format!("lies beyond the limit of {MAX_DEPTH} nested folders"),
            ));
        }
        if !found.visited.insert(real_path(folder)) {
            return Ok(());
        }
        let entries = fs::read_dir(folder)
            .reading(folder)?
            .map(|entry| entry.map(|entry| entry.path()));
        let mut paths: Vec<PathBuf> = entries.collect::<Result<_, _>>().reading(folder)?;
        paths.sort();
        paths.retain(|path| !(path.ends_with(LAKE_FOLDER) && looks_like_lake(folder)));
        for path in paths.into_iter().filter(|path| !staged::is_workspace(path)) {
            if !disk::metadata(&path)?.is_some_and(|found| found.is_dir()) {
                found
                    .files
                    .extend(has_known_extension(&path).then_some(path));
            } else if is_package_name(&path) || is_our_package(&path) {
                found.packages.push(path);
            } else if let Err(error) = self.walk(&path, depth + 1, found) {
                self.resolved.faults.push(error);
            }
        }
        Ok(())
    }
}

fn looks_like_lake(folder: &Path) -> bool {
    ["runs", "_writers"]
        .iter()
        .any(|name| folder.join(name).is_dir())
}

/// Finds the output of a merge that has been renamed to something other than `*.rpdb`.
fn is_our_package(folder: &Path) -> bool {
    let index = folder.join(index::FILE_NAME);
    let manifest = || {
        Index::read_unchecked(&Location::on_disk(&index))
            .ok()?
            .manifest
    };
    index.is_file() && manifest().is_some_and(|manifest| manifest.layout != Layout::Gathered)
}

fn is_our_database(path: &Path) -> bool {
    let entries = Database::open(path, path).and_then(|database| schema::read(&Arc::new(database)));
    entries.is_ok_and(|entries| entries.iter().any(|entry| entry.name == MANIFEST_TABLE))
}
