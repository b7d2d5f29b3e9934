//! Reads a range of a table's rows, fetching only the column chunks that hold them.
//!
//! Row groups whose statistics rule out a filter are never fetched.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};

use super::columns::{BATCH_ROWS, Columns};
use super::exact::{self, ExactCell};
use super::file::File;
use super::listing::Listing;
use crate::cells::{Chunk, Chunks, ColumnRequest, Kind, OddCell, RangeFilter, repeat_text};
use crate::error::Result;
use crate::runtime::cancel;
use crate::store::Location;

/// The files of one table, whose rows are numbered from 0 across them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    files: Vec<Arc<File>>,
}

impl Table {
    /// A listing with an empty checksum is taken on trust.
    pub fn new(folder: &Location, listings: &[Listing]) -> Self {
        Self::with_columns(folder, listings, None)
    }

    /// With the names of `columns`, a file that has any others is refused when it is first read.
    pub fn with_columns(
        folder: &Location,
        listings: &[Listing],
        columns: Option<Arc<[String]>>,
    ) -> Self {
        let mut table = Self { files: Vec::new() };
        for listing in listings {
            table
                .files
                .push(File::new(folder, listing, table.rows(), columns.clone()));
        }
        table
    }

    pub fn rows(&self) -> u64 {
        self.files.last().map_or(0, |file| file.end_row())
    }

    pub fn bytes(&self) -> u64 {
        self.files
            .iter()
            .flat_map(|file| file.listing.files())
            .map(|listing| listing.bytes)
            .sum()
    }

    pub fn has_side_files(&self) -> bool {
        self.files.iter().any(|file| file.side.is_some())
    }

    pub fn verify(&self) -> Result<()> {
        self.files
            .iter()
            .flat_map(|file| std::iter::once(file).chain(&file.side))
            .try_for_each(|file| file.verify())
    }

    /// Each row group that holds some of `rows`.
    fn groups(&self, rows: &Range<u64>) -> Result<Vec<GroupSlice>> {
        let mut slices = Vec::new();
        let overlaps = |file: &&Arc<File>| file.first_row < rows.end && rows.start < file.end_row();
        for file in self.files.iter().filter(overlaps) {
            let mut first = 0;
            for (group, metadata) in file.footer()?.metadata().row_groups().iter().enumerate() {
                let end = first + metadata.num_rows() as u64;
                let part = first.max(rows.start.saturating_sub(file.first_row))
                    ..end.min(rows.end - file.first_row);
                if !part.is_empty() {
                    slices.push(GroupSlice {
                        file: Arc::clone(file),
                        group,
                        group_rows: first..end,
                        rows: part,
                    });
                }
                first = end;
            }
        }
        Ok(slices)
    }

    /// Cuts `rows` where row groups end.
    pub fn split(&self, rows: &Range<u64>) -> Result<Vec<Range<u64>>> {
        let whole = |part: GroupSlice| {
            part.file.first_row + part.rows.start..part.file.first_row + part.rows.end
        };
        Ok(self.groups(rows)?.into_iter().map(whole).collect())
    }

    /// False if statistics show that none of `rows` passes the filters.
    pub fn may_match(&self, rows: &Range<u64>, filters: &[RangeFilter]) -> Result<bool> {
        Ok(!self.matching_groups(rows, filters)?.is_empty())
    }

    fn matching_groups(
        &self,
        rows: &Range<u64>,
        filters: &[RangeFilter],
    ) -> Result<Vec<GroupSlice>> {
        let mut matching = Vec::new();
        for slice in self.groups(rows)? {
            if may_match(
                slice.file.footer()?.metadata().row_group(slice.group),
                filters,
            ) {
                matching.push(slice);
            }
        }
        Ok(matching)
    }

    /// The chunks' rowids are the table's row numbers.
    pub fn read(
        &self,
        rows: &Range<u64>,
        requests: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let slices = self.matching_groups(rows, filters)?;
        Ok(Box::new(slices.into_iter().flat_map(
            move |part| -> Chunks {
                match GroupReader::new(part, requests.clone()) {
                    Ok(mut reader) => {
                        Box::new(std::iter::from_fn(move || reader.next_chunk().transpose()))
                    }
                    Err(error) => Box::new(std::iter::once(Err(error))),
                }
            },
        )))
    }
}

fn may_match(group: &RowGroupMetaData, filters: &[RangeFilter]) -> bool {
    filters.iter().all(|RangeFilter { column, values }| {
        let chunk = group
            .columns()
            .iter()
            .find(|chunk| chunk.column_descr().name() == column);
        let Some(Statistics::Int64(found)) = chunk.and_then(|chunk| chunk.statistics()) else {
            return true;
        };
        found.min_opt().is_none_or(|least| least <= values.end())
            && found.max_opt().is_none_or(|most| most >= values.start())
    })
}

/// Some `rows` of a row group, which has `group_rows`. Both count from the start of the file.
struct GroupSlice {
    file: Arc<File>,
    group: usize,
    group_rows: Range<u64>,
    rows: Range<u64>,
}

struct GroupReader {
    file: Arc<File>,
    columns: Columns,
    requests: Vec<ColumnRequest>,
    /// One for each request.
    origins: Vec<Origin>,
    next_row: u64,
    exact: std::iter::Peekable<std::vec::IntoIter<ExactCell>>,
}

enum Origin {
    /// A position among the columns that are read.
    Stored(usize),
    Constant(String),
    /// As long as any batch.
    Missing(ArrayRef),
}

impl GroupReader {
    fn new(slice: GroupSlice, requests: Vec<ColumnRequest>) -> Result<Self> {
        let GroupSlice {
            file,
            group,
            group_rows,
            rows,
        } = slice;
        let fields = file.footer()?.schema().fields();
        let position = |request: &ColumnRequest| {
            let mut names = fields.iter().map(|field| field.name());
            let position = names.position(|name| name.eq_ignore_ascii_case(&request.name));
            position.filter(|_| request.constant.is_none())
        };
        let mut stored: Vec<usize> = requests.iter().filter_map(position).collect();
        stored.sort_unstable();
        stored.dedup();
        let within = |row: u64| (row - group_rows.start) as usize;
        let wanted = within(rows.start)..within(rows.end);
        let longest = wanted.len().min(BATCH_ROWS);
        let origin = |request: &ColumnRequest| match (position(request), &request.constant) {
            (Some(column), _) => Origin::Stored(stored.partition_point(|other| *other < column)),
            (None, Some(text)) => Origin::Constant(text.clone()),
            (None, None) => Origin::Missing(new_null_array(&request.kind.arrow(), longest)),
        };
        let origins = requests.iter().map(origin).collect();
        let mut cells = Vec::new();
        if let Some(side) = &file.side {
            let filter = RangeFilter {
                column: exact::ROW.to_owned(),
                values: rows.start as i64..=rows.end as i64 - 1,
            };
            let table = Table {
                files: vec![Arc::clone(side)],
            };
            table
                .read(&(0..table.rows()), exact::columns(), &[filter])?
                .try_for_each(|chunk| exact::decode(&chunk?, &mut cells))?;
            cells.retain(|cell| rows.contains(&cell.row));
        }
        Ok(Self {
            columns: Columns::open(&file, group, &stored, wanted)?,
            file,
            requests,
            origins,
            next_row: rows.start,
            exact: cells.into_iter().peekable(),
        })
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        cancel::check()?;
        let batch = self.columns.next_batch()?;
        batch
            .map(|(arrays, rows)| self.chunk(&arrays, rows))
            .transpose()
    }

    fn chunk(&mut self, stored: &[ArrayRef], rows: usize) -> Result<Chunk> {
        let first = self.next_row;
        self.next_row += rows as u64;
        let array = |origin: &Origin| match origin {
            Origin::Stored(position) => Arc::clone(&stored[*position]),
            Origin::Constant(text) => repeat_text(text, rows),
            Origin::Missing(nulls) => nulls.slice(0, rows),
        };
        let first_rowid = (self.file.first_row + first) as i64;
        let rowids: Vec<i64> = (first_rowid..first_rowid + rows as i64).collect();
        let mut chunk = Chunk {
            rowids: Int64Array::from(rowids),
            columns: self.origins.iter().map(array).collect(),
            odd: Vec::new(),
        };
        while let Some(cell) = self.exact.next_if(|cell| cell.row < self.next_row) {
            let column = self
                .requests
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(&cell.column));
            chunk.odd.extend(column.map(|column| OddCell {
                row: cell.row.saturating_sub(first) as usize,
                column,
                value: cell.value,
            }));
        }
        for (column, request) in self.requests.iter().enumerate() {
            match Kind::of_arrow(chunk.columns[column].data_type()) {
                None => {
                    return Err(self.file.damaged(format!(
                        "column {} has a type that rankfold never writes",
                        request.name
                    )));
                }
                Some(kind) if kind != request.kind && request.constant.is_none() => {
                    chunk.rewrite(column, request.kind, |_, _| None);
                }
                Some(_) => {}
            }
        }
        Ok(chunk)
    }
}
