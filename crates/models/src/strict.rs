//! Providers enforce only a subset of JSON Schema, in which every property is required and no
//! other is allowed. This converts a schema to that subset, and a value back.

use nightdesk_core::json::type_of;
use serde_json::{Map, Value, json};

/// OpenAI's limit.
const MAX_LEVELS: usize = 10;
const KEPT: &[&str] = &["type", "description", "enum"];
const DROPPED: &[&str] = &["$schema", "$comment", "title", "required"];
/// These move into the description. The daemon still checks them.
const DESCRIBED: &[&str] = &[
    "default",
    "examples",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];

pub struct Strict {
    pub schema: Value,
    /// How many values may be of more than one type. Anthropic allows few.
    pub unions: usize,
}

/// An optional property becomes one that may be null. `None` if the subset cannot say the same.
pub fn tighten(schema: &Value) -> Option<Strict> {
    let mut unions = 0;
    let schema = tightened(schema, false, MAX_LEVELS, &mut unions)?;
    (schema["type"] == "object").then_some(Strict { schema, unions })
}

fn tightened(
    schema: &Value,
    is_optional: bool,
    levels: usize,
    unions: &mut usize,
) -> Option<Value> {
    let levels = levels.checked_sub(1)?;
    let (mut strict, mut notes) = (json!({}), Vec::new());
    for (keyword, value) in schema.as_object()? {
        match keyword.as_str() {
            "items" => strict["items"] = tightened(value, false, levels, unions)?,
            "properties" => {
                let mut properties = Map::new();
                for (name, property) in value.as_object()? {
                    let is_optional = !requires(schema, name);
                    properties.insert(
                        name.clone(),
                        tightened(property, is_optional, levels, unions)?,
                    );
                }
                strict["required"] = properties.keys().map(String::as_str).collect();
                strict["properties"] = properties.into();
                strict["additionalProperties"] = false.into();
            }
            "additionalProperties" if value == false => {}
            keyword if KEPT.contains(&keyword) => strict[keyword] = value.clone(),
            keyword if DESCRIBED.contains(&keyword) => notes.push(format!("{keyword}: {value}")),
            keyword if DROPPED.contains(&keyword) => {}
            _ => return None,
        }
    }
    // An inner object that lists no properties means to allow any.
    let is_open = schema["properties"] == json!({}) && schema["additionalProperties"] != false;
    if is_open && levels + 1 < MAX_LEVELS {
        return None;
    }
    let mut types = types(schema);
    let lacks = |kind, keyword| types.contains(&kind) && strict.get(keyword).is_none();
    if types.is_empty() || lacks("object", "properties") || lacks("array", "items") {
        return None;
    }
    if is_optional && !types.contains(&"null") {
        types.push("null");
        strict["type"] = types.as_slice().into();
    }
    if types.len() > 1 {
        *unions += 1;
        split_enum(&mut strict, &types);
    }
    if !notes.is_empty() {
        let description = schema["description"].as_str().unwrap_or_default();
        strict["description"] = format!("{description} ({})", notes.join(", "))
            .trim()
            .into();
    }
    Some(strict)
}

/// Anthropic refuses an `enum` beside a list of types, so each type gets an alternative of its own.
fn split_enum(strict: &mut Value, types: &[&str]) {
    let Some(keywords) = strict.as_object_mut() else {
        return;
    };
    let Some(Value::Array(choices)) = keywords.shift_remove("enum") else {
        return;
    };
    let alternative = |kind: &&str| {
        let fits =
            |choice: &&Value| type_of(choice) == *kind || (*kind == "number" && choice.is_number());
        let choices: Vec<_> = choices.iter().filter(fits).collect();
        match *kind {
            "null" => Some(json!({"type": "null"})),
            _ => (!choices.is_empty()).then(|| json!({"type": kind, "enum": choices})),
        }
    };
    keywords.shift_remove("type");
    keywords.insert(
        "anyOf".to_owned(),
        types.iter().filter_map(alternative).collect(),
    );
}

/// Removes the nulls that stand for absent properties, and says whether there were any.
pub fn loosen(value: &mut Value, schema: &Value) -> bool {
    let mut changed = false;
    match value {
        Value::Array(items) => {
            for item in items {
                changed |= loosen(item, &schema["items"]);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let property = &schema["properties"][name];
            let is_absent =
                field.is_null() && !requires(schema, name) && !types(property).contains(&"null");
            changed |= is_absent || loosen(field, property);
            !is_absent
        }),
        _ => {}
    }
    changed
}

fn requires(schema: &Value, name: &str) -> bool {
    let required = schema["required"].as_array();
    required.is_some_and(|names| names.iter().any(|required| required == name))
}

fn types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).collect(),
        single => single.as_str().into_iter().collect(),
    }
}
