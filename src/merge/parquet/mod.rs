//! Writes a run as a Parquet package, on a disk or on S3.
//!
//! The plan writes the tables' files into a private folder and reports what they hold. From those
//! reports comes the index, and only then does the package take its name.

mod plan;
mod sink;

use std::fs;
use std::path::{Path, PathBuf};

use super::outcome::Outcome;
use super::records::manifest_of;
use crate::error::{Error, ErrorContext, Result};
use crate::exec::operator::{self, Plan};
use crate::exec::{Remote, reports, split};
use crate::package::index::{self, Index};
use crate::package::manifest::{ColumnListing, Layout, Manifest, TableListing};
use crate::package::overwrite;
use crate::parquet::Listing;
use crate::run::Run;
use crate::run::schema::TableSchema;
use crate::runtime::{leftovers, parallel};
use crate::store::staged::{Staged, files_under};
use crate::store::{Location, disk, s3};
use crate::time::Span;
use sink::{Destination, WrittenFile};

#[cfg(feature = "cluster")]
pub use sink::ParquetSink;

pub fn write(run: &Run, target: &Path, remote: Option<&dyn Remote>) -> Result<Outcome> {
    let manifest = match Location::parse(target)? {
        Location::S3(address) => write_to_s3(run, &address, remote)?,
        Location::Local(_) => write_to_disk(run, target, remote)?,
    };
    let files = || manifest.tables.iter().flat_map(|table| &table.files);
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows: files().map(|file| file.rows).sum(),
        bytes: files()
            .flat_map(Listing::files)
            .map(|file| file.bytes)
            .sum(),
    })
}

/// Writes into a new folder, for a caller that commits it. `name` is what errors call the output.
#[cfg(feature = "lake")]
pub fn write_aside(
    run: &Run,
    folder: &Path,
    name: &Path,
    remote: Option<&dyn Remote>,
) -> Result<()> {
    fill(run, &Destination::new(folder, name, remote), remote).map(drop)
}

pub fn plan_for(run: &Run, target: &Path, remote: Option<&dyn Remote>) -> Result<Plan> {
    plan::plan(run, &Destination::new(target, target, remote), remote)
}

fn write_to_disk(run: &Run, target: &Path, remote: Option<&dyn Remote>) -> Result<Manifest> {
    overwrite::check_package(target, &run.files)?;
    let staged = Staged::new(target)?;
    let destination = Destination::new(&disk::absolute(&staged.path()), target, remote);
    let manifest = fill(run, &destination, remote)?;
    overwrite::commit_package(staged, target, &run.files)?;
    Ok(manifest)
}

/// S3 cannot rename a folder. So the files get names of their own, and the index switches to them
/// at once.
fn write_to_s3(run: &Run, target: &s3::Address, remote: Option<&dyn Remote>) -> Result<Manifest> {
    let index = target.join(Path::new(index::FILE_NAME));
    let earlier_files = earlier_files(run, target, &index)?;
    let temporary = leftovers::temporary_folder()?;
    let folder = temporary.path().join("new");
    let destination = Destination {
        stem: format!("part-{}", uuid::Uuid::new_v4().simple()),
        ..Destination::new(&folder, target.as_ref(), remote)
    };
    let manifest = fill(run, &destination, remote)?;

    let files = data_files(&manifest);
    let upload = |file: &PathBuf| target.join(file).upload(&folder.join(file));
    if let Err(error) = parallel::map(run.context.threads, &files, upload) {
        let _ = files.iter().try_for_each(|file| target.join(file).delete());
        return Err(error);
    }
    index.upload(&folder.join(index::FILE_NAME))?;
    for file in earlier_files {
        target.join(&file).delete()?;
    }
    Ok(manifest)
}

/// The files of the package that a merge to S3 replaces. Refuses to replace anything else.
fn earlier_files(run: &Run, target: &s3::Address, index: &s3::Address) -> Result<Vec<PathBuf>> {
    if run.files.iter().any(|file| file == index.as_ref()) {
        return Err(Error::output(
            target,
            "is also an input, and inputs are never overwritten; choose another output name",
        ));
    }
    if !index.exists()? {
        return Ok(Vec::new());
    }
    match Index::read_unchecked(&Location::S3(index.clone()))?.manifest {
        Some(manifest) if manifest.layout == Layout::Parquet => Ok(data_files(&manifest)),
        _ => Err(Error::output(
            target,
            "holds an index that no merge wrote, so it is not replaced",
        )),
    }
}

fn data_files(manifest: &Manifest) -> Vec<PathBuf> {
    let files = overwrite::listed_files(manifest).into_iter();
    files
        .filter(|file| file != Path::new(index::FILE_NAME))
        .collect()
}

/// Writes the whole package into the destination's folder.
fn fill(run: &Run, destination: &Destination, remote: Option<&dyn Remote>) -> Result<Manifest> {
    let Destination { folder, name, .. } = destination;
    fs::create_dir(folder).writing(name)?;
    if remote.is_none() {
        split::select_rows(run)?;
    }
    let plan = plan::plan(run, destination, remote)?;
    let progress = run
        .context
        .progress("merging", operator::partition_count(&plan));
    let written = reports::collect(&plan, remote, &run.context, || progress.advance(1))?;

    let mut manifest = manifest_of(run, Layout::Parquet)?;
    manifest.tables = run.schema.stored_tables().map(empty_listing).collect();
    for file in written {
        add_file(&mut manifest, run, file)?;
    }
    // A task that was retried elsewhere may have left a file behind.
    let listed = overwrite::listed_files(&manifest);
    for file in files_under(folder).writing(name)? {
        if !listed.contains(&file) {
            fs::remove_file(folder.join(file)).writing(name)?;
        }
    }
    fs::write(folder.join(index::FILE_NAME), index::render(&manifest)?).writing(name)?;
    Ok(manifest)
}

fn empty_listing(table: &TableSchema) -> TableListing {
    let columns = table.stored_columns().into_iter();
    let columns = columns.map(|column| ColumnListing {
        name: column.name,
        kind: column.kind,
    });
    TableListing {
        name: table.base.clone(),
        rows: 0,
        columns: columns.collect(),
        files: Vec::new(),
    }
}

fn add_file(manifest: &mut Manifest, run: &Run, file: WrittenFile) -> Result<()> {
    for tally in file.tallies.iter().filter(|tally| tally.rows > 0) {
        // A process may spell the table's name in another case.
        let own_table = run.partitions[tally.process].table(&file.base);
        let base = own_table.map_or(&*file.base, |table| table.base());
        let record = &mut manifest.partitions[tally.process];
        *record.rows.entry(base.to_owned()).or_default() += tally.rows;
        record.time_range = Span::covering([record.time_range, tally.span]);
    }
    let table = manifest
        .tables
        .iter_mut()
        .find(|table| table.name == file.base);
    let table = table.ok_or_else(|| Error::internal("a file belongs to no table"))?;
    table.rows += file.listing.rows;
    table.files.push(file.listing);
    Ok(())
}
