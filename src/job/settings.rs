//! What a user may say about a job that its traces do not.

use super::layout::Layout;
use super::names::CollectiveNames;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub collectives: CollectiveNames,
    pub layout: Option<Layout>,
    pub steps: StepNames,
}

/// The name of the marker ranges that are steps, or else `step` and `ProfilerStep#N`.
#[derive(Clone, Debug, Default)]
pub struct StepNames(pub Option<String>);

impl StepNames {
    pub fn matches(&self, name: &str) -> bool {
        let is_plain = name == self.0.as_deref().unwrap_or("step");
        is_plain || self.number(name).is_some()
    }

    /// Of `ProfilerStep#12`, or for the name `iteration` also of `iteration 12`.
    pub fn number(&self, name: &str) -> Option<i64> {
        let rest = name.strip_prefix(self.0.as_deref().unwrap_or("ProfilerStep"))?;
        rest.strip_prefix(['#', ' ', '_'])?.parse().ok()
    }

    /// What to say when a run has no step.
    pub fn none_found(&self) -> String {
        match &self.0 {
            Some(name) => format!("no marker range is named {name:?}, so steps are unknown"),
            None => "no marker range is named step or ProfilerStep#N, so steps are unknown; \
                     name yours with --step-marker"
                .to_owned(),
        }
    }
}
