//! The environment variables in which launchers and schedulers give a process its rank.

/// Each launcher's rank variable with its world size.
pub const LAUNCHERS: [(&str, &str); 7] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("RANK", "WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("MPI_RANK", "MPI_SIZE"),
    ("MPI_RANKID", "MPI_NRANKS"),
];

/// These often count nodes rather than processes, so they come last.
pub const SCHEDULERS: [(&str, &str); 3] = [
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PALS_RANKID", "PALS_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
];

pub fn is_job_variable(name: &str) -> bool {
    LAUNCHERS
        .iter()
        .chain(&SCHEDULERS)
        .any(|(rank, size)| name == *rank || name == *size)
}
