//! An array of objects, indented by two.

use super::{Layout, append};
use crate::cells::Cell;

pub struct Json {
    keys: Vec<String>,
    has_rows: bool,
}

fn quoted(text: String) -> String {
    serde_json::Value::String(text).to_string()
}

impl Json {
    pub fn new(names: &[String]) -> Self {
        Self {
            keys: names
                .iter()
                .map(|name| format!("\n    {}: ", quoted(name.clone())))
                .collect(),
            has_rows: false,
        }
    }
}

impl Layout for Json {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        out.extend_from_slice(if std::mem::replace(&mut self.has_rows, true) {
            b",\n  {"
        } else {
            b"[\n  {"
        });
        for (key, cell) in self.keys.iter().zip(cells) {
            out.extend_from_slice(key.as_bytes());
            match *cell {
                Cell::Null => out.extend_from_slice(b"null"),
                // JSON has no infinity; this is SQLite's spelling, which readers take for one.
                Cell::Real(real) if !real.is_finite() => {
                    out.extend_from_slice(if real.is_nan() {
                        b"null"
                    } else if real > 0.0 {
                        b"9e999"
                    } else {
                        b"-9e999"
                    });
                }
                Cell::Integer(_) | Cell::Real(_) => append(*cell, out),
                Cell::Text(_) | Cell::Blob(_) => {
                    out.extend_from_slice(quoted(cell.to_string()).as_bytes())
                }
            }
            out.push(b',');
        }
        out.pop();
        out.extend_from_slice(b"\n  }");
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
    }
}
