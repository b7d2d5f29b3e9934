//! Writes a run as a Parquet package, on a disk or on S3.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::cells::{Chunk, ColumnRequest};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::{Split, split};
use crate::package::index::{self, Index};
use crate::package::manifest::{ColumnListing, Layout, Manifest, TableListing};
use crate::package::overwrite;
use crate::parquet::{Encoded, Encoding, Listing, TableWriter};
use crate::partition::EventTimes;
use crate::run::Run;
use crate::runtime::{Context, parallel};
use crate::store::staged::{Staged, files_under};
use crate::store::{Location, s3};
use crate::text::path_segment;
use crate::time::Span;

/// A Parquet file has at most 32,767 row groups, and readers hold all their metadata.
const MAX_ROW_GROUPS: usize = 2048;

/// One file of one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub base: String,
    pub columns: Vec<ColumnRequest>,
    pub path: PathBuf,
    pub row_groups: Vec<Vec<Split>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    listing: Listing,
    tallies: Vec<Tally>,
}

/// What one unit turned out to hold.
#[derive(Debug, Serialize, Deserialize)]
struct Tally {
    position: usize,
    rows: u64,
    span: Option<Span>,
}

/// Whoever writes the parts: this process's threads, or a cluster.
pub trait PartWriter {
    /// The most row groups that one part should have, when all tables together have `total`.
    fn part_size(&self, total: usize) -> usize;
    /// One result for each part, in order. A writer may add to a part's file name.
    fn write(&self, parts: Vec<Part>, folder: &Path, name: &Path) -> Result<Vec<Written>>;
}

impl PartWriter for Context {
    fn part_size(&self, _: usize) -> usize {
        MAX_ROW_GROUPS
    }

    fn write(&self, parts: Vec<Part>, folder: &Path, name: &Path) -> Result<Vec<Written>> {
        let encodings: Vec<Encoding> = parts
            .iter()
            .map(|part| Encoding::new(&part.columns))
            .collect::<Result<_>>()?;
        // A table without rows still gets a file, so that readers learn its columns.
        let tasks: Vec<(usize, usize)> = parts
            .iter()
            .enumerate()
            .flat_map(|(number, part)| {
                (0..part.row_groups.len().max(1)).map(move |group| (number, group))
            })
            .collect();
        let (mut written, mut open) = (Vec::new(), None);
        let progress = self.progress("merging", tasks.len());
        parallel::pipeline(
            self.threads,
            &tasks,
            |&(number, group)| parts[number].encode(group, &encodings[number]),
            |&(number, group), (encoded, tallies)| {
                progress.advance(1);
                let (mut writer, mut all) = match open.take() {
                    Some(open) => open,
                    None => (
                        TableWriter::create(folder, &parts[number].path, name, &encodings[number])?,
                        Vec::new(),
                    ),
                };
                writer.append(encoded)?;
                all.extend(tallies);
                if group + 1 < parts[number].row_groups.len() {
                    open = Some((writer, all));
                } else {
                    written.push(Written {
                        listing: writer.finish()?,
                        tallies: all,
                    });
                }
                Ok(())
            },
        )?;
        Ok(written)
    }
}

impl Part {
    fn encode(&self, group: usize, encoding: &Encoding) -> Result<(Encoded, Vec<Tally>)> {
        let units = self.row_groups.get(group).map_or(&[][..], Vec::as_slice);
        let mut tallies: Vec<Tally> = units
            .iter()
            .map(|unit| Tally {
                position: unit.position,
                rows: 0,
                span: None,
            })
            .collect();
        let chunks = units.iter().zip(&mut tallies).flat_map(|(unit, tally)| {
            let times = unit
                .partition
                .table(&self.base)
                .and_then(|table| EventTimes::new(&unit.partition, table, &self.columns).ok()?);
            unit.read(&self.base, &self.columns)
                .inspect(move |chunk: &Result<Chunk>| {
                    let Ok(chunk) = chunk else { return };
                    tally.rows += chunk.rows() as u64;
                    tally.span = Span::covering([
                        tally.span,
                        times.as_ref().and_then(|times| times.span(chunk)),
                    ]);
                })
        });
        Ok((encoding.encode(chunks)?, tallies))
    }
}

pub fn write(run: &Run, target: &Path, writer: &dyn PartWriter) -> Result<Outcome> {
    crate::merge::prepare(run)?;
    let manifest = if let Location::S3(address) = Location::parse(target)? {
        write_remote(run, &address, writer)?
    } else {
        write_local(run, target, writer)?
    };
    let files = || manifest.tables.iter().flat_map(|table| &table.files);
    let (rows, bytes) = (
        files().map(|file| file.rows).sum(),
        files()
            .flat_map(Listing::files)
            .map(|file| file.bytes)
            .sum(),
    );
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows,
        bytes,
    })
}

fn write_local(run: &Run, target: &Path, writer: &dyn PartWriter) -> Result<Manifest> {
    overwrite::check_package(target, &run.files)?;
    let staged = Staged::new(target)?;
    let manifest = fill(run, &staged.path(), target, "part", writer)?;
    overwrite::commit_package(staged, target, &run.files)?;
    Ok(manifest)
}

/// S3 cannot rename a folder. So the files get names of their own, and the index switches to them at once.
fn write_remote(run: &Run, target: &s3::Address, writer: &dyn PartWriter) -> Result<Manifest> {
    let index = target.join(Path::new(index::FILE_NAME));
    if run.files.iter().any(|file| file == index.as_ref()) {
        return Err(Error::output(
            target,
            "is also an input, and inputs are never overwritten; choose another output name",
        ));
    }
    let mut earlier = Default::default();
    if index.exists()? {
        let manifest = Index::read_unchecked(&Location::S3(index.clone()))?
            .manifest
            .filter(|manifest| manifest.layout == Layout::Parquet);
        earlier = overwrite::listed_files(&manifest.ok_or_else(|| {
            Error::output(
                target,
                "holds an index that no merge wrote, so it is not replaced",
            )
        })?);
    }
    let temporary = tempfile::Builder::new()
        .prefix("rankfold-")
        .tempdir()
        .inspect(|folder| crate::runtime::leftovers::track(folder.path()))
        .writing(std::env::temp_dir())?;
    let folder = temporary.path().join("new");
    let manifest = fill(
        run,
        &folder,
        target.as_ref(),
        &format!("part-{}", uuid::Uuid::new_v4().simple()),
        writer,
    )?;
    let is_data = |file: &PathBuf| file != Path::new(index::FILE_NAME);
    let files: Vec<PathBuf> = overwrite::listed_files(&manifest)
        .into_iter()
        .filter(is_data)
        .collect();
    if let Err(error) = parallel::map(run.context.threads, &files, |file| {
        target.join(file).upload(&folder.join(file))
    }) {
        let _ = files.iter().try_for_each(|file| target.join(file).delete());
        return Err(error);
    }
    index.upload(&folder.join(index::FILE_NAME))?;
    earlier
        .into_iter()
        .filter(is_data)
        .try_for_each(|file| target.join(&file).delete())?;
    Ok(manifest)
}

/// Writes the whole package into `folder`.
fn fill(
    run: &Run,
    folder: &Path,
    name: &Path,
    stem: &str,
    writer: &dyn PartWriter,
) -> Result<Manifest> {
    fs::create_dir(folder).writing(name)?;
    let tables: Vec<_> = run.schema.stored_tables().collect();
    let groups = tables.iter().map(|table| {
        Ok(split::groups(split::units(run, &table.base, |table| {
            table.split(split::PIECE_ROWS)
        })?))
    });
    let groups: Vec<Vec<Vec<Split>>> = groups.collect::<Result<_>>()?;
    let part_size = writer
        .part_size(groups.iter().map(Vec::len).sum())
        .clamp(1, MAX_ROW_GROUPS);
    let (mut parts, mut owners) = (Vec::new(), Vec::new());
    for (owner, (table, groups)) in tables.iter().zip(&groups).enumerate() {
        for (number, row_groups) in groups
            .chunks(part_size)
            .chain(groups.is_empty().then_some(&[][..]))
            .enumerate()
        {
            let path =
                Path::new(&path_segment(&table.base)).join(format!("{stem}-{number:05}.parquet"));
            parts.push(Part {
                base: table.base.clone(),
                columns: table.stored_columns(),
                path,
                row_groups: row_groups.to_vec(),
            });
            owners.push(owner);
        }
    }
    let mut manifest = Manifest {
        partitions: crate::merge::records(run)?,
        ..Manifest::new(Layout::Parquet)
    };
    crate::merge::add_shapes(&mut manifest, run);
    for table in &tables {
        let columns = table
            .stored_columns()
            .into_iter()
            .map(|column| ColumnListing {
                name: column.name,
                kind: column.kind,
            })
            .collect();
        manifest.tables.push(TableListing {
            name: table.base.clone(),
            rows: 0,
            columns,
            files: Vec::new(),
        });
    }
    for (owner, Written { listing, tallies }) in
        owners.into_iter().zip(writer.write(parts, folder, name)?)
    {
        let table = &mut manifest.tables[owner];
        for tally in tallies.into_iter().filter(|tally| tally.rows > 0) {
            let record = &mut manifest.partitions[tally.position];
            let base = run.partitions[tally.position]
                .table(&table.name)
                .map_or(table.name.as_str(), |table| table.base());
            *record.rows.entry(base.to_owned()).or_default() += tally.rows;
            record.time_range = Span::covering([record.time_range, tally.span]);
        }
        table.rows += listing.rows;
        table.files.push(listing);
    }
    // A task that was retried elsewhere may have left a file behind.
    let listed = overwrite::listed_files(&manifest);
    files_under(folder)
        .writing(name)?
        .iter()
        .filter(|file| !listed.contains(*file))
        .try_for_each(|file| fs::remove_file(folder.join(file)))
        .writing(name)?;
    fs::write(folder.join(index::FILE_NAME), index::render(&manifest)?).writing(name)?;
    Ok(manifest)
}
