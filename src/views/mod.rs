//! The public views in `sql/views`, fitted to the tables and columns that a run has.

use crate::run::schema::{Schema, TableSchema};
use crate::sqlite::tokens::split_statements;

const FILES: [&str; 5] = [
    include_str!("../../sql/views/context.sql"),
    include_str!("../../sql/views/host.sql"),
    include_str!("../../sql/views/gpu.sql"),
    include_str!("../../sql/views/counters.sql"),
    include_str!("../../sql/views/totals.sql"),
];

#[derive(Clone, Debug)]
pub struct View {
    pub name: String,
    /// The whole `CREATE VIEW` statement.
    pub sql: String,
}

impl View {
    pub fn select(&self) -> &str {
        self.sql.split_once(" AS").map_or("", |(_, select)| select)
    }
}

pub fn public(schema: &Schema) -> Vec<View> {
    FILES.iter().flat_map(|file| parse(file, schema)).collect()
}

pub fn parse(file: &str, schema: &Schema) -> Vec<View> {
    let view = |statement: &str| {
        let mut lines = Vec::new();
        for line in statement.lines() {
            match line.split_once(" -- if ") {
                None => lines.push(line),
                Some((code, needed)) if schema.has(needed) => lines.push(code),
                Some(_) if lines.is_empty() => return None,
                Some(_) => {}
            }
        }
        Some(View {
            name: statement.split_whitespace().nth(2)?.to_owned(),
            sql: lines.join("\n"),
        })
    };
    split_statements(file)
        .0
        .into_iter()
        .filter_map(view)
        .collect()
}

/// The tables that go by their base name. One that is called like a view keeps only its suffixed name.
pub fn base_tables<'s>(schema: &'s Schema, views: &[View]) -> Vec<&'s TableSchema> {
    schema
        .tables
        .iter()
        .filter(|table| {
            views
                .iter()
                .all(|view| !view.name.eq_ignore_ascii_case(&table.base))
        })
        .collect()
}
