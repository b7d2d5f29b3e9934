//! Finds out which communication kernels of different GPUs are one transfer.
//!
//! 1. `traffic` reads each GPU's kernels and labels, and `lanes` splits them into sequences that
//!    belong to one group each.
//! 2. `links` lists the GPUs that should meet. By the `rhythm` of their lanes, `clocks` relates
//!    their times roughly.
//! 3. Labelled lanes know their group. `ties` tries the others on each axis of the layout, and
//!    `inference` or `world` says what that proves.
//! 4. `gather` turns the lanes of one group into transfers, and `claims` tests the user's layout.
//!
//! A wrong match does more harm than a missing one, so each step leaves out what it doubts.

mod build;
mod claims;
mod clocks;
mod gather;
mod inference;
mod labelled;
mod lanes;
mod links;
mod pairing;
mod pipeline;
pub mod rhythm;
mod ties;
mod traffic;
mod world;

pub use build::build;
pub use pairing::Beat;
