//! Whether a model's final turn counts as a result.

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::{Setup, skip};
use crate::json;
use crate::model::Stop;
use crate::text::excerpt;

/// What is wrong with an answer, for the operator and for the model.
pub(super) struct Flaw {
    pub reason: String,
    pub advice: &'static str,
}

pub(super) enum Accepted {
    Result {
        text: String,
        /// Checked against the schema, if there is one.
        output: Option<Value>,
    },
    Skip,
}

pub(super) fn judge(text: &str, stop: Stop, setup: &Setup) -> Result<Accepted, Flaw> {
    let flaw = |reason: String, advice| Flaw { reason, advice };
    if stop == Stop::Length {
        let reason = "the answer was cut off by the model's output limit";
        return Err(flaw(reason.to_owned(), "Give it again, much shorter."));
    }
    if text.trim().is_empty() {
        let advice = match setup.tools.is_empty() {
            true => "Write your answer.",
            false => "Write your answer, or call `finish` if there is nothing to do.",
        };
        return Err(flaw("the answer was blank".to_owned(), advice));
    }
    let Some(schema) = &setup.output else {
        let (text, output) = (text.trim().to_owned(), None);
        return Ok(Accepted::Result { text, output });
    };
    let advice = "Answer again with nothing but the corrected JSON.";
    conform(text.trim(), schema, setup.skips_by_answer).map_err(|reason| flaw(reason, advice))
}

fn conform(text: &str, schema: &Value, may_skip: bool) -> Result<Accepted, String> {
    let text = without_fence(text);
    let given = parse(text)?;
    let output = match may_skip {
        true => skip::unless_skipped(given.clone(), schema)?,
        false => Some(given.clone()),
    };
    let Some(output) = output else {
        return Ok(Accepted::Skip);
    };
    let validator = crate::schema::validator(schema).map_err(|error| error.to_string())?;
    if let Some(errors) = schema_errors(&validator, &output) {
        return Err(format!(
            "the answer does not fit the output schema: {errors}"
        ));
    }
    Ok(Accepted::Result {
        text: if output == given {
            text.to_owned()
        } else {
            output.to_string()
        },
        output: Some(output),
    })
}

/// The output that a person means by `text`. Where a schema asks for one value, they may give it bare.
pub fn wanted_output(text: &str, schema: &Value) -> Result<Value, String> {
    let validator = crate::schema::validator(schema).map_err(|error| error.to_string())?;
    let text = without_fence(text.trim());
    let bare = Vec::from_iter(parse(text).into_iter().chain([Value::from(text)]));
    let field = match schema["required"].as_array().map(Vec::as_slice) {
        Some([Value::String(name)]) if !bare[0].is_object() => Some(name),
        _ => None,
    };
    let wrapped = field
        .into_iter()
        .flat_map(|name| (bare.iter()).map(move |value| serde_json::json!({ name: value })));
    let mut readings = Vec::from_iter(wrapped.chain(bare.iter().cloned()));
    match readings
        .iter()
        .position(|it| schema_errors(&validator, it).is_none())
    {
        Some(fitting) => Ok(readings.swap_remove(fitting)),
        None => Err(schema_errors(&validator, &readings[0]).unwrap_or_default()),
    }
}

fn without_fence(text: &str) -> &str {
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |inner| inner.trim_start_matches("json").trim())
}

fn parse(text: &str) -> Result<Value, String> {
    let value = json::parse(text).map_err(|error| format!("the answer is not JSON: {error}"))?;
    if json::is_too_deep(&value) {
        return Err("the answer is nested too deeply".to_owned());
    }
    Ok(value)
}

/// The first few ways in which `value` breaks the schema.
pub fn schema_errors(validator: &Validator, value: &Value) -> Option<String> {
    if validator.is_valid(value) {
        return None;
    }
    let value = with_long_numbers(validator, value);
    let errors = validator.iter_errors(&value).take(5).map(|error| {
        let what = excerpt(&error.to_string(), 300);
        match error.instance_path().as_str() {
            "" => what,
            path => format!("at {path}: {what}"),
        }
    });
    Some(errors.collect::<Vec<_>>().join("; ")).filter(|errors| !errors.is_empty())
}

/// A number that 64 bits cannot hold is kept as text. Where the schema wants no text, the nearest
/// float is checked in its place, so that `maximum` and the like still hold.
fn with_long_numbers(validator: &Validator, value: &Value) -> Value {
    let mut checked = value.clone();
    for error in validator.iter_errors(value) {
        if let ValidationErrorKind::Type { .. } = error.kind()
            && let Some(digits) = (error.instance().as_str()).filter(|it| json::is_long_number(it))
            && let Ok(number) = digits.parse::<f64>()
            && let Some(place) = checked.pointer_mut(error.instance_path().as_str())
        {
            *place = number.into();
        }
    }
    checked
}
