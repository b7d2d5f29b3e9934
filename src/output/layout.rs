//! What the text formats share. Each turns rows into bytes, and leaves the writing to `Output`.

use std::collections::HashSet;

use crate::cells::{Cell, append_integer};
use crate::runtime::Context;

pub trait Layout {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>);

    fn end(&mut self, _out: &mut Vec<u8>) {}

    /// Tells of any cells that were not written as they are.
    fn warn_of_changes(&self, _context: &Context) {}
}

/// Numbers repeated names as SQLite does, for the formats where one would hide the other.
pub fn distinct(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let free = |name: &String| {
        let mut candidates =
            std::iter::once(name.clone()).chain((1..).map(|number| format!("{name}:{number}")));
        candidates
            .find(|candidate| taken.insert(candidate.to_lowercase()))
            .unwrap_or_default()
    };
    names.iter().map(free).collect()
}

/// A cell as text, without the cost of a formatter for the common ones.
#[inline]
pub fn append(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Integer(number) => append_integer(number, out),
        other => out.extend_from_slice(other.to_string().as_bytes()),
    }
}
