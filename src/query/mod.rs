//! SQL over a run. SQLite checks each statement; DataFusion runs it if it can give SQLite's answer,
//! and embedded SQLite runs it otherwise.

mod advice;
pub mod catalog;
mod computed;
pub mod dialect;
mod embedded;
mod native;
mod session;
mod setup;
mod spelling;

pub use session::Session;
pub use setup::{Engine, Setup};
