//! Shortens a kernel's name to the part that tells it from others.
//!
//! A C++ name begins with what most names share: `void`, and namespaces. So those go first, with
//! the arguments, and the function and its first template arguments go last.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn shorten(text: &mut String, width: usize) {
    let steps: [fn(&str) -> Option<String>; 2] = [without_arguments, without_namespaces];
    for step in steps {
        if text.width() > width
            && let Some(shorter) = step(text)
        {
            *text = shorter;
        }
    }
    if text.width() <= width {
        return;
    }
    // The ellipsis takes one column.
    let mut used = 1;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= width
    };
    *text = text.chars().take_while(fits).chain(['…']).collect();
}

fn without_arguments(name: &str) -> Option<String> {
    let inner = name.strip_suffix(')')?;
    let mut depth = 1;
    let opening = inner.rfind(|letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    })?;
    (opening + 1 < inner.len()).then(|| format!("{}(…)", &name[..opening]))
}

fn without_namespaces(name: &str) -> Option<String> {
    let name = name.strip_prefix("void ").unwrap_or(name);
    let name = name.replace("(anonymous namespace)::", "");
    let mut parts: Vec<&str> = name.split("::").collect();
    let last = parts.pop()?;
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut shorter = String::new();
    for part in parts {
        shorter += part.trim_end_matches(is_in_name);
        // A member of a template keeps its class.
        if !part.ends_with(is_in_name) {
            shorter += "::";
        }
    }
    Some(shorter + last)
}
