//! What a run holds, and whether it is sound.

pub mod check;
pub mod info;
