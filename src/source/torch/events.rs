//! Parses a stretch of `traceEvents` on several threads.
//!
//! Where an event starts is not known without reading all before it, so it is guessed: at a `{`
//! after `},`. Each thread parses from one guess to the next. A segment counts only if the one
//! before it ended exactly at its start, so a wrong guess costs time but changes no result.

use memchr::{memchr_iter, memmem};

use super::fields::Fields;
use super::json::{Cursor, Fault, Scanned};
use super::mapping::Mapped;
use crate::error::Result;
use crate::runtime::parallel;

/// How Kineto opens an event.
const EVENT_LINE: &[u8] = b"\n  {\n";

pub struct Segment {
    pub mapped: Mapped,
    /// Where the next event starts, or else the one at fault.
    pub end: usize,
    /// True once the list has ended.
    pub outcome: Scanned<bool>,
}

/// The segments that follow on one another from the start of `text`, which lies before an event.
/// The last stops at a fault, at the list's end, or at a wrong guess.
pub fn parse(text: &[u8], segment_bytes: usize, threads: usize) -> Result<Vec<Segment>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    while let Some(next) = guess_start(text, start + segment_bytes) {
        ranges.push(start..next);
        start = next;
    }
    ranges.push(start..usize::MAX);
    let mut segments = parallel::map(threads, &ranges, |range| {
        let mut cursor = Cursor {
            text,
            at: range.start,
        };
        let mut mapped = Mapped::default();
        let outcome = parse_until(&mut cursor, range.end, &mut mapped);
        Ok(Segment {
            mapped,
            end: cursor.at,
            outcome,
        })
    })?;
    let is_last = |(segment, range): (&Segment, &std::ops::Range<usize>)| {
        segment.outcome != Ok(false) || segment.end != range.end
    };
    let last = segments.iter().zip(&ranges).position(is_last);
    segments.truncate(last.unwrap_or(0) + 1);
    Ok(segments)
}

fn guess_start(text: &[u8], from: usize) -> Option<usize> {
    let mut braces = memchr_iter(b'{', text.get(from..)?).map(|brace| from + brace);
    braces.find(|brace| {
        let before = text[..*brace].trim_ascii_end().strip_suffix(b",");
        before.is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
    })
}

fn parse_until(cursor: &mut Cursor<'_>, end: usize, mapped: &mut Mapped) -> Scanned<bool> {
    let mut fields = Fields::default();
    loop {
        while cursor.take(b',')? {}
        if cursor.at >= end {
            return Ok(false);
        }
        if cursor.take(b']')? {
            return Ok(true);
        }
        let mut ahead = *cursor;
        match fields
            .read(&mut ahead)
            .and_then(|()| is_at_separator(&mut ahead))
        {
            Ok(()) => mapped.add(&fields),
            Err(Fault::Invalid) => {
                ahead.at = next_event_line(cursor)?;
                mapped.dropped.add("whose JSON is invalid".to_owned(), 1);
            }
            Err(fault) => return Err(fault),
        }
        *cursor = ahead;
    }
}

fn is_at_separator(cursor: &mut Cursor<'_>) -> Scanned<()> {
    match cursor.peek()? {
        b',' | b']' => Ok(()),
        _ => Err(Fault::Invalid),
    }
}

/// Where to resume after an invalid event, if Kineto laid the file out and the event is one alone.
fn next_event_line(cursor: &Cursor<'_>) -> Scanned<usize> {
    let rest = &cursor.text[cursor.at..];
    if !rest.starts_with(b"{\n") {
        return Err(Fault::Invalid);
    }
    let next = memmem::find(rest, EVENT_LINE);
    let phases = memmem::find_iter(&rest[..next.unwrap_or(rest.len())], b"\"ph\"")
        .take(2)
        .count();
    match next {
        _ if phases > 1 => Err(Fault::Invalid),
        Some(line) => Ok(cursor.at + line + 1),
        None if memmem::find(rest, b"\n  ]").is_some() => Err(Fault::Invalid),
        None => Err(Fault::Cut),
    }
}
