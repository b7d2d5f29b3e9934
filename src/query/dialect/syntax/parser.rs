//! A cursor over a statement's tokens. The grammar's rules are its methods, in the other files.

use crate::exec::{PlanResult, decline};
use crate::sqlite::tokens::{Class, Token, tokenize};

/// Deeper statements go to SQLite, which has limits of its own.
const MAX_DEPTH: usize = 256;

pub struct Parser<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    pub depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self {
            sql,
            tokens: tokenize(sql),
            at: 0,
            depth: 0,
        }
    }

    pub fn finish<T>(&self, parsed: T) -> PlanResult<T> {
        if self.at == self.tokens.len() {
            Ok(parsed)
        } else {
            self.unexpected()
        }
    }

    pub fn peek(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.at + ahead).copied()
    }

    pub fn advance(&mut self) -> PlanResult<Token<'a>> {
        let token = self.peek(0).map_or_else(|| self.unexpected(), Ok)?;
        self.at += 1;
        Ok(token)
    }

    pub fn sees(&self, words: &[&str]) -> bool {
        words
            .iter()
            .enumerate()
            .all(|(ahead, word)| self.peek(ahead).is_some_and(|token| token.is(word)))
    }

    /// Reads the words if they are all there.
    pub fn take(&mut self, words: &[&str]) -> bool {
        let found = self.sees(words);
        if found {
            self.at += words.len();
        }
        found
    }

    pub fn expect(&mut self, words: &[&str]) -> PlanResult<()> {
        if self.take(words) {
            Ok(())
        } else {
            self.unexpected()
        }
    }

    pub fn unexpected<T>(&self) -> PlanResult<T> {
        decline(format!(
            "the syntax at {}",
            self.peek(0).map_or("the end", |token| token.text)
        ))
    }

    pub fn deepen(&mut self) -> PlanResult<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            decline("deep nesting")
        } else {
            Ok(())
        }
    }

    pub fn name(&mut self) -> PlanResult<String> {
        match self.peek(0) {
            Some(Token {
                class: Class::Word | Class::Quoted | Class::String,
                ..
            }) => Ok(self.advance()?.value().into_owned()),
            _ => self.unexpected(),
        }
    }

    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(&[","]) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(
        &mut self,
        inner: impl FnOnce(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<T> {
        self.expect(&["("])?;
        let parsed = inner(self)?;
        self.expect(&[")"]).map(|()| parsed)
    }

    /// The clause that these words begin, if it is there.
    pub fn clause<T>(
        &mut self,
        words: &[&str],
        body: impl FnOnce(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<Option<T>> {
        self.take(words).then(|| body(self)).transpose()
    }

    pub fn list_clause<T>(
        &mut self,
        words: &[&str],
        item: impl FnMut(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<Vec<T>> {
        Ok(self
            .clause(words, |parser| parser.list(item))?
            .unwrap_or_default())
    }

    /// Also gives the text that `rule` has read.
    pub fn with_text<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<(T, &'a str)> {
        let start = self.peek(0).map_or(0, |token| token.at);
        let parsed = rule(self)?;
        let end = self.tokens[self.at - 1].end();
        Ok((parsed, &self.sql[start..end]))
    }
}
