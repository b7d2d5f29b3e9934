//! Wording that messages share, and the one spelling of any text as a segment of a path.

use std::borrow::Cow;
use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = match number.as_str() {
        "1" => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// The first few items, since a run can have thousands.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The first `letters`, and an ellipsis if there are more.
pub fn clipped(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn bytes(size: u64) -> String {
    indicatif::BinaryBytes(size).to_string()
}

pub fn nanoseconds(span: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|(scale, _)| span.abs() >= *scale) {
        Some((scale, unit)) => format!("{:.2} {unit}", span / scale),
        None => format!("{span:.0} ns"),
    }
}

/// Escapes what would steer a terminal, or reorder the text around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, steers_terminal)
}

/// As [`printable`], but keeps line feeds and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |letter| {
        steers_terminal(letter) && !matches!(letter, '\n' | '\t')
    })
}

/// Control characters, Unicode's separators of lines, and its controls of direction.
fn steers_terminal(letter: char) -> bool {
    let is_mark = matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let opens_or_ends = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    letter.is_control() || is_mark || opens_or_ends
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for letter in text.chars() {
        if needs_escape(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    Cow::Owned(escaped)
}

/// The candidate that `typed` most likely stands for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    let best = candidates.into_iter().min_by_key(|name| distance(name))?;
    (1..=(typed.len() / 3).max(2))
        .contains(&distance(best))
        .then_some(best)
}

/// Percent-encodes all but letters, digits, `_`, `-` and an inner `.`.
///
/// Packages and lakes are stored under these names, so the spelling must stay.
pub fn path_segment(text: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    match text.strip_prefix('.') {
        Some(rest) => format!("%2E{}", utf8_percent_encode(rest, ENCODED)),
        None => utf8_percent_encode(text, ENCODED).to_string(),
    }
}

pub fn from_path_segment(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

/// An id within a name or a sentence.
pub fn shown(id: Option<i64>) -> String {
    id.map_or("?".to_owned(), |id| id.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_names_keep_their_spelling() {
        for (text, segment) in [
            ("a_b-c.d", "a_b-c.d"),
            ("..", "%2E."),
            ("a/b %~", "a%2Fb%20%25%7E"),
            ("größe", "gr%C3%B6%C3%9Fe"),
        ] {
            assert_eq!(path_segment(text), segment);
            assert_eq!(from_path_segment(segment), text);
        }
    }
}
