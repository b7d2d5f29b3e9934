//! What a table's `CREATE` statements mean.
//!
//! The statements are kept as templates, without the process's suffix and guid, so that thousands
//! of processes share a few dozen definitions. SQLite parses each distinct one once, in an empty
//! in-memory database that allows nothing but creating that table and its indexes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use serde::{Deserialize, Serialize};

use super::index::{Collation, KeyColumn};
use super::tokens::{self, Class, Token, quote_name, tokenize};
use crate::cells::{Cell, ColumnRequest, Kind, Value};
use crate::runtime::{lock, parallel};

/// `$` is a letter to SQLite, so a template is valid SQL as it stands.
const SUFFIX: &str = "$suffix$";
const GUID: &str = "$guid$";
const PARSING_THREADS: usize = 2;

static KNOWN: LazyLock<Mutex<HashMap<Template, Arc<Definition>>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template {
    pub table: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Template", try_from = "Template")]
pub struct Definition {
    pub template: Template,
    /// The table's name without its suffix.
    pub base: String,
    pub columns: Vec<Column>,
    /// The `INTEGER PRIMARY KEY`, which is stored as the rowid and not in the record.
    pub rowid_column: Option<usize>,
    pub foreign_keys: Vec<ForeignKey>,
    pub indexes: Vec<Index>,
    pub autoincrement: bool,
    /// False for `WITHOUT ROWID` and generated columns, whose records the page reader cannot map.
    pub is_plain: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub declared: String,
    pub kind: Kind,
    pub has_real_affinity: bool,
    pub default: Value,
}

/// A single-column key into the `id` of the table with this base name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignKey {
    pub column: String,
    pub table: String,
}

#[derive(Clone, Debug)]
pub struct Index {
    /// A template.
    pub name: String,
    /// A template; `None` for the index behind a `UNIQUE` or `PRIMARY KEY` constraint.
    pub sql: Option<String>,
    /// `None` for an index on expressions or on part of the table.
    pub key: Option<Vec<KeyColumn>>,
}

/// Fills in a template.
pub fn render(template: &str, suffix: &str, guid: &str) -> String {
    template
        .replace(SUFFIX, suffix)
        .replace(GUID, &guid.replace(['\'', '"'], ""))
}

/// Makes a template of one statement. `base_of` gives the base name of each of the process's
/// tables.
pub fn to_template(sql: &str, suffix: &str, base_of: &dyn Fn(&str) -> Option<String>) -> String {
    let respell = |token: &Token<'_>, value: &str| match token.text.split_at_checked(1) {
        Some((mark @ ("`" | "'" | "\""), _)) => {
            format!("{mark}{}{mark}", value.replace(mark, &mark.repeat(2)))
        }
        _ => quote_name(value),
    };
    tokens::rewrite(sql, |tokens, at| {
        let token = &tokens[at];
        let before = &tokens[at.checked_sub(1)?];
        let qualifies =
            token.class != Class::Number && tokens.get(at + 1).is_some_and(|next| next.is("."));
        if before.is_any(&["TABLE", "REFERENCES", "ON"]) || qualifies {
            return base_of(&token.value()).map(|base| respell(token, &(base + SUFFIX)));
        }
        if before.is("INDEX") && !suffix.is_empty() && token.value().contains(suffix) {
            return Some(respell(token, &token.value().replace(suffix, SUFFIX)));
        }
        let spells_suffix = || {
            token.class != Class::Word && suffix.get(1..) == Some(&token.value().replace('-', "_"))
        };
        (before.is("DEFAULT") && suffix.len() > 16 && spells_suffix()).then(|| respell(token, GUID))
    })
}

impl Definition {
    pub fn shared(template: Template) -> Result<Arc<Self>, String> {
        let mut known = lock(&KNOWN);
        if let Some(definition) = known.get(&template) {
            return Ok(Arc::clone(definition));
        }
        let definition = Arc::new(Self::try_from(template.clone())?);
        known.insert(template, Arc::clone(&definition));
        Ok(definition)
    }

    /// Parses side by side those that are new, which would otherwise be a fifth of opening a run.
    /// [`Self::shared`] reports any fault.
    pub fn prepare<'t>(templates: impl Iterator<Item = &'t Template>) {
        let mut known = lock(&KNOWN);
        let new: HashSet<&Template> = templates.filter(|each| !known.contains_key(each)).collect();
        let parse = |template: &&Template| Ok(Self::parse((*template).clone()).ok());
        let parsed = parallel::map(PARSING_THREADS, &Vec::from_iter(new), parse);
        for definition in parsed.into_iter().flatten().flatten() {
            known.insert(definition.template.clone(), Arc::new(definition));
        }
    }

    /// A table with these columns, given as `(name, declared type)`, and no constraints.
    pub fn plain<'a>(
        base: &str,
        columns: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Arc<Self>, String> {
        let table = create_table(&format!("{base}{SUFFIX}"), columns);
        Self::shared(Template {
            table,
            indexes: Vec::new(),
        })
    }

    /// For every column, in order, as it is declared.
    pub fn requests(&self) -> Vec<ColumnRequest> {
        let request = |column: &Column| ColumnRequest::new(&column.name, column.kind);
        self.columns.iter().map(request).collect()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Whether `id` is the rowid, and so unique and ascending.
    pub fn is_keyed_by_id(&self) -> bool {
        self.rowid_column.is_some() && self.rowid_column == self.position("id")
    }

    fn parse(template: Template) -> rusqlite::Result<Self> {
        let mut sqlite = Connection::open_in_memory()?;
        sqlite.authorizer(Some(only_create))?;
        for statement in std::iter::once(&template.table).chain(&template.indexes) {
            sqlite.execute(statement, [])?;
        }
        sqlite.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        let mut own = None;
        sqlite.pragma_query(Some("main"), "table_list", |table| {
            let name: String = table.get("name")?;
            if !name.starts_with("sqlite_") {
                own = Some((name, table.get::<_, bool>("wr")?));
            }
            Ok(())
        })?;
        let (name, without_rowid) = own.ok_or(rusqlite::Error::QueryReturnedNoRows)?;

        // Its position, name, type, `NOT NULL`, default, part in the key, and whether it is hidden.
        type Described = (i64, String, String, bool, Option<String>, u32, u32);
        let described: Vec<Described> = pragma_rows(&sqlite, "table_xinfo", &name)?;
        let listed: Vec<(i64, String, bool, String)> = pragma_rows(&sqlite, "index_list", &name)?;
        let key_has_index = listed.iter().any(|(.., origin)| origin == "pk");
        let keys = keys_into_ids(&sqlite, &name)?;
        let base_of = |name: &str| name.strip_suffix(SUFFIX).unwrap_or(name).to_owned();
        Ok(Self {
            base: base_of(&name),
            rowid_column: described
                .iter()
                .position(|&(.., key_part, _)| key_part > 0 && !key_has_index),
            is_plain: !without_rowid && described.iter().all(|&(.., hidden)| hidden == 0),
            foreign_keys: keys
                .into_iter()
                .map(|(column, table)| ForeignKey {
                    column,
                    table: base_of(&table),
                })
                .collect(),
            indexes: if listed.is_empty() {
                Vec::new()
            } else {
                indexes(&sqlite, &name)?
            },
            autoincrement: tokenize(&template.table)
                .iter()
                .any(|token| token.is("AUTOINCREMENT")),
            columns: described
                .into_iter()
                .map(|(_, name, declared, _, default, ..)| column(&sqlite, name, declared, default))
                .collect(),
            template,
        })
    }
}

pub fn create_table<'a>(
    name: &str,
    columns: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    format!("CREATE TABLE {}", name_and_columns(name, columns))
}

/// `"name" ("column" TYPE, …)`. Declared types are quoted too: they come from an input.
pub fn name_and_columns<'a>(
    name: &str,
    columns: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let column = |(name, declared): (&str, &str)| match declared {
        "" => quote_name(name),
        "INTEGER PRIMARY KEY" | "INTEGER" | "BIGINT" | "REAL" | "TEXT" | "BLOB" | "JSONB" => {
            format!("{} {declared}", quote_name(name))
        }
        _ => format!("{} {}", quote_name(name), quote_name(declared)),
    };
    let columns: Vec<String> = columns.into_iter().map(column).collect();
    format!("{} ({})", quote_name(name), columns.join(", "))
}

fn only_create(request: AuthContext<'_>) -> Authorization {
    match request.action {
        AuthAction::CreateTable { .. }
        | AuthAction::CreateIndex { .. }
        | AuthAction::Reindex { .. }
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Insert {
            table_name: "sqlite_master",
        }
        | AuthAction::Update {
            table_name: "sqlite_master",
            ..
        } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn rows<T>(sqlite: &Connection, sql: &str, argument: &str) -> rusqlite::Result<Vec<T>>
where
    T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
{
    sqlite
        .prepare_cached(sql)?
        .query_map([argument], |row| row.try_into())?
        .collect()
}

/// A pragma as a statement, since as a table it takes several times as long to prepare.
fn pragma_rows<T>(sqlite: &Connection, pragma: &str, table: &str) -> rusqlite::Result<Vec<T>>
where
    T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
{
    let mut statement = sqlite.prepare(&format!("PRAGMA {pragma}({})", quote_name(table)))?;
    statement.query_map([], |row| row.try_into())?.collect()
}

/// The column and the parent table of each foreign key that is one column for an `id`.
fn keys_into_ids(sqlite: &Connection, table: &str) -> rusqlite::Result<Vec<(String, String)>> {
    type Part = (i64, i64, String, String, Option<String>);
    let parts: Vec<Part> = pragma_rows(sqlite, "foreign_key_list", table)?;
    let single = |key: &[Part]| match key {
        [(_, _, parent, from, to)]
            if to.as_ref().is_none_or(|to| to.eq_ignore_ascii_case("id")) =>
        {
            Some((from.clone(), parent.clone()))
        }
        _ => None,
    };
    // SQLite lists the last one first.
    let keys = parts.chunk_by(|a, b| a.0 == b.0).rev();
    Ok(keys.filter_map(single).collect())
}

fn column(sqlite: &Connection, name: String, declared: String, default: Option<String>) -> Column {
    let upper = declared.to_ascii_uppercase();
    let kind = Kind::of_declared(&declared);
    let has_real_affinity = kind == Kind::Real
        && ["REAL", "FLOA", "DOUB"]
            .iter()
            .any(|word| upper.contains(word));
    // Only a constant can be the default of an added column, so a failure here loses nothing.
    let default = default.and_then(|default| evaluate_default(sqlite, &declared, &default).ok());
    Column {
        name,
        declared,
        kind,
        has_real_affinity,
        default: default.unwrap_or_default(),
    }
}

fn evaluate_default(sqlite: &Connection, declared: &str, default: &str) -> rusqlite::Result<Value> {
    if let [token] = tokenize(default)[..]
        && matches!(token.class, Class::Quoted | Class::String)
        && !token.value().contains(|c: char| c.is_ascii_digit())
    {
        return Ok(Value::from(&*token.value()));
    }
    // Anything that may be a number depends on the column's affinity.
    let declared = if declared.is_empty() {
        String::new()
    } else {
        quote_name(declared)
    };
    let default = if tokenize(default).len() == 1 {
        default.to_owned()
    } else {
        format!("({default})")
    };
    sqlite.execute("DROP TABLE IF EXISTS \"default of a column\"", [])?;
    sqlite.execute(
        "CREATE TABLE \"default of a column\" AS SELECT 0 AS older",
        [],
    )?;
    sqlite.execute(
        &format!("ALTER TABLE \"default of a column\" ADD added {declared} DEFAULT {default}"),
        [],
    )?;
    sqlite.query_one("SELECT added FROM \"default of a column\"", [], |row| {
        Ok(Cell::from(row.get_ref(0)?).to_value())
    })
}

fn indexes(sqlite: &Connection, table: &str) -> rusqlite::Result<Vec<Index>> {
    let sql = "SELECT list.name, s.sql, list.partial FROM pragma_index_list(?1) list \
               JOIN sqlite_schema s ON s.name = list.name ORDER BY s.rowid";
    let index = |(name, sql, partial): (String, Option<String>, bool)| {
        let parts =
            "SELECT cid, \"desc\", coll FROM pragma_index_xinfo(?1) WHERE key ORDER BY seqno";
        let key_column = |(column, descending, collation): (i64, bool, String)| {
            Some(KeyColumn {
                column: usize::try_from(column).ok()?,
                descending,
                collation: Collation::named(&collation)?,
            })
        };
        let key: Option<Vec<KeyColumn>> = rows(sqlite, parts, &name)?
            .into_iter()
            .map(key_column)
            .collect();
        Ok(Index {
            name,
            sql,
            key: key.filter(|_| !partial),
        })
    };
    rows(sqlite, sql, table)?.into_iter().map(index).collect()
}

impl TryFrom<Template> for Definition {
    type Error = String;

    fn try_from(template: Template) -> Result<Self, String> {
        let name = tokenize(&template.table)
            .get(2)
            .map(|name| name.value().replace(SUFFIX, ""))
            .unwrap_or_default();
        Self::parse(template).map_err(|error| {
            let cause = match error {
                rusqlite::Error::SqlInputError { msg, .. } => msg,
                other => other.to_string(),
            };
            format!("the definition of table {name} is not valid: {cause}")
        })
    }
}

impl From<Definition> for Template {
    fn from(definition: Definition) -> Self {
        definition.template
    }
}
