//! The page reader and the page writer against SQLite itself, on seeded random databases.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use rusqlite::Connection;

use super::build::{LeafWriter, table_root};
use super::decode::Decoder;
use super::definition::{Definition, Template};
use super::file::Database;
use super::index::{IndexWriter, KeyColumn};
use super::record::Encoder;
use super::schema::{self, Entry};
use super::tree::{ALL_ROWS, Leaves};
use super::writer::PageWriter;
use crate::cells::{Cell, ColumnRequest, IdSet, Value};
use crate::error::{ErrorKind, Result};

type Rows = Vec<(i64, Vec<Value>)>;

type Opened = (Arc<Database>, Entry, Arc<Definition>);

fn rounds(usual: u64) -> u64 {
    std::env::var("RANKFOLD_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// Mostly of the column's own class, unless the table `is_wild`.
fn value(random: &mut Rng, declared: &str, is_wild: bool) -> Value {
    let length = if is_wild && random.u8(..40) == 0 {
        random.usize(..70_000)
    } else {
        random.usize(..70)
    };
    match if is_wild && random.bool() {
        random
            .choice(["INTEGER", "REAL", "TEXT", "BLOB", "NULL", "BYTES"])
            .unwrap()
    } else {
        declared
    } {
        "INTEGER" => Value::Integer(random.i64(..) >> random.u32(..64)),
        "REAL" => Value::Real(f64::from(random.i32(-40..40)) / 4.0),
        "TEXT" => Value::from(if random.bool() {
            "{}".to_owned()
        } else {
            "é".repeat(length / 9) + &"x".repeat(length)
        }),
        "BYTES" => Value::Text((0..length % 5).map(|_| random.u8(..)).collect()),
        "BLOB" => Value::Blob(vec![random.u8(..); length]),
        _ => Value::Null,
    }
}

/// The table `t`, with gaps, free pages and a column that its older rows lack.
fn random_database(path: &Path, seed: u64) -> Connection {
    let mut random = Rng::with_seed(seed);
    let sqlite = Connection::open(path).unwrap();
    let types: Vec<&str> = (0..random.usize(1..if seed.is_multiple_of(5) { 45 } else { 9 }))
        .map(|_| {
            random
                .choice(["INTEGER", "INTEGER", "REAL", "TEXT", "BLOB", ""])
                .unwrap()
        })
        .collect();
    let columns: Vec<String> = types
        .iter()
        .enumerate()
        .map(|(at, declared)| format!("c{at} {declared}"))
        .collect();
    let page_size = 512 << (seed % 8);
    let vacuum = random.u8(..3);
    let is_wild = random.bool();
    sqlite
        .execute_batch(&format!(
            "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {vacuum}; \
             PRAGMA synchronous = OFF; BEGIN; CREATE TABLE t (id INTEGER PRIMARY KEY, {})",
            columns.join(", ")
        ))
        .unwrap();
    let insert = format!(
        "INSERT OR IGNORE INTO t VALUES (?{})",
        ", ?".repeat(types.len())
    );
    for row in 0..random.i64(0..1500) {
        let id = if is_wild {
            random.i64(..) >> random.u32(..64)
        } else {
            row
        };
        let cells: Vec<Value> = [Value::Integer(id)]
            .into_iter()
            .chain(
                types
                    .iter()
                    .map(|declared| value(&mut random, declared, is_wild)),
            )
            .collect();
        sqlite
            .prepare_cached(&insert)
            .unwrap()
            .execute(rusqlite::params_from_iter(cells))
            .unwrap();
    }
    if random.bool() {
        sqlite
            .execute_batch(
                "DELETE FROM t WHERE id % 7 = 3; \
                 ALTER TABLE t ADD COLUMN late INTEGER DEFAULT -5; \
                 UPDATE t SET late = id WHERE id > 700",
            )
            .unwrap();
    }
    sqlite.execute_batch("COMMIT").unwrap();
    sqlite
}

fn by_sqlite(sqlite: &Connection, columns: &str) -> Rows {
    let mut statement = sqlite
        .prepare(&format!("SELECT id, {columns} FROM t ORDER BY id"))
        .unwrap();
    let width = statement.column_count();
    let rows = statement.query_map([], |row| {
        Ok((
            row.get(0)?,
            (1..width)
                .map(|at| Cell::from(row.get_ref_unwrap(at)).to_value())
                .collect(),
        ))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

fn open_table(path: &Path) -> Result<Option<Opened>> {
    let database = Arc::new(Database::open(path, path)?);
    let entry = schema::read(&database)?
        .into_iter()
        .find(|entry| entry.is_stored_table());
    Ok(entry
        .and_then(|entry| {
            Some((
                database,
                Definition::try_from(Template {
                    table: entry.sql.clone()?,
                    indexes: Vec::new(),
                })
                .ok()?,
                entry,
            ))
        })
        .map(|(database, definition, entry)| (database, entry, Arc::new(definition))))
}

fn by_decoder(
    database: &Arc<Database>,
    root: u32,
    definition: &Arc<Definition>,
    wanted: &[ColumnRequest],
) -> Result<Rows> {
    let mut rows = Rows::new();
    for (range, _) in Leaves::open(database, root, ALL_ROWS)?.split(100)? {
        for chunk in Decoder::new(
            Leaves::open(database, root, range)?,
            Arc::clone(definition),
            wanted.to_vec(),
        ) {
            chunk?.each_row(|rowid, cells| {
                rows.push((rowid, cells.iter().map(|cell| cell.to_value()).collect()));
                Ok(())
            })?;
        }
    }
    Ok(rows)
}

#[test]
fn the_decoder_agrees_with_sqlite() {
    for seed in 0..rounds(40) {
        let folder = tempfile::tempdir().unwrap();
        let mut random = Rng::with_seed(seed);
        let sqlite = random_database(&folder.path().join("a.db"), seed);
        let (database, entry, definition) =
            open_table(&folder.path().join("a.db")).unwrap().unwrap();
        let mut wanted = definition.requests();
        for _ in 0..2 {
            let names: Vec<&str> = wanted.iter().map(|column| column.name.as_str()).collect();
            assert!(
                by_decoder(&database, entry.root, &definition, &wanted).unwrap()
                    == by_sqlite(&sqlite, &names.join(", ")),
                "seed {seed}"
            );
            random.shuffle(&mut wanted);
            wanted.truncate(random.usize(1..=wanted.len()));
        }
    }
}

/// Copies or encodes the table without every third row, with an index. Returns the rows that it
/// should hold.
fn rewrite(source: &Path, writer: PageWriter, sqlite: &Connection, copies: bool) -> Rows {
    let (database, entry, _) = open_table(source).unwrap().unwrap();
    let mut rows = by_sqlite(sqlite, "*");
    let mut dropped = IdSet::default();
    rows.retain(|(id, _)| !(id % 3 == 0 && *id > 400 && dropped.insert(*id)));
    let mut leaves = LeafWriter::new(&writer);
    let mut index = IndexWriter::new(&writer, vec![KeyColumn::ascending(1)], false);
    let mut encoder = Encoder::default();
    if copies {
        leaves
            .copy(
                Leaves::open(&database, entry.root, ALL_ROWS).unwrap(),
                Some(&dropped),
            )
            .unwrap();
    }
    for (id, values) in &rows {
        let cells: Vec<Cell<'_>> = [Cell::Null]
            .into_iter()
            .chain(values[1..].iter().map(Value::cell))
            .collect();
        index.push(*id, &cells).unwrap();
        (!copies).then(|| leaves.push_record(*id, encoder.encode(cells)).unwrap());
    }
    let table = Entry::table(
        "t",
        table_root(&writer, &leaves.finish().unwrap()).unwrap(),
        entry.sql.unwrap(),
    );
    let index = Entry::index(
        "i",
        "t",
        index.finish().unwrap(),
        Some("CREATE INDEX i ON t (c0)".to_owned()),
    );
    writer.finish(&[table, index]).unwrap();
    rows
}

#[test]
fn sqlite_finds_written_files_sound_and_equal() {
    for seed in 0..rounds(32) {
        let folder = tempfile::tempdir().unwrap();
        let [source, target] = ["a.db", "b.db"].map(|name| folder.path().join(name));
        let expected = rewrite(
            &source,
            PageWriter::new(File::create(&target).unwrap(), &target),
            &random_database(&source, seed),
            seed % 3 > 0,
        );
        let written = Connection::open(&target).unwrap();
        assert_eq!(
            written
                .query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
                .unwrap(),
            "ok",
            "seed {seed}"
        );
        assert!(by_sqlite(&written, "*") == expected, "seed {seed}");
    }
}

#[test]
fn the_page_at_one_gibibyte_stays_unused() {
    let folder = tempfile::tempdir().unwrap();
    let [source, target] = ["a.db", "b.db"].map(|name| folder.path().join(name));
    let writer = PageWriter::new(File::create(&target).unwrap(), &target);
    writer.skip_to_near_lock_page();
    let expected = rewrite(&source, writer, &random_database(&source, 3), true);
    assert!(fs::metadata(&target).unwrap().len() > (1 << 30) + 8192);
    assert!(by_sqlite(&Connection::open(&target).unwrap(), "*") == expected);
    let mut page = [1; 4096];
    std::os::unix::fs::FileExt::read_exact_at(&File::open(&target).unwrap(), &mut page, 1 << 30)
        .unwrap();
    assert_eq!(page, [0; 4096]);
}

#[test]
fn damaged_pages_give_errors_that_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let [damaged, target] = ["damaged.db", "b.db"].map(|name| folder.path().join(name));
    let originals = [0, 8, 9, 16].map(|seed| {
        let path = folder.path().join(format!("{seed}.db"));
        random_database(&path, seed)
            .execute_batch("DELETE FROM t WHERE id NOT IN (SELECT id FROM t LIMIT 150); VACUUM")
            .unwrap();
        fs::read(path).unwrap()
    });
    let mut errors = 0;
    for seed in 0..rounds(600) {
        let mut random = Rng::with_seed(seed);
        let mut bytes = originals[random.usize(..4)].clone();
        for _ in 0..random.usize(1..8) {
            let at = random.usize(..bytes.len());
            bytes[if random.bool() {
                at / 512 * 512 + at % 16
            } else {
                at
            }] = if random.bool() { random.u8(..) } else { 0xff };
        }
        fs::write(&damaged, bytes).unwrap();
        let read = open_table(&damaged).and_then(|table| {
            let Some((database, entry, definition)) = table else {
                return Ok(());
            };
            let decoded = by_decoder(&database, entry.root, &definition, &definition.requests());
            let writer = PageWriter::new(File::create(&target).unwrap(), &target);
            LeafWriter::new(&writer)
                .copy(Leaves::open(&database, entry.root, ALL_ROWS)?, None)
                .and(decoded.map(drop))
        });
        if let Err(error) = read {
            assert_eq!(
                (error.kind(), error.path()),
                (ErrorKind::Input, Some(damaged.as_path())),
                "seed {seed}"
            );
            errors += 1;
        }
    }
    assert!(errors > 0);
}

#[test]
fn garbled_definitions_are_read_as_sqlite_reads_them_or_refused() {
    let words: Vec<&str> = "CREATE TABLE \"t\" ( id INTEGER PRIMARY KEY , \
        `a b` TEXT NOT NULL DEFAULT 'x,)' UNIQUE , [c] REAL REFERENCES u ( id ) , \
        d CHECK ( d > 0 ) /* é */ ) WITHOUT ROWID ; AS SELECT -- ' \""
        .split(' ')
        .collect();
    let usual = words.iter().position(|word| *word == "WITHOUT").unwrap();
    let mut accepted = 0;
    for seed in 0..rounds(1500) {
        let mut random = Rng::with_seed(seed);
        let mut chosen = words[..usual].to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..chosen.len());
            if random.bool() {
                chosen.remove(at);
            } else {
                chosen.insert(at, words[random.usize(..words.len())]);
            }
        }
        let Ok(definition) = Definition::try_from(Template {
            table: chosen.join(" "),
            indexes: Vec::new(),
        }) else {
            continue;
        };
        let sqlite = Connection::open_in_memory().unwrap();
        sqlite.execute_batch(&chosen.join(" ")).unwrap();
        let names = "SELECT group_concat(c.name) FROM sqlite_schema t, \
                     pragma_table_info(t.name) c WHERE t.type = 'table'";
        let ours: Vec<&str> = definition
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        assert_eq!(
            sqlite
                .query_one(names, [], |row| row.get::<_, String>(0))
                .unwrap(),
            ours.join(",")
        );
        accepted += 1;
    }
    assert!(accepted > 0);
}
