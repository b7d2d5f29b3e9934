//! CSV as `rocpd` writes it: a title-cased header, text in quotes, numbers bare, and null as `""`.
//!
//! CSV is opened in spreadsheets, which run a cell such as `=1+1` even when it is quoted. Such text
//! gets a leading `'`. That is the one case in which an output alters text, so it is counted.

use std::sync::atomic::{AtomicU64, Ordering};

use super::layout::{Layout, append};
use crate::cells::{Cell, append_integer};
use crate::runtime::Context;
use crate::text::count;

/// With their full-width forms, which spreadsheets of East Asia read alike.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Many threads may encode lines with one of these.
pub struct Csv {
    is_text_exact: bool,
    formulas: AtomicU64,
}

impl Csv {
    pub fn new(is_text_exact: bool) -> Self {
        Self {
            is_text_exact,
            formulas: AtomicU64::new(0),
        }
    }

    pub fn header(&self, names: &[String]) -> Vec<u8> {
        let titles: Vec<String> = names.iter().map(|name| title_case(name)).collect();
        let cells: Vec<Cell<'_>> = titles.iter().map(|title| Cell::text(title)).collect();
        let mut out = Vec::new();
        self.line(&cells, &mut out);
        out
    }

    pub fn line(&self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        for cell in cells {
            match *cell {
                Cell::Integer(number) => append_integer(number, out),
                Cell::Real(_) => append(*cell, out),
                Cell::Null => out.extend_from_slice(b"\"\""),
                Cell::Text(bytes) if is_plain(bytes) => {
                    out.push(b'"');
                    out.extend_from_slice(bytes);
                    out.push(b'"');
                }
                _ => self.quote(&cell.to_string(), out),
            }
            out.push(b',');
        }
        out.pop();
        out.push(b'\n');
    }

    fn quote(&self, text: &str, out: &mut Vec<u8>) {
        out.push(b'"');
        if !self.is_text_exact && is_formula(text) {
            self.formulas.fetch_add(1, Ordering::Relaxed);
            out.push(b'\'');
        }
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    }

    pub fn warn_of_formulas(&self, context: &Context) {
        let formulas = self.formulas.load(Ordering::Relaxed);
        if formulas > 0 {
            context.warn(format!(
                "put a ' before {} that a spreadsheet would run as a formula; \
                 --exact-text writes text as it is",
                count(formulas, "CSV cell")
            ));
        }
    }
}

impl Layout for Csv {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        self.line(cells, out);
    }

    fn warn_of_changes(&self, context: &Context) {
        self.warn_of_formulas(context);
    }
}

/// A quick test for the usual text, which needs nothing but its quotes.
fn is_plain(text: &[u8]) -> bool {
    let may_open_formula = matches!(text.first(), Some(b'=' | b'+' | b'-' | b'@' | ..=b' '));
    // A fold has no early exit, so the compiler can vectorise it.
    let is_special = |byte: &u8| !byte.is_ascii() | (*byte == b'"');
    !text
        .iter()
        .fold(may_open_formula, |any, byte| any | is_special(byte))
}

/// A signed number, or a sign alone, is read as it stands. Some importers drop leading blanks.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\0');
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    let operand = text.strip_prefix(FORMULA_SIGNS);
    operand.is_some_and(|operand| !operand.is_empty() && !is_number())
}

/// Each run of letters starts in upper case and goes on in lower case.
fn title_case(name: &str) -> String {
    let mut cased = String::new();
    let mut is_in_word = false;
    for letter in name.chars() {
        if is_in_word {
            cased.extend(letter.to_lowercase());
        } else {
            cased.extend(letter.to_uppercase());
        }
        is_in_word = letter.is_alphabetic();
    }
    cased
}
