//! Tells collective kernels by their names, which is all that most traces give.
//!
//! A name may be mangled, cut short, or follow `void `. Bare words such as `dispatch` or
//! `all_gather` never match, since local kernels have them too.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::sqlite::tokens::quote_text;

const KNOWN: &str = concat!(
    "(?i-u)",
    // NCCL and RCCL, with their symmetric-memory and generic kernels, and MSCCL.
    "[nr]ccl(Symk?)?(Dev|Generic)?Kernel|rccl_main_kernel|msccl",
    // RCCL's direct data access.
    "|dda(AllGather|ReduceScatter|AllToAll)",
    // PyTorch, vLLM, SGLang and aiter.
    "|all_?reduce|cross_device_(reduce|store)",
    // DeepEP, demangled and mangled.
    r"|(deep_ep|dpsk::ep)::(\w+::)*((cached_)?notify_)?(dispatch|combine|cached_notify)(_impl)?\b",
    r"|(7deep_ep|4dpsk2ep)\w*\d((cached_)?notify_)?(dispatch|combine|cached_notify)(_impl)?[IE]",
);

/// Local kernels that [`KNOWN`] would take.
const LOOK_ALIKES: &str = concat!(
    // PyTorch's compiler names a kernel after the operators that it fused.
    "triton_[a-z]+_fused",
    // Here `all` only ends a word, as in `small_reduce`.
    "|[a-z]all(_r|R)educe|[Ss]mallreduce",
);

#[expect(clippy::expect_used, reason = "the patterns are constants")]
static DEFAULTS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [KNOWN, LOOK_ALIKES].map(|text| Regex::new(text).expect("a valid pattern")));

/// A regular expression that the names of collective kernels match, or else the known families.
#[derive(Clone, Debug, Default)]
pub struct CollectiveNames(Option<Regex>);

impl FromStr for CollectiveNames {
    type Err = Error;

    fn from_str(pattern: &str) -> Result<Self> {
        let pattern = Regex::new(pattern).map_err(Error::usage)?;
        Ok(Self(Some(pattern)))
    }
}

impl fmt::Display for CollectiveNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(pattern) => write!(f, "the collective pattern {pattern}"),
            None => f.write_str("the default collective pattern"),
        }
    }
}

impl CollectiveNames {
    /// The user's own, if there is one.
    #[cfg(feature = "lake")]
    pub fn pattern(&self) -> Option<&str> {
        self.0.as_ref().map(Regex::as_str)
    }

    pub fn matches(&self, name: &str) -> bool {
        let [known, look_alikes] = &*DEFAULTS;
        match &self.0 {
            Some(pattern) => pattern.is_match(name),
            None => known.is_match(name) && !look_alikes.is_match(name),
        }
    }

    /// The same rule in SQL, for the column `name`. It is 0 or 1, and never NULL.
    pub fn as_sql(&self) -> String {
        match &self.0 {
            Some(pattern) => format!("coalesce(name REGEXP {}, 0)", quote_text(pattern.as_str())),
            None => format!(
                "CASE WHEN name REGEXP {} THEN NOT name REGEXP {} ELSE 0 END",
                quote_text(KNOWN),
                quote_text(LOOK_ALIKES)
            ),
        }
    }

    /// The ids of a partition's kernel symbols whose names match.
    pub fn symbols(&self, partition: &Partition) -> Result<IdSet> {
        let columns = [
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("display_name", Kind::Text),
        ];
        let mut symbols = IdSet::default();
        partition.each_row("rocpd_info_kernel_symbol", &columns, |row| {
            let is_match = row[1].as_str().is_some_and(|name| self.matches(name));
            if is_match && let Some(id) = row[0].integer() {
                symbols.insert(id);
            }
            Ok(())
        })?;
        Ok(symbols)
    }
}
