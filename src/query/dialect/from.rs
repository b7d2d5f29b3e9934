//! Binds `FROM`: tables, views, common tables, subqueries and their joins.

use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr};

use super::ast::{Condition, JoinKind, Joined, Named, Source};
use super::fold::Node;
use super::parser;
use super::select::{Binder, Field, Relation, Scope, Visible};
use super::typed::Type;
use crate::exec::{PlanResult, decline};
use crate::query::catalog::Entry;

const MAX_NESTED_VIEWS: usize = 32;

/// A source before it is turned into a plan.
struct Sourced {
    node: Node,
    fields: Vec<Field>,
    order: Vec<SortExpr>,
}

impl From<Relation> for Sourced {
    fn from(
        Relation {
            plan,
            fields,
            order,
        }: Relation,
    ) -> Self {
        Self {
            node: Node::Plan(plan),
            fields,
            order,
        }
    }
}

impl Binder<'_> {
    pub fn from(&mut self, sources: &[Joined]) -> PlanResult<Relation> {
        let Some((first, others)) = sources.split_first() else {
            return Ok(Relation {
                plan: LogicalPlanBuilder::empty(true).build()?,
                fields: Vec::new(),
                order: Vec::new(),
            });
        };
        let Sourced {
            mut node,
            mut fields,
            mut order,
        } = self.source(first)?;
        for joined in others {
            let right = self.source(joined)?;
            let conditions = self.join_conditions(joined, &mut fields, right.fields)?;
            node = node.join(
                joined.kind,
                right.node,
                conditions,
                self.context.folds_lookups,
            );
            order.clear();
        }
        Ok(Relation {
            plan: node.into_plan()?,
            fields,
            order,
        })
    }

    /// Also adds the right side's fields to `fields`.
    fn join_conditions(
        &mut self,
        joined: &Joined,
        fields: &mut Vec<Field>,
        mut right: Vec<Field>,
    ) -> PlanResult<Vec<Expr>> {
        let shared: Vec<String> = match &joined.condition {
            Condition::Using(names) => names.clone(),
            Condition::Natural => right
                .iter()
                .map(|field| field.name.clone())
                .filter(|name| fields.iter().any(|field| field.is_called(None, name)))
                .collect(),
            Condition::None | Condition::On(_) => Vec::new(),
        };
        if !shared.is_empty() && matches!(joined.kind, JoinKind::Right | JoinKind::Full) {
            return decline("a RIGHT or FULL JOIN with USING");
        }
        let mut conditions = Vec::new();
        for name in &shared {
            let (Some(left), Some(right)) = (
                fields.iter().find(|field| field.is_called(None, name)),
                right.iter_mut().find(|field| field.is_called(None, name)),
            ) else {
                return decline(format!("USING ({name})"));
            };
            right.is_hidden = true;
            conditions.push(self.binary("=", left.value(), right.value())?.truth()?);
        }
        fields.append(&mut right);
        if let Condition::On(condition) = &joined.condition {
            // Here a name may also be an alias or a later table's column, which this scope does not know.
            let was_strict = std::mem::replace(&mut self.refuses_quoted_strings, true);
            conditions = split_conjunction_owned(self.condition(
                condition,
                &mut Scope {
                    fields,
                    ..Scope::default()
                },
            )?);
            self.refuses_quoted_strings = was_strict;
        }
        Ok(conditions)
    }

    fn source(&mut self, joined: &Joined) -> PlanResult<Sourced> {
        let (mut sourced, name): (Sourced, _) = match &joined.source {
            Source::Select(select) => (self.select(select)?.into(), None),
            Source::Table(name) => (self.table(name)?, Some(name)),
        };
        sourced
            .fields
            .iter_mut()
            .for_each(|field| field.table = joined.alias.as_ref().or(name).cloned());
        Ok(sourced)
    }

    fn table(&mut self, name: &str) -> PlanResult<Sourced> {
        let scopes = self.visible.common_tables.clone();
        for (depth, scope) in scopes.iter().enumerate().rev() {
            if let Some(common) = scope
                .iter()
                .find(|common| common.name.eq_ignore_ascii_case(name))
            {
                return self.expand(
                    common,
                    Visible {
                        common_tables: scopes[..=depth].to_vec(),
                        is_builtin: self.visible.is_builtin,
                    },
                );
            }
        }
        let context = self.context;
        match context
            .temporary
            .get(&name.to_ascii_lowercase())
            .filter(|_| !self.visible.is_builtin)
        {
            Some(Some(view)) => return self.expand(&parser::parse_view(view)?, Visible::default()),
            Some(None) => return decline(format!("the temporary table {name}")),
            None => {}
        }
        match context.catalog.find(name) {
            Some(Entry::View(view)) => self.expand(
                &parser::parse_view(&view.sql)?,
                Visible {
                    is_builtin: true,
                    ..Visible::default()
                },
            ),
            Some(Entry::Table(table)) => {
                let field = |column: &crate::run::schema::ColumnSchema| Field {
                    table: None,
                    name: column.name.clone(),
                    column: self.fresh(&column.name),
                    of: Type::Of(column.kind),
                    is_hidden: false,
                };
                let fields: Vec<Field> = table.schema.columns.iter().map(field).collect();
                let scan = context
                    .catalog
                    .scan(&table, fields.iter().map(|field| field.column.clone()))?;
                Ok(Sourced {
                    node: Node::Scan(scan, Vec::new()),
                    fields,
                    order: Vec::new(),
                })
            }
            None => decline(format!("the table {name}")),
        }
    }

    fn expand(&mut self, named: &Named, visible: Visible) -> PlanResult<Sourced> {
        let identity = format!(
            "{} {} {}",
            named.name.to_ascii_lowercase(),
            visible.is_builtin,
            visible.common_tables.len()
        );
        if self.expanding.contains(&identity) || self.expanding.len() == MAX_NESTED_VIEWS {
            return decline("a recursive query");
        }
        self.expanding.push(identity);
        let outer = std::mem::replace(&mut self.visible, visible);
        let mut relation = self.select(&named.select)?;
        self.visible = outer;
        self.expanding.pop();
        relation
            .fields
            .iter_mut()
            .zip(&named.columns)
            .for_each(|(field, name)| field.name = name.clone());
        Ok(relation.into())
    }
}
