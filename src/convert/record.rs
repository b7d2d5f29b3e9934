//! The bytes of an event while it is being sorted.
//!
//! The sorter may spill them to disk, so they are kept small:
//!
//! ```text
//! kind: 1 byte | a bit for each cell that is not null: 4 | those cells as numbers | free text
//! ```
//!
//! A number is its length and its low bytes, which needs no loop to write or read.
//! A text is stored as its [`Name`]. Only an argument's value, which rarely repeats, is free text.

use super::event::{Event, EventKind, Name, Names};
use crate::cells::Cell;
use crate::error::{Error, Result};

/// Positions among the columns that all statements of `sql/convert/events.sql` have.
pub mod column {
    pub const START: usize = 0;
    pub const END: usize = 1;
    pub const OWNER: usize = 2;
    pub const NAME: usize = 3;
    pub const CATEGORY: usize = 4;
    pub const TID: usize = 5;
    pub const AGENT: usize = 6;
    pub const QUEUE: usize = 7;
    pub const STREAM: usize = 8;
    pub const STACK_ID: usize = 9;
    pub const PARENT_STACK_ID: usize = 10;
    pub const FIRST_DETAIL: usize = 11;
}

/// Room for the cells of any kind of event.
pub type Numbers = [Option<i64>; 20];

pub fn encode(kind: EventKind, cells: &[Cell<'_>], names: &mut Names, record: &mut Vec<u8>) {
    record.push(kind as u8);
    let mask_at = record.len();
    record.extend_from_slice(&[0; 4]);
    let mut mask = 0u32;
    let mut free_text: &[u8] = &[];
    for (position, cell) in cells.iter().enumerate() {
        let is_argument_value = kind == EventKind::Argument && position == column::CATEGORY;
        let must_be_text = position == column::NAME || position == column::CATEGORY;
        let number = match *cell {
            Cell::Text(value) | Cell::Blob(value) if is_argument_value => {
                free_text = value;
                names.intern("") as u64
            }
            Cell::Text(text) | Cell::Blob(text) => names.intern(text) as u64,
            other if must_be_text => names.intern(other.to_string()) as u64,
            Cell::Null => continue,
            Cell::Integer(number) => number as u64,
            Cell::Real(number) => number.to_bits(),
        };
        mask |= 1 << position;
        let length = 8 - number.leading_zeros() as usize / 8;
        record.push(length as u8);
        record.extend_from_slice(&number.to_le_bytes());
        record.truncate(record.len() - (8 - length));
    }
    record[mask_at..mask_at + 4].copy_from_slice(&mask.to_le_bytes());
    record.extend_from_slice(free_text);
}

/// `numbers` starts out empty. `detail_names` has an entry for each kind.
#[inline]
pub fn decode<'e>(
    record: &'e [u8],
    numbers: &'e mut Numbers,
    detail_names: &'e [Vec<Name>],
) -> Result<Event<'e>> {
    let Some((&[kind, mask @ ..], mut rest)) = record.split_first_chunk::<5>() else {
        return Err(cut_short());
    };
    let mut unread = u32::from_le_bytes(mask);
    while unread != 0 {
        let position = unread.trailing_zeros() as usize;
        numbers[position] = Some(take_number(&mut rest).ok_or_else(cut_short)?);
        unread ^= 1 << position;
    }
    Ok(Event {
        kind: EventKind::ALL[usize::from(kind)],
        start: numbers[column::START].unwrap_or(0),
        end: numbers[column::END].unwrap_or(0),
        name: numbers[column::NAME].unwrap_or(0) as Name,
        category: numbers[column::CATEGORY].unwrap_or(0) as Name,
        tid: numbers[column::TID],
        agent: numbers[column::AGENT],
        queue: numbers[column::QUEUE],
        stream: numbers[column::STREAM],
        stack_id: numbers[column::STACK_ID],
        parent_stack_id: numbers[column::PARENT_STACK_ID],
        is_linked: false,
        details: &numbers[column::FIRST_DETAIL..],
        detail_names: &detail_names[usize::from(kind)],
        text: rest,
    })
}

#[inline(always)]
fn take_number(rest: &mut &[u8]) -> Option<i64> {
    let length = usize::from(*rest.split_off_first()?).min(8);
    let number = match rest.first_chunk::<8>() {
        Some(bytes) => u64::from_le_bytes(*bytes) & ((1u128 << (8 * length)) - 1) as u64,
        None => (rest.iter().take(length).rev()).fold(0, |high, low| high << 8 | u64::from(*low)),
    };
    *rest = rest.get(length..)?;
    Some(number as i64)
}

fn cut_short() -> Error {
    Error::internal("a sorted event is cut short")
}
