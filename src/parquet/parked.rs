//! Keeps the readers that stopped within a row group, for whoever reads on from there.
//!
//! Small processes share a row group, and a thread mostly takes them in order. Each would otherwise
//! fetch and decompress the whole group, and decode all rows before its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::direct::ColumnReader;
use super::file::File;

/// For each thread. A scan reads a few tables of each process in turn.
const MAX_PARKED: usize = 8;
/// Larger columns are not worth their memory.
const MAX_BYTES: i64 = 1 << 20;

thread_local! {
    static PARKED: RefCell<VecDeque<Readers>> = RefCell::default();
}

/// Those of some columns of one row group.
pub struct Readers {
    pub file: Weak<File>,
    pub group: usize,
    pub columns: Vec<usize>,
    /// Counted from the start of the group.
    pub next_row: usize,
    pub readers: Vec<Box<dyn ColumnReader>>,
}

impl Readers {
    /// Some that have not yet passed `first_row`.
    pub fn resume(
        file: &Arc<File>,
        group: usize,
        columns: &[usize],
        first_row: usize,
    ) -> Option<Self> {
        let fits = |parked: &Self| {
            parked.file.as_ptr() == Arc::as_ptr(file)
                && parked.group == group
                && parked.columns == columns
                && parked.next_row <= first_row
        };
        PARKED.with_borrow_mut(|parked| parked.remove(parked.iter().rposition(fits)?))
    }

    pub fn park(self) {
        let Some(file) = self.file.upgrade() else {
            return;
        };
        let is_worthwhile = file.footer().is_ok_and(|footer| {
            let group = footer.metadata().row_group(self.group);
            let sizes = self
                .columns
                .iter()
                .map(|column| group.column(*column).uncompressed_size());
            (self.next_row as i64) < group.num_rows()
                && sizes.fold(0, i64::saturating_add) <= MAX_BYTES
        });
        if is_worthwhile {
            PARKED.with_borrow_mut(|parked| {
                parked.push_back(self);
                parked.drain(..parked.len().saturating_sub(MAX_PARKED));
            });
        }
    }
}
