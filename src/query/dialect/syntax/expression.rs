//! Parses expressions by precedence climbing, with SQLite's ranks.
//!
//! `binding_at_least(rank)` reads an operand, and then each operator of that rank or higher with
//! its right side. In `a + b * c - d`, the right side of `+` is read at the rank of `*`, and ends
//! at `-`.

use super::ast::{Call, Case, Expr, Window};
use super::parser::Parser;
use crate::cells::{Cell, Value, with_sqlite};
use crate::exec::{PlanResult, decline};
use crate::sqlite::tokens::{Class, Token};

const NOT: u8 = 3;
/// `=`, and the tests that rank with it: `IS`, `IN`, `BETWEEN`, `LIKE`.
const EQUALITY: u8 = 4;
const PREFIX: u8 = 10;

const OPERATORS: [(&str, u8); 22] = [
    ("OR", 1),
    ("AND", 2),
    ("=", EQUALITY),
    ("==", EQUALITY),
    ("<>", EQUALITY),
    ("!=", EQUALITY),
    ("<", 5),
    ("<=", 5),
    (">", 5),
    (">=", 5),
    ("&", 6),
    ("|", 6),
    ("<<", 6),
    (">>", 6),
    ("+", 7),
    ("-", 7),
    ("*", 8),
    ("/", 8),
    ("%", 8),
    ("||", 9),
    ("->", 9),
    ("->>", 9),
];

/// The words that begin a test of what comes before them.
const TESTS: [&str; 9] = [
    "IS", "ISNULL", "NOTNULL", "NOT", "IN", "BETWEEN", "LIKE", "GLOB", "REGEXP",
];

const PREFIX_OPERATORS: [(&str, u8); 4] =
    [("NOT", NOT), ("-", PREFIX), ("+", PREFIX), ("~", PREFIX)];

impl Parser<'_> {
    pub fn expression(&mut self) -> PlanResult<Expr> {
        self.binding_at_least(0)
    }

    fn binding_at_least(&mut self, least: u8) -> PlanResult<Expr> {
        let depth = self.depth;
        self.deepen()?;
        let mut left = self.operand()?;
        loop {
            if let Some(&(operator, rank)) = OPERATORS
                .iter()
                .find(|(operator, rank)| *rank >= least && self.take(&[operator]))
            {
                left = Expr::binary(operator, left, self.binding_at_least(rank + 1)?);
            } else if self.sees(&["COLLATE"]) || self.sees(&["MATCH"]) {
                return self.unexpected();
            } else if least <= EQUALITY && self.peek(0).is_some_and(|token| token.is_any(&TESTS)) {
                left = self.test(left)?;
            } else {
                self.depth = depth;
                return Ok(left);
            }
            self.deepen()?;
        }
    }

    fn test(&mut self, subject: Expr) -> PlanResult<Expr> {
        let is_null = |subject: Expr| Expr::binary("IS", subject, Expr::Literal(Value::Null));
        if self.take(&["IS"]) {
            let negated = self.take(&["NOT"]) != self.take(&["DISTINCT", "FROM"]);
            let other = self.binding_at_least(EQUALITY + 1)?;
            return Ok(Expr::binary("IS", subject, other).negated_if(negated));
        }
        let negated = self.take(&["NOT"]);
        let word = self.advance()?.text.to_ascii_lowercase();
        let test = match word.as_str() {
            "isnull" | "null" => is_null(subject),
            "notnull" => is_null(subject).negated_if(true),
            "between" => {
                let low = self.binding_at_least(NOT)?;
                self.expect(&["AND"])?;
                let high = self.binding_at_least(EQUALITY + 1)?;
                Expr::Between(Box::new([subject, low, high]))
            }
            "in" if self.sees_select() => {
                Expr::InSelect(Box::new(subject), Box::new(self.bracketed(Self::select)?))
            }
            "in" => Expr::InList(
                Box::new(subject),
                self.bracketed(|parser| parser.list(Self::expression))?,
            ),
            "like" | "glob" | "regexp" => {
                let mut arguments = vec![self.binding_at_least(EQUALITY + 1)?, subject];
                arguments.extend(
                    self.clause(&["ESCAPE"], |parser| parser.binding_at_least(EQUALITY + 1))?,
                );
                Expr::Call(Box::new(Call {
                    name: word,
                    arguments,
                    ..Call::default()
                }))
            }
            _ => return decline(format!("the operator {word}")),
        };
        Ok(test.negated_if(negated))
    }

    fn operand(&mut self) -> PlanResult<Expr> {
        for (operator, rank) in PREFIX_OPERATORS {
            if self.take(&[operator]) {
                let inner = self.binding_at_least(rank)?;
                return Ok(Expr::Unary(operator, Box::new(inner)));
            }
        }
        if self.sees_select() {
            return Ok(Expr::Select(Box::new(self.bracketed(Self::select)?)));
        }
        if self.sees(&["("]) {
            let mut parts = self.bracketed(|parser| parser.list(Self::expression))?;
            return Ok(match parts.len() {
                1 => parts.remove(0),
                _ => Expr::Row(parts),
            });
        }
        let token = self.advance()?;
        let is_blob = token.is("x")
            && self
                .peek(0)
                .is_some_and(|next| next.class == Class::String && next.at == token.end());
        match token.class {
            Class::Number => number(token.text),
            Class::Symbol => decline(format!("the syntax at {}", token.text)),
            _ if is_blob => decline("a blob literal"),
            _ if token.is("EXISTS") => Ok(Expr::Exists(Box::new(self.bracketed(Self::select)?))),
            _ if token.is("NULL") => Ok(Expr::Literal(Value::Null)),
            _ if token.is("CASE") => self.case(),
            _ if self.take(&["."]) => Ok(Expr::Name {
                table: Some(token.value().into_owned()),
                name: self.name()?,
                quote: None,
            }),
            Class::String => Ok(Expr::Literal(Value::from(&*token.value()))),
            _ if token.is("CAST") && self.sees(&["("]) => self.bracketed(Self::cast),
            _ if self.sees(&["("]) => self.call(token),
            _ => Ok(Expr::Name {
                table: None,
                name: token.value().into_owned(),
                quote: token
                    .text
                    .chars()
                    .next()
                    .filter(|_| token.class == Class::Quoted),
            }),
        }
    }

    fn case(&mut self) -> PlanResult<Expr> {
        let subject = (!self.sees(&["WHEN"]))
            .then(|| self.expression())
            .transpose()?;
        let mut arms = Vec::new();
        while let Some(test) = self.clause(&["WHEN"], Self::expression)? {
            self.expect(&["THEN"])?;

            arms.push((test, self.expression()?));
        }
        let otherwise = self.clause(&["ELSE"], Self::expression)?;
        self.expect(&["END"])?;
        Ok(Expr::Case(Box::new(Case {
            subject,
            arms,
            otherwise,
        })))
    }

    fn cast(&mut self) -> PlanResult<Expr> {
        let value = self.expression()?;
        self.expect(&["AS"])?;
        let mut words = vec![self.name()?];
        while self.peek(0).is_some_and(|token| token.class == Class::Word) {
            words.push(self.name()?);
        }
        Ok(Expr::Cast(Box::new(value), words.join(" ")))
    }

    fn call(&mut self, name: Token<'_>) -> PlanResult<Expr> {
        let mut call = Call {
            name: name.value().to_ascii_lowercase(),
            ..Call::default()
        };
        self.expect(&["("])?;
        call.distinct = !self.take(&["ALL"]) && self.take(&["DISTINCT"]);
        if !self.take(&["*"]) && !self.sees(&[")"]) {
            call.arguments = self.list(Self::expression)?;
        }
        call.order_by = self.list_clause(&["ORDER", "BY"], Self::ordering)?;
        self.expect(&[")"])?;
        if self.take(&["FILTER", "(", "WHERE"]) {
            call.filter = Some(self.expression()?);
            self.expect(&[")"])?;
        }
        call.over = self.clause(&["OVER"], Self::over)?;
        Ok(Expr::Call(Box::new(call)))
    }

    fn over(&mut self) -> PlanResult<Window> {
        if self.sees(&["("]) {
            return self.bracketed(Self::window);
        }
        Ok(Window {
            base: Some(self.name()?),
            ..Window::default()
        })
    }
}

/// SQLite reads all but plain integers, so that a real has its very bits.
fn number(text: &str) -> PlanResult<Expr> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().map_or_else(
            |_| decline("an integer beyond 64 bits"),
            |number| Ok(Expr::Literal(Value::Integer(number))),
        );
    }
    let value = with_sqlite(|sqlite| {
        sqlite.query_row(&format!("SELECT {text}"), [], |row| {
            Ok(Cell::from(row.get_ref(0)?).to_value())
        })
    });
    value.map_or_else(decline, |value| Ok(Expr::Literal(value)))
}
