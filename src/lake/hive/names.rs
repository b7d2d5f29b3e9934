//! The names of a plain Parquet lake's files, which say what claim each was written under.

use std::path::{Path, PathBuf};

use object_store::ObjectMeta;

use crate::lake::ledger::run_of_folder;

const DATA_ENDING: &str = ".parquet";
/// With the leading underscore, it keeps both kinds of reader away: those that list a folder, and
/// those that match `*.parquet`.
const HIDDEN_ENDING: &str = ".hidden";
/// What earlier releases gave a row of `runs` in place of a checksum.
const ROW_TAG: &str = "row";
pub const CHECKSUM_DIGITS: usize = 16;

/// A file in some `TABLE/run=NAME` folder.
#[derive(Clone)]
pub struct StoredFile {
    pub run: String,
    /// Relative to the lake.
    pub path: PathBuf,
    pub name: String,
    pub bytes: u64,
    /// 0 for a file that another program wrote.
    pub claim: i64,
    pub is_hidden: bool,
}

impl StoredFile {
    /// `None` for what is no part of a table.
    pub fn of(object: &ObjectMeta) -> Option<Self> {
        let parts: Vec<&str> = object.location.as_ref().split('/').collect();
        let [_table, folder, name] = parts[..] else {
            return None;
        };
        let run = run_of_folder(folder)?;
        let is_hidden = !name.ends_with(DATA_ENDING);
        let claim = if is_hidden {
            hidden_claim(name)?
        } else {
            data_claim(name).unwrap_or(0)
        };
        Some(Self {
            run,
            path: Path::new(object.location.as_ref()).to_owned(),
            name: name.to_owned(),
            bytes: object.size,
            claim,
            is_hidden,
        })
    }

    /// Whether it is just as an export wrote it.
    pub fn is_ours(&self) -> bool {
        self.claim > 0 && !self.is_hidden
    }
}

pub fn claim_of(name: &str) -> i64 {
    data_claim(name).or_else(|| hidden_claim(name)).unwrap_or(0)
}

pub fn data_name(claim: i64, number: usize, tag: &str) -> String {
    format!("part-{claim}-{number:05}-{tag}{DATA_ENDING}")
}

pub fn hidden_name(claim: i64, data_name: &str) -> String {
    format!("_{claim}-{data_name}{HIDDEN_ENDING}")
}

/// Strict, since Spark's files are called `part-00000-…` too.
fn data_claim(name: &str) -> Option<i64> {
    let parts: Vec<&str> = name.strip_suffix(DATA_ENDING)?.split('-').collect();
    let ["part", claim, number, tag] = parts[..] else {
        return None;
    };
    let claim = claim.parse().ok()?;
    let has_our_tag = tag == ROW_TAG || tag.len() == CHECKSUM_DIGITS;
    (has_our_tag && data_name(claim, number.parse().ok()?, tag) == name).then_some(claim)
}

fn hidden_claim(name: &str) -> Option<i64> {
    let inner = name.strip_prefix('_')?.strip_suffix(HIDDEN_ENDING)?;
    inner.split_once('-')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_have_a_claim() {
        assert_eq!(
            data_claim("part-12-00003-0123456789abcdef.parquet"),
            Some(12)
        );
        assert_eq!(data_claim(&data_name(1, 0, ROW_TAG)), Some(1));
        assert_eq!(hidden_claim(&hidden_name(7, "data_0.parquet")), Some(7));
        for foreign in [
            "part-0.parquet",
            "part-00001-00000-0123456789abcdef.parquet",
        ] {
            assert_eq!(data_claim(foreign), None, "{foreign}");
        }
    }
}
