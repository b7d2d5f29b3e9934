//! Turns chunks into one compressed row group in memory.
//!
//! A row group depends on no file, so many threads encode at once and one only appends.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, Encoding as ColumnEncoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::constant::Constant;
use super::exact::{self, ExactCell};
use crate::cells::{Chunk, ColumnRequest, Kind};
use crate::error::{ErrorContext, Result};

/// Integer columns that mostly climb. A dictionary would only grow on them.
const CLIMBING: [&str; 11] = [
    "id",
    "start",
    "end",
    "timestamp",
    "duration",
    "event_id",
    "sample_id",
    "stack_id",
    "parent_stack_id",
    "dispatch_id",
    exact::ROW,
];

/// How one table's columns become row groups.
pub struct Encoding {
    schema: SchemaRef,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
}

/// One row group, compressed and in memory.
pub struct Encoded {
    pub(super) columns: Vec<EncodedColumn>,
    pub(super) exact: Vec<ExactCell>,
    pub rows: u64,
}

pub(super) enum EncodedColumn {
    General(Box<ArrowColumnChunk>),
    Constant(Constant),
}

/// A column of the row group in the making. It reaches the general writer only once two values
/// differ.
struct Column {
    writer: ArrowColumnWriter,
    constant: Option<Constant>,
}

impl Column {
    fn write(
        &mut self,
        field: &Field,
        array: &ArrayRef,
        rows_before: usize,
    ) -> parquet::errors::Result<()> {
        if rows_before == 0 || self.constant.is_some() {
            let found = Constant::of(array);
            if found.is_some() && (rows_before == 0 || found == self.constant) {
                self.constant = found;
                return Ok(());
            }
        }
        let earlier = self
            .constant
            .take()
            .map(|constant| constant.repeat(rows_before));
        earlier.iter().chain([array]).try_for_each(|array| {
            compute_leaves(field, array)?
                .iter()
                .try_for_each(|leaf| self.writer.write(leaf))
        })
    }

    fn close(self) -> parquet::errors::Result<EncodedColumn> {
        Ok(match self.constant {
            Some(constant) => EncodedColumn::Constant(constant),
            None => EncodedColumn::General(Box::new(self.writer.close()?)),
        })
    }
}

impl Encoding {
    pub fn new(columns: &[ColumnRequest]) -> Result<Self> {
        let fields: Vec<Field> = columns
            .iter()
            .map(|column| Field::new(&column.name, column.kind.arrow(), true))
            .collect();
        let schema = Arc::new(Schema::new(fields));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(8192)
            .set_data_page_row_count_limit(1 << 17);
        for column in columns {
            let path = ColumnPath::from(column.name.as_str());
            let encoding = match column.kind {
                Kind::Real => ColumnEncoding::BYTE_STREAM_SPLIT,
                Kind::Integer if CLIMBING.contains(&column.name.as_str()) => {
                    ColumnEncoding::DELTA_BINARY_PACKED
                }
                _ => continue,
            };
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_encoding(path, encoding);
        }
        let properties = Arc::new(properties.build());
        let factory = ArrowRowGroupWriterFactory::new(
            &open(io::sink(), &schema, &properties)?,
            Arc::clone(&schema),
        );
        Ok(Self {
            schema,
            properties,
            factory,
        })
    }

    /// Begins a file for row groups of this encoding.
    pub(super) fn open<W: Write + Send>(&self, out: W) -> Result<SerializedFileWriter<W>> {
        open(out, &self.schema, &self.properties)
    }

    pub fn encode(&self, chunks: impl IntoIterator<Item = Result<Chunk>>) -> Result<Encoded> {
        let mut exact = Vec::new();
        let mut rows = 0;
        let batches = chunks.into_iter().map(|chunk| {
            let chunk = chunk?;
            let first = rows;
            rows += chunk.rows() as u64;
            exact.extend(chunk.odd.into_iter().map(|cell| ExactCell {
                row: first + cell.row as u64,
                column: self.schema.field(cell.column).name().clone(),
                value: cell.value,
            }));
            Ok(chunk.columns)
        });
        let encoded = self.encode_arrays(batches)?;
        Ok(Encoded { exact, ..encoded })
    }

    pub fn encode_arrays(
        &self,
        batches: impl IntoIterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<Encoded> {
        let writers = self.factory.create_column_writers(0).or_bug()?;
        let mut columns: Vec<_> = writers
            .into_iter()
            .map(|writer| Column {
                writer,
                constant: None,
            })
            .collect();
        let mut rows = 0;
        for arrays in batches {
            let arrays = arrays?;
            for ((column, field), array) in
                columns.iter_mut().zip(self.schema.fields()).zip(&arrays)
            {
                column.write(field, array, rows as usize).or_bug()?;
            }
            rows += arrays.first().map_or(0, |array| array.len() as u64);
        }
        let columns = columns
            .into_iter()
            .map(|column| column.close().or_bug())
            .collect::<Result<_>>()?;
        Ok(Encoded {
            columns,
            exact: Vec::new(),
            rows,
        })
    }
}

fn open<W: Write + Send>(
    out: W,
    schema: &Schema,
    properties: &Arc<WriterProperties>,
) -> Result<SerializedFileWriter<W>> {
    let root = ArrowSchemaConverter::new()
        .convert(schema)
        .or_bug()?
        .root_schema_ptr();
    SerializedFileWriter::new(out, root, Arc::clone(properties)).or_bug()
}
