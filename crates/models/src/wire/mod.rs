//! The protocols: each writes a request and reads an answer, and does no I/O.

mod anthropic;
mod chat;
mod responses;

use std::ops::ControlFlow;

use nightdesk_core::model::{ModelError, Turn};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::exchange::{BLANK, Draft, Exchange};

pub use anthropic::Anthropic;
pub use chat::Chat;
pub use responses::Responses;

pub trait Wire: 'static {
    type Assembler: Assembler;

    /// Where the provider lists its models, seen from where requests go.
    const MODELS: &str;

    /// The request's fields that hold the instructions, tools and history.
    fn conversation<'a>(exchange: &Exchange<'a>) -> impl Serialize + 'a;

    /// Its other fields, to which the operator's `request` is added.
    fn options(exchange: &Exchange) -> Value;

    fn read(exchange: &Exchange, answer: Value) -> Result<Draft, ModelError>;
}

/// Folds a stream's events into the answer that would have come without streaming.
pub trait Assembler: Default + Send {
    /// Breaks at the stream's last event.
    fn add(&mut self, event: Value) -> ControlFlow<()>;

    /// `None` unless the provider has said that the reply is whole.
    fn finish(self) -> Option<Value>;
}

/// The text with which a turn is rebuilt. It may be absent only beside calls.
fn words(turn: &Turn) -> Option<&str> {
    match turn.text.trim() {
        "" => turn.calls.is_empty().then_some(BLANK),
        _ => Some(&turn.text),
    }
}

/// Moves a field out. Unlike mutable indexing, it does not panic if the value is no object.
fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map(Value::take).unwrap_or_default()
}

fn list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

fn fields(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Adds a streamed piece to a field: text and lists grow, and anything else is replaced.
fn extend(target: &mut Map<String, Value>, field: String, piece: Value) {
    match (target.get_mut(&field), piece) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
        (_, piece) => drop(target.insert(field, piece)),
    }
}
