//! Strict tool schemas and structured output.

use nightdesk_core::model::ToolUse;
use serde_json::{Value, json};

use super::talk::Talk;
use crate::support::model::{Answer, Protocol};

const STRICT: &str = "schemas = 'strict'";

fn with_options() -> Value {
    let line =
        json!({"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}});
    json!({
        "type": "object",
        "properties": {
            "key": {"type": "string"},
            "speed": {"type": "string", "enum": ["slow", "fast"]},
            "note": {"type": ["string", "null"]},
            "lines": {"type": "array", "items": line},
        },
        "required": ["key"],
    })
}

#[tokio::test]
async fn optional_properties_go_out_as_nullable_and_come_back_absent() {
    let sent =
        json!({"key": "A7", "speed": null, "note": null, "lines": [{"count": null}, {"count": 2}]});
    let meant = json!({"key": "A7", "note": null, "lines": [{}, {"count": 2}]});
    for protocol in Protocol::ALL {
        let script = vec![
            Answer::call("lookup", sent.clone()),
            Answer::text(sent.to_string()),
        ];
        let (mut talk, fake) = Talk::scripted(protocol, STRICT, script).await;
        (talk.tools[0].parameters, talk.output) = (with_options(), Some(with_options()));
        assert_eq!(talk.step().await.turn.calls[0].arguments, meant);
        assert_eq!(talk.step().await.turn.text, meant.to_string());

        let body = fake.requests()[0].body.to_string();
        assert!(
            body.contains(r#""enum":["slow","fast"]},{"type":"null"}]"#)
                && body.contains("(minimum: 1)"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn only_a_schema_that_the_subset_can_say_is_sent_as_strict() {
    let of = |property: Value| json!({"type": "object", "properties": {"key": property}, "required": ["key"]});
    for (schema, is_strict) in [
        (of(json!({"type": "string"})), true),
        (of(json!({"type": "object"})), false),
        (of(json!({"type": "object", "properties": {}})), false),
        (of(json!({"type": "array"})), false),
        (of(json!({"description": "Anything."})), false),
        (
            of(json!({"oneOf": [{"type": "string"}, {"type": "integer"}]})),
            false,
        ),
        (
            of(
                json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
            ),
            false,
        ),
    ] {
        for protocol in Protocol::ALL {
            let (mut talk, fake) =
                Talk::scripted(protocol, STRICT, vec![Answer::text("Hi.")]).await;
            talk.tools[0].parameters = schema.clone();
            talk.ask().await.unwrap();
            let tools = fake.requests()[0].body["tools"].to_string();
            assert_eq!(tools.contains(r#""strict":true"#), is_strict, "{tools}");
            assert_eq!(tools.contains(&schema.to_string()), !is_strict, "{tools}");
        }
    }
}

#[tokio::test]
async fn the_answers_schema_is_withheld_where_it_would_shut_tools_out() {
    for (schemas, expected) in [
        ("strict", [true, true]),
        ("answer", [false, true]),
        ("none", [false, false]),
    ] {
        let keys = format!("schemas = '{schemas}'");
        let (mut talk, fake) =
            Talk::scripted(Protocol::Chat, &keys, vec![Answer::text("{}")]).await;
        talk.output = Some(with_options());
        for tool_use in [ToolUse::Allowed, ToolUse::Forbidden] {
            talk.tool_use = tool_use;
            talk.ask().await.unwrap();
        }
        let sent: Vec<_> = fake
            .requests()
            .iter()
            .map(|seen| seen.body["response_format"].is_object())
            .collect();
        assert_eq!(sent, expected, "{schemas}");
    }
}
