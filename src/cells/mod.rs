//! SQLite's dynamically typed cells, and how they are held in statically typed Arrow columns.
//!
//! A column has one [`Kind`]. A cell of another storage class is *odd*: the array holds what
//! SQLite's `CAST` makes of it, and the chunk keeps the exact cell beside the array, so nothing is
//! lost.

mod answer;
mod builder;
mod chunk;
mod digits;
mod id_set;
mod kind;
mod range_filter;
mod repeated;
mod value;

pub use answer::{Answer, Forward, Sink};
pub use builder::{ColumnBuilder, all_equal, same_bytes};
pub use chunk::{Chunk, Chunks, ColumnCells, ColumnRequest, Integers, OddCell};
pub use digits::append_integer;
pub use id_set::{FastMap, IdSet};
pub use kind::Kind;
pub use range_filter::RangeFilter;
pub use repeated::{is_constant, is_repeated, repeat_text};
pub use value::{Cell, Value, with_sqlite};
