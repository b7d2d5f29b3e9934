//! Applies a window to a table's rows.
//!
//! Most timed rows can be judged alone, by the predicate. Only the tables that hang together need
//! the selection, which costs a pass over all of them.

use std::sync::Arc;

use arrow::array::BooleanArray;
use serde::{Deserialize, Serialize};

use super::predicate::Predicate;
use super::process::Partition;
use super::references::{can_lose_rows, is_referenced, key_column};
use super::time_columns::TimeColumns;
use crate::cells::{Chunk, ColumnRequest, IdSet, RangeFilter};
use crate::error::Result;
use crate::source::{Table, position_or_append};

/// What decides which rows of a table a window keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WindowRule {
    /// Each row's own times.
    Times,
    /// What a row belongs to, and what refers to it.
    References,
}

/// Numbers are positions among the columns that are read.
pub enum RowFilter {
    Times {
        predicate: Predicate,
        start: usize,
        end: usize,
    },
    /// Without a column, the key is the rowid.
    Keys {
        dropped: Arc<IdSet>,
        key: Option<usize>,
    },
}

impl Partition {
    /// `None` if the table stays whole.
    pub fn window_rule(&self, table: &Table) -> Result<Option<WindowRule>> {
        if self.window.is_none() || !can_lose_rows(self, table) {
            return Ok(None);
        }
        let stands_alone = TimeColumns::of(&table.definition).is_some()
            && !is_referenced(self, table)
            && self.rows_in_ticks(table)?.is_none();
        Ok(Some(if stands_alone {
            WindowRule::Times
        } else {
            WindowRule::References
        }))
    }

    /// The columns that the window reads to judge a row of the table.
    pub fn window_columns(&self, table: &Table) -> Result<Vec<&'static str>> {
        let definition = &table.definition;
        Ok(match self.window_rule(table)? {
            Some(WindowRule::Times) => TimeColumns::of(definition)
                .map(TimeColumns::names)
                .unwrap_or_default(),
            Some(WindowRule::References) => key_column(definition).into_iter().collect(),
            None => Vec::new(),
        })
    }

    /// Whether the window tells the rows that it drops by their rowids, as a page copy does.
    pub fn can_drop_by_rowid(&self, table: &Table) -> bool {
        let has_other_key = key_column(&table.definition).is_some();
        !(has_other_key && self.window.is_some() && can_lose_rows(self, table))
    }

    /// Conditions by which a storage may skip rows that the window would drop.
    pub fn window_ranges(&self, table: &Table) -> Result<Vec<RangeFilter>> {
        let times = TimeColumns::of(&table.definition);
        Ok(match (self.window_rule(table)?, self.window, times) {
            (Some(WindowRule::Times), Some(bounds), Some(times)) => {
                Predicate::range_filters(bounds, times).into()
            }
            _ => Vec::new(),
        })
    }

    /// `None` if the table stays whole. Adds to `columns` those of [`Self::window_columns`] that
    /// they lack.
    pub fn row_filter(
        &self,
        table: &Table,
        columns: &mut Vec<ColumnRequest>,
    ) -> Result<Option<RowFilter>> {
        let (Some(rule), Some(bounds)) = (self.window_rule(table)?, self.window) else {
            return Ok(None);
        };
        let names = self.window_columns(table)?.into_iter();
        let positions: Vec<usize> = names
            .map(|name| position_or_append(columns, name))
            .collect();
        Ok(match rule {
            WindowRule::Times => Some(RowFilter::Times {
                predicate: Predicate::new(bounds),
                start: positions[0],
                end: positions[positions.len() - 1],
            }),
            WindowRule::References => self.dropped(table)?.map(|dropped| RowFilter::Keys {
                dropped: dropped.keys,
                key: positions.first().copied(),
            }),
        })
    }
}

impl RowFilter {
    pub fn apply(&self, chunk: Chunk) -> Result<Chunk> {
        let keep = self.keeps(&chunk)?;
        chunk.filter(&keep)
    }

    pub(super) fn keeps(&self, chunk: &Chunk) -> Result<BooleanArray> {
        match self {
            Self::Times {
                predicate,
                start,
                end,
            } => predicate.evaluate(chunk.exact_integers(*start), chunk.exact_integers(*end)),
            Self::Keys { dropped, key } => {
                let keys =
                    key.map_or_else(|| chunk.rowids.clone(), |key| chunk.exact_integers(key));
                Ok(BooleanArray::from_unary(&keys, |key| {
                    !dropped.contains(key)
                }))
            }
        }
    }
}
