//! The CSV files of `rocpd convert`.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::ordered::{Ordered, Place, overlap};
use super::{Bundle, Settings, agent_info};
use crate::cells::Cell;
use crate::error::{ErrorContext, Result};
use crate::output::csv::{header, line};
use crate::query::Setup;
use crate::run::Run;
use crate::runtime::Context;

const FILES: &str = include_str!("../../sql/convert/csv.sql");

pub fn write(run: &Run, setup: &Setup, settings: &Settings, bundle: &mut Bundle<'_>) -> Result<()> {
    let mut by_guid = run.partitions.clone();
    by_guid.sort_by(|a, b| a.guid().cmp(b.guid()));
    let (run, statements) = (
        run.subset(&by_guid),
        crate::convert::statements(FILES, run, settings.agent_index)?,
    );
    let mut files: Vec<Lazy> = statements
        .iter()
        .map(|statement| Lazy::new(&statement.name))
        .collect();
    let batches = setup.batches(&run)?;
    let tasks: Vec<(&Run, usize)> = batches
        .iter()
        .flat_map(|batch| (0..files.len()).map(move |file| (batch, file)))
        .collect();
    let progress = run.context.progress("writing CSV", tasks.len());
    let fill = |&(batch, file): &(&Run, usize), context: &Context| {
        let (mut ordered, mut times) = (Ordered::new(batch), None);
        let names = ordered.add(
            &mut setup.session_with(batch, context)?,
            statements[file].select(),
            &mut |names, _, cells, record| {
                let [start, end] = *times.get_or_insert_with(|| time_columns(names));
                line(cells, record);
                Place {
                    start: cells[start].integer().unwrap_or(0),
                    end: cells[end].integer().unwrap_or(0),
                    ..Place::default()
                }
            },
        )?;
        Ok((names, ordered.sorted()))
    };
    overlap(&run, &tasks, fill, |&(_, file), (names, ordered)| {
        progress.advance(1);
        files[file].names = names;
        ordered.drain(|_, record| files[file].write(record, bundle))
    })?;
    let mut agents = Lazy {
        names: agent_info::names(),
        ..Lazy::new("agent_info")
    };
    for partition in &run.partitions {
        for row in agent_info::rows(partition)? {
            let mut record = Vec::new();
            line(
                &row.iter()
                    .map(|value| value.cell())
                    .collect::<Vec<Cell<'_>>>(),
                &mut record,
            );
            agents.write(&record, bundle)?;
        }
    }
    files
        .into_iter()
        .chain([agents])
        .try_for_each(|file| file.finish(bundle))
}

fn time_columns(names: &[String]) -> [usize; 2] {
    ["start_timestamp", "end_timestamp"].map(|time| {
        names
            .iter()
            .position(|name| name == time || name == "timestamp")
            .unwrap_or(0)
    })
}

/// A file that comes into being with its first row.
struct Lazy {
    ending: String,
    names: Vec<String>,
    out: Option<BufWriter<File>>,
}

impl Lazy {
    fn new(name: &str) -> Self {
        Self {
            ending: format!("_{name}.csv"),
            names: Vec::new(),
            out: None,
        }
    }

    fn write(&mut self, record: &[u8], bundle: &mut Bundle<'_>) -> Result<()> {
        let result = match &mut self.out {
            Some(out) => out.write_all(record),
            none => none
                .insert(bundle.create(&self.ending)?)
                .write_all(&[&header(&self.names), record].concat()),
        };
        result.or_else(|error| Err(error).writing(bundle.target(&self.ending)))
    }

    /// An earlier file of this name would mislead, so it is emptied.
    fn finish(mut self, bundle: &mut Bundle<'_>) -> Result<()> {
        let target = bundle.target(&self.ending);
        if target.exists() {
            self.write(b"", bundle)?;
        }
        self.out
            .map_or(Ok(()), |mut out| out.flush().writing(target))
    }
}
