//! Tool calls as models really send them, made fit to be stored and sent to any provider.

use std::borrow::Cow;
use std::collections::HashSet;

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::json::{self, MAX_DEPTH, is_too_deep};
use nightdesk_core::model::{Message, Stop, ToolCall};
use serde_json::{Value, json};

use crate::exchange::Exchange;
use crate::strict;

/// OpenAI's limits, which are the lowest.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;

/// The calls of one reply.
pub struct Calls<'a> {
    exchange: &'a Exchange<'a>,
    stop: Stop,
    pub found: Vec<ToolCall>,
    found_ids: HashSet<String>,
}

impl<'a> Calls<'a> {
    pub fn new(exchange: &'a Exchange<'a>, stop: Stop) -> Self {
        Self {
            exchange,
            stop,
            found: Vec::new(),
            found_ids: HashSet::new(),
        }
    }

    /// `arguments` is an object, or the JSON text of one.
    pub fn add(&mut self, id: &Value, name: &Value, arguments: &Value) -> &ToolCall {
        let name = portable_name(name.as_str().unwrap_or_default());
        let read = if self.stop == Stop::Length {
            Err("the reply was cut off by the output limit".to_owned())
        } else {
            self.arguments(&name, arguments)
        };
        let id = self.unique(id.as_str().unwrap_or_default());
        self.found_ids.insert(id.clone());
        self.found.push(ToolCall {
            id,
            name,
            fault: read.as_ref().err().cloned(),
            arguments: read.unwrap_or_else(|_| json!({})),
        });
        &self.found[self.found.len() - 1]
    }

    /// For a function call in either of OpenAI's protocols. It is mended in place, so that the
    /// provider's own message stays valid as history.
    pub fn add_function(&mut self, id: &Value, function: &mut Value) -> &ToolCall {
        let call = self.add(id, &function["name"], &function["arguments"]);
        let sent = function["arguments"].as_str().unwrap_or_default();
        let is_sound = call.fault.is_none() && sent.trim_start().starts_with('{');
        if !function.is_object() {
            *function = json!({});
        }
        function["name"] = call.name.as_str().into();
        if !is_sound {
            function["arguments"] = call.arguments.to_string().into();
        }
        call
    }

    /// Stands for a call that never arrived as one. It is named after the first tool in `text`.
    pub fn broken(&self, text: &str, fault: String) -> ToolCall {
        let names = self.exchange.request.tools.iter().map(|tool| &tool.name);
        let mut words = text.split(|character| !is_plain(character));
        let name = words.find(|word| names.clone().any(|name| name == word));
        ToolCall {
            id: self.unique(""),
            name: portable_name(name.unwrap_or_default()),
            arguments: json!({}),
            fault: Some(fault),
        }
    }

    fn arguments(&self, name: &str, sent: &Value) -> Result<Value, String> {
        let mut arguments = match sent {
            Value::String(text) if text.trim().is_empty() => Value::Null,
            Value::String(text) => json::parse(text)
                .map_err(|error| format!("the arguments are not valid JSON: {error}"))?,
            other => other.clone(),
        };
        if arguments.is_null() {
            return Ok(json!({}));
        }
        if !arguments.is_object() {
            return Err("the arguments are not a JSON object".to_owned());
        }
        if is_too_deep(&arguments) {
            return Err(format!(
                "the arguments are nested more than {MAX_DEPTH} deep"
            ));
        }
        let tool = self
            .exchange
            .request
            .tools
            .iter()
            .find(|tool| tool.name == name);
        if let Some(tool) = tool.filter(|tool| self.exchange.strict(&tool.parameters).is_some()) {
            strict::loosen(&mut arguments, &tool.parameters);
        }
        Ok(arguments)
    }

    /// Gemini leaves ids empty and Kimi repeats them; a usable one is kept, as providers need theirs.
    fn unique(&self, sent: &str) -> String {
        let history = self.exchange.request.messages;
        let is_taken = |id: &str| {
            let mut earlier = history.iter().flat_map(|message| match message {
                Message::Assistant(turn) => turn.calls.as_slice(),
                _ => &[],
            });
            self.found_ids.contains(id) || earlier.any(|call| call.id == id)
        };
        let (mut id, mut number) = (sent.to_owned(), self.found.len());
        while id.is_empty() || is_taken(&id) {
            id = format!("call_{}_{number}", history.len());
            number += 1;
        }
        id
    }
}

/// An id that every provider takes, for a call that another one made.
pub fn portable_id(id: &str) -> Cow<'_, str> {
    if id.len() <= MAX_ID && id.chars().all(is_plain) {
        return id.into();
    }
    format!("call_{}", &hashed(id)[..24]).into()
}

/// Mistral takes nine letters or digits, and nothing else.
pub fn mistral_id(id: &str) -> Cow<'_, str> {
    if id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()) {
        return id.into();
    }
    hashed(id)[..9].to_owned().into()
}

fn hashed(id: &str) -> String {
    hex::encode(digest(&SHA256, id.as_bytes()))
}

/// The id that a result must name.
pub fn result_id(id: &str, follows_native: bool) -> Cow<'_, str> {
    if follows_native {
        id.into()
    } else {
        portable_id(id)
    }
}

/// An invented name must not make the history invalid.
fn portable_name(name: &str) -> String {
    let plain = |c| if is_plain(c) { c } else { '_' };
    match name.trim() {
        "" => "unnamed".to_owned(),
        name => name.chars().map(plain).take(MAX_NAME).collect(),
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
