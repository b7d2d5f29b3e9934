//! Parses the clauses of a `SELECT`.

use std::rc::Rc;

use super::ast::{
    FromItem, JoinCondition, JoinKind, NamedSelect, Ordering, Output, Select, SelectCore,
    SetOperator, Source,
};
use super::parser::Parser;
use crate::exec::{PlanResult, decline};
use crate::sqlite::tokens::{Class, Token};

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

impl Parser<'_> {
    pub fn names_if_any(&mut self) -> PlanResult<Vec<String>> {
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
        let first = self.core()?;
        let mut compounds = Vec::new();
        let operators: [(&[&str], _); 4] = [
            (&["UNION", "ALL"], SetOperator::UnionAll),
            (&["UNION"], SetOperator::Union),
            (&["INTERSECT"], SetOperator::Intersect),
            (&["EXCEPT"], SetOperator::Except),
        ];
        while let Some((_, compound)) = operators.iter().find(|(words, _)| self.take(words)) {
            self.deepen()?;
            compounds.push((*compound, self.core()?));
        }
        let order_by = self.list_clause(&["ORDER", "BY"], Self::ordering)?;
        let mut limit = self.clause(&["LIMIT"], Self::expression)?;
        let mut offset = self.clause(&["OFFSET"], Self::expression)?;
        // In `LIMIT 3, 10` the offset comes first.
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

    fn common_table(&mut self) -> PlanResult<NamedSelect> {
        let name = self.name()?;
        let columns = self.names_if_any()?;
        self.expect(&["AS"])?;
        let _ = self.take(&["MATERIALIZED"]) || self.take(&["NOT", "MATERIALIZED"]);
        Ok(NamedSelect {
            name,
            columns,
            select: self.bracketed(Self::select)?,
        })
    }

    fn core(&mut self) -> PlanResult<SelectCore> {
        self.expect(&["SELECT"])?;
        let distinct = !self.take(&["ALL"]) && self.take(&["DISTINCT"]);
        let named_window = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect(&["AS"])?;
            Ok((name, parser.bracketed(Self::window)?))
        };
        Ok(SelectCore {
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
        let (expr, text) = self.with_text(Self::expression)?;
        Ok(Output::One {
            expr,
            alias: self.alias()?,
            text: text.to_owned(),
        })
    }

    fn sources(&mut self) -> PlanResult<Vec<FromItem>> {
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

    fn joined(&mut self, kind: JoinKind, is_natural: bool) -> PlanResult<FromItem> {
        let source = if self.sees_select() {
            Source::Select(Box::new(self.bracketed(Self::select)?))
        } else {
            Source::Table(self.name()?)
        };
        if let Source::Table(name) = &source
            && self.sees(&["("])
        {
            return decline(format!("the table function {name}"));
        }
        let alias = self.alias()?;
        let condition = if self.take(&["ON"]) {
            JoinCondition::On(self.expression()?)
        } else if self.take(&["USING"]) {
            JoinCondition::Using(self.names_if_any()?)
        } else if is_natural {
            JoinCondition::Natural
        } else {
            JoinCondition::None
        };
        Ok(FromItem {
            kind,
            source,
            alias,
            condition,
        })
    }

    pub fn ordering(&mut self) -> PlanResult<Ordering> {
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
}
