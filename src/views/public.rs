//! The views that SQL over a run can use.
//!
//! Merged databases store the plain ones. The analyses need rankfold's own functions and tables.

use super::loader::{View, load};
use crate::error::Result;
use crate::job::CollectiveNames;
use crate::run::schema::{Schema, TableSchema};
use crate::sqlite::parameters::Parameters;

const PLAIN: [&str; 5] = [
    include_str!("../../sql/views/context.sql"),
    include_str!("../../sql/views/host.sql"),
    include_str!("../../sql/views/gpu.sql"),
    include_str!("../../sql/views/counters.sql"),
    include_str!("../../sql/views/totals.sql"),
];

const ANALYSES: [&str; 9] = [
    include_str!("../../sql/analyses/anomalies.sql"),
    include_str!("../../sql/analyses/compute.sql"),
    include_str!("../../sql/analyses/stragglers.sql"),
    include_str!("../../sql/analyses/timeline.sql"),
    include_str!("../../sql/analyses/memory.sql"),
    include_str!("../../sql/analyses/markers.sql"),
    include_str!("../../sql/analyses/gpu_timeline.sql"),
    include_str!("../../sql/analyses/operators.sql"),
    include_str!("../../sql/analyses/job.sql"),
];

/// Views that are younger than the first release, when a user's table could take these names.
/// Such a table keeps its name, so no other statement in `sql/` may read these views.
const YIELDING: [&str; 10] = [
    "anomalies",
    "readings",
    "gpu_timeline",
    "operators",
    "steps",
    "communicators",
    "transfers",
    "transfer_summary",
    "clock_quality",
    "critical_path",
];

/// With `renames_kernels`, a kernel goes by its marker range, where it has one.
pub fn public(schema: &Schema, renames_kernels: bool) -> Result<Vec<View>> {
    let kernel_name = if renames_kernels {
        "coalesce(nullif(region.string, ''), symbol.display_name)"
    } else {
        "symbol.display_name"
    };
    load_all(&PLAIN, schema, &[("kernel_name", kernel_name)])
}

pub fn analyses(schema: &Schema, collectives: &CollectiveNames) -> Result<Vec<View>> {
    load_all(
        &ANALYSES,
        schema,
        &[("is_collective", &collectives.as_sql())],
    )
}

fn load_all(files: &[&str], schema: &Schema, parameters: Parameters<'_>) -> Result<Vec<View>> {
    let mut views = Vec::new();
    for file in files {
        views.extend(load(file, schema, parameters)?);
    }
    views.retain(|view| !(YIELDING.contains(&view.name.as_str()) && schema.has(&view.name)));
    Ok(views)
}

/// The tables that go by their base name. One that is called like a view keeps only its suffixed
/// name.
pub fn base_tables<'s>(schema: &'s Schema, views: &[View]) -> Vec<&'s TableSchema> {
    schema
        .tables
        .iter()
        .filter(|table| {
            views
                .iter()
                .all(|view| !view.name.eq_ignore_ascii_case(&table.base))
        })
        .collect()
}
