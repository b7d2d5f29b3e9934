//! Switches the optimisations by which SQLite writes a subquery's expression out at each use.
//!
//! Flattening a subquery, or pushing a condition into it, saves time for each row. But a chain of
//! subqueries that each use a column twice doubles with every link, until memory runs out. So both
//! are off while a statement is checked, and on only to run one that is shallow.

use rusqlite::{Connection, ffi};

/// Ten uses at each level then make 100,000 copies.
pub const MAX_FLATTENED_DEPTH: usize = 5;

/// `SQLITE_QueryFlattener` and `SQLITE_PushDown`, which no header exports.
const COPYING_OPTIMISATIONS: u64 = 1 | 1 << 12;

#[expect(unsafe_code, reason = "rusqlite has no wrapper for this call")]
pub fn allow(sqlite: &Connection, is_allowed: bool) {
    let disabled = if is_allowed { 0 } else { COPYING_OPTIMISATIONS };
    // SAFETY: the handle is open and only this thread uses it. The call takes a connection and a
    // 64-bit mask, which it stores there.
    unsafe {
        ffi::sqlite3_test_control(
            ffi::SQLITE_TESTCTRL_OPTIMIZATIONS,
            sqlite.handle(),
            disabled,
        );
    }
}
