//! Watches a user's statement while SQLite compiles it: notes what it reads, and refuses what it must not do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::error::Error;
use crate::runtime::lock;

const DESCRIBING_PRAGMAS: [&str; 9] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "foreign_key_list",
    "function_list",
    "database_list",
    "compile_options",
];

#[derive(Clone, Default)]
pub struct Guard(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_watching: bool,
    /// The database, if SQLite names it, the table and the column.
    reads: Vec<(Option<String>, String, String)>,
    refusal: Option<String>,
}

impl Guard {
    pub fn install(sqlite: &mut Connection) -> rusqlite::Result<Self> {
        let guard = Self::default();
        let state = Arc::clone(&guard.0);
        sqlite.authorizer(Some(move |request: AuthContext<'_>| {
            lock(&state).decide(&request)
        }))?;
        Ok(guard)
    }

    pub fn watching<R>(&self, work: impl FnOnce() -> R) -> R {
        *lock(&self.0) = State {
            is_watching: true,
            ..State::default()
        };
        let result = work();
        lock(&self.0).is_watching = false;
        result
    }

    pub fn refusal(&self) -> Option<Error> {
        lock(&self.0).refusal.take().map(Error::query)
    }

    /// In lower case. Where SQLite names no database, the table may be in either.
    pub fn take_reads(
        &self,
        is_temporary: impl Fn(&str) -> bool,
    ) -> BTreeMap<(bool, String), BTreeSet<String>> {
        let mut tables: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        let reads = std::mem::take(&mut lock(&self.0).reads);
        for (database, table, column) in reads {
            tables
                .entry((
                    database.map_or_else(|| is_temporary(&table), |database| database == "temp"),
                    table,
                ))
                .or_default()
                .insert(column);
        }
        tables
    }
}

impl State {
    fn decide(&mut self, request: &AuthContext<'_>) -> Authorization {
        let in_main = request.database_name == Some("main");
        let refusal = match request.action {
            _ if !self.is_watching => return Authorization::Allow,
            AuthAction::Read { table_name, column_name: "ROWID" } if in_main => {
                format!("{table_name} has no rowid; use guid and id")
            }
            AuthAction::Read { table_name, column_name } => {
                self.reads.push((
                    request.database_name.map(str::to_owned),
                    table_name.to_ascii_lowercase(),
                    column_name.to_ascii_lowercase(),
                ));
                return Authorization::Allow;
            }
            AuthAction::Attach { .. } | AuthAction::Detach { .. } => {
                "ATTACH is not available; give more inputs instead".to_owned()
            }
            AuthAction::Pragma { pragma_name, .. }
                if !DESCRIBING_PRAGMAS.iter().any(|known| known.eq_ignore_ascii_case(pragma_name)) =>
            {
                format!("PRAGMA {pragma_name} is not available; only those that describe tables are")
            }
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name }
                if in_main && !table_name.starts_with("sqlite_") =>
            {
                format!("inputs are read-only, so {table_name} cannot be changed; use CREATE TEMP TABLE … AS SELECT")
            }
            AuthAction::CreateIndex { .. }
            | AuthAction::CreateTable { .. }
            | AuthAction::CreateTrigger { .. }
            | AuthAction::CreateView { .. }
            | AuthAction::CreateVtable { .. }
            | AuthAction::DropTable { .. }
            | AuthAction::DropView { .. }
            | AuthAction::AlterTable { database_name: "main", .. } => {
                "inputs are read-only; only temporary views, tables and indexes can be created or dropped".to_owned()
            }
            _ => return Authorization::Allow,
        };
        self.refusal = Some(refusal);
        Authorization::Deny
    }
}
