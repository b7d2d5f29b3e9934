//! CSV as `rocpd` writes it: a title-cased header, text in quotes, numbers bare, and null as `""`.

use super::{Layout, append};
use crate::cells::Cell;

pub struct Csv;

pub fn header(names: &[String]) -> Vec<u8> {
    let (names, mut out): (Vec<String>, _) = (
        names.iter().map(|name| title_case(name)).collect(),
        Vec::new(),
    );
    line(
        &names
            .iter()
            .map(|name| Cell::text(name))
            .collect::<Vec<_>>(),
        &mut out,
    );
    out
}

impl Layout for Csv {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        line(cells, out);
    }
}

/// Each run of letters starts in upper case and goes on in lower case.
fn title_case(name: &str) -> String {
    let (mut cased, mut in_word) = (String::new(), false);
    for letter in name.chars() {
        if in_word {
            cased.extend(letter.to_lowercase())
        } else {
            cased.extend(letter.to_uppercase())
        }
        in_word = letter.is_alphabetic();
    }
    cased
}

pub fn line(cells: &[Cell<'_>], out: &mut Vec<u8>) {
    for cell in cells {
        match *cell {
            Cell::Integer(_) | Cell::Real(_) => append(*cell, out),
            Cell::Text(bytes) if bytes.is_ascii() && !bytes.contains(&b'"') => {
                out.push(b'"');
                out.extend_from_slice(bytes);
                out.push(b'"');
            }
            _ => out.extend_from_slice(
                format!("\"{}\"", cell.to_string().replace('"', "\"\"")).as_bytes(),
            ),
        }
        out.push(b',');
    }
    out.pop();
    out.push(b'\n');
}
