//! Where a payload keeps what people read. The triggers know each service's format, and say it in
//! these terms.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::event::Event;
use crate::store::Json;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// A JSON pointer to what the sender wrote, if the event is a message in a conversation.
    pub words: Option<&'static str>,
    /// Pointers to where its text may be if it has no `words`, the best first.
    pub bodies: &'static [&'static str],
    /// Pointers to where a title may be, the best first.
    pub titles: &'static [&'static str],
    pub noise: Noise,
    /// Others read along where the event was written.
    pub is_from_a_group: bool,
    /// It comes from nobody, as a schedule's slot does, so its runs are the agent's own.
    pub is_from_nobody: bool,
}

impl Layout {
    /// What the sender wrote, if the event is a message in a conversation.
    pub fn words<'a>(&self, event: &'a Event) -> Option<&'a str> {
        first_text(event, self.words.as_slice())
    }

    pub fn title<'a>(&self, event: &'a Event) -> Option<&'a str> {
        first_text(event, self.titles)
    }

    /// What a person would want to read of it.
    pub fn body(&self, event: &Event) -> String {
        let text = self.words(event).or_else(|| first_text(event, self.bodies));
        (text.map(str::to_owned))
            .or_else(|| self.noise.strip(&event.payload))
            .unwrap_or_default()
    }
}

fn first_text<'a>(event: &'a Event, pointers: &[&str]) -> Option<&'a str> {
    (pointers.iter()).find_map(|at| event.payload.pointer(at)?.as_str())
}

/// The keys that a sender adds for machines alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    pub names: Vec<String>,
    pub endings: Vec<String>,
    pub except: Vec<String>,
}

impl Noise {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The payload as text, without these keys and without empty values.
    ///
    /// Journals refer to this text rather than copy it, so it is part of the stored format.
    pub fn strip(&self, payload: &Value) -> Option<String> {
        let text = match payload {
            _ if self.is_void(payload) => return None,
            Value::String(text) => text.clone(),
            json => Json::of(&Lean(self, json)).into(),
        };
        Some(match text.contains("</event>") {
            true => text.replace("</event>", "<\\/event>"),
            false => text,
        })
    }

    /// Whether nothing of it is left.
    fn is_void(&self, value: &Value) -> bool {
        match value {
            Value::Null => true,
            Value::Object(fields) => self.kept(fields).next().is_none(),
            _ => false,
        }
    }

    fn kept<'a>(
        &self,
        fields: &'a Map<String, Value>,
    ) -> impl Iterator<Item = (&'a String, &'a Value)> {
        (fields.iter()).filter(|(key, item)| !self.covers(key) && !self.is_void(item))
    }

    pub(crate) fn covers(&self, key: &String) -> bool {
        let is_named =
            self.names.contains(key) || self.endings.iter().any(|end| key.ends_with(end));
        is_named && !self.except.contains(key)
    }
}

/// Writes a value without its noise, and copies none of it.
struct Lean<'a>(&'a Noise, &'a Value);

impl Serialize for Lean<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(noise, value) = *self;
        match value {
            Value::Array(items) => out.collect_seq(items.iter().map(|item| Lean(noise, item))),
            Value::Object(_) if noise.is_void(value) => out.serialize_unit(),
            Value::Object(fields) => out.collect_map(
                noise
                    .kept(fields)
                    .map(|(key, item)| (key, Lean(noise, item))),
            ),
            other => other.serialize(out),
        }
    }
}
