//! The same plans on Apache DataFusion Ballista.
//!
//! Executors pull their tasks, since push scheduling opens a port that cannot be made to check the
//! token.

mod client;
mod codec;
mod connection;
pub mod executor;
mod fetch;
mod job;
mod leases;
mod recovery;
mod replay;
pub mod scheduler;
mod token;
mod work;

pub use client::Cluster;
pub use token::Token;
