//! Turning a JSON, form or plain-text body into an event's payload.

use std::borrow::Cow;

use serde_json::{Map, Value};
use url::form_urlencoded;

use super::refusal::Refusal;
use crate::support::json::{MAX_DEPTH, is_too_deep};
use crate::support::text::without_bom;

const MAX_VALUES: usize = 1_000_000;
/// About what a parsed value takes in memory, however short its text.
const BYTES_PER_VALUE: usize = 100;

/// A body whose format is known. Its cost can be judged before it is parsed.
pub struct Document<'a> {
    format: Format,
    text: Cow<'a, str>,
    /// At least as many as it holds.
    values: usize,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Form,
    Text,
}

impl<'a> Document<'a> {
    /// `wraps_json` is for senders whose forms carry the real body in a field called `payload`.
    pub fn new(content_type: &str, body: &'a [u8], wraps_json: bool) -> Result<Self, Refusal> {
        let text = str::from_utf8(body)
            .map(without_bom)
            .map_err(|error| Refusal::Unreadable(format!("the body is not UTF-8: {error}")))?;
        let format = Format::of(content_type, text);
        let wrapped = match format {
            Format::Form if wraps_json => wrapped_json(body),
            _ => None,
        };
        let (format, text) = wrapped.map_or((format, text.into()), |json| (Format::Json, json));
        let values = match format {
            Format::Json => count_json_values(&text),
            Format::Form => text.split('&').count(),
            Format::Text => 1,
        };
        if values > MAX_VALUES {
            return Err(Refusal::TooManyValues(MAX_VALUES));
        }
        Ok(Self {
            format,
            text,
            values,
        })
    }

    /// The memory that parsing will take.
    pub fn weight(&self) -> usize {
        self.text.len() + self.values * BYTES_PER_VALUE
    }

    pub fn parse(&self) -> Result<Value, Refusal> {
        match self.format {
            Format::Json => parse_json(&self.text),
            Format::Form => Ok(parse_form(&self.text)),
            Format::Text => Ok(self.text.as_ref().into()),
        }
    }
}

impl Format {
    fn of(content_type: &str, text: &str) -> Self {
        let media_type = content_type.split(';').next().unwrap_or_default();
        match media_type.trim().to_ascii_lowercase().as_str() {
            json if json.ends_with("/json") || json.ends_with("+json") => Self::Json,
            // `curl -d '{...}'` calls its JSON a form, and some senders name no type at all.
            "" | "application/x-www-form-urlencoded" if text.trim_start().starts_with('{') => {
                Self::Json
            }
            "application/x-www-form-urlencoded" => Self::Form,
            _ => Self::Text,
        }
    }
}

pub fn wrapped_json(form: &[u8]) -> Option<Cow<'_, str>> {
    form_urlencoded::parse(form).find_map(|(name, value)| (name == "payload").then_some(value))
}

/// Every value but the first follows a comma or an opening bracket.
fn count_json_values(text: &str) -> usize {
    let (mut values, mut in_string) = (1, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}

fn parse_json(text: &str) -> Result<Value, Refusal> {
    let value = serde_json::from_str(text)
        .map_err(|error| Refusal::Unreadable(format!("the body is not valid JSON: {error}")))?;
    if is_too_deep(&value) {
        let reason = format!("the body is nested more than {MAX_DEPTH} levels deep");
        return Err(Refusal::Unreadable(reason));
    }
    Ok(value)
}

/// A name that occurs more than once gets a list.
fn parse_form(text: &str) -> Value {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        match fields.entry(name).or_insert(Value::Null) {
            field @ Value::Null => *field = value.into(),
            Value::Array(values) => values.push(value.into()),
            field => *field = vec![field.take(), value.into()].into(),
        }
    }
    fields.into()
}
