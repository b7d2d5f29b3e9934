//! The SQLite connection of a session. It checks every statement and names its columns, keeps the
//! user's temporary views, and runs what DataFusion declines.
//!
//! The run's tables are declared empty, when first mentioned. To run a statement here, `inputs`
//! copies in just the columns that it reads, and `rows` hands on its result.

mod argument;
mod connection;
pub mod extras;
mod failure;
mod flattening;
mod guard;
mod inputs;
mod rows;
pub mod statistics;
mod user_tables;

pub use connection::Embedded;
pub use inputs::Inputs;
