//! Wording that messages share, and the one spelling of any text as a segment of a path.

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
