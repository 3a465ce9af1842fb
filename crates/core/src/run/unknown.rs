//! Calls that may or may not have taken effect.
//!
//! The commit that starts a call which changes something also writes a document for it, in its
//! task and in its thread. The commit that learns the outcome removes it. So whichever run makes
//! an identical call meanwhile, or after a crash, finds it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::RunId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnknownCall {
    /// An identical call reuses it, so that the service can tell that it is a repeat.
    pub idempotency_key: String,
    /// The run that last started it, and when.
    #[serde(default)]
    pub started: Option<(RunId, Timestamp)>,
}

/// The same text for values that differ only in the order of their keys, or as 1 does from 1.0.
pub fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!(
                "[{}]",
                Vec::from_iter(items.iter().map(canonical)).join(",")
            )
        }
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            let field = |(name, value)| format!("{name:?}:{}", canonical(value));
            let mut fields = Vec::from_iter(given.map(field));
            fields.sort();
            format!("{{{}}}", fields.join(","))
        }
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}
