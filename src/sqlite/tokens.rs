//! Splits SQL into tokens by SQLite's rules, and quotes text so that it stays text.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    /// An identifier in double quotes, backticks or brackets.
    Quoted,
    String,
    Number,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Token<'a> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.class, Class::Word | Class::Symbol) && self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    /// The text without its quotes.
    pub fn value(&self) -> Cow<'a, str> {
        if !matches!(self.class, Class::Quoted | Class::String) {
            return self.text.into();
        }
        let (mark, rest) = self.text.split_at(1);
        let inner = rest
            .strip_suffix(if mark == "[" { "]" } else { mark })
            .unwrap_or(rest);
        if mark != "[" && inner.contains(mark) {
            inner.replace(&mark.repeat(2), mark).into()
        } else {
            inner.into()
        }
    }
}

/// Comments and spaces are dropped. An unclosed quote runs to the end, for SQLite to complain
/// about.
pub fn tokenize(sql: &str) -> Vec<Token<'_>> {
    tokens(sql).collect()
}

/// As [`tokenize`], one at a time.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < sql.len() {
            let start = at;
            let class;
            (class, at) = piece_at(sql, start);
            if let Some(class) = class {
                let text = &sql[start..at];
                return Some(Token {
                    class,
                    text,
                    at: start,
                });
            }
        }
        None
    })
}

/// The class of what starts at a byte, with none for a space or a comment, and where it ends.
#[inline]
fn piece_at(sql: &str, at: usize) -> (Option<Class>, usize) {
    let bytes = sql.as_bytes();
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    let past = |from: usize, mark: &str| {
        sql[from..]
            .find(mark)
            .map_or(sql.len(), |at| from + at + mark.len())
    };
    let first = bytes[at];
    let second = bytes.get(at + 1).copied().unwrap_or(0);
    let mut end = at + 1;
    let class = match (first, second) {
        _ if first.is_ascii_whitespace() => None,
        (b'-', b'-') | (b'/', b'*') => {
            end = past(at + 2, if first == b'-' { "\n" } else { "*/" });
            None
        }
        (b'[', _) => {
            end = past(end, "]");
            Some(Class::Quoted)
        }
        (b'\'' | b'"' | b'`', _) => {
            end = past(end, &sql[at..=at]);
            while bytes.get(end) == Some(&first) {
                end = past(end + 1, &sql[at..=at]);
            }
            Some(if first == b'\'' {
                Class::String
            } else {
                Class::Quoted
            })
        }
        (b'0'..=b'9', _) | (b'.', b'0'..=b'9') => {
            let signed_exponent = |end: usize| {
                matches!(bytes[end], b'+' | b'-')
                    && bytes[end - 1] | 32 == b'e'
                    && second | 32 != b'x'
            };
            while end < bytes.len()
                && (in_word(bytes[end]) || bytes[end] == b'.' || signed_exponent(end))
            {
                end += 1;
            }
            Some(Class::Number)
        }
        _ if in_word(first) => {
            end += bytes[end..]
                .iter()
                .take_while(|&&byte| in_word(byte))
                .count();
            Some(Class::Word)
        }
        _ => {
            let long = ["->>", "->", "||", "<<", ">>", "<=", ">=", "<>", "!=", "=="];
            if matches!(first, b'-' | b'|' | b'<' | b'>' | b'!' | b'=') {
                end = at
                    + long
                        .iter()
                        .find(|symbol| sql[at..].starts_with(**symbol))
                        .map_or(1, |s| s.len());
            }
            Some(Class::Symbol)
        }
    };
    (class, end)
}

/// Copies `sql` with the tokens that `replacement` picks, by position, replaced.
pub fn rewrite(
    sql: &str,
    mut replacement: impl FnMut(&[Token<'_>], usize) -> Option<String>,
) -> String {
    let tokens = tokenize(sql);
    let mut out = String::with_capacity(sql.len());
    let mut copied = 0;
    for (position, token) in tokens.iter().enumerate() {
        if let Some(new) = replacement(&tokens, position) {
            out.push_str(&sql[copied..token.at]);
            out.push_str(&new);
            copied = token.end();
        }
    }
    out + &sql[copied..]
}

/// The statements of a script, without their closing semicolons, and whether the last one has its
/// own.
pub fn split_statements(script: &str) -> (Vec<&str>, bool) {
    let tokens = tokenize(script);
    let mut statements = Vec::new();
    let mut start = 0;
    for (position, token) in tokens.iter().enumerate().filter(|(_, token)| token.is(";")) {
        let statement = &tokens[start..position];
        // The body of a trigger has semicolons of its own, up to `; END`.
        let is_trigger = match statement {
            [create, second, third, ..] => {
                create.is("CREATE") && (second.is("TRIGGER") || third.is("TRIGGER"))
            }
            _ => false,
        };
        if is_trigger && !matches!(statement, [.., last, end] if last.is(";") && end.is("END")) {
            continue;
        }
        statements.extend(
            statement
                .first()
                .map(|first| script[first.at..token.at].trim_end()),
        );
        start = position + 1;
    }
    statements.extend(tokens.get(start).map(|first| script[first.at..].trim_end()));
    (statements, start == tokens.len())
}

pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_text_and_comments_do_not_split() {
        let (statements, closed) =
            split_statements("SELECT ';', \"a;b\" /* ; */ FROM t;; -- c;\n SELECT 'it''s;'");
        assert_eq!(
            statements,
            ["SELECT ';', \"a;b\" /* ; */ FROM t", "SELECT 'it''s;'"]
        );
        assert!(!closed);
    }

    #[test]
    fn quoting_round_trips() {
        for text in ["", "a\"b", "it's", "é]`"] {
            assert_eq!(tokenize(&quote_name(text))[0].value(), text);
            assert_eq!(tokenize(&quote_text(text))[0].value(), text);
        }
    }
}
