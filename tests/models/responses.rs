//! What only `openai-responses` has.

use nightdesk_core::model::{Message, Stop};
use serde_json::{Value, json};

use super::talk::{Talk, outcome, streamed};
use crate::support::model::Answer;
use crate::support::model::Protocol::Responses;

fn completed(output: Value) -> Answer {
    Answer::status(200, json!({"status": "completed", "output": output}))
}

fn message(phase: &str, text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]})
}

#[tokio::test]
async fn a_hosted_search_counts_as_reading_the_web_and_commentary_is_no_answer() {
    let output = json!([
        message("commentary", "Searching."),
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        message("final_answer", "Sunny."),
    ]);
    let keys = "hosted_tools = [{ type = 'web_search' }]";
    let (mut talk, fake) = Talk::scripted(
        Responses,
        keys,
        vec![completed(output.clone()), Answer::text("Yes.")],
    )
    .await;
    let reply = talk.step().await;
    assert_eq!((reply.turn.text.as_str(), reply.read_web), ("Sunny.", true));

    talk.messages.push(Message::user("Sure?"));
    assert!(!talk.step().await.read_web);
    let body = &fake.requests()[1].body;
    assert_eq!(body["tools"][1], json!({"type": "web_search"}));
    assert_eq!(
        body["input"].as_array().unwrap()[1..4],
        output.as_array().unwrap()[..]
    );
}

#[tokio::test]
async fn reasoning_without_its_content_is_not_sent_back() {
    let output = json!([
        {"type": "reasoning", "id": "rs_9", "summary": []},
        {"type": "function_call", "id": "fc_9_0", "call_id": "c", "name": "lookup", "arguments": "{}"},
    ]);
    let (mut talk, _fake) = Talk::scripted(
        Responses,
        "",
        vec![completed(output), Answer::text("Done.")],
    )
    .await;
    talk.step().await;
    assert_eq!(talk.step().await.turn.text, "Done.");
}

#[tokio::test]
async fn items_are_taken_from_their_own_events_if_the_last_one_lacks_them() {
    let answer = streamed(&[
        json!({"type": "response.output_item.done", "item": message("final_answer", "Sunny.")}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": []}}),
    ]);
    assert_eq!(
        outcome(Responses, answer).await.unwrap().turn.text,
        "Sunny."
    );
}

#[tokio::test]
async fn a_refusal_and_a_filter_are_no_answers() {
    let refusal =
        completed(json!([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]));
    let filtered = json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []});
    for (answer, text) in [(refusal, "No."), (Answer::status(200, filtered), "")] {
        let reply = outcome(Responses, answer).await.unwrap();
        assert_eq!(
            (reply.stop, reply.turn.text.as_str()),
            (Stop::Refusal, text)
        );
    }
}
