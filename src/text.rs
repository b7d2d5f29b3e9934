//! Small pieces of wording for messages.

use std::fmt::Display;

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

/// Percent-encodes all but letters, digits, `_`, `-` and an inner `.`, so any text is one path segment.
pub fn path_segment(text: &str) -> String {
    let encode = |(at, byte): (usize, u8)| match byte {
        b'_' | b'-' => char::from(byte).to_string(),
        b'.' if at > 0 => ".".to_owned(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().enumerate().map(encode).collect()
}

pub fn from_path_segment(segment: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), segment.as_bytes());
    while let Some(&first) = rest.first() {
        let escaped = rest
            .get(1..3)
            .filter(|_| first == b'%')
            .and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        bytes.push(escaped.unwrap_or(first));
        rest = &rest[if escaped.is_some() { 3 } else { 1 }..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
