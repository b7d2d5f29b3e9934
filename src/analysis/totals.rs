//! Counts and durations by name, from one scan of each table.

use std::collections::{BTreeMap, HashMap};

use crate::error::{Error, Result};
use crate::partition::is_marker_category;
use crate::query::Setup;
use crate::run::Run;
use crate::views;

const SOURCES: &str = include_str!("../../sql/summary.sql");
pub const MARKERS: &str = "markers";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelNames {
    #[default]
    Display,
    Mangled,
    Truncated,
    Region,
}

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

    /// Gives what one pass over both sets of calls would.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if self.calls == 0 {
            *self = *other;
            return Ok(());
        }
        let (ours, theirs) = (self.calls as f64, other.calls as f64);
        self.spread +=
            other.spread + (self.mean() - other.mean()).powi(2) * ours * theirs / (ours + theirs);
        self.duration = self
            .duration
            .checked_add(other.duration)
            .ok_or_else(|| Error::query("a total duration overflows 64 bits"))?;
        (self.calls, self.min, self.max) = (
            self.calls + other.calls,
            self.min.min(other.min),
            self.max.max(other.max),
        );
        Ok(())
    }
}

/// One table of totals, by the position of a process (0 unless by rank) and by name.
pub struct Domain {
    pub name: String,
    pub is_of_regions: bool,
    pub rows: BTreeMap<(usize, Option<String>), Totals>,
}

#[derive(Default)]
pub struct Request {
    pub by_rank: bool,
    pub kernel_names: KernelNames,
    /// Empty selects everything.
    pub categories: Vec<String>,
}

impl Request {
    fn any_category(&self, selects: impl Fn(&str) -> bool) -> bool {
        self.categories.is_empty()
            || self
                .categories
                .iter()
                .any(|category| selects(&category.to_ascii_lowercase()))
    }

    fn only_views(&self) -> bool {
        matches!(&self.categories[..], [only] if only.eq_ignore_ascii_case("none"))
    }

    fn selects_view(&self, view: &str) -> bool {
        self.only_views()
            || self.any_category(|value| {
                is_or_starts(view, value) || is_or_starts(view, &format!("{value}s"))
            })
    }

    fn selects_region(&self, category: &str, group: &str) -> bool {
        self.any_category(|value| {
            value == group
                || [category, category.trim_start_matches("rocm_")]
                    .iter()
                    .any(|name| is_or_starts(name, value))
        })
    }

    /// The domains that a row of `source` counts in.
    fn domains_of(&self, source: &str, class: &str, has_name: bool) -> Vec<String> {
        if source == "regions" {
            let category = class.to_ascii_lowercase();
            let group = group_of(&category);
            let counts = self.selects_region(&category, &group) && (has_name || group != MARKERS);
            return counts.then_some(group).into_iter().collect();
        }
        let views = [source]
            .into_iter()
            .chain((class == "SCRATCH").then_some("scratch_memory"));
        views
            .filter(|view| self.selects_view(view))
            .map(str::to_owned)
            .collect()
    }

    fn needs(&self, source: &str) -> bool {
        if source == "regions" {
            !self.only_views()
        } else {
            self.selects_view(source)
                || source == "memory_allocations" && self.selects_view("scratch_memory")
        }
    }
}

fn is_or_starts(name: &str, value: &str) -> bool {
    name.strip_prefix(value)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// `hip` for `hip_runtime_api`, and `rocm_hip` for rocprofiler-systems' `rocm_hip_api`.
fn group_of(category: &str) -> String {
    let rest = category.trim_start_matches("rocm_");
    match rest.split('_').next().unwrap_or(rest) {
        _ if is_marker_category(category) => MARKERS.to_owned(),
        "" => "uncategorized".to_owned(),
        // These names belong to other tables.
        word @ ("kernels" | "domain" | MARKERS) => format!("{word}_regions"),
        word => format!("{}{word}", &category[..category.len() - rest.len()]),
    }
}

pub fn collect(run: &Run, setup: &Setup, request: &Request) -> Result<Vec<Domain>> {
    let kernel_name = match request.kernel_names {
        KernelNames::Display => "symbol.display_name",
        KernelNames::Mangled => "symbol.kernel_name",
        KernelNames::Truncated => {
            "CAST(json_extract(symbol.extdata, '$.truncated_kernel_name') AS TEXT)"
        }
        KernelNames::Region => "region.string",
    };
    let positions: HashMap<&str, usize> = run
        .partitions
        .iter()
        .enumerate()
        .map(|(at, partition)| (partition.guid(), at))
        .collect();
    let (mut session, mut domains) = (setup.session(run)?, Vec::<Domain>::new());
    let keys = if request.by_rank {
        "class, name, guid"
    } else {
        "class, name"
    };
    for source in views::load(SOURCES, &run.schema, &[("kernel_name", kernel_name)])?
        .iter()
        .filter(|source| request.needs(&source.name))
    {
        let answer = session.answer(&format!(
            "SELECT count(*), sum(duration), min(duration), max(duration), var_pop(duration), {keys} FROM ({}) GROUP BY {keys}",
            source.select()
        ))?;
        for row in &answer.rows {
            let [calls, duration, min, max] =
                [0, 1, 2, 3].map(|column| row[column].integer().unwrap_or(0));
            let totals = Totals {
                calls,
                duration,
                min,
                max,
                spread: row[4].number().unwrap_or(0.0) * calls as f64,
            };
            let name = row[6].cell().kind().map(|_| row[6].to_string());
            let process = row
                .get(7)
                .and_then(|guid| positions.get(guid.as_str()?))
                .copied()
                .unwrap_or(0);
            for domain in request.domains_of(&source.name, &row[5].to_string(), name.is_some()) {
                let position = domains
                    .iter()
                    .position(|known| known.name == domain)
                    .unwrap_or_else(|| {
                        domains.push(Domain {
                            name: domain,
                            is_of_regions: source.name == "regions",
                            rows: BTreeMap::new(),
                        });
                        domains.len() - 1
                    });
                domains[position]
                    .rows
                    .entry((process, name.clone()))
                    .or_default()
                    .add(&totals)?;
            }
        }
    }
    Ok(domains)
}
