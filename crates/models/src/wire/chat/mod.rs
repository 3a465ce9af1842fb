//! OpenAI's Chat Completions, which most other servers speak too.

mod finish;
mod request;
mod stream;

use nightdesk_core::model::{ModelError, Stop, ToolCall};
use nightdesk_core::usage::Usage;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Wire, count, fields, list, take, text};
use crate::calls::{Calls, portable_id};
use crate::exchange::{BLANK, Draft, End, Exchange, Profile};
use crate::failure;

pub struct Chat;

impl Wire for Chat {
    type Assembler = stream::Chunks;

    const MODELS: &str = "../models";

    fn conversation<'a>(exchange: &Exchange<'a>) -> impl Serialize + 'a {
        request::conversation(exchange)
    }

    fn options(exchange: &Exchange) -> Value {
        let Profile {
            model,
            stream,
            dialect,
            ..
        } = exchange.profile;
        let limit_field = match dialect.has_newer_limit_field || exchange.has_newer_limit_field {
            true => "max_completion_tokens",
            false => "max_tokens",
        };
        let mut options = json!({limit_field: exchange.request.max_output});
        if *stream {
            options["stream"] = true.into();
        }
        if *stream && !dialect.always_counts {
            options["stream_options"] = json!({"include_usage": true});
        }
        if dialect.relays_cache_control && model.contains("claude") {
            options["cache_control"] = json!({"type": "ephemeral"});
        }
        if exchange.forbids_tools() {
            options["tool_choice"] = "none".into();
        }
        if let Some(format) = exchange.output_format() {
            options["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        options
    }

    fn read(exchange: &Exchange, mut answer: Value) -> Result<Draft, ModelError> {
        let choices = list(take(&mut answer, "choices"));
        let mut choice = choices.into_iter().next().unwrap_or_default();
        let mut message = take(&mut choice, "message");
        if !message.is_object() {
            return Err(failure::unexpected("holds no message"));
        }
        let refusal = text(&message["refusal"]);
        let (end, said) = if refusal.is_empty() {
            let native_reason = text(&choice["native_finish_reason"]);
            let end = finish::of(text(&choice["finish_reason"]), native_reason)?;
            (end, said(&message["content"]))
        } else {
            (End::Stop(Stop::Refusal), refusal.to_owned())
        };

        let mut calls = Calls::new(exchange, end.stop());
        if let Some(Value::Array(sent)) = message.get_mut("tool_calls") {
            sent.retain(Value::is_object);
            for call in sent {
                let id = call["id"].take();
                call["id"] = calls
                    .add_function(&id, &mut call["function"])
                    .id
                    .as_str()
                    .into();
                call["type"] = "function".into();
            }
        }
        let usage = &answer["usage"];
        let details = &usage["prompt_tokens_details"];
        let (input_tokens, completion) = (
            count(&usage["prompt_tokens"]),
            count(&usage["completion_tokens"]),
        );
        Ok(Draft {
            // Models with a search of their own cite what they read.
            read_web: message["annotations"].get(0).is_some()
                || answer["citations"].get(0).is_some(),
            native: native(message, &said, &calls.found),
            text: said,
            calls: calls.found,
            end,
            usage: Usage {
                input_tokens,
                cached_tokens: count(&details["cached_tokens"])
                    .max(count(&usage["prompt_cache_hit_tokens"])),
                // Gemini counts its thinking in the total alone.
                output_tokens: completion
                    .max(count(&usage["total_tokens"]).saturating_sub(input_tokens)),
                usd: dollars(&usage["cost"]).into(),
                is_estimate: false,
            },
            cache_writes: count(&details["cache_write_tokens"]),
        })
    }
}

/// An amount with more digits than a float holds arrives as text.
fn dollars(amount: &Value) -> f64 {
    let number = amount.as_f64().or_else(|| text(amount).parse().ok());
    number.unwrap_or_default()
}

fn said(content: &Value) -> String {
    match content.as_array() {
        Some(parts) => parts
            .iter()
            .filter(|part| is_text(part))
            .map(|part| text(&part["text"]))
            .collect(),
        None => text(content).to_owned(),
    }
}

/// Parts that hold reasoning may have a `text` too.
fn is_text(part: &Value) -> bool {
    matches!(text(&part["type"]), "text" | "output_text" | "") && part["thought"] != true
}

/// The message as it is to be sent back, unless its text and calls say all of it.
fn native(message: Value, said: &str, calls: &[ToolCall]) -> Option<Value> {
    let mut message = fields(message);
    // Servers send empty lists and nulls that they, or their proxies, refuse to take back.
    message.retain(|_, value| {
        !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
    });
    let is_plain_call = |(sent, call): (&Value, &ToolCall)| {
        let size = |value: &Value| value.as_object().map(serde_json::Map::len);
        let arguments = call.arguments.to_string();
        (size(sent), size(&sent["function"])) == (Some(3), Some(2))
            && sent["function"]["arguments"] == arguments
            && portable_id(&call.id) == call.id
    };
    let is_plain = message
        .iter()
        .all(|(field, value)| match (field.as_str(), value) {
            ("role", _) => true,
            ("content", content) => content == said,
            ("tool_calls", Value::Array(sent)) => sent.iter().zip(calls).all(is_plain_call),
            _ => false,
        });
    if is_plain {
        return None;
    }
    message.insert("role".to_owned(), "assistant".into());
    let content = message.entry("content").or_insert(Value::Null);
    if said.is_empty() && calls.is_empty() {
        *content = BLANK.into();
    }
    Some(message.into())
}
