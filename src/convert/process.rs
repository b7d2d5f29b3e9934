//! What the trace formats say about a process and its agents.
//!
//! These few rows are read straight from the partition, once, as its events begin.

use std::collections::BTreeMap;

use super::settings::AgentIndex;
use crate::error::Result;
use crate::partition::Partition;

#[derive(Clone)]
pub struct Agent {
    /// `GPU` or `CPU`.
    pub kind: String,
    /// What stands before the index: `Agent`, or the kind.
    pub prefix: String,
    pub index: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Process {
    pub rank: i64,
    pub hostname: String,
    pub pid: Option<i64>,
    pub command: String,
    /// By absolute index.
    agents: BTreeMap<i64, Agent>,
}

impl Process {
    pub fn describe(partition: &Partition, style: AgentIndex) -> Result<Self> {
        let processes = partition
            .stored
            .values("rocpd_info_process", &["command"])?;
        let command = processes.first().map(|row| row[0].to_string());
        Ok(Self {
            rank: partition.rank(),
            hostname: partition.record.hostname.clone(),
            pid: partition.record.pid,
            command: command.unwrap_or_default(),
            agents: agents(partition, style)?,
        })
    }

    pub fn agent(&self, absolute_index: Option<i64>) -> Agent {
        let known = absolute_index.and_then(|index| self.agents.get(&index));
        known.cloned().unwrap_or_else(|| Agent {
            kind: "unknown".into(),
            prefix: "Agent".into(),
            index: "?".into(),
            name: String::new(),
        })
    }

    pub fn program(&self) -> &str {
        self.command
            .split_whitespace()
            .next()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or("process")
    }

    pub fn label(&self) -> String {
        format!(
            "rank {} on {}: {}",
            self.rank,
            self.hostname,
            self.program()
        )
    }
}

fn agents(partition: &Partition, style: AgentIndex) -> Result<BTreeMap<i64, Agent>> {
    let columns = [
        "absolute_index",
        "logical_index",
        "type_index",
        "type",
        "name",
    ];
    let mut agents = BTreeMap::new();
    for row in partition.stored.values("rocpd_info_agent", &columns)? {
        let [absolute, logical, of_type, kind, name] = &row[..] else {
            continue;
        };
        let (prefix, index) = match style {
            AgentIndex::Absolute => ("Agent".to_owned(), absolute),
            AgentIndex::Relative => ("Agent".to_owned(), logical),
            AgentIndex::TypeRelative => (kind.to_string(), of_type),
        };
        let agent = Agent {
            kind: kind.to_string(),
            prefix,
            index: index.to_string(),
            name: name.to_string(),
        };
        if let Some(absolute) = absolute.integer() {
            agents.insert(absolute, agent);
        }
    }
    Ok(agents)
}
