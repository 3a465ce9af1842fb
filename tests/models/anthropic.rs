//! What only `anthropic` has.

use nightdesk_core::model::{Message, Stop};
use nightdesk_core::usage::Usd;
use serde_json::json;

use super::talk::{Talk, lookup};
use crate::support::model::Answer;
use crate::support::model::Protocol::Anthropic;

#[tokio::test]
async fn thinking_from_before_an_edit_is_left_out_and_later_thinking_is_kept() {
    let (mut talk, fake) = Talk::scripted(Anthropic, "", vec![lookup("A7")]).await;
    talk.step().await;
    talk.messages[0] = Message::user("A summary of the task.");
    assert!(
        talk.ask()
            .await
            .unwrap_err()
            .to_string()
            .contains("bound to a different conversation")
    );

    talk.stable_from = talk.messages.len();
    talk.step().await;
    talk.step().await;
    let messages = &fake.requests()[2].body["messages"];
    assert_eq!(messages[1]["content"][0]["type"], "tool_use");
    assert_eq!(messages[3]["content"][0]["type"], "thinking");
}

#[tokio::test]
async fn breakpoints_end_the_shared_prefix_this_request_and_the_one_before() {
    let (mut talk, fake) = Talk::scripted(Anthropic, "", vec![lookup("A7")]).await;
    for _ in 0..4 {
        talk.step().await;
    }
    let body = &fake.requests()[3].body;
    for place in [
        "/system/0",
        "/messages/4/content/0",
        "/messages/6/content/0",
    ] {
        assert_eq!(
            body.pointer(place).unwrap()["cache_control"],
            json!({"type": "ephemeral"})
        );
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
}

#[tokio::test]
async fn cache_writes_are_counted_as_input_and_priced_apart() {
    let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": null, "output_tokens": 0});
    let answer = Answer::status(
        200,
        json!({"content": [], "stop_reason": "end_turn", "usage": usage}),
    );
    let keys = "price = { input = 1.0, cache_write = 2.0, output = 5.0 }";
    let (talk, _fake) = Talk::scripted(Anthropic, keys, vec![answer]).await;
    let usage = talk.ask().await.unwrap().usage.unwrap();
    assert_eq!((usage.input_tokens, usage.usd), (1010, Usd::from(0.002_01)));
}

#[tokio::test]
async fn a_paused_search_goes_on_from_its_own_turn() {
    let content = json!([
        {"type": "text", "text": "Searching."},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "weather"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
    ]);
    let paused = Answer::status(
        200,
        json!({"content": content, "stop_reason": "pause_turn"}),
    );
    let keys = "hosted_tools = [{ type = 'web_search_20250305', name = 'web_search' }]";
    let (mut talk, fake) =
        Talk::scripted(Anthropic, keys, vec![paused, Answer::text("Sunny.")]).await;
    let reply = talk.step().await;
    assert_eq!(
        (reply.stop, reply.read_web, reply.turn.calls.len()),
        (Stop::Paused, true, 0)
    );
    assert_eq!(talk.step().await.turn.text, "Sunny.");
    assert_eq!(
        fake.requests()[1].body["messages"][1],
        json!({"role": "assistant", "content": content})
    );
}
