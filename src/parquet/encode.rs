//! Turns chunks into one compressed row group in memory.
//!
//! A row group depends on no file, so many threads encode at once and one only appends.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, Encoding as ColumnEncoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::exact::{self, ExactCell};
use super::pages::Pages;
use super::runs::Runs;
use super::words::Words;
use crate::cells::{Chunk, ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};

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
}

/// One row group, compressed and in memory.
pub struct Encoded {
    pub(super) columns: Vec<EncodedColumn>,
    pub(super) exact: Vec<ExactCell>,
    pub rows: u64,
}

pub(super) enum EncodedColumn {
    General(Box<ArrowColumnChunk>),
    Pages(Box<Pages>),
}

/// A column of the row group in the making. It gets a general writer only once it is neither a
/// few runs nor repeating values, since a writer costs more to set up than small groups to write.
enum Column {
    Runs(Runs),
    Words(Words),
    General(Box<ArrowColumnWriter>),
}

impl Column {
    fn write(
        &mut self,
        field: &FieldRef,
        array: &ArrayRef,
        properties: &Arc<WriterProperties>,
    ) -> Result<()> {
        let is_taken = match self {
            Self::General(writer) => return write_array(writer, field, array),
            Self::Runs(runs) => runs.push(array),
            Self::Words(words) => words.push(array),
        };
        if is_taken {
            return Ok(());
        }
        let next = match self {
            Self::Runs(_) if may_repeat(field) => Self::Words(Words::default()),
            _ => Self::General(Box::new(general_writer(field, properties)?)),
        };
        let earlier = std::mem::replace(self, next);
        let mut write = |array: ArrayRef| self.write(field, &array, properties);
        match earlier {
            Self::Runs(runs) => runs.arrays(field.data_type()).try_for_each(&mut write)?,
            Self::Words(words) => words.arrays(field.data_type()).try_for_each(&mut write)?,
            Self::General(_) => {}
        }
        write(Arc::clone(array))
    }

    fn close(self, field: &Field) -> Result<EncodedColumn> {
        let pages = match self {
            Self::Runs(runs) => runs.pages(field.data_type()),
            Self::Words(words) => words.pages(field.data_type()),
            Self::General(writer) => {
                return Ok(EncodedColumn::General(Box::new(writer.close().or_bug()?)));
            }
        };
        Ok(EncodedColumn::Pages(Box::new(pages.or_bug()?)))
    }
}

fn may_repeat(field: &Field) -> bool {
    match field.data_type() {
        DataType::Int64 => !CLIMBING.contains(&field.name().as_str()),
        other => *other == DataType::Utf8View,
    }
}

/// The library makes writers only for whole files, so this is that of a file with one column.
fn general_writer(
    field: &FieldRef,
    properties: &Arc<WriterProperties>,
) -> Result<ArrowColumnWriter> {
    let schema = Arc::new(Schema::new([Arc::clone(field)]));
    let file = open(io::sink(), &schema, properties)?;
    let factory = ArrowRowGroupWriterFactory::new(&file, schema);
    let writer = factory.create_column_writers(0).or_bug()?.pop();
    writer.ok_or_else(|| Error::internal("a column has no writer"))
}

fn write_array(writer: &mut ArrowColumnWriter, field: &Field, array: &ArrayRef) -> Result<()> {
    let leaves = compute_leaves(field, array).or_bug()?;
    leaves
        .iter()
        .try_for_each(|leaf| writer.write(leaf))
        .or_bug()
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
                // Reals keep the default, since Spark 3.5 cannot read BYTE_STREAM_SPLIT.
                Kind::Integer if CLIMBING.contains(&column.name.as_str()) => {
                    ColumnEncoding::DELTA_BINARY_PACKED
                }
                _ => continue,
            };
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_encoding(path, encoding);
        }
        Ok(Self {
            schema,
            properties: Arc::new(properties.build()),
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
        let fields = self.schema.fields();
        let mut columns: Vec<Column> = fields
            .iter()
            .map(|_| Column::Runs(Runs::default()))
            .collect();
        let mut rows = 0;
        for arrays in batches {
            let arrays = arrays?;
            for ((column, field), array) in columns.iter_mut().zip(fields).zip(&arrays) {
                column.write(field, array, &self.properties)?;
            }
            rows += arrays.first().map_or(0, |array| array.len() as u64);
        }
        let columns = columns
            .into_iter()
            .zip(fields)
            .map(|(column, field)| column.close(field))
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
