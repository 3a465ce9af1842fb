//! A call's arguments as the fields of a form.

use std::collections::BTreeMap;

use nightdesk_core::json;
use nightdesk_core::people::Request;
use serde::Serialize;
use serde_json::{Map, Value};

use super::forms::{ARGUMENT, as_typed};

#[derive(Serialize)]
pub struct Field {
    /// In the form.
    key: String,
    name: String,
    /// Other values are typed as JSON.
    is_text: bool,
    /// What the field holds until it is changed.
    text: String,
}

/// The arguments that the model gave, and then those that it left out. None if they are fixed.
pub fn fields(request: &Request) -> Vec<Field> {
    let (Some(schema), Some(Value::Object(given))) = (&request.parameters, &request.arguments)
    else {
        return Vec::new();
    };
    let declared = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let field = |name: &String| {
        let (is_text, text) = match given.get(name) {
            Some(Value::String(text)) => (true, text.clone()),
            Some(value) => (false, format!("{value:#}")),
            None => (
                schema["properties"][name]["type"] == "string",
                String::new(),
            ),
        };
        Field {
            key: format!("{ARGUMENT}{name}"),
            name: name.clone(),
            is_text,
            text,
        }
    };
    let left_out = declared.filter(|name| !given.contains_key(*name));
    given.keys().chain(left_out).map(field).collect()
}

/// All the arguments, if the form changes any. One that it leaves alone keeps its exact value.
pub fn changed(request: &Request, form: &BTreeMap<String, String>) -> Option<Value> {
    let mut arguments = request.arguments.as_ref()?.as_object()?.clone();
    for field in fields(request) {
        let typed = form.get(&field.key).map(|typed| as_typed(typed));
        let Some(typed) = typed.filter(|typed| *typed != as_typed(&field.text)) else {
            continue;
        };
        match field.is_text {
            true => arguments.insert(field.name, typed.into()),
            false if typed.trim().is_empty() => arguments.shift_remove(&field.name),
            // What is not JSON is text, of which the tool's schema then says that it does not fit.
            false => arguments.insert(field.name, json::parse(&typed).unwrap_or(typed.into())),
        };
    }
    Some(arguments.into()).filter(|changed| Some(changed) != request.arguments.as_ref())
}
