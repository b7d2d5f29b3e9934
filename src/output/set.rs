//! Several named tables that belong together, such as those of a summary.
//!
//! As files, they are built in one workspace and take their names only once all are synced, so a
//! full disk leaves the earlier set. On standard output they make one document of their format.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::format::{Format, Style};
use super::writer::Output;
use super::{json, markdown, stdout};
use crate::cells::{Answer, Value};
use crate::error::{ErrorContext, Result};
use crate::runtime::Context;
use crate::store::staged::{Staged, parent_of};
use crate::text::{path_segment, printable, some_of};

/// The file of the table `name`.
pub fn member(stem: &Path, name: &str, format: Format) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(format!("_{}.{}", path_segment(name), format.extension()));
    path.into()
}

pub fn write(
    tables: &[(&str, Answer)],
    stem: &Path,
    style: &Style,
    context: &Context,
) -> Result<()> {
    // Unlike the stem, which may be `out/` or `..`, a member always names a file of the folder.
    let first = member(
        stem,
        tables.first().map_or("", |(name, _)| name),
        style.format,
    );
    let staged = Staged::new(&first)?;
    fs::create_dir(staged.path()).writing(&first)?;
    let mut targets = Vec::new();
    for (name, table) in tables {
        let target = member(stem, name, style.format);
        let place = staged.path().join(target.file_name().unwrap_or_default());
        Output::to_member(place, &target, titled(style, name), context).write(table)?;
        targets.push(target);
    }
    staged.commit_contents(&targets)?;
    for target in &targets {
        context.note(format!("wrote {}", target.display()));
    }
    warn_of_earlier_members(stem, &targets, context);
    Ok(())
}

/// An earlier set may have had tables that this one lacks. Their files stay.
fn warn_of_earlier_members(stem: &Path, written: &[PathBuf], context: &Context) {
    let Some(last) = written.last() else { return };
    let name_of = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let mut prefix = stem.as_os_str().to_owned();
    prefix.push("_");
    let prefix = name_of(prefix.as_ref());
    // Members end alike, as in `_summary.csv`.
    let last_name = name_of(last);
    let ending = &last_name[last_name.rfind('_').unwrap_or(0)..];
    let mut earlier = BTreeSet::new();
    for entry in fs::read_dir(parent_of(last))
        .into_iter()
        .flatten()
        .flatten()
    {
        let name = name_of(&entry.path());
        let is_new = || written.iter().any(|path| name_of(path) == name);
        if name.starts_with(&prefix) && name.ends_with(ending) && !is_new() {
            earlier.insert(name);
        }
    }
    if !earlier.is_empty() {
        context.warn(format!(
            "these files are from an earlier command, and were not replaced: {}",
            some_of(earlier)
        ));
    }
}

pub fn print(tables: &[(&str, Answer)], style: &Style, context: &Context) -> Result<()> {
    let print_table = |table: &Answer| Output::to_stdout(style.clone(), context).write(table);
    match style.format {
        Format::Console | Format::Markdown => {
            for (position, (name, table)) in tables.iter().enumerate() {
                let gap = if position == 0 { "" } else { "\n" };
                stdout::print(format_args!("{gap}{}", heading(name, style.format)))?;
                print_table(table)?;
            }
            Ok(())
        }
        Format::Json => {
            stdout::print_document("{")?;
            for (position, (name, table)) in tables.iter().enumerate() {
                let comma = if position == 0 { "" } else { "," };
                stdout::print_document(format_args!("{comma}{}:", json::quoted(name)))?;
                print_table(table)?;
            }
            stdout::print_document("}")
        }
        Format::Csv | Format::Html | Format::Dashboard | Format::Parquet => {
            print_table(&stacked(tables))
        }
    }
}

fn titled(style: &Style, title: &str) -> Style {
    Style {
        title: title.to_owned(),
        ..style.clone()
    }
}

fn heading(name: &str, format: Format) -> String {
    let name = name.to_uppercase();
    match format {
        Format::Markdown => format!("{}:\n", markdown::escape(&name)),
        _ => format!("{}:", printable(&name)),
    }
}

/// One table with the columns of all, after a first that says which table a row is from.
fn stacked(tables: &[(&str, Answer)]) -> Answer {
    let mut columns: Vec<&str> = vec!["Table"];
    for name in tables.iter().flat_map(|(_, table)| &table.names) {
        if !columns[1..].contains(&name.as_str()) {
            columns.push(name);
        }
    }
    let mut rows = Vec::new();
    for (name, table) in tables {
        for row in &table.rows {
            let cells = columns[1..]
                .iter()
                .map(|column| table.get(row, column).to_value());
            rows.push([Value::from(*name)].into_iter().chain(cells).collect());
        }
    }
    Answer::new(&columns, rows)
}
