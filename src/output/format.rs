//! The formats of a table, by the names that `rocpd` gives them.

use std::str::FromStr;

use crate::error::{Error, Result};

/// How a table is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns.
    Console,
    /// As `rocpd` writes it: a title-cased header, and text in quotes.
    Csv,
    /// An array of objects.
    Json,
    /// A pipe table.
    Markdown,
    /// A bare `<table>`.
    Html,
    /// A whole HTML page.
    Dashboard,
    /// One Parquet file.
    Parquet,
}

const FORMATS: [Format; 7] = [
    Format::Console,
    Format::Csv,
    Format::Json,
    Format::Markdown,
    Format::Html,
    Format::Dashboard,
    Format::Parquet,
];

impl Format {
    /// The format's name, which also ends the names of its files.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Console => "console",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Markdown => "md",
            Self::Html => "html",
            Self::Dashboard => "dashboard",
            Self::Parquet => "parquet",
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        if let Some(format) = FORMATS.iter().find(|format| format.extension() == name) {
            return Ok(*format);
        }
        let known = FORMATS.map(Self::extension).join(", ");
        Err(match name.as_str() {
            "pdf" => Error::usage(
                "rankfold writes no pdf; use --format html, and print that to PDF from a browser",
            ),
            "clipboard" => Error::usage(
                "rankfold has no clipboard; pipe `--format csv -o -` into xclip or wl-copy",
            ),
            _ => Error::usage(format!("the formats are {known}")),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Style {
    pub format: Format,
    pub title: String,
    /// On the console, rounds reals, gives times a unit, and shortens names to fit the terminal.
    pub is_for_reading: bool,
    /// On the console, later rows are only counted.
    pub max_rows: Option<usize>,
    /// In CSV, writes text as it is even where a spreadsheet would run it.
    pub is_text_exact: bool,
    /// A dashboard's page, in place of ours.
    pub template: Option<String>,
}

impl Style {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            title: "Query result".to_owned(),
            is_for_reading: false,
            max_rows: None,
            is_text_exact: false,
            template: None,
        }
    }
}
