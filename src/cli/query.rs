//! `query`, and the inputs that it shares with `shell`.

use std::path::PathBuf;

use super::Status;
use super::naming::Naming;
use super::options::{Automerge, Inputs, Reading};
use crate::cells::Forward;
use crate::error::{Error, Result};
use crate::output::{Format, Output, Style, html};
use crate::query::{Session, Setup};
use crate::runtime::Context;
use crate::store::Location;

/// A run or a lake to query.
#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    inputs: Inputs,
    /// Name each kernel after its marker range, where it has one
    #[arg(long)]
    kernel_rename: bool,
    #[command(flatten)]
    automerge: Automerge,
    #[command(flatten)]
    reading: Reading,
}

pub struct Opened {
    pub session: Session,
    pub context: Context,
    pub files: Vec<PathBuf>,
    pub status: Status,
}

impl Subject {
    pub fn open(&self) -> Result<Opened> {
        let (paths, setup) = (
            self.inputs.paths(),
            Setup {
                renames_kernels: self.kernel_rename,
                ..self.reading.setup()?
            },
        );
        #[cfg(feature = "lake")]
        if let Some(opened) = self.open_lake(&paths, &setup)? {
            return Ok(opened);
        }
        let run = self.automerge.open(&self.reading, &paths)?;
        Ok(Opened {
            session: setup.session(&run)?,
            files: run.files.to_vec(),
            status: Status::after(&run.skipped),
            context: run.context,
        })
    }

    #[cfg(feature = "lake")]
    fn open_lake(&self, paths: &[PathBuf], setup: &Setup) -> Result<Option<Opened>> {
        let context = self.reading.running.context();
        let Some(lake) = paths
            .iter()
            .find_map(|path| {
                Location::parse(path)
                    .and_then(|path| crate::lake::Lake::find(&path))
                    .transpose()
            })
            .transpose()?
        else {
            return Ok(None);
        };
        if paths.len() > 1 || self.reading.selection.is_used() || self.kernel_rename {
            return Err(Error::usage(
                "a lake is queried alone, and without a window, --ranks, --align or --kernel-rename; use WHERE",
            ));
        }
        let session = setup.session_over(lake.catalog()?, &context)?;
        Ok(Some(Opened {
            session,
            context,
            files: Vec::new(),
            status: Status::Done,
        }))
    }
}

/// `rocpd`'s flags for e-mail, taken only to say what to do instead.
#[derive(clap::Args)]
struct Mail {
    #[arg(long, hide = true, aliases = ["email-from", "email-subject", "smtp-server", "smtp-port", "smtp-user", "smtp-password"])]
    email_to: Vec<String>,
    #[arg(long, hide = true, alias = "inline-preview", action = clap::ArgAction::Count)]
    zip_attachments: u8,
}

/// Run SQL, in SQLite's dialect, over a whole run or a lake
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankfold query captures/ --query 'SELECT * FROM top_kernels LIMIT 10'\n  rankfold query run1.rpdb --query 'SELECT * FROM kernels' --format csv -o - | head"
)]
pub struct Query {
    /// The statement whose rows to write
    #[arg(
        long,
        value_name = "SQL",
        required_unless_present = "script",
        allow_hyphen_values = true
    )]
    query: Option<String>,
    /// Statements to run first; without --query, the last one's rows are written
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// console, csv, json, md, html, dashboard or parquet; all but console write DIR/NAME.<format>
    #[arg(short, long, default_value = "console")]
    format: Format,
    /// A page for dashboard, with {{ title }}, {{ timestamp }} and {{ table_html }}
    #[arg(long, value_name = "FILE")]
    template_path: Option<PathBuf>,
    #[arg(long, hide = true)]
    export_backend: Option<String>,
    #[command(flatten)]
    mail: Mail,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    subject: Subject,
}

impl Query {
    pub fn run(self) -> Result<Status> {
        if !self.mail.email_to.is_empty() || self.mail.zip_attachments > 0 {
            return Err(Error::usage(
                "rankfold sends no e-mail; write a file with --format, and send it with a mail program such as `mail -A`",
            ));
        }
        let [script, template] = [&self.script, &self.template_path].map(|path| {
            path.as_deref()
                .map(|path| Location::parse(path)?.read_text())
                .transpose()
        });
        let style = Style {
            format: self.format,
            title: "Query result".to_owned(),
            is_for_reading: false,
            template: template?,
        };
        style
            .template
            .as_deref()
            .map(|template| html::page(Some(template), ""))
            .transpose()?;
        if self
            .query
            .as_deref()
            .is_some_and(|sql| crate::sqlite::tokens::split_statements(sql).0.is_empty())
        {
            return Err(Error::usage("--query holds no statement"));
        }
        let script = script?;
        let Opened {
            mut session,
            context,
            mut files,
            status,
        } = self.subject.open()?;
        files.extend(self.script.iter().chain(&self.template_path).cloned());
        let mut output: Output = self.naming.output("", style, &files, &context)?;
        if let Some((script, path)) = script.zip(self.script) {
            let result = if self.query.is_some() {
                session.execute(&script, &mut Forward(&mut |_| Ok(())))
            } else {
                session.execute(&script, &mut output)
            };
            result.map_err(|error| error.in_script(&path))?;
        }
        self.query
            .map_or(Ok(()), |sql| session.execute(&sql, &mut output))?;
        output.finish().map(|()| status)
    }
}
