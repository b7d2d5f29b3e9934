//! `rankfold._native`: the library's calls, as the Python package in `rankfold/` needs them.
//!
//! The package holds what users see: signatures, docstrings, result types and display. This side
//! holds what only Rust can do. Each call that may take long is given a `listener`, and runs under
//! a `watch::Watch`. `rankfold/_native.pyi` declares all that is here.

mod arguments;
mod error;
mod owned;
mod rows;
mod run;
mod session;
mod stream;
mod watch;

use std::ffi::OsString;

use pyo3::prelude::*;

use crate::runtime::leftovers;
use crate::{cli, text};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<run::Run>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Script>()?;
    module.add_function(wrap_pyfunction!(run::open, module)?)?;
    module.add_function(wrap_pyfunction!(run::demo, module)?)?;
    module.add_function(wrap_pyfunction!(printable, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    clean_up_at_exit();
    Ok(())
}

/// Escapes what a terminal would act on.
#[pyfunction]
fn printable(text: &str) -> String {
    text::printable(text).into_owned()
}

/// Becomes the `rankfold` program, which ends the process.
#[pyfunction]
fn run_command(py: Python<'_>, words: Vec<OsString>) {
    let status = py.detach(|| cli::run_words(words));
    std::process::exit(status.into());
}

/// Python need not drop a run before it exits. This comes after all Python code, `atexit`'s too.
#[expect(unsafe_code, reason = "pyo3 has no wrapper")]
fn clean_up_at_exit() {
    extern "C" fn clean_up() {
        if owned::is_owner() {
            leftovers::remove_all();
        }
    }
    // SAFETY: we hold the GIL, the function calls no Python, and a module is never unloaded.
    unsafe { pyo3::ffi::Py_AtExit(Some(clean_up)) };
}
