//! The result of `EXPLAIN` on the console: each plan as the lines that it is made of.

use super::layout::Layout;
use crate::cells::Cell;
use crate::text::printable;

pub struct Plans;

impl Plans {
    pub fn has_columns(names: &[String]) -> bool {
        names == ["plan_type", "plan"]
    }
}

impl Layout for Plans {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        let [kind, plan] = cells else { return };
        out.extend(format!("{}:\n", printable(&kind.to_string())).bytes());
        for line in plan.to_string().lines() {
            out.extend(format!("  {}\n", printable(line)).bytes());
        }
    }
}
