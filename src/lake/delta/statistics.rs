//! A Parquet file's column statistics, as Delta's log holds them.
//!
//! Readers skip a file by them, so a bound that is not certain is left out.

use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde_json::{Map, Value as Json, json};

use crate::cells::{ColumnRequest, Kind};

/// A least or greatest value, of one of the three kinds that Delta compares.
#[derive(Clone, PartialEq, PartialOrd, serde::Serialize)]
#[serde(untagged)]
enum Extreme {
    Integer(i64),
    Real(f64),
    Text(String),
}

fn bounds(statistics: &Statistics) -> Option<[Extreme; 2]> {
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes?.to_vec()).ok().map(Extreme::Text);
    let real = |number: Option<&f64>| {
        number
            .copied()
            .filter(|number| number.is_finite())
            .map(Extreme::Real)
    };
    match statistics {
        Statistics::Int64(found) => {
            Some([*found.min_opt()?, *found.max_opt()?].map(Extreme::Integer))
        }
        Statistics::Double(found) => Some([real(found.min_opt())?, real(found.max_opt())?]),
        found => Some([text(found.min_bytes_opt())?, text(found.max_bytes_opt())?]),
    }
}

/// `None` unless every row group that holds a value has both.
fn column_bounds(footer: &ParquetMetaData, column: usize) -> Option<[Extreme; 2]> {
    let mut widest: Option<[Extreme; 2]> = None;
    for group in footer.row_groups() {
        let statistics = group.column(column).statistics()?;
        if statistics.null_count_opt() == Some(group.num_rows() as u64) {
            continue;
        }
        let [low, high] = bounds(statistics)?;
        let [least, greatest] = widest.get_or_insert_with(|| [low.clone(), high.clone()]);
        if low < *least {
            *least = low;
        }
        if high > *greatest {
            *greatest = high;
        }
    }
    widest
}

fn null_count(footer: &ParquetMetaData, column: usize) -> Option<u64> {
    let groups = footer.row_groups().iter();
    groups
        .map(|group| group.column(column).statistics()?.null_count_opt())
        .sum()
}

/// The JSON for the `stats` of an `add` action.
pub fn of(footer: &ParquetMetaData, columns: &[ColumnRequest]) -> String {
    let mut least = Map::new();
    let mut greatest = Map::new();
    let mut nulls = Map::new();
    for (position, column) in columns.iter().enumerate() {
        if column.kind == Kind::Blob {
            continue;
        }
        if let Some(count) = null_count(footer, position) {
            nulls.insert(column.name.clone(), Json::from(count));
        }
        if let Some([low, high]) = column_bounds(footer, position) {
            least.insert(column.name.clone(), json!(low));
            greatest.insert(column.name.clone(), json!(high));
        }
    }
    let statistics = json!({
        "numRecords": footer.file_metadata().num_rows(),
        "minValues": least,
        "maxValues": greatest,
        "nullCount": nulls,
    });
    statistics.to_string()
}
