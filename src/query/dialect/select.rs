//! Binds a `SELECT`, clause by clause. Every column of a plan gets a name of its own, so none needs a qualifier.

use std::collections::HashSet;
use std::rc::Rc;

use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, JoinType, LogicalPlan, LogicalPlanBuilder as Builder, SortExpr, lit,
};

use super::ast::{self, Compound, Core, Named, Output, Select};
use super::typed::{Type, Typed, column, comparable};
use super::{BindContext, aggregate, window};
use crate::exec::{PlanResult, Planned, decline};

/// Views and aliases are expanded wherever they are used, which a statement could make exponential.
const MAX_STEPS: usize = 200_000;

pub struct Binder<'s> {
    pub context: &'s BindContext<'s>,
    pub visible: Visible,
    /// The columns and aliases of the queries around a subquery.
    pub outer_names: Vec<String>,
    /// The views and common tables that are being bound.
    pub expanding: Vec<String>,
    /// Set where an unknown name in double quotes need not be a string.
    pub refuses_quoted_strings: bool,
    steps: usize,
    is_sequential: bool,
}

/// What a table name can mean at some place in a statement.
#[derive(Clone, Default)]
pub struct Visible {
    /// The innermost `WITH` comes last.
    pub common_tables: Vec<Rc<Vec<Named>>>,
    /// Our own views do not see the user's.
    pub is_builtin: bool,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub table: Option<String>,
    pub name: String,
    /// Its name in the plan.
    pub column: String,
    pub of: Type,
    /// The right-hand copy of a `USING` column, which needs its table's name.
    pub is_hidden: bool,
}

pub struct Relation {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
    /// The order that SQLite would give the rows. It is applied only where it can be seen.
    pub order: Vec<SortExpr>,
}

/// Expressions that an operator computes, each with its column's name.
#[derive(Default)]
pub struct Computed(pub Vec<(Expr, String)>);

#[derive(Default)]
pub struct Scope<'a> {
    pub fields: &'a [Field],
    /// For their aliases.
    pub outputs: &'a [Output],
    pub named_windows: &'a [(String, ast::Window)],
    pub aggregates: Computed,
    pub windows: Computed,
}

impl Field {
    pub fn is_called(&self, table: Option<&str>, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.belongs_to(table)
    }

    fn belongs_to(&self, table: Option<&str>) -> bool {
        table.map_or(!self.is_hidden, |table| {
            self.table
                .as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(table))
        })
    }

    pub fn value(&self) -> Typed {
        Typed::new(column(&self.column), self.of)
    }
}

impl Output {
    pub fn aliased(&self, name: &str) -> Option<&ast::Expr> {
        if let Self::One {
            expr,
            alias: Some(alias),
            ..
        } = self
        {
            alias.eq_ignore_ascii_case(name).then_some(expr)
        } else {
            None
        }
    }
}

impl Computed {
    pub fn column_of(&self, expr: &Expr) -> Option<Expr> {
        self.0
            .iter()
            .find(|(known, _)| known == expr)
            .map(|(_, name)| column(name))
    }

    pub fn add(&mut self, expr: Expr, name: impl FnOnce() -> String) -> Expr {
        self.column_of(&expr).unwrap_or_else(|| {
            self.0.push((expr, name()));
            column(&self.0[self.0.len() - 1].1)
        })
    }

    fn aliased(self) -> Vec<Expr> {
        self.0
            .into_iter()
            .map(|(expr, name)| expr.alias(name))
            .collect()
    }
}

impl Relation {
    fn sorted(self) -> PlanResult<LogicalPlan> {
        if self.order.is_empty() {
            Ok(self.plan)
        } else {
            Ok(Builder::from(self.plan).sort(self.order)?.build()?)
        }
    }
}

/// One result column: its name, whether that is an alias, and its value.
type Selected = (String, bool, Typed);

impl<'s> Binder<'s> {
    pub fn new(context: &'s BindContext<'s>) -> Self {
        Self {
            context,
            visible: Visible::default(),
            outer_names: Vec::new(),
            expanding: Vec::new(),
            refuses_quoted_strings: false,
            steps: 0,
            is_sequential: false,
        }
    }

    pub fn spend(&mut self) -> PlanResult<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            decline("a statement of this size")
        } else {
            Ok(())
        }
    }

    pub fn fresh(&mut self, label: &str) -> String {
        self.steps += 1;
        format!(
            "{}_{}",
            label
                .chars()
                .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_')
                .take(24)
                .collect::<String>(),
            self.steps
        )
    }

    pub fn statement(mut self, select: &Select) -> PlanResult<Planned> {
        let relation = self.select(select)?;
        let columns: Vec<Expr> = relation
            .fields
            .iter()
            .map(|field| column(&field.column))
            .collect();
        Ok(Planned {
            plan: Builder::from(relation.sorted()?)
                .project(columns)?
                .build()?,
            is_sequential: self.is_sequential,
            may_run_by_process: self.context.folds_lookups,
        })
    }

    pub fn select(&mut self, select: &Select) -> PlanResult<Relation> {
        self.visible.common_tables.push(Rc::clone(&select.with));
        let relation = if select.compounds.is_empty() {
            self.core(&select.first, &select.order_by)?
        } else {
            self.compound(select)?
        };
        self.visible.common_tables.pop();
        let count = |expr: &ast::Expr| {
            expr.whole_number().map_or_else(
                || decline("a LIMIT or OFFSET that is not a number"),
                |count| Ok(usize::try_from(count).ok()),
            )
        };
        match &select.limit {
            None => Ok(relation),
            Some(limit) => self.limit(
                relation,
                select
                    .offset
                    .as_ref()
                    .map(count)
                    .transpose()?
                    .flatten()
                    .unwrap_or(0),
                count(limit)?,
            ),
        }
    }

    /// DataFusion never sees an `OFFSET`. When it removes a sort above a limit, it hands the limit's
    /// count to the sort below without the offset, and rows go missing. So the first `skip + fetch`
    /// rows are numbered, and a filter drops the first `skip`.
    fn limit(
        &mut self,
        relation: Relation,
        skip: usize,
        fetch: Option<usize>,
    ) -> PlanResult<Relation> {
        self.is_sequential |=
            relation.order.is_empty() && relation.plan.max_rows().is_none_or(|rows| rows > 1);
        let fields = relation.fields.clone();
        let order = relation.order.clone();
        let mut builder = Builder::from(relation.sorted()?);
        // No table has more rows than this, so a greater count limits nothing.
        let rows = fetch
            .and_then(|fetch| fetch.checked_add(skip))
            .filter(|rows| i64::try_from(*rows).is_ok());
        if rows.is_some() {
            builder = builder.limit(0, rows)?;
        }
        if skip > 0 {
            let position = self.fresh("position");
            let numbering = row_number()
                .order_by(order.clone())
                .build()?
                .alias(&position);
            builder = builder
                .window([numbering])?
                .filter(column(&position).gt(lit(skip as u64)))?;
        }
        Ok(Relation {
            plan: builder.build()?,
            fields,
            order,
        })
    }

    /// A subquery that gives one column, and if `first_only` one row at most.
    pub fn single_column(
        &mut self,
        select: &Select,
        scope: &Scope<'_>,
        first_only: bool,
    ) -> PlanResult<(LogicalPlan, Typed)> {
        let enclosing = self.outer_names.len();
        let aliases = scope.outputs.iter().filter_map(|output| {
            if let Output::One { alias, .. } = output {
                alias.clone()
            } else {
                None
            }
        });
        self.outer_names.extend(
            scope
                .fields
                .iter()
                .map(|field| field.name.clone())
                .chain(aliases),
        );
        let mut relation = self.select(select)?;
        self.outer_names.truncate(enclosing);
        if first_only {
            relation = self.limit(relation, 0, Some(1))?;
        }
        if let [field] = &relation.fields[..] {
            Ok((relation.plan, field.value()))
        } else {
            decline("a row value")
        }
    }

    fn compound(&mut self, select: &Select) -> PlanResult<Relation> {
        let mut left = self.core(&select.first, &[])?;
        for (compound, core) in &select.compounds {
            let right = self.core(core, &[])?;
            let types = left
                .fields
                .iter()
                .zip(&right.fields)
                .map(|(a, b)| if a.of == Type::Null { b.of } else { a.of });
            let types: Vec<Type> = types.collect();
            if right
                .fields
                .iter()
                .zip(&types)
                .any(|(field, of)| field.of != Type::Null && field.of != *of)
            {
                return decline("a compound SELECT whose sides differ in type");
            }
            let mut conform = |side: Relation| {
                let selected = side.fields.iter().zip(&types).map(|(field, of)| {
                    (
                        field.name.clone(),
                        true,
                        Typed::new(field.value().assumed(*of), *of),
                    )
                });
                self.project(side.plan, selected.collect(), Vec::new())
            };
            let (Relation { plan, fields, .. }, right) = (conform(left)?, conform(right)?.plan);
            let plan = match compound {
                Compound::UnionAll => Builder::from(plan).union(right)?.build()?,
                Compound::Union => Builder::from(plan).union_distinct(right)?.build()?,
                Compound::Intersect => Builder::intersect(plan, right, false)?,
                Compound::Except => Builder::except(plan, right, false)?,
            };
            // SQLite removes duplicates by sorting.
            let order = fields
                .iter()
                .filter(|_| *compound != Compound::UnionAll)
                .map(|field| SortExpr::new(column(&field.column), true, true))
                .collect();
            left = Relation {
                plan,
                fields,
                order,
            };
        }
        let key = |ordering: &ast::Ordering| {
            let field = match (&ordering.expr, ordering.expr.whole_number()) {
                (_, Some(position)) => left.fields.get(position as usize - 1),
                (
                    ast::Expr::Name {
                        table: None, name, ..
                    },
                    _,
                ) => left.fields.iter().find(|field| field.is_called(None, name)),
                _ => None,
            };
            field.map_or_else(
                || decline("this ORDER BY of a compound SELECT"),
                |field| {
                    Ok(SortExpr::new(
                        column(&field.column),
                        ordering.ascending,
                        ordering.nulls_first,
                    ))
                },
            )
        };
        let order = select
            .order_by
            .iter()
            .map(key)
            .collect::<PlanResult<Vec<_>>>()?;
        Ok(Relation {
            order: distinct_keys([order, left.order].concat()),
            ..left
        })
    }

    fn core(&mut self, core: &Core, order_by: &[ast::Ordering]) -> PlanResult<Relation> {
        let Relation {
            plan,
            fields,
            order: input_order,
        } = self.from(&core.from)?;
        let mut scope = Scope {
            fields: &fields,
            named_windows: &core.windows,
            ..Scope::default()
        };
        let mut selected = self.outputs(&core.outputs, &mut scope)?;
        scope.outputs = &core.outputs;
        let mut plan = self.filter(plan, core.filter.as_ref(), &mut scope)?;
        let by_position = |expr: &ast::Expr, selected: &[Selected]| {
            expr.whole_number()
                .and_then(|position| selected.get(usize::try_from(position - 1).ok()?))
                .map(|(_, _, value)| value.clone())
        };
        let mut keys = Computed::default();
        for key in &core.group_by {
            let key = by_position(key, &selected)
                .map_or_else(|| self.expression(key, &mut scope), Ok)?
                .value();
            keys.add(key.expr, || self.fresh("key"));
        }
        let mut having = core
            .having
            .as_ref()
            .map(|having| self.condition(having, &mut scope))
            .transpose()?;
        let mut order = Vec::new();
        for ast::Ordering {
            expr,
            ascending,
            nulls_first,
        } in order_by
        {
            let is_its_alias = |(alias, is_alias, _): &&Selected| {
                *is_alias
                    && matches!(expr, ast::Expr::Name { table: None, name, .. } if name.eq_ignore_ascii_case(alias))
            };
            let chosen = by_position(expr, &selected).or_else(|| {
                selected
                    .iter()
                    .find(is_its_alias)
                    .map(|(_, _, value)| value.clone())
            });
            let key = chosen
                .map_or_else(|| self.expression(expr, &mut scope), Ok)?
                .value();
            order.extend(
                aggregate::varies(&key).then(|| SortExpr::new(key.expr, *ascending, *nulls_first)),
            );
        }
        let Scope {
            mut aggregates,
            mut windows,
            ..
        } = scope;
        let mut implied_order = input_order;
        if !keys.0.is_empty() || !aggregates.0.is_empty() {
            let inputs: HashSet<String> = fields.iter().map(|field| field.column.clone()).collect();
            let values = selected.iter_mut().map(|(_, _, value)| &mut value.expr);
            for expr in values
                .chain(&mut having)
                .chain(order.iter_mut().map(|key| &mut key.expr))
                .chain(windows.0.iter_mut().map(|(window, _)| window))
            {
                *expr = self.regroup(std::mem::take(expr), &keys, &inputs, &mut aggregates)?;
            }
            implied_order = keys
                .0
                .iter()
                .map(|(_, name)| SortExpr::new(column(name), true, true))
                .collect();
            plan = Builder::from(plan)
                .aggregate(keys.aliased(), aggregates.aliased())?
                .build()?;
        }
        if let Some(having) = having {
            plan = Builder::from(plan).filter(having)?.build()?;
        }
        let window_order = windows
            .0
            .first()
            .map(|(first, _)| window::sort_keys(first))
            .unwrap_or_default();
        plan = window::apply(plan, windows)?;
        if !core.distinct {
            return self.project(
                plan,
                selected,
                [order, window_order, implied_order].concat(),
            );
        }
        let is_selected =
            |key: &SortExpr| selected.iter().any(|(_, _, value)| value.expr == key.expr);
        if !order.iter().all(is_selected) {
            return decline("DISTINCT with an ORDER BY on other columns");
        }
        order.extend(implied_order.into_iter().take_while(is_selected));
        let relation = self.project(plan, selected, order)?;
        Ok(Relation {
            plan: Builder::from(relation.plan).distinct()?.build()?,
            ..relation
        })
    }

    fn outputs(&mut self, outputs: &[Output], scope: &mut Scope<'_>) -> PlanResult<Vec<Selected>> {
        let mut selected = Vec::new();
        for output in outputs {
            match output {
                Output::All(table) => selected.extend(
                    scope
                        .fields
                        .iter()
                        .filter(|field| field.belongs_to(table.as_deref()))
                        .map(|field| (field.name.clone(), true, field.value())),
                ),
                Output::One { expr, alias, text } => {
                    let name =
                        alias
                            .as_ref()
                            .unwrap_or(if let ast::Expr::Name { name, .. } = expr {
                                name
                            } else {
                                text
                            });
                    selected.push((
                        name.clone(),
                        alias.is_some(),
                        self.expression(expr, scope)?.value(),
                    ));
                }
            }
        }
        Ok(selected)
    }

    /// A condition `x IN (SELECT …)` that stands alone becomes a semi join.
    fn filter(
        &mut self,
        plan: LogicalPlan,
        filter: Option<&ast::Expr>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<LogicalPlan> {
        match filter {
            None => Ok(plan),
            Some(ast::Expr::Binary("AND", left, right)) => {
                let plan = self.filter(plan, Some(left), scope)?;
                self.filter(plan, Some(right), scope)
            }
            Some(ast::Expr::InSelect(subject, select)) => {
                let (candidates, candidate) = self.single_column(select, scope, false)?;
                let mut sides = comparable(vec![self.expression(subject, scope)?, candidate])?;
                Ok(Builder::from(plan)
                    .join_on(
                        candidates,
                        JoinType::LeftSemi,
                        [sides.remove(0).eq(sides.remove(0))],
                    )?
                    .build()?)
            }
            Some(condition) => Ok(Builder::from(plan)
                .filter(self.condition(condition, scope)?)?
                .build()?),
        }
    }

    /// Sort keys that are not selected travel along as extra columns.
    fn project(
        &mut self,
        plan: LogicalPlan,
        selected: Vec<Selected>,
        order: Vec<SortExpr>,
    ) -> PlanResult<Relation> {
        let (mut columns, mut fields) = (Computed::default(), Vec::new());
        for (name, _, value) in selected {
            let column = self.fresh(&name);
            columns.0.push((value.expr, column.clone()));
            fields.push(Field {
                table: None,
                name,
                column,
                of: value.of,
                is_hidden: false,
            });
        }
        let order = order
            .into_iter()
            .map(|key| SortExpr {
                expr: columns.add(key.expr, || self.fresh("order")),
                ..key
            })
            .collect();
        Ok(Relation {
            plan: Builder::from(plan).project(columns.aliased())?.build()?,
            fields,
            order: distinct_keys(order),
        })
    }
}

fn distinct_keys(mut order: Vec<SortExpr>) -> Vec<SortExpr> {
    let mut seen = HashSet::new();
    order.retain(|key| seen.insert(key.expr.to_string()));
    order
}
