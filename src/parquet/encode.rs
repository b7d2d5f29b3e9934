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
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::deltas::Deltas;
use super::exact::{self, ExactCell};
use super::pages::Pages;
use super::runs::Runs;
use super::words::Words;
use crate::cells::{Chunk, ColumnRequest};
use crate::error::{Error, ErrorContext, Result};

/// Integer columns that mostly climb. A dictionary would only grow on them.
const CLIMBING: [&str; 10] = [
    "id",
    "start",
    "end",
    "timestamp",
    "event_id",
    "sample_id",
    "stack_id",
    "parent_stack_id",
    "dispatch_id",
    exact::ROW,
];

/// The durations of short calls take a few thousand values, with rare long ones that would widen
/// every delta. Those of kernels hardly repeat.
const DURATION: &str = "duration";
const MAX_REPEATED_DURATIONS: u16 = 1 << 13;
/// With more, the general writer's packed indexes take less room than our whole bytes.
const MAX_REPEATED_INTEGERS: u16 = 128;

/// How one table's columns become row groups.
#[derive(Clone)]
pub struct Encoding {
    schema: SchemaRef,
    properties: Arc<WriterProperties>,
    takes_all_integers_as_deltas: bool,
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

/// A row group in the making. It takes far less memory than its rows do as arrays.
pub struct RowGroup {
    encoding: Encoding,
    columns: Vec<Column>,
    pub rows: u64,
}

/// A column goes through these forms until one fits. The general writer comes last, since it costs
/// more to set up than small groups to write.
enum Column {
    Runs(Runs),
    Words(Words),
    Deltas(Deltas),
    General(Box<ArrowColumnWriter>),
}

impl Column {
    fn write(&mut self, field: &FieldRef, array: &ArrayRef, encoding: &Encoding) -> Result<()> {
        let is_taken = match self {
            Self::General(writer) => return write_array(writer, field, array),
            Self::Runs(runs) => runs.push(array),
            Self::Words(words) => words.push(array),
            Self::Deltas(deltas) => {
                deltas.push(array);
                true
            }
        };
        if is_taken {
            return Ok(());
        }
        let next = self.next_form(field, encoding)?;
        let earlier = std::mem::replace(self, next);
        let mut write = |array: ArrayRef| self.write(field, &array, encoding);
        match earlier {
            Self::Runs(runs) => runs.arrays(field.data_type()).try_for_each(&mut write)?,
            Self::Words(words) => words.arrays(field.data_type()).try_for_each(&mut write)?,
            Self::Deltas(_) | Self::General(_) => {}
        }
        write(Arc::clone(array))
    }

    fn next_form(&self, field: &FieldRef, encoding: &Encoding) -> Result<Self> {
        use DataType::{Int64, Utf8View};
        Ok(match (self, field.data_type(), field.name().as_str()) {
            (_, Int64, _) if encoding.takes_all_integers_as_deltas => {
                Self::Deltas(Deltas::default())
            }
            (_, Int64, name) if CLIMBING.contains(&name) => Self::Deltas(Deltas::default()),
            (Self::Runs(_), Int64, DURATION) => Self::Words(Words::new(MAX_REPEATED_DURATIONS)),
            (_, Int64, DURATION) => Self::Deltas(Deltas::default()),
            (Self::Runs(_), Int64 | Utf8View, _) => Self::Words(Words::new(MAX_REPEATED_INTEGERS)),
            _ => Self::General(Box::new(general_writer(field, &encoding.properties)?)),
        })
    }

    fn close(self, field: &Field) -> Result<EncodedColumn> {
        let pages = match self {
            Self::Runs(runs) => runs.pages(field.data_type()),
            Self::Words(words) => words.pages(field.data_type()),
            Self::Deltas(deltas) => deltas.pages(),
            Self::General(writer) => {
                return Ok(EncodedColumn::General(Box::new(writer.close().or_bug()?)));
            }
        };
        Ok(EncodedColumn::Pages(Box::new(pages.or_bug()?)))
    }
}

impl RowGroup {
    pub fn push(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let fields = self.encoding.schema.fields();
        for ((column, field), array) in self.columns.iter_mut().zip(fields).zip(arrays) {
            column.write(field, array, &self.encoding)?;
        }
        self.rows += arrays.first().map_or(0, |array| array.len() as u64);
        Ok(())
    }

    pub fn finish(self) -> Result<Encoded> {
        let columns = self.columns.into_iter().zip(self.encoding.schema.fields());
        let columns = columns.map(|(column, field)| column.close(field));
        Ok(Encoded {
            columns: columns.collect::<Result<_>>()?,
            exact: Vec::new(),
            rows: self.rows,
        })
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
        // Reals keep the default encoding, since Spark 3.5 cannot read BYTE_STREAM_SPLIT.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(8192)
            .set_data_page_row_count_limit(1 << 17);
        Ok(Self {
            schema,
            properties: Arc::new(properties.build()),
            takes_all_integers_as_deltas: false,
        })
    }

    /// The quickest to write, for columns whose names tell nothing.
    pub fn with_deltas_for_all_integers(self) -> Self {
        Self {
            takes_all_integers_as_deltas: true,
            ..self
        }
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
        let mut group = self.row_group();
        for arrays in batches {
            group.push(&arrays?)?;
        }
        group.finish()
    }

    pub fn row_group(&self) -> RowGroup {
        let fields = self.schema.fields().iter();
        RowGroup {
            encoding: self.clone(),
            columns: fields.map(|_| Column::Runs(Runs::default())).collect(),
            rows: 0,
        }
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
