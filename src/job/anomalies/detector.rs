//! What a detector is given, and what it hands back.

use arrow::array::Int64Array;

use super::kind::{Anomaly, AnomalyKind};
use crate::cells::{Chunk, ColumnCells, ColumnRequest, Integers};
use crate::error::Result;
use crate::source::Table;
use crate::time::Span;

pub const KERNELS: &str = "rocpd_kernel_dispatch";
pub const EVENTS: &str = "rocpd_event";
pub const REGIONS: &str = "rocpd_region";
pub const SAMPLES: &str = "rocpd_sample";
pub const COUNTER_VALUES: &str = "rocpd_pmc_event";

pub trait Detector {
    /// Empty if it has no use for the table.
    fn columns(&self, table: &Table) -> Vec<ColumnRequest>;
    /// Gets only tables of which it asked for columns. Events come first, regions before kernels,
    /// and counter values last.
    fn add(&mut self, table: &Table, columns: &Columns<'_>);
    fn finish(self: Box<Self>, observations: &mut Observations) -> Result<()>;
}

/// What the detectors found in one process.
#[derive(Default)]
pub struct Observations {
    pub anomalies: Vec<Anomaly>,
    /// For each GPU that ran collectives, its first few, in order of their ends.
    pub(super) first_collectives: Vec<Vec<Span>>,
    /// It ran kernels, and none is a collective.
    pub(super) lacks_collectives: bool,
    /// It ran kernels, and the launches of most were not traced.
    pub(super) lacks_launches: bool,
    pub(super) lacks_allocations: bool,
}

/// A chunk whose columns go by name, since several readers share it.
pub struct Columns<'c> {
    pub chunk: &'c Chunk,
    pub requests: &'c [ColumnRequest],
}

impl Columns<'_> {
    fn position(&self, name: &str) -> Option<usize> {
        self.requests
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn integers<const N: usize>(&self, names: [&str; N]) -> [Integers; N] {
        names.map(|name| match self.position(name) {
            Some(column) => Integers(self.chunk.exact_integers(column)),
            None => Integers(Int64Array::new_null(self.rows())),
        })
    }

    pub(super) fn cells(&self, name: &str) -> ColumnCells<'_> {
        match self.position(name) {
            Some(column) => ColumnCells::new(&self.chunk.columns[column]),
            None => ColumnCells::Null,
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.chunk.rows()
    }
}

/// Counts the cases of one kind, and keeps the worst as the example.
#[derive(Default)]
pub struct Cases {
    count: u64,
    worst: Option<Anomaly>,
}

impl Cases {
    /// `describe` runs only for a case that is longer than all before it.
    pub fn add(
        &mut self,
        kind: AnomalyKind,
        id: Option<i64>,
        ns: Option<i64>,
        describe: impl FnOnce() -> String,
    ) {
        self.count += 1;
        if self
            .worst
            .as_ref()
            .is_none_or(|worst| ns > worst.example_ns)
        {
            self.worst = Some(Anomaly {
                example_id: id,
                example_ns: ns,
                ..Anomaly::new(kind, 0, describe())
            });
        }
    }

    pub fn report(self, observations: &mut Observations) {
        if let Some(worst) = self.worst {
            observations.anomalies.push(Anomaly {
                events: self.count,
                ..worst
            });
        }
    }
}
