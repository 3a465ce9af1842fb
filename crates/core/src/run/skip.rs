//! Lets an agent without tools say, within its enforced answer, that there is nothing to do.
//!
//! Most servers enforce a schema only on a request that has no tools, so such an agent is not
//! offered `finish`.

use serde_json::{Value, json};

use crate::model::ToolSpec;
use crate::tool::own::Own;

const FLAG: &str = "nothing_to_do";

/// Whether `finish` is all that it would be offered.
pub fn has_no_tools(offered: &[ToolSpec]) -> bool {
    offered.iter().eq([Own::Finish.spec()])
}

/// The schema that the model is held to.
pub fn widened(schema: &Value) -> Value {
    let mut schema = schema.clone();
    match schema["type"].as_str() {
        Some("object") if schema["properties"][FLAG].is_null() => {
            schema["properties"][FLAG] = json!({ "type": "boolean" });
        }
        Some("object") | None => {}
        Some(other) => {
            schema["type"] = json!([other, "null"]);
            if let Some(Value::Array(choices)) = schema.get_mut("enum") {
                choices.push(Value::Null);
            }
        }
    }
    schema
}

/// The sentence that tells the model how to skip.
pub fn instruction(schema: &Value) -> String {
    match schema["type"].as_str() {
        Some("object") if schema["properties"][FLAG].is_null() => {
            // A small model that is told when to write `true` writes it now and then for no reason.
            format!(" Set \"{FLAG}\" to false, unless your instructions say to skip this case.")
        }
        Some("object") | None => String::new(),
        Some(_) => " Only if your instructions say to skip this case, answer null.".to_owned(),
    }
}

/// The answer without the flag, or `None` if it skips.
pub(super) fn unless_skipped(mut answer: Value, schema: &Value) -> Result<Option<Value>, String> {
    match (schema["type"].as_str(), &mut answer) {
        (Some("object"), Value::Object(fields)) if schema["properties"][FLAG].is_null() => {
            match fields.shift_remove(FLAG) {
                None | Some(Value::Null | Value::Bool(false)) => Ok(Some(answer)),
                Some(Value::Bool(true)) => Ok(None),
                Some(_) => Err(format!("`{FLAG}` must be true or false, without quotes")),
            }
        }
        (Some(kind), Value::Null) if kind != "object" => Ok(None),
        _ => Ok(Some(answer)),
    }
}
