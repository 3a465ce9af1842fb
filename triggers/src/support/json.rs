//! The nesting limit for JSON from outside.

use serde_json::Value;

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
