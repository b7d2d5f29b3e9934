//! The SQLite file format, read and written page by page.
//!
//! Going through SQLite's cursor costs over ten times as much per row, and creating tables through
//! SQL is quadratic in their number. The library itself still explains table definitions to us
//! (`definition`), and copies the rare files that the page reader declines (`scratch`).
//!
//! - Reading: `file` checks the header, `tree` walks a table's leaves, `record` finds a row's
//!   fields, and `decode` makes Arrow columns of them, helped by `shapes`.
//! - Writing: `writer` hands out pages, `build` and `index` fill them as b-trees, and `first_page`
//!   ends the file.
//!
//! The format is specified at <https://www.sqlite.org/fileformat2.html>.

pub mod build;
pub mod decode;
pub mod definition;
pub mod file;
mod first_page;
pub mod index;
pub mod layout;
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
