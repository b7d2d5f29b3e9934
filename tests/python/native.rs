//! The Python module, as `.ci/run` builds it for the tests.
//!
//! Test dependencies turn on features deep in the tree, so building the library alone would compile
//! DataFusion a second time. An example gets the same dependencies as `cargo test`.

use rankfold as _;
