//! Puts the clocks of all hosts on one timeline, by collectives, a marker, or given offsets.

mod alignment;
mod collectives;
mod fit;
mod offsets;

pub use alignment::{Alignment, apply};
