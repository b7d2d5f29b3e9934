//! The docs stay true.

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(project().join("docs").join(name)).unwrap()
}

fn statements(name: &str) -> Vec<String> {
    page(name)
        .split("```sql\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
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

#[test]
fn every_recipe_gives_rows() {
    assert_all_give_rows(&Sandbox::with_run(8, 3), RUN, &statements("recipes.md"));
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
    assert_all_give_rows(&sandbox, "lake", &statements("lakes.md"));
}

#[test]
fn every_view_and_column_is_described() {
    let sandbox = Sandbox::with_run(1, 1);
    let page = page("views.md");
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
