//! A pipe table, whose cells are escaped so that a kernel's `<`, `*` or `|` shows as itself.

use super::layout::Layout;
use crate::cells::{Cell, Kind};

pub struct Markdown;

/// An underscore between letters means nothing in Markdown, so `total_calls` stays as it is.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        let is_inner = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match letter {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\n' | '\r' => escaped.push_str(&format!("&#{};", u32::from(letter))),
            '_' if is_inner() => escaped.push('_'),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
    }
    escaped
}

fn line(cells: impl Iterator<Item = String>, out: &mut Vec<u8>) {
    out.extend_from_slice(format!("| {} |\n", cells.collect::<Vec<_>>().join(" | ")).as_bytes());
}

impl Markdown {
    pub fn new(names: &[String], kinds: &[Kind], out: &mut Vec<u8>) -> Self {
        line(names.iter().map(|name| escape(name)), out);
        let alignment = |kind: &Kind| match kind {
            Kind::Integer | Kind::Real => "---:".to_owned(),
            Kind::Text | Kind::Blob => ":---".to_owned(),
        };
        line(kinds.iter().map(alignment), out);
        Self
    }
}

impl Layout for Markdown {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        line(cells.iter().map(|cell| escape(&cell.to_string())), out);
    }
}
