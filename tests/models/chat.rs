//! The dialects of servers that speak `openai-chat`.

use nightdesk_core::model::Stop;
use nightdesk_core::usage::Usd;
use serde_json::{Value, json};

use super::talk::{Talk, connect, lookup, outcome, streamed};
use crate::support::model::Protocol::{self, Chat};
use crate::support::model::{Answer, FakeModel};

/// A plain JSON answer, which some servers give even to a request for a stream.
fn whole(message: Value) -> Answer {
    Answer::status(
        200,
        json!({"choices": [{"message": message, "finish_reason": "stop"}]}),
    )
}

fn chunks(deltas: &[Value]) -> Answer {
    let mut events: Vec<_> = deltas
        .iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}))
        .collect();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}));
    streamed(&events)
}

fn call(id: &str, key: &str) -> Value {
    let function = json!({"name": "lookup", "arguments": format!(r#"{{"key": "{key}"}}"#)});
    json!({"id": id, "type": "function", "function": function})
}

/// The assistant's message as the next request holds it.
async fn sent_back(answer: Answer) -> Value {
    let (mut talk, fake) = Talk::scripted(Chat, "", vec![answer, Answer::text("Done.")]).await;
    talk.step().await;
    talk.step().await;
    fake.requests()[1].body["messages"][2].clone()
}

#[tokio::test]
async fn the_providers_own_message_goes_back_unchanged() {
    let mut signed = call("abc", "A7");
    signed["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
    let compact = json!({"id": "abc", "type": "function", "function": {"name": "lookup", "arguments": r#"{"key":"A7"}"#}});
    for message in [
        json!({"role": "assistant", "content": null, "tool_calls": [signed], "reasoning_content": "", "novel": {"a": 1}}),
        json!({"role": "assistant", "content": "One moment.", "tool_calls": [call("abc", "A7")]}),
        json!({"role": "assistant", "content": null, "tool_calls": [compact]}),
    ] {
        assert_eq!(sent_back(whole(message.clone())).await, message);
    }
}

#[tokio::test]
async fn empty_and_repeated_ids_are_replaced_and_good_ones_kept() {
    let turn = |calls: Value| whole(json!({"role": "assistant", "tool_calls": calls}));
    let script = vec![
        turn(json!([call("", "A"), call("", "B")])),
        turn(json!([call("functions.lookup:0", "C")])),
        turn(json!([call("functions.lookup:0", "D")])),
        Answer::text("Done."),
    ];
    let (mut talk, fake) = Talk::scripted(Chat, "", script).await;
    for _ in 0..4 {
        talk.step().await;
    }
    let last = &fake.requests()[3];
    assert_eq!(last.results.len(), 4);
    assert_eq!(
        last.body["messages"][6]["tool_call_id"],
        "functions.lookup:0"
    );

    let strict_about_ids =
        FakeModel::script_on(Protocol::Anthropic, vec![Answer::text("Fine.")]).await;
    talk.model = connect(&strict_about_ids.config());
    assert_eq!(talk.ask().await.unwrap().turn.text, "Fine.");
}

#[tokio::test]
async fn streamed_calls_are_told_apart_however_the_server_numbers_them() {
    let with = |mut call: Value, index: u64| {
        call["index"] = index.into();
        json!({"tool_calls": [call]})
    };
    let rest = |index, arguments| {
        with(
            json!({"id": "", "function": {"name": null, "arguments": arguments}}),
            index,
        )
    };
    let start = |index, id| {
        with(
            json!({"id": id, "function": {"name": "lookup", "arguments": ""}}),
            index,
        )
    };
    for deltas in [
        vec![json!({"tool_calls": [call("", "A"), call("", "B")]})],
        vec![with(call("", "A"), 0), with(call("", "B"), 0)],
        vec![with(call("one", "A"), 0), with(call("two", "B"), 0)],
        vec![
            start(0, "one"),
            start(1, "two"),
            rest(1, r#"{"key":"B"}"#),
            rest(0, r#"{"key":"A"}"#),
        ],
    ] {
        let calls = outcome(Chat, chunks(&deltas)).await.unwrap().turn.calls;
        let arguments: Vec<_> = calls.into_iter().map(|call| call.arguments).collect();
        assert_eq!(
            arguments,
            [json!({"key": "A"}), json!({"key": "B"})],
            "{deltas:?}"
        );
    }
}

#[tokio::test]
async fn streamed_reasoning_details_go_back_whole_and_in_order() {
    let detail = |detail: Value| json!({"role": "assistant", "reasoning_details": [detail]});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "ZGF0YQ=="});
    let answer = chunks(&[
        detail(
            json!({"type": "reasoning.text", "index": 0, "format": "v1", "text": "First, ", "signature": ""}),
        ),
        detail(json!({"type": "reasoning.text", "index": 0, "format": "v1", "text": "look."})),
        detail(json!({"type": "reasoning.text", "index": 0, "format": "v1", "signature": "c2ln"})),
        detail(sealed.clone()),
        json!({"tool_calls": [call("abc", "A7")]}),
    ]);
    let joined = json!({"type": "reasoning.text", "index": 0, "format": "v1", "text": "First, look.", "signature": "c2ln"});
    assert_eq!(
        sent_back(answer).await["reasoning_details"],
        json!([joined, sealed])
    );
}

#[tokio::test]
async fn a_foreign_turn_gets_the_stand_in_that_the_provider_demands() {
    for (provider, place, expected) in [
        ("deepseek", "/reasoning_content", " "),
        ("kimi", "/reasoning_content", " "),
        (
            "gemini",
            "/tool_calls/0/extra_content/google/thought_signature",
            "skip_thought_signature_validator",
        ),
    ] {
        let (mut talk, _first) = Talk::scripted(Protocol::Anthropic, "", vec![lookup("A7")]).await;
        talk.step().await;
        let fake = FakeModel::script(vec![Answer::text("Done.")]).await;
        talk.model = connect(&format!("{}provider = '{provider}'", fake.config()));
        talk.step().await;
        assert_eq!(
            fake.requests()[0].body["messages"][2]
                .pointer(place)
                .unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn the_answer_is_found_without_the_reasoning_around_it() {
    let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "In Oslo."}]);
    for (message, text, stop) in [
        (
            json!({"content": "<think>Hm.</think>\n\nIn Oslo."}),
            "In Oslo.",
            Stop::Complete,
        ),
        (
            json!({"content": "Write <think> first."}),
            "Write <think> first.",
            Stop::Complete,
        ),
        (json!({"content": parts}), "In Oslo.", Stop::Complete),
        (
            json!({"content": null, "refusal": "I will not."}),
            "I will not.",
            Stop::Refusal,
        ),
    ] {
        let reply = outcome(Chat, whole(message)).await.unwrap();
        assert_eq!((reply.turn.text.as_str(), reply.stop), (text, stop));
    }
}

#[tokio::test]
async fn usage_in_a_chunk_of_its_own_is_read_in_each_dialect() {
    let usage = json!({"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 80, "prompt_cache_hit_tokens": 20, "cost": 0.25});
    let answer = streamed(&[
        json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}], "usage": null}),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ]);
    let usage = outcome(Chat, answer).await.unwrap().usage.unwrap();
    assert_eq!(
        (usage.cached_tokens, usage.output_tokens, usage.usd),
        (20, 30, Usd::from(0.25))
    );
}

#[tokio::test]
async fn a_cited_page_counts_as_reading_the_web() {
    let cited = json!({"content": "Sunny.", "annotations": [{"type": "url_citation"}]});
    assert!(outcome(Chat, whole(cited)).await.unwrap().read_web);
    assert!(
        !outcome(Chat, whole(json!({"content": "Sunny.", "annotations": []})))
            .await
            .unwrap()
            .read_web
    );
}

#[tokio::test]
async fn each_request_extends_the_one_before_byte_for_byte() {
    let (mut talk, fake) = Talk::scripted(Chat, "", vec![lookup("A7")]).await;
    for _ in 0..4 {
        talk.step().await;
    }
    let texts: Vec<_> = fake
        .requests()
        .iter()
        .map(|seen| seen.body["messages"].to_string())
        .collect();
    assert!(
        texts
            .windows(2)
            .all(|pair| pair[1].starts_with(pair[0].trim_end_matches(']')))
    );
}
