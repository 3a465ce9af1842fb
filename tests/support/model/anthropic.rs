//! Messages, from a model whose thinking is bound to all that came before it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::seen::{check_strict, is_plain};
use super::{API_KEY, Dialect, Said, Seen, Transcript, demand, halves, items, string};

pub const DIALECT: Dialect = Dialect {
    api: "anthropic",
    path: "/v1/messages",
    has_key: |received| {
        received.header("x-api-key") == API_KEY && !received.header("anthropic-version").is_empty()
    },
    read,
    whole,
    events,
    too_long: r#"{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 210000 tokens > 200000 maximum"}}"#,
};

fn read(body: &Value) -> Result<Transcript, String> {
    let mut transcript = Transcript::default();
    demand(body["max_tokens"].is_u64(), "max_tokens is required")?;
    let breakpoints = body.to_string().matches(r#""cache_control":{"#).count();
    demand(breakpoints <= 4, "at most 4 blocks may have cache_control")?;
    transcript.seen.instructions = content(&mut transcript, &body["system"])?;
    for tool in items(&body["tools"])
        .iter()
        .filter(|tool| tool["type"].is_null())
    {
        transcript.tool(&tool["name"], &tool["input_schema"], &tool["strict"])?;
    }
    if let Some(schema) = body["output_config"]["format"].get("schema") {
        check_strict(schema)?;
    }
    let signatures = signatures(body);
    for (message, signature) in items(&body["messages"]).iter().zip(signatures) {
        let (role, blocks) = (string(&message["role"]), items(&message["content"]));
        demand(!blocks.is_empty(), "a message has no content")?;
        for block in blocks {
            match (role, string(&block["type"])) {
                ("user", "text") => transcript.user(text(block)?)?,
                ("user", "image" | "document") => transcript.media(&data_url(block))?,
                ("user", "tool_result") => {
                    let text = content(&mut transcript, &block["content"])?;
                    transcript.result(&block["tool_use_id"], &text)?;
                }
                ("assistant", "text") => transcript.assistant(text(block)?)?,
                ("assistant", "tool_use") => {
                    demand(
                        is_plain(string(&block["id"]), 128),
                        "a tool_use id does not match the pattern",
                    )?;
                    transcript.call(&block["id"], &block["name"], &block["input"].to_string())?;
                }
                ("assistant", "thinking") => {
                    let is_bound = block["signature"] == signature && block["thinking"] == THOUGHT;
                    demand(
                        is_bound,
                        "a thinking block is bound to a different conversation",
                    )?;
                }
                ("assistant", "server_tool_use" | "web_search_tool_result") => {
                    transcript.assistant("")?
                }
                other => return Err(format!("{other:?} is no kind of block")),
            }
        }
        demand(
            blocks[blocks.len() - 1]["type"] != "thinking",
            "a message ends with thinking",
        )?;
    }
    Ok(transcript)
}

const THOUGHT: &str = "Private thoughts.";

fn text(block: &Value) -> Result<&str, String> {
    let text = string(&block["text"]);
    demand(!text.trim().is_empty(), "text blocks must not be blank").map(|()| text)
}

fn content(transcript: &mut Transcript, content: &Value) -> Result<String, String> {
    let mut all = string(content).to_owned();
    for block in items(content) {
        match string(&block["type"]) {
            "text" => all += text(block)?,
            _ => transcript.media(&data_url(block))?,
        }
    }
    Ok(all)
}

fn data_url(block: &Value) -> Value {
    let source = &block["source"];
    format!(
        "data:{};base64,{}",
        string(&source["media_type"]),
        string(&source["data"])
    )
    .into()
}

/// For each message, and for the reply, a hash of what precedes it. Breakpoints may move.
fn signatures(body: &Value) -> Vec<String> {
    let mut hasher = DefaultHasher::new();
    let mut add = |blocks: &Value| {
        let fields = items(blocks).iter().filter_map(Value::as_object).flatten();
        for (name, value) in fields.filter(|(name, _)| *name != "cache_control") {
            (name, value.to_string()).hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    };
    add(&body["tools"]);
    let contents = items(&body["messages"])
        .iter()
        .map(|message| &message["content"]);
    [&body["system"]]
        .into_iter()
        .chain(contents)
        .map(add)
        .collect()
}

fn whole(seen: &Seen, said: &Said) -> Value {
    let signature = signatures(&seen.body).pop();
    let mut content = vec![
        json!({"type": "thinking", "thinking": THOUGHT, "signature": signature}),
        json!({"type": "text", "text": said.text}),
    ];
    for (number, (name, arguments)) in said.calls.iter().enumerate() {
        let input = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
        let id = format!("toolu_{}_{number}", seen.index);
        content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
    }
    let stop_reason = match (said.hit_limit, said.calls.is_empty()) {
        (true, _) => "max_tokens",
        (_, true) => "end_turn",
        _ => "tool_use",
    };
    let (input, output) = said.usage(seen);
    let usage = json!({
        "input_tokens": input - said.cached,
        "cache_read_input_tokens": said.cached,
        "cache_creation_input_tokens": null,
        "output_tokens": output,
    });
    json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop_reason, "usage": usage})
}

fn events(whole: Value) -> Vec<Value> {
    let mut usage = whole["usage"].clone();
    usage["output_tokens"] = 1.into();
    let opening = json!({"role": "assistant", "content": [], "stop_reason": null, "usage": usage});
    let mut events = vec![
        json!({"type": "message_start", "message": opening}),
        json!({"type": "ping"}),
    ];
    for (index, block) in items(&whole["content"]).iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for field in ["text", "thinking", "signature"] {
            if let Some(value) = start.get_mut(field) {
                *value = "".into();
                deltas.extend(
                    halves(&block[field])
                        .map(|half| json!({"type": format!("{field}_delta"), field: half})),
                );
            }
        }
        if let Some(input) = start.get_mut("input") {
            let json = if input.is_string() {
                input.take()
            } else {
                input.to_string().into()
            };
            *input = json!({});
            deltas.extend(
                halves(&json).map(|half| json!({"type": "input_json_delta", "partial_json": half})),
            );
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"]},
        "usage": {"input_tokens": null, "output_tokens": whole["usage"]["output_tokens"]},
    }));
    events.push(json!({"type": "message_stop"}));
    events
}
