//! Binds expressions: walks the tree, resolves names, and hands each node to its translation.

use datafusion::logical_expr::Expr;

use super::binder::Binder;
use super::scope::Scope;
use super::syntax::ast;
use super::typed::Typed;
use crate::cells::Value;
use crate::exec::{PlanResult, decline};

const ROWID_NAMES: [&str; 3] = ["rowid", "oid", "_rowid_"];

impl Binder<'_> {
    pub fn condition(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> PlanResult<Expr> {
        self.expression(expr, scope)?.truth()
    }

    pub fn optional_condition(
        &mut self,
        expr: Option<&ast::Expr>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Option<Expr>> {
        expr.map(|expr| self.condition(expr, scope)).transpose()
    }

    pub fn values(&mut self, exprs: &[ast::Expr], scope: &mut Scope<'_>) -> PlanResult<Vec<Typed>> {
        exprs
            .iter()
            .map(|expr| Ok(self.expression(expr, scope)?.value()))
            .collect()
    }

    /// Binds a whole expression, as it stands in a clause.
    pub fn expression(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        let value = self.operand(expr, scope)?;
        self.budget.spend_on(&value.expr)?;
        Ok(value)
    }

    pub fn operands(
        &mut self,
        exprs: &[ast::Expr],
        scope: &mut Scope<'_>,
    ) -> PlanResult<Vec<Typed>> {
        exprs.iter().map(|expr| self.operand(expr, scope)).collect()
    }

    /// Binds a part of an expression, whose size is counted with the whole.
    pub fn operand(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        match expr {
            ast::Expr::Literal(value) => Ok(Typed::literal(value)),
            ast::Expr::Name { table, name, quote } => {
                self.name(table.as_deref(), name, *quote, scope)
            }
            ast::Expr::Unary(operator, inner) => {
                let inner = self.operand(inner, scope)?;
                self.unary(operator, inner)
            }
            ast::Expr::Binary("IS", _, right) if is_truth_word(right) => decline("IS TRUE"),
            ast::Expr::Binary(operator, left, right) => {
                let left = self.operand(left, scope)?;
                let right = self.operand(right, scope)?;
                self.binary(operator, left, right)
            }
            ast::Expr::Between(parts) => {
                let [subject, low, high] = &**parts;
                let subject = self.operand(subject, scope)?;
                let low = self.operand(low, scope)?;
                let high = self.operand(high, scope)?;
                self.between(subject, low, high)
            }
            ast::Expr::InList(subject, list) => {
                let subject = self.operand(subject, scope)?;
                let list = self.operands(list, scope)?;
                self.in_list(subject, list)
            }
            ast::Expr::InSelect(subject, select) => self.once(select, scope, |binder, scope| {
                binder.membership(Some(subject), select, scope)
            }),
            ast::Expr::Exists(select) => self.once(select, scope, |binder, scope| {
                binder.membership(None, select, scope)
            }),
            ast::Expr::Row(_) => decline("a row value"),
            ast::Expr::Cast(inner, type_name) => {
                let inner = self.operand(inner, scope)?.value();
                self.cast(inner, type_name)
            }
            ast::Expr::Case(case) => self.case(case, scope),
            ast::Expr::Call(call) => self.call(call, scope),
            ast::Expr::Select(select) => self.once(select, scope, |binder, scope| {
                binder.scalar_subquery(select, scope)
            }),
        }
    }

    fn case(&mut self, case: &ast::Case, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        let subject = case
            .subject
            .as_ref()
            .map(|subject| self.operand(subject, scope))
            .transpose()?;
        let mut arms = Vec::new();
        for (test, result) in &case.arms {
            let test = self.operand(test, scope)?;
            arms.push((test, self.operand(result, scope)?));
        }
        let otherwise = case
            .otherwise
            .as_ref()
            .map(|result| self.operand(result, scope))
            .transpose()?;
        self.case_of(subject, arms, otherwise)
    }

    /// A column wins over an alias, and text in double quotes is a string only if it names neither.
    fn name(
        &mut self,
        table: Option<&str>,
        name: &str,
        quote: Option<char>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        let mut fields = scope.fields.iter();
        if let Some(field) = fields.find(|field| field.is_called(table, name)) {
            return Ok(field.value());
        }
        let outputs = scope.outputs;
        let aliased = outputs.iter().find_map(|output| output.aliased(name));
        if let (None, Some(aliased)) = (table, aliased) {
            scope.outputs = &[];
            let value = self.expression(aliased, scope);
            scope.outputs = outputs;
            return value;
        }
        let mut outer = scope.outer.iter();
        if let Some(field) = outer.find(|field| field.is_called(table, name)) {
            return Ok(field.value());
        }
        let mut outer_names = self
            .outer_names
            .iter()
            .map(String::as_str)
            .chain(ROWID_NAMES);
        if table.is_some() || outer_names.any(|outer| outer.eq_ignore_ascii_case(name)) {
            return decline(format!("the correlated reference to {name}"));
        }
        match (quote, truth_value(name)) {
            (Some('"'), _) if !self.refuses_quoted_strings => {
                Ok(Typed::literal(&Value::from(name)))
            }
            (None, Some(truth)) => Ok(Typed::literal(&Value::Integer(truth))),
            _ => decline(format!("the name {name}")),
        }
    }
}

fn truth_value(name: &str) -> Option<i64> {
    match name.to_ascii_lowercase().as_str() {
        "false" => Some(0),
        "true" => Some(1),
        _ => None,
    }
}

fn is_truth_word(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Name { name, .. } if truth_value(name).is_some())
}
