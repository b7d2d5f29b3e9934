//! Keeps the time that DataFusion takes to plan in proportion to a statement's size.
//!
//! Its optimiser writes a subquery's expression out wherever the column is used. A chain of common
//! tables that each select `x + x AS x` thus doubles with every link. So each column is counted at
//! the size that it would have written out, and a statement that grows too large is left to SQLite.

use std::collections::HashMap;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

use crate::exec::{PlanResult, decline};
use crate::runtime::cancel;

/// In nodes of expressions. A use of the view `kernels` takes a few hundred.
const MAX_SIZE: usize = 100_000;
/// What a query or a join counts for, without its columns.
pub const OPERATOR_SIZE: usize = 50;
/// A translation may add this much by repeating an operand. DataFusion can then skip rows by a
/// comparison, and evaluate a branch only where it is taken.
const MAX_REPEATED_SIZE: usize = 32;
/// The constants of an `IN` list are only ever hashed.
const CONSTANTS_PER_NODE: usize = 4;

#[derive(Default)]
pub struct Budget {
    spent: usize,
    /// The size of each column that is computed from others.
    columns: HashMap<String, usize>,
}

impl Budget {
    pub fn spend(&mut self, size: usize) -> PlanResult<()> {
        cancel::check()?;
        self.spent = self.spent.saturating_add(size);
        if self.spent > MAX_SIZE {
            return decline("a statement of this size");
        }
        Ok(())
    }

    pub fn spend_on(&mut self, expr: &Expr) -> PlanResult<()> {
        self.spend(self.size_of(expr))
    }

    /// A column of a union has a definition on each side, of which the larger counts.
    pub fn define(&mut self, column: &str, expr: &Expr) {
        let size = self.size_of(expr);
        let known = self.columns.entry(column.to_owned()).or_default();
        *known = size.max(*known);
    }

    pub fn can_repeat(&self, operand: &Expr, uses: usize) -> bool {
        let size = self.size_of(operand);
        size == 1 || size.saturating_mul(uses.saturating_sub(1)) <= MAX_REPEATED_SIZE
    }

    fn size_of(&self, expr: &Expr) -> usize {
        match expr {
            Expr::Column(column) => self.columns.get(&column.name).copied().unwrap_or(1),
            Expr::InList(test) => {
                let subject = self.size_of(&test.expr);
                subject.saturating_add(1 + test.list.len() / CONSTANTS_PER_NODE)
            }
            // DataFusion walks all that lies below a CASE twice.
            Expr::Case(_) => self.size_with_children(expr).saturating_mul(2),
            _ => self.size_with_children(expr),
        }
    }

    fn size_with_children(&self, expr: &Expr) -> usize {
        let mut size: usize = 1;
        let counted = expr.apply_children(|child| {
            size = size.saturating_add(self.size_of(child));
            Ok(TreeNodeRecursion::Continue)
        });
        counted.map_or(usize::MAX, |_| size)
    }
}
