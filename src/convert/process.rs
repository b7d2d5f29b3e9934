//! What the trace formats say about a process and its agents.

use std::collections::BTreeMap;

use super::AgentIndex;
use crate::error::Result;
use crate::partition::Partition;

#[derive(Clone)]
pub struct Agent {
    /// `GPU` or `CPU`.
    pub kind: String,
    /// `Agent`, or the kind.
    pub word: String,
    pub index: String,
    pub name: String,
}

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
        let rows = |table: &str, columns: &[&str]| {
            partition
                .table(table)
                .map_or(Ok(Vec::new()), |table| table.values(columns))
        };
        let mut agents = BTreeMap::new();
        for row in rows(
            "rocpd_info_agent",
            &[
                "absolute_index",
                "logical_index",
                "type_index",
                "type",
                "name",
            ],
        )? {
            let (word, index) = match style {
                AgentIndex::Absolute => ("Agent".to_owned(), &row[0]),
                AgentIndex::Relative => ("Agent".to_owned(), &row[1]),
                AgentIndex::TypeRelative => (row[3].to_string(), &row[2]),
            };
            let agent = Agent {
                kind: row[3].to_string(),
                word,
                index: index.to_string(),
                name: row[4].to_string(),
            };
            agents.extend(row[0].integer().map(|absolute| (absolute, agent)));
        }
        let command = rows("rocpd_info_process", &["command"])?
            .first()
            .map(|row| row[0].to_string())
            .unwrap_or_default();
        Ok(Self {
            rank: partition.rank(),
            hostname: partition.record.hostname.clone(),
            pid: partition.record.pid,
            command,
            agents,
        })
    }

    pub fn agent(&self, absolute_index: Option<i64>) -> Agent {
        let unknown = || Agent {
            kind: "unknown".into(),
            word: "Agent".into(),
            index: "?".into(),
            name: String::new(),
        };
        absolute_index
            .and_then(|index| self.agents.get(&index))
            .cloned()
            .unwrap_or_else(unknown)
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

/// An id as part of a name.
pub fn shown(id: Option<i64>) -> String {
    id.map_or("?".to_owned(), |id| id.to_string())
}
