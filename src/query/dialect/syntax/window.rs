//! Parses the definition of a window. Frames by groups are declined.

use super::ast::{Frame, Window};
use super::parser::Parser;
use crate::exec::{PlanResult, decline};

impl Parser<'_> {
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
        let start = self.frame_edge()?;
        let end = if is_pair {
            self.expect(&["AND"])?;
            self.frame_edge()?
        } else {
            Some(0)
        };
        self.take(&["EXCLUDE", "NO", "OTHERS"]);
        if start.zip(end).is_some_and(|(start, end)| start > end) {
            return decline("a window frame that is always empty");
        }
        let mut edges = start.into_iter().chain(end);
        if counts_rows && edges.any(|rows| rows.unsigned_abs() > u32::MAX.into()) {
            return decline("a window frame of so many rows");
        }
        Ok(Some(Frame {
            counts_rows,
            start,
            end,
        }))
    }

    fn frame_edge(&mut self) -> PlanResult<Option<i64>> {
        if self.take(&["UNBOUNDED", "PRECEDING"]) || self.take(&["UNBOUNDED", "FOLLOWING"]) {
            return Ok(None);
        }
        if self.take(&["CURRENT", "ROW"]) {
            return Ok(Some(0));
        }
        let Ok(distance) = self.advance()?.text.parse::<i64>() else {
            return decline("a window frame whose distance is not a whole number");
        };
        if self.take(&["PRECEDING"]) {
            Ok(Some(-distance))
        } else {
            self.expect(&["FOLLOWING"]).map(|()| Some(distance))
        }
    }
}
