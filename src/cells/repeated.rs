//! Columns that have one text in every row, as a process's guid does.
//!
//! Nearly every scan has one. So a thread keeps the last that it made, hands out slices of that,
//! and knows those again by their address, without a look at their rows.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, make_view};
use arrow::buffer::Buffer;
use arrow::datatypes::Int64Type;

use super::builder::all_equal;

/// No longer column is kept.
const MAX_KEPT_ROWS: usize = 1 << 14;
const MAX_KEPT_TEXT_BYTES: usize = 256;

thread_local! {
    static LAST: RefCell<Option<StringViewArray>> = const { RefCell::new(None) };
}

/// One text, stored once, in every row.
pub fn repeat_text(text: &str, rows: usize) -> ArrayRef {
    if !(1..=MAX_KEPT_ROWS).contains(&rows) || text.len() > MAX_KEPT_TEXT_BYTES {
        return Arc::new(make(text, rows));
    }
    LAST.with_borrow_mut(|last| {
        last.take_if(|last| last.len() < rows || last.value(0) != text);
        Arc::new(last.get_or_insert_with(|| make(text, rows)).slice(0, rows))
    })
}

#[expect(unsafe_code, reason = "checking the UTF-8 again would cost every scan")]
fn make(text: &str, rows: usize) -> StringViewArray {
    let views = vec![make_view(text.as_bytes(), 0, 0); rows];
    let buffers = vec![Buffer::from(text.as_bytes())];
    // SAFETY: every view is of the whole of the one buffer, which is a `str`.
    unsafe { StringViewArray::new_unchecked(views.into(), buffers, None) }
}

/// True only if there are rows, and all have the same text. Equal texts in several places give
/// false.
pub fn is_repeated(texts: &StringViewArray) -> bool {
    let address = |texts: &StringViewArray| texts.views().inner().data_ptr();
    let is_ours = LAST.with_borrow(|last| last.as_ref().map(address) == Some(address(texts)));
    texts.null_count() == 0 && !texts.is_empty() && (is_ours || all_equal(texts.views()).is_some())
}

/// True only if all rows are NULL, or have one integer or, as for [`is_repeated`], one text.
pub fn is_constant(array: &ArrayRef) -> bool {
    if array.null_count() > 0 {
        return array.null_count() == array.len();
    }
    match array.as_primitive_opt::<Int64Type>() {
        Some(integers) => all_equal(integers.values()).is_some(),
        None => array.as_string_view_opt().is_some_and(is_repeated),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_has_its_own_text_and_length() {
        let long = "a text too long for its view";
        for (text, rows) in [
            (long, 9),
            (long, 3),
            (long, 20),
            ("b", 2),
            ("b", 0),
            (long, 1),
        ] {
            let column = repeat_text(text, rows);
            assert_eq!(
                column.as_string_view(),
                &StringViewArray::from(vec![text; rows])
            );
            assert_eq!(is_repeated(column.as_string_view()), rows > 0);
            assert!(!is_repeated(&StringViewArray::from(vec![text, "other"])));
        }
    }
}
