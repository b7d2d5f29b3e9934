//! Finds a join that matches ids across processes, from the text of a statement alone.
//!
//! Ids start again in each process, so `a.kernel_id = b.id` pairs the rows of all ranks. That is
//! valid SQL, and almost never meant. The search only feeds a warning, so it reads tokens and does
//! not resolve names: a join is sound if equalities of guids lead from one side to the other.

use std::fmt;

use crate::sqlite::tokens::{Class, Token, tokenize};

/// Columns that tell processes apart, so that a join on one keeps ids from mixing.
const SEPARATING: [&str; 3] = ["guid", "rank", "process"];

/// A column in lower case, with the table that qualifies it or else `""`.
struct Reference {
    table: String,
    column: String,
}

type Equality = (Reference, Reference);

impl Reference {
    fn new(table: Option<&Token<'_>>, column: &Token<'_>) -> Option<Self> {
        Some(Self {
            table: table.and_then(name).unwrap_or_default(),
            column: name(column)?,
        })
    }

    fn at_end_of(tokens: &[Token<'_>]) -> Option<Self> {
        match tokens {
            [.., table, dot, column] if dot.is(".") => Self::new(Some(table), column),
            _ => Self::new(None, tokens.last()?),
        }
    }

    fn at_start_of(tokens: &[Token<'_>]) -> Option<Self> {
        match tokens {
            [table, dot, column, ..] if dot.is(".") => Self::new(Some(table), column),
            _ => Self::new(None, tokens.first()?),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.table.is_empty() {
            write!(f, "{}.", self.table)?;
        }
        f.write_str(&self.column)
    }
}

/// The first join on ids whose two sides are not also tied by guid.
pub fn join_without_guid(sql: &str) -> Option<String> {
    let tokens = tokenize(sql);
    let using_lists = using_lists(&tokens);
    let has_guid = |columns: &Vec<String>| columns.iter().any(|column| separates(column));
    let has_id = |columns: &Vec<String>| columns.iter().any(|column| is_id(column));
    if let Some(columns) = using_lists
        .iter()
        .find(|list| has_id(list) && !has_guid(list))
    {
        return Some(format!("USING ({})", columns.join(", ")));
    }

    let (ties, others): (Vec<Equality>, Vec<Equality>) =
        equalities(&tokens).partition(|(a, b)| separates(&a.column) && separates(&b.column));
    let mixes_processes = |(a, b): &&Equality| {
        is_id(&a.column) && is_id(&b.column) && !are_tied(&a.table, &b.table, &ties)
    };
    if !using_lists.iter().any(has_guid)
        && let Some((a, b)) = others.iter().find(mixes_processes)
    {
        return Some(format!("{a} = {b}"));
    }

    if !ties.is_empty() {
        return None;
    }
    let subject = positions(&tokens, &["IN"])
        .filter(|at| tokens.get(at + 2).is_some_and(|token| token.is("SELECT")))
        .filter_map(|at| Reference::at_end_of(&tokens[..at]))
        .find(|subject| is_id(&subject.column))?;
    Some(format!("{subject} IN (SELECT …)"))
}

fn is_id(column: &str) -> bool {
    ["id", "pid", "tid"].contains(&column) || column.ends_with("_id")
}

fn separates(column: &str) -> bool {
    SEPARATING.contains(&column)
}

fn name(token: &Token<'_>) -> Option<String> {
    matches!(token.class, Class::Word | Class::Quoted).then(|| token.value().to_ascii_lowercase())
}

fn positions(tokens: &[Token<'_>], words: &[&str]) -> impl Iterator<Item = usize> {
    (0..tokens.len()).filter(move |at| tokens[*at].is_any(words))
}

fn equalities(tokens: &[Token<'_>]) -> impl Iterator<Item = Equality> {
    positions(tokens, &["=", "=="]).filter_map(|at| {
        Reference::at_end_of(&tokens[..at]).zip(Reference::at_start_of(&tokens[at + 1..]))
    })
}

fn using_lists(tokens: &[Token<'_>]) -> Vec<Vec<String>> {
    let list_after = |at: usize| {
        let list = tokens[at + 1..].iter().take_while(|token| !token.is(")"));
        list.filter_map(name).collect()
    };
    positions(tokens, &["USING"]).map(list_after).collect()
}

/// An unqualified column may be of any table, so then any tie will do.
fn are_tied(a: &str, b: &str, ties: &[Equality]) -> bool {
    if !ties.is_empty() && (a.is_empty() || b.is_empty()) {
        return true;
    }
    let pairs = || {
        ties.iter()
            .map(|(x, y)| (x.table.as_str(), y.table.as_str()))
    };
    let mut reached = vec![a];
    while let Some((x, y)) = pairs().find(|(x, y)| reached.contains(x) != reached.contains(y)) {
        reached.extend([x, y]);
    }
    reached.contains(&b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_joins_that_mix_processes_are_named() {
        let found = |tail: &str| join_without_guid(&format!("SELECT 1 FROM a JOIN b {tail}"));
        assert_eq!(
            found("ON b.id = a.kernel_id").unwrap(),
            "b.id = a.kernel_id"
        );
        assert_eq!(found("USING (stack_id)").unwrap(), "USING (stack_id)");
        assert_eq!(
            found("ON b.guid = a.guid JOIN c ON c.id = b.name_id").unwrap(),
            "c.id = b.name_id"
        );
        for sound in [
            "ON b.id = a.kernel_id AND a.guid = b.guid",
            "USING (guid, id)",
            "ON a.name = b.name WHERE a.pid = a.tid",
            "ON b.guid = a.guid JOIN c ON c.guid = a.guid AND c.id = b.x_id",
        ] {
            assert_eq!(found(sound), None, "{sound}");
        }
    }
}
