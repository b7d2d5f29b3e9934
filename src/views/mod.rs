//! The statements in `sql/`, as views over one run. SQL is never patched as text: what varies is a
//! declared parameter.

mod loader;
mod meanings;
mod public;

pub use loader::{View, load};
pub use meanings::meaning;
pub use public::{analyses, base_tables, public};
