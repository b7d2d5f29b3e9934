//! A result's Arrow batches: those that have been read, and the statement that gives the rest.
//!
//! Batches are shared with their consumers, never copied. The statement can go to only one.

use std::sync::Mutex;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyTuple};

use super::stream::{Statement, Stream};
use super::watch::Watch;
use crate::api::batches::Batches;
use crate::api::{Table, Value};
use crate::error::{ErrorContext, Result};
use crate::runtime::lock;

#[pyclass(frozen, weakref, module = "rankfold._native")]
pub struct Rows {
    schema: SchemaRef,
    /// Never locked while the GIL is released.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    kept: Vec<RecordBatch>,
    is_whole: bool,
    /// `None` once it has ended, failed, been stopped or gone to a consumer.
    statement: Option<Statement>,
}

impl Rows {
    pub fn of_table(table: &Table) -> Result<Self> {
        let batch = table.to_batch()?;
        Ok(Self {
            schema: batch.schema(),
            state: Mutex::new(State {
                kept: vec![batch],
                is_whole: true,
                statement: None,
            }),
        })
    }

    pub fn of_statement(batches: Batches, watch: Watch) -> Self {
        Self {
            schema: batches.schema(),
            state: Mutex::new(State {
                statement: Some(Statement::new(batches, watch)),
                ..State::default()
            }),
        }
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn columns(&self) -> Vec<String> {
        let fields = self.schema.fields().iter();
        fields.map(|field| field.name().clone()).collect()
    }

    /// How many have been read.
    #[getter]
    fn count(&self) -> usize {
        let state = lock(&self.state);
        state.kept.iter().map(RecordBatch::num_rows).sum()
    }

    #[getter]
    fn is_whole(&self) -> bool {
        lock(&self.state).is_whole
    }

    /// Reads on until over `limit` rows are kept, or all. False if the statement is gone.
    fn read(&self, limit: Option<usize>, listener: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Some(mut statement) = lock(&self.state).statement.take() else {
            return Ok(self.is_whole());
        };
        let mut count = self.count();
        let mut batches = Vec::new();
        let unbound = listener.as_unbound();
        let rest = listener.py().detach(|| -> PyResult<_> {
            while limit.is_none_or(|limit| count <= limit) {
                let Some(batch) = statement.next(unbound)?? else {
                    return Ok(None);
                };
                count += batch.num_rows();
                batches.push(batch);
            }
            Ok(Some(statement))
        })?;
        let mut state = lock(&self.state);
        state.kept.extend(batches);
        state.is_whole = rest.is_none();
        state.statement = rest;
        Ok(true)
    }

    /// Ends the statement, which frees its session.
    fn stop(&self, py: Python<'_>) {
        let statement = lock(&self.state).statement.take();
        py.detach(|| drop(statement));
    }

    /// The first of the rows that have been read.
    fn tuples<'py>(&self, py: Python<'py>, limit: usize) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let kept = lock(&self.state).kept.clone();
        let mut tuples = Vec::new();
        for batch in kept {
            py.check_signals()?;
            let wanted = batch.num_rows().min(limit - tuples.len());
            for row in Table::rows_of(&batch.slice(0, wanted))? {
                let cells = row.into_iter().map(|value| to_python(py, value));
                tuples.push(PyTuple::new(py, cells.collect::<PyResult<Vec<_>>>()?)?);
            }
        }
        Ok(tuples)
    }

    fn schema_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(self.schema.as_ref()).or_bug()?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    /// All rows, as an `ArrowArrayStream`. `None` if the statement is gone.
    fn stream_capsule<'py>(
        &self,
        listener: Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyCapsule>>> {
        let py = listener.py();
        let mut state = lock(&self.state);
        if !state.is_whole && state.statement.is_none() {
            return Ok(None);
        }
        let stream = Stream::new(
            self.schema.clone(),
            state.kept.clone(),
            state.statement.take(),
            listener.unbind(),
        );
        drop(state);
        let stream = FFI_ArrowArrayStream::new(Box::new(stream));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream").map(Some)
    }
}

fn to_python(py: Python<'_>, value: Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Null => Ok(py.None()),
        Value::Integer(number) => number.into_py_any(py),
        Value::Real(number) => number.into_py_any(py),
        Value::Text(text) => text.into_py_any(py),
        Value::Blob(bytes) => PyBytes::new(py, &bytes).into_py_any(py),
    }
}
