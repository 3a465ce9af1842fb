//! Traces, as OpenTelemetry's own protocol types read them.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::programs::{filter, python};
use super::shop::{ORDER, Shop, TOKEN};
use crate::support::{Received, Server, eventually};

async fn traced(collector: &Server, more: &str) -> Shop {
    Shop::open(&format!(
        "traces = {{ url = '{}/v1/traces'{more} }}",
        collector.url
    ))
    .await
}

async fn decode(requests: Vec<Received>) -> Vec<Value> {
    let mut spans = Vec::new();
    for request in requests {
        assert_eq!(request.header("content-type"), "application/json");
        let script = include_str!("decode_otlp.py");
        let decoded = filter(python().args(["-c", script]), request.body).await;
        spans.extend(serde_json::from_str::<Vec<Value>>(&decoded).unwrap());
    }
    spans
}

fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    let found = spans.iter().find(|span| span["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {spans:#?}"))
}

#[tokio::test]
async fn a_run_is_one_whole_trace_across_a_crash_and_holds_no_content() {
    let collector = Server::answering("{}").await;
    let mut shop = traced(&collector, ", headers = { x-key = { file = 'token' } }").await;
    let id = shop.ticket("tickets", "Refund my lamp").await;
    let request = shop.daemon.request_of(&id).await;
    shop.daemon.kill_and_restart().await;
    shop.daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;

    let requests = collector.wait_for(1).await;
    assert_eq!(requests[0].header("x-key"), TOKEN);
    let sent = String::from_utf8_lossy(&requests[0].body).into_owned();
    for content in ["lamp", "A-1042", "Settle the", "ticket is closed"] {
        assert!(!sent.contains(content), "{content}");
    }
    let spans = decode(requests).await;
    let names: Vec<_> = spans
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names.join(", "),
        "chat fake-model, execute_tool lookup, chat fake-model, execute_tool refund, \
         chat fake-model, invoke_agent support"
    );
    let (run, steps) = spans.split_last().unwrap();
    assert_eq!(run["trace"].as_str().unwrap().len(), 32);
    assert_eq!(
        (&run["parent"], &run["service.name"]),
        (&json!(""), &json!("nightdesk"))
    );
    assert_eq!(run["gen_ai.usage.input_tokens"], 6_000);
    for step in steps {
        assert_eq!(
            (&step["trace"], &step["parent"]),
            (&run["trace"], &run["id"])
        );
        assert_eq!(spans.iter().filter(|it| it["id"] == step["id"]).count(), 1);
        let times = [&run["start"], &step["start"], &step["end"], &run["end"]];
        assert!(
            times.map(|time| time.as_u64().unwrap()).is_sorted(),
            "{step}"
        );
    }
    for (key, expected) in [
        ("kind", json!("SPAN_KIND_CLIENT")),
        ("gen_ai.operation.name", json!("chat")),
        ("gen_ai.provider.name", json!("openai")),
        ("gen_ai.request.model", json!("fake-model")),
        ("gen_ai.conversation.id", json!(id)),
        ("gen_ai.response.finish_reasons", json!(["tool_call"])),
        ("gen_ai.usage.input_tokens", json!(2_000)),
        ("gen_ai.usage.cache_read.input_tokens", json!(500)),
        ("gen_ai.usage.output_tokens", json!(100)),
    ] {
        assert_eq!(steps[0][key], expected, "{key}");
    }
    assert_eq!(steps[1]["gen_ai.tool.name"], "lookup");
}

#[tokio::test]
async fn content_is_sent_if_asked_for() {
    let collector = Server::answering("{}").await;
    let shop = traced(&collector, ", content = true").await;
    shop.ticket("tickets", "Where is my lamp?").await;
    let spans = decode(collector.wait_for(1).await).await;

    let text = |index: usize, key: &str| spans[index][key].as_str().unwrap();
    assert!(text(0, "gen_ai.system_instructions").contains("Settle the"));
    assert!(text(0, "gen_ai.input.messages").contains("Where is my lamp?"));
    assert_eq!(
        text(1, "gen_ai.tool.call.arguments"),
        r#"{"order":"A-1042"}"#
    );
    assert!(text(1, "gen_ai.tool.call.result").contains(ORDER));
    assert!(text(2, "gen_ai.input.messages").contains("tool_call_response"));
    assert!(text(2, "gen_ai.output.messages").contains("ticket is closed"));
}

#[tokio::test]
async fn a_child_hangs_under_its_parent_a_failure_is_marked_and_stopping_sends_the_rest() {
    let collector = Server::answering("{}").await;
    let mut shop = traced(&collector, "").await;
    for (trigger, subject, status) in [
        ("tickets", "Crash", "failed"),
        ("tickets", "Research", "done"),
    ] {
        shop.daemon
            .ended(&shop.ticket(trigger, subject).await, status)
            .await;
    }
    assert!(shop.daemon.stop().await.success());

    let spans = decode(collector.received()).await;
    let (failed, others) = spans.split_at(2);
    for (span, kind) in failed.iter().zip(["rejected", "failed"]) {
        assert_eq!(
            (&span["status"], &span["error.type"]),
            (&json!("STATUS_CODE_ERROR"), &json!(kind))
        );
    }
    let parent = named(others, "invoke_agent support");
    let child = named(others, "invoke_agent reporter");
    assert_eq!(
        (&child["trace"], &child["parent"]),
        (&parent["trace"], &parent["id"])
    );
    assert_ne!(failed[0]["trace"], parent["trace"]);
}

#[tokio::test]
async fn a_busy_collector_is_tried_again_and_a_refusal_is_counted() {
    let collector = Server::start(|request: Received| async move {
        match request.index {
            0 => StatusCode::SERVICE_UNAVAILABLE,
            1 => StatusCode::OK,
            _ => StatusCode::BAD_REQUEST,
        }
    })
    .await;
    let shop = traced(&collector, "").await;
    shop.ticket("tickets", "First").await;
    let tries = collector.wait_for(2).await;
    assert_eq!(tries[0].body, tries[1].body);

    shop.daemon
        .ended(&shop.ticket("tickets", "Second").await, "done")
        .await;
    eventually("the loss to be counted", async || {
        shop.get("/metrics")
            .await
            .contains("traces_dropped_total 1\n")
            .then_some(())
    })
    .await;
    assert_eq!(collector.received().len(), 3);
}
