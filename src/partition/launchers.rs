//! The environment variables in which launchers and schedulers give a process its rank.

use std::collections::BTreeMap;

/// These hold the names of other variables, in which the user tells the profiler to look.
pub const CHOSEN_BY_USER: (&str, &str) = ("ROCPROF_MPI_RANK_VAR", "ROCPROF_MPI_SIZE_VAR");

/// Each launcher's rank variable with its world size.
pub const LAUNCHERS: [(&str, &str); 8] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    // rocprofiler-systems records only these.
    ("MPI_COMM_WORLD_RANK", "MPI_COMM_WORLD_SIZE"),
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

/// Every rank variable with its world size.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    [CHOSEN_BY_USER]
        .into_iter()
        .chain(LAUNCHERS)
        .chain(SCHEDULERS)
}

/// The ranks and world sizes in an environment, by the names of [`all`].
pub fn job_variables(environment: &[(String, String)]) -> BTreeMap<String, i64> {
    let value_of = |name: &str| {
        let (_, value) = environment.iter().rfind(|(known, _)| known == name)?;
        Some(value.trim())
    };
    let number_of = |name: &str| {
        let mut value = value_of(name)?;
        if name == CHOSEN_BY_USER.0 || name == CHOSEN_BY_USER.1 {
            value = value_of(value)?;
        }
        value.parse().ok().filter(|number| *number >= 0)
    };
    all()
        .flat_map(|(rank, size)| [rank, size])
        .filter_map(|name| Some((name.to_owned(), number_of(name)?)))
        .collect()
}
