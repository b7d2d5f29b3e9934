//! The pieces of HTML that the report's sections share. They escape all text that they are given.

use crate::output::html::escape;
use crate::text::clipped;

const LONGEST_TEXT: usize = 1200;

/// `opening` is a tag's name with its attributes, such as `p class="aside"`.
pub fn element(opening: &str, text: &str) -> String {
    let name = opening.split(' ').next().unwrap_or(opening);
    let text = escape(&clipped(text, LONGEST_TEXT));
    format!("<{opening}>{text}</{name}>\n")
}

pub fn aside(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    element(r#"p class="aside""#, text)
}

pub fn section(title: &str, explanation: &str, html: &str) -> String {
    let title = element("h2", title);
    format!("<section>\n{title}{}{html}</section>\n", aside(explanation))
}

pub fn list(items: &[String]) -> String {
    let items: String = items.iter().map(|item| element("li", item)).collect();
    format!("<ul>\n{items}</ul>\n")
}

/// What each colour of a picture means.
pub fn key<'k>(entries: impl IntoIterator<Item = (&'k str, &'k str)>) -> String {
    let mut html = String::from(r#"<p class="key">"#);
    for (colour, meaning) in entries {
        let meaning = escape(meaning);
        html += &format!(r#"<span><i style="background:{colour}"></i>{meaning}</span>"#);
    }
    html + "</p>\n"
}
