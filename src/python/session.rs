//! SQL: a script with its parameters, and the session that runs it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, TryLockError};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyString};

use super::owned::Owned;
use super::rows::Rows;
use super::watch::Watch;
use crate::api::{self, Parameters, Value};
use crate::error::{Error, Result};
use crate::runtime::lock;

/// Statements whose placeholders have their values.
#[pyclass(frozen, module = "rankfold._native")]
pub struct Script(api::Script);

#[pymethods]
impl Script {
    /// `parameters` is a list or a dict.
    #[new]
    fn new(sql: &str, parameters: &Bound<'_, PyAny>) -> PyResult<Self> {
        if sql.contains('\0') {
            let remedy = "the SQL holds a NUL character; give such text as a parameter";
            return Err(Error::usage(remedy).into());
        }
        let parameters = match parameters.cast::<PyDict>() {
            Ok(named) => {
                let mut values = BTreeMap::new();
                for (name, value) in named {
                    values.insert(name.extract()?, to_value(&value)?);
                }
                Parameters::Named(values)
            }
            Err(_) => {
                let values = parameters.try_iter()?.map(|value| to_value(&value?));
                Parameters::Positional(values.collect::<PyResult<_>>()?)
            }
        };
        Ok(Self(api::Script::new(sql).bind(&parameters)?))
    }

    #[getter]
    fn only_reads(&self) -> bool {
        self.0.only_reads()
    }

    /// The statement whose rows are the result.
    fn last(&self) -> Self {
        let statement = self.0.statements().pop().unwrap_or_default();
        Self(api::Script::new(statement))
    }
}

fn to_value(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if value.is_none() {
        Ok(Value::Null)
    } else if value.is_instance_of::<PyString>() {
        value.extract().map(Value::Text)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(Value::Blob(bytes.as_bytes().to_vec()))
    } else if value.is_instance_of::<PyFloat>() {
        value.extract().map(Value::Real)
    } else if value.is_instance_of::<PyInt>() {
        let too_large = |_| Error::usage("an integer parameter does not fit 64 bits");
        Ok(Value::Integer(value.extract().map_err(too_large)?))
    } else {
        Err(PyTypeError::new_err(format!(
            "a parameter is None, an int, a float, a str or bytes, not {}",
            value.get_type().name()?
        )))
    }
}

#[pyclass(frozen, module = "rankfold._native")]
pub struct Session {
    inner: Owned<Arc<Mutex<api::Session>>>,
    /// The session's threads keep the one that it was made with.
    watch: Watch,
}

impl Session {
    pub fn new(session: api::Session, watch: Watch) -> Self {
        Self {
            inner: Owned::new(Arc::new(Mutex::new(session))),
            watch,
        }
    }

    fn call<T: Send + 'static>(
        &self,
        listener: &Bound<'_, PyAny>,
        work: impl FnOnce(&mut api::Session) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        if self.is_busy()? {
            return Err(Error::usage(
                "this run has temporary tables or views, so it runs one statement at a time, and \
                 an earlier one has not ended; read its stream to the end, or close that",
            )
            .into());
        }
        self.watch.cancellation.reset();
        let session = Arc::clone(self.inner.get()?);
        self.watch.call(listener, move || work(&mut lock(&session)))
    }
}

#[pymethods]
impl Session {
    /// Whether a stream has it, or work that is slow to stop.
    #[getter]
    fn is_busy(&self) -> Result<bool> {
        Ok(match self.inner.get()?.try_lock() {
            Ok(session) => session.is_streaming(),
            Err(TryLockError::Poisoned(session)) => session.get_ref().is_streaming(),
            Err(TryLockError::WouldBlock) => true,
        })
    }

    /// Returns once the columns are known.
    fn start(&self, script: &Script, listener: &Bound<'_, PyAny>) -> PyResult<Rows> {
        let script = script.0.clone();
        let batches = self.call(listener, move |session| {
            session.query_batches(script.text())
        })?;
        Ok(Rows::of_statement(batches, self.watch.clone()))
    }

    fn tables(&self, listener: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        self.call(listener, api::Session::tables)
    }
}
