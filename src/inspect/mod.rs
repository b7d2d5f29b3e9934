//! What a run holds, and whether it is sound.
//!
//! Everything here reads the tables directly, without the SQL engine, and returns plain data for
//! others to print.

pub mod anomaly;
pub mod check;
pub mod info;
mod rows;
