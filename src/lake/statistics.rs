//! A Parquet file's column statistics, as Delta's log holds them.

use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde_json::{Map, Value as Json, json};

use crate::cells::{ColumnRequest, Kind};

/// A bound of one of the three kinds that Delta compares.
#[derive(Clone, PartialEq, PartialOrd, serde::Serialize)]
#[serde(untagged)]
enum Bound {
    Integer(i64),
    Real(f64),
    Text(String),
}

fn bounds(statistics: &Statistics) -> Option<[Bound; 2]> {
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes?.to_vec()).ok().map(Bound::Text);
    let real = |number: Option<&f64>| {
        number
            .copied()
            .filter(|number| number.is_finite())
            .map(Bound::Real)
    };
    match statistics {
        Statistics::Int64(found) => {
            Some([*found.min_opt()?, *found.max_opt()?].map(Bound::Integer))
        }
        Statistics::Double(found) => Some([real(found.min_opt())?, real(found.max_opt())?]),
        found => Some([text(found.min_bytes_opt())?, text(found.max_bytes_opt())?]),
    }
}

pub fn of(footer: &ParquetMetaData, columns: &[ColumnRequest]) -> String {
    let [mut least, mut greatest, mut nulls] = [Map::new(), Map::new(), Map::new()];
    for (position, column) in columns
        .iter()
        .enumerate()
        .filter(|(_, column)| column.kind != Kind::Blob)
    {
        let groups = footer
            .row_groups()
            .iter()
            .map(|group| (group.num_rows() as u64, group.column(position).statistics()));
        let null_count: Option<u64> = groups
            .clone()
            .map(|(_, statistics)| statistics?.null_count_opt())
            .sum();
        nulls.extend(null_count.map(|count| (column.name.clone(), Json::from(count))));
        let with_values = groups.filter(|(rows, statistics)| {
            statistics.and_then(Statistics::null_count_opt) != Some(*rows)
        });
        let all: Option<Vec<[Bound; 2]>> = with_values
            .map(|(_, statistics)| bounds(statistics?))
            .collect();
        let widest = all
            .into_iter()
            .flatten()
            .reduce(|[a, b], [c, d]| [if c < a { c } else { a }, if d > b { d } else { b }]);
        if let Some([low, high]) = widest {
            least.insert(column.name.clone(), json!(low));
            greatest.insert(column.name.clone(), json!(high));
        }
    }
    json!({ "numRecords": footer.file_metadata().num_rows(), "minValues": least, "maxValues": greatest, "nullCount": nulls }).to_string()
}
