//! One cell of any storage class: `Cell` borrows it, and `Value` owns it.
//!
//! Casts are left to SQLite itself, so that they cannot differ from its own.

use std::fmt;

use rusqlite::Connection;
use rusqlite::types::{Assign, ToSql, ValueRef};

use super::Kind;

/// Text is bytes here, because a database may hold invalid UTF-8 and a merge must keep it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }

    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Null => None,
            Self::Integer(_) => Some(Kind::Integer),
            Self::Real(_) => Some(Kind::Real),
            Self::Text(_) => Some(Kind::Text),
            Self::Blob(_) => Some(Kind::Blob),
        }
    }

    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self {
            Some(value)
        } else {
            None
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Self::Integer(value) => Some(value as f64),
            Self::Real(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Self::Text(bytes) = self {
            std::str::from_utf8(bytes).ok()
        } else {
            None
        }
    }

    pub fn to_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Integer(value) => Value::Integer(value),
            Self::Real(value) => Value::Real(value),
            Self::Text(bytes) => Value::Text(bytes.to_vec()),
            Self::Blob(bytes) => Value::Blob(bytes.to_vec()),
        }
    }

    /// SQLite's own `CAST`, with invalid UTF-8 replaced afterwards.
    pub fn cast(self, kind: Kind) -> Value {
        let sql = format!("SELECT CAST(?1 AS {})", kind.sql());
        let cast = with_sqlite(|sqlite| {
            sqlite
                .prepare_cached(&sql)?
                .query_row([self], |row| Ok(Cell::from(row.get_ref(0)?).to_value()))
        });
        match cast.unwrap_or_default() {
            Value::Text(bytes) => Value::from(&*String::from_utf8_lossy(&bytes)),
            other => other,
        }
    }
}

/// As text: null is empty, a real keeps its point, and a blob is in hex.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Integer(value) => f.write_str(itoa::Buffer::new().format(*value)),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Text(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Self::Blob(bytes) => f.write_str(&hex::encode(bytes)),
        }
    }
}

impl Value {
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(value) => Cell::Integer(*value),
            Self::Real(value) => Cell::Real(*value),
            Self::Text(bytes) => Cell::Text(bytes),
            Self::Blob(bytes) => Cell::Blob(bytes),
        }
    }

    pub fn integer(&self) -> Option<i64> {
        self.cell().integer()
    }

    pub fn number(&self) -> Option<f64> {
        self.cell().number()
    }

    pub fn as_str(&self) -> Option<&str> {
        self.cell().as_str()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cell().fmt(f)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        if value.is_nan() {
            Self::Null
        } else {
            Self::Real(value)
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a> From<ValueRef<'a>> for Cell<'a> {
    fn from(value: ValueRef<'a>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(value) => Self::Integer(value),
            ValueRef::Real(value) => Self::Real(value),
            ValueRef::Text(bytes) => Self::Text(bytes),
            ValueRef::Blob(bytes) => Self::Blob(bytes),
        }
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let value = match *self {
            Cell::Null => ValueRef::Null,
            Cell::Integer(value) => ValueRef::Integer(value),
            Cell::Real(value) => ValueRef::Real(value),
            Cell::Text(bytes) => ValueRef::Text(bytes),
            Cell::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(to)
    }
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.cell().to_sql(to)
    }
}

/// Lends this thread's empty in-memory database, for asking SQLite what an expression gives.
pub fn with_sqlite<R>(ask: impl FnOnce(&Connection) -> rusqlite::Result<R>) -> rusqlite::Result<R> {
    thread_local! {
        static SQLITE: std::cell::OnceCell<Connection> = const { std::cell::OnceCell::new() };
    }
    SQLITE.with(|slot| match slot.get() {
        Some(sqlite) => ask(sqlite),
        None => {
            let opened = Connection::open_in_memory()?;
            ask(slot.get_or_init(|| opened))
        }
    })
}
