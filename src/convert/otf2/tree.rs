//! The system tree: the job, its hosts, their processes, and the agents that those use.
//!
//! A node is defined when it is first needed, so agents that did nothing are left out.

use std::collections::HashMap;

use super::buffer::UNDEFINED;
use super::definitions::{Definitions, Domain};
use crate::convert::event::Names;
use crate::convert::process::Process;

#[derive(Default)]
pub struct SystemTree {
    root: Option<u64>,
    hosts: HashMap<String, u64>,
}

impl SystemTree {
    pub fn add_process(
        &mut self,
        process: Process,
        definitions: &mut Definitions,
        names: &mut Names,
    ) -> ProcessNode {
        let mut add_node = |name: &str, class: &str, parent: u64, domain: Domain| {
            definitions.node(names.intern(name), names.intern(class), parent, domain)
        };
        let root = *self
            .root
            .get_or_insert_with(|| add_node("job", "machine", UNDEFINED, Domain::Machine));
        let known = self.hosts.entry(process.hostname.clone());
        let host = *known
            .or_insert_with(|| add_node(&process.hostname, "host", root, Domain::SharedMemory));
        let label = process.label();
        let node = add_node(&label, "process", host, Domain::SharedMemory);
        let group = definitions.group(names.intern(label), node, None);
        ProcessNode {
            process,
            node,
            group,
            agent_groups: HashMap::new(),
        }
    }
}

pub struct ProcessNode {
    pub process: Process,
    node: u64,
    group: u64,
    /// By absolute index.
    agent_groups: HashMap<i64, u64>,
}

impl ProcessNode {
    /// The location group of an agent, or without one that of the process.
    pub fn group(
        &mut self,
        agent: Option<i64>,
        definitions: &mut Definitions,
        names: &mut Names,
    ) -> u64 {
        let Some(index) = agent else {
            return self.group;
        };
        *self.agent_groups.entry(index).or_insert_with(|| {
            let agent = self.process.agent(agent);
            let name = names.intern(format!("Node {index}"));
            let class = names.intern(format!("AMD {}", agent.kind));
            let node = definitions.node(name, class, self.node, Domain::Accelerator);
            let group_name = names.intern(format!("{} (rank {})", agent.name, self.process.rank));
            definitions.group(group_name, node, Some(self.group))
        })
    }
}
