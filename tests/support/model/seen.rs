//! A request in no protocol's terms, and the rules that all providers share.

use std::collections::HashSet;

use serde_json::Value;

use super::{demand, items, string};

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// How many requests were accepted before it.
    pub index: usize,
    /// How many assistant turns its history has.
    pub turn: usize,
    pub instructions: String,
    /// The first user text.
    pub task: String,
    /// The last user text, or the last turn's results on a line each, whichever is later.
    pub last: String,
    /// Every tool result, in order.
    pub results: Vec<String>,
    pub tools: Vec<String>,
    pub tools_allowed: bool,
    /// All text of the conversation, calls included and instructions not.
    pub text: String,
    /// Each image and PDF, as a `data:` URL.
    pub media: Vec<String>,
    pub body: Value,
}

/// Protocols feed it a request, piece by piece.
#[derive(Default)]
pub(super) struct Transcript {
    pub seen: Seen,
    ids: HashSet<String>,
    unanswered: Vec<String>,
    latest: Option<Speaker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Speaker {
    User,
    Assistant,
    Tool,
}

impl Transcript {
    pub fn tool(&mut self, name: &Value, schema: &Value, strict: &Value) -> Result<(), String> {
        let name = string(name).to_owned();
        demand(
            is_plain(&name, 64),
            &format!("the tool name `{name}` does not match the pattern"),
        )?;
        demand(
            !self.seen.tools.contains(&name),
            &format!("the tool {name} is defined twice"),
        )?;
        demand(
            schema["type"] == "object",
            &format!("the schema of {name} is not an object's"),
        )?;
        for keyword in ["anyOf", "oneOf", "allOf"] {
            demand(
                schema.get(keyword).is_none(),
                &format!("the schema of {name} has {keyword} at the top level"),
            )?;
        }
        check_types(schema)?;
        self.seen.tools.push(name);
        if strict == true {
            check_strict(schema)
        } else {
            Ok(())
        }
    }

    pub fn user(&mut self, text: &str) -> Result<(), String> {
        self.all_answered()?;
        if self.latest.is_none() {
            text.clone_into(&mut self.seen.task);
        }
        text.clone_into(&mut self.seen.last);
        self.add(Speaker::User, text);
        Ok(())
    }

    pub fn assistant(&mut self, text: &str) -> Result<(), String> {
        if self.latest != Some(Speaker::Assistant) {
            self.all_answered()?;
            self.seen.turn += 1;
        }
        self.add(Speaker::Assistant, text);
        Ok(())
    }

    /// `arguments` is JSON text.
    pub fn call(&mut self, id: &Value, name: &Value, arguments: &str) -> Result<(), String> {
        let (id, name) = (string(id), string(name));
        self.assistant(&format!("{name} {arguments}"))?;
        demand(
            is_plain(name, 64),
            &format!("the called name `{name}` does not match the pattern"),
        )?;
        let is_new = !id.is_empty() && self.ids.insert(id.to_owned());
        demand(
            is_new,
            &format!("the call id `{id}` is empty or used twice"),
        )?;
        self.unanswered.push(id.to_owned());
        let is_object = serde_json::from_str(arguments).is_ok_and(|json: Value| json.is_object());
        demand(
            is_object,
            &format!("the arguments of {id} are not a JSON object"),
        )
    }

    pub fn result(&mut self, id: &Value, text: &str) -> Result<(), String> {
        let call = self.unanswered.iter().position(|open| id == open);
        self.unanswered
            .remove(call.ok_or(format!("the result for {id} answers no open call"))?);
        if self.latest == Some(Speaker::Tool) {
            self.seen.last += &format!("\n{text}");
        } else {
            text.clone_into(&mut self.seen.last);
        }
        self.seen.results.push(text.to_owned());
        self.add(Speaker::Tool, text);
        Ok(())
    }

    pub fn media(&mut self, url: &Value) -> Result<(), String> {
        let url = string(url);
        self.seen.media.push(url.to_owned());
        let is_known = [
            "image/png",
            "image/jpeg",
            "image/gif",
            "image/webp",
            "application/pdf",
        ]
        .iter()
        .any(|known| url.starts_with(&format!("data:{known};base64,")));
        demand(
            is_known && !url.ends_with(','),
            "a file is empty or of an unknown type",
        )
    }

    pub fn accept(mut self, index: usize, body: Value) -> Result<Seen, String> {
        self.all_answered()?;
        demand(self.latest.is_some(), "the conversation is empty")?;
        demand(!string(&body["model"]).is_empty(), "no model is named")?;
        let (has_tools, choice) = (!items(&body["tools"]).is_empty(), &body["tool_choice"]);
        demand(
            has_tools || body["tools"].is_null(),
            "the list of tools is empty",
        )?;
        demand(has_tools || choice.is_null(), "tool_choice needs tools")?;
        self.seen.tools_allowed = has_tools && choice != "none" && choice["type"] != "none";
        Ok(Seen {
            index,
            body,
            ..self.seen
        })
    }

    fn all_answered(&self) -> Result<(), String> {
        let open = &self.unanswered;
        demand(
            open.is_empty(),
            &format!("the calls {open:?} are not followed by their results"),
        )
    }

    fn add(&mut self, speaker: Speaker, text: &str) {
        self.latest = Some(speaker);
        if !text.is_empty() {
            self.seen.text += text;
            self.seen.text.push('\n');
        }
    }
}

/// Kimi's rule.
fn check_types(schema: &Value) -> Result<(), String> {
    let is_typed = schema["enum"].is_null() || !schema["type"].is_null();
    demand(is_typed, "type is not defined")?;
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut inner = properties
        .map(|(_, property)| property)
        .chain(schema.get("items"));
    inner.try_for_each(check_types)
}

pub(super) fn check_strict(schema: &Value) -> Result<(), String> {
    if let Some(alternatives) = schema["anyOf"].as_array() {
        return alternatives.iter().try_for_each(check_strict);
    }
    demand(
        schema["enum"].is_null() || !schema["type"].is_array(),
        "an enum's value does not match declared type",
    )?;
    for keyword in ["default", "oneOf", "allOf", "minimum", "maxLength"] {
        demand(
            schema.get(keyword).is_none(),
            &format!("a strict schema cannot have {keyword}"),
        )?;
    }
    demand(schema.get("type").is_some(), "a strict schema needs a type")?;
    if schema["type"] == "object" || schema["type"][0] == "object" {
        demand(
            schema["additionalProperties"] == false,
            "a strict object must be closed",
        )?;
        for (name, property) in schema["properties"].as_object().ok_or("no properties")? {
            let is_required = items(&schema["required"])
                .iter()
                .any(|required| required == name);
            demand(is_required, &format!("a strict object must require {name}"))?;
            check_strict(property)?;
        }
    }
    schema.get("items").map_or(Ok(()), check_strict)
}

pub(super) fn is_plain(name: &str, max: usize) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    (1..=max).contains(&name.len()) && name.chars().all(is_allowed)
}
