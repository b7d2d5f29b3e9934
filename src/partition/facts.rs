//! What a process's small tables say about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{launchers, secrets};
use crate::error::Result;
use crate::source::{self, StoredPartition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// In three parts, so `3` is `3.0.0`.
    pub version: String,
    pub hostname: String,
    pub nid: Option<i64>,
    pub pid: Option<i64>,

    /// The variables that give a rank or a world size.
    pub job: BTreeMap<String, i64>,
    /// Names of the variables that look secret.
    pub secrets: Vec<String>,
}

impl Facts {
    pub fn read(stored: &StoredPartition) -> Result<Self> {
        let rows = |table: &str, columns: &[&str]| {
            stored
                .table(table)
                .map_or(Ok(Vec::new()), |table| table.values(columns))
        };
        let processes = rows("rocpd_info_process", &["nid", "pid", "environment"])?;
        let number = |column: usize| processes.first().and_then(|row| row[column].integer());
        let nodes = rows("rocpd_info_node", &["id", "hostname"])?;
        let node = nodes
            .iter()
            .find(|node| node[0].integer() == number(0))
            .or(nodes.first());
        let environment: Vec<(String, String)> = processes
            .iter()
            .flat_map(|row| secrets::variables(&row[2].to_string()))
            .collect();
        let job = environment
            .iter()
            .filter(|(name, _)| launchers::is_job_variable(name));
        let version = source::tag(stored, "schema_version")?.unwrap_or_default();
        Ok(Self {
            version: format!(
                "{version}{}",
                ".0".repeat(2usize.saturating_sub(version.matches('.').count()))
            ),
            hostname: node.map(|node| node[1].to_string()).unwrap_or_default(),
            nid: node.and_then(|node| node[0].integer()).or(number(0)),
            pid: number(1),

            job: job
                .filter_map(|(name, value)| {
                    Some((
                        name.clone(),
                        value.trim().parse().ok().filter(|number| *number >= 0)?,
                    ))
                })
                .collect(),
            secrets: environment
                .iter()
                .filter(|(name, value)| secrets::looks_secret(name, value))
                .map(|(name, _)| name.clone())
                .collect(),
        })
    }
}
