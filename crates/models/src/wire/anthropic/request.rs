//! A request, with its cache breakpoints.

use nightdesk_core::model::{Message, Turn};
use serde_json::{Value, json};

use crate::calls::{portable_id, result_id};
use crate::exchange::{BLANK, Exchange, Parts};
use crate::provider::MediaKind;
use crate::wire::words;

/// Anthropic's limit for one request.
const MAX_STRICT_TOOLS: usize = 20;

pub fn conversation(exchange: &Exchange) -> Value {
    let mut tools = tools(exchange);
    let mut system = Vec::new();
    if !exchange.request.instructions.trim().is_empty() {
        system.push(text(exchange.request.instructions));
    }
    // One breakpoint ends what all runs share. One ends this request, and one the request before,
    // since a breakpoint looks back only twenty blocks for a hit.
    let mut turns = turns(exchange);
    let inputs = turns.iter_mut().rev().filter(|(role, _)| *role == "user");
    let ends = inputs.take(2).filter_map(|(_, blocks)| blocks.last_mut());
    for block in ends.chain(system.last_mut().or(tools.last_mut())) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }

    let mut body = json!({"model": exchange.profile.model});
    for (field, blocks) in [("tools", tools), ("system", system)] {
        if !blocks.is_empty() {
            body[field] = blocks.into();
        }
    }
    let message = |(role, blocks)| {
        Value::from_iter([
            ("role", Value::from(role)),
            ("content", Value::Array(blocks)),
        ])
    };
    body["messages"] = turns.into_iter().map(message).collect();
    body
}

fn tools(exchange: &Exchange) -> Vec<Value> {
    let mut room = MAX_STRICT_TOOLS;
    let functions = exchange.request.tools.iter().map(|spec| {
        let mut tool = json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters});
        // The few unions that a request may have are left to the answer's schema.
        let strict = exchange.strict(&spec.parameters);
        if let Some(strict) = strict.filter(|strict| strict.unions == 0 && room > 0) {
            room -= 1;
            tool["input_schema"] = strict.schema;
            tool["strict"] = true.into();
        }
        tool
    });
    functions
        .chain(exchange.profile.hosted_tools.clone())
        .collect()
}

/// Each role with its blocks. Neighbours of one role are joined.
fn turns(exchange: &Exchange) -> Vec<(&'static str, Vec<Value>)> {
    let mut turns: Vec<(_, Vec<_>)> = Vec::new();
    for (index, message) in exchange.request.messages.iter().enumerate() {
        let (role, blocks) = match message {
            Message::User(content) => ("user", blocks(&exchange.parts(content))),
            Message::Assistant(turn) => ("assistant", assistant(exchange, turn, index)),
            Message::Results(results) => {
                let blocks = results.iter().map(|result| {
                    json!({
                        "type": "tool_result",
                        "tool_use_id": result_id(&result.call_id, exchange.follows_native(index)),
                        "content": blocks(&exchange.parts(&result.content)),
                        "is_error": result.is_error,
                    })
                });
                ("user", blocks.collect())
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns
}

fn assistant(exchange: &Exchange, turn: &Turn, index: usize) -> Vec<Value> {
    let native = exchange.native(turn).and_then(Value::as_array);
    let mut blocks = native.cloned().unwrap_or_else(|| {
        let said = words(turn).map(text);
        let calls = turn.calls.iter().map(|call| {
            json!({"type": "tool_use", "id": portable_id(&call.id), "name": call.name, "input": call.arguments})
        });
        said.into_iter().chain(calls).collect()
    });
    // Thinking is signed together with all that came before it.
    if index < exchange.request.stable_from {
        blocks.retain(|block| !is_thinking(block));
    }
    if blocks.last().is_none_or(is_thinking) {
        blocks.push(text(BLANK));
    }
    blocks
}

fn blocks(parts: &Parts) -> Vec<Value> {
    let files = parts.files.iter().map(|file| {
        let kind = match file.kind {
            MediaKind::Image => "image",
            MediaKind::Pdf => "document",
        };
        json!({"type": kind, "source": {"type": "base64", "media_type": file.media.media_type, "data": file.base64}})
    });
    files.chain([text(&parts.text)]).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}
