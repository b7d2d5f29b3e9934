//! `package`: indexes databases where they are, or gathers them in one folder.
//!
//! Gathering first gives every database a second, whole copy in the package, then writes the index,
//! and only then removes the sources. Its plan lies in the package meanwhile, so a later run can
//! finish it. A lease on the package keeps a second command out for as long as the first one works.

mod transfer;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::package::index::{self, Index};
use crate::package::manifest::{DatabaseListing, Layout, Manifest};
use crate::package::overwrite::is_same_file;
use crate::package::{self, EXTENSION};
use crate::partition::{Partition, warn_of_secrets};
use crate::runtime::{Context, parallel};
use crate::source::{self, Input};
use crate::sqlite::file::refuse_hot_journal;
use crate::store::lease::Lease;
use crate::store::staged::{files_under, is_workspace, sweep, sync_folder, write_file};
use crate::store::{Location, disk};
use crate::text::some_of;

const PLAN_FILE: &str = ".rankfold-unfinished.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    InPlace,
    Move,
    Copy,
}

pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub folder: Option<&'a Path>,
    pub mode: Mode,
    pub skip_bad: bool,
}

pub struct Outcome {
    pub index: PathBuf,
    pub databases: usize,
    pub skipped: Vec<Error>,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    request: String,
    mode: Mode,
    /// Each source with its name in the package.
    transfers: Vec<(PathBuf, String)>,
}

impl Request<'_> {
    /// Equal for two runs of the same command.
    fn digest(&self) -> String {
        let inputs: Vec<PathBuf> = self
            .inputs
            .iter()
            .map(|path| std::path::absolute(path).unwrap_or_default())
            .collect();
        format!(
            "{:016x}",
            xxhash_rust::xxh3::xxh3_64(format!("{:?} {inputs:?}", self.mode).as_bytes())
        )
    }

    fn folder(&self) -> PathBuf {
        match (self.folder, self.mode) {
            (Some(folder), _) => package::with_extension(folder, EXTENSION),
            (None, Mode::InPlace) => PathBuf::from("."),
            (None, _) => {
                let mut here = fs::read_dir(".")
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| PathBuf::from(entry.file_name()));
                here.find(|folder| {
                    Plan::read(folder).is_some_and(|plan| plan.request == self.digest())
                })
                .unwrap_or_else(package::timestamped_name)
            }
        }
    }
}

pub fn package(request: &Request<'_>, context: &Context) -> Result<Outcome> {
    let folder = request.folder();
    let lease = Lease::acquire(&folder)?;
    let index = folder.join(index::FILE_NAME);
    let done = |databases: usize, skipped| {
        Ok(Outcome {
            index: index.clone(),
            databases,
            skipped,
        })
    };
    if let Some(plan) = Plan::read(&folder) {
        context.note(format!(
            "finishing the interrupted work on {}",
            folder.display()
        ));
        plan.carry_out(&folder, &lease, context)?;
        // A shell wildcard now matches fewer files, but only ones that the plan had.
        let was_planned = |input: &PathBuf| {
            plan.transfers
                .iter()
                .any(|(source, _)| Some(source) == real_location(input).as_ref())
        };
        if plan.request == request.digest() || request.inputs.iter().all(was_planned) {
            return done(plan.transfers.len(), Vec::new());
        }
    }
    let earlier = index
        .exists()
        .then(|| Index::read(&Location::on_disk(&index)))
        .transpose()?
        .and_then(|index| index.manifest);
    let resolved = source::resolve(request.inputs, context);
    match earlier {
        Some(manifest) if manifest.layout == Layout::Parquet => {
            return Err(Error::output(
                &folder,
                "is a Parquet package, whose index must stay; choose another folder",
            ));
        }
        Some(manifest)
            if manifest.request == Some(request.digest())
                && request.mode == Mode::Move
                && resolved.inputs.is_empty() =>
        {
            return done(manifest.databases.len(), Vec::new());
        }
        _ => {}
    }
    let (sources, skipped) = usable_sources(resolved, request.skip_bad, context)?;
    if request.mode == Mode::InPlace {
        index_in_place(&folder, &sources, request.folder.is_some(), &lease, context)?;
    } else {
        let plan = Plan {
            request: request.digest(),
            mode: request.mode,
            transfers: name_sources(&folder, &sources)?,
        };
        refuse_to_orphan(
            &folder,
            &plan
                .transfers
                .iter()
                .map(|(_, name)| folder.join(name))
                .collect::<Vec<_>>(),
        )?;
        plan.start(&folder, &lease, context)?;
    }
    done(sources.len(), skipped)
}

/// The path with its folder resolved. A link to a database stays a link.
fn real_location(path: &Path) -> Option<PathBuf> {
    Some(
        std::path::absolute(path)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()?
            .join(path.file_name()?),
    )
}

fn usable_sources(
    resolved: source::Resolved,
    skip_bad: bool,
    context: &Context,
) -> Result<(Vec<PathBuf>, Vec<Error>)> {
    let open = |input: &Input| match input {
        Input::Parquet { index, .. } => Err(Error::input(
            index,
            "is a Parquet package, and `package` gathers databases; use `merge`",
        )),
        Input::Database { path, .. } if path.to_str().is_none() => Err(Error::input(
            path,
            "has a name that is not UTF-8, which an index cannot hold",
        )),
        Input::Database { path, .. } if refuse_hot_journal(path, path).is_err() => {
            context.warn(format!(
                "{} has a hot journal, which stays with it",
                path.display()
            ));
            Ok(Vec::new())
        }
        Input::Database { .. } => source::open(input, context)?
            .into_iter()
            .map(Partition::new)
            .collect::<Result<Vec<_>>>(),
    };
    let opened = parallel::map(context.threads, &resolved.inputs, |input| Ok(open(input)))?;
    let (mut sources, mut skipped) = (Vec::new(), resolved.faults);
    for (input, result) in resolved.inputs.iter().zip(&opened) {
        match result {
            Ok(_) => sources.push(
                real_location(input.path())
                    .ok_or_else(|| Error::input(input.path(), "has vanished"))?,
            ),
            Err(error) => skipped.push(error.clone()),
        }
    }
    if let Some(error) = skipped
        .iter()
        .find(|error| !skip_bad || sources.is_empty() || error.kind() != ErrorKind::Input)
    {
        return Err(error.clone());
    }
    skipped
        .iter()
        .for_each(|error| context.warn(format!("skipped {error}")));
    warn_of_secrets(opened.iter().flatten().flatten(), context);
    Ok((sources, skipped))
}

/// A database that lies in the package but not in its index would be lost to every reader.
fn refuse_to_orphan(folder: &Path, listed: &[PathBuf]) -> Result<()> {
    let listed: HashSet<PathBuf> = listed
        .iter()
        .filter_map(|path| real_location(path))
        .collect();
    let mut held = files_under(folder).unwrap_or_default();
    held.retain(|file| source::has_capture_extension(file) && !file.ancestors().any(is_workspace));
    held.retain(|file| {
        real_location(&folder.join(file)).is_none_or(|file| !listed.contains(&file))
    });
    if held.is_empty() {
        return Ok(());
    }
    let names = some_of(held.iter().map(|file| file.display()));
    Err(Error::output(
        folder,
        format!("already holds other databases ({names}); to extend it, name it among the inputs"),
    ))
}

fn index_in_place(
    folder: &Path,
    sources: &[PathBuf],
    is_package: bool,
    lease: &Lease,
    context: &Context,
) -> Result<()> {
    if is_package {
        refuse_to_orphan(folder, sources)?;
    }
    let whole = std::path::absolute(folder).writing(folder)?;
    let existing = whole.ancestors().find_map(|ancestor| {
        Some((
            ancestor.canonicalize().ok()?,
            whole.strip_prefix(ancestor).ok()?,
        ))
    });
    let real = existing.map_or(whole.clone(), |(existing, missing)| existing.join(missing));
    let entries: Vec<(PathBuf, String)> = sources
        .iter()
        .map(|source| (source.clone(), relative(source, &real)))
        .collect();
    write_index(folder, &entries, None, lease, context)
}

fn relative(path: &Path, folder: &Path) -> String {
    let shared = path
        .components()
        .zip(folder.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared))
        .collect::<PathBuf>()
        .to_string_lossy()
        .into_owned()
}

/// `entries` has each file with the path that the index gives it.
fn write_index(
    folder: &Path,
    entries: &[(PathBuf, String)],
    request: Option<String>,
    lease: &Lease,
    context: &Context,
) -> Result<()> {
    let listing = |(file, path): &(PathBuf, String)| {
        Ok(DatabaseListing {
            path: path.clone(),
            bytes: disk::size(file)?,
            sha256: Some(Location::on_disk(file).sha256()?),
        })
    };
    let manifest = Manifest {
        databases: parallel::map(context.threads, entries, listing)?,
        request,
        ..Manifest::new(Layout::Gathered)
    };
    lease.confirm()?;
    write_file(
        &folder.join(index::FILE_NAME),
        index::render(&manifest)?.as_bytes(),
    )
}

/// Keeps each file's name where it can, and otherwise puts the name of its folder, the host, in
/// front.
fn name_sources(folder: &Path, sources: &[PathBuf]) -> Result<Vec<(PathBuf, String)>> {
    let name_of = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let is_inside = |source: &Path| {
        source
            .parent()
            .is_some_and(|parent| is_same_file(parent, folder))
    };
    let mut uses: HashMap<String, usize> = HashMap::new();
    sources
        .iter()
        .for_each(|source| *uses.entry(name_of(source).to_lowercase()).or_default() += 1);
    let mut taken: HashSet<String> = sources
        .iter()
        .filter(|source| is_inside(source))
        .map(|source| name_of(source).to_lowercase())
        .collect();
    taken.insert(index::FILE_NAME.to_owned());
    let mut transfers = Vec::new();
    for source in sources {
        let (name, host) = (name_of(source), name_of(source.parent().unwrap_or(source)));
        let own = (uses[&name.to_lowercase()] == 1).then(|| name.clone());
        let mut candidates = own
            .into_iter()
            .chain([format!("{host}_{name}")])
            .chain((2..).map(|number| format!("{host}_{number}_{name}")));
        let chosen = loop {
            let candidate = if is_inside(source) {
                break name.clone();
            } else {
                candidates.next().unwrap_or_default()
            };
            if !taken.contains(&candidate.to_lowercase())
                && transfer::is_free_or_equal(source, &folder.join(&candidate))?
            {
                break candidate;
            }
        };
        taken.insert(chosen.to_lowercase());
        transfers.push((source.clone(), chosen));
    }
    Ok(transfers)
}

impl Plan {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(PLAN_FILE)).ok()?).ok()
    }

    /// A failure before the index is written takes back all that was added.
    fn start(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        let targets = self.transfers.iter().map(|(_, name)| folder.join(name));
        let added: Vec<PathBuf> = targets.filter(|target| !target.exists()).collect();
        write_file(&folder.join(PLAN_FILE), &serde_json::to_vec(self).or_bug()?)?;
        self.place(folder, lease, context).inspect_err(|_| {
            // Only if every source is still there can the copies go.
            if lease.confirm().is_ok() && self.transfers.iter().all(|(source, _)| source.exists()) {
                added
                    .iter()
                    .for_each(|target| drop(transfer::remove(target)));
                let _ = fs::remove_file(folder.join(PLAN_FILE));
            }
        })?;
        self.finish(folder, lease, context)
    }

    fn carry_out(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        self.place(folder, lease, context)?;
        self.finish(folder, lease, context)
    }

    fn place(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        let progress = context.progress("gathering", self.transfers.len());
        let entries = parallel::map(context.threads, &self.transfers, |(source, name)| {
            progress.advance(1);
            transfer::place(source, &folder.join(name), self.mode == Mode::Move)
                .map(|()| (folder.join(name), name.clone()))
        })?;
        sync_folder(folder).writing(folder)?;
        write_index(folder, &entries, Some(self.request.clone()), lease, context)
    }

    fn finish(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        if self.mode == Mode::Move {
            parallel::map(context.threads, &self.transfers, |(source, name)| {
                lease.confirm()?;
                transfer::remove_source(source, &folder.join(name))
            })?;
        }
        lease.confirm()?;
        sweep(folder);
        fs::remove_file(folder.join(PLAN_FILE))
            .and_then(|()| sync_folder(folder))
            .writing(folder)
    }
}
