//! `export`.

use super::options::{Inputs, Reading};
use super::{Status, choices};
use crate::error::{Error, Result};
use crate::lake::TableFormat;
use crate::lake::export::{Request, export};
use crate::lake::piece::PieceWriter;
use crate::output::print;
use crate::run::Options;
use crate::source;
use crate::store::Location;

/// Its folder's name must fit a file system even when every byte is escaped.
const LONGEST_NAME: usize = 240;

/// Append a run to Delta tables, on a disk or on S3
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rankfold export captures/ --to s3://profiles/lake --run nightly-0412 --tag commit=3fa9c1"
)]
pub struct Export {
    #[command(flatten)]
    inputs: Inputs,
    /// The lake: a folder, or s3://BUCKET/PREFIX with the usual AWS_* variables
    #[arg(long, value_name = "URL", value_parser = address)]
    to: Location,
    /// The run's name in the lake
    #[arg(long, value_name = "NAME", value_parser = name)]
    run: String,
    /// A note for the table `runs`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    tag: Vec<(String, String)>,
    /// [default: that of the lake, and delta for a new one]
    #[arg(long, value_parser = choices::one_of(choices::TABLE_FORMATS), value_name = "FORMAT")]
    table_format: Option<TableFormat>,
    /// Replace other data under this name
    #[arg(long)]
    replace: bool,
    /// Export environment values that look secret too
    #[arg(long)]
    keep_secrets: bool,
    #[command(flatten)]
    reading: Reading,
}

fn address(text: &str) -> Result<Location> {
    let path = Location::parse(text.strip_prefix("file://").unwrap_or(text))?;
    if !path.is_remote() && path.to_string().contains("://") {
        Err(Error::usage("give a folder or an s3:// address"))
    } else {
        Ok(path)
    }
}

fn name(text: &str) -> Result<String> {
    let is_usable = !text.is_empty()
        && crate::text::path_segment(text).len() <= LONGEST_NAME
        && text != "__HIVE_DEFAULT_PARTITION__";
    if is_usable {
        Ok(text.to_owned())
    } else {
        Err(Error::usage(format!(
            "a name has 1 to {LONGEST_NAME} letters, and fewer where they need escaping"
        )))
    }
}

fn tag(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| Error::usage("give KEY=VALUE"))
}

impl Export {
    pub fn run(self) -> Result<Status> {
        let request = Request {
            to: &self.to,
            name: &self.run,
            format: self.table_format,
            tags: self.tag.iter().cloned().collect(),
            replace: self.replace,
        };
        if request.tags.len() < self.tag.len() {
            return Err(Error::usage("two --tag options have the same key"));
        }
        let context = self.reading.running.context();
        if let Location::S3(address) = &self.to {
            address.open()?;
        }
        let writer: Box<dyn PieceWriter> = Box::new(context.clone());
        #[cfg(feature = "cluster")]
        let writer = self
            .reading
            .cluster
            .connect(&context)?
            .map_or(writer, |cluster| Box::new(cluster));
        let options = Options {
            redact: !self.keep_secrets,
            ..self.reading.options(&context)
        };
        let run = self.reading.open_resolved(
            &source::resolve(&self.inputs.paths(), &context),
            &options,
            &context,
        )?;
        print(match export(&run, &request, &*writer)? {
            None => format!(
                "{} already holds the run {:?}; nothing changed",
                self.to, self.run
            ),
            Some(counts) => {
                let counts: Vec<String> = counts
                    .iter()
                    .map(|(table, rows)| format!("{table} {rows}"))
                    .collect();
                format!(
                    "Exported {:?} to {}: {}",
                    self.run,
                    self.to,
                    counts.join(", ")
                )
            }
        })?;
        Ok(Status::after(&run.skipped))
    }
}
