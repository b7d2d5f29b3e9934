//! A comparison for people: as tables on a console, as a pull request's comment, and in warnings.

use super::change::{Change, Compared, Verdict};
use crate::cells::{Answer, Value};
use crate::text::{clipped, count, nanoseconds, printable, some_of};

/// These keep a comment short enough to read, and far below what code hosts allow.
const COMMENT_ROWS: usize = 20;
const NAME_LETTERS: usize = 80;

const TOTAL_COLUMNS: [&str; 6] = ["name", "before", "after", "change", "noise", "verdict"];
const NAME_COLUMNS: [&str; 8] = [
    "kind", "name", "calls", "before", "after", "change", "noise", "verdict",
];
const RELATIVE: &str = "†";

/// Each table with its heading. One without rows is left out.
pub fn tables(totals: &[Change], changes: &[Change]) -> Vec<(String, Answer)> {
    let table = |columns: &[&str], changes: &[Change]| {
        let values = |change| cells(change, &|name| name.to_owned()).into_iter();
        let rows = changes.iter();
        let rows = rows.map(|change| values(change).map(Value::from).collect());
        Answer::new(columns, rows.collect())
    };
    let mut heading = "changes".to_owned();
    if changes.iter().any(|change| change.is_relative) {
        heading += &format!(" ({RELATIVE} against the other kernels)");
    }
    let mut tables = vec![
        ("totals".to_owned(), table(&TOTAL_COLUMNS, totals)),
        (heading, table(&NAME_COLUMNS, changes)),
    ];
    tables.retain(|(_, table)| !table.rows.is_empty());
    tables
}

pub fn markdown(totals: &[Change], changes: &[Change], limit_percent: Option<f64>) -> String {
    let mut blocks = vec![headline(totals, changes, limit_percent)];
    if !totals.is_empty() {
        blocks.push(pipe_table(&TOTAL_COLUMNS, totals.iter()));
    }
    let is_notable = |change: &&Change| change.verdict != Verdict::Same || change.is_renamed();
    let notable = changes.iter().filter(is_notable);
    let shown = notable.clone().take(COMMENT_ROWS);
    let notable = notable.count();
    if notable > 0 {
        blocks.push(pipe_table(&NAME_COLUMNS, shown.clone()));
    }
    if shown.clone().any(|change| change.is_relative) {
        blocks.push(format!(
            "{RELATIVE} Measured against the other kernels of the same steps."
        ));
    }
    let left_out = [
        (notable - shown.count(), "with lesser changes"),
        (changes.len() - notable, "within the noise"),
    ];
    for (names, reason) in left_out.into_iter().filter(|(names, _)| *names > 0) {
        blocks.push(format!("Not shown: {} {reason}.", count(names, "name")));
    }
    blocks.join("\n\n") + "\n"
}

/// What a verdict of "passed" would otherwise keep quiet about.
pub fn warnings(totals: &[Change], changes: &[Change], limit_percent: f64) -> Vec<String> {
    let mut warnings = Vec::new();
    let unsure = totals.iter().chain(changes);
    let unsure = unsure.filter(|change| change.verdict == Verdict::Unsure);
    let unsure = some_of(unsure.map(with_figures));
    if !unsure.is_empty() {
        warnings.push(format!(
            "noise could hide a change above {limit_percent}% in {unsure}; more steps would tell"
        ));
    }
    let unjudged = some_of(unjudged(totals, limit_percent).map(with_figures));
    if !unjudged.is_empty() {
        warnings.push(format!(
            "totals grew by more than {limit_percent}%: {unjudged}; \
             to fail on that, name totals in --only"
        ));
    }
    warnings
}

/// The step time, if it is above the limit but was not asked to be judged.
fn unjudged(totals: &[Change], limit_percent: f64) -> impl Iterator<Item = &Change> {
    let elapsed = totals.iter().take(1);
    elapsed.filter(move |total| {
        total.verdict == Verdict::Slower && total.percent > Some(limit_percent)
    })
}

fn with_figures(change: &Change) -> String {
    let name = printable(change.name());
    let noise = noise_text(change);
    format!("{name:.60} ({}, noise {noise})", change_text(change))
}

fn headline(totals: &[Change], changes: &[Change], limit_percent: Option<f64>) -> String {
    let Some(limit) = limit_percent else {
        return "### Comparison of two runs".to_owned();
    };
    let all = || totals.iter().chain(changes);
    let having = |verdict| all().filter(|change| change.verdict == verdict).count();
    let outcome = match (having(Verdict::Regressed), having(Verdict::Unsure)) {
        (failed @ 1.., _) => format!("Failed: {} above {limit}%", count(failed, "regression")),
        _ if unjudged(totals, limit).next().is_some() => {
            format!("Passed, but the job as a whole slowed by more than {limit}%")
        }
        (_, 1..) => format!("Passed, but noise could hide a change above {limit}%"),
        _ => format!("Passed: no regression above {limit}%"),
    };
    format!("### {outcome}")
}

fn pipe_table<'c>(columns: &[&str], changes: impl Iterator<Item = &'c Change>) -> String {
    let alignment = columns.iter().map(|column| match *column {
        "kind" | "name" | "verdict" => ":---",
        _ => "---:",
    });
    let mut lines = vec![
        columns.join(" | "),
        alignment.collect::<Vec<_>>().join(" | "),
    ];
    lines.extend(changes.map(|change| cells(change, &code_span).join(" | ")));
    format!("| {} |", lines.join(" |\n| "))
}

/// Within a code span, a code host makes no link, mention or emoji of a name. Nothing escapes a
/// backtick there, and parsers differ on a backslash before a pipe, so both are replaced.
fn code_span(name: &str) -> String {
    let shown = clipped(name, NAME_LETTERS);
    let shown = printable(&shown).replace('`', "'").replace("\\|", "∖|");
    format!("`{}`", shown.replace('|', "\\|"))
}

fn cells(change: &Change, spell: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut cells = match change.compared {
        Compared::Totals => vec![change.name().to_owned()],
        compared => vec![
            compared.kind().to_owned(),
            label(change, spell),
            match change.calls {
                [before, after] if before == after => after.to_string(),
                [before, after] => format!("{before} → {after}"),
            },
        ],
    };
    cells.extend(change.nanoseconds.map(nanoseconds));
    cells.extend([
        change_text(change),
        noise_text(change),
        verdict_text(change),
    ]);
    cells
}

fn label(change: &Change, spell: &dyn Fn(&str) -> String) -> String {
    let spell = |name: &str| spell(if name.is_empty() { "(no name)" } else { name });
    if !change.is_renamed() {
        return spell(change.name());
    }
    let [before, after] = change.names.each_ref().map(|names| match names.len() {
        1 => spell(&names[0]),
        all => format!("{} and {} more", spell(&names[0]), all - 1),
    });
    format!("{after}, was {before}")
}

fn change_text(change: &Change) -> String {
    let Some(percent) = change.percent else {
        return String::new();
    };
    let basis = match change {
        _ if change.nanoseconds[0] == 0.0 && change.calls[0] == 0 => " of all",
        _ if change.is_relative => RELATIVE,
        _ => "",
    };
    format!("{percent:+.1}%{basis}")
}

fn noise_text(change: &Change) -> String {
    match change.noise_percent {
        Some(noise) if noise >= 1000.0 => "over 1000%".to_owned(),
        Some(noise) => format!("±{noise:.1}%"),
        None if change.nanoseconds.contains(&0.0) => String::new(),
        None => "unknown".to_owned(),
    }
}

fn verdict_text(change: &Change) -> String {
    let word = match change.verdict {
        Verdict::Regressed => "REGRESSED",
        Verdict::Unsure => "unsure",
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::New => "new",
        Verdict::Gone => "gone",
        Verdict::Same => "same",
    };
    match change.verdict {
        Verdict::Regressed if change.calls[0] == 0 => format!("{word}, new"),
        _ if change.is_renamed() => format!("{word}, renamed"),
        _ => word.to_owned(),
    }
}
