//! Where a cluster is, and the one place that connects to it.
//!
//! Only the address is kept. Each job connects anew, so a run may outlive a scheduler's restart.

use std::path::PathBuf;

use crate::cluster::{self, Token};
use crate::error::Result;

/// A scheduler's address, and where to find the secret that all members of its cluster share.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(super) scheduler: String,
    token_file: Option<PathBuf>,
}

impl Cluster {
    /// `scheduler` is `HOST:PORT`. The secret comes from the variable `RANKFOLD_CLUSTER_TOKEN`.
    pub fn new(scheduler: impl Into<String>) -> Self {
        Self {
            scheduler: scheduler.into(),
            token_file: None,
        }
    }

    /// Reads the secret from a file instead.
    #[must_use]
    pub fn token_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.token_file = Some(file.into());
        self
    }

    pub(super) fn token(&self) -> Result<Token> {
        Token::find(self.token_file.as_deref())
    }

    pub(super) fn connect(&self) -> Result<cluster::Cluster> {
        cluster::Cluster::connect(&self.scheduler, self.token()?)
    }
}
