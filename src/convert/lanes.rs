//! Spreads slices over lanes, because trace formats need the slices of one track to nest.
//!
//! A slice goes to the first lane in which it fits, and keeps its true times. Of the calls 0-10,
//! 2-4 and 4-12, the second lies within the first, while the third outlasts it and opens a second
//! lane.

/// For each lane, the ends of its open slices, outermost first.
#[derive(Default)]
pub struct Lanes(Vec<Vec<i64>>);

impl Lanes {
    /// Slices come in order of start. Calls nest, but one kernel is never part of another.
    pub fn place(&mut self, start: i64, end: i64, may_nest: bool) -> usize {
        for (lane, open) in self.0.iter_mut().enumerate() {
            while open.pop_if(|end| *end <= start).is_some() {}
            if open.last().is_none_or(|outer| may_nest && end <= *outer) {
                open.push(end);
                return lane;
            }
        }
        self.0.push(vec![end]);
        self.0.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_nest_moves() {
        let placed = |may_nest| {
            let mut lanes = Lanes::default();
            [(0, 10), (2, 4), (4, 12), (10, 11), (12, 12)]
                .map(|(start, end)| lanes.place(start, end, may_nest))
        };
        assert_eq!(placed(true), [0, 0, 1, 0, 0]);
        assert_eq!(placed(false), [0, 1, 1, 0, 0]);
    }
}
