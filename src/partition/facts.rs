//! What a process's small tables say about it: its host, its life, its place in the job.
//!
//! These are read once, when a file is opened, since ranks and clocks are settled from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{launchers, secrets};
use crate::error::Result;
use crate::source::{RANK_IN_TRACE, StoredPartition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// In three parts, so `3` is `3.0.0`.
    pub version: String,
    pub hostname: String,
    pub nid: Option<i64>,
    pub pid: Option<i64>,
    /// When profiling began and ended, where the writer recorded that.
    pub init: Option<i64>,
    pub fini: Option<i64>,
    /// The variables that give a rank or a world size.
    pub job: BTreeMap<String, i64>,
    /// The world size that a PyTorch trace states.
    pub stated_world_size: Option<i64>,
    /// Names of the variables that look secret.
    pub secrets: Vec<String>,
}

impl Facts {
    pub fn read(stored: &StoredPartition) -> Result<Self> {
        let columns = ["nid", "pid", "init", "fini", "environment"];
        let processes = stored.values("rocpd_info_process", &columns)?;
        let [nid, pid, init, fini] =
            [0, 1, 2, 3].map(|column| processes.first()?[column].integer());
        let environment: Vec<(String, String)> = processes
            .iter()
            .flat_map(|row| secrets::variables(&row[4].to_string()))
            .collect();
        let secret = environment
            .iter()
            .filter(|(name, value)| secrets::looks_secret(name, value));

        // rocprofiler-systems writes 0 for both.
        let is_known = |time: &i64| *time != 0 && processes.len() == 1;
        let init = init.filter(is_known);
        let fini = fini.filter(|fini| is_known(fini) && init < Some(*fini));

        let nodes = stored.values("rocpd_info_node", &["id", "hostname"])?;
        let own_node = nodes.iter().find(|node| node[0].integer() == nid);
        let node = own_node.or(nodes.first());
        Ok(Self {
            version: in_three_parts(stored.tag("schema_version")?.unwrap_or_default()),
            hostname: node.map(|node| node[1].to_string()).unwrap_or_default(),
            nid: node.and_then(|node| node[0].integer()).or(nid),
            pid,
            init,
            fini,
            stated_world_size: stated_world_size(stored)?,
            job: launchers::job_variables(&environment),
            secrets: secret.map(|(name, _)| name.clone()).collect(),
        })
    }
}

fn stated_world_size(stored: &StoredPartition) -> Result<Option<i64>> {
    if stored.record.rank_source != RANK_IN_TRACE {
        return Ok(None);
    }
    let processes = stored.values("rocpd_info_process", &["extdata"])?;
    let extdata = processes
        .first()
        .and_then(|row| row[0].as_str())
        .unwrap_or("");
    let extdata: serde_json::Value = serde_json::from_str(extdata).unwrap_or_default();
    Ok(extdata[RANK_IN_TRACE]["world_size"].as_i64())
}

fn in_three_parts(version: String) -> String {
    let parts = version.split('.').count();
    version + &".0".repeat(3usize.saturating_sub(parts))
}
