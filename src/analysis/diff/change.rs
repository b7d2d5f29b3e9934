//! What a comparison is about, and what it says of each thing.

/// What a comparison of two runs goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// The time of all calls together
    #[default]
    Total,
    /// The time of one call, for runs of different lengths
    Mean,
}

/// A kind of thing that two runs are compared in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Compared {
    /// Step time, GPU time and exposed communication
    Totals,
    /// API functions
    Calls,
    /// Kernels
    Kernels,
    /// A framework's operators, by the time of the kernels that they launched
    Operators,
}

impl Compared {
    /// Its word in the column `kind`.
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Totals => "total",
            Self::Calls => "api",
            Self::Kernels => "kernel",
            Self::Operators => "operator",
        }
    }
}

/// What became of one thing. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// Slower by more than both the limit and the noise. The comparison fails.
    Regressed,
    /// The noise could hide a change above the limit, or is unknown.
    Unsure,
    /// Slower by more than the noise.
    Slower,
    /// Faster by more than the noise.
    Faster,
    /// Only in the later run.
    New,
    /// Only in the earlier run.
    Gone,
    /// Within the noise.
    Same,
}

/// A total, a name, or kernels together with those whose place they took.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What kind of thing it is.
    pub compared: Compared,
    /// Its names in the earlier and the later run, each with the longest time first.
    pub names: [Vec<String>; 2],
    /// Its calls in both runs. For a total, the steps of all GPUs.
    pub calls: [i64; 2],
    /// The time of all its calls in both runs. For a total, that of one step on one GPU.
    pub nanoseconds: [f64; 2],
    /// The change that is judged, which leaves out warm-up. A new name is measured against all of
    /// its kind. `None` if there is nothing to measure against.
    pub percent: Option<f64>,
    /// How large a change noise alone could give. `None` if the runs are too short to tell.
    pub noise_percent: Option<f64>,
    /// Whether it was measured against the other kernels of the same steps.
    pub is_relative: bool,
    /// What that comes to.
    pub verdict: Verdict,
}

impl Change {
    /// Its foremost name in the later run, or else in the earlier. Empty if none was recorded.
    pub fn name(&self) -> &str {
        let mut names = self.names.iter().rev().flatten();
        names.next().map_or("", String::as_str)
    }

    /// Whether it goes by other names than in the earlier run.
    pub fn is_renamed(&self) -> bool {
        let [before, after] = &self.names;
        !before.is_empty() && !after.is_empty() && (before != after || after.len() > 1)
    }
}
