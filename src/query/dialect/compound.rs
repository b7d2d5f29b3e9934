//! Binds `UNION`, `INTERSECT` and `EXCEPT`, from left to right as SQLite does.
//!
//! An Arrow column has one type, so both sides must agree on it, unless one is always null.

use datafusion::logical_expr::{LogicalPlanBuilder, SortExpr};

use super::binder::Binder;
use super::relation::{Relation, ResultColumn, ascending, distinct_keys};
use super::scope::Field;
use super::syntax::ast::{Expr, Ordering, Select, SetOperator};
use super::typed::{Type, Typed, column};
use crate::exec::{PlanResult, decline};

impl Binder<'_> {
    pub fn compound(&mut self, select: &Select) -> PlanResult<Relation> {
        let mut combined = self.select_core(&select.first, &[])?;
        for (operator, core) in &select.compounds {
            let right = self.select_core(core, &[])?;
            combined = self.combine(combined, *operator, right)?;
        }
        let mut order = Vec::new();
        for ordering in &select.order_by {
            order.push(sort_key(ordering, &combined.fields)?);
        }
        order.append(&mut combined.order);
        combined.order = distinct_keys(order);
        Ok(combined)
    }

    fn combine(
        &mut self,
        left: Relation,
        operator: SetOperator,
        right: Relation,
    ) -> PlanResult<Relation> {
        let pairs = left.fields.iter().zip(&right.fields);
        let types: Vec<Type> = pairs.map(common_type).collect::<PlanResult<_>>()?;
        let Relation {
            plan, mut fields, ..
        } = self.with_types(left, &types)?;
        let right = self.with_types(right, &types)?;
        for (field, other) in fields.iter_mut().zip(&right.fields) {
            // SQLite may compare each side's rows under that side's affinity.
            field.has_numeric_affinity |= other.has_numeric_affinity;
            self.budget.define(&field.column, &column(&other.column));
        }
        let right = right.plan;
        let plan = match operator {
            SetOperator::UnionAll => LogicalPlanBuilder::from(plan).union(right)?.build()?,
            SetOperator::Union => LogicalPlanBuilder::from(plan)
                .union_distinct(right)?
                .build()?,
            SetOperator::Intersect => LogicalPlanBuilder::intersect(plan, right, false)?,
            SetOperator::Except => LogicalPlanBuilder::except(plan, right, false)?,
        };
        // SQLite removes duplicates by sorting.
        let mut order = Vec::new();
        if operator != SetOperator::UnionAll {
            order.extend(fields.iter().map(|field| ascending(column(&field.column))));
        }
        Ok(Relation {
            plan,
            fields,
            order,
        })
    }

    fn with_types(&mut self, side: Relation, types: &[Type]) -> PlanResult<Relation> {
        let result = |(field, of): (&Field, &Type)| ResultColumn {
            name: field.name.clone(),
            is_alias: true,
            value: Typed {
                expr: field.value().assumed(*of),
                of: *of,
                has_numeric_affinity: field.has_numeric_affinity,
            },
        };
        let results = side.fields.iter().zip(types).map(result).collect();
        self.project(side.plan, results, Vec::new())
    }
}

fn common_type((left, right): (&Field, &Field)) -> PlanResult<Type> {
    match (left.of, right.of) {
        (Type::Null, of) | (of, Type::Null) => Ok(of),
        (left, right) if left == right => Ok(left),
        _ => decline("a compound SELECT whose sides differ in type"),
    }
}

/// A key is a column's number or name.
fn sort_key(ordering: &Ordering, fields: &[Field]) -> PlanResult<SortExpr> {
    let field = match &ordering.expr {
        Expr::Name {
            table: None, name, ..
        } => fields.iter().find(|field| field.is_called(None, name)),
        other => other.column_index().and_then(|index| fields.get(index)),
    };
    let Some(field) = field else {
        return decline("this ORDER BY of a compound SELECT");
    };
    let key = column(&field.column);
    Ok(SortExpr::new(key, ordering.ascending, ordering.nulls_first))
}
