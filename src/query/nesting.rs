//! Measures how deeply a statement nests, from its tokens and without recursion on its text.
//!
//! Depth goes on through names: in `WITH a AS (SELECT …), b AS (SELECT … FROM a) SELECT … FROM b`,
//! the query of `a` lies two levels down. Any word that is the name of a common table or of a
//! user's view counts as a use of it, so the result may be too high.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::sqlite::tokens::{Class, Token, tokenize};

/// SQLite has the same limit, but finds out only after work that grows with the square of a chain.
const MAX_QUERY_DEPTH: usize = 1000;
/// DataFusion's own planner may take twice as long for each level.
const MAX_NATIVE_DEPTH: usize = 16;

/// The user's views by lower-case name. A table has no SQL.
type Temporary = HashMap<String, Option<String>>;

/// What makes a level.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Query,
    Bracket,
}

/// The statement itself, a common table or a view.
#[derive(Default)]
struct Definition {
    /// Within its own text.
    depth: usize,
    /// Each name in it, with the greatest depth at which it stands.
    names: HashMap<String, usize>,
}

/// How many queries lie within one another. It is an error if they are too many.
pub fn query_depth(sql: &str, temporary: &Temporary) -> Result<usize> {
    depth(sql, temporary, Level::Query, MAX_QUERY_DEPTH).ok_or_else(|| {
        Error::query(format!(
            "the statement nests too deeply: subqueries, views and common tables may lie \
             {MAX_QUERY_DEPTH} deep"
        ))
    })
}

pub fn check_for_native_dialect(sql: &str, temporary: &Temporary) -> Result<()> {
    match depth(sql, temporary, Level::Bracket, MAX_NATIVE_DEPTH) {
        Some(_) => Ok(()),
        None => Err(Error::query(format!(
            "brackets and common tables may lie only {MAX_NATIVE_DEPTH} deep"
        ))),
    }
}

/// `None` if it is above `limit`.
fn depth(sql: &str, temporary: &Temporary, level: Level, limit: usize) -> Option<usize> {
    let mut definitions = HashMap::new();
    for (name, view) in temporary {
        read(
            view.as_deref().unwrap_or_default(),
            name,
            level,
            &mut definitions,
        );
    }
    read(sql, "", level, &mut definitions);
    height("", &definitions, &mut HashMap::new(), limit)
}

/// Adds the definition of `name`, and those of the common tables within it.
fn read(sql: &str, name: &str, level: Level, definitions: &mut HashMap<String, Definition>) {
    let tokens = tokenize(sql);
    let mut owner = name.to_owned();
    let mut depth = 0;
    // For each open bracket, what held before it.
    let mut outside: Vec<(String, usize)> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if token.is("(") {
            outside.push((owner.clone(), depth));
            let opens_query = tokens
                .get(at + 1)
                .is_some_and(|next| next.is_any(&["SELECT", "WITH", "VALUES"]));
            match common_table_name(&tokens[..at]).filter(|_| opens_query) {
                Some(common) => {
                    owner = common;
                    depth = 0;
                }
                None => depth += usize::from(opens_query || level == Level::Bracket),
            }
        } else if token.is(")")
            && let Some(before) = outside.pop()
        {
            (owner, depth) = before;
        }
        let definition = definitions.entry(owner.clone()).or_default();
        definition.depth = definition.depth.max(depth);
        let is_declared_here = tokens
            .get(at + 1..at + 3)
            .is_some_and(|next| next[0].is("AS") && next[1].is("("));
        if matches!(token.class, Class::Word | Class::Quoted) && !is_declared_here {
            let deepest = definition
                .names
                .entry(token.value().to_ascii_lowercase())
                .or_default();
            *deepest = depth.max(*deepest);
        }
    }
}

/// The name, if the tokens end in `name (columns) AS NOT MATERIALIZED` or a shorter form of that.
fn common_table_name(tokens: &[Token<'_>]) -> Option<String> {
    let mut backwards = tokens
        .iter()
        .rev()
        .skip_while(|token| token.is_any(&["MATERIALIZED", "NOT"]));
    backwards.next().filter(|token| token.is("AS"))?;
    let mut name = backwards.next()?;
    if name.is(")") {
        name = backwards.skip_while(|token| !token.is("(")).nth(1)?;
    }
    Some(name.value().to_ascii_lowercase())
}

/// `None` if it is above `room`. A name that leads back to itself adds nothing.
fn height<'d>(
    name: &'d str,
    definitions: &'d HashMap<String, Definition>,
    known: &mut HashMap<&'d str, Option<usize>>,
    room: usize,
) -> Option<usize> {
    let Some(definition) = definitions.get(name) else {
        return Some(0);
    };
    known.insert(name, None);
    let mut greatest = definition.depth;
    for (used, depth) in &definition.names {
        let below = match known.get(used.as_str()) {
            Some(Some(below)) => *below,
            None if definitions.contains_key(used) => {
                height(used, definitions, known, room.checked_sub(depth + 1)?)?
            }
            Some(None) | None => continue,
        };
        greatest = greatest.max(depth + 1 + below);
    }
    known.insert(name, Some(greatest));
    (greatest <= room).then_some(greatest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_goes_on_through_common_tables_and_views() {
        let view = "CREATE VIEW v AS SELECT * FROM (SELECT 1)";
        let temporary = Temporary::from([("v".to_owned(), Some(view.to_owned()))]);
        for (sql, depth) in [
            ("SELECT ((1 + abs(2)))", 0),
            ("SELECT (SELECT 1), (SELECT 2) FROM (SELECT (SELECT 3))", 2),
            (
                "WITH a AS (SELECT 1), b(x) AS MATERIALIZED (SELECT * FROM a) SELECT * FROM b",
                2,
            ),
            (
                "WITH b AS (SELECT * FROM a), a AS (SELECT * FROM V) SELECT * FROM b",
                4,
            ),
            (
                "WITH n AS (SELECT 1 UNION SELECT 2 FROM n) SELECT * FROM n",
                1,
            ),
        ] {
            assert_eq!(query_depth(sql, &temporary).unwrap(), depth, "{sql}");
        }
    }
}
