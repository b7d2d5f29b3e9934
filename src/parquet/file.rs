//! One Parquet file, which is compared with its listing before any of its rows is believed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};

use super::blocks;
use super::listing::{Listing, Tail};
#[cfg(feature = "lake")]
use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::store::Location;

/// A local file without checksums of its blocks is hashed whole, up to this size.
const ALWAYS_VERIFIED_BYTES: u64 = 32 << 20;
const MAX_KEPT_BYTES: u64 = 16 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct File {
    pub path: Location,
    pub listing: Listing,
    /// In its table's numbering.
    pub first_row: u64,
    /// The file of its exact cells.
    pub side: Option<Arc<File>>,
    /// The names of its columns, where an index lists them.
    columns: Option<Arc<[String]>>,
    // Only success is remembered: a failure may pass, and a shell's next query must try again.
    #[serde(skip)]
    footer: OnceLock<ArrowReaderMetadata>,
    #[serde(skip)]
    verified: OnceLock<()>,
    /// All row groups, if they are tiny. Every process reads its few rows of such a table.
    #[serde(skip)]
    kept: OnceLock<Bytes>,
}

impl File {
    pub fn new(
        folder: &Location,
        listing: &Listing,
        first_row: u64,
        columns: Option<Arc<[String]>>,
    ) -> Arc<Self> {
        let side = listing.exact_cells.as_ref();
        Arc::new(Self {
            // A cluster's executors do not share our working folder.
            path: folder.join(&listing.path).absolute(),
            listing: listing.clone(),
            first_row,
            side: side.map(|side| Self::new(folder, side, 0, None)),
            columns,
            footer: OnceLock::new(),
            verified: OnceLock::new(),
            kept: OnceLock::new(),
        })
    }

    /// In its table's numbering.
    pub fn end_row(&self) -> u64 {
        self.first_row + self.listing.rows
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        damaged(&self.path, cause)
    }

    pub fn verify(&self) -> Result<()> {
        if self.listing.sha256.is_empty() || self.verified.get().is_some() {
            return Ok(());
        }
        if self.path.sha256()? != self.listing.sha256 {
            return Err(self.damaged("its SHA-256 checksum differs from the one in index.yaml"));
        }
        self.verified.get_or_init(|| ());
        Ok(())
    }

    pub fn footer(&self) -> Result<&ArrowReaderMetadata> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        let footer = self.read_footer()?;
        Ok(self.footer.get_or_init(|| footer))
    }

    fn read_footer(&self) -> Result<ArrowReaderMetadata> {
        let size = self.path.size()?;
        self.check_count("bytes", size.into(), self.listing.bytes)?;
        let metadata = Arc::new(match &self.listing.tail {
            Some(tail) => self.footer_in(tail, size)?,
            None => {
                if size <= ALWAYS_VERIFIED_BYTES && !self.path.is_remote() {
                    self.verify()?;
                }
                footer(&self.path, size)?
            }
        });
        let groups = metadata.row_groups().iter();
        let rows = groups.map(|group| i128::from(group.num_rows())).sum();
        self.check_count("rows", rows, self.listing.rows)?;

        let options = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let plain =
            ArrowReaderMetadata::try_new(Arc::clone(&metadata), options()).reading(&self.path)?;
        self.check_columns(plain.schema())?;
        let fields: Vec<Field> = plain.schema().fields().iter().map(as_views).collect();
        let schema = Arc::new(Schema::new(fields));
        ArrowReaderMetadata::try_new(metadata, options().with_schema(schema)).reading(&self.path)
    }

    fn footer_in(&self, tail: &Tail, size: u64) -> Result<ParquetMetaData> {
        let bytes = self.path.read_range(tail.offset.min(size)..size)?;
        if !blocks::is_intact_tail(tail, &bytes) {
            return Err(self.damaged("its footer's checksum differs from the one in index.yaml"));
        }
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes);
        footer.map_err(|cause| self.damaged(cause))
    }

    /// Parts of its row groups, checked if it has checksums of its blocks.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let tail = self.listing.tail.as_ref();
        let end = tail.map_or(self.listing.bytes, |tail| tail.offset);
        if (ranges.iter()).any(|range| range.start > range.end || range.end > end) {
            return Err(self.damaged("its footer points outside the file"));
        }
        let Some(tail) = tail else {
            return self.path.read_ranges(ranges);
        };
        let stretches = blocks::around(ranges, tail);
        let is_tiny = tail.offset <= MAX_KEPT_BYTES && stretches.first() == Some(&(0..tail.offset));
        let read = match self.kept.get().filter(|_| is_tiny) {
            Some(kept) => vec![kept.clone()],
            None => self.read_blocks(&stretches)?,
        };
        if is_tiny {
            self.kept.get_or_init(|| read[0].clone());
        }
        let part = |range: &Range<u64>| {
            let stretch = stretches.partition_point(|stretch| stretch.end < range.end);
            let within = |offset: u64| (offset - stretches[stretch].start) as usize;
            read[stretch].slice(within(range.start)..within(range.end))
        };
        Ok(ranges.iter().map(part).collect())
    }

    fn read_blocks(&self, stretches: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let footer = self.footer()?.metadata();
        let read = self.path.read_ranges(stretches)?;
        for (bytes, Range { start, end }) in read.iter().zip(stretches) {
            if !blocks::are_intact(footer, *start, bytes) {
                return Err(self.damaged(format!("bytes {start} to {end} fail their checksum")));
            }
        }
        Ok(read)
    }

    fn check_count(&self, unit: &str, found: i128, listed: u64) -> Result<()> {
        if found == i128::from(listed) {
            return Ok(());
        }
        Err(self.damaged(format!("it has {found} {unit}, where {listed} are listed")))
    }

    fn check_columns(&self, schema: &Schema) -> Result<()> {
        let Some(listed) = &self.columns else {
            return Ok(());
        };
        let mut stored = schema.fields().iter().map(|field| field.name());
        let cause = if let Some(name) = stored.find(|name| !listed.contains(name)) {
            format!("has the column {name}, which index.yaml does not list")
        } else if let Some(name) = listed.iter().find(|name| schema.index_of(name).is_err()) {
            format!("lacks the column {name}, which index.yaml lists")
        } else {
            return Ok(());
        };
        Err(Error::input(&self.path, cause))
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
