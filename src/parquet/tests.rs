//! Our pages of runs, words and deltas against the library's own, on seeded random columns.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Encoding, FileWriter};
use crate::cells::{Chunk, ColumnRequest, Kind, Value};

const KINDS: [Kind; 3] = [Kind::Integer, Kind::Text, Kind::Real];

/// The least and the greatest value, and the number of nulls.
type Bounds = (Option<Vec<u8>>, Option<Vec<u8>>, Option<u64>);

fn read(file: Vec<u8>) -> (Vec<ArrayRef>, Vec<Bounds>) {
    let options = parquet::arrow::arrow_reader::ArrowReaderOptions::new();
    let options = options.with_skip_arrow_metadata(true);
    let reader =
        ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(file), options).unwrap();
    let mut bounds = Vec::new();
    for column in reader.metadata().row_group(0).columns() {
        let found = column.statistics().unwrap();
        let least = found.min_bytes_opt().map(<[u8]>::to_vec);
        let most = found.max_bytes_opt().map(<[u8]>::to_vec);
        bounds.push((least, most, found.null_count_opt()));
    }
    let schema = reader.schema().clone();
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    let whole = concat_batches(&schema, &batches).unwrap();
    (whole.columns().to_vec(), bounds)
}

/// Of one value, but for a rare last row.
fn any_batch(random: &mut fastrand::Rng, distinct: i64) -> Vec<ArrayRef> {
    let row = |number: i64| match number {
        0 => vec![Value::Null; KINDS.len()],
        _ => vec![
            (number - 5).into(),
            format!("é{number}").repeat(number as usize % 9).into(),
            (number as f64).into(),
        ],
    };
    let mut rows = vec![row(random.i64(0..distinct)); random.usize(200..500)];
    if random.u8(..100) == 0 {
        rows.push(row(1));
    }
    Chunk::of_rows(&KINDS, &rows).columns
}

/// Its values repeat, in runs and apart, but with many distinct ones they outgrow a dictionary.
fn batch_of_words(random: &mut fastrand::Rng, distinct: i64) -> Vec<ArrayRef> {
    let mut rows = Vec::new();
    for _ in 0..random.usize(..1500) {
        let text = match random.i64(0..distinct) {
            0 => Value::Null,
            number => format!("é{number}").repeat(number as usize % 7).into(),
        };
        let repeats = if random.u8(..200) == 0 {
            random.usize(..150)
        } else {
            1
        };
        let number = Some(random.i64(-1..distinct / 4) << 40).filter(|number| *number != 0);
        rows.extend(vec![vec![number.into(), text, Value::Null]; repeats]);
    }
    Chunk::of_rows(&KINDS, &rows).columns
}

#[test]
fn runs_and_words_give_the_rows_and_statistics_of_the_general_writer() {
    let columns = KINDS.map(|kind| ColumnRequest::new(kind.sql(), kind));
    let mut random = fastrand::Rng::with_seed(14);
    for round in 0..80 {
        let distinct = 1 << random.u8(..8);
        let count = if round == 79 {
            100
        } else {
            1 << random.u8(..7)
        };
        let batch = |position: usize| match round {
            79 => batch_of_words(&mut random, 1 << 20),
            60.. if position > 0 => batch_of_words(&mut random, 8 * distinct),
            _ => any_batch(&mut random, distinct),
        };
        let batches: Vec<_> = (0..count).map(batch).collect();
        assert_same_as_general_writer(&columns, &batches);
    }
}

#[test]
fn deltas_give_the_rows_and_statistics_of_the_general_writer() {
    let columns = ColumnRequest::integers(&["start", "duration"]);
    let mut random = fastrand::Rng::with_seed(18);
    for bits in 0..64 {
        let null_share = [0, 0, 1, 50, 100][bits % 5];
        let longest = [3, 70, 300, 6000][bits % 4];
        let mut batch = |_| {
            let rows = 0..random.usize(1..longest);
            let numbers =
                rows.map(|_| (random.u8(..100) >= null_share).then(|| random.i64(..) >> bits));
            let array: ArrayRef = Arc::new(Int64Array::from_iter(numbers));
            vec![array; 2]
        };
        assert_same_as_general_writer(&columns, &[0; 5].map(&mut batch));
    }
}

fn assert_same_as_general_writer(columns: &[ColumnRequest], batches: &[Vec<ArrayRef>]) {
    let encoding = Encoding::new(columns).unwrap();
    let mut ours = Vec::new();
    let mut file = FileWriter::new(&mut ours, Path::new("ours"), &encoding).unwrap();
    let group = encoding.encode_arrays(batches.iter().cloned().map(Ok));
    file.append(group.unwrap()).unwrap();
    file.finish().unwrap();

    let named = |arrays: &Vec<ArrayRef>| {
        let pairs = columns.iter().zip(arrays);
        let named = pairs.map(|(column, array)| (&column.name, array.clone(), true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    };
    let mut plain = ArrowWriter::try_new(Vec::new(), named(&batches[0]).schema(), None).unwrap();
    for arrays in batches {
        plain.write(&named(arrays)).unwrap();
    }
    assert_eq!(read(ours), read(plain.into_inner().unwrap()));
}
