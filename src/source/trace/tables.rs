//! Gathers the blocks of a process's tables, and in the end makes tables of them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cells::Value;
use crate::error::Result;
use crate::source::baseline;
use crate::source::columns::{Block, ColumnTable, Layout, Rows, Scratch};
use crate::source::table::{Storage, Table};
use crate::sqlite::definition::Definition;

const BLOCK_ROWS: usize = 8192;
const BLOCK_TEXT_BYTES: usize = 16 << 20;

/// One table in the making.
#[derive(Default)]
pub struct Growing<const INTEGERS: usize, const TEXTS: usize> {
    open: Rows<INTEGERS, TEXTS>,
    blocks: Vec<Block>,
}

impl<const INTEGERS: usize, const TEXTS: usize> Growing<INTEGERS, TEXTS> {
    pub fn push(
        &mut self,
        integers: [i64; INTEGERS],
        texts: [&str; TEXTS],
        scratch: &Scratch,
    ) -> Result<()> {
        self.open.push(integers, texts);
        if self.open.count() >= BLOCK_ROWS || self.open.text_bytes() >= BLOCK_TEXT_BYTES {
            self.blocks
                .extend(std::mem::take(&mut self.open).store(scratch)?);
        }
        Ok(())
    }

    /// For a table that is filled only in this way.
    pub fn append(&mut self, rows: Rows<INTEGERS, TEXTS>, scratch: &Scratch) -> Result<()> {
        self.blocks.extend(rows.store(scratch)?);
        Ok(())
    }

    pub fn into_blocks(mut self, scratch: &Scratch) -> Result<Vec<Block>> {
        self.blocks.extend(self.open.store(scratch)?);
        Ok(self.blocks)
    }
}

/// The finished tables, and what all their rows have in common.
pub struct Tables {
    pub scratch: Scratch,
    pub guid: String,
    pub nid: i64,
    pub pid: i64,
    pub base_time: i64,
    pub filled: HashMap<&'static str, ColumnTable>,
}

impl Tables {
    pub fn add<const INTEGERS: usize, const TEXTS: usize>(
        &mut self,
        base: &'static str,
        layout: &Layout<INTEGERS, TEXTS>,
        rows: Growing<INTEGERS, TEXTS>,
    ) -> Result<()> {
        let blocks = rows.into_blocks(&self.scratch)?;
        let definitions = baseline::trace_definitions()?;
        let definition = definitions
            .iter()
            .find(|definition| definition.base == base);
        let table = definition.map(|definition| self.table(definition, layout, blocks));
        self.filled.extend(table.map(|table| (base, table)));
        Ok(())
    }

    /// For a small table. If `layout` has an `id`, the rows are in its order.
    pub fn add_rows<const INTEGERS: usize, const TEXTS: usize>(
        &mut self,
        base: &'static str,
        layout: Layout<INTEGERS, TEXTS>,
        rows: impl IntoIterator<Item = ([i64; INTEGERS], [String; TEXTS])>,
    ) -> Result<()> {
        let mut table = Growing::default();
        for (integers, texts) in rows {
            table.push(
                integers,
                texts.each_ref().map(String::as_str),
                &self.scratch,
            )?;
        }
        self.add(base, &layout, table)
    }

    fn table<const INTEGERS: usize, const TEXTS: usize>(
        &self,
        definition: &Definition,
        layout: &Layout<INTEGERS, TEXTS>,
        blocks: Vec<Block>,
    ) -> ColumnTable {
        let constant = |column: &str| match column {
            "guid" => Some(Value::from(self.guid.as_str())),
            "nid" => Some(Value::Integer(self.nid)),
            "pid" => Some(Value::Integer(self.pid)),
            _ => None,
        };
        ColumnTable::new(
            definition,
            layout,
            blocks,
            self.scratch.clone(),
            self.base_time,
            constant,
        )
    }

    /// Every table of the schema, also those without rows.
    pub fn finish(mut self) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for definition in baseline::trace_definitions()? {
            let filled = self.filled.remove(definition.base.as_str());
            let empty = || {
                self.table(
                    definition,
                    &Layout {
                        integers: [],
                        texts: [],
                    },
                    Vec::new(),
                )
            };
            tables.push(Table {
                definition: Arc::clone(definition),
                storage: Storage::Columns(Arc::new(filled.unwrap_or_else(empty))),
            });
        }
        Ok(tables)
    }
}
