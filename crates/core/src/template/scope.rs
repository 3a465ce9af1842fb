//! The variables that a template sees, in a form that takes little memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt, Serde};
use serde::Serialize;
use serde_json::Value as Json;

use super::limits::Input;
use crate::event::Event;

/// The variables that a template or condition sees. Cheap to clone.
#[derive(Clone, Default)]
pub struct Scope {
    variables: BTreeMap<String, Value>,
    pub(super) input: Input,
}

impl Event {
    /// For a template that sees nothing but `event`.
    pub fn scope(&self) -> Scope {
        let envelope = serde_json::json!(Self {
            id: self.id.clone(),
            trigger: self.trigger.clone(),
            kind: self.kind.clone(),
            time: self.time,
            payload: Json::Null,
            sender: self.sender.clone(),
            conversation: self.conversation.clone(),
            origin: self.origin.clone(),
        });
        let fields = envelope.as_object().into_iter().flatten();
        let fields = fields.map(|(name, value)| match name.as_str() {
            "payload" => (name, &self.payload),
            _ => (name, value),
        });
        let mut scope = Scope::default();
        let event = scope.table(fields);
        scope.variables.insert("event".to_owned(), event);
        scope
    }
}

impl Scope {
    #[must_use]
    pub fn with(self, name: &str, value: &impl Serialize) -> Self {
        self.with_json(name, &serde_json::json!(value))
    }

    #[must_use]
    pub fn with_json(mut self, name: &str, value: &Json) -> Self {
        let value = self.convert(value);
        self.variables.insert(name.to_owned(), value);
        self
    }

    pub(super) fn value(&self) -> Value {
        self.variables.clone().into()
    }

    fn convert(&mut self, value: &Json) -> Value {
        self.input.values += 1;
        match value {
            Json::String(text) => self.text(text),
            Json::Array(items) => Vec::from_iter(items.iter().map(|it| self.convert(it))).into(),
            Json::Object(fields) => self.table(fields.iter()),
            scalar => Serde(scalar).into(),
        }
    }

    fn text(&mut self, text: &str) -> Value {
        self.input.bytes += text.len() as u64;
        text.into()
    }

    fn table<'a>(&mut self, fields: impl Iterator<Item = (&'a String, &'a Json)>) -> Value {
        let mut table = Vec::with_capacity(fields.size_hint().0);
        table.extend(fields.map(|(name, value)| (self.text(name), self.convert(value))));
        table.sort_unstable_by(|(a, _), (b, _)| a.as_str().cmp(&b.as_str()));
        Value::from_object(Table(table.into()))
    }
}

/// Sorted by name, like MiniJinja's own map, which takes half a kilobyte however little it holds.
#[derive(Debug)]
struct Table(Box<[(Value, Value)]>);

impl Object for Table {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        let at = (self.0).binary_search_by(|(own, _)| own.as_str().cmp(&Some(name)));
        Some(self.0[at.ok()?].1.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_rev_key_value_enumerator(|table| Box::new(table.0.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}
