//! JSON from outside.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Reads JSON without changing a value: a number that 64 bits cannot hold becomes the text of its
/// digits. Half of an escaped surrogate pair, which JSON allows and no text can hold, becomes U+FFFD.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let text = &*without_lone_surrogates(text);
    let value = read(text)?;
    let (mut quoted, mut copied) = (String::new(), 0);
    for (start, number) in numbers(text).filter(|(_, number)| is_long_number(number)) {
        quoted.extend([&text[copied..start], "\"", number, "\""]);
        copied = start + number.len();
    }
    if copied == 0 {
        return Ok(value);
    }
    drop(value);
    read(&(quoted + &text[copied..]))
}

fn read(text: &str) -> serde_json::Result<Value> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = compact(&mut reader)?;
    reader.end().map(|()| value)
}

/// Reads a value whose objects and arrays have no spare room. Small ones would be half empty.
pub fn compact<'de, D: Deserializer<'de>>(reader: D) -> Result<Value, D::Error> {
    Compact.deserialize(reader)
}

struct Compact;

impl Compact {
    /// A larger object grows in place, as building it anew would hold it twice.
    const SMALL: usize = 32;
}

impl<'de> DeserializeSeed<'de> for Compact {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Compact {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = reader.next_element_seed(Self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let (mut first, mut next) = (Vec::new(), reader.next_key::<String>()?);
        while let Some(key) = next.take_if(|_| first.len() < Self::SMALL) {
            first.push((key, reader.next_value_seed(Self)?));
            next = reader.next_key()?;
        }
        let mut fields = Map::with_capacity(first.len());
        for (key, value) in first {
            fields.insert(key, value);
        }
        while let Some(key) = next {
            fields.insert(key, reader.next_value_seed(Self)?);
            next = reader.next_key()?;
        }
        Ok(Value::Object(fields))
    }
}

fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\u0000".len();
    let unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match (unit(at), unit(at + ESCAPE)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 2 * ESCAPE,
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
                at + ESCAPE
            }
            _ => at + 2,
        };
    }
    mended
}

/// Whether `text` is a number that [`parse`] keeps as text.
pub fn is_long_number(text: &str) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa
            .replace(['-', '.'], "")
            .trim_matches('0')
            .to_owned()
    };
    // Any 15 digits survive a float.
    let number = Some(text).filter(|text| text.len() > 15 && text.trim() == *text);
    let number = number.and_then(|text| text.parse::<serde_json::Number>().ok());
    let Some(float) = number.filter(|n| n.is_f64()).and_then(|n| n.as_f64()) else {
        return false;
    };
    let spellings = [format!("{float:e}"), format!("{float:.16e}")];
    !text.contains(['.', 'e', 'E']) || spellings.iter().all(|own| digits(own) != digits(text))
}

/// Each number in valid JSON, with its offset.
fn numbers(json: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut bytes, mut in_string) = (json.bytes().enumerate().peekable(), false);
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                (_, b'"') => in_string = !in_string,
                (_, b'\\') => _ = bytes.next(),
                (start, b'-' | b'0'..=b'9') if !in_string => {
                    let is_part = |(_, byte): &(usize, u8)| b"0123456789+-.eE".contains(byte);
                    let rest = std::iter::from_fn(|| bytes.next_if(is_part)).count();
                    return Some((start, &json[start..=start + rest]));
                }
                _ => {}
            }
        }
    })
}

/// serde_json reads 128 levels. Outside JSON gets half, so that a record holding it can be read back.
pub const MAX_DEPTH: usize = 64;

pub fn is_too_deep(value: &Value) -> bool {
    !fits(value, MAX_DEPTH)
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|item| fits(item, levels - 1)),
        _ => true,
    }
}

/// As JSON Schema names it.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
