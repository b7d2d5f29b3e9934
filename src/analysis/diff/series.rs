//! A name's time, summed once for each part of a run and once for each rank.
//!
//! The ranks of one step wait for one another and often share its batch's size, so they are no
//! independent samples. A part therefore holds all ranks, and a rank all parts. There are few
//! parts however long the run is, which also makes neighbouring ones less alike.

/// A longer run has several steps in each part.
pub const MAX_STEP_PARTS: usize = 32;
/// Where steps do not serve, a name's calls are cut into so many parts, in their order.
pub const SLICES: usize = 16;

/// Its time for each call is the quotient. Estimates put other quantities in the same places.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub time: f64,
    pub calls: f64,
}

impl Sum {
    pub fn one(time: f64) -> Self {
        Self { time, calls: 1.0 }
    }

    pub fn of(sums: &[Self]) -> Self {
        let filled = sums.iter().filter(|sum| sum.is_filled());
        filled.fold(Self::default(), |all, sum| all.plus(*sum))
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            time: self.time + other.time,
            calls: self.calls + other.calls,
        }
    }

    pub fn is_filled(self) -> bool {
        self.calls > 0.0
    }

    pub fn mean(self) -> f64 {
        self.time / self.calls
    }
}

pub fn at(sums: &[Sum], position: usize) -> Sum {
    sums.get(position).copied().unwrap_or_default()
}

pub fn add_at(sums: &mut Vec<Sum>, position: usize, sum: Sum) {
    if sums.len() <= position {
        sums.resize(position + 1, Sum::default());
    }
    sums[position] = sums[position].plus(sum);
}

pub fn zip(left: &[Sum], right: &[Sum], join: impl Fn(Sum, Sum) -> Sum) -> Vec<Sum> {
    let positions = 0..left.len().max(right.len());
    let joined = positions.map(|position| join(at(left, position), at(right, position)));
    joined.collect()
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub parts: Vec<Sum>,
    /// By position in the run.
    pub ranks: Vec<Sum>,
}

impl Series {
    pub fn add_process(&mut self, process: usize, parts: &[Sum]) {
        self.parts = zip(&self.parts, parts, Sum::plus);
        add_at(&mut self.ranks, process, Sum::of(parts));
    }

    pub fn zip(&self, other: &Self, join: impl Fn(Sum, Sum) -> Sum) -> Self {
        Self {
            parts: zip(&self.parts, &other.parts, &join),
            ranks: zip(&self.ranks, &other.ranks, &join),
        }
    }

    pub fn sum(&self) -> Sum {
        Sum::of(&self.parts)
    }

    pub fn filled_parts(&self) -> usize {
        self.parts.iter().filter(|part| part.is_filled()).count()
    }
}

/// How a run is cut into parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// Its steady steps.
    Steps,
    /// Equal shares of all calls.
    Slices,
}

/// The same for both cuts.
#[derive(Clone, Default)]
pub struct Cuts<T> {
    pub steps: T,
    pub slices: T,
}

impl Cuts<Series> {
    pub fn by(&self, cut: Cut) -> &Series {
        match cut {
            Cut::Steps => &self.steps,
            Cut::Slices => &self.slices,
        }
    }

    pub fn add_process(&mut self, process: usize, parts: &Cuts<Vec<Sum>>) {
        self.steps.add_process(process, &parts.steps);
        self.slices.add_process(process, &parts.slices);
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self {
            steps: self.steps.zip(&other.steps, Sum::plus),
            slices: self.slices.zip(&other.slices, Sum::plus),
        }
    }
}
