//! No answer, however misshapen, panics an adapter or breaks the transcript's rules.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::talk::{Talk, streamed};
use crate::support::model::{Answer, FakeModel, Protocol};

/// A sound answer, and the same as a list of events.
fn samples(protocol: Protocol) -> [Value; 2] {
    match protocol {
        Protocol::Chat => {
            let call =
                json!({"index": 0, "id": "a", "function": {"name": "lookup", "arguments": "{}"}});
            let message = json!({"content": "Hi", "tool_calls": [call, call], "reasoning_details": [{"text": "t"}]});
            let whole = json!({
                "choices": [{"message": message, "delta": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 1, "total_tokens": 2, "cost": 1},
            });
            [whole.clone(), json!([whole, whole])]
        }
        Protocol::Responses => {
            let call = json!({"type": "function_call", "call_id": "a", "name": "lookup", "arguments": "{}"});
            let whole = json!({"status": "completed", "output": [{"type": "message", "content": [{"text": "Hi"}]}, call, call]});
            let events = json!([{"type": "response.output_item.done", "item": call}, {"type": "response.completed", "response": whole}]);
            [whole, events]
        }
        Protocol::Anthropic => {
            let call = json!({"type": "tool_use", "id": "a", "name": "lookup", "input": {}});
            let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 1});
            let events = json!([
                {"type": "message_start", "message": {"usage": usage}},
                {"type": "content_block_start", "index": 0, "content_block": call},
                {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}"}},
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
            ]);
            [
                json!({"content": [{"type": "text", "text": "Hi"}, call, call], "usage": usage}),
                events,
            ]
        }
    }
}

/// `sample` with each of its values in turn replaced by one of each other shape.
fn mutations(sample: &Value) -> Vec<Value> {
    fn places(value: &Value, here: String, found: &mut Vec<String>) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            places(item, format!("{here}/{index}"), found);
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            places(field, format!("{here}/{name}"), found);
        }
        found.push(here);
    }
    let mut found = Vec::new();
    places(sample, String::new(), &mut found);
    let shapes = [
        json!(null),
        json!(u64::MAX),
        json!("é"),
        json!([7]),
        json!({}),
    ];
    let mutate = |place: &String, shape: &Value| {
        let mut mutant = sample.clone();
        *mutant.pointer_mut(place).unwrap() = shape.clone();
        mutant
    };
    found
        .iter()
        .flat_map(|place| shapes.iter().map(|shape| mutate(place, shape)))
        .collect()
}

#[tokio::test]
async fn any_value_of_an_answer_may_have_any_shape() {
    for protocol in Protocol::ALL {
        let next = Arc::new(Mutex::new(Answer::default()));
        let served = next.clone();
        let fake = FakeModel::start(protocol, move |_| served.lock().unwrap().clone()).await;
        let talk = Talk::new(&(fake.config() + "price = { input = 1.0, output = 1.0 }"));
        let [whole, events] = samples(protocol).map(|sample| mutations(&sample));
        let streams = events
            .iter()
            .filter_map(Value::as_array)
            .map(|events| streamed(events));
        let mut calls_seen = 0;
        for answer in whole
            .iter()
            .map(|body| Answer::status(200, body))
            .chain(streams)
        {
            *next.lock().unwrap() = answer;
            let calls = talk
                .ask()
                .await
                .map(|reply| reply.turn.calls)
                .unwrap_or_default();
            let ids: HashSet<_> = calls
                .iter()
                .map(|call| &call.id)
                .filter(|id| !id.is_empty())
                .collect();
            assert_eq!(ids.len(), calls.len());
            assert!(
                calls
                    .iter()
                    .all(|call| call.arguments.is_object() && !call.name.is_empty())
            );
            calls_seen += calls.len();
        }
        assert!(calls_seen > 100, "the samples are not understood");
    }
}
