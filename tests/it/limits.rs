//! `OFFSET` in DataFusion's own dialect. The cases for SQLite's are in `tests/sql/limits.slt`.

use crate::support::*;

#[test]
fn datafusions_own_dialect_takes_only_an_outermost_offset() {
    let sandbox = Sandbox::with_run(1, 1);
    let page =
        "SELECT id, approx_distinct(name) FROM kernels GROUP BY id ORDER BY id LIMIT 10 OFFSET 3";
    assert_eq!(sandbox.query(RUN, page).len(), 10);
    sandbox
        .try_query(RUN, &format!("SELECT id FROM ({page}) ORDER BY id"))
        .exits(1)
        .says("OFFSET in a subquery");
}
