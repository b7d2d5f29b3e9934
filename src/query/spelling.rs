//! What must be seen or changed in a user's statement before SQLite reads it.
//!
//! All of it works on tokens, so strings and comments are never mistaken for code.

use std::collections::BTreeSet;

use super::computed::SCHEMA_TABLE;
use crate::sqlite::tokens::{self, Class, Token, tokenize};

/// Changes no frame's rows, but has SQLite compute each frame afresh. The empty comment tells it
/// from the user's own words.
const FRESH_FRAMES: &str = " /**/EXCLUDE NO OTHERS";

/// A statement that begins with `EXPLAIN`.
pub struct Explain<'s> {
    pub statement: &'s str,
    pub is_verbose: bool,
    pub analyzes: bool,
}

impl<'s> Explain<'s> {
    pub fn of(sql: &'s str) -> Option<Self> {
        let tokens = tokenize(sql);
        if !tokens.first()?.is("EXPLAIN") {
            return None;
        }
        let is_option =
            |token: &&Token<'_>| token.is_any(&["EXPLAIN", "ANALYZE", "VERBOSE", "QUERY", "PLAN"]);
        let (options, rest) = tokens.split_at(tokens.iter().take_while(is_option).count());
        let has = |word: &str| options.iter().any(|token| token.is(word));
        Some(Self {
            statement: rest.first().map_or("", |token| &sql[token.at..]),
            is_verbose: has("VERBOSE"),
            analyzes: has("ANALYZE"),
        })
    }
}

pub fn is_query(sql: &str) -> bool {
    tokenize(sql)
        .first()
        .is_some_and(|token| token.is_any(&["SELECT", "WITH"]))
}

/// The lower-case name and the query of `CREATE TEMP TABLE name AS query`.
pub fn table_from_query(sql: &str) -> Option<(String, &str)> {
    let [create, temporary, table, name, then, query, ..] = tokenize(sql)[..] else {
        return None;
    };
    let matches = create.is("CREATE")
        && temporary.is_any(&["TEMP", "TEMPORARY"])
        && table.is("TABLE")
        && then.is("AS")
        && query.is_any(&["SELECT", "WITH"]);
    matches.then(|| (name.value().to_ascii_lowercase(), &sql[query.at..]))
}

/// Whether a statement neither reads nor changes any table's rows.
pub fn creates_view(sql: &str) -> bool {
    matches!(tokenize(sql)[..], [create, _, view, ..] if create.is("CREATE") && view.is("VIEW"))
}

/// Whether a statement only reads, which one that begins with `WITH` need not.
pub fn only_reads(sql: &str) -> bool {
    let writes = |token: &Token<'_>| token.is_any(&["INTO", "UPDATE", "DELETE"]);
    is_query(sql) && !tokenize(sql).iter().any(writes)
}

/// Every name that a statement may mean, in lower case. Strings count, for the sake of
/// `PRAGMA table_info('kernels')`.
pub fn mentioned_names(sql: &str) -> BTreeSet<String> {
    tokenize(sql)
        .iter()
        .filter(|token| !matches!(token.class, Class::Number | Class::Symbol))
        .map(|token| token.value().to_ascii_lowercase())
        .collect()
}

/// SQLite learns of a table when a statement names it, which one that computes the name does not.
pub fn may_describe_any_table(sql: &str) -> bool {
    let tokens = tokenize(sql);
    let names_its_table = |pragma: usize| match tokens.get(pragma + 2..pragma + 4) {
        Some([name, close]) => name.class == Class::String && close.is(")"),
        _ => false,
    };
    tokens.iter().enumerate().any(|(at, token)| {
        let word = token.value().to_ascii_lowercase();
        word == "table_list" || word.starts_with("pragma_") && !names_its_table(at)
    })
}

/// Points `sqlite_master` at the run, and makes whatever a statement creates or drops temporary.
///
/// It also avoids a fault of the bundled SQLite. Under `ROWS BETWEEN n FOLLOWING AND …` it leaves
/// out the first `n` rows that pass an aggregate's `FILTER`, not the first `n` of the partition.
pub fn respell(sql: &str) -> String {
    let has_filter = tokenize(sql)
        .array_windows()
        .any(|[first, second]| first.is("FILTER") && second.is("("));
    tokens::rewrite(sql, |tokens, at| match (tokens, at) {
        _ if is_schema_table(&tokens[at]) => Some(SCHEMA_TABLE.to_owned()),
        ([create, kind, ..], 1) if create.is("CREATE") && kind.is_any(&["VIEW", "TABLE"]) => {
            Some(format!("TEMP {}", kind.text))
        }
        ([drop, _kind, _if, exists, name], 4) if drop.is("DROP") && exists.is("EXISTS") => {
            Some(format!("temp.{}", name.text))
        }
        _ if has_filter && closes_frame_of_later_rows(tokens, at) => {
            Some(format!("{FRESH_FRAMES})"))
        }
        _ => None,
    })
}

/// SQLite names a column after its text, which should be the text that the user wrote.
pub fn as_written(column_name: &str) -> String {
    column_name.replace(FRESH_FRAMES, "")
}

/// Whether this is the bracket after `ROWS BETWEEN … FOLLOWING AND … FOLLOWING`.
fn closes_frame_of_later_rows(tokens: &[Token<'_>], at: usize) -> bool {
    if !tokens[at].is(")") || !tokens[..at].last().is_some_and(|last| last.is("FOLLOWING")) {
        return false;
    }
    let mut starts_later = false;
    for [first, second] in tokens[..at].array_windows().rev() {
        starts_later |= first.is("FOLLOWING") && second.is("AND");
        if first.is_any(&["ROWS", "RANGE", "GROUPS"]) && second.is("BETWEEN") {
            return starts_later && first.is("ROWS");
        }
    }
    false
}

fn is_schema_table(token: &Token<'_>) -> bool {
    let is_called = |name: &str| token.value().eq_ignore_ascii_case(name);
    matches!(token.class, Class::Word | Class::Quoted)
        && (is_called("sqlite_master") || is_called("sqlite_schema"))
}
