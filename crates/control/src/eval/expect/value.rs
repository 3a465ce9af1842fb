//! Holds a value against what a case wants of it.

use anyhow::{Result, ensure};
use jsonschema::json::cmp::equal;
use nightdesk_core::text::excerpt;
use serde_json::Value;

const SHOWN_DIFFERENCES: usize = 5;

/// What may stand in the place of a value.
enum Matcher<'a> {
    Near { number: f64, within: f64 },
    AnyOf(&'a [Value]),
}

impl<'a> Matcher<'a> {
    fn of(wanted: &'a Value) -> Option<Self> {
        match wanted.as_object()?.len() {
            1 => Some(Self::AnyOf(wanted["any_of"].as_array()?)),
            2 => Some(Self::Near {
                number: wanted["near"].as_f64()?,
                within: wanted["within"].as_f64().filter(|it| *it >= 0.0)?,
            }),
            _ => None,
        }
    }
}

/// A tolerance that is written wrongly would fail every trial, or in `never` pass every one.
pub fn check(wanted: &Value) -> Result<()> {
    match wanted {
        Value::Object(fields) => {
            ensure!(
                !fields.contains_key("near")
                    || !fields.contains_key("within")
                    || Matcher::of(wanted).is_some(),
                "{wanted} needs two numbers, as in {{ near: 12.5, within: 0.01 }}"
            );
            fields.values().try_for_each(check)
        }
        Value::Array(items) => items.iter().try_for_each(check),
        _ => Ok(()),
    }
}

/// Like equality, but an object may have more fields than are wanted.
pub fn holds(got: &Value, wanted: &Value) -> bool {
    differences(got, wanted).is_empty()
}

/// Each with both values, as in "total is 1.2845, not 1284.5".
pub fn differences(got: &Value, wanted: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", got, wanted, &mut found);
    found
}

pub fn in_a_line(differences: &[String]) -> String {
    let line = differences[..differences.len().min(SHOWN_DIFFERENCES)].join("; ");
    match differences.len().saturating_sub(SHOWN_DIFFERENCES) {
        0 => line,
        more => format!("{line}; and {more} more"),
    }
}

/// The path of a field, from that of its object.
pub fn field(path: &str, key: &str) -> String {
    match path {
        "" => key.to_owned(),
        _ => format!("{path}.{key}"),
    }
}

pub fn short(value: &Value) -> String {
    excerpt(&value.to_string(), 100)
}

fn compare(path: &str, got: &Value, wanted: &Value, found: &mut Vec<String>) {
    let name = if path.is_empty() { "it" } else { path };
    let mut differs =
        |wanted: String| found.push(format!("{name} is {}, not {wanted}", short(got)));
    match (got, wanted, Matcher::of(wanted)) {
        _ if equal(got, wanted) => {}
        (_, _, Some(Matcher::Near { number, within })) => {
            // A difference of exactly `within` must not fail on how floats round.
            let slack = 4.0 * f64::EPSILON * (number.abs() + within);
            if !(got.as_f64()).is_some_and(|got| (got - number).abs() <= within + slack) {
                differs(format!("{} within {}", wanted["near"], wanted["within"]));
            }
        }
        (_, _, Some(Matcher::AnyOf(choices))) => {
            if !choices.iter().any(|choice| holds(got, choice)) {
                differs(Vec::from_iter(choices.iter().map(short)).join(" or "));
            }
        }
        (Value::Object(got), Value::Object(wanted), None) => {
            for (key, wanted) in wanted {
                match got.get(key) {
                    Some(got) => compare(&field(path, key), got, wanted, found),
                    None => found.push(format!("{} is missing", field(path, key))),
                }
            }
        }
        (Value::Array(got), Value::Array(wanted), None) if got.len() == wanted.len() => {
            for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
                compare(&format!("{path}[{index}]"), got, wanted, found);
            }
        }
        _ => differs(short(wanted)),
    }
}
