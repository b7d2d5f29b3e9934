//! `group_concat`, with its values in the order of their positions.
//!
//! A group's state is a run of entries, each a position, a length and a text. Merging two states
//! appends one to the other, and the entries are sorted only at the end. Values that nothing
//! can come between share one entry, with the separator in it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, Int64Array};
use arrow::buffer::Buffer;
use arrow::datatypes::Int64Type;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use foldhash::HashSet;

use crate::exec::{KeyIndex, Stop, numbers_all_rows};

/// SQLite refuses a longer text.
const MAX_TEXT_BYTES: usize = 1_000_000_000;
const OWN_BUFFER_BYTES: usize = 32 << 10;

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
    /// Where the last entry's text begins, and the position of its last value, while it may grow.
    open: Option<(usize, i64)>,
}

impl Group {
    /// No value that is still to come has a position from `complete_from` to this one.
    #[inline(always)]
    fn push(&mut self, position: i64, text: &[u8], separator: &[u8], complete_from: i64) {
        let state = &mut self.state;
        let start = match self.open {
            Some((start, last))
                if (complete_from..position).contains(&last)
                    && state.len() - start < MAX_TEXT_BYTES =>
            {
                match separator {
                    [byte] => state.push(*byte),
                    other => state.extend_from_slice(other),
                }
                start
            }
            _ => {
                state.extend_from_slice(&position.to_le_bytes());
                state.extend_from_slice(&0u32.to_le_bytes());
                state.len()
            }
        };
        state.extend_from_slice(text);
        let length = (state.len() - start) as u32;
        state[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        self.open = Some((start, position));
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

/// Calls `visit` with the text of each of `rows`.
fn each_text(
    values: &ArrayRef,
    rows: impl Iterator<Item = usize>,
    mut visit: impl FnMut(usize, Option<&[u8]>),
) {
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        let mut digits = itoa::Buffer::new();
        for row in rows {
            let number = integers.is_valid(row).then(|| integers.value(row));
            visit(row, number.map(|number| digits.format(number).as_bytes()));
        }
    } else {
        let texts = values.as_string_view();
        for row in rows {
            visit(
                row,
                texts.is_valid(row).then(|| texts.value(row).as_bytes()),
            );
        }
    }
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
    fn push(&mut self, group: usize, position: i64, text: Option<&[u8]>) {
        if self.unbroken.end != position || !numbers_all_rows(position) {
            self.unbroken.start = position - 1;
        }
        self.unbroken.end = position + 1;
        let Some(text) = text else {
            return;
        };
        // Distinct values stay apart, since they are compared once more at the end.
        let complete_from = if self.is_distinct {
            position
        } else {
            self.unbroken.start
        };
        let group = &mut self.groups[group];
        self.bytes -= group.state.capacity();
        group.push(position, text, self.separator.as_bytes(), complete_from);
        self.bytes += group.state.capacity();
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Vec<u8>> {
        let groups = groups.take_needed(&mut self.groups);
        let states: Vec<_> = groups.into_iter().map(|group| group.state).collect();
        self.bytes -= states.iter().map(Vec::capacity).sum::<usize>();
        states
    }

    fn text(&self, state: &[u8]) -> Result<Vec<u8>, Stop> {
        let mut entries: Vec<_> = entries(state).collect();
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
        Ok(texts.join(self.separator.as_bytes()))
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
        let rows = if self.is_distinct {
            first_rows(&arguments[0], groups, positions)
        } else {
            (0..groups.len()).collect()
        };
        each_text(&arguments[0], rows.into_iter(), |row, text| {
            self.push(groups[row], positions[row], text);
        });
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
        for (other, &group) in states[0].as_binary_view().iter().zip(groups) {
            let group = &mut self.groups[group];
            self.bytes -= group.state.capacity();
            group.state.extend(other.unwrap_or_default());
            group.open = None;
            self.bytes += group.state.capacity();
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let mut states = BinaryViewBuilder::new();
        for state in self.take(groups) {
            append_owned(&mut states, state)?;
        }
        Ok(vec![Arc::new(states.finish())])
    }

    fn evaluate(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        let mut texts = BinaryViewBuilder::new();
        for state in self.take(groups) {
            if state.is_empty() {
                texts.append_null();
            } else {
                append_owned(&mut texts, self.text(&state)?)?;
            }
        }
        Ok(Arc::new(texts.finish().to_string_view()?))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Group>() + self.bytes
    }
}
