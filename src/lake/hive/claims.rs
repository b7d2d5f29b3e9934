//! The claims on a run's name: numbered files, each of which only one writer can create.
//!
//! A claim holds the fingerprint of an export's data, or says that the run is removed. Claims are
//! never deleted, so no number is given twice.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::lake::ledger::REMOVED;
use crate::lake::root::Root;
use crate::text::path_segment;

pub const FOLDER: &str = "_claims";
/// Where the first release kept them. polars fails on a table's folder that holds such files.
pub const EARLIER_FOLDER: &str = "runs/_claims";

pub struct Claims<'r> {
    root: &'r Root,
    segment: String,
}

impl<'r> Claims<'r> {
    pub fn on(root: &'r Root, run: &str) -> Self {
        Self {
            root,
            segment: path_segment(run),
        }
    }

    /// In this order, a claim that is being moved is found.
    fn folders(&self) -> [PathBuf; 2] {
        [EARLIER_FOLDER, FOLDER].map(|folder| Path::new(folder).join(&self.segment))
    }

    /// The number and the content of the latest. 0 if there is none.
    pub fn latest(&self) -> Result<(i64, String)> {
        let mut latest = 0;
        for folder in self.folders() {
            let claims = self.root.list(&folder)?;
            let numbers = claims
                .iter()
                .filter_map(|claim| claim.location.filename()?.parse().ok());
            latest = numbers.fold(latest, i64::max);
        }
        Ok((latest, self.content(latest)?))
    }

    fn content(&self, claim: i64) -> Result<String> {
        for folder in self.folders() {
            if let Some(bytes) = self.root.read(&folder.join(claim.to_string()))? {
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        Ok(String::new())
    }

    /// Whether a removal has a number between these two.
    pub fn has_removal_between(&self, earlier: i64, later: i64) -> Result<bool> {
        for claim in earlier + 1..later {
            if self.content(claim)? == REMOVED {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// False if another writer has this number.
    pub fn take(&self, claim: i64, content: &str) -> Result<bool> {
        let folder = Path::new(FOLDER).join(&self.segment);
        self.root
            .create_new(&folder.join(claim.to_string()), content)
    }
}

pub fn move_earlier(root: &Root) -> Result<()> {
    let claims = root.list(Path::new(EARLIER_FOLDER))?;
    for claim in &claims {
        let path = Path::new(claim.location.as_ref());
        if let (Some(bytes), Ok(inner)) = (root.read(path)?, path.strip_prefix(EARLIER_FOLDER)) {
            root.create_new(
                &Path::new(FOLDER).join(inner),
                &String::from_utf8_lossy(&bytes),
            )?;
        }
    }
    root.delete_all(&claims)
}
