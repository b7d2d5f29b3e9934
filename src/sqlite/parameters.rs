//! Fills the `$name$` parameters of the statements in `sql/`.
//!
//! It takes one pass, so a value that holds `$name$`, as a user's pattern may, stays as it is.
//! Every query fills all views first, and a regular expression would take longer to compile.

use crate::error::{Error, Result};

/// Names without their dollar signs, each with a piece of SQL.
pub type Parameters<'a> = &'a [(&'a str, &'a str)];

/// Fails if `sql` has a parameter without a value.
pub fn fill(sql: &str, parameters: Parameters<'_>) -> Result<String> {
    let mut filled = String::with_capacity(sql.len());
    let mut rest = sql;
    while let Some((before, after)) = rest.split_once('$') {
        filled.push_str(before);
        let is_of_name = |letter: char| letter.is_ascii_lowercase() || letter == '_';
        let beyond = after.trim_start_matches(is_of_name);
        let name = &after[..after.len() - beyond.len()];
        let Some(beyond) = beyond.strip_prefix('$').filter(|_| !name.is_empty()) else {
            filled.push('$');
            rest = after;
            continue;
        };
        let Some((_, value)) = parameters.iter().find(|(known, _)| *known == name) else {
            return Err(Error::internal(format!(
                "the SQL parameter ${name}$ has no value"
            )));
        };
        filled.push_str(value);
        rest = beyond;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_not_read_as_parameters_and_none_may_be_missing() {
        let parameters = [("a", "'$b$'"), ("b", "2")];
        assert_eq!(
            fill("$a$, $b$, '$.x'", &parameters).unwrap(),
            "'$b$', 2, '$.x'"
        );
        assert!(
            fill("$c$", &parameters)
                .unwrap_err()
                .to_string()
                .contains("$c$")
        );
    }
}
