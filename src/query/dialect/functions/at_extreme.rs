//! A bare column beside `min` or `max`: its value in the first row that has the extreme.
//!
//! Where every measure is null, SQLite is left with the last row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, new_empty_array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use crate::exec::ordered_integers;

/// Of two rows, the one with the lesser rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The measure, inverted for `max`, and the position.
    Measured(i64, i64),
    /// The inverted position.
    Unmeasured(i64),
    NoRow,
}

pub struct AtExtreme {
    is_max: bool,
    null: ScalarValue,
    ranks: Vec<Rank>,
    values: Vec<ScalarValue>,
    /// What the values hold on the heap.
    bytes: usize,
}

impl AtExtreme {
    pub fn new(is_max: bool, of: &DataType) -> EngineResult<Self> {
        Ok(Self {
            is_max,
            null: ScalarValue::try_from(of)?,
            ranks: Vec::new(),
            values: Vec::new(),
            bytes: 0,
        })
    }

    fn take_values(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        let values = groups.take_needed(&mut self.values);
        self.bytes -= values.iter().map(heap_bytes).sum::<usize>();
        if values.is_empty() {
            return Ok(new_empty_array(&self.null.data_type()));
        }
        ScalarValue::iter_to_array(values)
    }
}

fn heap_bytes(value: &ScalarValue) -> usize {
    value.size() - size_of::<ScalarValue>()
}

impl GroupsAccumulator for AtExtreme {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> EngineResult<()> {
        self.merge_batch(&self.convert_to_state(arguments, None)?, groups, count)
    }

    /// A state is the winning row, with a measure for which less is better.
    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        _: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let mut state = arguments.to_vec();
        state[1] = Arc::new(ordered_integers(&arguments[1], self.is_max));
        Ok(state)
    }

    fn merge_batch(
        &mut self,
        state: &[ArrayRef],
        groups: &[usize],
        count: usize,
    ) -> EngineResult<()> {
        self.ranks.resize(count, Rank::NoRow);
        self.values.resize(count, self.null.clone());
        let measures = state[1].as_primitive::<Int64Type>();
        let positions = state[2].as_primitive::<Int64Type>();
        let rank_of = |row: usize| match (positions.is_valid(row), measures.is_valid(row)) {
            (true, true) => Rank::Measured(measures.value(row), positions.value(row)),
            (true, false) => Rank::Unmeasured(!positions.value(row)),
            (false, _) => Rank::NoRow,
        };
        let mut improvements = Vec::new();
        let is_all_measured = measures.null_count() == 0;
        for (row, (&group, &measure)) in groups.iter().zip(measures.values()).enumerate() {
            // Nearly every row ends here.
            if is_all_measured
                && matches!(self.ranks[group], Rank::Measured(least, _) if least < measure)
            {
                continue;
            }
            let rank = rank_of(row);
            if rank < self.ranks[group] {
                self.ranks[group] = rank;
                improvements.push(row);
            }
        }
        // Only a group's last improvement is worth copying.
        for row in improvements {
            let group = groups[row];
            if self.ranks[group] == rank_of(row) {
                let value = ScalarValue::try_from_array(&state[0], row)?;
                self.bytes = self.bytes + heap_bytes(&value) - heap_bytes(&self.values[group]);
                self.values[group] = value;
            }
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let parts = |rank: Rank| match rank {
            Rank::Measured(measure, position) => (Some(measure), Some(position)),
            Rank::Unmeasured(inverted) => (None, Some(!inverted)),
            Rank::NoRow => (None, None),
        };
        let ranks = groups.take_needed(&mut self.ranks);
        let (measures, positions): (Vec<_>, Vec<_>) = ranks.into_iter().map(parts).unzip();
        Ok(vec![
            self.take_values(groups)?,
            Arc::new(Int64Array::from(measures)),
            Arc::new(Int64Array::from(positions)),
        ])
    }

    fn evaluate(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        groups.take_needed(&mut self.ranks);
        self.take_values(groups)
    }

    fn size(&self) -> usize {
        self.ranks.capacity() * (size_of::<Rank>() + size_of::<ScalarValue>()) + self.bytes
    }
}
