//! A result as Arrow batches, through Arrow's C stream interface, which pins no version of Arrow.

use std::ffi::c_void;
use std::fmt;

use arrow::ffi_stream::FFI_ArrowArrayStream;

use super::batches::Batches;

/// An `ArrowArrayStream` of the
/// [C stream interface](https://arrow.apache.org/docs/format/CStreamInterface.html).
///
/// Columns are `Int64`, `Float64`, `Utf8View` or `BinaryView`. Releasing the stream, or dropping
/// it, stops the statement.
#[repr(transparent)]
pub struct ArrowStream(FFI_ArrowArrayStream);

impl ArrowStream {
    /// The `struct ArrowArrayStream *` to give to a consumer, valid while `self` stays in place.
    ///
    /// A consumer moves the stream out, as `ArrowArrayStreamReader::from_raw` of the crate `arrow`
    /// does. Dropping `self` afterwards does nothing.
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        std::ptr::from_mut(&mut self.0).cast()
    }

    pub(super) fn of(batches: Batches) -> Self {
        Self(FFI_ArrowArrayStream::new(Box::new(batches)))
    }
}

impl fmt::Debug for ArrowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrowStream").finish_non_exhaustive()
    }
}
