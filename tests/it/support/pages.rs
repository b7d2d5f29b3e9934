//! Reads the pages of the docs, and runs the commands that they show.

use super::{Ran, Sandbox, project};

/// `path` is relative to the project.
pub fn page(path: &str) -> String {
    std::fs::read_to_string(project().join(path)).unwrap()
}

/// The text of each fenced block in one language.
pub fn code_blocks(path: &str, language: &str) -> Vec<String> {
    page(path)
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// A command of a `console` block, with the output below it.
pub struct Example {
    pub command: String,
    pub output: String,
}

/// A command follows `$ `, and goes on while a double quote is open.
pub fn examples(path: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for line in code_blocks(path, "console").concat().split_inclusive('\n') {
        if let Some(command) = line.strip_prefix("$ ") {
            examples.push(Example {
                command: command.to_owned(),
                output: String::new(),
            });
            continue;
        }
        let last = examples.last_mut().unwrap();
        if last.command.matches('"').count() % 2 == 1 {
            last.command.push_str(line);
        } else {
            last.output.push_str(line);
        }
    }
    examples
}

/// In `shown`, `…` stands for any text within its line, and alone on a line for any lines.
pub fn is_shown_as(output: &str, shown: &str) -> bool {
    let pattern: String = shown
        .lines()
        .map(|line| match line {
            "…" => "(?:.*\n)*".to_owned(),
            _ => regex::escape(line).replace('…', ".*") + "\n",
        })
        .collect();
    let whole = regex::Regex::new(&format!("^{pattern}$")).unwrap();
    whole.is_match(output)
}

impl Sandbox {
    /// Commands as a page gives them, which call `rankfold` by its name.
    pub fn follow(&self, commands: &str) -> Ran {
        let prelude = "set -e; rankfold() { \"$0\" \"$@\"; }";
        self.script(&format!("{prelude}\n{commands}"))
    }

    /// Compares stdout and stderr together, as on a terminal. Only a shown error may fail.
    #[track_caller]
    pub fn reproduce(&self, Example { command, output }: &Example) {
        let status = i32::from(output.starts_with("error: "));
        let ran = self.follow(&format!("exec 2>&1\n{command}")).exits(status);
        assert!(
            is_shown_as(&ran.stdout, output),
            "$ {command}{}\nis not shown by\n{output}",
            ran.stdout
        );
    }
}
