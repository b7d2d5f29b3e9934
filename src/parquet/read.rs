//! Reads a range of a table's rows, fetching only the column chunks that hold them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};

use super::Listing;
use super::exact::{self, ExactCell};
use crate::cells::{Chunk, Chunks, ColumnRequest, Kind, OddCell, RangeFilter, repeat_text};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;
use crate::store::Location;

/// Hashing a local file this small costs a query next to nothing.
const ALWAYS_VERIFIED_BYTES: u64 = 32 << 20;

/// The files of one table, whose rows are numbered from 0 across them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    files: Vec<Arc<File>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct File {
    path: Location,
    listing: Listing,
    first_row: u64,
    side: Option<Arc<File>>,
    #[serde(skip)]
    footer: OnceLock<Result<ArrowReaderMetadata>>,
    #[serde(skip)]
    verified: OnceLock<Result<()>>,
}

impl Table {
    /// A listing with an empty checksum is taken on trust.
    pub fn new(folder: &Location, listings: &[Listing]) -> Self {
        let mut rows = 0;
        let file = |listing: &Listing| {
            rows += listing.rows;
            File::new(folder, listing, rows - listing.rows)
        };
        Self {
            files: listings.iter().map(file).collect(),
        }
    }

    pub fn rows(&self) -> u64 {
        self.files
            .last()
            .map_or(0, |file| file.first_row + file.listing.rows)
    }

    pub fn bytes(&self) -> u64 {
        self.files
            .iter()
            .flat_map(|file| file.listing.files())
            .map(|listing| listing.bytes)
            .sum()
    }

    pub fn verify(&self) -> Result<()> {
        self.files
            .iter()
            .flat_map(|file| std::iter::once(file).chain(&file.side))
            .try_for_each(|file| file.verify())
    }

    /// Each row group that holds some of `rows`, with the part that it holds, in its file's numbering.
    fn groups(&self, rows: &Range<u64>) -> Result<Vec<Stretch>> {
        let mut stretches = Vec::new();
        for file in self.files.iter().filter(|file| {
            file.first_row < rows.end && rows.start < file.first_row + file.listing.rows
        }) {
            let mut first = 0;
            for (group, metadata) in file.footer()?.metadata().row_groups().iter().enumerate() {
                let end = first + metadata.num_rows() as u64;
                let part = first.max(rows.start.saturating_sub(file.first_row))
                    ..end.min(rows.end - file.first_row);
                if !part.is_empty() {
                    stretches.push(Stretch {
                        file: Arc::clone(file),
                        group,
                        group_rows: first..end,
                        rows: part,
                    });
                }
                first = end;
            }
        }
        Ok(stretches)
    }

    /// Cuts `rows` where row groups end.
    pub fn split(&self, rows: &Range<u64>) -> Result<Vec<Range<u64>>> {
        let whole = |part: Stretch| {
            part.file.first_row + part.rows.start..part.file.first_row + part.rows.end
        };
        Ok(self.groups(rows)?.into_iter().map(whole).collect())
    }

    /// The chunks' rowids are the table's row numbers.
    pub fn read(
        &self,
        rows: &Range<u64>,
        wanted: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let mut stretches = self.groups(rows)?;
        stretches.retain(|part| {
            part.file
                .footer()
                .is_ok_and(|footer| may_match(footer.metadata().row_group(part.group), filters))
        });
        Ok(Box::new(stretches.into_iter().flat_map(
            move |part| -> Chunks {
                match GroupReader::new(part, wanted.clone()) {
                    Ok(mut reader) => {
                        Box::new(std::iter::from_fn(move || reader.next_chunk().transpose()))
                    }
                    Err(error) => Box::new(std::iter::once(Err(error))),
                }
            },
        )))
    }
}

/// `size` is that of the file.
pub fn footer(path: &Location, size: u64) -> Result<ParquetMetaData> {
    let tail = path.read_range(size.saturating_sub(8)..size)?;
    let length = tail
        .strip_suffix(b"PAR1")
        .and_then(|length| length.first_chunk())
        .map(|length| u32::from_le_bytes(*length));
    let start = length
        .and_then(|length| size.checked_sub(8 + u64::from(length)))
        .ok_or_else(|| damaged(path, "it has no Parquet footer"))?;
    ParquetMetaDataReader::decode_metadata(&path.read_range(start..size - 8)?)
        .map_err(|cause| damaged(path, cause))
}

/// Those of a file's columns that have one of our kinds.
#[cfg(feature = "lake")]
pub fn columns(footer: &ParquetMetaData) -> Vec<ColumnRequest> {
    let schema =
        parquet::arrow::parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None);
    let column = |field: &Arc<Field>| {
        Some(ColumnRequest::new(
            field.name(),
            Kind::of_arrow(as_views(field).data_type())?,
        ))
    };
    schema
        .iter()
        .flat_map(Schema::fields)
        .filter_map(column)
        .collect()
}

fn as_views(field: &Arc<Field>) -> Field {
    match field.data_type() {
        DataType::Utf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
        DataType::Binary => field.as_ref().clone().with_data_type(DataType::BinaryView),
        _ => field.as_ref().clone(),
    }
}

fn damaged(path: &Location, cause: impl std::fmt::Display) -> Error {
    Error::input(path, format!("is damaged: {cause}"))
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

impl File {
    fn new(folder: &Location, listing: &Listing, first_row: u64) -> Arc<Self> {
        let side = listing
            .exact_cells
            .as_ref()
            .map(|side| Self::new(folder, side, 0));
        // A cluster's executors do not share our working folder.
        let path = folder.join(&listing.path).absolute();
        Arc::new(Self {
            path,
            listing: listing.clone(),
            first_row,
            side,
            footer: OnceLock::new(),
            verified: OnceLock::new(),
        })
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        damaged(&self.path, cause)
    }

    fn verify(&self) -> Result<()> {
        let compare = || match self.listing.sha256.is_empty()
            || self.path.sha256()? == self.listing.sha256
        {
            true => Ok(()),
            false => Err(self.damaged("its SHA-256 checksum differs from the one in index.yaml")),
        };
        remembered(&self.verified, compare).copied()
    }

    fn footer(&self) -> Result<&ArrowReaderMetadata> {
        remembered(&self.footer, || self.read_footer())
    }

    fn read_footer(&self) -> Result<ArrowReaderMetadata> {
        let size = self.path.size()?;
        if size != self.listing.bytes {
            return Err(self.damaged(format!(
                "it has {size} bytes, where {} are listed",
                self.listing.bytes
            )));
        }
        if size <= ALWAYS_VERIFIED_BYTES && !self.path.is_remote() {
            self.verify()?;
        }
        let metadata = Arc::new(footer(&self.path, size)?);
        let rows: i128 = metadata
            .row_groups()
            .iter()
            .map(|group| i128::from(group.num_rows()))
            .sum();
        if rows != i128::from(self.listing.rows) {
            return Err(self.damaged(format!(
                "it has {rows} rows, where {} are listed",
                self.listing.rows
            )));
        }
        let options = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let plain =
            ArrowReaderMetadata::try_new(Arc::clone(&metadata), options()).reading(&self.path)?;
        let schema = Schema::new(
            plain
                .schema()
                .fields()
                .iter()
                .map(as_views)
                .collect::<Vec<_>>(),
        );
        ArrowReaderMetadata::try_new(metadata, options().with_schema(Arc::new(schema)))
            .reading(&self.path)
    }
}

/// A cancelled attempt is not remembered: in the shell, the next query tries again.
fn remembered<T>(slot: &OnceLock<Result<T>>, work: impl FnOnce() -> Result<T>) -> Result<&T> {
    if slot.get().is_none() {
        let result = work();
        cancel::check()?;
        let _ = slot.set(result);
    }
    slot.wait().as_ref().map_err(Error::clone)
}

struct Stretch {
    file: Arc<File>,
    group: usize,
    group_rows: Range<u64>,
    rows: Range<u64>,
}

struct GroupReader {
    file: Arc<File>,
    decoder: ParquetPushDecoder,
    wanted: Vec<ColumnRequest>,
    next_row: u64,
    exact: std::iter::Peekable<std::vec::IntoIter<ExactCell>>,
}

impl GroupReader {
    fn new(
        Stretch {
            file,
            group,
            group_rows,
            rows,
        }: Stretch,
        wanted: Vec<ColumnRequest>,
    ) -> Result<Self> {
        let footer = file.footer()?;
        let stored = wanted
            .iter()
            .filter(|column| column.constant.is_none())
            .filter_map(|column| position(footer.schema(), &column.name));
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(footer.clone())
            .with_projection(ProjectionMask::roots(footer.parquet_schema(), stored))
            .with_row_groups(vec![group])
            .with_batch_size(8192);
        if rows != group_rows {
            let within = |row: u64| (row - group_rows.start) as usize;
            let selected = std::iter::once(within(rows.start)..within(rows.end));
            builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(
                selected,
                within(group_rows.end),
            ));
        }
        let mut cells = Vec::new();
        if let Some(side) = &file.side {
            let limit = RangeFilter {
                column: exact::ROW.to_owned(),
                values: rows.start as i64..=rows.end as i64 - 1,
            };
            let table = Table {
                files: vec![Arc::clone(side)],
            };
            table
                .read(&(0..table.rows()), exact::columns(), &[limit])?
                .try_for_each(|chunk| exact::decode(&chunk?, &mut cells))?;
            cells.retain(|cell| rows.contains(&cell.row));
        }
        let decoder = builder.build().reading(&file.path)?;
        Ok(Self {
            file,
            decoder,
            wanted,
            next_row: rows.start,
            exact: cells.into_iter().peekable(),
        })
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        loop {
            cancel::check()?;
            match self
                .decoder
                .try_decode()
                .map_err(|cause| self.file.damaged(cause))?
            {
                DecodeResult::Finished => return Ok(None),
                DecodeResult::Data(batch) => return self.chunk(&batch).map(Some),
                DecodeResult::NeedsData(ranges) => {
                    if ranges
                        .iter()
                        .any(|range| range.start > range.end || range.end > self.file.listing.bytes)
                    {
                        return Err(self.file.damaged("its footer points outside the file"));
                    }
                    let bytes = self.file.path.read_ranges(&ranges)?;
                    self.decoder
                        .push_ranges(ranges, bytes)
                        .reading(&self.file.path)?;
                }
            }
        }
    }

    fn chunk(&mut self, batch: &RecordBatch) -> Result<Chunk> {
        let (first, rows) = (self.next_row, batch.num_rows());
        self.next_row += rows as u64;
        let array = |column: &ColumnRequest| match (
            &column.constant,
            position(batch.schema_ref(), &column.name),
        ) {
            (Some(text), _) => repeat_text(text, rows),
            (None, Some(stored)) => Arc::clone(batch.column(stored)),
            (None, None) => new_null_array(&column.kind.arrow(), rows),
        };
        let rowids = Int64Array::from_iter_values(
            (first..self.next_row).map(|row| (self.file.first_row + row) as i64),
        );
        let mut chunk = Chunk {
            rowids,
            columns: self.wanted.iter().map(array).collect(),
            odd: Vec::new(),
        };
        while let Some(cell) = self.exact.next_if(|cell| cell.row < self.next_row) {
            let column = self
                .wanted
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(&cell.column));
            chunk.odd.extend(column.map(|column| OddCell {
                row: cell.row.saturating_sub(first) as usize,
                column,
                value: cell.value,
            }));
        }
        for (column, wanted) in self.wanted.iter().enumerate() {
            match Kind::of_arrow(chunk.columns[column].data_type()) {
                None => {
                    return Err(self.file.damaged(format!(
                        "column {} has a type that rankfold never writes",
                        wanted.name
                    )));
                }
                Some(kind) if kind != wanted.kind && wanted.constant.is_none() => {
                    chunk.rewrite(column, wanted.kind, |_, _| None)
                }
                Some(_) => {}
            }
        }
        Ok(chunk)
    }
}

fn position(schema: &Schema, name: &str) -> Option<usize> {
    schema
        .fields()
        .iter()
        .position(|field| field.name().eq_ignore_ascii_case(name))
}
