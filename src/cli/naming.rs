//! Where results go: `-d` and `-o`, as in `rocpd`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::placeholders::expand;
use crate::cells::Answer;
use crate::error::{Error, Result};
use crate::output::{Format, Output, Style};
use crate::package::overwrite::check_file;
use crate::runtime::Context;
use crate::store::Location;

pub const DEFAULT_FOLDER: &str = "./rocpd-output-data";

#[derive(Args)]
pub struct Naming {
    /// Base name of output files; - is stdout, for tables. Placeholders such as %hostname% are expanded
    #[arg(
        short,
        long,
        value_name = "NAME",
        env = "ROCPD_OUTPUT_NAME",
        default_value = "out"
    )]
    output_file: String,
    /// Folder for output files, created if missing
    #[arg(short = 'd', long, value_name = "DIR", env = "ROCPD_OUTPUT_PATH", default_value = DEFAULT_FOLDER)]
    output_path: String,
}

impl Naming {
    pub fn is_stdout(&self) -> bool {
        self.output_file == "-"
    }

    /// `DIR/NAME`, to which each output adds its own ending.
    pub fn stem(&self) -> Result<PathBuf> {
        let stem = Path::new(&expand(&self.output_path)).join(expand(&self.output_file));
        if Location::parse(&stem)?.is_remote() {
            Err(Error::usage(
                "only `export` and `merge --format parquet` write to s3://",
            ))
        } else {
            Ok(stem)
        }
    }

    /// `None` is stdout. A name that already has the whole ending does not get it twice.
    pub fn target(&self, ending: &str, inputs: &[PathBuf]) -> Result<Option<PathBuf>> {
        if self.is_stdout() {
            return Ok(None);
        }
        let mut name = self.stem()?.into_os_string();
        if !self.output_file.ends_with(ending) {
            name.push(ending);
        }
        check_file(Path::new(&name), inputs).map(|()| Some(name.into()))
    }

    /// The file is `DIR/NAME<table>.<format>`.
    pub fn output(
        &self,
        table: &str,
        style: Style,
        inputs: &[PathBuf],
        context: &Context,
    ) -> Result<Output> {
        let target = match style.format {
            Format::Console => None,
            format => self.target(&format!("{table}.{}", format.extension()), inputs)?,
        };
        Ok(Output::new(style, target, context))
    }
}

/// The options of commands whose results are named tables.
#[derive(Args)]
pub struct Tables {
    /// console, csv, json, md, html or parquet; all but console write DIR/NAME_<table>.<format>
    #[arg(short, long, default_value = "console")]
    pub format: Format,
    #[command(flatten)]
    naming: Naming,
}

impl Tables {
    pub fn go_to_stdout(&self) -> bool {
        self.format == Format::Console || self.naming.is_stdout()
    }

    pub fn write(
        &self,
        table: &str,
        answer: &Answer,
        inputs: &[PathBuf],
        context: &Context,
    ) -> Result<()> {
        let ending = format!("_{}", crate::text::path_segment(table));
        self.naming
            .output(
                &ending,
                Style::for_reading(self.format, table),
                inputs,
                context,
            )?
            .write(answer)
    }
}
