//! Binds `FROM`: tables, views, common tables, subqueries and their joins.
//!
//! A view or common table is bound anew at each use. Joins are gathered in a `JoinTree` first, so
//! that those which are lookups can be folded into a scan.

use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr};

use super::binder::{Binder, VisibleTables};
use super::budget::OPERATOR_SIZE;
use super::fold::JoinTree;
use super::relation::Relation;
use super::scope::{Field, Scope};
use super::syntax::ast::{self, FromItem, JoinCondition, JoinKind, NamedSelect, Source};
use super::syntax::parse_view;
use super::typed::Type;
use crate::exec::{PlanResult, decline};
use crate::query::catalog::{CatalogTable, Entry, Origin};

/// A relation that further joins may still be folded into.
struct JoinInput {
    tree: JoinTree,
    fields: Vec<Field>,
    order: Vec<SortExpr>,
}

impl From<Relation> for JoinInput {
    fn from(relation: Relation) -> Self {
        Self {
            tree: JoinTree::Plan(relation.plan),
            fields: relation.fields,
            order: relation.order,
        }
    }
}

impl Binder<'_> {
    pub fn from(&mut self, items: &[FromItem]) -> PlanResult<Relation> {
        let Some((first, others)) = items.split_first() else {
            return Ok(Relation {
                plan: LogicalPlanBuilder::empty(true).build()?,
                fields: Vec::new(),
                order: Vec::new(),
            });
        };
        let mut left = self.source(first)?;
        let may_fold = self.context.folds_lookups;
        for item in others {
            self.budget.spend(OPERATOR_SIZE)?;
            let mut right = self.source(item)?;
            let mut conditions = self.shared_columns(item, &left.fields, &mut right.fields)?;
            left.fields.append(&mut right.fields);
            if let JoinCondition::On(condition) = &item.condition {
                conditions = self.on_clause(condition, &left.fields)?;
            }
            left.tree = left.tree.join(item.kind, right.tree, conditions, may_fold);
            left.order.clear();
        }
        Ok(Relation {
            plan: left.tree.into_plan()?,
            fields: left.fields,
            order: left.order,
        })
    }

    /// The conditions of a `USING` or `NATURAL` join. The right side's copies become hidden.
    fn shared_columns(
        &self,
        item: &FromItem,
        left: &[Field],
        right: &mut [Field],
    ) -> PlanResult<Vec<Expr>> {
        let on_the_left = |name: &str| left.iter().find(|field| field.is_called(None, name));
        let names: Vec<String> = match &item.condition {
            JoinCondition::Using(names) => names.clone(),
            JoinCondition::Natural => {
                let names = right.iter().map(|field| field.name.clone());
                names.filter(|name| on_the_left(name).is_some()).collect()
            }
            JoinCondition::None | JoinCondition::On(_) => Vec::new(),
        };
        if !names.is_empty() && matches!(item.kind, JoinKind::Right | JoinKind::Full) {
            return decline("a RIGHT or FULL JOIN with USING");
        }
        let mut conditions = Vec::new();
        for name in &names {
            let on_the_right = right.iter_mut().find(|field| field.is_called(None, name));
            let Some((left, right)) = on_the_left(name).zip(on_the_right) else {
                return decline(format!("USING ({name})"));
            };
            right.is_hidden = true;
            conditions.push(self.binary("=", left.value(), right.value())?.truth()?);
        }
        Ok(conditions)
    }

    fn on_clause(&mut self, condition: &ast::Expr, fields: &[Field]) -> PlanResult<Vec<Expr>> {
        let mut scope = Scope {
            fields,
            ..Scope::default()
        };
        // Here a name may also be an alias or a later table's column, which the scope lacks.
        let was_strict = std::mem::replace(&mut self.refuses_quoted_strings, true);
        let condition = self.condition(condition, &mut scope)?;
        self.refuses_quoted_strings = was_strict;
        if !scope.attachments.is_empty() {
            return decline("this subquery in an ON clause");
        }
        Ok(split_conjunction_owned(condition))
    }

    fn source(&mut self, item: &FromItem) -> PlanResult<JoinInput> {
        let (mut input, name) = match &item.source {
            Source::Select(select) => (self.select(select)?.into(), None),
            Source::Table(name) => (self.named_source(name)?, Some(name)),
        };
        for field in &mut input.fields {
            field.table = item.alias.as_ref().or(name).cloned();
        }
        Ok(input)
    }

    /// A common table hides the user's view of that name, and both hide the run's.
    fn named_source(&mut self, name: &str) -> PlanResult<JoinInput> {
        let mut visible = self.tables.clone();
        while let Some(with) = visible.common_tables.last().cloned() {
            if let Some(common) = with
                .iter()
                .find(|common| common.name.eq_ignore_ascii_case(name))
            {
                return self.expand(common, visible);
            }
            visible.common_tables.pop();
        }
        let context = self.context;
        if !self.tables.is_builtin {
            match context.temporary.get(&name.to_ascii_lowercase()) {
                Some(Some(view)) => return self.expand(&parse_view(view)?, visible),
                Some(None) => {
                    self.stay_local(&format!("the temporary table {name}"))?;
                    return self.scan(&(context.temporary_table)(&name.to_ascii_lowercase())?);
                }
                None => {}
            }
        }
        match context.catalog.find(name) {
            Some(Entry::View(view)) => {
                visible.is_builtin = true;
                self.expand(&parse_view(&view.sql)?, visible)
            }
            Some(Entry::Table(table)) => self.scan(&table),
            None => decline(format!("the table {name}")),
        }
    }

    fn scan(&mut self, table: &CatalogTable) -> PlanResult<JoinInput> {
        let mut fields = Vec::new();
        for stored in &table.schema.columns {
            let column = self.unique_name(&stored.name);
            let mut field = Field::new(stored.name.clone(), column, Type::Of(stored.kind));
            field.has_numeric_affinity = is_numeric_affinity(&stored.declared);
            fields.push(field);
        }
        let columns = fields.iter().map(|field| field.column.clone());
        let scan = self.context.catalog.scan(table, columns)?;
        if matches!(table.origin, Origin::Computed(_)) && scan.rows_in_memory().is_none() {
            self.stay_local(&format!("the size of {}", table.schema.base))?;
        }
        Ok(JoinInput {
            tree: JoinTree::Scan(scan, Vec::new()),
            fields,
            order: Vec::new(),
        })
    }

    /// Binds a view or common table, which sees the tables of the place where it was defined.
    fn expand(&mut self, named: &NamedSelect, visible: VisibleTables) -> PlanResult<JoinInput> {
        let identity = format!(
            "{} {} {}",
            named.name.to_ascii_lowercase(),
            visible.is_builtin,
            visible.common_tables.len()
        );
        if self.expanding.contains(&identity) {
            return decline("a recursive query");
        }
        self.expanding.push(identity);
        let outer = std::mem::replace(&mut self.tables, visible);
        let mut relation = self.select(&named.select)?;
        self.tables = outer;
        self.expanding.pop();
        for (field, name) in relation.fields.iter_mut().zip(&named.columns) {
            field.name = name.clone();
        }
        Ok(relation.into())
    }
}

/// By SQLite's rules, which give it to every type that they do not know, such as `DATE` or `JSON`.
fn is_numeric_affinity(declared: &str) -> bool {
    let declared = declared.to_ascii_uppercase();
    let keeps_text = declared.is_empty()
        || ["CHAR", "CLOB", "TEXT", "BLOB"]
            .iter()
            .any(|word| declared.contains(word));
    declared.contains("INT") || !keeps_text
}
