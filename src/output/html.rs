//! An HTML table, bare or in a page.
//!
//! A page is cut in two at `{{ table_html }}`, so that rows can stream between the halves.

use regex::{Captures, Regex};

use super::format::Style;
use super::layout::Layout;
use crate::cells::Cell;
use crate::error::{Error, ErrorContext, Result};

/// A whole page that needs no network. It takes the variables of `rocpd`'s dashboard templates.
const PAGE: &str = include_str!("page.html");

/// For a page that holds one long table.
const DASHBOARD_RULES: &str = "\
th { position: sticky; top: 0; }
td:first-child { overflow-wrap: anywhere; }
";

const BODY: &str = "table_html";

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Our own template, with more CSS rules after those that all pages share.
pub fn template_with(rules: &str) -> String {
    PAGE.replace("</style>", &format!("{rules}</style>"))
}

/// What stands before and after the body of a page.
pub fn page(template: &str, title: &str) -> Result<(String, String)> {
    let variable = Regex::new(r"\{\{\s*(\w+)\s*(?:\|\s*safe\s*)?\}\}").or_bug()?;
    let (bodies, others): (Vec<_>, Vec<_>) = variable
        .captures_iter(template)
        .partition(|found| &found[1] == BODY);
    let are_known = others
        .iter()
        .all(|found| matches!(&found[1], "title" | "timestamp"));
    let rest = variable.replace_all(template, "");
    let has_other_jinja = rest.contains("{{") || rest.contains("{%");
    let body = match &bodies[..] {
        [body] if are_known && !has_other_jinja => body.get_match(),
        _ => {
            return Err(Error::usage(
                "a template needs {{ table_html }} once, \
                 and may use only {{ title }} and {{ timestamp }} besides",
            ));
        }
    };
    let now = chrono::Local::now().format("%Y-%m-%d %H:%M:%S").to_string();
    let value = |found: &Captures<'_>| escape(if &found[1] == "title" { title } else { &now });
    let fill = |part: &str| variable.replace_all(part, value).into_owned();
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
        let own = template_with(DASHBOARD_RULES);
        let (before, after) = page(style.template.as_deref().unwrap_or(&own), &style.title)?;
        out.extend_from_slice(before.as_bytes());
        Self::bare(names, out);
        Ok(Self { after })
    }

    pub fn of_texts(names: &[&str], rows: &[Vec<String>]) -> String {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let mut out = Vec::new();
        let mut table = Self::bare(&names, &mut out);
        for row in rows {
            let cells: Vec<Cell<'_>> = row.iter().map(|text| Cell::text(text)).collect();
            table.row(&cells, &mut out);
        }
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
