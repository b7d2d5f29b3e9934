//! The choice of what runs SQL. Users force an engine to measure it or to compare answers.

/// What runs SQL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// DataFusion where it gives SQLite's answer, and SQLite elsewhere
    #[default]
    Auto,
    /// Fail rather than use SQLite
    Datafusion,
    /// Embedded SQLite alone, over the same scans
    Sqlite,
    /// DataFusion with every lookup left as a join, for tests to compare with
    #[doc(hidden)]
    Unfolded,
}
