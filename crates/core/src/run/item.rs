//! What one call of a workflow's step is for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::excerpt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    /// Its entry in the step's `for_each` list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// For the workflow that it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// The event's files that its child run gets, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

/// Why an item's call is not made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The step's `when` is false for it.
    LeftOut,
    /// A template failed for it.
    Broken(String),
}

impl Item {
    pub fn is_left_out(&self) -> bool {
        self.obstacle == Some(Obstacle::LeftOut)
    }

    /// What people would call it. `None` outside a `for_each`.
    pub fn label(&self) -> Option<String> {
        self.value.as_ref().map(label)
    }
}

pub(super) fn label(value: &Value) -> String {
    let names = ["name", "title", "id"].iter();
    let shown = names
        .filter_map(|key| value.get(key))
        .next()
        .unwrap_or(value);
    match shown {
        Value::String(text) => excerpt(text, 80),
        other => excerpt(&other.to_string(), 80),
    }
}
