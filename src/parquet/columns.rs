//! Reads some columns of one row group, by our own decoder or else by the library's.
//!
//! Neither does any input itself. We fetch their byte ranges, from a disk or from S3.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::file::metadata::ColumnChunkMetaData;

use super::direct;
use super::file::File;
use super::parked::Readers;
use crate::cells::Kind;
use crate::error::{ErrorContext, Result};

/// A little under a power of two, since a decoder reserves some room beyond its rows.
pub const BATCH_ROWS: usize = 8000;

pub struct Columns {
    file: Arc<File>,
    decoder: Decoder,
    remaining_rows: usize,
}

enum Decoder {
    /// `None` once all rows are read.
    Direct(Option<Readers>),
    General(Box<ParquetPushDecoder>),
}

impl Columns {
    /// `columns` ascend, and `rows` count from the start of the row group.
    pub fn open(
        file: &Arc<File>,
        group: usize,
        columns: &[usize],
        rows: Range<usize>,
    ) -> Result<Self> {
        let decoder = match direct_readers(file, group, columns, rows.start)? {
            Some(readers) => Decoder::Direct(Some(readers)),
            None => Decoder::General(Box::new(general(file, group, columns, rows.clone())?)),
        };
        Ok(Self {
            file: Arc::clone(file),
            decoder,
            remaining_rows: rows.len(),
        })
    }

    /// The next rows of each column, and their number, which is at most [`BATCH_ROWS`].
    pub fn next_batch(&mut self) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let file = &self.file;
        match &mut self.decoder {
            Decoder::Direct(slot) => {
                let Some(mut open) = slot.take().filter(|_| self.remaining_rows > 0) else {
                    return Ok(None);
                };
                let rows = self.remaining_rows.min(BATCH_ROWS);
                let arrays = open.readers.iter_mut().map(|reader| reader.read(rows));
                let arrays = arrays.collect::<Option<_>>();
                let arrays = arrays.ok_or_else(|| file.damaged(MALFORMED))?;
                open.next_row += rows;
                self.remaining_rows -= rows;
                if self.remaining_rows > 0 {
                    *slot = Some(open);
                } else {
                    open.park();
                }
                Ok(Some((arrays, rows)))
            }
            Decoder::General(decoder) => loop {
                match decoder.try_decode().map_err(|cause| file.damaged(cause))? {
                    DecodeResult::Finished => return Ok(None),
                    DecodeResult::Data(batch) => {
                        let (_, arrays, rows) = batch.into_parts();
                        return Ok(Some((arrays, rows)));
                    }
                    DecodeResult::NeedsData(ranges) => {
                        let bytes = file.read_ranges(&ranges)?;
                        decoder.push_ranges(ranges, bytes).reading(&file.path)?;
                    }
                }
            },
        }
    }
}

const MALFORMED: &str = "it has a malformed page";

fn byte_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = chunk.dictionary_page_offset();
    let start = u64::try_from(start.unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

fn direct_readers(
    file: &Arc<File>,
    group: usize,
    columns: &[usize],
    first_row: usize,
) -> Result<Option<Readers>> {
    let mut open = Readers::resume(file, group, columns, first_row);
    if open.is_none() {
        open = new_readers(file, group, columns)?;
    }
    if let Some(open) = &mut open {
        for reader in &mut open.readers {
            let skipped = reader.skip(first_row - open.next_row);
            skipped.ok_or_else(|| file.damaged(MALFORMED))?;
        }
        open.next_row = first_row;
    }
    Ok(open)
}

fn new_readers(file: &Arc<File>, number: usize, columns: &[usize]) -> Result<Option<Readers>> {
    let footer = file.footer()?;
    let group = footer.metadata().row_group(number);
    let fields = footer.schema().fields();
    let is_flat = fields.iter().all(|field| !field.data_type().is_nested());
    if !is_flat {
        return Ok(None);
    }
    let ranges = columns.iter().map(|at| byte_range(group.column(*at)));
    let ranges: Option<Vec<_>> = ranges.collect();
    let ranges = ranges.ok_or_else(|| file.damaged("its footer points outside the file"))?;
    let mut readers = Vec::new();
    for (&column, bytes) in columns.iter().zip(file.read_ranges(&ranges)?) {
        let rows = group.num_rows() as usize;
        let kind = Kind::of_arrow(fields[column].data_type());
        let reader = kind.and_then(|kind| direct::open(group.column(column), bytes, rows, kind));
        let Some(reader) = reader else {
            return Ok(None);
        };
        readers.push(reader);
    }
    Ok(Some(Readers {
        file: Arc::downgrade(file),
        group: number,
        columns: columns.to_vec(),
        next_row: 0,
        readers,
    }))
}

fn general(
    file: &File,
    group: usize,
    columns: &[usize],
    rows: Range<usize>,
) -> Result<ParquetPushDecoder> {
    let footer = file.footer()?;
    let group_rows = footer.metadata().row_group(group).num_rows() as usize;
    let projection = ProjectionMask::roots(footer.parquet_schema(), columns.iter().copied());
    let selection = RowSelection::from_consecutive_ranges(std::iter::once(rows), group_rows);
    ParquetPushDecoderBuilder::new_with_metadata(footer.clone())
        .with_projection(projection)
        .with_row_groups(vec![group])
        .with_row_selection(selection)
        .with_batch_size(BATCH_ROWS)
        .build()
        .reading(&file.path)
}
