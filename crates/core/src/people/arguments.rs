//! An approver's changes to the arguments of a call.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Request;
use crate::json;
use crate::run::schema_errors;

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)^\s*([\w-]+)\s*=(.*)$").expect("the pattern is valid"));

/// Why these arguments cannot take the place of the request's.
pub(super) fn objection(request: &Request, changed: &Value) -> Option<String> {
    let Some(schema) = &request.parameters else {
        return Some("this request has no arguments that can be changed".to_owned());
    };
    let Some(fields) = changed.as_object().filter(|_| !json::is_too_deep(changed)) else {
        return Some("the arguments must be a JSON object".to_owned());
    };
    let has =
        |object: &Option<Value>, name| object.as_ref().is_some_and(|it| it.get(name).is_some());
    for name in fields.keys().filter(|name| !is_argument(request, name)) {
        if has(&request.context.bound, name) {
            return Some(format!("`{name}` is bound, and cannot be changed"));
        }
        // The tool would pass over a mistyped name in silence.
        if schema["properties"]
            .as_object()
            .is_some_and(|it| !it.is_empty())
        {
            return Some(format!("the tool has no argument `{name}`"));
        }
    }
    match crate::schema::validator(schema) {
        Ok(validator) => schema_errors(&validator, changed)
            .map(|errors| format!("the arguments do not fit the tool: {errors}")),
        Err(error) => Some(format!("the tool's schema is broken: {error}")),
    }
}

fn is_argument(request: &Request, name: &str) -> bool {
    let declared = request.parameters.as_ref().map(|it| &it["properties"]);
    (declared.into_iter().chain(&request.arguments)).any(|it| it.get(name).is_some())
}

/// The request's arguments, with each `NAME=VALUE` put in. A value is text where the tool takes
/// text, and JSON elsewhere.
pub fn with_changes(request: &Request, changes: &[&str]) -> Result<Value, String> {
    let Some(Value::Object(mut arguments)) = request.arguments.clone() else {
        return Err("this request has no arguments that can be changed".to_owned());
    };
    for change in changes {
        let Some((_, [name, text])) = ASSIGNMENT.captures(change).map(|it| it.extract()) else {
            return Err(format!("write `{change}` as NAME=VALUE"));
        };
        let declared = (request.parameters.as_ref()).map(|it| &it["properties"][name]["type"]);
        let takes_text = declared.is_some_and(|kind| kind == "string")
            || arguments.get(name).is_some_and(Value::is_string);
        let value = (json::parse(text.trim()).ok()).filter(|it| it.is_string() || !takes_text);
        arguments.insert(name.to_owned(), value.unwrap_or_else(|| text.trim().into()));
    }
    Ok(arguments.into())
}

/// Splits what follows a reply's `approve` into its changes and its note. A change is a line
/// `NAME = VALUE` that comes first or names an argument, so that none is ever taken for a note.
pub fn changes_in<'a>(request: &Request, text: &'a str) -> (Vec<&'a str>, String) {
    let (mut changes, mut note) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let name = ASSIGNMENT.captures(line).map(|it| it.extract::<2>().1[0]);
        match name {
            Some(name) if note.is_empty() || is_argument(request, name) => changes.push(line),
            _ if note.is_empty() && line.trim().is_empty() => {}
            _ => note.push(line),
        }
    }
    (changes, note.join("\n"))
}
