//! Counts and durations by name, from one scan of each table.
//!
//! The engine groups each source of `sql/summary.sql`. Its groups are then added up here, since
//! several categories can share a domain. Totals carry their variance in a form that can be added.

use std::collections::{BTreeMap, HashMap};

use super::domains::{KERNELS, KernelNames, REGIONS, Request};
use crate::cells::Value;
use crate::error::{Error, Result};
use crate::job::anomalies::Subject;
use crate::job::short_name;
use crate::query::Setup;
use crate::run::Run;
use crate::views;

/// The class of kernels that are to go by a short name, which only rocprofv3 stores.
const LACKS_SHORT_NAME: &str = "long";
const SOURCES: &str = include_str!("../../sql/summary.sql");

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub calls: i64,
    pub duration: i64,
    pub min: i64,
    pub max: i64,
    /// The sum of squared distances from the mean.
    spread: f64,
}

impl Totals {
    pub fn mean(&self) -> f64 {
        self.duration as f64 / self.calls as f64
    }

    pub fn deviation(&self) -> Option<f64> {
        (self.calls > 1).then(|| (self.spread / (self.calls - 1) as f64).sqrt())
    }

    /// From a count, a sum, a minimum, a maximum and a population variance.
    fn of_row(row: &[Value]) -> Self {
        let integer = |column: usize| row[column].integer().unwrap_or(0);
        let calls = integer(0);
        let variance = row[4].number().unwrap_or(0.0);
        Self {
            calls,
            duration: integer(1),
            min: integer(2),
            max: integer(3),
            spread: variance * calls as f64,
        }
    }

    /// Gives what one pass over both sets of calls would.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if self.calls == 0 {
            *self = *other;
            return Ok(());
        }
        let ours = self.calls as f64;
        let theirs = other.calls as f64;
        let between_means = (self.mean() - other.mean()).powi(2) * ours * theirs / (ours + theirs);
        self.spread += other.spread + between_means;
        self.duration = self
            .duration
            .checked_add(other.duration)
            .ok_or_else(|| Error::query("a total duration overflows 64 bits"))?;
        self.calls += other.calls;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        Ok(())
    }
}

/// What a row of totals is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The position in the run; 0 unless totals are by rank.
    pub process: usize,
    pub name: Option<String>,
}

/// One table of totals.
pub struct Domain {
    pub name: String,
    pub is_of_regions: bool,
    pub rows: BTreeMap<Key, Totals>,
}

impl Domain {
    pub fn new(name: String, is_of_regions: bool) -> Self {
        Self {
            name,
            is_of_regions,
            rows: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, key: Key, totals: &Totals) -> Result<()> {
        self.rows.entry(key).or_default().add(totals)
    }
}

/// Each process's position in the run, by its guid.
pub fn positions_by_guid(run: &Run) -> HashMap<&str, usize> {
    let guids = run.partitions.iter().map(|partition| partition.guid());
    guids.zip(0..).collect()
}

/// Domains come in the order in which they are first met.
pub fn collect(run: &Run, setup: &Setup, request: &Request) -> Result<Vec<Domain>> {
    if request.needs(KERNELS) {
        run.warn_about(Subject::KernelTimes)?;
    }
    let positions = positions_by_guid(run);
    let mut session = setup.session(run)?;
    let kernel_name = kernel_name_sql(request.kernel_names);
    let kernel_class = match request.kernel_names {
        KernelNames::Truncated => format!("iif({kernel_name} <> '', '', '{LACKS_SHORT_NAME}')"),
        _ => "''".to_owned(),
    };
    let parameters = [
        ("kernel_name", kernel_name),
        ("kernel_class", &kernel_class),
    ];
    let mut domains = Vec::new();
    for source in views::load(SOURCES, &run.schema, &parameters)? {
        if !request.needs(&source.name) {
            continue;
        }
        let answer = session.answer(&grouping_sql(source.select(), request.by_rank))?;
        for row in &answer.rows {
            let (aggregates, keys) = row.split_at(5);
            let totals = Totals::of_row(aggregates);
            let class = keys[0].to_string();
            let mut name = keys[1].cell().kind().map(|_| keys[1].to_string());
            if source.name == KERNELS && class == LACKS_SHORT_NAME {
                name = name.as_deref().map(short_name);
            }
            let guid = keys.get(2).and_then(Value::as_str);
            let process = guid
                .and_then(|guid| positions.get(guid).copied())
                .unwrap_or(0);
            for domain in request.domains_of(&source.name, &class, name.is_some()) {
                let key = Key {
                    process,
                    name: name.clone(),
                };
                find_or_add(&mut domains, domain, source.name == REGIONS).add(key, &totals)?;
            }
        }
    }
    Ok(domains)
}

fn kernel_name_sql(names: KernelNames) -> &'static str {
    match names {
        KernelNames::Display => "symbol.display_name",
        KernelNames::Mangled => "symbol.kernel_name",
        KernelNames::Truncated => {
            "CAST(json_extract(symbol.extdata, '$.truncated_kernel_name') AS TEXT)"
        }
        KernelNames::Region => "region.string",
    }
}

/// Selects the five aggregates of [`Totals::of_row`], and then the keys.
fn grouping_sql(source: &str, by_rank: bool) -> String {
    let keys = if by_rank {
        "class, name, guid"
    } else {
        "class, name"
    };
    format!(
        "SELECT count(*), sum(duration), min(duration), max(duration), var_pop(duration), {keys} \
         FROM ({source}) GROUP BY {keys}"
    )
}

fn find_or_add(domains: &mut Vec<Domain>, name: String, is_of_regions: bool) -> &mut Domain {
    let found = domains.iter().position(|known| known.name == name);
    let position = found.unwrap_or(domains.len());
    if found.is_none() {
        domains.push(Domain::new(name, is_of_regions));
    }
    &mut domains[position]
}
