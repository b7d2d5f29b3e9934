//! Our decoder against what the library's writer was given, on seeded random columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use super::open;
use crate::cells::{Chunk, Kind, Value};

fn any_column(random: &mut fastrand::Rng, kind: Kind) -> ArrayRef {
    let bits = random.u32(0..=64);
    let null_share = [0.0, 0.0, 0.01, 0.5, 1.0][random.usize(..5)];
    let mut rows = Vec::new();
    for _ in 0..random.usize(1..900) {
        let number = random.i64(..).checked_shr(64 - bits).unwrap_or(0);
        let text = format!("é{number}").repeat(number as usize % 4);
        let value = match kind {
            _ if random.f64() < null_share => Value::Null,
            Kind::Integer => number.into(),
            Kind::Real => (number as f64 / 3.0).into(),
            Kind::Text => text.into(),
            Kind::Blob => Value::Blob(text.bytes().map(|byte| !byte).collect()),
        };
        let repeats = if random.u8(..50) == 0 { 70 } else { 1 };
        rows.extend(vec![vec![value]; repeats]);
    }
    Chunk::of_rows(&[kind], &rows).columns.remove(0)
}

fn zstd() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()))
}

fn any_settings(random: &mut fastrand::Rng, kind: Kind) -> WriterPropertiesBuilder {
    let settings = zstd()
        .set_write_batch_size(50)
        .set_data_page_row_count_limit(random.usize(1..1500))
        .set_dictionary_page_size_limit(1 << random.u8(6..16))
        .set_dictionary_enabled(random.bool());
    match kind {
        Kind::Integer if random.bool() => settings.set_encoding(Encoding::DELTA_BINARY_PACKED),
        _ => settings,
    }
}

fn written(column: &ArrayRef, settings: WriterPropertiesBuilder) -> (ColumnChunkMetaData, Bytes) {
    let batch = RecordBatch::try_from_iter_with_nullable([("c", Arc::clone(column), true)]);
    let batch = batch.unwrap();
    let mut file = Vec::new();
    let mut writer =
        ArrowWriter::try_new(&mut file, batch.schema(), Some(settings.build())).unwrap();
    writer.write(&batch).unwrap();
    let chunk = writer.close().unwrap().row_group(0).column(0).clone();
    let (start, length) = chunk.byte_range();
    let bytes = Bytes::from(file).slice(start as usize..(start + length) as usize);
    (chunk, bytes)
}

const KINDS: [Kind; 4] = [Kind::Integer, Kind::Real, Kind::Text, Kind::Blob];

#[test]
fn any_stretch_of_a_chunk_reads_as_it_was_written() {
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..900 {
        let kind = KINDS[(round % 6) % KINDS.len()];
        let column = any_column(&mut random, kind);
        let (chunk, bytes) = written(&column, any_settings(&mut random, kind));
        let mut reader = open(&chunk, bytes, column.len(), kind).unwrap();
        let mut at = random.usize(..column.len());
        reader.skip(at).unwrap();
        while at < column.len() {
            let rows = random.usize(1..=column.len() - at);
            let read = reader.read(rows).unwrap();
            read.to_data().validate_full().unwrap();
            assert_eq!(&read, &column.slice(at, rows), "round {round}");
            at += rows;
        }
        assert!(reader.read(1).is_none());
    }
}

#[test]
fn a_damaged_chunk_gives_a_valid_array_or_none() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut refused = 0;
    for round in 0..200 {
        let kind = KINDS[round % KINDS.len()];
        let column = any_column(&mut random, kind);
        let (chunk, bytes) = written(&column, any_settings(&mut random, kind));
        for _ in 0..20 {
            let mut damaged = bytes.to_vec();
            damaged[random.usize(..bytes.len())] = random.u8(..);
            let reader = open(&chunk, damaged.into(), column.len(), kind);
            match reader.and_then(|mut reader| reader.read(column.len())) {
                Some(read) => read.to_data().validate_full().unwrap(),
                None => refused += 1,
            }
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn other_chunks_are_left_to_the_library() {
    let column = any_column(&mut fastrand::Rng::with_seed(19), Kind::Real);
    let others = [
        WriterProperties::builder(),
        zstd().set_writer_version(WriterVersion::PARQUET_2_0),
        zstd()
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::BYTE_STREAM_SPLIT),
    ];
    for settings in others {
        let (chunk, bytes) = written(&column, settings);
        assert!(open(&chunk, bytes, column.len(), Kind::Real).is_none());
    }
}
