//! `rocpd`'s placeholders in output names. They describe this process, not the traced ones.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "hostname|pid|ppid|pgid|psid|psize|job|rank|size|nid|cwd|launch_date|launch_time|tag|argv|argt|args|arg[0-9]+";
    let pattern = format!(
        r"%env\{{([^}}]+)\}}%|(?:\$ENV|\$env|%q)\{{([^}}]+)\}}|%({keys})%|\{{({keys})\}}|%([hpjrs])"
    );
    Regex::new(&pattern).expect("the pattern is a constant")
});
/// One moment for all outputs of a command.
static LAUNCH: LazyLock<chrono::DateTime<chrono::Local>> = LazyLock::new(chrono::Local::now);

/// Anything that is no placeholder stays as it is.
pub fn expand(text: &str) -> String {
    let replace = |found: &Captures<'_>| match (
        found.get(1).or(found.get(2)),
        found.get(3).or(found.get(4)).or(found.get(5)),
    ) {
        (Some(variable), _) => std::env::var(variable.as_str()).unwrap_or_default(),
        (None, key) => value(key.map_or("", |key| key.as_str())),
    };
    PLACEHOLDER.replace_all(text, replace).into_owned()
}

fn first_of(variables: &[&str], default: &str) -> String {
    variables
        .iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or_else(|| default.to_owned())
}

fn value(key: &str) -> String {
    let arguments: Vec<String> = std::env::args_os()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let tag = arguments
        .first()
        .and_then(|program| program.rsplit('/').next())
        .unwrap_or("rankfold");
    let flat = |words: &[String]| {
        words.join("_").replace(
            |letter: char| !letter.is_alphanumeric() && !"-.".contains(letter),
            "_",
        )
    };
    let (rest, parent) = (
        arguments.get(1..).unwrap_or_default(),
        std::os::unix::process::parent_id(),
    );
    let rank = |default: &str| {
        first_of(
            &["OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"],
            default,
        )
    };
    match key {
        "hostname" | "h" => crate::runtime::hostname(),
        "pid" | "p" => std::process::id().to_string(),
        "ppid" => parent.to_string(),
        "pgid" => rustix::process::getpgrp().as_raw_nonzero().to_string(),
        "psid" => rustix::process::Pid::as_raw(rustix::process::getsid(None).ok()).to_string(),
        "psize" => std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))
            .map_or(1, |children| children.split_whitespace().count())
            .to_string(),
        "job" | "j" => first_of(&["SLURM_JOB_ID"], "0"),
        "rank" | "r" => rank("0"),
        "size" | "s" => first_of(
            &[
                "OMPI_COMM_WORLD_SIZE",
                "PMI_SIZE",
                "WORLD_SIZE",
                "SLURM_NTASKS",
            ],
            "1",
        ),
        "nid" => rank(&std::process::id().to_string()),
        "cwd" => std::env::current_dir()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        "launch_date" => LAUNCH.format("%F").to_string(),
        "launch_time" => LAUNCH.format("%F_%H.%M").to_string(),
        "tag" => tag.to_owned(),
        "argv" => flat(&arguments),
        "argt" => format!("{tag}_{}", flat(rest)),
        "args" => flat(rest),
        _ => key[3..]
            .parse::<usize>()
            .ok()
            .and_then(|at| arguments.get(at..=at))
            .map(flat)
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_expands_and_other_text_stays() {
        let (pid, path) = (std::process::id(), std::env::var("PATH").unwrap());
        assert_eq!(expand("%pid%-{pid}-%p"), format!("{pid}-{pid}-{pid}"));
        assert_eq!(
            expand("%env{PATH}% $ENV{PATH} %q{PATH}"),
            format!("{path} {path} {path}")
        );
        assert_eq!(expand("100% {other} %x"), "100% {other} %x");
    }
}
