//! Time windows as users write them, and their bounds in each partition.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::partition::{Marker, Partition, has_events};
use crate::runtime::{Context, parallel};
use crate::time::{Bounds, Span};

/// Percentages are kept as whole billionths, so that no bound passes through a float.
const PERCENT_DIGITS: u32 = 9;
const WHOLE_SPAN: i128 = 100 * 10i128.pow(PERCENT_DIGITS);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edge {
    Absolute(i64),
    /// Nanoseconds after the first event.
    Offset(i64),
    Share(i64),
    Marker(Marker),
}

#[derive(Clone, Debug)]
pub struct Window {
    pub start: Option<Edge>,
    pub end: Option<Edge>,
    pub inclusive: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            start: None,
            end: None,
            inclusive: true,
        }
    }
}

/// A decimal number times `10^shift`, truncated.
fn scaled(text: &str, shift: u32) -> Option<i64> {
    let (digits, exponent) = text
        .split_once(['e', 'E'])
        .map_or(Some((text, 0)), |(digits, exponent)| {
            Some((digits, exponent.parse::<i16>().ok()?))
        })?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all = format!("{whole}{fraction}");
    let number: i128 = all
        .parse()
        .ok()
        .filter(|_| all.bytes().all(|byte| byte.is_ascii_digit()))?;
    let power = i32::from(exponent) + shift as i32 - fraction.len() as i32;
    let scale = 10i128.checked_pow(power.unsigned_abs())?;
    i64::try_from(if power < 0 {
        number / scale
    } else {
        number.checked_mul(scale)?
    })
    .ok()
}

/// A length of time in nanoseconds, which is also the unit when none is given.
pub fn duration(text: &str) -> Option<i64> {
    let units = [
        ("ns", 0, 1),
        ("us", 3, 1),
        ("µs", 3, 1),
        ("ms", 6, 1),
        ("s", 9, 1),
        ("min", 9, 60),
        ("m", 9, 60),
        ("h", 9, 3600),
        ("", 0, 1),
    ];
    let (number, shift, factor) = units
        .into_iter()
        .find_map(|(unit, shift, factor)| Some((text.strip_suffix(unit)?, shift, factor)))?;
    scaled(number.trim_end(), shift)?.checked_mul(factor)
}

impl FromStr for Edge {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let edge = if let Some(percent) = text.strip_suffix('%') {
            scaled(percent, PERCENT_DIGITS)
                .filter(|share| i128::from(*share) <= WHOLE_SPAN)
                .map(Self::Share)
        } else if let Some(offset) = text.strip_prefix('+') {
            duration(offset).map(Self::Offset)
        } else {
            scaled(text.strip_suffix("ns").unwrap_or(text), 0).map(Self::Absolute)
        };
        edge.ok_or_else(|| {
            Error::usage(format!(
                "{text:?} is not a time: give nanoseconds, an offset such as +1.5s, or 0% to 100%"
            ))
        })
    }
}

impl Window {
    /// `is_chosen` tells the partitions that will be read; the others still count towards their host's span.
    pub(super) fn apply(
        &self,
        partitions: &mut [Partition],
        is_chosen: &(dyn Fn(&Partition) -> bool + Sync),
        context: &Context,
    ) -> Result<()> {
        let edges = || self.start.iter().chain(&self.end);
        match (&self.start, &self.end) {
            (None, None) => return Ok(()),
            (Some(Edge::Absolute(a)), Some(Edge::Absolute(b)))
            | (Some(Edge::Offset(a)), Some(Edge::Offset(b)))
            | (Some(Edge::Share(a)), Some(Edge::Share(b)))
                if a > b =>
            {
                return Err(Error::usage("the window's --start lies after its --end"));
            }
            _ => {}
        }
        let chosen: Vec<&Partition> = partitions
            .iter()
            .filter(|partition| is_chosen(partition))
            .collect();
        let timelines: BTreeSet<_> = chosen
            .iter()
            .map(|partition| partition.timeline())
            .collect();
        if timelines.len() > 1 && edges().any(|edge| matches!(edge, Edge::Absolute(_))) {
            context.warn(format!("the window has an absolute time, but the run has {} unaligned host clocks; use --align, an offset or a percentage", timelines.len()));
        }
        let mut spans = BTreeMap::new();
        if edges().any(|edge| matches!(edge, Edge::Offset(_) | Edge::Share(_))) {
            let counted: Vec<&Partition> = partitions
                .iter()
                .filter(|partition| timelines.contains(&partition.timeline()))
                .collect();
            for (partition, span) in
                counted
                    .iter()
                    .zip(parallel::map(context.threads, &counted, |partition| {
                        partition.span()
                    })?)
            {
                let known = spans.entry(partition.timeline()).or_insert(None);
                *known = Span::covering([*known, span]);
            }
        }
        let bounds = parallel::map(context.threads, &chosen, |partition| {
            self.bounds(
                partition,
                spans.get(&partition.timeline()).copied().flatten(),
            )
        })?;
        partitions
            .iter_mut()
            .filter(|partition| is_chosen(partition))
            .zip(bounds)
            .for_each(|(partition, bounds)| partition.set_window(bounds));
        for partition in partitions.iter().filter(|partition| is_chosen(partition)) {
            if has_events(partition)? {
                return Ok(());
            }
        }
        context.warn("the window is empty: it holds no events");
        Ok(())
    }

    fn bounds(&self, partition: &Partition, span: Option<Span>) -> Result<Bounds> {
        let Span {
            start: first,
            end: last,
        } = span.unwrap_or(Span { start: 0, end: 0 });
        let time = |edge: &Edge, of_marker: fn(Span) -> i64| match edge {
            Edge::Absolute(time) => Ok(*time),
            Edge::Offset(offset) => Ok(first.saturating_add(*offset)),
            Edge::Share(share) => Ok((i128::from(first)
                + (i128::from(last) - i128::from(first)) * i128::from(*share) / WHOLE_SPAN)
                as i64),
            Edge::Marker(marker) => marker.find(partition).map(of_marker),
        };
        let start = self
            .start
            .as_ref()
            .map_or(Ok(i64::MIN), |edge| time(edge, |marker| marker.start))?;
        let end = self
            .end
            .as_ref()
            .map_or(Ok(i64::MAX), |edge| time(edge, |marker| marker.end))?;
        if start > end {
            return Err(Error::refused(format!(
                "in {}, the window's start ({start}) lies after its end ({end})",
                partition.label()
            )));
        }
        Ok(Bounds {
            start,
            end,
            inclusive: self.inclusive,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact() {
        let parsed = |text: &str| text.parse::<Edge>().ok();
        assert_eq!(
            parsed("9007199254740993"),
            Some(Edge::Absolute(9_007_199_254_740_993))
        );
        assert_eq!(
            parsed("9.007199254740993e15"),
            Some(Edge::Absolute(9_007_199_254_740_993))
        );
        assert_eq!(parsed("+1.5s"), Some(Edge::Offset(1_500_000_000)));
        assert_eq!(parsed("+250us"), Some(Edge::Offset(250_000)));
        assert_eq!(parsed("12.5%"), Some(Edge::Share(12_500_000_000)));
        for bad in ["", "101%", "-1%", "1.5s", "+", "+1x", "1e99", "nan"] {
            assert_eq!(parsed(bad), None, "{bad}");
        }
    }
}
