//! Expands a path with wildcards, as a shell would.
//!
//! The library only matches names here. Its own walk panics on a name that is not UTF-8, or leaves
//! it out, which would lose a rank without a word.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

const ANY_FOLDERS: &str = "**";

pub fn has_wildcards(name: &OsStr) -> bool {
    name.to_string_lossy().contains(['*', '?', '['])
}

/// What exists of `pattern`, sorted. It starts in `folder`, whose own name is taken as it is.
pub fn expand(folder: &Path, pattern: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = vec![folder.to_owned()];
    for part in pattern {
        let mut deeper = Vec::new();
        for path in found {
            if part == ANY_FOLDERS {
                add_with_all_folders(path, &mut deeper)?;
            } else if has_wildcards(part) {
                deeper.extend(matching(&path, &part.to_string_lossy())?);
            } else {
                deeper.push(path.join(part));
            }
        }
        deeper.sort();
        deeper.dedup();
        found = deeper;
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    Ok(found)
}

/// A link's folders are left out, since it may lead back up.
fn add_with_all_folders(folder: PathBuf, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for path in matching(&folder, "*")? {
        match (path.is_dir(), path.is_symlink()) {
            (true, false) => add_with_all_folders(path, found)?,
            (true, true) => found.push(path),
            (false, _) => {}
        }
    }
    found.push(folder);
    Ok(())
}

/// A pattern that is not valid matches nothing.
fn matching(folder: &Path, pattern: &str) -> io::Result<Vec<PathBuf>> {
    let Ok(pattern) = Pattern::new(pattern) else {
        return Ok(Vec::new());
    };
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let entries = match fs::read_dir(Path::new(".").join(folder)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        if pattern.matches_with(&name.to_string_lossy(), options) {
            paths.push(folder.join(name));
        }
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn names_match_whatever_their_bytes_and_hidden_ones_only_by_their_dot() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("a[1]");
        let odd = Path::new(OsStr::from_bytes(b"caf\xe9/0.db"));
        let files = [".h/1.db", "2.db", "x/y/3.db", "x/4.txt"].map(Path::new);
        for file in files.into_iter().chain([odd]) {
            fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
            fs::write(folder.join(file), "").unwrap();
        }
        let expect = |pattern: &str, files: &[&Path]| {
            let paths: Vec<_> = files.iter().map(|file| folder.join(file)).collect();
            assert_eq!(
                expand(&folder, pattern.as_ref()).unwrap(),
                paths,
                "{pattern}"
            );
        };
        expect("*/*.db", &[odd]);
        expect("*/4.txt", &[files[3]]);
        expect("**/?.db", &[files[1], odd, files[2]]);
        expect(".*/*", &[files[0]]);
        expect("*.DB", &[]);
        expect("[", &[]);
    }
}
