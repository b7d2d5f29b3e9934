//! Sends a plan to the scheduler, waits for it, and fetches its rows from the executors.

use std::cmp::Reverse;
use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use ballista_core::client::BallistaClient;
use ballista_core::extension::{SessionConfigExt, SessionConfigHelperExt};
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, PartitionLocation,
    execute_query_params, execute_query_result, job_status,
};
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use super::codec::Codec;
use super::work::{Packed, Units, Work};
use super::{MAX_MESSAGE_BYTES, Scheduler, Token};
use crate::cells::Kind;
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::exec::{Deliver, PlanResult, Remote, Stop};
use crate::merge::parquet::{Part, PartWriter, Written};
use crate::runtime::bridge::block_on;
use crate::runtime::{Context, cancel};

const POLL_INTERVAL: Duration = Duration::from_millis(15);
const WAIT_FOR_EXECUTORS: Duration = Duration::from_secs(5);
/// A job is sent again if an executor dies while it holds finished rows.
const ATTEMPTS: usize = 3;
/// More tasks than slots even out the load, and a lost task costs less.
const TASKS_PER_SLOT: usize = 4;
/// Parts differ in cost, and no shuffle grows with their number.
const PARTS_PER_SLOT: usize = 12;
/// A part is written without a pause, so this bounds how long a cancelled merge goes on.
const MAX_PART_GROUPS: usize = 256;

pub struct Cluster {
    address: String,
    scheduler: Scheduler,
    token: Token,
    slots: usize,
    context: Context,
}

impl Cluster {
    pub fn connect(address: &str, token: Token, context: &Context) -> Result<Self> {
        let cluster = Self {
            address: address.to_owned(),
            scheduler: crate::cluster::scheduler_at(address, &token)?,
            token,
            slots: 0,
            context: context.clone(),
        };
        Ok(Self {
            slots: cluster.wait_for_slots()?,
            ..cluster
        })
    }

    fn call<T>(&self, request: impl Future<Output = Result<T, tonic::Status>>) -> Result<T> {
        block_on(request)?.map_err(|status| crate::cluster::failure(&self.address, &status))
    }

    fn wait_for_slots(&self) -> Result<usize> {
        let began = Instant::now();
        while began.elapsed() < WAIT_FOR_EXECUTORS {
            match self.call(crate::cluster::ask_slots(self.scheduler.clone()))? {
                0 => std::thread::sleep(POLL_INTERVAL),
                slots => return Ok(slots),
            }
            cancel::check()?;
        }
        Err(Error::refused(format!(
            "the cluster at {0} has no executors; start some with `rankfold cluster executor --scheduler {0}`",
            self.address
        )))
    }

    fn submit(&self, plan: Vec<u8>, config: &SessionConfig) -> PlanResult<String> {
        let id = uuid::Uuid::new_v4().to_string();
        let query = Some(execute_query_params::Query::PhysicalPlan(plan));
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query,
            settings: config.to_key_value_pairs(),
            session_id: id.clone(),
            operation_id: id,
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        match self
            .call(self.scheduler.clone().execute_query(request))?
            .into_inner()
            .result
        {
            Some(execute_query_result::Result::Success(job)) => Ok(job.job_id),
            other => Err(Stop::Declined(format!(
                "a plan that the scheduler rejects ({other:?})"
            ))),
        }
    }

    fn wait(&self, job: &str) -> PlanResult<Vec<PartitionLocation>> {
        let mut last_count = Instant::now();
        loop {
            let answer = self.call(self.scheduler.clone().get_job_status(GetJobStatusParams {
                job_id: job.to_owned(),
            }))?;
            match answer.into_inner().status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(done)) => return Ok(done.partition_location),
                Some(job_status::Status::Failed(failed)) => return Err(self.explain(&failed.error)),
                _ => std::thread::sleep(POLL_INTERVAL),
            }
            cancel::check()?;
            if last_count.elapsed() > Duration::from_secs(1) {
                self.wait_for_slots()?;
                last_count = Instant::now();
            }
        }
    }

    fn explain(&self, failure: &str) -> Stop {
        match Stop::carried_in(failure) {
            Some(Stop::Failed(error)) if error.path().is_some() && error.kind() != ErrorKind::Query => {
                Error::refused(format!("on an executor: {error}. Executors must see inputs and outputs under the same paths as this machine")).into()
            }
            Some(stop) => stop,
            None => Error::refused(format!("the job failed on the cluster at {}: {failure}", self.address)).into(),
        }
    }

    /// The outer error is the network's, and the inner one the receiver's.
    async fn fetch(
        &self,
        location: PartitionLocation,
        config: &SessionConfig,
        clients: &mut HashMap<String, BallistaClient>,
        deliver: Deliver<'_>,
    ) -> Result<PlanResult<()>, Box<dyn std::error::Error>> {
        let layout = location.layout();
        let (executor, partition) = location
            .executor_meta
            .zip(location.partition_id)
            .ok_or("a result has no location")?;
        let endpoint = config.ballista_override_create_grpc_client_endpoint();
        let client = match clients.entry(executor.id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(
                BallistaClient::try_new(
                    &executor.host,
                    executor.port as u16,
                    MAX_MESSAGE_BYTES,
                    false,
                    endpoint,
                    1,
                    100,
                    0,
                    0,
                )
                .await?,
            ),
        };
        let mut batches = client
            .fetch_partition(
                &executor.id,
                &partition.into(),
                location.file_id,
                layout,
                false,
            )
            .await?;
        while let Some(batch) = batches.try_next().await? {
            if let Err(stop) = deliver(batch) {
                return Ok(Err(stop));
            }
        }
        Ok(Ok(()))
    }

    /// Partitions are delivered in order. Those that have been are not delivered again by a later attempt.
    fn run(&self, plan: Arc<dyn ExecutionPlan>, deliver: Deliver<'_>) -> PlanResult<()> {
        let (config, mut encoded) = (
            crate::cluster::session_config(
                SessionConfig::new().with_target_partitions(self.slots),
                &self.token,
            ),
            Vec::new(),
        );
        PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default())?
            .try_encode(&mut encoded)?;
        let (mut next_partition, mut lost) = (0, String::new());
        for _ in 0..ATTEMPTS {
            let job = Job {
                cluster: self,
                id: self.submit(encoded.clone(), &config)?,
            };
            let mut locations = self.wait(&job.id)?;
            let number = |location: &PartitionLocation| {
                location
                    .partition_id
                    .as_ref()
                    .map_or(0, |id| id.partition_id)
            };
            locations.retain(|location| number(location) >= next_partition);
            locations.sort_by_key(|location| (number(location), location.map_partition_id));
            lost.clear();
            let (mut is_midway, mut clients) = (false, HashMap::new());
            for location in locations {
                is_midway &= number(&location) == next_partition;
                next_partition = number(&location);
                match block_on(self.fetch(location, &config, &mut clients, &mut |batch| {
                    is_midway = true;
                    deliver(batch)
                }))? {
                    Ok(delivered) => delivered?,
                    Err(cause) => {
                        lost = cause.to_string();
                        break;
                    }
                }
            }
            if lost.is_empty() {
                return Ok(());
            } else if is_midway {
                break;
            }
        }
        Err(Error::refused(format!(
            "an executor went away while its rows were fetched; run the command again ({lost})"
        ))
        .into())
    }

    /// One result for each piece of work, in order.
    fn perform<T: DeserializeOwned>(&self, work: Vec<Work>) -> Result<Vec<T>> {
        let (count, mut results) = (work.len(), Vec::new());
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

/// Cancels the job if it still runs, and frees what executors keep of it.
struct Job<'c> {
    cluster: &'c Cluster,
    id: String,
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        let (mut scheduler, job_id) = (self.cluster.scheduler.clone(), self.id.clone());
        let end = async {
            let _ = scheduler
                .cancel_job(CancelJobParams {
                    job_id: job_id.clone(),
                })
                .await;
            let _ = scheduler
                .clean_job_data(CleanJobDataParams {
                    job_id,
                    remove_stage_ids: Vec::new(),
                })
                .await;
        };
        let _ = cancel::suspended(|| {
            block_on(async { tokio::time::timeout(Duration::from_secs(2), end).await })
        });
    }
}

impl Remote for Cluster {
    fn configure(&self, config: SessionConfig) -> SessionConfig {
        crate::cluster::session_config(config, &self.token)
            .with_target_partitions(self.slots * TASKS_PER_SLOT)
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
    ) -> Result<Vec<crate::lake::piece::Written>> {
        let (written, warnings): (_, Vec<Vec<String>>) = self
            .perform(pieces.into_iter().map(Work::Export).collect())?
            .into_iter()
            .unzip();
        warnings
            .iter()
            .flatten()
            .for_each(|warning| self.context.warn(warning));
        Ok(written)
    }
}
