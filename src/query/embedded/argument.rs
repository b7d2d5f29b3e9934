//! Reads an argument as SQLite's mathematical functions do: a number, or text that is one.

use rusqlite::functions::Context;

use crate::cells::{Cell, Value};

/// Null for anything else.
pub fn numeric(call: &Context<'_>, position: usize) -> Value {
    let cell = Cell::from(call.get_raw(position));
    if cell.number().is_some() {
        return cell.to_value();
    }
    let text = cell.as_str().unwrap_or_default().trim();
    if let Ok(integer) = text.parse::<i64>() {
        return integer.into();
    }
    text.parse::<f64>()
        .ok()
        .filter(|real| real.is_finite())
        .into()
}

pub fn number(call: &Context<'_>, position: usize) -> Option<f64> {
    numeric(call, position).number()
}
