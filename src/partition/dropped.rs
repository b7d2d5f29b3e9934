//! The rows that a window drops, as sets of keys. `selection.rs` works them out.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::cells::IdSet;

/// By base name, for the tables that lose rows.
pub type Selection = HashMap<String, Dropped>;

#[derive(Clone, Debug)]
pub struct Dropped {
    pub keys: Arc<IdSet>,
    /// Holds every key that is kept, so a reader can skip both ends of the table.
    pub kept: RangeInclusive<i64>,
}
