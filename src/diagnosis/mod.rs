//! Why a job is slow, and what fixing each cause is worth.
//!
//! 1. `job::peers` and `causes` find suspects by statistics, each with the change that would fix
//!    it.
//! 2. `program` turns each GPU's trace into nodes that wait for each other, and `graph` joins those
//!    through the transfers.
//! 3. `replay` computes all times again with one fix applied. What the steps lose is its price.
//!
//! Prices do not add up, since another chain takes over when one is shortened.

mod causes;
mod fix;
mod graph;
mod joins;
mod node;
mod path;
mod pricing;
mod program;
mod replay;
mod result;
mod step_times;
mod study;

pub use path::{Stretch, StretchKind};
pub use result::{Breakdown, Cause, CauseKind, Diagnosis, WORTH_FIXING_PERCENT};
pub use step_times::StepTime;
pub use study::{Study, critical_path, diagnose, study};
