//! What the processes of a job did together.
//!
//! `timeline` reads one process, and `matching` joins the communication of all into a [`Model`],
//! which alignment and every analysis share. `workload` sums up what each GPU did besides, and
//! `peers` compares those that do the same work. This lies below `clock` and `run`, since opening a
//! run aligns it by what is found here.

pub mod anomalies;
pub mod forest;
mod id_map;
pub mod interval;
mod layout;
pub mod line;
pub mod matching;
pub mod median;
pub mod model;
mod names;
pub mod operation;
pub mod peers;
pub mod sets;
mod settings;
mod short_name;
pub mod steps;
pub mod timeline;
pub mod times;
pub mod waits;
pub mod workload;

pub use layout::Layout;
pub use model::Model;
pub use names::CollectiveNames;
pub use settings::{Settings, StepNames};
pub use short_name::short_name;
pub use workload::Workload;
