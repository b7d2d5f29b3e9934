//! Adds a run to a lake, unless it is there already.
//!
//! All files are written aside before the lake is touched, so a bad input or a full disk most
//! likely stops an export while it has changed nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::files::{FileSink, TableFiles};
use super::ledger::{Delivery, NewTable, RUNS, name_is_taken, refuse_other_types};
use super::open::{Lake, TableFormat};
use super::piece::{self, Piece};
use super::root::Root;
use super::runs::{self, RunRow};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::Remote;
use crate::partition::TimeColumns;
use crate::run::Run;
use crate::store::staged::Staged;
use crate::store::{Location, disk};
use crate::text::{count, some_of};

/// The tables of events that some subject is made from.
const EXPORTED_EVENTS: [&str; 5] = [
    "rocpd_kernel_dispatch",
    "rocpd_region",
    "rocpd_sample",
    "rocpd_memory_copy",
    "rocpd_memory_allocate",
];

pub struct Request<'a> {
    pub to: &'a Location,
    pub name: &'a str,
    pub format: Option<TableFormat>,
    pub tags: BTreeMap<String, String>,
    pub replace: bool,
}

/// The rows of each table, or `None` if the lake had the run already.
pub fn export(
    run: &Run,
    request: &Request<'_>,
    remote: Option<&dyn Remote>,
) -> Result<Option<Vec<(String, u64)>>> {
    let format = format_of(request.to, request.format)?;
    // A local lake's files are made inside it, so that they take their places by renaming.
    let workspace = match request.to {
        Location::Local(folder) => folder.join("export"),
        Location::S3(_) => std::env::temp_dir().join("rankfold"),
    };
    let staged = Staged::new(&disk::absolute(&workspace))?;
    let lake = Lake {
        root: Root::open(request.to)?,
        format,
    };
    run.verify_checksums()?;
    let fingerprint = runs::fingerprint(run)?;
    let tags = serde_json::to_string(&request.tags).or_bug()?;
    if let Some(row) = equal_run(&lake, run, request, &fingerprint)?
        && (row.tags == tags || !request.replace)
    {
        warn_of_other_tags(run, &row, &tags);
        return Ok(None);
    }

    warn_of_events_left_out(run)?;
    let folder = staged.path();
    std::fs::create_dir(&folder).writing(request.to)?;
    let subjects = write_subjects(run, &folder, request.to.as_ref(), remote)?;
    let rows_of = |table: &NewTable| table.files.iter().map(|file| file.rows).sum();
    let counts: Vec<(String, u64)> = subjects
        .iter()
        .map(|table| (table.name.clone(), rows_of(table)))
        .collect();
    let mut row = FileSink::new(&folder, request.to.as_ref(), &[]);
    runs::describe(run, &fingerprint, &tags, &counts).pour(&mut row)?;
    let delivery = Delivery {
        run: request.name,
        fingerprint: &fingerprint,
        may_replace: request.replace,
        folder: &folder,
        subjects,
        row: join_pieces(run, request.to.as_ref(), RUNS, [row.finish()?])?,
    };

    // Another export may have begun this lake meanwhile, or landed under this name.
    format_of(request.to, Some(format))?;
    lake.ledger().publish(&delivery)?;
    format_of(request.to, Some(format))?;
    let (_, rows) = lake.read(&[], Some(request.name))?;
    let Some(row) = rows.iter().find(|row| row.fingerprint == fingerprint) else {
        return Err(name_is_taken(request.name));
    };
    warn_of_other_tags(run, row, &tags);
    Ok(Some(counts))
}

fn format_of(lake: &Location, asked: Option<TableFormat>) -> Result<TableFormat> {
    let Some(Lake { format, .. }) = Lake::find(lake)? else {
        return Ok(asked.unwrap_or(TableFormat::Delta));
    };
    if asked.is_some_and(|asked| asked != format) {
        let cause = format!("holds {format:?} tables, and one lake has one --table-format");
        return Err(Error::output(lake, cause));
    }
    Ok(format)
}

/// The run's row, if every reader finds just this data under its name.
///
/// Refuses other data under the name, unless it may be replaced.
fn equal_run(
    lake: &Lake,
    run: &Run,
    request: &Request<'_>,
    fingerprint: &str,
) -> Result<Option<RunRow>> {
    let (state, rows) = lake.read(&[], None)?;
    let row = rows.into_iter().find(|row| row.run == request.name);
    let Some(row) = row.filter(|row| !state.withdrawn.contains(&row.run)) else {
        return Ok(None);
    };
    let objection = if row.fingerprint == fingerprint {
        changed_table(lake, run, request.name)?
    } else {
        Some(name_is_taken(request.name))
    };
    match objection {
        None => Ok(Some(row)),
        Some(_) if request.replace => Ok(None),
        Some(error) => Err(error),
    }
}

/// An error about a table to which another program has added rows of the run, or lost some.
fn changed_table(lake: &Lake, run: &Run, name: &str) -> Result<Option<Error>> {
    let (state, rows) = lake.read(&piece::subject_names(&run.schema)?, Some(name))?;
    for (table, exported) in rows.iter().flat_map(|row| &row.counts) {
        let files = state
            .table(table)
            .into_iter()
            .flat_map(|table| &table.files);
        let present: u64 = files.map(|file| file.listing.rows).sum();
        if present as i64 != *exported {
            let cause = format!(
                "has {} of the run {name:?}, where {exported} were exported; pass --replace to \
                 export it again",
                count(present, "row")
            );
            return Ok(Some(Error::output(lake.root.join(table), cause)));
        }
    }
    Ok(None)
}

fn warn_of_other_tags(run: &Run, row: &RunRow, tags: &str) {
    if row.tags != tags {
        let kept = &row.tags;
        run.context.warn(format!(
            "the run keeps its tags {kept}; pass --replace to change them"
        ));
    }
}

fn warn_of_events_left_out(run: &Run) -> Result<()> {
    let mut left_out = BTreeSet::new();
    for table in run
        .partitions
        .iter()
        .flat_map(|partition| partition.tables())
    {
        if !EXPORTED_EVENTS.contains(&table.base())
            && TimeColumns::of(&table.definition).is_some()
            && table.estimated_rows()? > 0
        {
            left_out.insert(table.base());
        }
    }
    if !left_out.is_empty() {
        run.context.warn(format!(
            "a lake has no table for the events in {}; a merge keeps them",
            some_of(left_out)
        ));
    }
    Ok(())
}

/// `lake` is what errors call the output.
fn write_subjects(
    run: &Run,
    folder: &Path,
    lake: &Path,
    remote: Option<&dyn Remote>,
) -> Result<Vec<NewTable>> {
    let subjects = piece::subjects(&run.schema)?;
    let group_size = run
        .partitions
        .len()
        .div_ceil(piece::pieces_per_table(remote, &run.context));
    let groups = run.partitions.chunks(group_size);
    let mut pieces = Vec::new();
    for subject in &subjects {
        pieces.extend(groups.clone().map(|partitions| Piece {
            select: subject.select().to_owned(),
            partitions: partitions.to_vec(),
            schema: Arc::clone(&run.schema),
            folder: folder.to_owned(),
            name: lake.join(&subject.name),
        }));
    }
    let mut written = piece::write_all(pieces, remote, &run.context)?.into_iter();
    subjects
        .iter()
        .map(|subject| {
            join_pieces(
                run,
                lake,
                &subject.name,
                written.by_ref().take(groups.len()),
            )
        })
        .collect()
}

fn join_pieces(
    run: &Run,
    lake: &Path,
    name: &str,
    pieces: impl IntoIterator<Item = TableFiles>,
) -> Result<NewTable> {
    let mut table = NewTable {
        name: name.to_owned(),
        columns: Vec::new(),
        files: Vec::new(),
    };
    for piece in pieces {
        refuse_other_types(lake.join(name), &table.columns, &piece.columns)?;
        table.columns = piece.columns;
        table.files.extend(piece.files);
        for warning in piece.warnings {
            run.context.warn(warning);
        }
    }
    if table.files.iter().any(|file| file.rows > 0) {
        table.files.retain(|file| file.rows > 0);
    } else {
        table.files.truncate(1);
    }
    Ok(table)
}
