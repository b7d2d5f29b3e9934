//! Spots and removes the secrets in a recorded environment.
//!
//! A capture holds all variables of its process, and users share captures. A variable counts as
//! secret by its name or by the look of its value; a false alarm costs only a warning.

use std::sync::LazyLock;

use regex::Regex;

pub const REDACTED: &str = "[redacted]";
/// A shorter value, such as `1`, would also match harmless text elsewhere.
const SHORTEST_SEARCHED: usize = 6;

/// Scans for `"name": value`, since early writers left JSON that is not always valid.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let pair =
        r#"(?s)"((?:[^"\\]|\\.)*)"[[:space:]]*:[[:space:]]*("(?:[^"\\]|\\.)*"?|[-+.[:alnum:]]+)"#;
    Regex::new(pair).expect("the pattern is a constant")
});

fn unquote(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.trim_matches('"').to_owned())
}

pub fn variables(environment: &str) -> Vec<(String, String)> {
    match serde_json::from_str::<std::collections::BTreeMap<String, String>>(environment) {
        Ok(variables) => variables.into_iter().collect(),
        Err(_) => PAIR
            .captures_iter(environment)
            .map(|pair| (pair[1].to_owned(), unquote(&pair[2])))
            .collect(),
    }
}

pub fn looks_secret(name: &str, value: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "TOKEN",
        "SECRET",
        "SECRETS",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "APIKEY",
        "CREDENTIAL",
        "CREDENTIALS",
        "COOKIE",
    ];
    const WORDS: [&str; 7] = ["KEY", "PASS", "PAT", "JWT", "AUTHORIZATION", "AUTH", "DSN"];
    const STARTS: [&str; 9] = [
        "ghp_",
        "gho_",
        "github_pat_",
        "glpat-",
        "hf_",
        "sk-",
        "xoxb-",
        "AKIA",
        "eyJ",
    ];
    let upper = name.to_ascii_uppercase();
    let by_name = upper
        .split(['_', '-', '.'])
        .any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending)));
    let has_login = value
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next()?.split_once('@'))
        .is_some_and(|(login, _)| login.contains(':'));
    let by_value = has_login
        || value.contains("PRIVATE KEY-----")
        || value.len() >= 20 && STARTS.iter().any(|start| value.starts_with(start));
    !["", REDACTED].contains(&value) && name != "SSH_AUTH_SOCK" && (by_name || by_value)
}

/// Removes one environment's secrets from it, and from any other text that repeats them.
pub struct Redactor {
    values: Vec<String>,
}

impl Redactor {
    pub fn new(environment: &str) -> Self {
        let secret = PAIR
            .captures_iter(environment)
            .filter(|pair| looks_secret(&pair[1], &unquote(&pair[2])));
        let mut values: Vec<String> = secret
            .flat_map(|pair| [unquote(&pair[2]), pair[2].trim_matches('"').to_owned()])
            .collect();
        values.retain(|value| value.len() >= SHORTEST_SEARCHED);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self { values }
    }

    pub fn clean(&self, text: &str) -> String {
        let by_name = PAIR.replace_all(text, |pair: &regex::Captures<'_>| {
            if !looks_secret(&pair[1], &unquote(&pair[2])) {
                return pair[0].to_owned();
            }
            let before_value = &pair[0][..pair[0].len() - pair[2].len()];
            format!("{before_value}\"{REDACTED}\"")
        });
        self.values
            .iter()
            .fold(by_name.into_owned(), |text, value| {
                text.replace(value, REDACTED)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_give_secrets_away() {
        for (name, value) in [
            ("WANDB_API_KEY", "x"),
            ("hf_token", "x"),
            ("PGPASSWORD", "x"),
            ("PROXY", "http://me:pw@host/"),
        ] {
            assert!(looks_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("TOKENIZERS_PARALLELISM", "false"),
            ("MAX_TOKENS", "9"),
            ("PWD", "/a"),
            ("URL", "http://h:80/a@b"),
            ("HF_TOKEN", ""),
        ] {
            assert!(!looks_secret(name, value), "{name}");
        }
    }

    #[test]
    fn a_secret_goes_wherever_it_is_repeated() {
        let environment = r#"{"A_TOKEN": "top\"secret", "B": "x top\"secret", "PIN_KEY": 12}"#;
        let redactor = Redactor::new(environment);
        assert_eq!(
            redactor.clean(environment),
            r#"{"A_TOKEN": "[redacted]", "B": "x [redacted]", "PIN_KEY": "[redacted]"}"#
        );
        assert_eq!(
            redactor.clean("run --token top\"secret 12"),
            "run --token [redacted] 12"
        );
    }
}
