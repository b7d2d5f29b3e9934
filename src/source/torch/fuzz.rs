//! The fuzz target for the parser: any bytes give an error or a trace, and the same one however
//! the text is shared out. `RANKFOLD_FUZZ_ROUNDS` sets how many mutations are tried.

use std::path::Path;

use super::parse::{Pace, parse};
use super::partitions;
use super::text::Text;
use crate::cells::Value;
use crate::error::{ErrorKind, Result};
use crate::runtime::{Context, Resources};

const HEAD: &str = "{\n  \"distributedInfo\": {\"rank\": 1},\n  \"traceEvents\": [\n";
const TAIL: &str = "\n  ],\n  \"deviceProperties\": [{\"id\": 0}, {\"id\": 1}],\n\
                    \"INFO\": [\"a \"b\"\"],\n  \"baseTimeNanoseconds\": 1000000\n}";
const KINDS: [(&str, &str); 6] = [
    (
        "cpu_op",
        r#""Input Dims": [[2, 3], []], "looks like events": [{"a": 1}, {"b": 2}]"#,
    ),
    (
        "cuda_runtime",
        r#""correlation": 5, "grid": [1, 2, 3], "block": [4, 5, 6]"#,
    ),
    (
        "kernel",
        r#""correlation": 5, "device": 0, "stream": 7, "Collective name": "send""#,
    ),
    (
        "gpu_memcpy",
        r#""device": 1, "stream": 7, "bytes": 8, "note": "}, {\"ph\": 1}""#,
    ),
    ("user_annotation", r#""External id": 3"#),
    ("python_function", r#""Python parent id": null"#),
];

fn sound_trace() -> Vec<u8> {
    let event = |number: usize| {
        let (category, args) = KINDS[number % KINDS.len()];
        format!(
            "  {{\n    \"ph\": \"X\", \"cat\": \"{category}\", \"name\": \"n{}\", \"pid\": 9, \
             \"tid\": 9,\n    \"ts\": {number}1.5, \"dur\": 2,\n    \"args\": {{{args}}}\n  }}",
            number % 4
        )
    };
    let events: Vec<String> = (0..24).map(event).collect();
    format!("{HEAD}{}{TAIL}", events.join(",\n")).into_bytes()
}

/// Every cell, and the warnings.
fn read(bytes: &[u8], pace: Pace) -> Result<(Vec<Vec<Value>>, Vec<String>)> {
    let context = Context::new(&Resources::default());
    let path = Path::new("trace.json");
    let mut cells = Vec::new();
    for partition in partitions(parse(&mut Text::new(path, bytes)?, pace)?, path, &context)? {
        for table in &partition.tables {
            let columns = table
                .definition
                .columns
                .iter()
                .map(|column| column.name.as_str());
            cells.extend(table.values(&columns.collect::<Vec<_>>())?);
        }
    }
    Ok((cells, context.warnings()))
}

/// True if the bytes are a trace.
fn fuzz_target(bytes: &[u8], segment_bytes: usize) -> bool {
    let whole = read(
        bytes,
        Pace {
            threads: 1,
            segment_bytes: 1 << 20,
        },
    );
    let shared = read(
        bytes,
        Pace {
            threads: 3,
            segment_bytes,
        },
    );
    let text = String::from_utf8_lossy(bytes);
    assert!(
        whole.as_ref().ok() == shared.as_ref().ok(),
        "{segment_bytes}: {text}"
    );
    assert!(
        whole
            .as_ref()
            .err()
            .is_none_or(|error| error.kind() == ErrorKind::Input),
        "{text}"
    );
    whole.is_ok()
}

#[test]
fn mutated_traces_give_an_error_or_the_same_rows_at_any_pace() {
    let rounds =
        std::env::var("RANKFOLD_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(14);
    let sound = sound_trace();
    assert!(fuzz_target(&sound, 100));
    let mut traces = 0;
    for _ in 0..rounds {
        let mut bytes = sound.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len() - 40);
            let byte = *random.choice(b"\"\\{}[],:-.e9 \n\0\xff").unwrap();
            match random.u8(..4) {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                2 => drop(bytes.drain(at..at + random.usize(..40))),
                _ => drop(bytes.splice(at..at, [b'9'; 17])),
            }
        }
        traces += usize::from(fuzz_target(&bytes, random.usize(1..600)));
    }
    assert!(
        traces > rounds / 4 && traces < rounds,
        "{traces} of {rounds}"
    );
}

#[test]
fn a_trace_that_is_cut_anywhere_is_refused() {
    let sound = sound_trace();
    for length in (0..sound.len()).rev().step_by(7) {
        let error = read(
            &sound[..length],
            Pace {
                threads: 2,
                segment_bytes: 900,
            },
        )
        .unwrap_err();
        assert!(
            error.to_string().contains(&format!("offset {length}")),
            "{error}"
        );
    }
}
