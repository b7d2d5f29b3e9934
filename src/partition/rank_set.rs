//! A set of ranks as users write and read it, such as `0-7,12`.
//!
//! It is kept as ranges, so `0-4000000000` costs no more than `0-7`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankSet(Vec<RangeInclusive<i64>>);

impl RankSet {
    pub fn contains(&self, rank: i64) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The numbers of `ranges` that are not in `present`.
    pub fn missing(ranges: &[RangeInclusive<i64>], present: &BTreeSet<i64>) -> Self {
        let mut gaps = Vec::new();
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            let mut next = *range.start();
            for &rank in present.range(range.clone()) {
                gaps.push(next..=rank - 1);
                next = rank.saturating_add(1);
            }
            gaps.push(next..=*range.end());
        }
        gaps.retain(|gap| !gap.is_empty());
        Self(gaps)
    }

    pub fn of(ranks: impl IntoIterator<Item = i64>) -> Self {
        let sorted: Vec<i64> = ranks
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        Self(
            sorted
                .chunk_by(|a, b| b - a == 1)
                .map(|run| run[0]..=run[run.len() - 1])
                .collect(),
        )
    }

    /// Such as `rank 3` or `ranks 0-7`.
    pub fn in_words(&self) -> String {
        format!("{} {self}", self.agreeing("rank", "ranks"))
    }

    /// The word for one rank, or that for several.
    pub fn agreeing<'w>(&self, singular: &'w str, plural: &'w str) -> &'w str {
        self.iter().nth(1).map_or(singular, |_| plural)
    }

    pub fn ranges(&self) -> &[RangeInclusive<i64>] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().cloned().flatten()
    }
}

impl FromStr for RankSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let number = |text: &str| text.trim().parse::<u32>().ok().map(i64::from);
            Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
        };
        text.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(|| Error::usage(format!("{text:?} is not a list of ranks such as 0-7,12")))
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<i64>| {
            if range.start() == range.end() {
                range.start().to_string()
            } else {
                format!("{}-{}", range.start(), range.end())
            }
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}
