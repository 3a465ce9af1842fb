//! A model's streamed reply, in each protocol.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Target;
use crate::models::talk::Talk;
use crate::support::model::{Answer, FakeModel, Protocol, stream};

async fn fuzz(name: &str, protocol: Protocol, events: &[Value]) {
    let body = Arc::new(Mutex::new(String::new()));
    let sent = body.clone();
    let answer = move |_: &_| {
        Answer::status(200, sent.lock().unwrap()).header("content-type", "text/event-stream")
    };
    let fake = FakeModel::start(protocol, answer).await;
    let talk = Talk::new(&fake.config());
    let target = Target {
        name,
        samples: vec![stream(events).into()],
        words: &[
            "<think>",
            "</think>",
            "<tool_call>",
            "[TOOL_CALLS]",
            "```",
            "\\n",
            "é",
            "\\ud83d",
        ],
        inputs: 150,
    };
    let check = async |input: &[u8]| {
        *body.lock().unwrap() = String::from_utf8_lossy(input).into_owned();
        let Ok(reply) = talk.ask().await else {
            return false;
        };
        let mut ids = HashSet::new();
        for call in &reply.turn.calls {
            assert!(!call.id.is_empty() && ids.insert(&call.id) && call.arguments.is_object());
        }
        let stored = serde_json::to_string(&reply.turn).unwrap();
        assert_eq!(reply.turn, serde_json::from_str(&stored).unwrap());
        true
    };
    target.run(check).await;
}

const TEXT: &str = "<think>Which order is it?</think>I will look order A7 up for you now.";

#[tokio::test]
async fn chat() {
    let delta = |delta: Value| json!({ "choices": [{ "delta": delta }] });
    let call = |index: u8, function: Value| {
        delta(json!({ "tool_calls": [{ "index": index, "id": "a", "function": function }] }))
    };
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12, "prompt_tokens_details": { "cached_tokens": 4 } });
    let events = [
        delta(json!({ "content": TEXT })),
        call(0, json!({ "name": "lookup", "arguments": "{\"key\":" })),
        call(0, json!({ "arguments": "\"A7\"}" })),
        call(1, json!({ "name": "lookup", "arguments": "{}" })),
        json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }], "usage": usage }),
        json!("[DONE]"),
    ];
    fuzz("chat", Protocol::Chat, &events).await;
}

#[tokio::test]
async fn anthropic() {
    let start = |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta = |index: u8, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let usage = json!({ "input_tokens": 9, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 2 });
    let events = [
        json!({ "type": "message_start", "message": { "content": [], "usage": usage } }),
        start(0, json!({ "type": "text", "text": "" })),
        delta(0, json!({ "type": "text_delta", "text": TEXT })),
        start(
            1,
            json!({ "type": "tool_use", "id": "a", "name": "lookup", "input": {} }),
        ),
        delta(
            1,
            json!({ "type": "input_json_delta", "partial_json": "{\"key\":\"A7\"}" }),
        ),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 3 } }),
        json!({ "type": "message_stop" }),
    ];
    fuzz("anthropic", Protocol::Anthropic, &events).await;
}

#[tokio::test]
async fn responses() {
    let output = json!([
        { "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": TEXT }] },
        { "type": "function_call", "call_id": "a", "name": "lookup", "arguments": "{\"key\":\"A7\"}" },
    ]);
    let usage = json!({ "input_tokens": 9, "output_tokens": 3, "input_tokens_details": { "cached_tokens": 4 } });
    let response = json!({ "status": "completed", "output": output, "usage": usage });
    let events = [json!({ "type": "response.completed", "response": response })];
    fuzz("responses", Protocol::Responses, &events).await;
}

/// Without calls of its own, a reply's text is searched for calls and reasoning that have leaked.
#[tokio::test]
async fn leaked_calls() {
    let text = "<think>Hm.</think>I will look.\n```json\n{\"name\":\"lookup\",\"arguments\":{\"key\":\"A7\"}}\n```\nlookup(key=\"A7\") is what I would call, and that is all.";
    let choice = json!({ "delta": { "content": text }, "finish_reason": "stop" });
    let events = [json!({ "choices": [choice] }), json!("[DONE]")];
    fuzz("leaked-calls", Protocol::Chat, &events).await;
}
