//! What a step's result might have been, had the step seen everything or nothing.

use serde_json::{Value, json};

/// The same fields, as they are when nothing is found.
pub(super) fn emptied(value: &Value) -> Value {
    map_leaves(value, &|leaf| match leaf {
        Value::Bool(_) => json!(false),
        Value::Number(_) => json!(0),
        Value::String(text) if text.trim().parse::<u64>().is_ok() => json!("0"),
        Value::String(_) => json!(""),
        Value::Array(_) => json!([]),
        other => other.clone(),
    })
}

/// The result with one more item in its list: once one that is all clear, and once one that is not.
pub(super) fn with_further_item(result: &Value) -> Vec<Value> {
    let Some(items @ [first, ..]) = result["output"].as_array().map(Vec::as_slice) else {
        return Vec::new();
    };
    let with = |item| {
        let mut result = result.clone();
        result["output"] = [items, &[item]].concat().into();
        result
    };
    vec![with(emptied(first)), with(filled(first))]
}

/// The same fields, as they are when much is found.
fn filled(value: &Value) -> Value {
    map_leaves(value, &|leaf| match leaf {
        Value::Number(_) => json!(1e15),
        Value::String(_) => json!("found"),
        Value::Array(_) => json!(["found"]),
        _ => json!(true),
    })
}

fn map_leaves(value: &Value, change: &dyn Fn(&Value) -> Value) -> Value {
    let Value::Object(fields) = value else {
        return change(value);
    };
    let changed = fields
        .iter()
        .map(|(name, it)| (name.clone(), map_leaves(it, change)));
    Value::Object(changed.collect())
}
