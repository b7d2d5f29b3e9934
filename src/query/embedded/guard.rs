//! Watches a user's statement while SQLite compiles it, through SQLite's authorizer.
//!
//! It notes what the statement reads, which is all that must be copied for it. It also refuses what
//! would touch a file, or would seem to change the inputs while changing only their copy.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Database {
    /// The run's tables and views.
    Main,
    /// The user's, and the copies of views.
    Temp,
}

impl Database {
    fn of(name: &str) -> Self {
        if name == "temp" {
            Self::Temp
        } else {
            Self::Main
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Temp => "temp",
        }
    }
}

/// The columns that are read of each table, in lower case.
pub type Reads = BTreeMap<(Database, String), BTreeSet<String>>;

struct Read {
    database: Option<Database>,
    table: String,
    column: String,
}

#[derive(Clone, Default)]
pub struct Guard(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_watching: bool,
    reads: Vec<Read>,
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

    /// `database_of` is asked where SQLite names no database.
    pub fn take_reads(&self, database_of: impl Fn(&str) -> Database) -> Reads {
        let mut tables = Reads::new();
        for Read {
            database,
            table,
            column,
        } in std::mem::take(&mut lock(&self.0).reads)
        {
            let database = database.unwrap_or_else(|| database_of(&table));
            tables.entry((database, table)).or_default().insert(column);
        }
        tables
    }
}

impl State {
    fn decide(&mut self, request: &AuthContext<'_>) -> Authorization {
        if !self.is_watching {
            return Authorization::Allow;
        }
        if let Some(refusal) = refusal_of(request) {
            self.refusal = Some(refusal);
            return Authorization::Deny;
        }
        if let AuthAction::Read {
            table_name,
            column_name,
        } = request.action
        {
            self.reads.push(Read {
                database: request.database_name.map(Database::of),
                table: table_name.to_ascii_lowercase(),
                column: column_name.to_ascii_lowercase(),
            });
        }
        Authorization::Allow
    }
}

fn refusal_of(request: &AuthContext<'_>) -> Option<String> {
    let in_main = request.database_name == Some("main");
    let describes = |pragma: &str| DESCRIBING_PRAGMAS.contains(&&*pragma.to_ascii_lowercase());
    Some(match request.action {
        AuthAction::Read {
            table_name,
            column_name: "ROWID",
        } if in_main => {
            format!("{table_name} has no rowid; use guid and id")
        }
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => {
            "ATTACH is not available; give more inputs instead".to_owned()
        }
        AuthAction::Pragma { pragma_name, .. } if !describes(pragma_name) => {
            format!("PRAGMA {pragma_name} is not available; only those that describe tables are")
        }
        AuthAction::Insert { table_name }
        | AuthAction::Update { table_name, .. }
        | AuthAction::Delete { table_name }
            if in_main && !table_name.starts_with("sqlite_") =>
        {
            format!(
                "inputs are read-only, so {table_name} cannot be changed; \
                 use CREATE TEMP TABLE … AS SELECT"
            )
        }
        AuthAction::CreateIndex { .. }
        | AuthAction::CreateTable { .. }
        | AuthAction::CreateTrigger { .. }
        | AuthAction::CreateView { .. }
        | AuthAction::CreateVtable { .. }
        | AuthAction::DropTable { .. }
        | AuthAction::DropView { .. }
        | AuthAction::AlterTable {
            database_name: "main",
            ..
        } => "inputs are read-only; \
             only temporary views, tables and indexes can be created or dropped"
            .to_owned(),
        _ => return None,
    })
}
