//! Runs a plan that writes files, here or on a cluster, and gathers what it reports.
//!
//! Each partition of such a plan gives one row, whose only cell describes its files in JSON.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::executor::Remote;
use super::operator::{self, Batches, Plan};
use crate::cells::{Kind, repeat_text};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::{Context, parallel};

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(
        "report",
        Kind::Text.arrow(),
        true,
    )]))
}

pub fn report(report: &impl Serialize) -> Result<Batches> {
    let cell = repeat_text(&serde_json::to_string(report).or_bug()?, 1);
    Ok(operator::single(
        RecordBatch::try_new(schema(), vec![cell]).or_bug()?,
    ))
}

/// The report of each partition, in order. `on_report` is called as each comes in.
pub fn collect<R: DeserializeOwned>(
    plan: &Plan,
    remote: Option<&dyn Remote>,
    context: &Context,
    on_report: impl Fn() + Sync,
) -> Result<Vec<R>> {
    let partitions = operator::partition_count(plan);

    let mut batches = Vec::new();
    if let Some(remote) = remote {
        let outcome = remote.execute(Arc::clone(plan), &mut |batch| {
            on_report();
            batches.push(batch);
            Ok(())
        });
        outcome.map_err(operator::failure_of)?;
    } else {
        let task_context = Arc::default();
        let numbers: Vec<usize> = (0..partitions).collect();
        let results = parallel::map(context.threads, &numbers, |partition| {
            let batches = operator::execute(plan, *partition, &task_context)?;
            batches.collect::<Result<Vec<_>>>().inspect(|_| on_report())
        })?;
        batches.extend(results.into_iter().flatten());
    }

    let cells = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_string_view());
    let reports = cells
        .flatten()
        .map(|json| serde_json::from_str(json).or_bug());
    let reports: Vec<R> = reports.collect::<Result<_>>()?;
    if reports.len() != partitions {
        let count = reports.len();
        return Err(Error::internal(format!(
            "{partitions} tasks gave {count} reports"
        )));
    }
    Ok(reports)
}
