//! Values for the placeholders of a statement.
//!
//! Two engines and a cluster read the statement as text, so each value is written into it as a
//! literal. SQLite would take some literals for more than a value, and those cases are closed here:
//! a string may name a table, and an integer in `ORDER BY` or `GROUP BY` names a column.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rusqlite::Connection;

use super::options::Options;
use super::script::Script;
use super::table::Value;
use crate::error::{Error, ErrorContext, Result};
use crate::sqlite::tokens::{Class, Token, quote_text, tokenize};
use crate::text::count;

/// What [`Script::bind`] puts in place of placeholders.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Parameters {
    /// For `?` and `?N`, counted from 1 through the whole script. All must be used.
    Positional(Vec<Value>),
    /// For `:name`, `@name` and `$name`, by the name without its mark.
    Named(BTreeMap<String, Value>),
}

impl Script {
    /// The script with a value in place of each placeholder. Text stays text, whatever it holds.
    pub fn bind(&self, parameters: &Parameters) -> Result<Self> {
        let mut values = Values {
            parameters,
            used: BTreeSet::new(),
        };
        let mut text = String::new();
        for statement in self.statements() {
            text += &bind_statement(statement, &mut values)?;
            // A comment may end the statement.
            text += "\n;";
        }
        values.check_all_used()?;
        Ok(Self {
            text,
            file: self.file.clone(),
        })
    }
}

fn bind_statement(sql: &str, values: &mut Values<'_>) -> Result<String> {
    let tokens = tokenize(sql);
    let mut bound = String::with_capacity(sql.len());
    let mut copied = 0;
    let mut has_keys = false;
    for (position, token) in tokens.iter().enumerate() {
        has_keys |= token.is("BY");
        let Some(place) = placeholder(&tokens, position).filter(|place| place.start >= copied)
        else {
            continue;
        };
        bound += &sql[copied..place.start];
        copied = place.end;
        bound += &match values.take(&sql[place])? {
            Value::Integer(number) if has_keys && starts_term(&tokens[..position]) => {
                format!("({number} + 0)")
            }
            value => format!("({})", literal(value)),
        };
    }
    if copied > 0 {
        Options::new().context().enter(|| check_places(sql))?;
    }
    Ok(bound + &sql[copied..])
}

/// The bytes of the placeholder that starts at a token, if one does.
fn placeholder(tokens: &[Token<'_>], position: usize) -> Option<Range<usize>> {
    let token = &tokens[position];
    let joined = tokens
        .get(position + 1)
        .filter(|next| next.at == token.end());
    let name = joined.filter(|next| matches!(next.class, Class::Word | Class::Number));
    let is_cast = matches!(tokens[..position], [.., last] if last.is(":"));
    let last = match (token.class, token.text) {
        (Class::Symbol, "?") => name
            .filter(|next| next.class == Class::Number)
            .unwrap_or(token),
        (Class::Symbol, ":" | "@") if !is_cast => name?,
        (Class::Word, word) if word.starts_with('$') => token,
        _ => return None,
    };
    Some(token.at..last.end())
}

/// SQLite looks through brackets and signs for a column's number.
fn starts_term(before: &[Token<'_>]) -> bool {
    let last = before.iter().rfind(|token| !token.is_any(&["(", "+", "-"]));
    last.is_some_and(|token| token.is_any(&["BY", ","]))
}

/// Refuses a placeholder where no value can stand. The session reports all other faults.
fn check_places(sql: &str) -> Result<()> {
    let connection = Connection::open_in_memory().or_bug()?;
    let Err(error) = connection.prepare(sql) else {
        return Ok(());
    };
    let message = error.to_string();
    match message
        .strip_prefix("near \"")
        .and_then(|rest| rest.split_once('"'))
    {
        Some((word, _)) if word.starts_with(['?', ':', '@', '$']) && word != ":" => {
            Err(Error::query(format!(
                "near \"{word}\": syntax error; a parameter stands for a value, never for a name"
            )))
        }
        _ => Ok(()),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) if number.is_nan() => "NULL".to_owned(),
        Value::Real(number) if number.is_infinite() => format!("{}e999", number.signum()),
        Value::Real(number) => format!("{number:e}"),
        // A NUL would end the statement. Joining sheds the affinity that the cast gives.
        Value::Text(text) if text.contains('\0') => {
            format!("'' || CAST(x'{}' AS TEXT)", hex::encode(text))
        }
        Value::Text(text) => quote_text(text),
        Value::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
    }
}

struct Values<'p> {
    parameters: &'p Parameters,
    /// Positions, from 1.
    used: BTreeSet<usize>,
}

impl<'p> Values<'p> {
    fn take(&mut self, placeholder: &str) -> Result<&'p Value> {
        let missing = |why: &str| Error::usage(format!("{placeholder} has no value: {why}"));
        match (self.parameters, placeholder.split_at(1)) {
            (Parameters::Positional(values), ("?", digits)) => {
                let position = match digits {
                    "" => self.used.last().map_or(1, |last| last + 1),
                    _ => digits.parse().unwrap_or(0),
                };
                self.used.insert(position);
                let value = position.checked_sub(1).and_then(|index| values.get(index));
                value.ok_or_else(|| missing(&format!("{} given", count(values.len(), "parameter"))))
            }
            (Parameters::Positional(_), _) => Err(missing("give the parameters by name")),
            (Parameters::Named(_), ("?", _)) => Err(missing("give the parameters in order")),
            (Parameters::Named(values), (_, name)) => values
                .get(name)
                .ok_or_else(|| missing("no parameter has that name")),
        }
    }

    fn check_all_used(&self) -> Result<()> {
        match self.parameters {
            Parameters::Positional(values) if self.used.len() < values.len() => {
                Err(Error::usage(format!(
                    "{} given, but the SQL uses {}",
                    count(values.len(), "parameter"),
                    self.used.len()
                )))
            }
            _ => Ok(()),
        }
    }
}
