//! Collects cells into one Arrow array. This is the inner loop of every scan.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanBufferBuilder, Float64Array, Int64Array, StringViewArray,
    make_view,
};
use arrow::buffer::{Buffer, NullBuffer};

use super::{Cell, Kind, Value};

/// Longer values live in a buffer; shorter ones in the view itself.
const INLINE_BYTES: usize = 12;

pub struct ColumnBuilder {
    kind: Kind,
    integers: Vec<i64>,
    reals: Vec<f64>,
    views: Vec<u128>,
    bytes: Vec<u8>,
    /// Where the last long value starts in `bytes`, and its view: neighbours often repeat.
    last_long: (usize, u128),
    /// Stretches of rows.
    null_rows: Vec<Range<usize>>,
    odd: Vec<(usize, Value)>,
}

impl ColumnBuilder {
    pub fn new(kind: Kind, rows: usize) -> Self {
        let room = |used: bool| if used { rows } else { 0 };
        Self {
            kind,
            integers: Vec::with_capacity(room(kind == Kind::Integer)),
            reals: Vec::with_capacity(room(kind == Kind::Real)),
            views: Vec::with_capacity(room(kind >= Kind::Text)),
            bytes: Vec::new(),
            last_long: (0, 0),
            null_rows: Vec::new(),
            odd: Vec::new(),
        }
    }

    fn rows(&self) -> usize {
        self.integers.len() + self.reals.len() + self.views.len()
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) {
        match (cell, self.kind) {
            (Cell::Integer(value), Kind::Integer) => self.integers.push(value),
            (Cell::Real(value), Kind::Real) => self.reals.push(value),
            // Most JSON cells are `{}`.
            (Cell::Text(&[first @ ..0x80, second @ ..0x80]), Kind::Text) => self
                .views
                .push(2 | u128::from(first) << 32 | u128::from(second) << 40),
            (Cell::Text(bytes), Kind::Text)
                if bytes.is_ascii() || std::str::from_utf8(bytes).is_ok() =>
            {
                self.push_bytes(bytes);
            }
            (Cell::Blob(bytes), Kind::Blob) => self.push_bytes(bytes),
            (Cell::Null, _) => self.push_nulls(1),
            _ => self.push_odd(cell),
        }
    }

    #[inline(always)]
    pub fn push_integers(&mut self, values: impl Iterator<Item = i64>) {
        if self.kind == Kind::Integer {
            self.integers.extend(values);
        } else {
            for value in values {
                self.push_odd(Cell::Integer(value));
            }
        }
    }

    #[inline]
    pub fn push_nulls(&mut self, count: usize) {
        let rows = self.rows()..self.rows() + count;
        match self.kind {
            Kind::Integer => self.integers.resize(rows.end, 0),
            Kind::Real => self.reals.resize(rows.end, 0.0),
            Kind::Text | Kind::Blob => self.views.resize(rows.end, 0),
        }
        match self.null_rows.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => self.null_rows.push(rows),
        }
    }

    #[inline]
    fn push_bytes(&mut self, value: &[u8]) {
        if value.len() <= INLINE_BYTES {
            return self.views.push(make_view(value, 0, 0));
        }
        if !same_bytes(&self.bytes[self.last_long.0..], value) {
            // Callers finish a chunk long before the buffer nears 4 GiB, and a cell is under 2 GiB.
            self.last_long = (
                self.bytes.len(),
                make_view(value, 0, self.bytes.len() as u32),
            );
            self.bytes.extend_from_slice(value);
        }
        self.views.push(self.last_long.1);
    }

    #[cold]
    #[inline(never)]
    fn push_odd(&mut self, cell: Cell<'_>) {
        self.odd.push((self.rows(), cell.to_value()));
        match cell.cast(self.kind) {
            cast if cast.cell().kind() == Some(self.kind) => self.push(cast.cell()),
            _ => self.push_nulls(1),
        }
    }

    /// The array, and the exact values of its odd cells by row.
    #[expect(unsafe_code, reason = "checking the UTF-8 again would cost every scan")]
    pub fn finish(self) -> (ArrayRef, Vec<(usize, Value)>) {
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.rows());
            for nulls in &self.null_rows {
                valid.append_n(nulls.start - valid.len(), true);
                valid.append_n(nulls.len(), false);
            }
            valid.append_n(self.rows() - valid.len(), true);
            NullBuffer::new(valid.finish())
        });
        let buffers = |bytes: Vec<u8>| {
            if bytes.is_empty() {
                vec![]
            } else {
                vec![Buffer::from_vec(bytes)]
            }
        };
        let array: ArrayRef = match self.kind {
            Kind::Integer => Arc::new(Int64Array::new(self.integers.into(), nulls)),
            Kind::Real => Arc::new(Float64Array::new(self.reals.into(), nulls)),
            // SAFETY: `push` admits only valid UTF-8, and `push_bytes` makes every view from its
            // bytes.
            Kind::Text => Arc::new(unsafe {
                StringViewArray::new_unchecked(self.views.into(), buffers(self.bytes), nulls)
            }),
            Kind::Blob => Arc::new(BinaryViewArray::new(
                self.views.into(),
                buffers(self.bytes),
                nulls,
            )),
        };
        (array, self.odd)
    }
}

/// `==`, without a call for texts about as long as a guid.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    let middle = |bytes: &[u8]| bytes[(bytes.len() - 16) / 2..].first_chunk::<16>().copied();
    match a.len() {
        length if length != b.len() => false,
        16..48 => {
            a.first_chunk::<16>() == b.first_chunk()
                && a.last_chunk::<16>() == b.last_chunk()
                && middle(a) == middle(b)
        }
        _ => a == b,
    }
}

/// The one value that all of these have, if they do.
pub fn all_equal<T: PartialEq + Copy>(values: &[T]) -> Option<T> {
    let first = *values.first()?;
    values
        .chunks(256)
        .all(|part| part.iter().fold(true, |all, value| all & (*value == first)))
        .then_some(first)
}
