//! Offers the library's words for an enum as the values of a flag.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::api::words::{Choices, find};

pub fn one_of<T: Copy + Send + Sync>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    let words = choices
        .iter()
        .map(|(_, word, help)| PossibleValue::new(word).help(help).hide(help.is_empty()));
    PossibleValuesParser::new(words).try_map(move |typed| find(choices, &typed).ok_or("unknown"))
}
