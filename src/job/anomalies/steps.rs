//! Finds the marked steps that no time falls into, without keeping or sorting the times.
//!
//! The starts of the steps cut time into stretches, and only each stretch's earliest time is kept.
//! A step has a time if the first at or after its start is not after its end. Steps may overlap.

use crate::time::Span;

pub struct Step {
    pub region_id: Option<i64>,
    pub span: Span,
}

pub struct Steps {
    steps: Vec<Step>,
    /// Ascending. Stretch `n` ends before `starts[n]`, and the last has no end.
    starts: Vec<i64>,
    earliest: Vec<Option<i64>>,
    /// That of the last time, since neighbours mostly share one.
    stretch: usize,
}

impl Steps {
    pub fn new(steps: Vec<Step>) -> Self {
        let mut starts: Vec<i64> = steps.iter().map(|step| step.span.start).collect();
        starts.sort_unstable();
        Self {
            steps,
            earliest: vec![None; starts.len() + 1],
            starts,
            stretch: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.steps.len()
    }

    fn stretch_of(&self, time: i64) -> usize {
        self.starts.partition_point(|start| *start <= time)
    }

    #[inline]
    pub fn add_time(&mut self, time: i64) {
        let (before, after) = self.starts.split_at(self.stretch);
        let is_earlier = before.last().is_some_and(|start| time < *start);
        let is_later = after.first().is_some_and(|start| time >= *start);
        if is_earlier || is_later {
            self.stretch = self.stretch_of(time);
        }
        let earliest = &mut self.earliest[self.stretch];
        if earliest.is_none_or(|earliest| time < earliest) {
            *earliest = Some(time);
        }
    }

    /// In the order in which they were given.
    pub fn without_times(&self) -> impl Iterator<Item = &Step> {
        let mut first_from = self.earliest.clone();
        for stretch in (0..self.starts.len()).rev() {
            first_from[stretch] = first_from[stretch].or(first_from[stretch + 1]);
        }
        self.steps.iter().filter(move |step| {
            let first = first_from[self.stretch_of(step.span.start)];
            first.is_none_or(|time| time > step.span.end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_are_those_that_a_look_at_every_time_gives() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..500 {
            let times: Vec<i64> = (0..random.usize(..8)).map(|_| random.i64(0..40)).collect();
            let any_span = |_| {
                let start = random.i64(0..35);
                let end = start + random.i64(1..10);
                Span { start, end }
            };
            let spans: Vec<Span> = (0..6).map(any_span).collect();
            let step = |&span: &Span| Step {
                region_id: None,
                span,
            };
            let mut steps = Steps::new(spans.iter().map(step).collect());
            for time in &times {
                steps.add_time(*time);
            }
            let is_empty = |span: &Span| !(span.start..=span.end).any(|time| times.contains(&time));
            let found = steps.without_times().map(|step| step.span);
            assert!(found.eq(spans.into_iter().filter(is_empty)));
        }
    }
}
