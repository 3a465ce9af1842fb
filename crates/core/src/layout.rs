//! Where a payload keeps what people read. The triggers know each service's format, and say it in
//! these terms.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::event::Event;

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
        let text = match self.lean(payload)? {
            Value::String(text) => text,
            json => json.to_string(),
        };
        Some(text.replace("</event>", "<\\/event>"))
    }

    fn lean(&self, value: &Value) -> Option<Value> {
        match value {
            Value::Null => None,
            Value::Array(items) => Some(
                items
                    .iter()
                    .map(|item| self.lean(item).unwrap_or_default())
                    .collect(),
            ),
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(key, _)| !self.covers(key));
                let kept = kept.filter_map(|(key, item)| Some((key.clone(), self.lean(item)?)));
                Some(Map::from_iter(kept))
                    .filter(|kept| !kept.is_empty())
                    .map(Value::Object)
            }
            other => Some(other.clone()),
        }
    }

    pub(crate) fn covers(&self, key: &String) -> bool {
        let is_named =
            self.names.contains(key) || self.endings.iter().any(|end| key.ends_with(end));
        is_named && !self.except.contains(key)
    }
}
