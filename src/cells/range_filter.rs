//! A hint by which a reader may skip rows. Whoever gives it still tests the rows that come.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Rows whose integer `column` lies outside `values` are of no use, so a reader may skip them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeFilter {
    pub column: String,
    pub values: RangeInclusive<i64>,
}
