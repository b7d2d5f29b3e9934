//! What an Arrow array has for each row: eight bytes of a number, or the view of a text or blob.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, Float64Array, Int64Array, StringViewArray, make_view,
};
use arrow::buffer::{Buffer, NullBuffer};

use super::bits::PADDING;
use super::delta::Deltas;
use crate::cells::Kind;

/// The slots of some rows, and the pages that they point into.
#[derive(Default)]
pub struct Slots<S> {
    pub values: Vec<S>,
    pub buffers: Vec<Buffer>,
}

pub trait Slot: Copy + Default {
    /// Appends `count` values in the encoding `PLAIN`, and moves `at` past them.
    fn append_plain(
        slots: &mut Slots<Self>,
        page: &Buffer,
        at: &mut usize,
        count: usize,
        kind: Kind,
    ) -> Option<()>;

    fn append_deltas(_: &mut Vec<Self>, _page: &[u8], _: &mut Deltas, _count: usize) -> Option<()> {
        None
    }

    fn into_array(slots: Slots<Self>, nulls: Option<NullBuffer>, kind: Kind) -> Option<ArrayRef>;
}

fn without_padding(page: &[u8]) -> &[u8] {
    &page[..page.len() - PADDING]
}

impl Slot for i64 {
    fn append_plain(
        slots: &mut Slots<Self>,
        page: &Buffer,
        at: &mut usize,
        count: usize,
        _: Kind,
    ) -> Option<()> {
        let (words, _) = without_padding(page).get(*at..)?.as_chunks();
        let numbers = words.get(..count)?.iter().copied().map(Self::from_le_bytes);
        slots.values.extend(numbers);
        *at += count * size_of::<Self>();
        Some(())
    }

    fn append_deltas(
        values: &mut Vec<Self>,
        page: &[u8],
        deltas: &mut Deltas,
        count: usize,
    ) -> Option<()> {
        deltas.append(page, count, values)
    }

    fn into_array(slots: Slots<Self>, nulls: Option<NullBuffer>, kind: Kind) -> Option<ArrayRef> {
        let words = Buffer::from_vec(slots.values);
        Some(match kind {
            Kind::Real => Arc::new(Float64Array::new(words.into(), nulls)),
            _ => Arc::new(Int64Array::new(words.into(), nulls)),
        })
    }
}

impl Slot for u128 {
    fn append_plain(
        slots: &mut Slots<Self>,
        page: &Buffer,
        at: &mut usize,
        count: usize,
        kind: Kind,
    ) -> Option<()> {
        let buffer = u32::try_from(slots.buffers.len()).ok()?;
        slots.buffers.push(page.clone());
        for _ in 0..count {
            let (length, rest) = without_padding(page).get(*at..)?.split_first_chunk()?;
            let value = rest.get(..u32::from_le_bytes(*length) as usize)?;
            if kind == Kind::Text && !value.is_ascii() {
                std::str::from_utf8(value).ok()?;
            }
            *at += length.len();
            let offset = u32::try_from(*at).ok()?;
            slots.values.push(make_view(value, buffer, offset));
            *at += value.len();
        }
        Some(())
    }

    #[expect(unsafe_code, reason = "checking the UTF-8 again would cost every scan")]
    fn into_array(slots: Slots<Self>, nulls: Option<NullBuffer>, kind: Kind) -> Option<ArrayRef> {
        let views = slots.values.into();
        if kind != Kind::Text {
            let blobs = BinaryViewArray::try_new(views, slots.buffers, nulls).ok()?;
            return Some(Arc::new(blobs));
        }
        // SAFETY: each view is zero, or `append_plain` made it of valid UTF-8 in the buffer that it
        // names. Slots that take views from a dictionary begin with that dictionary's buffers.
        let texts = unsafe { StringViewArray::new_unchecked(views, slots.buffers, nulls) };
        Some(Arc::new(texts))
    }
}
