//! Why DataFusion does not run a statement, and how that reason comes back out of a plan.
//!
//! An error that is raised within an operator reaches us wrapped, and from a cluster only as text.
//! So the reason travels inside the message, encoded between two marks.

use std::fmt;
use std::path::Path;

use datafusion::common::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::cells::Kind;
use crate::error::{self, Error};
use crate::text::{from_path_segment, path_segment};

const MARK: &str = "<rankfold-stop>";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stop {
    /// The construct or value on which the engines could differ. SQLite may run the statement.
    Declined(String),
    /// A SQLite expression gave another kind of value than was planned for.
    Misguessed(String, Kind),
    /// No engine would do better.
    Failed(#[serde(with = "error::portable")] Error),
}

pub type PlanResult<T> = Result<T, Stop>;

pub fn decline<T>(construct: impl fmt::Display) -> PlanResult<T> {
    Err(Stop::Declined(construct.to_string()))
}

const OUT_OF_MEMORY: &str = "the query needs more memory than --memory-limit allows";

impl Stop {
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Failed(error) if error.to_string().starts_with(OUT_OF_MEMORY))
    }

    /// The reason within the text of a DataFusion error, which is all that a cluster sends back.
    pub fn carried_in(message: &str) -> Option<Self> {
        let carried = message
            .split(MARK)
            .nth(1)
            .and_then(|text| serde_json::from_str(&from_path_segment(text)).ok());
        carried.or_else(|| {
            message
                .contains("ResourcesExhausted")
                .then(|| out_of_memory("on an executor"))
        })
    }
}

pub fn spill_error(folder: &Path, cause: impl fmt::Display) -> Error {
    Error::output(
        folder,
        format!("cannot write temporary files here: {cause}; free some space, or set TMPDIR"),
    )
}

/// Scans carry their own errors, so any other of input or output comes from a spill file.
fn io_cause<'e>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e std::io::Error> {
    std::iter::successors(Some(error), |error| error.source())
        .find_map(|error| error.downcast_ref())
}

fn out_of_memory(detail: &str) -> Stop {
    Stop::Failed(Error::query(format!(
        "{OUT_OF_MEMORY}. Joins, lookups and window partitions must fit, and so must a few batches \
         of each sort; raise the limit, or read less with --ranks or a window ({detail})"
    )))
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declined(construct) => f.write_str(construct),
            Self::Misguessed(expression, _) => {
                write!(f, "values of several types from {expression}")
            }
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Survives any wrapping and quoting, since it is plain letters between two marks.
impl From<Stop> for DataFusionError {
    fn from(stop: Stop) -> Self {
        let text = serde_json::to_string(&stop)
            .or_else(|_| serde_json::to_string(&Stop::Failed(Error::query(&stop))));
        Self::Execution(format!(
            "{MARK}{}{MARK}",
            path_segment(&text.unwrap_or_default())
        ))
    }
}

impl From<DataFusionError> for Stop {
    fn from(error: DataFusionError) -> Self {
        if let Some(stop) = Self::carried_in(&error.to_string()) {
            return stop;
        }
        if let Some(cause) = io_cause(&error) {
            return Self::Failed(spill_error(&std::env::temp_dir(), cause));
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => {
                out_of_memory(detail.lines().last().unwrap_or("").trim())
            }
            other => Self::Declined(other.to_string()),
        }
    }
}
