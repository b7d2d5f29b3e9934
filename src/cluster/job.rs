//! A client's dealings with the scheduler: submitting a job, waiting for it, and ending it.
//!
//! Once the scheduler has answered, any call to it is repeated through an outage of up to
//! [`MAX_OUTAGE`]. Every wait here has a condition that ends it with a message.

use std::time::{Duration, Instant};

use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, PartitionLocation,
    execute_query_params, execute_query_result, job_status,
};
use datafusion::prelude::SessionConfig;
use tokio::task::AbortHandle;
use tonic::{Request, Status};

use super::connection::{self, MAX_OUTAGE, RETRY_INTERVAL, SchedulerClient};
use super::leases::{LEASE_HEADER, RENEWAL_INTERVAL};
use super::recovery::STAGE_REPEATED;
use super::replay;
use super::token::Token;
use crate::error::{Error, ErrorKind, Result};
use crate::exec::{PlanResult, Stop};
use crate::runtime::bridge::block_on;
use crate::runtime::cancel;

const POLL_INTERVAL: Duration = Duration::from_millis(15);
const COUNT_INTERVAL: Duration = Duration::from_secs(1);
/// A job script starts the executors and the first client at about the same time.
const WAIT_FOR_EXECUTORS: Duration = Duration::from_secs(5);
/// A new job is unknown until the scheduler has worked through its queue of events.
const MAX_UNKNOWN: Duration = Duration::from_secs(10);
const END_TIMEOUT: Duration = Duration::from_millis(500);

/// A scheduler that has answered, and has accepted the token.
pub struct Scheduler {
    address: String,
    client: SchedulerClient,
}

impl Scheduler {
    /// Tries once, so that a wrong address is reported at once.
    pub fn connect(address: &str, token: &Token) -> Result<Self> {
        let client = connection::scheduler_at(address, token)?;
        block_on(connection::ask_slots(client.clone()))?
            .map_err(|status| connection::scheduler_error(address, &status))?;
        Ok(Self {
            address: address.to_owned(),
            client,
        })
    }

    /// The task slots of all executors, which are never none.
    pub fn slots(&self) -> Result<usize> {
        self.wait_for_slots(WAIT_FOR_EXECUTORS)
    }

    fn wait_for_slots(&self, limit: Duration) -> Result<usize> {
        let mut none_since = None;
        loop {
            let slots = self.call(connection::ask_slots)?;
            if slots > 0 {
                return Ok(slots);
            }
            if none_since.get_or_insert_with(Instant::now).elapsed() > limit {
                return Err(Error::refused(format!(
                    "the cluster at {0} has no executors; start some with \
                     `rankfold cluster executor --scheduler {0}`",
                    self.address
                )));
            }
            std::thread::sleep(POLL_INTERVAL);
            cancel::check()?;
        }
    }

    fn call<T>(&self, send: impl AsyncFn(SchedulerClient) -> Result<T, Status>) -> Result<T> {
        let mut failing_since = None;
        loop {
            let status = match block_on(send(self.client.clone()))? {
                Ok(answer) => return Ok(answer),
                Err(status) => status,
            };
            let outage = failing_since.get_or_insert_with(Instant::now).elapsed();
            if connection::is_refusal(&status) || outage > MAX_OUTAGE {
                return Err(connection::scheduler_error(&self.address, &status));
            }
            std::thread::sleep(RETRY_INTERVAL);
            cancel::check()?;
        }
    }

    pub fn submit(&self, plan: &[u8], config: &SessionConfig) -> PlanResult<Job<'_>> {
        let operation = uuid::Uuid::new_v4().to_string();
        let answer = self.call(async |mut client| {
            let submission = ExecuteQueryParams {
                query: Some(execute_query_params::Query::PhysicalPlan(plan.to_vec())),
                settings: config.to_key_value_pairs(),
                session_id: operation.clone(),
                operation_id: operation.clone(),
            };
            let mut request = replay::numbered(submission, &operation, 0)?;
            ballista_core::version::insert_version_header(request.metadata_mut());
            client.execute_query(request).await
        })?;
        let id = match answer.into_inner().result {
            Some(execute_query_result::Result::Success(job)) => job.job_id,
            other => {
                let reason = format!("a plan that the scheduler rejects ({other:?})");
                return Err(Stop::Declined(reason));
            }
        };
        let renewals = renew_lease(self.client.clone(), id.clone());
        Ok(Job {
            scheduler: self,
            id,
            renewals: block_on(async { tokio::spawn(renewals).abort_handle() })?,
        })
    }
}

/// Runs apart from the client's thread, which a slow reader may hold up for any time.
async fn renew_lease(mut client: SchedulerClient, job_id: String) {
    while let Ok(lease) = job_id.parse() {
        let mut request = Request::new(GetJobStatusParams::default());
        request.metadata_mut().insert(LEASE_HEADER, lease);
        let is_renewed = client.get_job_status(request).await.is_ok();
        let pause = if is_renewed {
            RENEWAL_INTERVAL
        } else {
            RETRY_INTERVAL
        };
        tokio::time::sleep(pause).await;
    }
}

/// Dropping it cancels the job if it still runs, and frees what executors keep of it.
pub struct Job<'s> {
    scheduler: &'s Scheduler,
    id: String,
    renewals: AbortHandle,
}

impl Job<'_> {
    /// Where the results lie, once all are there. `None` if the job must be submitted again.
    pub fn wait(&self) -> PlanResult<Option<Vec<PartitionLocation>>> {
        let mut last_count = Instant::now();
        let mut unknown_since = None;
        loop {
            match self.status()? {
                Some(job_status::Status::Successful(done)) => {
                    return Ok(Some(done.partition_location));
                }
                Some(job_status::Status::Failed(failed)) if failed.error == STAGE_REPEATED => {
                    return Ok(None);
                }
                Some(job_status::Status::Failed(failed)) => return Err(self.explain(&failed.error)),
                Some(_) => unknown_since = None,
                None if unknown_since.get_or_insert_with(Instant::now).elapsed() > MAX_UNKNOWN => {
                    return Err(self.forgotten().into());
                }
                None => {}
            }
            std::thread::sleep(POLL_INTERVAL);
            cancel::check()?;
            if unknown_since.is_none() && last_count.elapsed() > COUNT_INTERVAL {
                self.scheduler.wait_for_slots(MAX_OUTAGE)?;
                last_count = Instant::now();
            }
        }
    }

    fn status(&self) -> Result<Option<job_status::Status>> {
        let answer = self.scheduler.call(async |mut client| {
            let job_id = self.id.clone();
            client.get_job_status(GetJobStatusParams { job_id }).await
        })?;
        Ok(answer.into_inner().status.and_then(|job| job.status))
    }

    fn forgotten(&self) -> Error {
        Error::refused(format!(
            "the scheduler at {} no longer knows this job, as happens when it is restarted; \
             run the command again",
            self.scheduler.address
        ))
    }

    fn explain(&self, failure: &str) -> Stop {
        let address = &self.scheduler.address;
        let message = match Stop::carried_in(failure) {
            Some(Stop::Failed(error))
                if error.path().is_some() && error.kind() != ErrorKind::Query =>
            {
                format!(
                    "on an executor: {error}. Executors must see inputs and outputs under the \
                     same paths as this machine"
                )
            }
            Some(stop) => return stop,
            None => format!("the job failed on the cluster at {address}: {failure}"),
        };
        Error::refused(message).into()
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.renewals.abort();
        let mut client = self.scheduler.client.clone();
        let cancellation = CancelJobParams {
            job_id: self.id.clone(),
        };
        let clean_up = CleanJobDataParams {
            job_id: self.id.clone(),
            remove_stage_ids: Vec::new(),
        };
        let end = async {
            let _ = client.cancel_job(cancellation).await;
            let _ = client.clean_job_data(clean_up).await;
        };
        let _ =
            cancel::suspended(|| block_on(async { tokio::time::timeout(END_TIMEOUT, end).await }));
    }
}
