//! Where results go: `-d`, `-o` and `-f`, as in `rocpd`.
//!
//! There, only `-f` makes a file, and `-o res.csv` alone prints. Here a known ending stands for
//! `-f`, and a name that is left unused earns a warning.

use std::path::{Path, PathBuf};

use clap::Args;

use super::placeholders::expand;
use super::terminal;
use crate::api::{Destination, OutputFormat, require_local};
use crate::error::Result;

pub const DEFAULT_FOLDER: &str = "./rocpd-output-data";
const DEFAULT_NAME: &str = "out";
const NAME_VARIABLE: &str = "ROCPD_OUTPUT_NAME";
const FOLDER_VARIABLE: &str = "ROCPD_OUTPUT_PATH";

#[derive(Args)]
pub struct Naming {
    /// Base name of output files; - is stdout, for tables. Placeholders such as %hostname% are
    /// expanded
    #[arg(short, long, value_name = "NAME", env = NAME_VARIABLE, default_value = DEFAULT_NAME)]
    output_file: String,
    /// Folder for output files, created if missing
    #[arg(short = 'd', long, value_name = "DIR", env = FOLDER_VARIABLE)]
    #[arg(default_value = DEFAULT_FOLDER)]
    output_path: String,
}

impl Naming {
    pub fn is_stdout(&self) -> bool {
        self.output_file == "-"
    }

    /// `DIR/NAME`, to which each output adds its own ending.
    pub fn stem(&self) -> Result<PathBuf> {
        let name = PathBuf::from(expand(&self.output_file));
        require_local(&name)?;
        let stem = Path::new(&expand(&self.output_path)).join(name);
        require_local(&stem)?;
        Ok(stem)
    }

    /// A name that already has the whole ending does not get it twice.
    pub fn file(&self, ending: &str) -> Result<PathBuf> {
        let mut name = self.stem()?.into_os_string();
        if !self.output_file.ends_with(ending) {
            name.push(ending);
        }
        Ok(name.into())
    }

    /// `asked` is the value of `-f`. `example` is a format that the command writes to files.
    pub fn format(&self, asked: Option<OutputFormat>, example: OutputFormat) -> OutputFormat {
        let format = asked.or_else(|| self.implied_format());
        let format = format.unwrap_or(OutputFormat::Console);
        let names_a_file = self.typed_name().is_some() || self.is_folder_typed();
        if format == OutputFormat::Console && names_a_file && !self.is_stdout() {
            terminal::warn(&format!(
                "the result is printed and no file is written; for one, add -f {}",
                example.extension()
            ));
        }
        format
    }

    /// `DIR/NAME<ending>`, or `DIR/NAME` if its own ending gave the format.
    pub fn target(&self, asked: Option<OutputFormat>, ending: &str) -> Result<PathBuf> {
        match asked {
            Some(_) => self.file(ending),
            None => self.stem(),
        }
    }

    /// For one table, whose file ends in `<suffix>.<format>`.
    pub fn destination(&self, asked: Option<OutputFormat>, suffix: &str) -> Result<Destination> {
        let format = self.format(asked, OutputFormat::Csv);
        if format == OutputFormat::Console || self.is_stdout() {
            return Ok(Destination::stdout(format));
        }
        let file = self.target(asked, &format!("{suffix}.{}", format.extension()))?;
        Ok(Destination::file(file, format))
    }

    /// For several tables, which each add their name to the stem.
    pub fn destination_of_set(&self, asked: Option<OutputFormat>) -> Result<Destination> {
        let format = self.format(asked, OutputFormat::Csv);
        if format == OutputFormat::Console || self.is_stdout() {
            return Ok(Destination::stdout(format));
        }
        let stem = match asked {
            Some(_) => self.stem()?,
            None => self.stem()?.with_extension(""),
        };
        Ok(Destination::file(stem, format))
    }

    fn implied_format(&self) -> Option<OutputFormat> {
        Path::new(self.typed_name()?)
            .extension()?
            .to_str()?
            .parse()
            .ok()
    }

    fn typed_name(&self) -> Option<&str> {
        let name = self.output_file.as_str();
        is_typed(name, DEFAULT_NAME, NAME_VARIABLE).then_some(name)
    }

    fn is_folder_typed(&self) -> bool {
        is_typed(&self.output_path, DEFAULT_FOLDER, FOLDER_VARIABLE)
    }
}

/// A variable is set for many commands, so it says nothing of what this one is meant to do.
fn is_typed(value: &str, default: &str, variable: &str) -> bool {
    value != default && std::env::var_os(variable).is_none_or(|inherited| inherited != value)
}

#[derive(Args)]
pub struct ExactText {
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub exact_text: bool,
}

/// The options of commands whose results are named tables.
#[derive(Args)]
pub struct Tables {
    /// console, csv, json, md, html or parquet; all but console write DIR/NAME_<table>.<format>
    /// [default: console, or the ending of -o]
    #[arg(short, long)]
    format: Option<OutputFormat>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    text: ExactText,
}

impl Tables {
    pub fn are_for_console(&self) -> bool {
        let format = self.format.or_else(|| self.naming.implied_format());
        format.is_none_or(|format| format == OutputFormat::Console)
    }

    pub fn destination(&self, table: &str) -> Result<Destination> {
        let destination = self.naming.destination(self.format, &format!("_{table}"))?;
        Ok(self.styled(destination, table))
    }

    pub fn destination_of_set(&self, title: &str) -> Result<Destination> {
        Ok(self.styled(self.naming.destination_of_set(self.format)?, title))
    }

    fn styled(&self, destination: Destination, title: &str) -> Destination {
        destination
            .title(title)
            .for_reading(true)
            .exact_text(self.text.exact_text)
    }
}
