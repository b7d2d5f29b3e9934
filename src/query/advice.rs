//! What we can tell a user from the text of a statement alone.

use std::borrow::Cow;

use crate::sqlite::tokens::{Class, Token, tokenize};

/// Columns that tell processes apart, so that a join on one keeps ids from mixing.
const SEPARATING: [&str; 3] = ["guid", "rank", "process"];

/// A column, with the table that qualifies it or else `""`.
type Reference = (String, String);

fn is_id(column: &str) -> bool {
    ["id", "pid", "tid"].contains(&column) || column.ends_with("_id")
}

fn name<'a>(token: Option<&Token<'a>>) -> Option<Cow<'a, str>> {
    token
        .filter(|token| matches!(token.class, Class::Word | Class::Quoted))
        .map(Token::value)
}

fn reference(table: Option<Cow<'_, str>>, column: Cow<'_, str>) -> Reference {
    (
        table.unwrap_or_default().to_ascii_lowercase(),
        column.to_ascii_lowercase(),
    )
}

fn ending_before(tokens: &[Token<'_>], at: usize) -> Option<Reference> {
    let back = |distance: usize| tokens.get(at.checked_sub(distance)?);
    Some(reference(
        name(back(3)).filter(|_| back(2).is_some_and(|token| token.is("."))),
        name(back(1))?,
    ))
}

fn starting_at(tokens: &[Token<'_>], at: usize) -> Option<Reference> {
    match tokens.get(at + 1).is_some_and(|token| token.is(".")) {
        true => Some(reference(name(tokens.get(at)), name(tokens.get(at + 2))?)),
        false => Some(reference(None, name(tokens.get(at))?)),
    }
}

/// The first join on ids whose two sides are not also tied by guid.
pub fn join_without_guid(sql: &str) -> Option<String> {
    let tokens = tokenize(sql);
    let equalities = tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| token.is_any(&["=", "=="]));
    let equalities: Vec<(Reference, Reference)> = equalities
        .filter_map(|(at, _)| ending_before(&tokens, at).zip(starting_at(&tokens, at + 1)))
        .collect();
    let mut using_separates = false;
    for (at, _) in tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| token.is("USING"))
    {
        let columns: Vec<String> = tokens[at + 1..]
            .iter()
            .take_while(|token| !token.is(")"))
            .filter_map(|token| name(Some(token)))
            .map(|name| name.to_ascii_lowercase())
            .collect();
        let separates = columns
            .iter()
            .any(|column| SEPARATING.contains(&column.as_str()));
        using_separates |= separates;
        if !separates && columns.iter().any(|column| is_id(column)) {
            return Some(format!("USING ({})", columns.join(", ")));
        }
    }
    let ties: Vec<(&str, &str)> = equalities
        .iter()
        .filter(|(a, b)| {
            [a, b]
                .iter()
                .all(|side| SEPARATING.contains(&side.1.as_str()))
        })
        .map(|(a, b)| (a.0.as_str(), b.0.as_str()))
        .collect();
    let are_tied = |a: &str, b: &str| {
        let mut reached = vec![a];
        while let Some(&(x, y)) = ties
            .iter()
            .find(|(x, y)| reached.contains(x) != reached.contains(y))
        {
            reached.extend([x, y]);
        }
        using_separates
            || reached.contains(&b)
            || !ties.is_empty() && (a.is_empty() || b.is_empty())
    };
    let written = |(table, column): &Reference| {
        if table.is_empty() {
            column.clone()
        } else {
            format!("{table}.{column}")
        }
    };
    if let Some((a, b)) = equalities
        .iter()
        .find(|(a, b)| a.0 != b.0 && is_id(&a.1) && is_id(&b.1) && !are_tied(&a.0, &b.0))
    {
        return Some(format!("{} = {}", written(a), written(b)));
    }
    let tests = tokens
        .windows(3)
        .enumerate()
        .filter(|(_, three)| three[0].is("IN") && three[2].is("SELECT") && ties.is_empty());
    tests
        .filter_map(|(at, _)| ending_before(&tokens, at))
        .find(|subject| is_id(&subject.1))
        .map(|subject| format!("{} IN (SELECT …)", written(&subject)))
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
