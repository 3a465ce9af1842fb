//! Anthropic's Messages.

mod request;
mod stream;

use nightdesk_core::model::{ModelError, Stop};
use nightdesk_core::usage::Usage;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Wire, count, take, text};
use crate::calls::Calls;
use crate::exchange::{Draft, End, Exchange};
use crate::failure;

/// How many values with more than one type Anthropic compiles into a grammar.
const MAX_UNIONS: usize = 16;

pub struct Anthropic;

impl Wire for Anthropic {
    type Assembler = stream::Blocks;

    const MODELS: &str = "models?limit=1000";

    fn conversation<'a>(exchange: &Exchange<'a>) -> impl Serialize + 'a {
        request::conversation(exchange)
    }

    fn options(exchange: &Exchange) -> Value {
        let mut options = json!({
            "max_tokens": exchange.request.max_output,
            "stream": exchange.profile.stream,
        });
        if exchange.forbids_tools() {
            options["tool_choice"] = json!({"type": "none"});
        }
        let strict = exchange.output().and_then(|schema| exchange.strict(schema));
        if let Some(strict) = strict.filter(|strict| strict.unions <= MAX_UNIONS) {
            options["output_config"] =
                json!({"format": {"type": "json_schema", "schema": strict.schema}});
        }
        options
    }

    fn read(exchange: &Exchange, mut answer: Value) -> Result<Draft, ModelError> {
        let Value::Array(mut blocks) = take(&mut answer, "content") else {
            return Err(failure::unexpected("holds no content"));
        };
        let end = match text(&answer["stop_reason"]) {
            "end_turn" | "stop_sequence" | "stop" | "" => End::Stop(Stop::Complete),
            "tool_use" => End::Calls,
            "max_tokens" | "model_context_window_exceeded" => End::Stop(Stop::Length),
            "refusal" => End::Stop(Stop::Refusal),
            "pause_turn" | "compaction" => End::Stop(Stop::Paused),
            "schema_enforcement_failed" => {
                let message = "the provider could not keep the reply to its schema";
                return Err(ModelError::Interrupted(message.to_owned()));
            }
            other => End::unknown(other),
        };
        let stop = end.stop();
        let mut calls = Calls::new(exchange, stop);
        let (mut said, mut read_web) = (String::new(), false);
        for block in &mut blocks {
            match text(&block["type"]) {
                "text" => said += text(&block["text"]),
                "tool_use" => {
                    let call = calls.add(&block["id"], &block["name"], &block["input"]);
                    block["id"] = call.id.as_str().into();
                    block["name"] = call.name.as_str().into();
                    if call.fault.is_some() || !block["input"].is_object() {
                        block["input"] = call.arguments.clone();
                    }
                }
                // What it said before a hosted tool's result was commentary.
                other if other.ends_with("_tool_result") => {
                    (said, read_web) = (String::new(), true)
                }
                _ => {}
            }
        }
        if stop == Stop::Refusal && said.is_empty() {
            said += text(&answer["stop_details"]["explanation"]);
        }
        blocks.retain(is_valid_history);
        let usage = &answer["usage"];
        let cached_tokens = count(&usage["cache_read_input_tokens"]);
        let cache_writes = count(&usage["cache_creation_input_tokens"]);
        Ok(Draft {
            text: said,
            calls: calls.found,
            native: Some(blocks.into()),
            end,
            usage: Usage {
                input_tokens: count(&usage["input_tokens"])
                    .saturating_add(cached_tokens)
                    .saturating_add(cache_writes),
                cached_tokens,
                output_tokens: count(&usage["output_tokens"]),
                ..Usage::default()
            },
            cache_writes,
            read_web,
        })
    }
}

/// The provider sends blank text, and thinking that was cut off unsigned, but takes neither back.
fn is_valid_history(block: &Value) -> bool {
    match text(&block["type"]) {
        "text" => !text(&block["text"]).trim().is_empty(),
        "thinking" => !text(&block["signature"]).is_empty(),
        other => !other.is_empty(),
    }
}
