//! What must be seen or changed in a statement's text before SQLite reads it.

use super::computed;
use crate::sqlite::tokens::{self, Class, tokenize};

/// SQLite learns of a table when a statement names it, which one that computes the name does not.
pub fn may_describe_any_table(sql: &str) -> bool {
    let tokens = tokenize(sql);
    tokens.iter().enumerate().any(|(at, token)| {
        let word = token.value().to_ascii_lowercase();
        let names_its_table =
            matches!(tokens.get(at + 2..at + 4), Some([name, close]) if name.class == Class::String && close.is(")"));
        word == "table_list" || word.starts_with("pragma_") && !names_its_table
    })
}

/// Points `sqlite_master` at the run, and makes whatever a statement creates or drops temporary.
pub fn respell(sql: &str) -> String {
    tokens::rewrite(sql, |tokens, at| {
        let (token, first) = (&tokens[at], &tokens[0]);
        let is_name = matches!(token.class, Class::Word | Class::Quoted);
        if is_name
            && ["sqlite_master", "sqlite_schema"]
                .iter()
                .any(|name| token.value().eq_ignore_ascii_case(name))
        {
            Some(computed::SCHEMA_TABLE.to_owned())
        } else if at == 1 && first.is("CREATE") && token.is_any(&["VIEW", "TABLE"]) {
            Some(format!("TEMP {}", token.text))
        } else {
            (at == 4 && tokens.len() == 5 && first.is("DROP") && tokens[3].is("EXISTS"))
                .then(|| format!("temp.{}", token.text))
        }
    })
}
