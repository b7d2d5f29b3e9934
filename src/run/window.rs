//! Time windows as users write them, and their bounds in each partition.
//!
//! Hosts' clocks differ, so an offset or a percentage is measured on each clock's own span. Times
//! go beyond 2^53, so they are parsed as decimals and never pass through a float.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::partition::{Marker, Partition, has_events};
use crate::runtime::{Context, parallel};
use crate::time::{Bounds, Span};

/// Percentages are kept as whole billionths, so that no bound passes through a float.
const PERCENT_DIGITS: u32 = 9;
/// No host has been up for fewer nanoseconds than this when a process starts.
const EARLIEST: i64 = 1_000_000;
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
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().ok()?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let number: i128 = digits.parse().ok()?;
    let power = i32::from(exponent) + shift as i32 - fraction.len() as i32;
    let scale = 10i128.checked_pow(power.unsigned_abs())?;
    let scaled = if power < 0 {
        number / scale
    } else {
        number.checked_mul(scale)?
    };
    i64::try_from(scaled).ok()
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
            let share = scaled(percent, PERCENT_DIGITS);
            share
                .filter(|share| i128::from(*share) <= WHOLE_SPAN)
                .map(Self::Share)
        } else if let Some(offset) = text.strip_prefix('+') {
            duration(offset).map(Self::Offset)
        } else {
            absolute(text)?.map(Self::Absolute)
        };
        edge.ok_or_else(|| {
            Error::usage(format!(
                "{text:?} is not a time: give nanoseconds, an offset such as +1.5s, or 0% to 100%"
            ))
        })
    }
}

/// Refuses what is likely meant as an offset: a number with a unit, or with a small fraction.
fn absolute(text: &str) -> Result<Option<i64>> {
    let number = text.strip_suffix("ns").unwrap_or(text);
    let meant = match scaled(number, 0) {
        Some(time) if time < EARLIEST && text == number && text.contains('.') => {
            format!("+{text}s")
        }
        None if duration(text).is_some() => format!("+{text}"),
        time => return Ok(time),
    };
    Err(Error::usage(format!(
        "{text:?} is not a time: without a sign, a time is whole nanoseconds on the host's clock; \
         for an offset from the first event, write {meant}"
    )))
}

impl Window {
    /// `is_chosen` tells the partitions that will be read. The others still count towards the span
    /// of their clock.
    pub(super) fn apply(
        &self,
        partitions: &mut [Partition],
        is_chosen: &(dyn Fn(&Partition) -> bool + Sync),
        context: &Context,
    ) -> Result<()> {
        if self.edges().next().is_none() {
            return Ok(());
        }
        self.check_order()?;
        let bounds = self.bounds_of_chosen(partitions, is_chosen, context)?;
        let chosen = partitions
            .iter_mut()
            .filter(|partition| is_chosen(partition));
        let mut is_empty = true;
        for (partition, bounds) in chosen.zip(bounds) {
            partition.set_window(bounds);
            is_empty = is_empty && !has_events(partition)?;
        }
        if is_empty {
            context.warn("the window is empty: it holds no events");
        }
        Ok(())
    }

    fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.start.iter().chain(&self.end)
    }

    fn check_order(&self) -> Result<()> {
        match (&self.start, &self.end) {
            (Some(Edge::Absolute(start)), Some(Edge::Absolute(end)))
            | (Some(Edge::Offset(start)), Some(Edge::Offset(end)))
            | (Some(Edge::Share(start)), Some(Edge::Share(end)))
                if start > end =>
            {
                Err(Error::usage("the window's --start lies after its --end"))
            }
            _ => Ok(()),
        }
    }

    fn bounds_of_chosen(
        &self,
        partitions: &[Partition],
        is_chosen: &(dyn Fn(&Partition) -> bool + Sync),
        context: &Context,
    ) -> Result<Vec<Bounds>> {
        let chosen: Vec<&Partition> = partitions.iter().filter(|each| is_chosen(each)).collect();
        let timelines: BTreeSet<_> = chosen.iter().map(|each| each.timeline()).collect();
        if timelines.len() > 1 && self.edges().any(|edge| matches!(edge, Edge::Absolute(_))) {
            context.warn(format!(
                "the window has an absolute time, but the run has {} unaligned host clocks; \
                 use --align, an offset or a percentage",
                timelines.len()
            ));
        }
        self.warn_of_tiny_times(&chosen, context)?;
        let mut spans = BTreeMap::new();
        if self
            .edges()
            .any(|edge| matches!(edge, Edge::Offset(_) | Edge::Share(_)))
        {
            let is_counted = |each: &&Partition| timelines.contains(&each.timeline());
            let counted: Vec<&Partition> = partitions.iter().filter(is_counted).collect();
            let own_spans = parallel::map(context.threads, &counted, |each| each.span())?;
            for (partition, span) in counted.iter().zip(own_spans) {
                let known = spans.entry(partition.timeline()).or_insert(None);
                *known = Span::covering([*known, span]);
            }
        }
        parallel::map(context.threads, &chosen, |partition| {
            let span = spans.get(&partition.timeline()).copied().flatten();
            self.bounds(partition, span.unwrap_or(Span { start: 0, end: 0 }))
        })
    }

    /// `--start 2` is valid, but likelier meant in seconds or percent than as nanoseconds.
    fn warn_of_tiny_times(&self, chosen: &[&Partition], context: &Context) -> Result<()> {
        for edge in self.edges() {
            if let (Edge::Absolute(time @ 1..EARLIEST), [partition, ..]) = (edge, chosen)
                && partition.span()?.is_some_and(|span| span.start > EARLIEST)
            {
                context.warn(format!(
                    "the window's time {time} is in nanoseconds on the host's clock, long before \
                 the first event; an offset is written as +{time}s, and a share as 25%"
                ));
            }
        }
        Ok(())
    }

    fn bounds(&self, partition: &Partition, span: Span) -> Result<Bounds> {
        let length = i128::from(span.end) - i128::from(span.start);
        let time = |edge: &Edge, of_marker: fn(Span) -> i64| match edge {
            Edge::Absolute(time) => Ok(*time),
            Edge::Offset(offset) => Ok(span.start.saturating_add(*offset)),
            Edge::Share(share) => {
                let offset = length * i128::from(*share) / WHOLE_SPAN;
                Ok((i128::from(span.start) + offset) as i64)
            }
            Edge::Marker(marker) => match of_marker(marker.find(partition)?) {
                0 => Err(Error::refused(format!(
                    "in {}, the marker {marker} has the time 0, so it cannot bound a window",
                    partition.label()
                ))),
                time => Ok(time),
            },
        };
        let start = match &self.start {
            Some(edge) => time(edge, |marker| marker.start)?,
            None => i64::MIN,
        };
        let end = match &self.end {
            Some(edge) => time(edge, |marker| marker.end)?,
            None => i64::MAX,
        };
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

    #[test]
    fn a_likely_offset_is_refused_with_its_spelling() {
        for (typed, meant) in [
            ("1.5", "+1.5s"),
            ("0.25", "+0.25s"),
            ("2.0", "+2.0s"),
            ("1.5s", "+1.5s"),
            ("20ms", "+20ms"),
        ] {
            let message = typed.parse::<Edge>().unwrap_err().to_string();
            assert!(message.ends_with(meant), "{message}");
        }
    }
}
