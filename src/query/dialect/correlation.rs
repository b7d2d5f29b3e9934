//! Takes the outer query's columns out of a subquery's `WHERE`, so that it runs once for all rows.
//!
//! A condition `inner = outer` becomes a key of the join back to the outer rows. With any other
//! condition, the subquery is first joined to the distinct outer values that it depends on, and
//! those values become the keys.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, lit,
};

use super::attachment::Links;
use super::binder::Binder;
use super::budget::OPERATOR_SIZE;
use super::scope::{Field, NamedExprs};
use crate::exec::{PlanResult, decline};

/// What a subquery sees of the query around it.
#[derive(Clone, Copy, Default)]
pub struct Enclosing<'a> {
    pub fields: &'a [Field],
    pub rows: Option<&'a LogicalPlan>,
    /// Set under `EXISTS`, which reads no column of the subquery.
    pub tests_existence: bool,
}

/// `inner operator outer`, where each side reads only its own query.
pub struct Comparison {
    pub inner: Expr,
    pub operator: Operator,
    pub outer: Expr,
}

impl Enclosing<'_> {
    fn owns(&self, column: &str) -> bool {
        self.fields.iter().any(|field| field.column == column)
    }

    pub fn is_used_by(&self, expr: &Expr) -> bool {
        let mut columns = expr.column_refs().into_iter();
        !self.fields.is_empty() && columns.any(|column| self.owns(&column.name))
    }

    fn comparison(&self, condition: &Expr) -> Option<Comparison> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
            return None;
        };
        if !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
            return None;
        }
        let (inner, operator, outer) = if self.is_used_by(left) {
            (right, op.swap()?, left)
        } else {
            (left, *op, right)
        };
        let mut columns = outer.column_refs().into_iter();
        let is_apart = !self.is_used_by(inner) && columns.all(|column| self.owns(&column.name));
        is_apart.then(|| Comparison {
            inner: Expr::clone(inner),
            operator,
            outer: Expr::clone(outer),
        })
    }

    /// The equalities as links, and the other comparisons. `None` if some condition is neither.
    pub fn comparisons(&self, conditions: &[Expr]) -> Option<(Links, Vec<Comparison>)> {
        let mut links = Links::default();
        let mut others = Vec::new();
        for condition in conditions {
            let comparison = self.comparison(condition)?;
            if comparison.operator == Operator::Eq {
                links.keys.push((comparison.outer, comparison.inner));
            } else {
                others.push(comparison);
            }
        }
        Some((links, others))
    }
}

impl Binder<'_> {
    /// The subquery's rows for all outer rows, and how to tell which are whose.
    pub fn decorrelate(
        &mut self,
        plan: LogicalPlan,
        conditions: Vec<Expr>,
        enclosing: Enclosing<'_>,
    ) -> PlanResult<(LogicalPlan, Links)> {
        if let Some((links, others)) = enclosing.comparisons(&conditions)
            && others.is_empty()
        {
            return Ok((plan, links));
        }
        let Some(rows) = enclosing.rows.filter(|rows| is_repeatable(rows)) else {
            return decline("a subquery with a condition other than = on rows that may vary");
        };
        self.spend_on_copy(rows)?;
        let mut values = NamedExprs::default();
        let mut rename = |part: Expr| match &part {
            Expr::Column(column) if enclosing.owns(&column.name) => {
                let renamed = values.add(part, || self.unique_name("outer"));
                Ok(Transformed::yes(renamed))
            }
            _ => Ok(Transformed::no(part)),
        };
        let mut renamed = Vec::new();
        for condition in conditions {
            renamed.push(condition.transform_up(&mut rename)?.data);
        }
        let link = |outer: &Expr| Some((outer.clone(), values.column_of(outer)?));
        let links = Links {
            keys: values.exprs().filter_map(link).collect(),
            matches_nulls: true,
        };
        let joined = LogicalPlanBuilder::from(rows.clone())
            .aggregate(values.aliased(), Vec::<Expr>::new())?
            .join_on(plan, JoinType::Inner, renamed)?;
        Ok((joined.build()?, links))
    }

    /// For a plan that is used a second time.
    pub fn spend_on_copy(&mut self, plan: &LogicalPlan) -> PlanResult<()> {
        let mut size = 0;
        plan.apply_with_subqueries(|node| {
            size += OPERATOR_SIZE + node.schema().fields().len();
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.budget.spend(size)
    }
}

/// Whether a second run gives the very same rows. Ties, and sums of reals, may come out otherwise.
fn is_repeatable(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| {
        // As under `EXISTS`: how many rows pass a limit does not depend on which ones do.
        if let LogicalPlan::Aggregate(total) = node
            && let LogicalPlan::Limit(limit) = &*total.input
            && total.group_expr.is_empty()
            && total.aggr_expr == [count(lit(1i64))]
            && is_repeatable(&limit.input)
        {
            return Ok(TreeNodeRecursion::Jump);
        }
        let may_vary = match node {
            LogicalPlan::Limit(limit) => limit.input.max_rows().is_none_or(|rows| rows > 1),
            LogicalPlan::Window(_) | LogicalPlan::Extension(_) => true,
            LogicalPlan::Aggregate(groups) => {
                let mut results = groups.schema.fields().iter().skip(groups.group_expr.len());
                results.any(|field| *field.data_type() == DataType::Float64)
            }
            _ => false,
        };
        Ok(if may_vary {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(search, Ok(TreeNodeRecursion::Continue))
}
