//! Loads the files of `sql/convert`, with agents labelled as the caller asked.

use super::settings::AgentIndex;
use crate::error::Result;
use crate::run::Run;
use crate::views::{self, View};

pub fn load(file: &str, run: &Run, agent_index: AgentIndex) -> Result<Vec<View>> {
    let label = |agent: &str| match agent_index {
        AgentIndex::Absolute => format!("'Agent ' || {agent}_abs_index"),
        AgentIndex::Relative => format!("'Agent ' || {agent}_log_index"),
        AgentIndex::TypeRelative => format!("{agent}_type || ' ' || {agent}_type_index"),
    };
    views::load(
        file,
        &run.schema,
        &[
            ("agent", &label("agent")),
            ("src_agent", &label("src_agent")),
            ("dst_agent", &label("dst_agent")),
        ],
    )
}
