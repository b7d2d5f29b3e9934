//! Adds the nearest known name to SQLite's "no such table", "no such column" and the like.

use super::embedded::Embedded;
use super::spelling::mentioned_names;
use crate::error::{Error, ErrorKind};
use crate::text::nearest;

/// `tables` are all tables and views. A column is sought among those that `sql` mentions.
pub fn added(error: Error, sql: &str, tables: Vec<String>, embedded: &Embedded) -> Error {
    let message = error.to_string();
    let missing = message
        .strip_prefix("no such ")
        .and_then(|rest| rest.split_once(": "));
    let Some((what, typed)) = missing.filter(|_| error.kind() == ErrorKind::Query) else {
        return error;
    };
    let has_ranks = tables.iter().any(|name| name == "ranks");
    let candidates: Vec<String> = match what {
        "table" => tables,
        "function" => embedded.function_names(),
        _ => mentioned_names(sql)
            .iter()
            .filter(|name| tables.contains(name))
            .flat_map(|name| embedded.columns_of(name).unwrap_or_default())
            .map(|(name, _)| name)
            .collect(),
    };
    let unqualified = typed.rsplit('.').next().unwrap_or(typed);
    let is_of_process = what == "column"
        && ["rank", "hostname"]
            .iter()
            .any(|name| unqualified.eq_ignore_ascii_case(name));
    if is_of_process && has_ranks && candidates.iter().any(|name| name == "guid") {
        return Error::query(format!(
            "{message}; the view ranks has it: add JOIN ranks USING (guid), and read ranks.{}",
            unqualified.to_ascii_lowercase()
        ));
    }
    match nearest(unqualified, candidates.iter().map(String::as_str)) {
        Some(near) => Error::query(format!("{message}; did you mean {near}?")),
        None => error,
    }
}
