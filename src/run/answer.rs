//! Whether a model's final turn counts as a result.

use jsonschema::Validator;
use nightdesk_triggers::support::json;
use nightdesk_triggers::support::text::excerpt;
use serde_json::Value;

use crate::model::Stop;

/// What is wrong with an answer, for the operator and for the model.
pub(super) struct Flaw {
    pub reason: String,
    pub advice: &'static str,
}

/// Gives the checked `output`, if there is a schema.
pub(super) fn judge(text: &str, stop: Stop, schema: Option<&Value>) -> Result<Option<Value>, Flaw> {
    let flaw = |reason: String, advice| Flaw { reason, advice };
    if stop == Stop::Length {
        let reason = "the answer was cut off by the model's output limit";
        return Err(flaw(reason.to_owned(), "Give it again, much shorter."));
    }
    if text.trim().is_empty() {
        let advice = "Write your answer, or call `finish` if there is nothing to do.";
        return Err(flaw("the answer was blank".to_owned(), advice));
    }
    let advice = "Answer again with nothing but the corrected JSON.";
    let conform = |schema| parse(text, schema).map_err(|reason| flaw(reason, advice));
    schema.map(conform).transpose()
}

fn parse(text: &str, schema: &Value) -> Result<Value, String> {
    let text = text.trim();
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(text, |inner| inner.trim_start_matches("json"));
    let value: Value =
        serde_json::from_str(text).map_err(|error| format!("the answer is not JSON: {error}"))?;
    if json::is_too_deep(&value) {
        return Err("the answer is nested too deeply".to_owned());
    }
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    match schema_errors(&validator, &value) {
        None => Ok(value),
        Some(errors) => Err(format!(
            "the answer does not fit the output schema: {errors}"
        )),
    }
}

/// The first few ways in which `value` breaks the schema.
pub fn schema_errors(validator: &Validator, value: &Value) -> Option<String> {
    if validator.is_valid(value) {
        return None;
    }
    let errors = validator.iter_errors(value).take(5).map(|error| {
        let what = excerpt(&error.to_string(), 300);
        match error.instance_path().as_str() {
            "" => what,
            path => format!("at {path}: {what}"),
        }
    });
    Some(errors.collect::<Vec<_>>().join("; "))
}
