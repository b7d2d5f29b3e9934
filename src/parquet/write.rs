//! Appends encoded row groups to a file, and hashes it on the way, so that it is never read back.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use parquet::file::writer::SerializedFileWriter;
use sha2::{Digest, Sha256};

use super::blocks::BlockHasher;
use super::encode::{Encoded, EncodedColumn, Encoding};
use super::exact;
use super::listing::Listing;
use crate::error::{ErrorContext, Result};

const SMALL_BYTES: u64 = 64 << 10;

struct Hashing<W> {
    out: W,
    hasher: Sha256,
    blocks: BlockHasher,
    bytes: u64,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.blocks.update(&bytes[..written]);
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
        for inner in inner.iter().rev() {
            let _ = fs::create_dir(folder.join(inner));
        }
        let file = BufWriter::with_capacity(256 << 10, File::create_new(&whole).writing(name)?);
        Ok(Self {
            path: path.to_owned(),
            ..Self::new(file, name, encoding)?
        })
    }
}

impl<W: Write + Send> FileWriter<W> {
    pub fn new(out: W, name: &Path, encoding: &Encoding) -> Result<Self> {
        let file = encoding.open(Hashing {
            out,
            hasher: Sha256::new(),
            blocks: BlockHasher::default(),
            bytes: 0,
        })?;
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
                EncodedColumn::Pages(pages) => pages
                    .into_chunk(descriptor)
                    .and_then(|(bytes, closed)| writer.append_column(&bytes, closed)),
            }
            .writing(&self.name)?;
        }
        writer.close().map(drop).writing(&self.name)
    }

    pub fn bytes(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    /// A small file is checked whole, and needs none.
    pub fn finish_with_block_checksums(mut self) -> Result<Listing> {
        if self.bytes() > SMALL_BYTES {
            self.file.flush().writing(&self.name)?;
            let checksums = self.file.inner_mut().blocks.end_blocks();
            self.file.append_key_value_metadata(checksums);
        }
        self.finish()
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
            tail: out.blocks.tail(),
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
                    let encoding = Encoding::new(&exact::columns())?;
                    let path = Path::new(exact::FOLDER).join(&self.main.path);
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
            ..self.main.finish_with_block_checksums()?
        })
    }
}
