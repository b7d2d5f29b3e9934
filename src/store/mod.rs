//! Where bytes lie, on a disk or on S3, and how an output gets there whole or not at all.

pub mod disk;
mod journals;
pub mod lease;
mod location;
pub mod owner;
pub mod s3;
pub mod sorter;
pub mod spill;
pub mod staged;
mod workspace;

pub use location::Location;
