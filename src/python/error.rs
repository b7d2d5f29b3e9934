//! The library's errors as `rankfold.Error`.

use std::path::Path;

use pyo3::PyErr;

use crate::error::Error;
use crate::text::printable_lines;

mod python {
    pyo3::import_exception!(rankfold._errors, Error);
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = printable_lines(&error.to_string()).into_owned();
        let kind = format!("{:?}", error.kind()).to_lowercase();
        let path = error.path().map(Path::as_os_str).map(ToOwned::to_owned);
        python::Error::new_err((message, kind, path))
    }
}
