//! `rocpd`'s placeholders in output names. They describe this process, not the traced ones.

use std::os::unix::process::parent_id;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustix::process::{Pid, getpgrp, getsid};

const KEYS: &str = "hostname|pid|ppid|pgid|psid|psize|job|rank|size|nid|cwd|\
    launch_date|launch_time|tag|argv|argt|args|arg[0-9]+";
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"];
const SIZE_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "WORLD_SIZE",
    "SLURM_NTASKS",
];

/// Groups 1 and 2 name a variable of the environment, and groups 3 to 5 a key.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r"%env\{([^}]+)\}%|(?:\$ENV|\$env|%q)\{([^}]+)\}";
    let key = format!(r"%({KEYS})%|\{{({KEYS})\}}|%([hpjrs])");
    Regex::new(&format!("{variable}|{key}")).expect("the pattern is valid")
});
/// One moment for all outputs of a command.
static LAUNCH: LazyLock<chrono::DateTime<chrono::Local>> = LazyLock::new(chrono::Local::now);

/// Anything that is no placeholder stays as it is.
pub fn expand(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        if let Some(variable) = found.get(1).or(found.get(2)) {
            return std::env::var(variable.as_str()).unwrap_or_default();
        }
        let key = (3..=5).find_map(|group| found.get(group));
        value(key.map_or("", |key| key.as_str()))
    };
    PLACEHOLDER.replace_all(text, replace).into_owned()
}

fn value(key: &str) -> String {
    let pid = std::process::id().to_string();
    match key {
        "hostname" | "h" => crate::runtime::hostname(),
        "pid" | "p" => pid,
        "ppid" => parent_id().to_string(),
        "pgid" => getpgrp().as_raw_nonzero().to_string(),
        "psid" => Pid::as_raw(getsid(None).ok()).to_string(),
        "psize" => children_of_parent().to_string(),
        "job" | "j" => first_set(&["SLURM_JOB_ID"], "0"),
        "rank" | "r" => first_set(&RANK_VARIABLES, "0"),
        "size" | "s" => first_set(&SIZE_VARIABLES, "1"),
        "nid" => first_set(&RANK_VARIABLES, &pid),
        "cwd" => std::env::current_dir()
            .unwrap_or_default()
            .display()
            .to_string(),
        "launch_date" => LAUNCH.format("%F").to_string(),
        "launch_time" => LAUNCH.format("%F_%H.%M").to_string(),
        _ => from_arguments(key),
    }
}

fn first_set(variables: &[&str], default: &str) -> String {
    let value = variables.iter().find_map(|name| std::env::var(name).ok());
    value.unwrap_or_else(|| default.to_owned())
}

fn children_of_parent() -> usize {
    let parent = parent_id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    children.map_or(1, |children| children.split_whitespace().count())
}

fn from_arguments(key: &str) -> String {
    let arguments: Vec<String> = super::invocation::words()
        .iter()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let program = arguments.first().and_then(|path| path.rsplit('/').next());
    let tag = program.unwrap_or("rankfold");
    let after_program = arguments.get(1..).unwrap_or_default();
    match key {
        "tag" => tag.to_owned(),
        "argv" => as_file_name(&arguments),
        "argt" => format!("{tag}_{}", as_file_name(after_program)),
        "args" => as_file_name(after_program),
        numbered => {
            let position = numbered.trim_start_matches("arg").parse::<usize>().ok();
            let argument = position.and_then(|position| arguments.get(position..=position));
            as_file_name(argument.unwrap_or_default())
        }
    }
}

fn as_file_name(words: &[String]) -> String {
    let is_unsafe = |letter: char| !letter.is_alphanumeric() && !"-.".contains(letter);
    words.join("_").replace(is_unsafe, "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_expands_and_other_text_stays() {
        let pid = std::process::id();
        let path = std::env::var("PATH").unwrap();
        assert_eq!(expand("%pid%-{pid}-%p"), format!("{pid}-{pid}-{pid}"));
        assert_eq!(
            expand("%env{PATH}% $ENV{PATH} %q{PATH}"),
            format!("{path} {path} {path}")
        );
        assert_eq!(expand("100% {other} %x"), "100% {other} %x");
    }
}
