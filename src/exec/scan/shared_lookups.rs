//! The large tables that several scans of one plan look up, each loaded once for all of them.
//!
//! Kernels and the calls that launched them both look up their events, which lie mixed in one
//! table. Alone, each scan would read nearly all of it. This serves the plan of one batch of
//! processes, whose lookups are few enough to keep until it ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::lookup::{Cache, Lookup};
use super::odd_cells::OddCells;
use super::reading::TableRead;
use crate::exec::{PlanResult, Split};
use crate::runtime::lock;

#[derive(Default)]
pub struct SharedLookups(Mutex<HashMap<String, SharedTable>>);

struct SharedTable {
    /// All columns that any scan wants.
    read: TableRead,
    scans: usize,
    /// By process.
    loaded: HashMap<usize, Lookup>,
}

impl SharedLookups {
    /// Every scan is planned, and so announces its lookups, before any runs.
    pub(super) fn announce(&self, step: &TableRead) {
        let mut tables = lock(&self.0);
        let table = tables.entry(step.base.clone()).or_insert(SharedTable {
            read: TableRead::new(&step.base, None),
            scans: 0,
            loaded: HashMap::new(),
        });
        table.scans += 1;
        for column in &step.requests {
            table
                .read
                .request(column, !step.exact.contains(&column.name));
        }
    }

    /// `None` where a scan does better alone.
    pub(super) fn get(
        &self,
        split: &Split,
        step: &TableRead,
        cache: &Cache,
        odd_cells: &OddCells,
    ) -> PlanResult<Option<Lookup>> {
        let mut tables = lock(&self.0);
        let Some(table) = tables.get_mut(&step.base).filter(|table| table.scans > 1) else {
            return Ok(None);
        };
        if !table.loaded.contains_key(&split.position) {
            if !cache.has_room_for_whole(split, &table.read)? {
                return Ok(None);
            }
            let whole = cache.load_whole(split, &table.read, odd_cells)?;
            table.loaded.insert(split.position, whole);
        }
        let whole = &table.loaded[&split.position];
        let all = table.read.requests.iter().zip(&whole.columns);
        let columns = step.requests.iter().flat_map(|wanted| {
            let mut all = all.clone();
            all.find(|(column, _)| column.name == wanted.name)
        });
        let mut own = whole.clone();
        own.columns = columns.map(|(_, values)| Arc::clone(values)).collect();
        Ok(Some(own))
    }
}
