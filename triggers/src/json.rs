//! JSON from outside that is safe to store and to read back.

use nightdesk_core::json::{self, MAX_DEPTH};
use serde_json::Value;

/// serde_json reads an object whose first key starts like this as something else, or not at all.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// What is wrong with a text, to follow "the body" or "it".
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("is not valid JSON: {0}")]
    Invalid(serde_json::Error),
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("has a field whose name starts with `{RESERVED_PREFIX}`, which is reserved")]
    ReservedName,
}

pub fn parse(text: &str) -> Result<Value, Unfit> {
    // Parsing would hide such a key.
    keys(text).try_for_each(|key| match key.starts_with("\"$") || key.contains('\\') {
        true => check_name(&serde_json::from_str::<String>(key).unwrap_or_default()),
        false => Ok(()),
    })?;
    let value = json::parse(text).map_err(|error| {
        // serde_json has a higher limit of its own, and only its message tells that error apart.
        match error.to_string().starts_with("recursion limit") {
            true => Unfit::TooDeep,
            false => Unfit::Invalid(error),
        }
    })?;
    match json::is_too_deep(&value) {
        true => Err(Unfit::TooDeep),
        false => Ok(value),
    }
}

pub fn check_name(name: &str) -> Result<(), Unfit> {
    match name.starts_with(RESERVED_PREFIX) {
        true => Err(Unfit::ReservedName),
        false => Ok(()),
    }
}

/// Each string that a colon follows, with its quotes.
fn keys(json: &str) -> impl Iterator<Item = &str> {
    let (mut bytes, mut opened) = (json.bytes().enumerate(), None);
    std::iter::from_fn(move || {
        loop {
            match (bytes.next()?, opened) {
                ((_, b'\\'), Some(_)) => _ = bytes.next(),
                ((at, b'"'), None) => opened = Some(at),
                ((at, b'"'), Some(start)) => {
                    opened = None;
                    if json[at + 1..].trim_ascii_start().starts_with(':') {
                        return Some(&json[start..=at]);
                    }
                }
                _ => {}
            }
        }
    })
}
