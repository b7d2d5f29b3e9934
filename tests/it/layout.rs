//! The shape of `src/`, as docs/architecture.md draws it: imports point one way, between folders
//! and between files, and the code stays readable.
//!
//! The source is read as text, which is enough since rustfmt has laid it out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// What each folder may import, and with that whatever those may.
const ARROWS: [(&str, &[&str]); 28] = [
    ("error", &[]),
    ("text", &[]),
    ("time", &[]),
    ("runtime", &["error", "text", "time"]),
    ("store", &["runtime"]),
    ("cells", &["runtime"]),
    ("sqlite", &["cells", "store"]),
    ("parquet", &["cells", "store"]),
    ("package", &["sqlite", "parquet"]),
    ("source", &["package"]),
    ("partition", &["source"]),
    ("job", &["partition"]),
    ("clock", &["job"]),
    ("run", &["clock"]),
    ("views", &["run"]),
    ("exec", &["run"]),
    ("diagnosis", &["run"]),
    ("query", &["exec", "views", "diagnosis"]),
    ("merge", &["exec", "views"]),
    ("output", &["parquet"]),
    ("inspect", &["run"]),
    ("gather", &["run"]),
    ("simulate", &["run"]),
    ("analysis", &["query", "output", "inspect"]),
    ("convert", &["query", "output", "inspect"]),
    ("lake", &["query", "output", "inspect", "merge"]),
    ("cluster", &["lake"]),
    (
        "api",
        &["cluster", "analysis", "convert", "gather", "simulate"],
    ),
];

/// A front end parses and prints. All else it asks of `api`, so these are all that it may name.
const FRONT_END_IMPORTS: [&str; 6] = ["cli", "api", "output", "error", "text", "runtime"];

/// Such as `["query", "dialect", "parser"]`.
type Module = Vec<String>;

fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let inner = path.strip_prefix(&root).unwrap().with_extension("");
            let names = inner.iter().map(|name| name.to_string_lossy().into_owned());
            let module = names
                .filter(|name| name != "mod" && name != "lib")
                .collect();
            sources.insert(module, fs::read_to_string(path).unwrap());
        }
    }
    sources
}

/// Each path of a tree such as `a::{b, c::{self, d}}`.
fn flatten(tree: &str) -> Vec<Module> {
    let (start, branches) = tree.split_once('{').unwrap_or((tree, ""));
    let names = start
        .split("::")
        .filter_map(|name| name.split_whitespace().next());
    let start: Module = names
        .filter(|name| *name != "self")
        .map(str::to_owned)
        .collect();
    let Some((branches, _)) = branches.rsplit_once('}') else {
        return vec![start];
    };
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    };
    let branches = branches
        .split(is_separator)
        .filter(|branch| !branch.trim().is_empty());
    branches
        .flat_map(flatten)
        .map(|rest| [&start[..], &rest].concat())
        .collect()
}

/// The paths within the crate that a file names, in `use` lines or in full, from the crate's root.
fn paths_in(module: &Module, sources: &BTreeMap<Module, String>) -> Vec<Module> {
    let product = sources[module]
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap();
    let lines = product
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let imports = code
        .split("use ")
        .skip(1)
        .filter_map(|rest| rest.split(';').next());
    let words = code.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    let in_full = words.filter(|word| word.starts_with("crate::") || word.starts_with("super::"));
    let is_whole = |word: &&str| !word.ends_with("::");
    let from_root = |path: Module| {
        let ups = path.iter().take_while(|name| *name == "super").count();
        let joined = [&module[..module.len().checked_sub(ups)?], &path[ups..]].concat();
        if path.first()? == "crate" {
            return Some(path[1..].to_vec());
        }
        let is_child = sources.contains_key(&[&module[..], &path[..1]].concat());
        (ups > 0 || is_child).then_some(joined)
    };
    imports
        .chain(in_full.filter(is_whole))
        .flat_map(flatten)
        .filter_map(from_root)
        .collect()
}

/// The file that defines what a path names, through any re-exports.
fn home_of(path: &[String], sources: &BTreeMap<Module, String>) -> Module {
    let depth = (0..=path.len())
        .rfind(|depth| sources.contains_key(&path[..*depth]))
        .unwrap();
    let module = path[..depth].to_vec();
    let is_passed_on = |other: &Module| {
        other.len() > depth + 1 && other.starts_with(&module) && other.last() == path.get(depth)
    };
    match paths_in(&module, sources).into_iter().find(is_passed_on) {
        Some(inner) => home_of(&inner, sources),
        None => module,
    }
}

fn reachable<T: Ord + Clone>(start: &T, next: impl Fn(&T) -> Vec<T>) -> BTreeSet<T> {
    let mut reached = BTreeSet::new();
    let mut pending = next(start);
    while let Some(node) = pending.pop() {
        if reached.insert(node.clone()) {
            pending.extend(next(&node));
        }
    }
    reached
}

#[test]
fn folders_import_only_what_lies_below_them() {
    let sources = sources();
    let arrows = BTreeMap::from(ARROWS);
    let mut faults = BTreeSet::new();
    for module in sources.keys().filter(|module| !module.is_empty()) {
        let folder = module[0].as_str();
        let allowed = match folder {
            "main" => continue,
            // The wheel's command is an entry point of the Python module.
            "cli" | "python" => BTreeSet::from(FRONT_END_IMPORTS),
            _ => reachable(&folder, |folder| arrows[folder].to_vec()),
        };
        for path in paths_in(module, &sources) {
            if path[0] != folder && !allowed.contains(path[0].as_str()) {
                faults.insert(format!("{} imports {}", module.join("/"), path[0]));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_file_is_part_of_a_circle() {
    let sources = sources();
    let imports_of = |module: &Module| {
        let homes = paths_in(module, &sources)
            .into_iter()
            .map(|path| home_of(&path, &sources));
        homes.filter(|home| home != module).collect::<Vec<_>>()
    };
    let imports: BTreeMap<_, _> = sources
        .keys()
        .map(|module| (module, imports_of(module)))
        .collect();
    assert!(
        imports.values().flatten().count() > 500,
        "the imports were not found"
    );
    let leads_to =
        |from: &Module, to: &Module| reachable(from, |module| imports[module].clone()).contains(to);
    let mut faults = BTreeSet::new();
    for (module, imported) in &imports {
        for other in imported.iter().filter(|other| leads_to(other, module)) {
            faults.insert(format!("{} imports {}", module.join("/"), other.join("/")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn files_open_with_their_purpose_and_keep_to_the_width() {
    let mut faults = Vec::new();
    for (module, source) in sources() {
        let name = module.join("/");
        if !source.starts_with("//! ") {
            faults.push(format!("{name} has no module comment"));
        }
        for (line, number) in source.lines().zip(1..) {
            if line.chars().count() > 100 {
                faults.push(format!("{name}:{number} is over 100 columns"));
            }
        }
        let statements = source.split("let (").skip(1);
        let values = statements.filter_map(|rest| Some(rest.split_once(" =")?.1.trim_start()));
        for value in values.filter(|value| is_tuple(value)) {
            faults.push(format!(
                "{name} fuses bindings: {}",
                value.lines().next().unwrap()
            ));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Whether the text starts with brackets that end a statement.
fn is_tuple(text: &str) -> bool {
    let mut depth = 0;
    let rest = text.trim_start_matches(|letter: char| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth > 0
    });
    rest.starts_with(");")
}
