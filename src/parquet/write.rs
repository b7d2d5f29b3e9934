//! Encodes row groups on many threads and appends them to a file in order.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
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
use sha2::{Digest, Sha256};

use super::Listing;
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
    columns: Vec<EncodedColumn>,
    exact: Vec<ExactCell>,
    pub rows: u64,
}

enum EncodedColumn {
    General(Box<ArrowColumnChunk>),
    Constant(Constant),
}

/// A column of the row group in the making. It reaches the general writer only once two values differ.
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
            if column.kind == Kind::Real
                || column.kind == Kind::Integer && CLIMBING.contains(&column.name.as_str())
            {
                let encoding = if column.kind == Kind::Real {
                    ColumnEncoding::BYTE_STREAM_SPLIT
                } else {
                    ColumnEncoding::DELTA_BINARY_PACKED
                };
                properties = properties
                    .set_column_dictionary_enabled(path.clone(), false)
                    .set_column_encoding(path, encoding);
            }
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

    pub fn encode(&self, chunks: impl IntoIterator<Item = Result<Chunk>>) -> Result<Encoded> {
        let (mut exact, mut rows) = (Vec::new(), 0);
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
        let (mut columns, mut rows): (Vec<_>, _) = (
            writers
                .into_iter()
                .map(|writer| Column {
                    writer,
                    constant: None,
                })
                .collect(),
            0,
        );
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

struct Hashing<W> {
    out: W,
    hasher: Sha256,
    bytes: u64,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub struct FileWriter<W: Write + Send = BufWriter<File>> {
    file: SerializedFileWriter<Hashing<W>>,
    path: PathBuf,
    /// What errors call the output.
    name: PathBuf,
    rows: u64,
}

impl FileWriter {
    /// Creates `folder/path`, which its listing calls `path`.
    pub fn create(folder: &Path, path: &Path, name: &Path, encoding: &Encoding) -> Result<Self> {
        let whole = folder.join(path);
        // `folder` itself is never made: once a cancelled job has removed it, late tasks must fail.
        let inner: Vec<&Path> = path
            .ancestors()
            .skip(1)
            .filter(|inner| !inner.as_os_str().is_empty())
            .collect();
        inner
            .iter()
            .rev()
            .for_each(|inner| drop(fs::create_dir(folder.join(inner))));
        let file = BufWriter::with_capacity(256 << 10, File::create_new(&whole).writing(name)?);
        Ok(Self {
            path: path.to_owned(),
            ..Self::new(file, name, encoding)?
        })
    }
}

impl<W: Write + Send> FileWriter<W> {
    pub fn new(out: W, name: &Path, encoding: &Encoding) -> Result<Self> {
        let file = open(
            Hashing {
                out,
                hasher: Sha256::new(),
                bytes: 0,
            },
            &encoding.schema,
            &encoding.properties,
        )?;
        Ok(Self {
            file,
            path: PathBuf::new(),
            name: name.to_owned(),
            rows: 0,
        })
    }

    pub fn append(&mut self, group: Encoded) -> Result<()> {
        if group.rows == 0 {
            return Ok(());
        }
        self.rows += group.rows;
        let descriptors = self.file.schema_descr().columns().to_vec();
        let mut writer = self.file.next_row_group().writing(&self.name)?;
        for (column, descriptor) in group.columns.into_iter().zip(descriptors) {
            match column {
                EncodedColumn::General(chunk) => chunk.append_to_row_group(&mut writer),
                EncodedColumn::Constant(value) => value
                    .encode(group.rows, descriptor)
                    .and_then(|(bytes, closed)| writer.append_column(&bytes, closed)),
            }
            .writing(&self.name)?;
        }
        writer.close().map(drop).writing(&self.name)
    }

    pub fn bytes(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    pub fn finish(self) -> Result<Listing> {
        let mut out = self.file.into_inner().writing(&self.name)?;
        out.flush().writing(&self.name)?;
        Ok(Listing {
            path: self.path,
            rows: self.rows,
            bytes: out.bytes,
            sha256: hex::encode(out.hasher.finalize()),
            exact_cells: None,
        })
    }
}

/// A table's file in a package, and its side file once a cell needs one.
pub struct TableWriter {
    folder: PathBuf,
    main: FileWriter,
    side: Option<(Encoding, FileWriter)>,
}

impl TableWriter {
    pub fn create(folder: &Path, path: &Path, name: &Path, encoding: &Encoding) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            main: FileWriter::create(folder, path, name, encoding)?,
            side: None,
        })
    }

    pub fn append(&mut self, group: Encoded) -> Result<()> {
        if !group.exact.is_empty() {
            let (encoding, side) = match &mut self.side {
                Some(side) => side,
                none => {
                    let (encoding, path) = (
                        Encoding::new(&exact::columns())?,
                        Path::new(exact::FOLDER).join(&self.main.path),
                    );
                    let side = FileWriter::create(&self.folder, &path, &self.main.name, &encoding)?;
                    none.insert((encoding, side))
                }
            };
            side.append(
                encoding.encode_arrays([Ok(exact::encode(&group.exact, self.main.rows))])?,
            )?;
        }
        self.main.append(group)
    }

    pub fn finish(self) -> Result<Listing> {
        let exact_cells = self
            .side
            .map(|(_, side)| side.finish().map(Box::new))
            .transpose()?;
        Ok(Listing {
            exact_cells,
            ..self.main.finish()?
        })
    }
}
