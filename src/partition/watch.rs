//! Notes the ids in a column as others read it, so that a question about them needs no pass.
//!
//! Nothing obliges a reader to come by, or to read all rows. So a watch also notes which pieces of
//! the table it has seen to their end.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, Weak};

use arrow::array::{Array, Int64Array};

use crate::cells::{Chunks, ColumnRequest, IdSet, Kind};
use crate::error::Result;
use crate::runtime::lock;
use crate::source::{Piece, Table};

/// Those of one partition. Each lasts for as long as its owner keeps it.
#[derive(Clone, Debug, Default)]
pub struct Watches(Arc<Mutex<Vec<Weak<Watch>>>>);

#[derive(Debug)]
pub struct Watch {
    base: &'static str,
    column: &'static str,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
pub struct Seen {
    pub ids: IdSet,
    pub has_null: bool,
    pieces: Vec<RangeInclusive<i64>>,
}

impl Watches {
    pub fn add(&self, base: &'static str, column: &'static str) -> Arc<Watch> {
        let watch = Arc::new(Watch {
            base,
            column,
            seen: Mutex::default(),
        });
        let mut watches = lock(&self.0);
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        watch
    }

    /// The same chunks, which are all the rows of `piece`.
    pub(super) fn attach(
        &self,
        table: &Table,
        piece: &Piece,
        columns: &[ColumnRequest],
        mut chunks: Chunks,
    ) -> Chunks {
        for watch in lock(&self.0).iter().filter_map(Weak::upgrade) {
            let is_watched = |column: &ColumnRequest| {
                column.kind == Kind::Integer && column.name.eq_ignore_ascii_case(watch.column)
            };
            if table.base() == watch.base
                && let Some(column) = columns.iter().position(is_watched)
            {
                chunks = watch.follow(chunks, column, piece.range.clone());
            }
        }
        chunks
    }
}

impl Watch {
    fn follow(
        self: Arc<Self>,
        mut chunks: Chunks,
        column: usize,
        piece: RangeInclusive<i64>,
    ) -> Chunks {
        let mut piece = Some(piece);
        Box::new(std::iter::from_fn(move || {
            let chunk = chunks.next();
            let mut seen = lock(&self.seen);
            match &chunk {
                Some(Ok(chunk)) => seen.add(&chunk.exact_integers(column)),
                Some(Err(_)) => piece = None,
                None => seen.pieces.extend(piece.take()),
            }
            chunk
        }))
    }

    pub fn take(&self) -> Seen {
        std::mem::take(&mut lock(&self.seen))
    }
}

impl Seen {
    fn add(&mut self, ids: &Int64Array) {
        if ids.null_count() == 0 {
            return self.ids.insert_all(ids.values());
        }
        self.has_null = true;
        for id in ids.iter().flatten() {
            self.ids.insert(id);
        }
    }

    /// Whether every row of the watched table has been seen.
    pub fn is_all_of(&mut self, table: &Table) -> Result<bool> {
        self.pieces.sort_by_key(|piece| *piece.start());
        let is_covered = |wanted: &Piece| {
            let mut unseen = i128::from(*wanted.range.start());
            for piece in &self.pieces {
                if i128::from(*piece.start()) <= unseen {
                    unseen = unseen.max(i128::from(*piece.end()) + 1);
                }
            }
            unseen > i128::from(*wanted.range.end())
        };
        Ok(table.split(u32::MAX.into())?.iter().all(is_covered))
    }
}
