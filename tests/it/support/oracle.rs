//! Holds rankfold's answers against those of SQLite itself, in the engine that must give them.

use rusqlite::Connection;

use super::{RANK_1, RUN, Sandbox, Table, json, open, same_rows, try_select};

/// How a forced DataFusion refuses a statement. The reason follows.
const REFUSAL: &str = "only SQLite can run this statement, because of ";

/// A statement's rows, or its error.
pub type Answer = Result<Table, String>;

/// An input, and a database in which SQLite itself finds the same rows.
#[derive(Clone, Copy)]
pub struct Subject {
    pub input: &'static str,
    pub oracle: &'static str,
}

/// The two subjects of `Sandbox::with_sql_run`. A single input is planned apart from a run.
pub const WHOLE_RUN: Subject = Subject {
    input: RUN,
    oracle: "oracles/run.db",
};
pub const SINGLE_INPUT: Subject = Subject {
    input: RANK_1,
    oracle: "oracles/single.db",
};

/// Keys that lead nowhere, null cells, and an id too large for a real to hold exactly.
const GAPS: &str = "
    DELETE FROM rocpd_info_kernel_symbol@ WHERE id = 3;
    UPDATE rocpd_kernel_dispatch@ SET event_id = NULL, group_segment_size = NULL WHERE id % 5 = 0;
    UPDATE rocpd_kernel_dispatch@ SET kernel_id = kernel_id + (1 << 60) WHERE kernel_id = 6;
    UPDATE rocpd_info_kernel_symbol@ SET id = id + (1 << 60) WHERE id = 6";

impl Sandbox {
    /// Five simulated ranks of two steps on two hosts, with `GAPS` in rank 1.
    pub fn with_sql_run() -> Self {
        let sandbox = Self::with_run(5, 2);
        sandbox.edit(RANK_1, GAPS);
        sandbox.ok(&format!("merge {RUN} -d oracles -o run --layout flat"));
        sandbox.ok(&format!("merge {RANK_1} -d oracles -o single"));
        sandbox
    }

    /// Runs statements in one shell, and gives each its own answer.
    pub fn answers(&self, inputs: &str, statements: &[impl AsRef<str>]) -> Vec<Answer> {
        let (tables, stderr) = self.query_all(inputs, statements);
        let mut errors = stderr
            .lines()
            .filter_map(|line| line.strip_prefix("error: "));
        let mut answers = Vec::new();
        for (sql, table) in statements.iter().zip(tables) {
            answers.push(match table {
                Some(table) => Ok(table),
                // It prints nothing, and its failure would show as an error too many.
                None if sql.as_ref().starts_with("CREATE") => Ok(Table::default()),
                None => Err(errors.next().expect(&stderr).to_owned()),
            });
        }
        assert_eq!(errors.next(), None, "an error too many: {stderr}");
        answers
    }

    /// What SQLite itself says to each statement.
    pub fn oracle_answers(&self, database: &str, statements: &[impl AsRef<str>]) -> Vec<Answer> {
        let sqlite = open(self.path(database));
        statements
            .iter()
            .map(|sql| ask(&sqlite, sql.as_ref()))
            .collect()
    }
}

fn ask(sqlite: &Connection, sql: &str) -> Answer {
    try_select(sqlite, sql).map_err(|error| error.to_string())
}

/// Why a forced DataFusion left a statement to SQLite, if it did.
pub fn refusal(answer: &Answer) -> Option<&str> {
    answer.as_ref().err()?.strip_prefix(REFUSAL)
}

/// How an answer differs from SQLite's, if it does. Where SQLite fails, so must rankfold.
pub fn difference(ours: &Answer, sqlites: &Answer, is_ordered: bool) -> Option<String> {
    match (ours, sqlites) {
        (Ok(ours), Ok(sqlites)) => table_difference(ours, sqlites, is_ordered),
        (Ok(_), Err(error)) => Some(format!("it is answered, but SQLite says: {error}")),
        (Err(error), Ok(_)) => Some(format!("it is not answered: {error}")),
        (Err(_), Err(_)) => None,
    }
}

fn table_difference(ours: &Table, sqlites: &Table, is_ordered: bool) -> Option<String> {
    if !same_rows(&ours.rows, &sqlites.rows, is_ordered) {
        let show = |table: &Table| {
            format!(
                "{} rows {:.600}",
                table.rows.len(),
                json!(table.rows).to_string()
            )
        };
        return Some(format!(
            "rankfold: {}\nSQLite:   {}",
            show(ours),
            show(sqlites)
        ));
    }
    // In JSON, a repeated name gains a number.
    let mut names = ours.names.iter().zip(&sqlites.names);
    let are_alike = names.all(|(ours, sqlites)| ours.starts_with(sqlites));
    (!are_alike).then(|| format!("the columns are {:?}, not {:?}", ours.names, sqlites.names))
}

/// Fails with all faults at once, since one cause often shows in several statements.
#[track_caller]
pub fn assert_no_faults(faults: &[String]) {
    assert!(
        faults.is_empty(),
        "{} faults:\n\n{}",
        faults.len(),
        faults.join("\n\n")
    );
}
