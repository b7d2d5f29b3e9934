//! The section that opens the report: the diagnosis, or why there is none.

use serde_json::Value as Json;

use super::markup::{self, aside, element, key, list};
use super::plot::{COMMUNICATION, COMPUTE, COPY, IDLE, Plot, Rectangle};
use crate::diagnosis::{Cause, Diagnosis, Study};
use crate::error::Result;
use crate::text::{count, nanoseconds, some_of};

const TITLE: &str = "Diagnosis";
const VERDICT: &str = r#"p class="verdict""#;
const MAX_CAUSES: usize = 16;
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
            let html = element(VERDICT, &format!("There is no diagnosis: {why}."));
            return markup::section(TITLE, "", &html);
        }
    };
    let mut html = element(VERDICT, &diagnosis.verdict);
    html.extend(diagnosis.causes.iter().take(MAX_CAUSES).map(cause));
    if diagnosis.causes.len() > MAX_CAUSES {
        let more = count(diagnosis.causes.len() - MAX_CAUSES, "smaller cause");
        html += &aside(&format!("`rankfold diagnose` lists {more} too."));
    }
    html += &aside(&basis(diagnosis));
    html += &time_bar(diagnosis);
    if !diagnosis.notes.is_empty() {
        html += &list(&diagnosis.notes);
    }
    markup::section(TITLE, "", &html)
}

fn cause(cause: &Cause) -> String {
    let worth = match cause.gain_percent {
        Some(gain) => format!("fixing it saves {gain:.1}% of the step time"),
        None => "this trace cannot price it".to_owned(),
    };
    let heading = element("h3", &format!("{}: {worth}", cause.kind.name()));
    let summary = element("p", &cause.summary);
    let advice = element("p", &cause.advice);
    let mut evidence = String::new();
    for (name, value) in cause.evidence.as_object().into_iter().flatten() {
        evidence += &element("dt", name);
        evidence += &element("dd", &in_words(name, value));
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
        (Json::Array(items), _) => some_of(items.iter().map(|item| in_words(name, item))),
        (Json::Object(fields), _) => {
            let field = |(name, value): (&String, _)| format!("{name}: {}", in_words(name, value));
            let fields: Vec<String> = fields.iter().map(field).collect();
            format!("({})", fields.join(", "))
        }
        _ => value.to_string(),
    }
}

fn basis(diagnosis: &Diagnosis) -> String {
    let mut text = match diagnosis.step_ns {
        Some(ns) => format!(
            "This rests on {} of {}.",
            count(diagnosis.steady_steps, "steady step"),
            nanoseconds(ns)
        ),
        None => String::new(),
    };
    if let Some(error) = diagnosis.replay_error_percent {
        text += &format!(" Replayed unchanged, the job comes within {error:.1}% of its time.");
    }
    text + " The GPUs' time goes to:"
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
    let mut meanings = Vec::new();
    let mut x = 0;
    for ((colour, name), percent) in PARTS.into_iter().zip(percents) {
        let width = (percent / 100.0 * BAR_WIDTH as f64).round() as usize;
        let rectangle = Rectangle {
            x,
            y: 0,
            width,
            height: BAR_HEIGHT,
        };
        plot.fill(colour, rectangle);
        meanings.push((colour, format!("{name} {percent:.0}%")));
        x += width;
    }
    let meanings = meanings
        .iter()
        .map(|(colour, text)| (*colour, text.as_str()));
    plot.finish("Where the GPUs' time goes") + &key(meanings)
}
