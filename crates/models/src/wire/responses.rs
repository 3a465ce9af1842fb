//! OpenAI's Responses, used without state: the provider stores nothing, and gets its items back.

use std::ops::ControlFlow;

use nightdesk_core::model::{Message, ModelError, Stop, ToolSpec, Turn};
use nightdesk_core::usage::Usage;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Assembler, Wire, count, list, take, text, words};
use crate::calls::{Calls, portable_id, result_id};
use crate::exchange::{Draft, End, Exchange, Parts};
use crate::failure;
use crate::provider::MediaKind;

pub struct Responses;

impl Wire for Responses {
    type Assembler = Items;

    const MODELS: &str = "models";

    fn conversation<'a>(exchange: &Exchange<'a>) -> impl Serialize + 'a {
        let Exchange {
            profile, request, ..
        } = *exchange;
        let mut body = json!({"model": profile.model});
        if !request.instructions.is_empty() {
            body["instructions"] = request.instructions.into();
        }
        if exchange.has_tools() {
            let functions = request.tools.iter().map(|spec| function(exchange, spec));
            body["tools"] = functions.chain(profile.hosted_tools.clone()).collect();
        }
        body["input"] = input(exchange).into();
        body
    }

    fn options(exchange: &Exchange) -> Value {
        let mut options = json!({
            "max_output_tokens": exchange.request.max_output,
            "stream": exchange.profile.stream,
            "store": false,
            "include": ["reasoning.encrypted_content"],
        });
        if exchange.forbids_tools() {
            options["tool_choice"] = "none".into();
        }
        if let Some(mut format) = exchange.output_format() {
            format["type"] = "json_schema".into();
            options["text"] = json!({"format": format});
        }
        options
    }

    fn read(exchange: &Exchange, mut answer: Value) -> Result<Draft, ModelError> {
        let Value::Array(mut items) = take(&mut answer, "output") else {
            return Err(failure::unexpected("holds no output"));
        };
        let mut stop = match (
            text(&answer["status"]),
            text(&answer["incomplete_details"]["reason"]),
        ) {
            ("completed" | "", _)
                if items
                    .iter()
                    .any(|item| item["type"] == "message" && item["status"] == "incomplete") =>
            {
                Stop::Length
            }
            ("completed" | "", _) => Stop::Complete,
            ("incomplete", "max_output_tokens" | "reasoning_deadline_exceeded" | "") => {
                Stop::Length
            }
            ("incomplete", "content_filter") => Stop::Refusal,
            _ => return Err(failure::cut_short()),
        };
        let mut calls = Calls::new(exchange, stop);
        let (mut said, mut commentary, mut read_web) = (Vec::new(), Vec::new(), false);
        for item in &mut items {
            match text(&item["type"]) {
                "message" => {
                    let mut all = String::new();
                    for part in item["content"].as_array().into_iter().flatten() {
                        if part["type"] == "refusal" {
                            stop = Stop::Refusal;
                        }
                        all += text(part.get("refusal").unwrap_or(&part["text"]));
                    }
                    let is_answer = item["phase"] != "commentary";
                    if is_answer {
                        &mut said
                    } else {
                        &mut commentary
                    }
                    .push(all);
                }
                "function_call" => {
                    let id = item["call_id"].take();
                    item["call_id"] = calls.add_function(&id, item).id.as_str().into();
                }
                other => read_web |= other.ends_with("_call"),
            }
        }
        let usage = &answer["usage"];
        Ok(Draft {
            // Commentary may accompany calls, but it is never the answer.
            text: if said.is_empty() && !calls.found.is_empty() {
                commentary
            } else {
                said
            }
            .join("\n\n"),
            calls: calls.found,
            native: native(items),
            end: End::Stop(stop),
            usage: Usage {
                input_tokens: count(&usage["input_tokens"]),
                cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
                output_tokens: count(&usage["output_tokens"]),
                ..Usage::default()
            },
            cache_writes: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            read_web,
        })
    }
}

/// Reasoning is refused as history without its content, and without the item that followed it.
fn native(mut items: Vec<Value>) -> Option<Value> {
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    let is_hollow = |item: &Value| {
        item["type"] == "reasoning"
            && text(&item["encrypted_content"]).is_empty()
            && item["content"].get(0).is_none()
    };
    (!items.is_empty() && !items.iter().any(is_hollow)).then(|| items.into())
}

fn input(exchange: &Exchange) -> Vec<Value> {
    let mut items = Vec::new();
    for (index, message) in exchange.request.messages.iter().enumerate() {
        match message {
            Message::User(said) => {
                items.push(json!({"role": "user", "content": content(exchange.parts(said))}));
            }
            Message::Assistant(turn) => match exchange.native(turn).and_then(Value::as_array) {
                Some(native) => items.extend_from_slice(native),
                None => items.extend(rebuilt(turn)),
            },
            Message::Results(results) => items.extend(results.iter().map(|result| {
                json!({
                    "type": "function_call_output",
                    "call_id": result_id(&result.call_id, exchange.follows_native(index)),
                    "output": content(exchange.parts(&result.content)),
                })
            })),
        }
    }
    items
}

fn rebuilt(turn: &Turn) -> impl Iterator<Item = Value> {
    let message =
        words(turn).map(|text| json!({"type": "message", "role": "assistant", "content": text}));
    message.into_iter().chain(turn.calls.iter().map(|call| {
        json!({
            "type": "function_call",
            "call_id": portable_id(&call.id),
            "name": call.name,
            "arguments": call.arguments.to_string(),
        })
    }))
}

fn content(Parts { text, files }: Parts) -> Value {
    if files.is_empty() {
        return text.into();
    }
    let files = files.iter().map(|file| match file.kind {
        MediaKind::Image => {
            json!({"type": "input_image", "image_url": file.data_url(), "detail": "auto"})
        }
        MediaKind::Pdf => {
            json!({"type": "input_file", "filename": file.media.name, "file_data": file.data_url()})
        }
    });
    [json!({"type": "input_text", "text": text})]
        .into_iter()
        .chain(files)
        .collect()
}

fn function(exchange: &Exchange, spec: &ToolSpec) -> Value {
    let strict = exchange.strict(&spec.parameters);
    json!({
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": strict.as_ref().map_or(&spec.parameters, |strict| &strict.schema),
        "strict": strict.is_some(),
    })
}

/// The last event repeats the whole response, so the deltas before it are ignored.
#[derive(Default)]
pub struct Items {
    done: Vec<Value>,
    response: Option<Value>,
}

impl Assembler for Items {
    fn add(&mut self, mut event: Value) -> ControlFlow<()> {
        match text(&event["type"]) {
            "response.output_item.done" => self.done.push(take(&mut event, "item")),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.response = Some(take(&mut event, "response")).filter(Value::is_object);
                return ControlFlow::Break(());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn finish(self) -> Option<Value> {
        let mut response = self.response?;
        // Some servers leave the items out of the last event, or their encrypted content.
        let repeated = list(take(&mut response, "output"));
        response["output"] = if repeated.len() > self.done.len() {
            repeated
        } else {
            self.done
        }
        .into();
        Some(response)
    }
}
