//! An HTML table, bare or in a page.

use super::{Layout, Style};
use crate::cells::Cell;
use crate::error::{Error, ErrorContext, Result};

/// A whole page that needs no network. It takes the variables of `rocpd`'s dashboard templates.
const PAGE: &str = include_str!("page.html");

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// What stands before and after the body of a page.
pub fn page(template: Option<&str>, title: &str) -> Result<(String, String)> {
    let template = template.unwrap_or(PAGE);
    let variable = regex::Regex::new(r"\{\{\s*(\w+)\s*(?:\|\s*safe\s*)?\}\}").or_bug()?;
    let bodies: Vec<_> = variable
        .captures_iter(template)
        .filter(|found| &found[1] == "table_html")
        .filter_map(|found| found.get(0))
        .collect();
    let is_known = variable
        .captures_iter(template)
        .all(|found| ["title", "timestamp", "table_html"].contains(&&found[1]));
    let rest = variable.replace_all(template, "");
    let ([body], true) = (
        &bodies[..],
        is_known && !rest.contains("{{") && !rest.contains("{%"),
    ) else {
        return Err(Error::usage(
            "a template needs {{ table_html }} once, and may use only {{ title }} and {{ timestamp }} besides",
        ));
    };
    let now = chrono::Local::now().format("%Y-%m-%d %H:%M:%S").to_string();
    let fill = |part: &str| {
        variable
            .replace_all(part, |found: &regex::Captures<'_>| {
                escape(if &found[1] == "title" { title } else { &now })
            })
            .into_owned()
    };
    Ok((
        fill(&template[..body.start()]),
        fill(&template[body.end()..]),
    ))
}

pub struct Table {
    after: String,
}

impl Table {
    pub fn bare(names: &[String], out: &mut Vec<u8>) -> Self {
        let header: String = names
            .iter()
            .map(|name| format!("<th>{}</th>", escape(name)))
            .collect();
        out.extend_from_slice(
            format!("<table>\n<thead><tr>{header}</tr></thead>\n<tbody>\n").as_bytes(),
        );
        Self {
            after: String::new(),
        }
    }

    pub fn in_page(names: &[String], style: &Style, out: &mut Vec<u8>) -> Result<Self> {
        let (before, after) = page(style.template.as_deref(), &style.title)?;
        out.extend_from_slice(before.as_bytes());
        Self::bare(names, out);
        Ok(Self { after })
    }

    pub fn of_texts(names: &[&str], rows: &[Vec<String>]) -> String {
        let mut out = Vec::new();
        let mut table = Self::bare(
            &names
                .iter()
                .map(|name| name.to_string())
                .collect::<Vec<_>>(),
            &mut out,
        );
        rows.iter().for_each(|row| {
            table.row(
                &row.iter().map(|text| Cell::text(text)).collect::<Vec<_>>(),
                &mut out,
            )
        });
        table.end(&mut out);
        String::from_utf8_lossy(&out).into_owned()
    }
}

impl Layout for Table {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        let cells: String = cells
            .iter()
            .map(|cell| format!("<td>{}</td>", escape(&cell.to_string())))
            .collect();
        out.extend_from_slice(format!("<tr>{cells}</tr>\n").as_bytes());
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(format!("</tbody>\n</table>\n{}", self.after).as_bytes());
    }
}
