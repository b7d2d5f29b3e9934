//! Parses the clauses of a `SELECT`. SQLite has accepted the text already, so whatever does not fit is declined.

use std::rc::Rc;

use super::ast::{
    Compound, Condition, Core, Frame, JoinKind, Joined, Named, Ordering, Output, Select, Source,
    Window,
};
use crate::exec::{PlanResult, decline};
use crate::sqlite::tokens::{Class, Token, tokenize};

/// Deeper statements go to SQLite, which has limits of its own.
const MAX_DEPTH: usize = 100;

/// Words that may follow an expression or a table without being its alias.
const NOT_AN_ALIAS: [&str; 21] = [
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "JOIN",
    "INNER",
    "CROSS",
    "LEFT",
    "RIGHT",
    "FULL",
    "OUTER",
    "NATURAL",
    "ON",
    "USING",
    "INDEXED",
];

pub struct Parser<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    pub depth: usize,
}

pub fn parse_select(sql: &str) -> PlanResult<Select> {
    let mut parser = Parser::new(sql);
    let select = parser.select()?;
    parser.finish(select)
}

/// Parses `CREATE VIEW name … AS SELECT …`, as SQLite stores it.
pub fn parse_view(sql: &str) -> PlanResult<Named> {
    let mut parser = Parser::new(sql);
    parser.expect(&["CREATE", "VIEW"])?;
    let (name, columns) = (parser.name()?, parser.names_if_any()?);
    parser.expect(&["AS"])?;
    let select = parser.select()?;
    parser.finish(Named {
        name,
        columns,
        select,
    })
}

impl<'a> Parser<'a> {
    fn new(sql: &'a str) -> Self {
        Self {
            sql,
            tokens: tokenize(sql),
            at: 0,
            depth: 0,
        }
    }

    fn finish<T>(&self, parsed: T) -> PlanResult<T> {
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

    pub fn take(&mut self, words: &[&str]) -> bool {
        let found = self.sees(words);
        self.at += if found { words.len() } else { 0 };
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

    fn list_clause<T>(
        &mut self,
        words: &[&str],
        item: impl FnMut(&mut Self) -> PlanResult<T>,
    ) -> PlanResult<Vec<T>> {
        Ok(self
            .clause(words, |parser| parser.list(item))?
            .unwrap_or_default())
    }

    fn names_if_any(&mut self) -> PlanResult<Vec<String>> {
        if self.sees(&["("]) {
            self.bracketed(|parser| parser.list(Self::name))
        } else {
            Ok(Vec::new())
        }
    }

    fn alias(&mut self) -> PlanResult<Option<String>> {
        let is_alias = |token: Token<'_>| {
            !matches!(token.class, Class::Symbol | Class::Number)
                && !token.is_any(&NOT_AN_ALIAS)
                && !token.is("NOT")
        };
        if self.take(&["AS"]) || self.peek(0).is_some_and(is_alias) {
            self.name().map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn sees_select(&self) -> bool {
        self.sees(&["(", "SELECT"]) || self.sees(&["(", "WITH"]) || self.sees(&["(", "VALUES"])
    }

    pub fn select(&mut self) -> PlanResult<Select> {
        let depth = self.depth;
        self.deepen()?;
        let with = if self.sees(&["WITH", "RECURSIVE"]) {
            self.list_clause(&["WITH", "RECURSIVE"], Self::common_table)?
        } else {
            self.list_clause(&["WITH"], Self::common_table)?
        };
        let (first, mut compounds) = (self.core()?, Vec::new());
        let operators: [(&[&str], _); 4] = [
            (&["UNION", "ALL"], Compound::UnionAll),
            (&["UNION"], Compound::Union),
            (&["INTERSECT"], Compound::Intersect),
            (&["EXCEPT"], Compound::Except),
        ];
        while let Some((_, compound)) = operators.iter().find(|(words, _)| self.take(words)) {
            self.deepen()?;
            compounds.push((*compound, self.core()?));
        }
        let order_by = self.list_clause(&["ORDER", "BY"], Self::ordering)?;
        let mut limit = self.clause(&["LIMIT"], Self::expression)?;
        let mut offset = self.clause(&["OFFSET"], Self::expression)?;
        if self.take(&[","]) {
            offset = limit.replace(self.expression()?);
        }
        self.depth = depth;
        Ok(Select {
            with: Rc::new(with),
            first,
            compounds,
            order_by,
            limit,
            offset,
        })
    }

    fn common_table(&mut self) -> PlanResult<Named> {
        let (name, columns) = (self.name()?, self.names_if_any()?);
        self.expect(&["AS"])?;
        let _ = self.take(&["MATERIALIZED"]) || self.take(&["NOT", "MATERIALIZED"]);
        Ok(Named {
            name,
            columns,
            select: self.bracketed(Self::select)?,
        })
    }

    fn core(&mut self) -> PlanResult<Core> {
        self.expect(&["SELECT"])?;
        let distinct = !self.take(&["ALL"]) && self.take(&["DISTINCT"]);
        let named_window = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect(&["AS"])?;
            Ok((name, parser.bracketed(Self::window)?))
        };
        Ok(Core {
            distinct,
            outputs: self.list(Self::output)?,
            from: self.clause(&["FROM"], Self::sources)?.unwrap_or_default(),
            filter: self.clause(&["WHERE"], Self::expression)?,
            group_by: self.list_clause(&["GROUP", "BY"], Self::expression)?,
            having: self.clause(&["HAVING"], Self::expression)?,
            windows: self.list_clause(&["WINDOW"], named_window)?,
        })
    }

    fn output(&mut self) -> PlanResult<Output> {
        if self.take(&["*"]) {
            return Ok(Output::All(None));
        }
        if self.peek(1).is_some_and(|token| token.is("."))
            && self.peek(2).is_some_and(|token| token.is("*"))
        {
            let table = self.name()?;
            return self.expect(&[".", "*"]).map(|()| Output::All(Some(table)));
        }
        let start = self.peek(0).map_or(0, |token| token.at);
        let expr = self.expression()?;
        let text = self.sql[start..self.tokens[self.at - 1].end()].to_owned();
        Ok(Output::One {
            expr,
            alias: self.alias()?,
            text,
        })
    }

    fn sources(&mut self) -> PlanResult<Vec<Joined>> {
        let mut sources = vec![self.joined(JoinKind::Inner, false)?];
        loop {
            let is_natural = self.take(&["NATURAL"]);
            let kinds = [
                ("LEFT", JoinKind::Left),
                ("RIGHT", JoinKind::Right),
                ("FULL", JoinKind::Full),
                ("INNER", JoinKind::Inner),
                ("CROSS", JoinKind::Inner),
            ];
            let kind = kinds
                .into_iter()
                .find(|(word, _)| self.take(&[word]))
                .map(|(_, kind)| kind);
            if is_natural || kind.is_some() {
                self.take(&["OUTER"]);
                self.expect(&["JOIN"])?;
            } else if !self.take(&["JOIN"]) && !self.take(&[","]) {
                return Ok(sources);
            }
            sources.push(self.joined(kind.unwrap_or(JoinKind::Inner), is_natural)?);
        }
    }

    fn joined(&mut self, kind: JoinKind, is_natural: bool) -> PlanResult<Joined> {
        let source = if self.sees_select() {
            Source::Select(Box::new(self.bracketed(Self::select)?))
        } else {
            Source::Table(self.name()?)
        };
        if let (Source::Table(name), true) = (&source, self.sees(&["("])) {
            return decline(format!("the table function {name}"));
        }
        let alias = self.alias()?;
        let condition = if self.take(&["ON"]) {
            Condition::On(self.expression()?)
        } else if self.take(&["USING"]) {
            Condition::Using(self.names_if_any()?)
        } else if is_natural {
            Condition::Natural
        } else {
            Condition::None
        };
        Ok(Joined {
            kind,
            source,
            alias,
            condition,
        })
    }

    fn ordering(&mut self) -> PlanResult<Ordering> {
        let expr = self.expression()?;
        let ascending = self.take(&["ASC"]) || !self.take(&["DESC"]);
        let nulls_first =
            self.take(&["NULLS", "FIRST"]) || !self.take(&["NULLS", "LAST"]) && ascending;
        Ok(Ordering {
            expr,
            ascending,
            nulls_first,
        })
    }

    pub fn window(&mut self) -> PlanResult<Window> {
        let has_base = self.peek(0).is_some_and(|token| {
            !token.is_any(&["PARTITION", "ORDER", "ROWS", "RANGE", "GROUPS", ")"])
        });
        Ok(Window {
            base: has_base.then(|| self.name()).transpose()?,
            partition_by: self.list_clause(&["PARTITION", "BY"], Self::expression)?,
            order_by: self.list_clause(&["ORDER", "BY"], Self::ordering)?,
            frame: self.frame()?,
        })
    }

    fn frame(&mut self) -> PlanResult<Option<Frame>> {
        let counts_rows = self.take(&["ROWS"]);
        if !counts_rows && !self.take(&["RANGE"]) {
            return Ok(None);
        }
        let is_pair = self.take(&["BETWEEN"]);
        let start = self.frame_edge(counts_rows)?;
        let end = if is_pair {
            self.expect(&["AND"])
                .and_then(|()| self.frame_edge(counts_rows))?
        } else {
            Some(0)
        };
        if start.zip(end).is_some_and(|(start, end)| start > end) {
            return decline("a window frame that is always empty");
        }
        Ok(Some(Frame {
            counts_rows,
            start,
            end,
        }))
    }

    fn frame_edge(&mut self, counts_rows: bool) -> PlanResult<Option<i64>> {
        if self.take(&["UNBOUNDED", "PRECEDING"]) || self.take(&["UNBOUNDED", "FOLLOWING"]) {
            return Ok(None);
        }
        if self.take(&["CURRENT", "ROW"]) {
            return Ok(Some(0));
        }
        let Some(distance) = self
            .advance()?
            .text
            .parse::<u32>()
            .ok()
            .filter(|_| counts_rows)
            .map(i64::from)
        else {
            return decline("a window frame by value");
        };
        if self.take(&["PRECEDING"]) {
            Ok(Some(-distance))
        } else {
            self.expect(&["FOLLOWING"]).map(|()| Some(distance))
        }
    }
}
