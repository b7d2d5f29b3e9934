//! A cluster as the rest of rankfold sees it: something that runs a plan and delivers its rows.
//!
//! This file makes a plan fit to travel. `job.rs` submits it, and `fetch.rs` brings the rows back.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;

use super::codec::Codec;
use super::connection::session_config;
use super::fetch;
use super::job::Scheduler;
use super::token::Token;
use super::work::Packed;
use crate::error::Result;
use crate::exec::operator::to_engine;
use crate::exec::{Deliver, PlanResult, Remote};

/// More tasks than slots even out the load, and a lost task costs less.
const TASKS_PER_SLOT: usize = 4;

pub struct Cluster {
    scheduler: Scheduler,
    token: Token,
    slots: usize,
}

impl Cluster {
    pub fn connect(address: &str, token: Token) -> Result<Self> {
        let scheduler = Scheduler::connect(address, &token)?;
        Ok(Self {
            slots: scheduler.slots()?,
            scheduler,
            token,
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
}

impl Remote for Cluster {
    fn slots(&self) -> usize {
        self.slots
    }

    fn configure(&self, config: SessionConfig) -> SessionConfig {
        session_config(config, &self.token).with_target_partitions(self.slots * TASKS_PER_SLOT)
    }

    fn execute(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()> {
        let packed = plan.transform_up(|node| {
            let Some(packed) = Packed::of_leaf(&node).map_err(to_engine)? else {
                return Ok(Transformed::no(node));
            };
            let mut scan = packed.into_file_scan();
            // A limit that was pushed into the scan does not travel with its work.
            if let Some(rows) = node.fetch() {
                scan = Arc::new(LocalLimitExec::new(scan, rows));
            }
            Ok(Transformed::yes(scan))
        })?;
        self.run(packed.data, deliver)
    }
}
