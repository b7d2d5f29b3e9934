//! The one error type, which keeps a caller's mistake apart from bad data and from our bugs.
//!
//! Its message is whole: it names the file, the cause and, where there is one, the remedy. The
//! lower-level error stays reachable through `source()` for programs that act on it.

use std::fmt::{self, Display};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result whose error is rankfold's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the broad classes that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or its value makes no sense.
    Usage,
    /// An input is missing, damaged or not a profile.
    Input,
    /// The request would lose data or give a wrong answer.
    Refused,
    /// A SQL statement failed.
    Query,
    /// An output could not be written.
    Output,
    /// The reader of an output went away.
    ClosedPipe,
    /// The work was cancelled.
    Interrupted,
    /// A bug in rankfold.
    Internal,
    /// A disk, the network or a limit of the machine failed a read. The input may be sound.
    System,
}

/// An error, with a message that is ready to show.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    path: Option<PathBuf>,
    cause: String,
    /// Only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Source>>>,
}

type Source = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file at fault, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    fn new(kind: ErrorKind, path: Option<&Path>, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            path: path.map(Path::to_owned),
            cause: cause.to_string(),
            source: None,
        }))
    }

    fn caused_by(mut self, source: impl Into<Source>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    pub(crate) fn usage(cause: impl Display) -> Self {
        Self::new(ErrorKind::Usage, None, cause)
    }

    #[cold]
    pub(crate) fn input(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::new(ErrorKind::Input, Some(path.as_ref()), cause)
    }

    pub(crate) fn system(path: impl AsRef<Path>, cause: impl Into<Source>) -> Self {
        let cause = cause.into();
        let message = format!("cannot read: {cause}");
        Self::new(ErrorKind::System, Some(path.as_ref()), message).caused_by(cause)
    }

    pub(crate) fn refused(cause: impl Display) -> Self {
        Self::new(ErrorKind::Refused, None, cause)
    }

    pub(crate) fn query(cause: impl Display) -> Self {
        Self::new(ErrorKind::Query, None, cause)
    }

    pub(crate) fn output(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::new(ErrorKind::Output, Some(path.as_ref()), cause)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, None, "interrupted")
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        let cause = format!("internal error, please report it: {cause}");
        Self::new(ErrorKind::Internal, None, cause)
    }

    pub(crate) fn in_script(mut self, script: &Path) -> Self {
        if self.0.kind == ErrorKind::Query {
            self.0.path = Some(script.to_owned());
        }
        self
    }

    /// Adds where in the file the fault lies.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        if self.0.kind == ErrorKind::Input {
            self.0.cause = format!("{} (in {place})", self.0.cause);
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.path {
            Some(path) => write!(f, "{}: {}", path.display(), self.0.cause),
            None => f.write_str(&self.0.cause),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source: &Source = &self.0.source.as_ref()?.0;
        Some(source.as_ref())
    }
}

/// Names the file behind a lower-level error.
pub trait ErrorContext<T> {
    fn reading(self, path: impl AsRef<Path>) -> Result<T>;
    fn writing(self, path: impl AsRef<Path>) -> Result<T>;
    /// For failures that only a bug of ours can cause.
    fn or_bug(self) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> ErrorContext<T> for Result<T, E> {
    fn reading(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            if is_fault_of_system(&cause) {
                return Error::system(path, cause);
            }
            Error::input(path, &cause).caused_by(cause)
        })
    }

    fn writing(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            let io = (&cause as &dyn std::error::Error).downcast_ref::<io::Error>();
            let error = match io.map(io::Error::kind) {
                Some(io::ErrorKind::BrokenPipe) => Error::new(ErrorKind::ClosedPipe, None, &cause),
                _ => Error::output(path, format!("cannot write: {cause}")),
            };
            error.caused_by(cause)
        })
    }

    fn or_bug(self) -> Result<T> {
        self.map_err(|cause| Error::internal(&cause).caused_by(cause))
    }
}

/// Whether a read failed for a reason that says nothing about the file, as `EIO` or `EMFILE` do.
fn is_fault_of_system(error: &(dyn std::error::Error + 'static)) -> bool {
    use rustix::io::Errno;
    const ABOUT_THE_FILE: [Errno; 7] = [
        Errno::NOENT,
        Errno::ACCESS,
        Errno::PERM,
        Errno::NOTDIR,
        Errno::ISDIR,
        Errno::LOOP,
        Errno::NAMETOOLONG,
    ];
    std::iter::successors(Some(error), |error| error.source())
        .filter_map(|error| Errno::from_io_error(error.downcast_ref()?))
        .any(|number| !ABOUT_THE_FILE.contains(&number))
}

/// Serialises an error without making serde part of the public API.
pub mod portable {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::error::Error;
    use crate::error::ErrorKind::{
        self, ClosedPipe, Input, Internal, Interrupted, Output, Query, Refused, System, Usage,
    };
    use std::path::PathBuf;

    const KINDS: [ErrorKind; 9] = [
        Usage,
        Input,
        Refused,
        Query,
        Output,
        ClosedPipe,
        Interrupted,
        Internal,
        System,
    ];

    pub fn serialize<S: Serializer>(error: &Error, to: S) -> Result<S::Ok, S::Error> {
        let kind = KINDS.iter().position(|kind| *kind == error.kind());
        (kind, error.path(), &error.0.cause).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Error, D::Error> {
        let (kind, path, cause): (usize, Option<PathBuf>, String) = Deserialize::deserialize(from)?;
        Ok(Error::new(
            KINDS.get(kind).copied().unwrap_or(Internal),
            path.as_deref(),
            cause,
        ))
    }
}
