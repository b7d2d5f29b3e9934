//! Adds a run to a lake, unless it is there already.
//!
//! All files are written aside before the lake is touched, so a bad input or a full disk most
//! likely stops an export while it has changed nothing. The run's package comes first, and the
//! tables are made from that, since a few of its columns or rows are far quicker to read.

use std::collections::BTreeMap;
use std::path::Path;

use super::ledger::{Delivery, LakeState, name_is_taken};
use super::open::{Lake, TableFormat};
use super::root::{self, Root};
use super::runs::{self, Contents, Labels, RunRow};
use super::table_writer::TableWriter;
use super::ticket::{self, Ticket, Work};
use super::{analyses, packages, piece, vacuum};
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::exec::Remote;
use crate::merge;
use crate::run::Run;
use crate::runtime::while_releasing_freed_memory;
use crate::store::Location;
use crate::text::count;

/// Where the run's package waits, in the workspace.
const PACKAGE: &str = "package";

pub struct Request<'a> {
    pub to: &'a Location,
    pub name: &'a str,
    pub format: Option<TableFormat>,
    pub tags: BTreeMap<String, String>,
    pub replace: bool,
    pub contents: Contents,
}

/// The rows of each table, or `None` if the lake had the run already.
pub fn export(
    run: &Run,
    request: &Request<'_>,
    remote: Option<&dyn Remote>,
) -> Result<Option<Vec<(String, u64)>>> {
    let format = format_of(request.to, request.format)?;
    let staged = root::workspace(request.to)?;
    let folder = staged.path();
    let lake = Lake::new(Root::open(request.to)?, format);
    run.verify_checksums()?;
    let fingerprint = runs::fingerprint(run)?;
    let labels = Labels {
        tags: serde_json::to_string(&request.tags).or_bug()?,
        job_options: runs::job_options(run, request.contents),
    };
    if let Some(row) = equal_run(&lake, request, &fingerprint)?
        && (differences(&row, &labels).is_empty() || !request.replace)
    {
        warn_of_differences(run, &row, &labels);
        let writers = ticket::writers_of(&lake.root, request.name)?;
        if writers.iter().any(|writer| !writer.may_live()) {
            tidy_up(&lake, run, request.name, &folder)?;
        }
        return Ok(None);
    }

    if format == TableFormat::Parquet {
        warn_of_ambiguous_name(run, request.name);
    }
    let known = lake.ledger().schemas(&piece::subject_names()?)?;
    merge::write_package_aside(run, &folder.join(PACKAGE), request.to.as_ref(), remote)?;
    let writer = TableWriter {
        run: &run.read_from(&folder.join(PACKAGE))?,
        folder: &folder,
        lake: request.to.as_ref(),
        known: &known,
    };
    let write_subjects = || -> Result<_> {
        let mut subjects = writer.events(remote)?;
        subjects.extend(writer.analyses(request.contents != Contents::Everything)?);
        Ok(subjects)
    };
    let subjects = if analyses::is_long(writer.run)? {
        while_releasing_freed_memory(write_subjects)?
    } else {
        write_subjects()?
    };
    let package = (request.contents != Contents::Events).then(packages::new_id);
    let delivery = Delivery {
        run: request.name,
        fingerprint: &fingerprint,
        may_replace: request.replace,
        folder: &folder,
        row: writer.row(runs::describe(
            run,
            &fingerprint,
            &labels,
            package.as_deref(),
            &subjects,
        ))?,
        subjects,
    };

    let work = Work {
        run: request.name.to_owned(),
        fingerprint: fingerprint.clone(),
        package: package.clone().unwrap_or_default(),
        job_options: labels.job_options.clone(),
    };
    // Another export may have begun this lake meanwhile.
    format_of(request.to, Some(format))?;
    let ticket = Ticket::take(&lake.root, &work)?;
    ticket::refuse_other_options(&lake.root, &work)?;
    let row = deliver(&lake, &delivery, &known, package, &ticket)?;
    format_of(request.to, Some(format))?;
    warn_of_differences(run, &row, &labels);
    tidy_up(&lake, run, request.name, &folder)?;
    let counts = delivery.subjects.iter();
    Ok(Some(
        counts
            .map(|table| (table.name.clone(), table.rows()))
            .collect(),
    ))
}

/// Returns the run's row, which is that of another export if one brought the same data meanwhile.
fn deliver(
    lake: &Lake,
    delivery: &Delivery<'_>,
    known: &LakeState,
    package: Option<String>,
    ticket: &Ticket<'_>,
) -> Result<RunRow> {
    let root = &lake.root;
    let run = delivery.run;
    let ledger = lake.ledger();
    ledger.prepare(delivery, known)?;
    let replaced = lake.read(&[], Some(run))?.1.pop();
    if let Some(id) = &package {
        packages::place(root, &delivery.folder.join(PACKAGE), run, id)?;
    }
    ticket.confirm()?;
    let refusal = match ledger.publish(delivery) {
        Ok(()) => None,
        Err(error) if error.kind() == ErrorKind::Refused => Some(error),
        // The commit may have landed though its answer was lost, so the package stays.
        Err(error) => return Err(error),
    };
    ticket.confirm()?;
    let row = lake.read(&[], Some(run))?.1.pop();
    let mut superseded = Vec::from_iter(package);
    // Delta keeps a replaced run for those who are reading it, until a vacuum.
    if lake.format == TableFormat::Parquet {
        superseded.extend(replaced.and_then(|row| row.package));
    }
    let current = row.as_ref().and_then(|row| row.package.as_ref());
    for id in superseded.iter().filter(|id| Some(*id) != current) {
        packages::delete(root, run, id)?;
    }
    match row.filter(|row| row.fingerprint == delivery.fingerprint) {
        Some(row) if refusal.is_none() => Ok(row),
        _ => Err(refusal.unwrap_or_else(|| name_is_taken(run))),
    }
}

/// The run is whole by now, so a failure here is only worth a warning.
fn tidy_up(lake: &Lake, run: &Run, name: &str, workspace: &Path) -> Result<()> {
    let tidied = ticket::writers_of(&lake.root, name).and_then(|writers| {
        vacuum::tidy(lake, workspace)?;
        ticket::clear_ended(&lake.root, &writers)
    });
    match tidied {
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            run.context.warn(format!(
                "the run is whole, but other readers may need a `rankfold lake vacuum`: {error}"
            ));
            Ok(())
        }
        other => other,
    }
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
fn equal_run(lake: &Lake, request: &Request<'_>, fingerprint: &str) -> Result<Option<RunRow>> {
    let (state, rows) = lake.read(&[], None)?;
    let row = rows.into_iter().find(|row| row.run == request.name);
    let Some(row) = row.filter(|row| !state.withdrawn.contains(&row.run)) else {
        return Ok(None);
    };
    let objection = if row.fingerprint == fingerprint {
        changed_table(lake, request.name)?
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
fn changed_table(lake: &Lake, name: &str) -> Result<Option<Error>> {
    let (state, rows) = lake.read(&piece::subject_names()?, Some(name))?;
    for id in rows.iter().filter_map(|row| row.package.as_ref()) {
        let index = packages::index(&lake.root, name, id);
        // A `--replace` that has just ended takes the package along.
        let is_named = |row: &RunRow| row.package.as_ref() == Some(id);
        if !index.exists()? && lake.read(&[], Some(name))?.1.iter().any(is_named) {
            let cause = "is missing; pass --replace to export the run again";
            return Ok(Some(Error::output(index, cause)));
        }
    }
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

/// What a `--replace` would change about a run that has the same data.
fn differences(row: &RunRow, labels: &Labels) -> Vec<String> {
    let mut differences = Vec::new();
    if row.tags != labels.tags {
        let kept = &row.tags;
        differences.push(format!(
            "the run keeps its tags {kept}; pass --replace to change them"
        ));
    }
    let has_same_options = row.job_options == labels.job_options;
    let lacks_as_asked = has_same_options && row.is_events_only();
    if let Some(lack) = row.what_it_lacks().filter(|_| !lacks_as_asked) {
        differences.push(format!("the run {:?}: {lack}", row.run));
    } else if !has_same_options {
        differences.push(format!(
            "the run keeps the steps, transfers and diagnosis of the options {}; pass --replace \
             to change them",
            row.job_options
        ));
    }
    differences
}

fn warn_of_differences(run: &Run, row: &RunRow, labels: &Labels) {
    for difference in differences(row, labels) {
        run.context.warn(difference);
    }
}

/// Readers of Hive's folders guess the type of `run` from their names, which no escape prevents.
fn warn_of_ambiguous_name(run: &Run, name: &str) {
    let is_plain_integer = name
        .parse()
        .is_ok_and(|number: i64| number.to_string() == name);
    let is_word = ["null", "true", "false"].contains(&name.to_ascii_lowercase().as_str());
    if is_word || name.parse::<f64>().is_ok() && !is_plain_integer {
        run.context.warn(format!(
            "other readers of plain Parquet may take the name {name:?} for a number, a truth \
             value or NULL, and spell it otherwise; begin it with a word"
        ));
    }
}
