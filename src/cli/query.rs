//! `query`, and the inputs that it shares with `shell`.

use std::path::PathBuf;

use super::naming::{ExactText, Naming};
use super::options::{Automerge, Reading, Source};
use super::status::Status;
use super::terminal;
use crate::api::{OutputFormat, Script, Session};
use crate::error::{Error, Result};

/// A run or a lake to query.
#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    source: Source,
    /// Name each kernel after its marker range, where it has one
    #[arg(long)]
    kernel_rename: bool,
    #[command(flatten)]
    automerge: Automerge,
    #[command(flatten)]
    pub reading: Reading,
}

impl Subject {
    pub fn open(&self) -> Result<Session> {
        let options = self.reading.options()?.rename_kernels(self.kernel_rename);
        self.source.session(self.automerge.apply(options))
    }
}

/// `rocpd`'s flags for e-mail, taken only to say what to do instead.
#[derive(clap::Args)]
struct Mail {
    #[arg(long, hide = true)]
    #[arg(aliases = ["email-from", "email-subject", "smtp-server"])]
    #[arg(aliases = ["smtp-port", "smtp-user", "smtp-password"])]
    email_to: Vec<String>,
    #[arg(long, hide = true, alias = "inline-preview", action = clap::ArgAction::Count)]
    zip_attachments: u8,
}

/// Run SQL, in SQLite's dialect, over a whole run or a lake
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold query captures/ --query 'SELECT * FROM top_kernels LIMIT 10'\n  \
    rankfold query run1.rpdb --query 'SELECT * FROM kernels' --format csv -o - | head")]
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
    /// [default: console, or the ending of -o]
    #[arg(short, long)]
    format: Option<OutputFormat>,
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
    text: ExactText,
    #[command(flatten)]
    subject: Subject,
}

impl Query {
    pub fn run(self) -> Result<Status> {
        if !self.mail.email_to.is_empty() || self.mail.zip_attachments > 0 {
            return Err(Error::usage(
                "rankfold sends no e-mail; write a file with --format, \
                 and send it with a mail program such as `mail -A`",
            ));
        }
        let mut destination = self.naming.destination(self.format, "")?;
        destination = destination.exact_text(self.text.exact_text);
        if let Some(file) = &self.template_path {
            destination = destination.template(file)?;
        }
        let query = self.query.as_deref().map(Script::new);
        if query.as_ref().is_some_and(is_empty) {
            return Err(Error::usage("--query holds no statement"));
        }
        let script = self.read_script()?;
        let mut session = self.subject.open()?;
        if let Some(script) = &script {
            session.run_script(script, query.is_none().then_some(&destination))?;
        }
        if let Some(query) = &query {
            session.run_script(query, Some(&destination))?;
        }
        Ok(Status::after(session.skipped()))
    }

    fn read_script(&self) -> Result<Option<Script>> {
        let Some(file) = &self.script else {
            return Ok(None);
        };
        let script = Script::read(file)?;
        if is_empty(&script) {
            let error = Error::input(file, "holds no statement");
            if self.query.is_none() {
                return Err(error);
            }
            terminal::warn(&error.to_string());
        }
        Ok(Some(script))
    }
}

fn is_empty(script: &Script) -> bool {
    script.statements().is_empty()
}
