//! Adds a run to a lake: writes all files aside, claims the name, publishes each table, and `runs` last.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::piece::{self, Files, Piece, PieceWriter, Written};
use super::{Delivery, Lake, RUNS, TableFormat, name_is_taken};
use crate::cells::{Answer, ColumnRequest, Kind, Value};
use crate::error::{Error, ErrorContext, Result};
use crate::package::manifest::WRITER;
use crate::partition::TimeColumns;
use crate::run::Run;
use crate::runtime::parallel;
use crate::store::staged::Staged;
use crate::store::{Location, disk};
use crate::text::some_of;

/// Of the tables' layout. It is a column of `runs`.
const FORMAT_VERSION: i64 = 1;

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
    writer: &dyn PieceWriter,
) -> Result<Option<Vec<(String, u64)>>> {
    let found = Lake::find(request.to)?.map(|lake| lake.format);
    if let (Some(found), Some(asked)) = (found, request.format)
        && found != asked
    {
        return Err(Error::output(
            request.to,
            format!("holds {found:?} tables, and one lake has one --table-format"),
        ));
    }
    // A local lake's files are made inside it, so that they take their places by renaming.
    let workspace = match request.to {
        Location::Local(folder) => folder.join("export"),
        Location::S3(_) => std::env::temp_dir().join("rankfold"),
    };
    let staged = Staged::new(&disk::absolute(&workspace))?;
    let lake = Lake::at(
        request.to,
        found.or(request.format).unwrap_or(TableFormat::Delta),
    )?;
    run.verify_checksums()?;
    let (ledger, fingerprint, tags) = (
        lake.ledger(),
        fingerprint(run)?,
        serde_json::to_string(&request.tags).or_bug()?,
    );
    match recorded(&lake, request.name)? {
        Some([known, known_tags])
            if known == fingerprint && (known_tags == tags || !request.replace) =>
        {
            if known_tags != tags {
                run.context.warn(format!(
                    "the run keeps its tags {known_tags}; pass --replace to change them"
                ));
            }
            return Ok(None);
        }
        Some(_) if !request.replace => return Err(name_is_taken(request.name)),
        _ => {}
    }

    warn_of_events_left_out(run)?;
    let folder = staged.path();
    std::fs::create_dir(&folder).writing(request.to)?;
    let mut tables = write_subjects(run, &folder, request.to.as_ref(), writer)?;
    let counts: Vec<(String, u64)> = tables
        .iter()
        .map(|(table, written)| {
            (
                table.clone(),
                written.files.iter().map(|file| file.rows).sum(),
            )
        })
        .collect();
    let mut row = Files::new(&folder, request.to.as_ref());
    describe(run, &fingerprint, tags, &counts).pour(&mut row)?;
    tables.push((RUNS.to_owned(), row.finish()?));
    let deliveries: Vec<Delivery<'_>> = tables
        .iter()
        .map(|(table, written)| Delivery {
            table,
            run: request.name,
            columns: &written.columns,
            folder: &folder,
            files: written.files.clone(),
        })
        .collect();
    // A clash of types must show before --replace takes anything away.
    for delivery in &deliveries {
        let known = ledger
            .contents(delivery.table, Some(request.name))?
            .unwrap_or_default()
            .columns;
        refuse_other_types(lake.root.join(delivery.table), &known, delivery.columns)?;
    }
    let claim = ledger.claim(
        &deliveries[deliveries.len() - 1],
        &fingerprint,
        request.replace,
    )?;
    deliveries
        .iter()
        .try_for_each(|delivery| ledger.publish(delivery, claim))?;
    Ok(Some(counts))
}

pub(super) fn refuse_other_types(
    table: impl AsRef<Path>,
    known: &[ColumnRequest],
    ours: &[ColumnRequest],
) -> Result<()> {
    let clash = |column: &ColumnRequest| {
        known.iter().find(|known| {
            known.name.eq_ignore_ascii_case(&column.name) && known.kind != column.kind
        })
    };
    match ours
        .iter()
        .find_map(|column| Some((column, clash(column)?)))
    {
        Some((ours, known)) => Err(Error::output(
            table,
            format!(
                "has the column {} as {}, and this run has it as {}",
                ours.name,
                known.kind.sql(),
                ours.kind.sql()
            ),
        )),
        None => Ok(()),
    }
}

fn warn_of_events_left_out(run: &Run) -> Result<()> {
    let (exported, mut left_out) = (
        [
            "kernel_dispatch",
            "region",
            "sample",
            "memory_copy",
            "memory_allocate",
        ],
        BTreeSet::new(),
    );
    for table in run
        .partitions
        .iter()
        .flat_map(|partition| partition.tables())
    {
        let is_exported = exported.contains(&table.base().trim_start_matches("rocpd_"));
        if !is_exported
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

/// Depends on what is exported, and not on where or in which format the inputs lie.
fn fingerprint(run: &Run) -> Result<String> {
    let mut prints = parallel::map(run.context.threads, &run.partitions, |partition| {
        Ok(format!(
            "{} {} {:x}",
            partition.guid(),
            partition.rank(),
            partition.fingerprint()?
        ))
    })?;
    prints.sort();
    Ok(format!(
        "{:032x}",
        xxhash_rust::xxh3::xxh3_128(prints.join("\n").as_bytes())
    ))
}

/// The fingerprint and the tags of a whole run.
fn recorded(lake: &Lake, name: &str) -> Result<Option<[String; 2]>> {
    let (wanted, mut found) = (
        ["fingerprint", "tags"].map(|column| ColumnRequest::new(column, Kind::Text)),
        None,
    );
    for (run, listing) in lake
        .ledger()
        .contents(RUNS, Some(name))?
        .unwrap_or_default()
        .files
        .into_iter()
        .filter(|(run, _)| run == name)
    {
        let rows = 0..listing.rows;
        for chunk in lake
            .data_file(RUNS, run, listing)
            .read(&rows, &wanted, &[])?
        {
            chunk?.each_row(|_, cells| {
                found = Some([cells[0].to_string(), cells[1].to_string()]);
                Ok(())
            })?;
        }
    }
    Ok(found)
}

fn write_subjects(
    run: &Run,
    folder: &Path,
    name: &Path,
    writer: &dyn PieceWriter,
) -> Result<Vec<(String, Written)>> {
    let (subjects, groups) = (
        piece::subjects(&run.schema)?,
        run.partitions
            .chunks(run.partitions.len().div_ceil(writer.pieces())),
    );
    let pieces = subjects.iter().flat_map(|subject| {
        groups.clone().map(|partitions| Piece {
            select: subject.select().to_owned(),
            partitions: partitions.to_vec(),
            schema: Arc::clone(&run.schema),
            folder: folder.to_owned(),
            name: name.to_owned(),
        })
    });
    let mut results = writer.write_pieces(pieces.collect())?.into_iter();
    let mut tables = Vec::new();
    for subject in &subjects {
        let mut whole = Written::default();
        for written in results.by_ref().take(groups.len()) {
            refuse_other_types(name.join(&subject.name), &whole.columns, &written.columns)?;
            whole.columns = written.columns;
            whole.files.extend(written.files);
        }
        let has_rows = whole.files.iter().any(|file| file.rows > 0);
        if has_rows {
            whole.files.retain(|file| file.rows > 0)
        } else {
            whole.files.truncate(1)
        }
        tables.push((subject.name.clone(), whole));
    }
    Ok(tables)
}

fn describe(run: &Run, fingerprint: &str, tags: String, counts: &[(String, u64)]) -> Answer {
    let hosts: BTreeSet<_> = run
        .partitions
        .iter()
        .map(|partition| partition.host())
        .collect();
    let first = &run.partitions[0].record;
    let mut cells: Vec<(String, Value)> = [
        ("fingerprint", fingerprint.into()),
        ("tags", tags.into()),
        (
            "exported_at",
            chrono::Utc::now()
                .to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
                .into(),
        ),
        ("ranks", (run.partitions.len() as i64).into()),
        ("hosts", (hosts.len() as i64).into()),
        (
            "schema_versions",
            Vec::from_iter(run.versions()).join(",").into(),
        ),
        (
            "alignment",
            first
                .clock
                .as_ref()
                .map_or("none", |clock| &clock.method)
                .into(),
        ),
        ("is_window", i64::from(!first.windows.is_empty()).into()),
        ("skipped_inputs", (run.skipped.len() as i64).into()),
        ("writer", WRITER.into()),
        ("format_version", FORMAT_VERSION.into()),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into();
    cells.extend(
        counts
            .iter()
            .map(|(table, rows)| (format!("{table}_rows"), (*rows as i64).into())),
    );
    let (names, row) = cells.into_iter().unzip();
    Answer {
        names,
        rows: vec![row],
    }
}
