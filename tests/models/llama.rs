//! Each protocol against a real server and a real, small model.
//!
//! Start `deploy/local-model/serve`, then run `tests/run --ignored models::llama`.

use nightdesk_core::model::{Message, ModelError, Stop, ToolUse};
use serde_json::{Value, json};

use super::talk::Talk;
use crate::support::model::Protocol;

fn talk(protocol: Protocol, keys: &str) -> Talk {
    let url =
        std::env::var("NIGHTDESK_LOCAL_MODEL").unwrap_or("http://127.0.0.1:8089/v1".to_owned());
    let api = protocol.api();
    Talk::new(&format!(
        "provider = 'llama.cpp'\napi = '{api}'\nbase_url = '{url}'\nmodel = 'local'\n{keys}"
    ))
}

#[tokio::test]
#[ignore = "needs deploy/local-model/serve"]
async fn the_model_calls_a_tool_and_answers_from_its_result() {
    for protocol in Protocol::ALL {
        for keys in ["stream = true", "stream = false"] {
            let mut talk = talk(protocol, keys);
            let first = talk.step().await;
            let calls: Vec<_> = first
                .turn
                .calls
                .iter()
                .map(|call| (call.name.as_str(), &call.arguments))
                .collect();
            assert_eq!(
                calls,
                [("lookup", &json!({"key": "A7"}))],
                "{protocol:?}: {first:?}"
            );

            let second = talk.step().await;
            assert!(
                second.turn.text.contains("Oslo") && second.stop == Stop::Complete,
                "{protocol:?}: {second:?}"
            );
            let usage = second.usage.unwrap();
            assert!(
                usage.cached_tokens > 0 && usage.input_tokens > usage.cached_tokens,
                "{protocol:?}: {usage:?}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs deploy/local-model/serve"]
async fn a_prompt_beyond_the_window_is_too_long() {
    for protocol in Protocol::ALL {
        let mut talk = talk(protocol, "");
        talk.messages = vec![Message::user("one two three ".repeat(5000))];
        let outcome = talk.ask().await;
        assert!(
            matches!(outcome, Err(ModelError::TooLong(_))),
            "{protocol:?}: {outcome:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs deploy/local-model/serve"]
async fn the_answer_keeps_to_its_schema_on_a_turn_without_tools() {
    let mut talk = talk(Protocol::Chat, "");
    talk.step().await;
    talk.tool_use = ToolUse::Forbidden;
    talk.output = Some(
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}),
    );
    let text = talk.step().await.turn.text;
    assert_eq!(
        serde_json::from_str::<Value>(&text).ok(),
        Some(json!({"city": "Oslo"})),
        "{text}"
    );
}
