//! Decodes `DELTA_BINARY_PACKED`, which holds our ids and times.
//!
//! A block gives the least of its differences, and then miniblocks of what each difference has
//! beyond that. Unpacking and summing are one pass here.

use super::bits::{self, GROUP, varint};

pub const USUAL_MINIBLOCK_VALUES: usize = 64;
const MAX_MINIBLOCK_VALUES: usize = 1 << 16;

pub struct Deltas {
    /// Where the next miniblock, or the next block's header, begins.
    at: usize,
    miniblocks_per_block: usize,
    miniblock_values: usize,
    /// Where the widths of the current block's remaining miniblocks lie.
    widths: std::ops::Range<usize>,
    least_difference: i64,
    last: i64,
    /// Values that the page still has, among them those in `ahead`.
    remaining: usize,
    /// What the last miniblock had beyond the rows that were asked for.
    ahead: Vec<i64>,
}

fn zigzag(page: &[u8], at: &mut usize) -> Option<i64> {
    let number = varint(page, at)?;
    Some((number >> 1) as i64 ^ -((number & 1) as i64))
}

impl Deltas {
    pub fn new(page: &[u8], mut at: usize) -> Option<Self> {
        let block_values = varint(page, &mut at)? as usize;
        let miniblocks_per_block = varint(page, &mut at)? as usize;
        let remaining = varint(page, &mut at)? as usize;
        let first = zigzag(page, &mut at)?;
        let miniblock_values = block_values.checked_div(miniblocks_per_block)?;
        let is_valid = (GROUP..=MAX_MINIBLOCK_VALUES).contains(&miniblock_values)
            && miniblock_values.is_multiple_of(GROUP);
        is_valid.then(|| Self {
            at,
            miniblocks_per_block,
            miniblock_values,
            widths: 0..0,
            least_difference: 0,
            last: first,
            remaining,
            ahead: vec![first],
        })
    }

    /// Appends the next `count` values.
    pub fn append(&mut self, page: &[u8], count: usize, values: &mut Vec<i64>) -> Option<()> {
        self.remaining = self.remaining.checked_sub(count)?;
        let end = values.len() + count;
        values.reserve(count + self.miniblock_values);
        values.append(&mut self.ahead);
        while values.len() < end {
            self.append_miniblock(page, values)?;
        }
        self.ahead.extend(values.drain(end..));
        Some(())
    }

    fn append_miniblock(&mut self, page: &[u8], values: &mut Vec<i64>) -> Option<()> {
        if self.widths.is_empty() {
            self.least_difference = zigzag(page, &mut self.at)?;
            self.widths = self.at..self.at.checked_add(self.miniblocks_per_block)?;
            self.at = self.widths.end;
        }
        let width = usize::from(*page.get(self.widths.next()?)?);
        let groups = self.miniblock_values / GROUP;
        let least = self.least_difference;
        let mut last = self.last;
        // Ids count up evenly.
        if width == 0 {
            let steps = 1..self.miniblock_values as i64 + 1;
            values.extend(steps.map(|step| last.wrapping_add(least.wrapping_mul(step))));
            self.last = *values.last()?;
            return Some(());
        }
        bits::unpack(page.get(self.at..)?, width, groups, |differences| {
            let sums = differences.map(|difference| {
                last = last.wrapping_add(least.wrapping_add(difference as i64));
                last
            });
            values.extend_from_slice(&sums);
        })?;
        self.last = *values.last()?;
        self.at += groups * width;
        Some(())
    }
}
