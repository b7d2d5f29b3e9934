//! The part of SQLite's grammar that we translate, under the names of its syntax diagrams.

use std::rc::Rc;

use crate::cells::Value;

#[derive(Clone, Debug)]
pub struct Select {
    pub with: Rc<Vec<NamedSelect>>,
    pub first: SelectCore,
    pub compounds: Vec<(SetOperator, SelectCore)>,
    pub order_by: Vec<Ordering>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
}

/// A view or a common table expression.
#[derive(Clone, Debug)]
pub struct NamedSelect {
    pub name: String,
    pub columns: Vec<String>,
    pub select: Select,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    UnionAll,
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, Default)]
pub struct SelectCore {
    pub distinct: bool,
    pub outputs: Vec<Output>,
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub windows: Vec<(String, Window)>,
}

#[derive(Clone, Debug)]
pub enum Output {
    /// `*` or `table.*`.
    All(Option<String>),
    One {
        expr: Expr,
        alias: Option<String>,
        text: String,
    },
}

/// A source, and how it joins those before it.
#[derive(Clone, Debug)]
pub struct FromItem {
    pub kind: JoinKind,
    pub source: Source,
    pub alias: Option<String>,
    pub condition: JoinCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug)]
pub enum Source {
    Table(String),
    Select(Box<Select>),
}

#[derive(Clone, Debug)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Debug)]
pub struct Ordering {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Window {
    pub base: Option<String>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Ordering>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// `ROWS`, as against `RANGE`.
    pub counts_rows: bool,
    /// Distances from the current row, or from its value; `None` is unbounded.
    pub start: Option<i64>,
    pub end: Option<i64>,
}

impl Frame {
    /// Whether an edge lies at some distance from the current row's value.
    pub fn is_by_value(self) -> bool {
        let mut edges = self.start.into_iter().chain(self.end);
        !self.counts_rows && edges.any(|distance| distance != 0)
    }
}

#[derive(Clone, Debug)]
pub enum Expr {
    Literal(Value),
    Name {
        table: Option<String>,
        name: String,
        quote: Option<char>,
    },
    /// `-`, `+`, `~` or `NOT`.
    Unary(&'static str, Box<Expr>),
    /// Also `AND`, `OR` and `IS`.
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// The subject, and its lower and upper bound.
    Between(Box<[Expr; 3]>),
    InList(Box<Expr>, Vec<Expr>),
    InSelect(Box<Expr>, Box<Select>),
    Cast(Box<Expr>, String),
    Case(Box<Case>),
    Call(Box<Call>),
    Select(Box<Select>),
    Exists(Box<Select>),
    /// `(a, b)`.
    Row(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub struct Case {
    /// With one, each arm begins with a value to compare it with, and else with a condition.
    pub subject: Option<Expr>,
    pub arms: Vec<(Expr, Expr)>,
    pub otherwise: Option<Expr>,
}

/// `LIKE`, `GLOB` and `REGEXP` are calls too, as they are in SQLite.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    /// As in `group_concat(name ORDER BY start)`.
    pub order_by: Vec<Ordering>,
    pub filter: Option<Expr>,
    pub over: Option<Window>,
}

impl Output {
    pub fn alias(&self) -> Option<&str> {
        match self {
            Self::One { alias, .. } => alias.as_deref(),
            Self::All(_) => None,
        }
    }

    /// The expression, if `name` is its alias.
    pub fn aliased(&self, name: &str) -> Option<&Expr> {
        match self {
            Self::One { expr, .. } if self.alias()?.eq_ignore_ascii_case(name) => Some(expr),
            _ => None,
        }
    }
}

impl Expr {
    pub fn binary(operator: &'static str, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new(left), Box::new(right))
    }

    pub fn negated_if(self, negated: bool) -> Self {
        if negated {
            Self::Unary("NOT", Box::new(self))
        } else {
            self
        }
    }

    /// The index of the result column that a number in `GROUP BY` or `ORDER BY` stands for.
    pub fn column_index(&self) -> Option<usize> {
        usize::try_from(self.whole_number()?).ok()?.checked_sub(1)
    }

    /// The value of a real constant, with the sign that it has even if it is zero.
    pub fn real_number(&self) -> Option<f64> {
        match self {
            Self::Literal(Value::Real(real)) => Some(*real),
            Self::Unary("-", inner) => match **inner {
                Self::Literal(Value::Real(real)) => Some(-real),
                _ => None,
            },
            _ => None,
        }
    }

    /// The value of a whole number with its signs.
    pub fn whole_number(&self) -> Option<i64> {
        match self {
            Self::Literal(value) => value.integer(),
            Self::Unary("+", inner) => inner.whole_number(),
            Self::Unary("-", inner) => inner.whole_number()?.checked_neg(),
            _ => None,
        }
    }
}
