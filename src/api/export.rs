//! Appends a run to a lake.
//!
//! Many people read a lake, so secrets are removed here, whatever options the run was opened with.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::run::Run;
use crate::error::{Error, Result};
use crate::lake::export::{Request, export};
use crate::lake::{self, Contents, TableFormat};
use crate::store::Location;
use crate::text::path_segment;

/// A run's folder name must fit a file system once it is escaped.
const LONGEST_NAME: usize = 240;
/// Readers of Hive's folders take this name for NULL.
const NULL_NAME: &str = "__HIVE_DEFAULT_PARTITION__";

/// Options for [`Run::export`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportOptions {
    lake: Location,
    name: String,
    tags: BTreeMap<String, String>,
    table_format: Option<TableFormat>,
    replaces: bool,
    keeps_secrets: bool,
    skips_analyses: bool,
    is_events_only: bool,
}

impl ExportOptions {
    /// `lake` is a folder or `s3://BUCKET/PREFIX`, and `name` is the run's name in it.
    pub fn new(lake: &str, name: &str) -> Result<Self> {
        let lake = lake::address(lake)?;
        if name.is_empty() || name == NULL_NAME || path_segment(name).len() > LONGEST_NAME {
            return Err(Error::usage(format!(
                "a name has 1 to {LONGEST_NAME} letters, and fewer where they need escaping"
            )));
        }
        Ok(Self {
            lake,
            name: name.to_owned(),
            tags: BTreeMap::new(),
            table_format: None,
            replaces: false,
            keeps_secrets: false,
            skips_analyses: false,
            is_events_only: false,
        })
    }

    /// Adds a note for the table `runs`. Each key may be given once.
    pub fn tag(mut self, key: &str, value: &str) -> Result<Self> {
        if key.is_empty() {
            return Err(Error::usage("a tag needs a key"));
        }
        match self.tags.insert(key.to_owned(), value.to_owned()) {
            Some(_) => Err(Error::usage(format!("two tags have the same key {key:?}"))),
            None => Ok(self),
        }
    }

    /// By default that of the lake, and Delta for a new one.
    #[must_use]
    pub fn table_format(mut self, format: TableFormat) -> Self {
        self.table_format = Some(format);
        self
    }

    /// Replaces other data under this name.
    #[must_use]
    pub fn replace(mut self, replace: bool) -> Self {
        self.replaces = replace;
        self
    }

    /// Also exports environment values that look secret, unless the run was opened without them.
    #[must_use]
    pub fn keep_secrets(mut self, keep: bool) -> Self {
        self.keeps_secrets = keep;
        self
    }

    /// Leaves out the steps, transfers, operators, anomalies and diagnosis, which take memory in
    /// proportion to the job.
    #[must_use]
    pub fn skip_analyses(mut self, skip: bool) -> Self {
        self.skips_analyses = skip;
        self
    }

    /// Also leaves out the run's package, and so stores only the tables of events. Only queries of
    /// those tables can then read the run.
    #[must_use]
    pub fn events_only(mut self, only: bool) -> Self {
        self.is_events_only = only;
        self
    }

    fn contents(&self) -> Contents {
        match (self.is_events_only, self.skips_analyses) {
            (true, _) => Contents::Events,
            (false, true) => Contents::EventsAndPackage,
            (false, false) => Contents::Everything,
        }
    }
}

/// What an export did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// False if the lake held this run already, so that nothing was written.
    pub changed: bool,
    /// Each table that was written, with its number of rows.
    pub tables: Vec<(String, u64)>,
}

impl Run {
    /// Appends the run to a lake, without the environment values that look secret.
    pub fn export(&self, options: &ExportOptions) -> Result<Exported> {
        let mut run = self.inner.clone();
        if !options.keeps_secrets && !self.options.run.redact {
            for partition in &mut run.partitions {
                Arc::make_mut(partition).redact();
            }
        }
        let request = Request {
            to: &options.lake,
            name: &options.name,
            format: options.table_format,
            tags: options.tags.clone(),
            replace: options.replaces,
            contents: options.contents(),
        };
        let context = self.context();
        let tables = context.enter(|| {
            #[cfg(feature = "cluster")]
            if let Some(cluster) = &self.options.cluster {
                return export(&run, &request, Some(&cluster.connect()?));
            }
            export(&run, &request, None)
        })?;
        Ok(Exported {
            changed: tables.is_some(),
            tables: tables.unwrap_or_default(),
        })
    }
}
