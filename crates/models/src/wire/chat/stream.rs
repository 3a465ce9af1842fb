//! Joins streamed chunks into one message, with whatever fields the server adds to it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde_json::{Map, Value, json};

use super::is_text;
use crate::wire::{Assembler, extend, fields, list, take, text};

#[derive(Default)]
pub struct Chunks {
    message: Map<String, Value>,
    calls: Vec<Call>,
    /// By the index that the stream gives, the latest of `calls`.
    latest: HashMap<Option<u64>, usize>,
    /// OpenRouter's reasoning, which must go back whole.
    details: Vec<Map<String, Value>>,
    finish_reason: Value,
    native_finish_reason: Value,
    usage: Value,
    citations: Value,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
    others: Map<String, Value>,
}

impl Assembler for Chunks {
    fn add(&mut self, mut chunk: Value) -> ControlFlow<()> {
        let choices = list(take(&mut chunk, "choices"));
        let mut choice = choices.into_iter().next().unwrap_or_default();
        keep(&mut self.usage, take(&mut chunk, "usage"));
        // Kimi reports it there.
        keep(&mut self.usage, take(&mut choice, "usage"));
        // Groq reports it there.
        keep(
            &mut self.usage,
            take(&mut take(&mut chunk, "x_groq"), "usage"),
        );
        keep(
            &mut self.native_finish_reason,
            take(&mut choice, "native_finish_reason"),
        );
        keep(&mut self.citations, take(&mut chunk, "citations"));
        // Some gateways close every stream with "stop", even one that was cut.
        let reason = take(&mut choice, "finish_reason");
        if reason != "stop" || self.finish_reason.is_null() {
            keep(&mut self.finish_reason, reason);
        }
        for (field, piece) in fields(take(&mut choice, "delta")) {
            match field.as_str() {
                // Labels of a piece, not parts of the message.
                "role" | "channel" | "index" => {}
                "content" => self.add_content(piece),
                "tool_calls" => list(piece)
                    .into_iter()
                    .for_each(|piece| self.add_call(piece)),
                "reasoning_details" => list(piece)
                    .into_iter()
                    .for_each(|piece| self.add_detail(piece)),
                _ => extend(&mut self.message, field, piece),
            }
        }
        ControlFlow::Continue(())
    }

    fn finish(mut self) -> Option<Value> {
        self.finish_reason.as_str()?;
        let calls = self.calls.into_iter().map(|mut call| {
            let function = json!({"name": call.name, "arguments": call.arguments});
            call.others.insert("id".to_owned(), call.id.into());
            call.others.insert("function".to_owned(), function);
            call.others
        });
        self.message
            .insert("tool_calls".to_owned(), calls.collect());
        self.message
            .insert("reasoning_details".to_owned(), self.details.into());
        let mut answer = json!({"choices": [{"finish_reason": self.finish_reason}]});
        answer["choices"][0]["message"] = self.message.into();
        answer["choices"][0]["native_finish_reason"] = self.native_finish_reason;
        answer["usage"] = self.usage;
        answer["citations"] = self.citations;
        Some(answer)
    }
}

impl Chunks {
    /// One stream may send its content now as text, and now as a list of parts.
    fn add_content(&mut self, piece: Value) {
        let content = self.message.entry("content").or_insert(Value::Null);
        match (content, piece) {
            (_, Value::Null) => {}
            (Value::String(text), Value::String(more)) => text.push_str(&more),
            (content @ Value::Null, piece) => *content = piece,
            (content, piece) => {
                let mut all = parts(content.take());
                for part in parts(piece) {
                    match all
                        .last_mut()
                        .filter(|last| is_text(last) && is_text(&part))
                    {
                        Some(Value::Object(last)) => {
                            extend(last, "text".to_owned(), part["text"].clone())
                        }
                        _ => all.push(part),
                    }
                }
                *content = all.into();
            }
        }
    }

    fn add_call(&mut self, mut piece: Value) {
        let index = take(&mut piece, "index").as_u64();
        let (id, function) = (take(&mut piece, "id"), take(&mut piece, "function"));
        let (id, name) = (text(&id), text(&function["name"]));
        let arguments = match &function["arguments"] {
            object @ Value::Object(_) => &object.to_string(),
            other => text(other),
        };
        // Gemini sends whole calls, all under one index and perhaps without ids.
        let is_another = |call: &Call| {
            let has_other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
            let starts_again =
                arguments.starts_with('{') && call.arguments.trim_end().ends_with('}');
            !name.is_empty() && (has_other_id || starts_again)
        };
        let latest = self.latest.get(&index).copied();
        let slot = latest
            .filter(|slot| !is_another(&self.calls[*slot]))
            .unwrap_or_else(|| {
                self.latest.insert(index, self.calls.len());
                self.calls.push(Call::default());
                self.calls.len() - 1
            });
        let call = &mut self.calls[slot];
        for (known, sent) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                known.push_str(sent);
            }
        }
        call.arguments += arguments;
        call.others.extend(
            fields(piece)
                .into_iter()
                .filter(|(_, value)| !value.is_null()),
        );
    }

    fn add_detail(&mut self, piece: Value) {
        let is_prose = piece["type"] != "reasoning.encrypted";
        let piece = fields(piece);
        let continues = |last: &Map<_, _>| {
            ["type", "index"]
                .iter()
                .all(|key| last.get(*key) == piece.get(*key))
        };
        match self.details.last_mut() {
            Some(last) if is_prose && continues(last) => {
                for (field, value) in piece {
                    if matches!(field.as_str(), "text" | "summary") {
                        extend(last, field, value);
                    } else {
                        keep(last.entry(field).or_insert(Value::Null), value);
                    }
                }
            }
            _ => self.details.push(piece),
        }
    }
}

fn parts(content: Value) -> Vec<Value> {
    match content {
        Value::String(text) if !text.is_empty() => vec![json!({"type": "text", "text": text})],
        part @ Value::Object(_) => vec![part],
        other => list(other),
    }
}

/// Keeps the latest value that is not empty.
fn keep(known: &mut Value, sent: Value) {
    if !sent.is_null() && sent != "" {
        *known = sent;
    }
}
