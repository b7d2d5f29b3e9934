//! Runs a job, and fetches its rows from the executors so that each is delivered exactly once.
//!
//! The results are files on the executors, one or more for each output partition, and are delivered
//! in the order of the partitions. What happens when a fetch breaks depends on what is lost:
//!
//! 1. Only the connection: the file is fetched again, less the batches that were delivered.
//! 2. The executor, between partitions: the job runs again, less the partitions delivered.
//! 3. The executor, within a partition: the command fails, since a second run may give that
//!    partition's rows in another order.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Instant;

use ballista_core::client::BallistaClient;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::{ExecutorMetadata, PartitionLocation};
use datafusion::physical_plan::SendableRecordBatchStream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;

use super::connection::{MAX_MESSAGE_BYTES, MAX_OUTAGE, RETRY_INTERVAL};
use super::job::Scheduler;
use super::recovery::STAGE_REPEATED;
use crate::error::Error;
use crate::exec::{Deliver, PlanResult, Stop};
use crate::runtime::bridge::block_on;
use crate::runtime::cancel;

/// How often a job is submitted.
const ATTEMPTS: u32 = 3;

/// `plan` is an encoded physical plan.
pub fn run(
    scheduler: &Scheduler,
    plan: &[u8],
    config: &SessionConfig,
    deliver: Deliver<'_>,
) -> PlanResult<()> {
    let mut fetcher = Fetcher {
        config,
        deliver,
        clients: HashMap::new(),
        partition: 0,
        is_within_partition: false,
    };
    let mut attempt = 1;
    loop {
        let job = scheduler.submit(plan, config)?;
        let fetched = match job.wait()? {
            Some(files) => fetcher.fetch_remaining(files),
            None => Err(lost(STAGE_REPEATED)),
        };
        match fetched {
            Ok(()) => return Ok(()),
            Err(FetchError::Stopped(stop)) => return Err(stop),
            Err(FetchError::Lost(cause)) if fetcher.is_within_partition || attempt == ATTEMPTS => {
                return Err(Error::refused(format!(
                    "an executor went away while its rows were fetched; run the command again \
                     ({cause})"
                ))
                .into());
            }
            Err(FetchError::Lost(_)) => attempt += 1,
        }
    }
}

enum FetchError {
    /// The executor, or the way to it.
    Lost(String),
    /// By the receiver of the rows, or by a cancellation.
    Stopped(Stop),
}

impl From<Error> for FetchError {
    fn from(error: Error) -> Self {
        Self::Stopped(error.into())
    }
}

fn lost(cause: impl ToString) -> FetchError {
    FetchError::Lost(cause.to_string())
}

fn partition_of(file: &PartitionLocation) -> u32 {
    file.partition_id.as_ref().map_or(0, |id| id.partition_id)
}

struct Fetcher<'f> {
    config: &'f SessionConfig,
    deliver: &'f mut dyn FnMut(arrow::array::RecordBatch) -> PlanResult<()>,
    /// By the executor's id.
    clients: HashMap<String, BallistaClient>,
    /// All before it have been delivered.
    partition: u32,
    is_within_partition: bool,
}

impl Fetcher<'_> {
    fn fetch_remaining(&mut self, mut files: Vec<PartitionLocation>) -> Result<(), FetchError> {
        files.retain(|file| partition_of(file) >= self.partition);
        files.sort_by_key(|file| (partition_of(file), file.map_partition_id));
        for file in files {
            if partition_of(&file) != self.partition {
                self.partition = partition_of(&file);
                self.is_within_partition = false;
            }
            self.fetch_through_outages(&file)?;
        }
        Ok(())
    }

    fn fetch_through_outages(&mut self, file: &PartitionLocation) -> Result<(), FetchError> {
        let mut delivered = 0;
        let mut failing_since = None;
        loop {
            let delivered_before = delivered;
            let cause = match self.fetch(file, &mut delivered) {
                Err(FetchError::Lost(cause)) => cause,
                other => return other,
            };
            if delivered > delivered_before {
                failing_since = None;
            }
            // Where the job can run again, its attempts share the wait.
            let attempts = if self.is_within_partition {
                1
            } else {
                ATTEMPTS
            };
            if failing_since.get_or_insert_with(Instant::now).elapsed() > MAX_OUTAGE / attempts {
                return Err(FetchError::Lost(cause));
            }
            self.clients.clear();
            std::thread::sleep(RETRY_INTERVAL);
            cancel::check()?;
        }
    }

    /// `delivered` counts the file's batches, over all tries.
    fn fetch(&mut self, file: &PartitionLocation, delivered: &mut usize) -> Result<(), FetchError> {
        let mut batches = block_on(self.open(file))??;
        let mut received = 0;
        let mut rows = 0;
        while let Some(batch) = block_on(batches.try_next())?.map_err(lost)? {
            received += 1;
            rows += batch.num_rows() as i64;
            if received > *delivered {
                *delivered = received;
                self.is_within_partition = true;
                (self.deliver)(batch).map_err(FetchError::Stopped)?;
            }
        }
        // A stream that ends between two batches looks whole.
        match &file.partition_stats {
            Some(written) if written.num_rows > rows => {
                Err(lost(format!("{rows} of {} rows came", written.num_rows)))
            }
            _ => Ok(()),
        }
    }

    async fn open(
        &mut self,
        file: &PartitionLocation,
    ) -> Result<SendableRecordBatchStream, FetchError> {
        let (Some(executor), Some(partition)) = (&file.executor_meta, &file.partition_id) else {
            return Err(Error::internal("a result has no location").into());
        };
        let client = match self.clients.entry(executor.id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(connect(executor, self.config).await?),
        };
        let partition = partition.clone().into();
        let as_flight_data = false;
        client
            .fetch_partition(
                &executor.id,
                &partition,
                file.file_id,
                file.layout(),
                as_flight_data,
            )
            .await
            .map_err(lost)
    }
}

async fn connect(
    executor: &ExecutorMetadata,
    config: &SessionConfig,
) -> Result<BallistaClient, FetchError> {
    let uses_tls = false;
    let tries = 1;
    let pause_ms = 0;
    let default_window = 0;
    let client = BallistaClient::try_new(
        &executor.host,
        executor.port as u16,
        MAX_MESSAGE_BYTES,
        uses_tls,
        config.ballista_override_create_grpc_client_endpoint(),
        tries,
        pause_ms,
        default_window,
        default_window,
    );
    client.await.map_err(lost)
}
