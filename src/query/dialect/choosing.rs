//! Translates what uses an operand more than once: `BETWEEN`, `IN`, `CASE x`, `coalesce` and so on.
//!
//! A small operand is simply repeated, as in `x >= 1 AND x <= 9`, a form by which scans skip rows.
//! Repeating every operand would double a statement at each level of nesting. So a large one goes
//! to a function that takes it once.

use datafusion::logical_expr::{Expr, lit};

use super::binder::Binder;
use super::functions::{Choice, Function};
use super::typed::{Type, Typed, choice, choice_by_value, comparable, likely_type};
use crate::exec::{PlanResult, decline};

/// Longer lists of expressions run in SQLite: a function holds all its arguments for a whole batch
/// of rows at once, and thousands of comparisons take seconds to plan.
const MAX_VARYING_ARGUMENTS: usize = 100;

impl Binder<'_> {
    pub fn between(&self, subject: Typed, low: Typed, high: Typed) -> PlanResult<Typed> {
        if self.budget.can_repeat(&subject.expr, 2) {
            let above = self.binary(">=", subject.clone(), low)?;
            let below = self.binary("<=", subject, high)?;
            return self.binary("AND", above, below);
        }
        let (subject, bounds) = comparable(subject, vec![low, high])?;
        Ok(Typed::condition(call(Choice::Between, subject, bounds)?))
    }

    pub fn in_list(&self, subject: Typed, list: Vec<Typed>) -> PlanResult<Typed> {
        let (subject, list) = comparable(subject, list)?;
        // DataFusion takes some expressions in a list for constants when they are not.
        let test = if list.iter().all(|value| matches!(value, Expr::Literal(..))) {
            subject.in_list(list, false)
        } else if list.len() <= MAX_VARYING_ARGUMENTS
            && self.budget.can_repeat(&subject, list.len())
        {
            any(list
                .into_iter()
                .map(|value| subject.clone().eq(value))
                .collect())
        } else {
            call(Choice::In, subject, list)?
        };
        Ok(Typed::condition(test))
    }

    pub fn case_of(
        &self,
        subject: Option<Typed>,
        arms: Vec<(Typed, Typed)>,
        otherwise: Option<Typed>,
    ) -> PlanResult<Typed> {
        if let Some(subject) = &subject
            && !self.budget.can_repeat(&subject.expr, arms.len())
        {
            let (values, results): (Vec<Typed>, Vec<Typed>) = arms.into_iter().unzip();
            let (subject, values) = comparable(subject.clone(), values)?;
            let arms = values.into_iter().zip(results).collect();
            return Ok(choice_by_value(Some(subject), arms, otherwise));
        }
        let mut tested = Vec::new();
        for (mut test, result) in arms {
            if let Some(subject) = &subject {
                test = self.binary("=", subject.clone(), test)?;
            }
            tested.push((test.truth()?, result));
        }
        Ok(choice(tested, otherwise))
    }

    pub fn coalesce(&self, tested: &[Typed], last: &Typed) -> PlanResult<Typed> {
        if tested
            .iter()
            .all(|value| self.budget.can_repeat(&value.expr, 2))
        {
            let arm = |value: &Typed| (value.expr.clone().is_not_null(), value.clone());
            return Ok(choice(tested.iter().map(arm).collect(), Some(last.clone())));
        }
        let values = tested.iter().chain([last]);
        let Some(of) = likely_type(values.clone()) else {
            return Ok(Typed::null_as(Type::Null));
        };
        let mut values: Vec<Expr> = values.map(|value| value.clone().value().expr).collect();
        let first = values.remove(0);
        Ok(Typed::new(
            call(Choice::Coalesce(of.kind()), first, values)?,
            of,
        ))
    }
}

/// `min`, `max` or `nullif` of two values of one type. No affinity applies to them.
pub fn of_two(function: Choice, a: &Typed, b: &Typed) -> PlanResult<Typed> {
    let a = a.clone().value();
    let b = b.clone().value();
    Ok(Typed::new(call(function, a.expr, vec![b.expr])?, a.of))
}

fn call(function: Choice, first: Expr, mut others: Vec<Expr>) -> PlanResult<Expr> {
    let varying = others.iter().filter(|other| other.any_column_refs());
    if varying.count() > MAX_VARYING_ARGUMENTS {
        return decline("a long list of expressions");
    }
    others.insert(0, first);
    Ok(Function::Choice(function).call(others))
}

/// As a balanced tree, since DataFusion's time and stack grow with an expression's depth.
fn any(mut tests: Vec<Expr>) -> Expr {
    if tests.len() <= 1 {
        return tests.pop().unwrap_or(lit(false));
    }
    let later = tests.split_off(tests.len() / 2);
    any(tests).or(any(later))
}
