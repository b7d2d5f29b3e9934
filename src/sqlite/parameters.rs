//! Fills the `$name$` parameters of the statements in `sql/`.
//!
//! It takes one pass, so a value that holds `$name$`, as a user's pattern may, stays as it is.

use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Error, Result};

/// Names without their dollar signs, each with a piece of SQL.
pub type Parameters<'a> = &'a [(&'a str, &'a str)];

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$[a-z_]+\$").expect("a valid pattern"));

/// Fails if `sql` has a parameter without a value.
pub fn fill(sql: &str, parameters: Parameters<'_>) -> Result<String> {
    let mut filled = String::with_capacity(sql.len());
    let mut copied = 0;
    for found in PARAMETER.find_iter(sql) {
        let name = found.as_str().trim_matches('$');
        let Some((_, value)) = parameters.iter().find(|(known, _)| *known == name) else {
            return Err(Error::internal(format!(
                "the SQL parameter ${name}$ has no value"
            )));
        };
        filled.push_str(&sql[copied..found.start()]);
        filled.push_str(value);
        copied = found.end();
    }
    Ok(filled + &sql[copied..])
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
