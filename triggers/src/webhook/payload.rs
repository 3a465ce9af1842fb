//! Turning a JSON, form or plain-text body into an event's payload.

use std::borrow::Cow;

use encoding_rs::Encoding;

use nightdesk_core::text;
use serde_json::Value;

use super::form;
use super::refusal::Refusal;
use crate::json::{self, Unfit};

const MAX_VALUES: usize = 1_000_000;
/// About what a parsed value takes in memory, however short its text.
const BYTES_PER_VALUE: usize = 200;
/// As a payload, a task, and their stored forms.
const COPIES: usize = 6;

/// A body whose format is known. Its cost can be judged before it is parsed.
pub struct Document<'a> {
    content: Content<'a>,
    bytes: usize,
    /// An upper bound on the number of values in it.
    values: usize,
}

enum Content<'a> {
    Json(Cow<'a, str>),
    /// Its charset applies only after percent-decoding.
    Form(&'a [u8], Charset),
    Text(Cow<'a, str>),
}

/// The charset that the request's Content-Type names.
type Charset = Option<&'static Encoding>;

#[derive(Clone, Copy)]
enum Format {
    Json,
    Form,
    Text,
}

impl<'a> Document<'a> {
    /// `wraps_json` is for senders whose forms carry the real body in a field called `payload`.
    pub fn new(content_type: &str, body: &'a [u8], wraps_json: bool) -> Result<Self, Refusal> {
        let charset = charset(content_type);
        let text = decode(body, charset)?;
        let content = match Format::of(content_type, &text) {
            Format::Json => Content::Json(text),
            Format::Text => Content::Text(text),
            Format::Form => match wraps_json.then(|| form::wrapped_json(body)).flatten() {
                Some(json) => Content::Json(decode(&json, charset)?.into_owned().into()),
                None => match text {
                    Cow::Borrowed(text) => Content::Form(text.as_bytes(), charset),
                    Cow::Owned(_) => Content::Form(body, charset),
                },
            },
        };
        let values = match &content {
            Content::Json(text) => count_json_values(text),
            Content::Form(form, _) => form.split(|byte| *byte == b'&').count(),
            Content::Text(_) => 1,
        };
        if values > MAX_VALUES {
            return Err(Refusal::TooManyValues(MAX_VALUES));
        }
        Ok(Self {
            content,
            bytes: body.len(),
            values,
        })
    }

    /// The memory that parsing and storing will take.
    pub fn weight(&self) -> usize {
        self.bytes * COPIES + self.values * BYTES_PER_VALUE
    }

    pub fn parse(&self) -> Result<Value, Refusal> {
        match &self.content {
            Content::Json(text) => json::parse(text).map_err(unfit),
            Content::Form(form, charset) => {
                let fields = form::parse(form, *charset).ok_or_else(not_text)?;
                let mut names = fields.keys();
                names
                    .try_for_each(|name| json::check_name(name))
                    .map_err(unfit)?;
                Ok(fields.into())
            }
            Content::Text(text) => Ok(text.as_ref().into()),
        }
    }
}

fn charset(content_type: &str) -> Charset {
    let mut parameters = content_type.split(';').filter_map(|it| it.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label(label.trim().trim_matches('"').as_bytes())
}

/// UTF-8 comes first, as many clients declare Latin-1 whatever they send.
fn decode(bytes: &[u8], charset: Charset) -> Result<Cow<'_, str>, Refusal> {
    text::decode(bytes)
        .or_else(|| charset?.decode_without_bom_handling_and_without_replacement(bytes))
        .ok_or_else(not_text)
}

fn not_text() -> Refusal {
    let reason = "the body is not UTF-8, nor in a `charset` that its Content-Type names";
    Refusal::Unreadable(reason.to_owned())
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

fn unfit(why: Unfit) -> Refusal {
    Refusal::Unreadable(format!("the body {why}"))
}
