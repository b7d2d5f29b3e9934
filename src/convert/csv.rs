//! The CSV files of `rocpd convert`.
//!
//! Each statement of `sql/convert/csv.sql` is a file. Workers format and sort one file's rows for
//! one batch of processes, and this thread appends them in order of guid, as `rocpd` does.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::bundle::Bundle;
use super::ordered::{Ordered, SortKey, sort_ahead};
use super::settings::Settings;
use super::{agent_info, statements};
use crate::cells::{Cell, Value};
use crate::error::{ErrorContext, Result};
use crate::output::csv::Csv;
use crate::query::{Session, Setup};
use crate::run::Run;
use crate::runtime::Context;

const STATEMENTS: &str = include_str!("../../sql/convert/csv.sql");

struct Task<'r> {
    batch: &'r Run,
    /// A position among the statements.
    file: usize,
}

struct SortedLines {
    columns: Vec<String>,
    lines: Ordered,
}

pub fn write(run: &Run, setup: &Setup, settings: &Settings, bundle: &mut Bundle<'_>) -> Result<()> {
    let mut by_guid = run.partitions.clone();
    by_guid.sort_by(|a, b| a.guid().cmp(b.guid()));
    let run = run.subset(&by_guid);
    let statements = statements::load(STATEMENTS, &run, settings.agent_index)?;
    let csv = Csv::new(settings.is_text_exact);
    let mut files: Vec<CsvFile<'_>> = statements
        .iter()
        .map(|statement| CsvFile::new(&statement.name, &csv))
        .collect();
    let batches = setup.batches(&run)?;
    let mut tasks = Vec::new();
    for batch in &batches {
        tasks.extend((0..files.len()).map(|file| Task { batch, file }));
    }
    let progress = run.context.progress("writing CSV", tasks.len());
    let sort = |task: &Task<'_>, context: &Context| {
        let mut session = setup.session_with(task.batch, context)?;
        sorted_lines(
            task.batch,
            &mut session,
            statements[task.file].select(),
            &csv,
        )
    };
    sort_ahead(&run, &tasks, sort, |task, sorted| {
        progress.advance(1);
        let file = &mut files[task.file];
        file.columns = sorted.columns;
        sorted.lines.drain(|_, line| file.write(line, bundle))
    })?;
    files.push(write_agents(&run, &csv, bundle)?);
    for file in files {
        file.finish(bundle)?;
    }
    csv.warn_of_formulas(&run.context);
    Ok(())
}

fn sorted_lines(batch: &Run, session: &mut Session, sql: &str, csv: &Csv) -> Result<SortedLines> {
    let mut lines = Ordered::new(batch);
    let mut times = None;
    let columns = lines.add(session, sql, &mut |names, _, cells, record| {
        let [start, end] = *times.get_or_insert_with(|| time_columns(names));
        csv.line(cells, record);
        Some(SortKey {
            start: cells[start].integer().unwrap_or(0),
            end: cells[end].integer().unwrap_or(0),
            ..SortKey::default()
        })
    })?;
    lines.sort()?;
    Ok(SortedLines { columns, lines })
}

/// The positions of a row's start and end. An instant's `timestamp` is both.
fn time_columns(names: &[String]) -> [usize; 2] {
    ["start_timestamp", "end_timestamp"].map(|time| {
        let is_time = |name: &String| name == time || name == "timestamp";
        names.iter().position(is_time).unwrap_or(0)
    })
}

fn write_agents<'c>(run: &Run, csv: &'c Csv, bundle: &mut Bundle<'_>) -> Result<CsvFile<'c>> {
    let mut file = CsvFile::new("agent_info", csv);
    file.columns = agent_info::names();
    for partition in &run.partitions {
        for row in agent_info::rows(partition)? {
            let cells: Vec<Cell<'_>> = row.iter().map(Value::cell).collect();
            let mut record = Vec::new();
            csv.line(&cells, &mut record);
            file.write(&record, bundle)?;
        }
    }
    Ok(file)
}

/// A file that comes into being with its first row.
struct CsvFile<'c> {
    csv: &'c Csv,
    ending: String,
    columns: Vec<String>,
    out: Option<BufWriter<File>>,
}

impl<'c> CsvFile<'c> {
    fn new(name: &str, csv: &'c Csv) -> Self {
        Self {
            csv,
            ending: format!("_{name}.csv"),
            columns: Vec::new(),
            out: None,
        }
    }

    fn write(&mut self, line: &[u8], bundle: &mut Bundle<'_>) -> Result<()> {
        let written = match &mut self.out {
            Some(out) => out.write_all(line),
            None => {
                let out = self.out.insert(bundle.create(&self.ending)?);
                out.write_all(&[&self.csv.header(&self.columns), line].concat())
            }
        };
        // The name is only put together for an error, since this runs for every row.
        written.or_else(|error| Err(error).writing(bundle.target(&self.ending)))
    }

    /// An earlier file of this name would mislead, so it is emptied.
    fn finish(mut self, bundle: &mut Bundle<'_>) -> Result<()> {
        let target = bundle.target(&self.ending);
        if target.exists() {
            self.write(b"", bundle)?;
        }
        match &mut self.out {
            Some(out) => out.flush().writing(target),
            None => Ok(()),
        }
    }
}
