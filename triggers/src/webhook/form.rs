//! `application/x-www-form-urlencoded`, without a changed character.

use std::borrow::Cow;

use encoding_rs::Encoding;
use percent_encoding::percent_decode;
use serde_json::{Map, Value};

/// A name that occurs more than once gets a list. `None` if the form is neither in UTF-8 nor in
/// the `charset` that it declares.
pub fn parse(form: &[u8], charset: Option<&'static Encoding>) -> Option<Map<String, Value>> {
    parse_as(form, encoding_rs::UTF_8).or_else(|| parse_as(form, charset?))
}

/// The JSON that some senders put in a field called `payload`.
pub fn wrapped_json(form: &[u8]) -> Option<Vec<u8>> {
    fields(form).find_map(|(name, value)| (name == b"payload").then_some(value))
}

fn parse_as(form: &[u8], charset: &'static Encoding) -> Option<Map<String, Value>> {
    let text = |bytes: &[u8]| {
        let text = charset.decode_without_bom_handling_and_without_replacement(bytes);
        text.map(Cow::into_owned)
    };
    let mut object = Map::new();
    for (name, value) in fields(form) {
        let value = text(&value)?;
        match object.entry(text(&name)?).or_insert(Value::Null) {
            field @ Value::Null => *field = value.into(),
            Value::Array(values) => values.push(value.into()),
            field => *field = vec![field.take(), value.into()].into(),
        }
    }
    Some(object)
}

fn fields(form: &[u8]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    let unescape = |part: Option<&[u8]>| {
        let space_for_plus = |byte: &u8| if *byte == b'+' { b' ' } else { *byte };
        let spaced: Vec<u8> = part
            .unwrap_or_default()
            .iter()
            .map(space_for_plus)
            .collect();
        percent_decode(&spaced).collect()
    };
    let pairs = form.split(|byte| *byte == b'&');
    pairs.filter(|pair| !pair.is_empty()).map(move |pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        (unescape(halves.next()), unescape(halves.next()))
    })
}
