//! A cluster as the rest of rankfold sees it: something that runs a plan and delivers its rows.
//!
//! This file turns work into a plan that can travel. `job.rs` submits it, and `fetch.rs` brings the
//! rows back.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use serde::de::DeserializeOwned;

use super::codec::Codec;
use super::connection::session_config;
use super::fetch;
use super::job::Scheduler;
use super::token::Token;
use super::work::{Packed, Units, Work};
use crate::cells::Kind;
use crate::error::{Error, ErrorContext, Result};
use crate::exec::{Deliver, PlanResult, Remote, Stop};
use crate::merge::parquet::{Part, PartWriter, Written};
use crate::runtime::Context;

/// More tasks than slots even out the load, and a lost task costs less.
const TASKS_PER_SLOT: usize = 4;
/// Parts differ in cost, and no shuffle grows with their number.
const PARTS_PER_SLOT: usize = 12;
/// A part is written without a pause, so this bounds how long a cancelled merge goes on.
const MAX_PART_GROUPS: usize = 256;

pub struct Cluster {
    scheduler: Scheduler,
    token: Token,
    slots: usize,
    context: Context,
}

impl Cluster {
    pub fn connect(address: &str, token: Token, context: &Context) -> Result<Self> {
        let scheduler = Scheduler::connect(address, &token)?;
        Ok(Self {
            slots: scheduler.slots()?,
            scheduler,
            token,
            context: context.clone(),
        })
    }

    /// Delivers the plan's partitions in order.
    fn run(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()> {
        let config = SessionConfig::new().with_target_partitions(self.slots);
        let config = session_config(config, &self.token);
        let mut encoded = Vec::new();
        PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default())?
            .try_encode(&mut encoded)?;
        fetch::run(&self.scheduler, &encoded, &config, deliver)
    }

    /// One result for each piece of work, in order.
    fn perform<T: DeserializeOwned>(&self, work: Vec<Work>) -> Result<Vec<T>> {
        let count = work.len();
        let mut results = Vec::new();
        let outcome = self.run(
            Packed::new(vec![("result".to_owned(), Kind::Text)], work)?.into_plan(None),
            &mut |batch| {
                for text in batch.column(0).as_string_view().iter().flatten() {
                    results.push(serde_json::from_str(text).or_bug()?);
                }
                Ok(())
            },
        );
        match outcome {
            Ok(()) if results.len() == count => Ok(results),
            Ok(()) => Err(Error::internal(format!(
                "{count} tasks gave {} results",
                results.len()
            ))),
            Err(Stop::Failed(error)) => Err(error),
            Err(other) => Err(Error::internal(other)),
        }
    }
}

impl Remote for Cluster {
    fn configure(&self, config: SessionConfig) -> SessionConfig {
        session_config(config, &self.token).with_target_partitions(self.slots * TASKS_PER_SLOT)
    }

    fn execute(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()> {
        let packed = plan.transform_up(|node| match Packed::of_scan(&node) {
            Some(packed) => {
                let scan = packed
                    .map_err(|error| DataFusionError::from(Stop::from(error)))?
                    .into_plan(None);
                // A limit that was pushed into the scan does not travel with its work.
                Ok(Transformed::yes(
                    node.fetch()
                        .into_iter()
                        .fold(scan, |scan, rows| Arc::new(LocalLimitExec::new(scan, rows))),
                ))
            }
            None => Ok(Transformed::no(node)),
        })?;
        self.run(packed.data, deliver)
    }
}

impl PartWriter for Cluster {
    fn part_size(&self, total: usize) -> usize {
        total
            .div_ceil(self.slots * PARTS_PER_SLOT)
            .min(MAX_PART_GROUPS)
    }

    fn write(&self, parts: Vec<Part>, folder: &Path, name: &Path) -> Result<Vec<Written>> {
        let folder = crate::store::disk::absolute(folder);
        let work = |mut part: Part| {
            let units = Units::pack(&std::mem::take(&mut part.row_groups), &[&part.base]);
            Work::Merge {
                part,
                units,
                folder: folder.clone(),
                name: name.to_owned(),
            }
        };
        // The largest go first, so that all executors end at about the same time.
        let mut numbered: Vec<(usize, Part)> = parts.into_iter().enumerate().collect();
        numbered.sort_by_cached_key(|(_, part)| {
            Reverse(
                part.row_groups
                    .iter()
                    .flatten()
                    .map(|unit| unit.piece.estimated_rows)
                    .sum::<u64>()
                    * part.columns.len() as u64,
            )
        });
        let (numbers, work): (Vec<usize>, Vec<Work>) = numbered
            .into_iter()
            .map(|(number, part)| (number, work(part)))
            .unzip();
        let mut written: Vec<(usize, Written)> =
            numbers.into_iter().zip(self.perform(work)?).collect();
        written.sort_by_key(|(number, _)| *number);
        Ok(written.into_iter().map(|(_, written)| written).collect())
    }
}

#[cfg(feature = "lake")]
impl crate::lake::piece::PieceWriter for Cluster {
    fn pieces(&self) -> usize {
        self.slots
    }

    fn write_pieces(
        &self,
        pieces: Vec<crate::lake::piece::Piece>,
    ) -> Result<Vec<crate::lake::piece::TableFiles>> {
        let (written, warnings): (_, Vec<Vec<String>>) = self
            .perform(pieces.into_iter().map(Work::Export).collect())?
            .into_iter()
            .unzip();
        for warning in warnings.iter().flatten() {
            self.context.warn(warning);
        }
        Ok(written)
    }
}
