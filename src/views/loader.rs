//! Reads a file of `sql/` as views, fitted to the tables and columns that a run has.
//!
//! A line that ends in `-- if TABLE` or `-- if TABLE.COLUMN` is left out where the run lacks that.
//! On a statement's first line, the whole view is left out. `$name$` is a parameter that the
//! caller gives, or a macro of `sql/macros.sql`; one without a value is an error.

use std::sync::LazyLock;

use crate::error::{Error, Result};
use crate::run::schema::Schema;
use crate::sqlite::parameters::{Parameters, fill};
use crate::sqlite::tokens::{split_statements, tokens};

const MACROS: &str = include_str!("../../sql/macros.sql");

#[derive(Clone, Debug)]
pub struct View {
    pub name: String,
    /// The whole `CREATE VIEW` statement.
    pub sql: String,
    select_at: usize,
}

impl View {
    fn new(sql: String) -> Result<Self> {
        let (name, select_at) = name_and_body(&sql)?;
        Ok(Self {
            name: name.to_owned(),
            sql,
            select_at,
        })
    }

    pub fn select(&self) -> &str {
        &self.sql[self.select_at..]
    }
}

pub fn load(file: &str, schema: &Schema, parameters: Parameters<'_>) -> Result<Vec<View>> {
    static FILLED_MACROS: LazyLock<Result<Vec<(&str, String)>>> = LazyLock::new(macros);
    let macros = FILLED_MACROS.as_ref().map_err(Error::clone)?;
    let parameters = [parameters, &as_parameters(macros)].concat();
    let (statements, _) = split_statements(file);
    statements
        .into_iter()
        .filter_map(|statement| fitted(statement, schema))
        .map(|statement| View::new(fill(&statement, &parameters)?))
        .collect()
}

fn macros() -> Result<Vec<(&'static str, String)>> {
    let mut macros = Vec::new();
    let (statements, _) = split_statements(MACROS);
    for statement in statements {
        let (name, body_at) = name_and_body(statement)?;
        let body = fill(&statement[body_at..], &as_parameters(&macros))?;
        macros.push((name, body));
    }
    Ok(macros)
}

fn as_parameters<'m>(macros: &'m [(&str, String)]) -> Vec<(&'m str, &'m str)> {
    macros
        .iter()
        .map(|(name, body)| (*name, body.as_str()))
        .collect()
}

/// The name in `CREATE … name AS body`, and where the body starts.
fn name_and_body(statement: &str) -> Result<(&str, usize)> {
    match &tokens(statement).take(5).collect::<Vec<_>>()[..] {
        [_create, _kind, name, keyword, body] if keyword.is("AS") => Ok((name.text, body.at)),
        _ => Err(Error::internal(format!("not a definition: {statement}"))),
    }
}

fn fitted(statement: &str, schema: &Schema) -> Option<String> {
    let mut lines = Vec::new();
    for line in statement.lines() {
        match line.split_once(" -- if ") {
            None => lines.push(line),
            Some((code, needed)) if schema.has(needed) => lines.push(code),
            Some(_) if lines.is_empty() => return None,
            Some(_) => {}
        }
    }
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::with_sqlite;
    use crate::partition::is_marker_category;

    #[test]
    fn sql_and_rust_agree_on_what_a_marker_is() {
        let file = "CREATE VIEW v AS SELECT $is_marker$ FROM (SELECT ?1 AS category)";
        let views = load(file, &Schema::default(), &[]).unwrap();
        let markers = [
            "MARKER_CORE_RANGE_API",
            "marker_",
            "rocm_marker_api",
            "ROCM_Marker_x",
        ];
        let others = [
            "",
            "marker",
            "markers_api",
            "rocm_rocm_marker_api",
            "rocmXmarker_api",
            "HIP_API",
        ];
        for category in markers.iter().chain(&others) {
            let in_sql: bool = with_sqlite(|sqlite| {
                sqlite.query_one(views[0].select(), [category], |row| row.get(0))
            })
            .unwrap();
            assert_eq!(in_sql, markers.contains(category), "{category}");
            assert_eq!(is_marker_category(category), in_sql, "{category}");
        }
    }
}
