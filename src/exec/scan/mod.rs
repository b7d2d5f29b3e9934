//! Our tables as DataFusion scans them for SQL.
//!
//! A join on `guid` and `id` is folded into the scan as a lookup within one process, which needs no
//! hash table over the whole run and no exchange between threads.

mod data_file;
mod id_index;
mod lookup;
mod lookup_column;
mod name_filter;
mod odd_cells;
mod provider;
mod pruning;
mod reading;
mod repeated_reads;
mod scanner;
mod shared_lookups;
mod table;

pub use data_file::DataFile;
pub use odd_cells::OddCells;
#[cfg(feature = "cluster")]
pub use reading::{Reading, Task};
pub use repeated_reads::RepeatedReads;
#[cfg(feature = "cluster")]
pub use scanner::Scanner;
pub use table::{Rows, Scan};
