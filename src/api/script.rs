//! Statements as people keep them in files, with any system's line ends.
//!
//! SQLite ends a `--` comment only at a line feed. In a file whose lines end in a carriage return,
//! the first comment would hide all that follows it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::error::{Error, Result};
use crate::query::only_reads;
use crate::sqlite::tokens::{split_statements, tokenize};
use crate::store::Location;

/// Quotes and block comments are matched only to step over them: a `--` in one is no comment.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static QUOTE_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|(?s:/\*.*?\*/)|(--[^\r\n]*)(?:\r\n?)?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Each word that can begin a statement which changes a session.
const CHANGING_VERBS: [&str; 20] = [
    "ALTER",
    "ANALYZE",
    "ATTACH",
    "BEGIN",
    "COMMIT",
    "CREATE",
    "DELETE",
    "DETACH",
    "DROP",
    "END",
    "INSERT",
    "PRAGMA",
    "REINDEX",
    "RELEASE",
    "REPLACE",
    "ROLLBACK",
    "SAVEPOINT",
    "UPDATE",
    "VACUUM",
    "WITH",
];

/// Any number of SQL statements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Script {
    pub(super) text: String,
    pub(super) file: Option<PathBuf>,
}

impl Script {
    /// Statements that come from no file.
    pub fn new(text: &str) -> Self {
        let end_comment = |found: &Captures<'_>| match found.get(1) {
            Some(comment) if comment.len() < found[0].len() => format!("{}\n", comment.as_str()),
            _ => found[0].to_owned(),
        };
        let text = text.trim_start_matches('\u{feff}');
        Self {
            text: QUOTE_OR_COMMENT.replace_all(text, end_comment).into_owned(),
            file: None,
        }
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark. Errors in the statements will name the file.
    pub fn read(file: impl AsRef<Path>) -> Result<Self> {
        let text = Location::parse(&file)?.read_text()?;
        // SQLite would take the first one for the end of its statement.
        if text.contains('\0') {
            return Err(Error::input(
                file,
                "holds a NUL character; save it as UTF-8",
            ));
        }
        Ok(Self {
            file: Some(file.as_ref().to_owned()),
            ..Self::new(&text)
        })
    }

    /// Each statement, without its semicolon. Comments alone make none.
    pub fn statements(&self) -> Vec<&str> {
        split_statements(&self.text).0
    }

    /// The statements as one text, for [`Session::query`](crate::Session::query).
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it leaves a session as it was. A misspelt statement does, since it cannot run.
    pub fn only_reads(&self) -> bool {
        let may_change = |sql: &str| {
            let first = tokenize(sql).into_iter().next();
            first.is_some_and(|word| word.is_any(&CHANGING_VERBS)) && !only_reads(sql)
        };
        !self.statements().into_iter().any(may_change)
    }

    /// Whether the last statement has its semicolon, so that a shell need not wait for more.
    pub fn is_complete(&self) -> bool {
        split_statements(&self.text).1
    }
}
