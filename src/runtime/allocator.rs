//! mimalloc keeps freed memory for a second, and seldom reuses it for blocks of another size. So
//! work that frees much and then builds something else would hold both at once.

use mimalloc as _;

/// Does nothing in a program with another allocator.
#[expect(unsafe_code, reason = "mimalloc's crate has no such call")]
pub fn release_freed_memory() {
    unsafe extern "C" {
        safe fn mi_collect(force: bool);
    }
    mi_collect(true);
}
