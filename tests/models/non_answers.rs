//! What is not an answer is never delivered as one.

use serde_json::{Value, json};

use super::rig::{Rig, assert_done, error};
use super::talk::streamed;
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::records;

fn ended_by(reason: &str, message: Value) -> Answer {
    Answer::status(
        200,
        json!({"choices": [{"message": message, "finish_reason": reason}]}),
    )
}

/// Each first text with what must be delivered. "Fine." comes of asking again.
async fn assert_delivered(protocol: Protocol, cases: &[(&str, &str)]) {
    let answers = cases.iter().map(|(text, _)| Answer::text(*text));
    let rig = Rig::answering(protocol, answers.collect()).await;
    for (index, (text, expected)) in cases.iter().enumerate() {
        assert_eq!(
            rig.run(index).await["text"],
            *expected,
            "{protocol:?}: {text}"
        );
    }
    assert_eq!(rig.acts(), 0);
}

#[tokio::test]
async fn a_call_written_as_text_is_asked_for_again() {
    let leaks = [
        "<tool_call>\n{\"name\": \"act\", \"arguments\": {\"key\": \"k7\"}}\n</tool_call>",
        r#"<tool_call><invoke name="act"><parameter name="key">k7</parameter></invoke></tool_call>"#,
        r#"I will do that: <tool_call>{"name": "act", "arguments": {}}</tool_call>"#,
        "Let me act.\n<function=act>\n<parameter=key>\nk7\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>act\n<arg_key>key</arg_key><arg_value>k7</arg_value></tool_call>",
        "<tool_call>\n{\"name\": \"invented\", \"argum",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>act<｜tool▁sep｜>{\"key\":\"k7\"}<｜tool▁call▁end｜>",
        "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"act\">",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.act:0<|tool_call_argument_begin|>{}",
        r#"[TOOL_CALLS][{"name": "act", "arguments": {"key": "k7"}}]"#,
        r#"[TOOL_CALLS]act[ARGS]{"key": "k7"}"#,
        r#"<|python_tag|>{"name": "act", "parameters": {"key": "k7"}}"#,
        r#"<|channel|>commentary to=functions.act <|constrain|>json<|message|>{"key":"k7"}<|call|>"#,
        r#"analysisWe must act.assistantcommentary to=functions.act json{"key":"k7"}"#,
        r#"{"name": "act", "parameters": {"key": "k7"}}"#,
        r#"[{"type": "function", "function": {"name": "act", "arguments": "{}"}}]"#,
        "One moment.\n```json\n{\"name\": \"act\", \"arguments\": {\"key\": \"k7\"}}\n```",
        "```tool_code\nprint(default_api.act(key=\"k7\"))\n```",
        r#"[act(key="k7")]"#,
        "{\"name\": \"act\", \"arguments\": {\"key\": \"k7\"}}\n\nI will wait for the result.",
        "```json\n{\"name\": \"act\", \"arguments\": {}}\n```\nLet me do that first.",
        "Thought: I must act.\nAction: act\nAction Input: {\"key\": \"k7\"}",
        r#"{"status": "skipped", "reason": "Nothing to do."}"#,
        "<think>I should act.</think>\n<tool_call>{\"name\": \"act\"}</tool_call>",
    ];
    let cases = leaks.map(|leak| (leak, "Fine."));
    assert_delivered(Protocol::Chat, &cases).await;
    for protocol in [Protocol::Responses, Protocol::Anthropic] {
        assert_delivered(protocol, &cases[..2]).await;
    }
}

#[tokio::test]
async fn a_model_that_only_ever_writes_its_calls_fails_the_run() {
    let leak = r#"<tool_call>{"name": "act", "arguments": {"key": "k7"}}</tool_call>"#;
    let rig = Rig::start(FakeModel::script(vec![Answer::text(leak)]).await).await;
    let run = rig.run(0).await;
    assert_eq!(
        (&run["status"], rig.model.requests().len()),
        (&json!("failed"), 3)
    );
    assert!(rig.model.requests()[1].last.contains("written as text"));
}

#[tokio::test]
async fn reasoning_in_the_text_is_left_out() {
    let leaks = [
        "<think>Hm.</think>\n\nIn Oslo.",
        "<think>Hm.</think><think>Yes.</think>In Oslo.",
        "The user asks where it is.\n</think>\n\nIn Oslo.",
        "It must be Oslo.</think>In Oslo.",
        "<thinking>\nHm.\n</thinking>\nIn Oslo.",
        "In Oslo.\n<think>\nWas that right?\n</think>",
        "[THINK]Hm.[/THINK]In Oslo.",
        "◁think▷Hm.◁/think▷In Oslo.",
        "<reasoning>Hm.</reasoning>In Oslo.",
        "<|channel>thought\nHm.<channel|>In Oslo.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>In Oslo.<|return|>",
        "analysisThe user asks.assistantfinalIn Oslo.",
        "So I say Oslo </think>\nIn Oslo.",
        "Try:\n```\nwhere\n</think>\nIn Oslo.",
        "<THINK>Hm.</THINK>In Oslo.",
        "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>In Oslo.<|END_RESPONSE|>",
        "In Oslo.<|im_end|>",
    ];
    let mut cases = leaks.map(|leak| (leak, "In Oslo.")).to_vec();
    cases.push(("<think>It never ends", "Fine."));
    cases.push(("<|im_end|>", "Fine."));
    cases.push(("<|channel|>analysis<|message|>It never ends", "Fine."));
    assert_delivered(Protocol::Chat, &cases).await;
    for protocol in [Protocol::Responses, Protocol::Anthropic] {
        assert_delivered(protocol, &cases[..3]).await;
    }
}

#[tokio::test]
async fn prose_that_mentions_a_tag_is_unchanged() {
    let prose = [
        "Qwen wraps each call in a <tool_call> tag.",
        "<tool_call> is what Qwen writes.",
        r#"It writes <tool_call>{"name": "act"}</tool_call> and waits."#,
        "It writes this:\n```\n<tool_call>\n{\"name\": \"act\"}\n</tool_call>\n```\nThen it waits.",
        "Look for `[TOOL_CALLS][{` in the log.",
        "Reasoning stands between <think> and </think> there.",
        "<think> is the tag that opens it.",
        "Strip all up to </think> first.",
        "The closing tag is \"</think>\".",
        "Harmony uses <|channel|> and <|message|> tokens.",
        "analysis of the logs shows nothing.",
        "act (the tool) was not needed.",
        "Do NOT deploy. The log shows:\n\n    foo\n    </think>\n\nUpgrade.",
        "You wrote:\n> foo\n> </think>\nUpgrade.",
        "The log shows:\n~~~\nfoo\n</think>\n~~~\nUpgrade.",
        "The server printed \"Done.</think>\" and stopped.",
        "<think> and </think> are the tags that Qwen uses.",
        "<reasoning>The disk is full.</reasoning>\n<verdict>page</verdict>",
        "Each turn ends with <|im_end|>",
        r#"{"status": "shipped", "reason": "It was paid."}"#,
        r#"{"name": "act", "note": "a</think>b"}"#,
        r#"{"name": "Ann", "arguments": ["for", "against"]}"#,
    ];
    assert_delivered(Protocol::Chat, &prose.map(|text| (text, text))).await;
}

#[tokio::test]
async fn a_stream_may_mix_text_with_lists_of_parts() {
    let pieces = [
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "It is unpaid."}]}]),
        json!([{"type": "reasoning", "text": "So no."}]),
        json!([{"type": "text", "text": "Do not"}]),
        json!(" ship"),
        json!([{"type": "text", "text": " order 12."}]),
    ];
    let stream = |pieces: &[Value]| {
        let chunk = |piece| json!({"choices": [{"delta": {"content": piece}}]});
        let last = json!({"choices": [{"finish_reason": "stop"}]});
        streamed(&pieces.iter().map(chunk).chain([last]).collect::<Vec<_>>())
    };
    let rig = Rig::answering(Protocol::Chat, vec![stream(&pieces), stream(&pieces[3..])]).await;
    assert_done(&rig.run(0).await, "Do not ship order 12.");
    assert_done(&rig.run(1).await, "ship order 12.");
}

#[tokio::test]
async fn a_reply_that_did_not_end_well_is_asked_for_again() {
    let said = || json!({"content": "Let me look."});
    let relayed = json!({"message": said(), "finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"});
    let answers = vec![
        ended_by("function_call_filter: MALFORMED_FUNCTION_CALL", said()),
        ended_by("UNEXPECTED_TOOL_CALL", said()),
        ended_by("OTHER", said()),
        ended_by("tool_calls", said()),
        ended_by("model_length", said()),
        streamed(&[
            json!({"choices": [{"delta": said(), "finish_reason": "length"}]}),
            json!({"choices": [{"finish_reason": "stop"}]}),
        ]),
        Answer::status(200, json!({"choices": [relayed]})),
        error(
            400,
            json!({"code": "tool_use_failed", "message": "Failed to call a function."}),
        ),
    ];
    let (count, rig) = (answers.len(), Rig::answering(Protocol::Chat, answers).await);
    for index in 0..count {
        assert_done(&rig.run(index).await, "Fine.");
    }

    let part = json!({"type": "output_text", "text": "Half an ans"});
    let item =
        json!({"type": "message", "role": "assistant", "status": "incomplete", "content": [part]});
    let cut = Answer::status(200, json!({"status": "completed", "output": [item]}));
    let rig = Rig::answering(Protocol::Responses, vec![cut]).await;
    assert_done(&rig.run(0).await, "Fine.");
}

#[tokio::test]
async fn no_call_of_a_refused_turn_runs() {
    let function = json!({"name": "act", "arguments": r#"{"key": "k7"}"#});
    let calls = json!({"tool_calls": [{"id": "a", "function": function}]});
    let block = json!({"type": "tool_use", "id": "a", "name": "act", "input": {"key": "k7"}});
    let item = json!({"type": "function_call", "call_id": "a", "name": "act", "arguments": function["arguments"]});
    let filtered = json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": [item]});
    for (protocol, answer) in [
        (Protocol::Chat, ended_by("content_filter", calls.clone())),
        (Protocol::Chat, ended_by("SAFETY", calls)),
        (Protocol::Responses, Answer::status(200, filtered)),
        (
            Protocol::Anthropic,
            Answer::status(200, json!({"content": [block], "stop_reason": "refusal"})),
        ),
    ] {
        let rig = Rig::answering(protocol, vec![answer]).await;
        let run = rig.run(0).await;
        assert!(run["reason"].as_str().unwrap().contains("refused"), "{run}");
        assert_eq!((rig.acts(), records(&run, "replied").len()), (0, 1));
    }
}
