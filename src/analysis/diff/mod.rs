//! What changed between two runs, and whether that is more than noise.
//!
//! `ledger` has the plain totals by name. `reading` cuts each name's time into the parts of a run
//! and its ranks, from which `estimate` tells a change and its noise. `pairing` finds the
//! predecessors of renamed kernels, `judge` gives the verdicts, and `render` words them. Each run
//! is reduced by itself, so the two need share neither ranks nor clocks.

mod change;
mod estimate;
mod judge;
mod ledger;
mod noise;
mod pairing;
mod places;
mod reading;
mod regions;
pub mod render;
mod series;

pub use change::{Change, Compared, Measure, Verdict};
pub use judge::{Request, compare};
