//! What a tool says about itself, for the gate to judge.

use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::model::ToolSpec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToolPolicy {
    pub effect: SideEffect,
    pub reach: Reach,
    pub timeout: Duration,
    pub on_unknown: OnUnknown,
}

impl ToolPolicy {
    /// With a time-out of one minute.
    pub const fn new(effect: SideEffect, reach: Reach) -> Self {
        Self {
            effect,
            reach,
            timeout: Duration::from_mins(1),
            on_unknown: OnUnknown::Tell,
        }
    }
}

/// What a second call with the same arguments would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SideEffect {
    /// It changes nothing.
    Read,
    /// Repeating it under the same idempotency key changes nothing more.
    Idempotent,
    /// It must never be repeated.
    #[default]
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The run's workspace alone, without network.
    Workspace,
    Outside,
}

/// What happens when a crash, time-out or lost connection hides the outcome of a `once` call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnUnknown {
    /// The model is told, and an identical call needs approval.
    #[default]
    Tell,
    /// A person decides first.
    Ask,
}

/// What the config file alone says about a tool that an agent could have.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub name: String,
    pub effect: SideEffect,
    pub reach: Reach,
    /// One of the agent's keys brings it, so it need not be listed.
    pub implied: bool,
}

impl Offer {
    pub fn new(name: &str, effect: SideEffect, reach: Reach) -> Self {
        Self {
            name: name.to_owned(),
            effect,
            reach,
            implied: false,
        }
    }
}

/// The spec of a tool whose arguments parse into `T`. Doc comments on fields describe them.
pub fn spec_for<T: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        settings
            .transforms
            .push(Box::new(RecursiveTransform(close)));
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    if schema.get("properties").is_none() {
        schema.insert("properties".to_owned(), serde_json::json!({}));
        close(&mut schema);
    }
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters: schema.to_value(),
    }
}

/// An argument that was ignored would let the model believe that it took effect.
fn close(schema: &mut Schema) {
    if schema.get("properties").is_some() && schema.get("additionalProperties").is_none() {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifespan {
    PerRun,
    /// The agent's own `workspace`, which outlives its runs.
    Lasting,
}
