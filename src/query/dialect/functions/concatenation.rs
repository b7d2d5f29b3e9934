//! `group_concat`, with its values in the order of their positions.
//!
//! A group's state is a run of entries, each a position, a length and a text. Merged states are
//! only collected, and the entries are sorted only at the end. Values that nothing
//! can come between share one entry, with the separator in it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray, ByteView,
    Int64Array,
};
use arrow::buffer::Buffer;
use arrow::datatypes::Int64Type;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use foldhash::HashSet;

use crate::cells::{Cell, append_integer};
use crate::exec::{KeyIndex, Stop, numbers_all_rows};

/// SQLite refuses a longer text.
const MAX_TEXT_BYTES: usize = 1_000_000_000;
const OWN_BUFFER_BYTES: usize = 32 << 10;
const MAX_VALUES_PER_BUFFER: usize = 32;

pub struct Concatenation {
    separator: String,
    is_distinct: bool,
    groups: Vec<Group>,
    bytes: usize,
    /// The latest positions that came without a gap.
    unbroken: Range<i64>,
}

#[derive(Clone, Default)]
struct Group {
    state: Vec<u8>,
    /// Long states of others, which stay where they are.
    merged: Vec<Buffer>,
    /// Where the last entry's text begins, and the position of its last value, while it may grow.
    open: Option<(usize, i64)>,
}

impl Group {
    /// No value that is still to come has a position from `complete_from` to this one.
    #[inline(always)]
    fn push(&mut self, position: i64, value: Cell<'_>, separator: &[u8], complete_from: i64) {
        match &mut self.open {
            Some((start, last))
                if (complete_from..position).contains(last)
                    && self.state.len() - *start < MAX_TEXT_BYTES =>
            {
                *last = position;
                match separator {
                    [byte] => self.state.push(*byte),
                    other => self.state.extend_from_slice(other),
                }
            }
            _ => self.open_entry(position),
        }
        match value {
            Cell::Integer(number) => append_integer(number, &mut self.state),
            Cell::Text(text) => self.state.extend_from_slice(text),
            _ => {}
        }
    }

    fn open_entry(&mut self, position: i64) {
        self.close_entry();
        self.state.extend_from_slice(&position.to_le_bytes());
        self.state.extend_from_slice(&0u32.to_le_bytes());
        self.open = Some((self.state.len(), position));
    }

    /// An entry has no length before this.
    fn close_entry(&mut self) {
        if let Some((start, _)) = self.open.take() {
            let length = (self.state.len() - start) as u32;
            self.state[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        }
    }

    fn bytes(&self) -> usize {
        self.state.capacity() + self.merged.iter().map(Buffer::len).sum::<usize>()
    }

    fn entries(&self) -> impl Iterator<Item = (i64, &[u8])> {
        let merged = self.merged.iter().map(Buffer::as_slice);
        merged.chain([&self.state[..]]).flat_map(entries)
    }
}

/// Takes a long value's buffer as it is.
fn append_owned(values: &mut BinaryViewBuilder, value: Vec<u8>) -> EngineResult<()> {
    if value.len() < OWN_BUFFER_BYTES {
        values.append_value(value);
        return Ok(());
    }
    let length = i32::try_from(value.len()).map_err(|_| too_long())?;
    let buffer = values.append_block(Buffer::from_vec(value));
    Ok(values.try_append_view(buffer, 0, length as u32)?)
}

/// A long value as it lies, unless that would keep a far larger buffer alive.
fn long_value(values: &BinaryViewArray, row: usize) -> Option<Buffer> {
    let view = ByteView::from(values.views()[row]);
    let length = view.length as usize;
    if values.is_null(row) || length < OWN_BUFFER_BYTES {
        return None;
    }
    let buffer = &values.data_buffers()[view.buffer_index as usize];
    let is_fair_share = buffer.len() <= MAX_VALUES_PER_BUFFER * length;
    is_fair_share.then(|| buffer.slice_with_length(view.offset as usize, length))
}

fn too_long() -> Stop {
    Stop::Declined("a text of this length".to_owned())
}

fn entries(mut state: &[u8]) -> impl Iterator<Item = (i64, &[u8])> {
    std::iter::from_fn(move || {
        let (position, rest) = state.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let text;
        (text, state) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((i64::from_le_bytes(*position), text))
    })
}

/// For each value of each group, the row with the least position.
fn first_rows(values: &ArrayRef, groups: &[usize], positions: &[i64]) -> Vec<usize> {
    let groups = Int64Array::from_iter_values(groups.iter().map(|group| *group as i64));
    let keys = [Arc::clone(values), Arc::new(groups)];
    let mut rows: Vec<usize> = Vec::new();
    let ids = KeyIndex::default().add(&keys, values.len());
    for (row, id) in ids.into_iter().enumerate() {
        match rows.get_mut(id as usize) {
            Some(first) if positions[row] < positions[*first] => *first = row,
            Some(_) => {}
            None => rows.push(row),
        }
    }
    rows
}

impl Concatenation {
    pub fn new(separator: &str, is_distinct: bool) -> Self {
        Self {
            separator: separator.to_owned(),
            is_distinct,
            groups: Vec::new(),
            bytes: 0,
            unbroken: 0..0,
        }
    }

    #[inline(always)]
    fn push(&mut self, group: usize, position: i64, value: Option<Cell<'_>>) {
        if self.unbroken.end != position || !numbers_all_rows(position) {
            self.unbroken.start = position - 1;
        }
        self.unbroken.end = position + 1;
        let Some(value) = value else {
            return;
        };
        // Distinct values stay apart, since they are compared once more at the end.
        let complete_from = if self.is_distinct {
            position
        } else {
            self.unbroken.start
        };
        let group = &mut self.groups[group];
        let capacity = group.state.capacity();
        group.push(position, value, self.separator.as_bytes(), complete_from);
        if group.state.capacity() > capacity {
            self.bytes += group.state.capacity() - capacity;
        }
    }

    /// `values` are integers or texts.
    fn push_rows(
        &mut self,
        values: &ArrayRef,
        rows: impl Iterator<Item = usize>,
        groups: &[usize],
        positions: &[i64],
    ) {
        if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
            for row in rows {
                let number = integers.is_valid(row).then(|| integers.value(row));
                self.push(groups[row], positions[row], number.map(Cell::Integer));
            }
        } else {
            let texts = values.as_string_view();
            for row in rows {
                let text = texts.is_valid(row).then(|| texts.value(row));
                self.push(groups[row], positions[row], text.map(Cell::text));
            }
        }
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Group> {
        let mut groups = groups.take_needed(&mut self.groups);
        groups.iter_mut().for_each(Group::close_entry);
        self.bytes -= groups.iter().map(Group::bytes).sum::<usize>();
        groups
    }

    /// `None` for a group without values.
    fn text(&self, group: &Group) -> Result<Option<Vec<u8>>, Stop> {
        let mut entries: Vec<_> = group.entries().collect();
        entries.sort_by_key(|(position, _)| *position);
        if self.is_distinct {
            let mut seen = HashSet::default();
            entries.retain(|(_, text)| seen.insert(*text));
        }
        let texts: Vec<&[u8]> = entries.into_iter().map(|(_, text)| text).collect();
        let lengths = texts.iter().map(|text| text.len() + self.separator.len());
        if lengths.sum::<usize>() > MAX_TEXT_BYTES {
            return Err(too_long());
        }
        Ok((!texts.is_empty()).then(|| texts.join(self.separator.as_bytes())))
    }
}

impl GroupsAccumulator for Concatenation {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> EngineResult<()> {
        self.groups.resize(count, Group::default());
        let positions = arguments[1].as_primitive::<Int64Type>().values();
        let values = &arguments[0];
        if self.is_distinct {
            let rows = first_rows(values, groups, positions);
            self.push_rows(values, rows.into_iter(), groups, positions);
        } else {
            self.push_rows(values, 0..groups.len(), groups, positions);
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        _: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let rows: Vec<usize> = (0..arguments[0].len()).collect();
        let mut each_alone = Self::new(&self.separator, false);
        each_alone.update_batch(arguments, &rows, None, rows.len())?;
        each_alone.state(EmitTo::All)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        count: usize,
    ) -> EngineResult<()> {
        self.groups.resize(count, Group::default());
        let states = states[0].as_binary_view();
        for (row, &group) in groups.iter().enumerate() {
            let group = &mut self.groups[group];
            if let Some(other) = long_value(states, row) {
                self.bytes += other.len();
                group.merged.push(other);
            } else if states.is_valid(row) {
                self.bytes -= group.state.capacity();
                group.close_entry();
                group.state.extend(states.value(row));
                self.bytes += group.state.capacity();
            }
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let mut states = BinaryViewBuilder::new();
        for mut group in self.take(groups) {
            for other in &group.merged {
                group.state.extend_from_slice(other);
            }
            append_owned(&mut states, group.state)?;
        }
        Ok(vec![Arc::new(states.finish())])
    }

    fn evaluate(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        let mut texts = BinaryViewBuilder::new();
        for group in self.take(groups) {
            match self.text(&group)? {
                Some(text) => append_owned(&mut texts, text)?,
                None => texts.append_null(),
            }
        }
        Ok(Arc::new(texts.finish().to_string_view()?))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Group>() + self.bytes
    }
}
