//! Binds names and operators.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{
    Expr, LogicalPlanBuilder, Operator, binary_expr, lit, scalar_subquery,
};

use super::ast;
use super::functions::Function;
use super::select::{Binder, Scope};
use super::typed::{INTEGER, REAL, Type, Typed, choice, comparable};
use crate::cells::{Kind, Value};
use crate::exec::{PlanResult, decline};
use crate::sqlite::tokens::quote_text;

impl Binder<'_> {
    pub fn condition(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> PlanResult<Expr> {
        self.expression(expr, scope)?.truth()
    }

    pub fn values(&mut self, exprs: &[ast::Expr], scope: &mut Scope<'_>) -> PlanResult<Vec<Typed>> {
        exprs
            .iter()
            .map(|expr| Ok(self.expression(expr, scope)?.value()))
            .collect()
    }

    pub fn expression(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> PlanResult<Typed> {
        self.spend()?;
        match expr {
            ast::Expr::Literal(value) => Ok(Typed::literal(value)),
            ast::Expr::Name { table, name, quote } => {
                self.name(table.as_deref(), name, *quote, scope)
            }
            ast::Expr::Unary(operator, inner) => {
                let inner = self.expression(inner, scope)?;
                self.unary(operator, inner)
            }
            ast::Expr::Binary("IS", _, right) if matches!(&**right, ast::Expr::Name { name, .. } if is_truth_word(name).is_some()) => {
                decline("IS TRUE")
            }
            ast::Expr::Binary(operator, left, right) => {
                let (left, right) = (
                    self.expression(left, scope)?,
                    self.expression(right, scope)?,
                );
                self.binary(operator, left, right)
            }
            ast::Expr::InList(subject, list) => {
                let mut values = vec![self.expression(subject, scope)?];
                values.extend(self.values(list, scope)?);
                let mut values = comparable(values)?;
                let subject = values.remove(0);
                // DataFusion takes some expressions in a list for constants when they are not.
                let test = match values
                    .iter()
                    .all(|value| matches!(value, Expr::Literal(..)))
                {
                    true => Some(subject.in_list(values, false)),
                    false => disjunction(values.into_iter().map(|value| subject.clone().eq(value))),
                };
                Ok(Typed::new(test.unwrap_or(lit(false)), Type::Truth))
            }
            ast::Expr::InSelect(..) => {
                decline("IN (SELECT …) other than as a plain WHERE condition")
            }
            ast::Expr::Cast(inner, type_name) => {
                let inner = self.expression(inner, scope)?.value();
                self.cast(inner, type_name)
            }
            ast::Expr::Case { arms, otherwise } => {
                let arms = arms
                    .iter()
                    .map(|(test, result)| {
                        Ok((
                            self.condition(test, scope)?,
                            self.expression(result, scope)?,
                        ))
                    })
                    .collect::<PlanResult<_>>()?;
                Ok(choice(
                    arms,
                    otherwise
                        .as_ref()
                        .map(|result| self.expression(result, scope))
                        .transpose()?,
                ))
            }
            ast::Expr::Call(call) => self.call(call, scope),
            ast::Expr::Select(select) => {
                let (plan, value) = self.single_column(select, scope, true)?;
                Ok(Typed::new(
                    scalar_subquery(Arc::new(
                        LogicalPlanBuilder::from(plan)
                            .project([value.expr])?
                            .build()?,
                    )),
                    value.of,
                ))
            }
        }
    }

    /// A column wins over an alias, and text in double quotes is a string only if it names neither.
    fn name(
        &mut self,
        table: Option<&str>,
        name: &str,
        quote: Option<char>,
        scope: &mut Scope<'_>,
    ) -> PlanResult<Typed> {
        if let Some(field) = scope
            .fields
            .iter()
            .find(|field| field.is_called(table, name))
        {
            return Ok(field.value());
        }
        let outputs = scope.outputs;
        if let Some(aliased) = outputs
            .iter()
            .find_map(|output| output.aliased(name))
            .filter(|_| table.is_none())
        {
            scope.outputs = &[];
            let bound = self.expression(aliased, scope);
            scope.outputs = outputs;
            return bound;
        }
        let is_outer = self
            .outer_names
            .iter()
            .map(String::as_str)
            .chain(["rowid", "oid", "_rowid_"])
            .any(|outer| outer.eq_ignore_ascii_case(name));
        match (quote, is_truth_word(name)) {
            _ if is_outer || table.is_some() => {
                decline(format!("the correlated reference to {name}"))
            }
            (Some('"'), _) if !self.refuses_quoted_strings => {
                Ok(Typed::literal(&Value::from(name)))
            }
            (None, Some(truth)) => Ok(Typed::literal(&Value::Integer(truth))),
            _ => decline(format!("the name {name}")),
        }
    }

    fn unary(&mut self, operator: &str, inner: Typed) -> PlanResult<Typed> {
        match (operator, inner.constant()) {
            ("NOT", _) => Ok(Typed::new(Expr::Not(Box::new(inner.truth()?)), Type::Truth)),
            ("+", _) => Ok(inner),
            ("-", Some(&ScalarValue::Int64(Some(number)))) if number != i64::MIN => {
                Ok(Typed::literal(&Value::Integer(-number)))
            }
            ("-", Some(&ScalarValue::Float64(Some(number)))) => {
                Ok(Typed::literal(&Value::Real(0.0 - number)))
            }
            ("-", _) => self.binary("-", Typed::literal(&Value::Integer(0)), inner),
            _ => Ok(self.in_sqlite(vec![inner], Kind::Integer, |parts| {
                format!("(~{})", parts[0])
            })),
        }
    }

    pub fn binary(&mut self, operator: &str, left: Typed, right: Typed) -> PlanResult<Typed> {
        let infix = |parts: &[String]| format!("({} {operator} {})", parts[0], parts[1]);
        let comparison = match operator {
            "AND" => return Ok(Typed::new(left.truth()?.and(right.truth()?), Type::Truth)),
            "OR" => return Ok(Typed::new(left.truth()?.or(right.truth()?), Type::Truth)),
            "IS" if right.of == Type::Null => {
                return Ok(Typed::new(left.expr.is_null(), Type::Truth));
            }
            "IS" => Operator::IsNotDistinctFrom,
            "=" | "==" => Operator::Eq,
            "<>" | "!=" => Operator::NotEq,
            "<" => Operator::Lt,
            "<=" => Operator::LtEq,
            ">" => Operator::Gt,
            ">=" => Operator::GtEq,
            "||" | "->" | "->>" => return Ok(self.in_sqlite(vec![left, right], Kind::Text, infix)),
            "+" | "-" | "*" | "/" | "%"
                if left.of.is_number()
                    && right.of.is_number()
                    && (operator != "%" || left.of != REAL && right.of != REAL) =>
            {
                return Ok(arithmetic(
                    operator.chars().next().unwrap_or('+'),
                    left,
                    right,
                ));
            }
            _ => return Ok(self.in_sqlite(vec![left, right], Kind::Integer, infix)),
        };
        // Neither side has a column's affinity then, so SQLite can compare them alone, whatever their types.
        if is_self_contained(&left)
            && is_self_contained(&right)
            && (left.constant().is_none() || right.constant().is_none())
        {
            return Ok(self.in_sqlite(vec![left, right], Kind::Integer, infix));
        }
        let mut sides = comparable(vec![left, right])?;
        Ok(Typed::new(
            binary_expr(sides.remove(0), comparison, sides.remove(0)),
            Type::Truth,
        ))
    }

    fn cast(&mut self, inner: Typed, type_name: &str) -> PlanResult<Typed> {
        let kind = match type_name.to_ascii_uppercase().as_str() {
            "INTEGER" | "INT" | "BIGINT" => Kind::Integer,
            "REAL" | "DOUBLE" | "FLOAT" | "DOUBLE PRECISION" => Kind::Real,
            "TEXT" | "VARCHAR" => Kind::Text,
            _ => return decline(format!("a cast to {type_name}")),
        };
        Ok(match (inner.of.kind(), kind) {
            _ if sqlite_call(&inner.expr).is_some() => self.in_sqlite(vec![inner], kind, |parts| {
                format!("CAST({} AS {})", parts[0], kind.sql())
            }),
            (from, _) if from == kind => Typed::new(inner.expr, Type::Of(kind)),
            (Kind::Integer, Kind::Real) => Typed::new(inner.real(), REAL),
            (Kind::Real, Kind::Integer) => {
                Typed::new(Function::Integer.call(vec![inner.expr]), INTEGER)
            }
            _ => self.in_sqlite(vec![inner], kind, |parts| {
                format!("CAST({} AS {})", parts[0], kind.sql())
            }),
        })
    }

    /// Has SQLite evaluate an expression. Nested ones become one, so only the outermost type is a guess.
    pub fn in_sqlite(
        &self,
        operands: Vec<Typed>,
        likely: Kind,
        write: impl FnOnce(&[String]) -> String,
    ) -> Typed {
        let mut arguments = Vec::new();
        let part = |operand: Typed| match (sqlite_call(&operand.expr), operand.constant()) {
            (Some((sql, inner)), _) => {
                arguments.extend(
                    inner
                        .iter()
                        .filter(|argument| !matches!(argument, Expr::Literal(ScalarValue::Null, _)))
                        .cloned(),
                );
                sql.to_owned()
            }
            (_, Some(ScalarValue::Int64(Some(number)))) if *number > i64::MIN => {
                format!("({number})")
            }
            (_, Some(ScalarValue::Utf8View(Some(text)))) if !text.contains('\0') => {
                quote_text(text)
            }
            _ => {
                arguments.push(operand.value().expr);
                "?".to_owned()
            }
        };
        let sql = write(&operands.into_iter().map(part).collect::<Vec<_>>());
        if arguments.is_empty() {
            // DataFusion wants an argument; this one is never bound.
            arguments.push(lit(ScalarValue::Null));
        }
        let kind = self.context.guesses.get(&sql).copied().unwrap_or(likely);
        Typed::new(
            Function::Sqlite { sql, kind }.call(arguments),
            Type::Of(kind),
        )
    }
}

fn is_truth_word(name: &str) -> Option<i64> {
    ["false", "true"]
        .iter()
        .position(|word| word.eq_ignore_ascii_case(name))
        .map(|truth| truth as i64)
}

pub fn sqlite_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    if let Some(Function::Sqlite { sql, .. }) = Function::of(&call.func) {
        Some((sql, &call.args))
    } else {
        None
    }
}

/// A constant, or a JSON lookup, whose type only the data can tell.
fn is_self_contained(value: &Typed) -> bool {
    value.constant().is_some()
        || sqlite_call(&value.expr)
            .is_some_and(|(sql, _)| sql.starts_with("json_extract(") || sql.starts_with("(? ->>"))
}

/// Both sides are numbers.
pub fn arithmetic(operator: char, left: Typed, right: Typed) -> Typed {
    match left.of == REAL || right.of == REAL {
        true => Typed::new(
            Function::Arithmetic(operator).call(vec![left.real(), right.real()]),
            REAL,
        ),
        false => Typed::new(
            Function::Arithmetic(operator).call(vec![left.value().expr, right.value().expr]),
            INTEGER,
        ),
    }
}
