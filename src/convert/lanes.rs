//! Trace formats need the slices of a track to nest. One that would not goes to a further track, with its true times.

/// For each lane, the ends of its open slices, outermost first.
#[derive(Default)]
pub struct Lanes(Vec<Vec<i64>>);

impl Lanes {
    /// Slices come in order of start. Calls nest, but one kernel is never part of another.
    pub fn place(&mut self, start: i64, end: i64, may_nest: bool) -> usize {
        let fits = |open: &mut Vec<i64>| {
            while open.pop_if(|end| *end <= start).is_some() {}
            open.last().is_none_or(|outer| may_nest && end <= *outer)
        };
        let lane = self.0.iter_mut().position(fits).unwrap_or(self.0.len());
        self.0.resize_with(self.0.len().max(lane + 1), Vec::new);
        self.0[lane].push(end);
        lane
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
