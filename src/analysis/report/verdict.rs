//! The section that opens the report: the diagnosis, or why there is none.

use std::slice;

use serde_json::Value as Json;

use super::markup::{self, aside, element, key, list};
use super::plot::{COMMUNICATION, COMPUTE, COPY, IDLE, Plot, Rectangle};
use crate::diagnosis::{Cause, Diagnosis, Study};
use crate::error::Result;
use crate::text::{count, nanoseconds};

const TITLE: &str = "Diagnosis";
const VERDICT: &str = r#"p class="verdict""#;
const MAX_CAUSES: usize = 16;
const MAX_EXAMPLES: usize = 8;
const BAR_WIDTH: usize = 1000;
const BAR_HEIGHT: usize = 20;

/// The colour and name of each part of a GPU's time, in the order of the view `gpu_timeline`.
pub const PARTS: [(&str, &str); 4] = [
    (COMPUTE, "Compute"),
    (COMMUNICATION, "Exposed communication"),
    (COPY, "Exposed copies"),
    (IDLE, "Idle"),
];

pub fn section(study: &Result<Study>) -> String {
    let diagnosis = match study {
        Ok(study) => &study.diagnosis,
        Err(why) => {
            let verdict = element(VERDICT, "There is no diagnosis.");
            let reason = element("p", &as_sentence(&why.to_string()));
            return markup::section(TITLE, "", &(verdict + &reason));
        }
    };
    let mut html = element(VERDICT, &diagnosis.verdict);
    html.extend(diagnosis.causes.iter().take(MAX_CAUSES).map(cause));
    if diagnosis.causes.len() > MAX_CAUSES {
        let more = count(diagnosis.causes.len() - MAX_CAUSES, "smaller cause");
        html += &aside(&format!("`rankfold diagnose` lists {more} too."));
    }
    html += &element("p", &diagnosis.where_time_goes());
    html += &time_bar(diagnosis);
    html += &aside(&diagnosis.basis());
    if !diagnosis.notes.is_empty() {
        html += &list(&diagnosis.notes);
    }
    markup::section(TITLE, "", &html)
}

fn as_sentence(message: &str) -> String {
    let mut letters = message.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(['.']).collect()
}

fn cause(cause: &Cause) -> String {
    let heading = element("h3", &cause.heading());
    let summary = element("p", &cause.summary);
    let advice = element("p", &cause.advice);
    let mut evidence = String::new();
    for (name, value) in cause.evidence.as_object().into_iter().flatten() {
        evidence += &element("dt", name);
        let items = value
            .as_array()
            .map_or(slice::from_ref(value), Vec::as_slice);
        for item in items.iter().take(MAX_EXAMPLES) {
            evidence += &element("dd", &in_words(name, item));
        }
        if items.len() > MAX_EXAMPLES {
            evidence += &element("dd", &format!("… and {} more", items.len() - MAX_EXAMPLES));
        }
    }
    format!(
        "<div class=\"cause\">\n{heading}{summary}{advice}\
         <details><summary>Evidence</summary><dl>\n{evidence}</dl></details></div>\n"
    )
}

/// A field's name tells its unit.
fn in_words(name: &str, value: &Json) -> String {
    match (value, value.as_f64()) {
        (_, Some(number)) if name.ends_with("_ns") => nanoseconds(number),
        (_, Some(number)) if value.is_f64() => format!("{number:.2}"),
        (Json::String(text), _) => text.clone(),
        (Json::Array(items), _) => {
            let items: Vec<String> = items.iter().map(|item| in_words(name, item)).collect();
            format!("[{}]", items.join("; "))
        }
        (Json::Object(fields), _) => {
            let field = |(name, value): (&String, _)| format!("{name} {}", in_words(name, value));
            fields.iter().map(field).collect::<Vec<_>>().join(", ")
        }
        _ => value.to_string(),
    }
}

fn time_bar(diagnosis: &Diagnosis) -> String {
    let breakdown = &diagnosis.breakdown;
    let percents = [
        breakdown.compute_percent,
        breakdown.exposed_communication_percent,
        breakdown.exposed_copy_percent,
        breakdown.idle_percent,
    ];
    let mut plot = Plot::new(BAR_WIDTH, BAR_HEIGHT);
    let mut x = 0;
    for ((colour, _), percent) in PARTS.into_iter().zip(percents) {
        let width = (percent / 100.0 * BAR_WIDTH as f64).round() as usize;
        let rectangle = Rectangle {
            x,
            y: 0,
            width,
            height: BAR_HEIGHT,
        };
        plot.fill(colour, rectangle);
        x += width;
    }
    plot.finish("Where the GPUs' time goes") + &key(PARTS)
}
