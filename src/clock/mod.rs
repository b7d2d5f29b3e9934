//! Puts the clocks of all hosts on one timeline, by collectives, a marker, or given offsets.
//!
//! The processes of a host share its clock, so each method gives one line for each host. No row is
//! rewritten here: a partition applies its line as it is read.

mod alignment;
mod collectives;
mod fit;
mod moment;
mod network;
mod offsets;
mod offsets_text;
mod series;

pub use alignment::{Alignment, apply};
