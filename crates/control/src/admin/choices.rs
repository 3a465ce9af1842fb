//! Lets a command's option take the variants of an enum, and list them in its help.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray
        + Into<&'static str>
        + FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    PossibleValuesParser::new(T::VARIANTS.iter().cloned().map(T::into))
        .try_map(|name| name.parse::<T>())
}
