//! An array of objects, indented by two, as `rocpd` writes it.

use super::layout::{Layout, append};
use crate::cells::Cell;

pub struct Json {
    /// Each with all that stands before its value.
    keys: Vec<String>,
    has_rows: bool,
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Json {
    pub fn new(names: &[String]) -> Self {
        let key = |name: &String| format!("\n    {}: ", quoted(name));
        Self {
            keys: names.iter().map(key).collect(),
            has_rows: false,
        }
    }
}

fn append_value(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.extend_from_slice(b"null"),
        Cell::Real(real) if real.is_nan() => out.extend_from_slice(b"null"),
        // JSON has no infinity; this is SQLite's spelling, which readers take for one.
        Cell::Real(f64::INFINITY) => out.extend_from_slice(b"9e999"),
        Cell::Real(f64::NEG_INFINITY) => out.extend_from_slice(b"-9e999"),
        Cell::Integer(_) | Cell::Real(_) => append(cell, out),
        Cell::Text(_) | Cell::Blob(_) => {
            let text = serde_json::Value::String(cell.to_string());
            out.extend_from_slice(text.to_string().as_bytes());
        }
    }
}

impl Layout for Json {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        out.push(if self.has_rows { b',' } else { b'[' });
        self.has_rows = true;
        out.extend_from_slice(b"\n  {");
        for (key, cell) in self.keys.iter().zip(cells) {
            out.extend_from_slice(key.as_bytes());
            append_value(*cell, out);
            out.push(b',');
        }
        out.pop();
        out.extend_from_slice(b"\n  }");
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
    }
}
