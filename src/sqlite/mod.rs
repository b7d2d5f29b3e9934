//! The SQLite file format (<https://www.sqlite.org/fileformat2.html>), read and written page by page.
//!
//! Going through SQLite's cursor costs over ten times as much per row, and creating tables through SQL
//! is quadratic in their number. The library itself still explains table definitions to us, and reads
//! the rare files that the page reader declines.

pub mod build;
pub mod decode;
pub mod definition;
pub mod file;
pub mod index;
mod layout;
pub mod parameters;
pub mod record;
pub mod schema;
pub mod scratch;
mod shapes;
pub mod tokens;
pub mod tree;
pub mod writer;

#[cfg(test)]
mod tests;
