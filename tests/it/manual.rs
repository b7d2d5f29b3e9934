//! The docs stay true.

use rankfold::{Options, Run};

use crate::support::*;

fn statements(path: &str) -> Vec<String> {
    code_blocks(path, "sql")
        .iter()
        .map(|sql| sql.trim().trim_end_matches(';').to_owned())
        .collect()
}

fn assert_all_give_rows(sandbox: &Sandbox, inputs: &str, statements: &[String]) {
    let (answers, warnings) = sandbox.query_all(inputs, statements);
    assert!(!statements.is_empty());
    assert_eq!(warnings, "");
    for (sql, answer) in statements.iter().zip(answers) {
        assert!(!answer.unwrap().rows.is_empty(), "{sql}");
    }
}

#[cfg(feature = "lake")]
#[test]
fn the_guide_shows_what_its_commands_print() {
    let sandbox = Sandbox::new();
    let examples = examples("docs/guide.md");
    assert!(examples.len() > 10);
    for example in &examples {
        sandbox.reproduce(example);
    }
}

#[test]
fn the_readme_shows_the_diagnosis_of_the_demo() {
    let shown = code_blocks("README.md", "text").concat();
    assert!(shown.contains("Slow GPU"));
    Sandbox::new().ok("demo").prints(&shown);
}

#[test]
fn only_an_ellipsis_leaves_output_out() {
    assert!(is_shown_as("took 1.5 s\nb\nc\n", "took … s\n…\n"));
    assert!(!is_shown_as("took 1\n2 s\n", "took … s\n"));
    assert!(!is_shown_as("a\nb\n", "a\n"));
    assert!(!is_shown_as("a\nb\n", "b\n"));
    assert!(!is_shown_as("175\n", "1.5\n"));
}

#[test]
fn every_recipe_gives_rows() {
    assert_all_give_rows(
        &Sandbox::with_run(8, 3),
        RUN,
        &statements("docs/recipes.md"),
    );
}

#[cfg(feature = "lake")]
#[test]
fn the_cross_run_query_finds_a_regression() {
    let sandbox = Sandbox::new();
    for (name, straggler) in [("monday", -1), ("tuesday", 1)] {
        sandbox.simulate(
            "job",
            &format!("--ranks 2 --steps 2 --straggler {straggler}"),
        );
        sandbox.ok(&format!(
            "export {RUN} --to lake --run {name} --tag commit={name}"
        ));
    }
    assert_all_give_rows(&sandbox, "lake", &statements("docs/lakes.md"));
}

#[test]
fn every_view_and_column_is_described() {
    let sandbox = Sandbox::with_run(1, 1);
    let page = page("docs/views.md");
    let columns = "SELECT v.name, c.name FROM sqlite_master v, pragma_table_info(v.name) c
        WHERE v.type = 'view' AND v.name NOT LIKE 'rocpd%'";
    let rows = sandbox.query(RUN, columns);
    assert!(rows.len() > 400);
    let missing: std::collections::BTreeSet<&str> = rows
        .iter()
        .flatten()
        .map(|name| name.as_str().unwrap())
        .filter(|name| !page.contains(&format!("`{name}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_shell_has_a_meaning_for_every_column() {
    let sandbox = Sandbox::with_run(1, 1);
    let views = "SELECT name FROM sqlite_master WHERE type = 'view' AND name NOT LIKE 'rocpd%'";
    let run = Run::open_paths([sandbox.path(RUN)], &Options::new()).unwrap();
    let mut session = run.session().unwrap();
    let mut unexplained = Vec::new();
    for row in sandbox.query(RUN, views) {
        let view = row[0].as_str().unwrap();
        let columns = session.columns(view).unwrap();
        let bare = columns.iter().filter(|column| column.meaning.is_none());
        unexplained.extend(bare.map(|column| format!("{view}.{}", column.name)));
    }
    assert!(unexplained.is_empty(), "{unexplained:?}");
}

#[test]
fn manuals_cover_each_command() {
    let sandbox = Sandbox::new();
    sandbox.ok("manuals share");
    let manual = sandbox.read("share/man/man1/rankfold-merge.1");
    assert!(manual.contains("redact"));
    let completions = sandbox.read("share/bash-completion/completions/rankfold");
    assert!(completions.contains("--skip-bad"));
    sandbox.ok("").prints("Usage: rankfold");
    sandbox.ok("-v").prints(env!("CARGO_PKG_VERSION"));
}
