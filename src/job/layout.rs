//! How a job's ranks are spread over its kinds of parallelism, such as `tp=4,dp=2,pp=3`.
//!
//! The first axis is the innermost, so there rank 13 has the tensor group 12-15, the data group 9
//! and 13, and the pipeline neighbours 5 and 21.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

const TENSOR: &str = "tp";
const DATA: &str = "dp";
const PIPELINE: &str = "pp";
const NAMES: [&str; 5] = [TENSOR, "cp", "ep", DATA, PIPELINE];
const MAX_RANKS: i64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub name: &'static str,
    pub size: i64,
    /// The distance between the ranks of one of its groups.
    pub stride: i64,
}

impl Axis {
    pub fn position(self, rank: i64) -> i64 {
        rank / self.stride % self.size
    }

    /// The rank at `position` in this rank's group.
    pub fn moved(self, rank: i64, position: i64) -> i64 {
        rank + (position - self.position(rank)) * self.stride
    }

    pub fn group(self, rank: i64) -> impl Iterator<Item = i64> {
        (0..self.size).map(move |position| self.moved(rank, position))
    }

    pub fn is_tensor(self) -> bool {
        self.name == TENSOR
    }

    /// Whether its ranks may send to each other, as in ring attention.
    pub fn may_exchange(self) -> bool {
        ![TENSOR, DATA].contains(&self.name)
    }

    pub fn is_pipeline(self) -> bool {
        self.name == PIPELINE
    }
}

/// Axes of size 1 are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub axes: Vec<Axis>,
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = |why: String| {
            Error::usage(format!(
                "{text:?} is not a layout such as tp=4,dp=2,pp=3: {why}"
            ))
        };
        let lower = text.to_ascii_lowercase();
        let is_separator = |letter: char| ",;=:".contains(letter) || letter.is_whitespace();
        let mut words = lower.split(is_separator).filter(|word| !word.is_empty());
        let mut layout = Self::default();
        let mut seen = BTreeSet::new();
        while let Some(word) = words.next() {
            let Some(name) = NAMES.into_iter().find(|name| *name == word) else {
                return Err(refusal(format!("{word:?} is none of {}", NAMES.join(", "))));
            };
            if !seen.insert(name) {
                return Err(refusal(format!("it names {name} twice")));
            }
            let room = MAX_RANKS / layout.ranks();
            match words.next().and_then(|size| size.parse().ok()) {
                Some(size) if (1..=room).contains(&size) => layout.push(name, size),
                _ => return Err(refusal(format!("{name} needs a size from 1 to {room}"))),
            }
        }
        if seen.is_empty() {
            return Err(refusal("it is empty".to_owned()));
        }
        Ok(layout)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.axes.iter();
        let parts: Vec<String> = axes
            .map(|axis| format!("{}={}", axis.name, axis.size))
            .collect();
        if parts.is_empty() {
            return f.write_str("dp=1");
        }
        f.write_str(&parts.join(","))
    }
}

impl Layout {
    fn push(&mut self, name: &'static str, size: i64) {
        let stride = self.ranks();
        self.axes
            .extend((size > 1).then_some(Axis { name, size, stride }));
    }

    pub fn ranks(&self) -> i64 {
        self.axes.iter().map(|axis| axis.size).product()
    }

    pub fn pipeline(&self) -> Option<Axis> {
        self.axes.iter().copied().find(|axis| axis.is_pipeline())
    }

    /// The layout that a trace's groups imply, if they form one of several axes. Which axis is
    /// which follows Megatron-LM's order, and only says where to look for sends and receives.
    pub fn implied_by<'g>(groups: impl Iterator<Item = &'g [i64]>, ranks: i64) -> Option<Self> {
        let mut shapes = BTreeSet::new();
        for group in groups.filter(|group| group.len() > 1) {
            let stride = group[1] - group[0];
            if group.windows(2).all(|two| two[1] - two[0] == stride) {
                shapes.insert((stride, group.len() as i64));
            }
        }
        let mut layout = Self::default();
        while layout.ranks() < ranks.min(MAX_RANKS) {
            let (_, size) = shapes
                .iter()
                .find(|(stride, _)| *stride == layout.ranks())?;
            layout.push(DATA, *size);
        }
        let [innermost, .., outermost] = &mut layout.axes[..] else {
            return None;
        };
        innermost.name = TENSOR;
        outermost.name = PIPELINE;
        (layout.ranks() == ranks).then_some(layout)
    }

    pub fn misfit(&self, why: impl fmt::Display) -> Error {
        Error::refused(format!(
            "--parallel {self} does not fit: {why}. Its first axis is the innermost"
        ))
    }

    /// `world_size` is the one that the inputs record.
    pub fn check_size(&self, world_size: Option<i64>, highest_rank: i64) -> Result<()> {
        let ranks = self.ranks();
        match world_size {
            Some(size) if size != ranks => {
                Err(self.misfit(format!("it has {ranks} ranks, and the job {size}")))
            }
            Some(_) if highest_rank < ranks => Ok(()),
            None if highest_rank == ranks - 1 => Ok(()),
            _ => Err(self.misfit(format!(
                "it has {ranks} ranks, and the highest of the inputs is {highest_rank}"
            ))),
        }
    }
}
