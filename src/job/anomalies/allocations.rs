//! Finds allocations whose free was not recorded, as rocprofiler-systems leaves them.
//!
//! Memory that is still held at the end proves nothing. An address that is handed out again does.

use super::detector::{Cases, Columns, Detector, Observations};
use super::kind::AnomalyKind;
use crate::cells::{ColumnRequest, Kind};
use crate::error::Result;
use crate::source::Table;
use crate::text::shown;

const ALLOCATIONS: &str = "rocpd_memory_allocate";
const COLUMNS: [&str; 3] = ["id", "address", "start"];

/// Sorts by block of memory, and then by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Operation {
    is_virtual: bool,
    address: i64,
    start: Option<i64>,
    id: Option<i64>,
    is_allocation: bool,
}

#[derive(Default)]
pub struct MissingFrees {
    has_rows: bool,
    operations: Vec<Operation>,
}

impl Detector for MissingFrees {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        if table.base() != ALLOCATIONS {
            return Vec::new();
        }
        let mut columns = ColumnRequest::integers(&COLUMNS);
        columns.extend(["type", "level"].map(|name| ColumnRequest::new(name, Kind::Text)));
        columns
    }

    fn add(&mut self, _: &Table, columns: &Columns<'_>) {
        let [ids, addresses, starts] = columns.integers(COLUMNS);
        let types = columns.cells("type");
        let levels = columns.cells("level");
        for row in 0..columns.rows() {
            self.has_rows = true;
            let level = levels.get(row).as_str();
            let address = addresses.get(row).filter(|address| *address != 0);
            if let Some(address) = address
                && level != Some("SCRATCH")
            {
                self.operations.push(Operation {
                    is_virtual: level == Some("VIRTUAL"),
                    address,
                    start: starts.get(row),
                    id: ids.get(row),
                    is_allocation: types.get(row).as_str() == Some("ALLOC"),
                });
            }
        }
    }

    fn finish(mut self: Box<Self>, observations: &mut Observations) -> Result<()> {
        self.operations.sort_unstable();
        let mut cases = Cases::default();
        for (first, next) in self.operations.iter().zip(self.operations.iter().skip(1)) {
            let is_same_block =
                first.address == next.address && first.is_virtual == next.is_virtual;
            if is_same_block && first.is_allocation && next.is_allocation {
                cases.add(AnomalyKind::AllocationWithoutFree, first.id, None, || {
                    format!(
                        "allocation {} gets the address of allocation {}, with no free between",
                        shown(next.id),
                        shown(first.id)
                    )
                });
            }
        }
        cases.report(observations);
        observations.lacks_allocations = !self.has_rows;
        Ok(())
    }
}
