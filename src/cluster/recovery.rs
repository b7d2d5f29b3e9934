//! Keeps Ballista's recovery from a lost executor from doubling rows.
//!
//! When Ballista 55 rolls a stage back, it runs all the stage's tasks again, but the next stage
//! keeps their first results too. And a last stage lists the results of its lost tasks beside
//! those of their second run. So the scheduler looks at how a job went before it calls it done: a
//! job with a repeated stage is left for the client to submit again, and the results of lost tasks
//! are struck from the list.

use ballista_core::JobId;
use ballista_core::serde::protobuf::{
    FailedJob, JobStatus, PartitionLocation, RunningJob, job_status, task_status,
};
use ballista_scheduler::cluster::JobState;
use ballista_scheduler::state::execution_stage::ExecutionStage;

/// The error of a job that the client should submit again.
pub const STAGE_REPEATED: &str = "an executor was lost, and a stage ran twice";

/// Changes a success that cannot be trusted as it stands.
pub async fn vet(job: &mut JobStatus, jobs: &dyn JobState) {
    let Some(job_status::Status::Successful(done)) = &mut job.status else {
        return;
    };
    let id = JobId::new(job.job_id.clone());
    let Ok(Some(graph)) = jobs.get_execution_graph(&id).await else {
        // The record of a job is stored just after its success shows.
        job.status = Some(job_status::Status::Running(RunningJob::default()));
        return;
    };
    let stages = graph.stages();
    if stages.values().any(was_repeated) {
        job.status = Some(job_status::Status::Failed(FailedJob {
            error: STAGE_REPEATED.to_owned(),
            ..FailedJob::default()
        }));
        return;
    }
    done.partition_location.retain(|file| {
        let partition = file.partition_id.as_ref();
        let stage = partition.and_then(|id| stages.get(&(id.stage_id as usize)));
        !stage.is_some_and(|stage| is_of_lost_task(file, stage))
    });
}

fn was_repeated(stage: &ExecutionStage) -> bool {
    matches!(stage, ExecutionStage::Successful(stage) if stage.stage_attempt_num > 0)
}

fn is_of_lost_task(file: &PartitionLocation, stage: &ExecutionStage) -> bool {
    let ExecutionStage::Successful(stage) = stage else {
        return false;
    };
    // Despite its name, this is the number of the task that wrote the file.
    let task = stage.task_infos.get(file.map_partition_id as usize);
    task.is_some_and(|task| matches!(task.task_status, task_status::Status::Failed(_)))
}
