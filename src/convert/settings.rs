//! What a caller chooses about a conversion.

/// How converted files number agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentIndex {
    /// Agent, and the index among all agents
    Absolute,
    /// Agent, and the logical index
    Relative,
    /// GPU or CPU, and the index among agents of that type
    TypeRelative,
}

pub struct Settings {
    pub agent_index: AgentIndex,
    pub groups_by_queue: bool,
    pub annotates_arguments: bool,
    pub annotates_counters: bool,
    pub split_bytes: Option<usize>,
    /// In CSV, writes text as it is even where a spreadsheet would run it.
    pub is_text_exact: bool,
}
