//! What a view's column means, taken from the manual so that the two cannot differ.
//!
//! The manual has one table of the columns that many views share, and a row for each view. In that
//! row, a sentence that names a column and says more than names is about it.

const MANUAL: &str = include_str!("../../docs/views.md");

/// `None` for what is no view of ours, or where the manual gives only the name.
pub fn meaning(view: &str, column: &str) -> Option<String> {
    let view = format!("`{}`", view.to_ascii_lowercase());
    let quoted = format!("`{column}`");
    let own = rows().find_map(|row| match row[..] {
        [views, _, columns] if views.contains(&view) => Some(columns),
        _ => None,
    })?;
    let mut sentences = own.split(". ");
    let sentence = sentences.find(|sentence| sentence.contains(&quoted) && has_prose(sentence));
    let shared = || {
        rows().find_map(|row| match row[..] {
            [columns, meaning] if columns.contains(&quoted) => Some(meaning),
            _ => None,
        })
    };
    let text = sentence.or_else(shared)?;
    let text = text.strip_prefix(&format!("{quoted}: ")).unwrap_or(text);
    Some(text.replace(['`', '*'], ""))
}

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let lines = MANUAL
        .lines()
        .filter_map(|line| line.strip_prefix('|')?.strip_suffix('|'));
    lines.map(|line| line.split('|').map(str::trim).collect())
}

fn has_prose(sentence: &str) -> bool {
    let between_names = sentence.split('`').step_by(2);
    let mut words =
        between_names.flat_map(|text| text.split(|letter: char| !letter.is_alphabetic()));
    words.any(|word| !word.is_empty() && word != "and")
}
