//! `group_concat`, with its values in the order of their positions.
//!
//! A group's state is a run of entries, each a position, a length and a text. Merging two states
//! appends one to the other, and the entries are sorted only at the end.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, Int64Array, LargeBinaryArray,
};
use arrow::datatypes::Int64Type;
use datafusion::common::Result as EngineResult;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use foldhash::HashSet;

use crate::exec::{KeyIndex, Stop};

/// SQLite refuses a longer text.
const MAX_TEXT_BYTES: usize = 1_000_000_000;

pub struct Concatenation {
    separator: String,
    is_distinct: bool,
    groups: Vec<Vec<u8>>,
    bytes: usize,
}

fn push_entry(state: &mut Vec<u8>, position: i64, text: &[u8]) {
    state.extend_from_slice(&position.to_le_bytes());
    state.extend_from_slice(&(text.len() as u32).to_le_bytes());
    state.extend_from_slice(text);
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

/// Calls `visit` with the text of each of `rows` that is not null.
fn each_text(
    values: &ArrayRef,
    rows: impl Iterator<Item = usize>,
    mut visit: impl FnMut(usize, &[u8]),
) {
    let nulls = values.nulls();
    let rows = rows.filter(|row| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        let mut digits = itoa::Buffer::new();
        for row in rows {
            visit(row, digits.format(integers.value(row)).as_bytes());
        }
    } else {
        let texts = values.as_string_view();
        for row in rows {
            visit(row, texts.value(row).as_bytes());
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
        }
    }

    fn append(&mut self, group: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let state = &mut self.groups[group];
        self.bytes -= state.capacity();
        write(state);
        self.bytes += state.capacity();
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Vec<u8>> {
        let states = groups.take_needed(&mut self.groups);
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
            return Err(Stop::Declined("a text of this length".to_owned()));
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
        self.groups.resize(count, Vec::new());
        let positions = arguments[1].as_primitive::<Int64Type>().values();
        let rows = if self.is_distinct {
            first_rows(&arguments[0], groups, positions)
        } else {
            (0..groups.len()).collect()
        };
        each_text(&arguments[0], rows.into_iter(), |row, text| {
            self.append(groups[row], |state| push_entry(state, positions[row], text));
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
        self.groups.resize(count, Vec::new());
        for (other, &group) in states[0].as_binary::<i64>().iter().zip(groups) {
            self.append(group, |state| state.extend(other.unwrap_or_default()));
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let states = LargeBinaryArray::from_iter_values(self.take(groups));
        Ok(vec![Arc::new(states)])
    }

    fn evaluate(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        let mut texts = BinaryViewBuilder::new();
        for state in self.take(groups) {
            if state.is_empty() {
                texts.append_null();
            } else {
                texts.append_value(self.text(&state)?);
            }
        }
        Ok(Arc::new(texts.finish().to_string_view()?))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Vec<u8>>() + self.bytes
    }
}
