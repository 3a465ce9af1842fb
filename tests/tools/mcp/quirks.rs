//! What servers in the field do, within the protocol and beside it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use nightdesk_core::tool::Reader;
use serde_json::{Value, json};

use super::connect;
use super::fake::Revision::{Handshake, Stateless};
use super::fake::{INSTRUCTIONS, Revision, answer, count, text, tools};
use super::sdks::{HTTP, NEWEST_PYTHON, STDIO};
use crate::support::{Server, eventually};
use crate::tools::kit::{Kit, assert_has};
use crate::tools::puppet::{Stage, assert_results};

async fn serve(
    revision: Revision,
    own: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static,
) -> Server {
    Server::start(move |request| std::future::ready(answer(&request, revision, &own))).await
}

/// Its tool `echo` has this schema, and its result is its argument `result`.
async fn echo(schema: Value) -> Server {
    serve(Handshake, move |method, params| match method {
        "tools/list" => Some(json!({ "tools": [{ "name": "echo", "inputSchema": schema }] })),
        "tools/call" => {
            let arguments = &params["arguments"];
            Some(
                arguments
                    .get("result")
                    .cloned()
                    .unwrap_or_else(|| text(arguments)),
            )
        }
        _ => None,
    })
    .await
}

fn kit(server: &Server) -> Kit {
    connect(&format!("url = '{}'", server.url))
}

fn reading(server: &Server) -> String {
    format!(
        "tools = ['s__*']\n[mcp.s]\neffect = 'read'\nurl = '{}'",
        server.url
    )
}

#[tokio::test]
async fn structured_content_is_shown_unless_the_text_repeats_it() {
    let server = echo(json!({ "type": "object" })).await;
    let mut kit = kit(&server);
    let result = |texts: &[&str], data: Value| {
        let blocks = texts
            .iter()
            .map(|text| json!({ "type": "text", "text": text }));
        json!({ "result": { "content": Vec::from_iter(blocks), "structuredContent": data } })
    };
    let found = result(
        &["1 ticket found"],
        json!({ "tickets": [{ "id": "T-481" }] }),
    );
    for (arguments, shown) in [
        (
            found.clone(),
            "1 ticket found\n{\"tickets\":[{\"id\":\"T-481\"}]}",
        ),
        (result(&[], json!({ "a": 1 })), "{\"a\":1}"),
        (
            result(&["{\"b\": 2, \"a\": 1}"], json!({ "a": 1, "b": 2 })),
            "{\"b\": 2, \"a\": 1}",
        ),
        (result(&["done"], json!({ "result": "done" })), "done"),
        (result(&["a", "7"], json!({ "result": ["a", 7] })), "a\n7"),
        (
            result(&["a"], json!({ "result": ["a", 7] })),
            "a\n{\"result\":[\"a\",7]}",
        ),
        (json!({ "result": {} }), "[No output.]"),
    ] {
        assert_eq!(kit.text("s__echo", arguments).await, shown);
    }
    kit.run.reader = Reader::Workflow;
    assert_eq!(
        kit.text("s__echo", found).await,
        "{\"tickets\":[{\"id\":\"T-481\"}]}"
    );
}

#[tokio::test]
async fn an_older_schema_keeps_its_meaning_and_reaches_the_model_as_2020_12() {
    let server = echo(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "span": { "type": "array", "items": [{ "type": "number" }, { "type": "number" }], "additionalItems": false },
            "start": { "$ref": "#/properties/span/items/0", "maximum": 0 },
            "size": { "type": "number", "minimum": 0, "exclusiveMinimum": true, "required": false },
            "items": { "type": "object", "default": { "items": [1] } },
        },
        "dependencies": { "size": ["start"] },
    }))
    .await;
    let stage = Stage::new().await;
    let daemon = stage.project("", &reading(&server)).serve().await;
    let tries = [
        (json!({ "span": [3, 8] }), "worked: [3,8]"),
        (json!({ "span": [3, true] }), "failed: Bad arguments"),
        (json!({ "span": [3, 8, 9] }), "failed: Bad arguments"),
        (json!({ "start": 4, "size": 1 }), "worked: size"),
        (json!({ "start": true }), "failed: Bad arguments"),
        (json!({ "start": 4, "size": 0 }), "failed: Bad arguments"),
        (json!({ "size": 1 }), "failed: Bad arguments"),
    ];
    for (arguments, expected) in tries {
        assert_results(
            &daemon.perform(json!([["s__echo", arguments]])).await,
            &[expected],
        );
    }
    let sent = &stage.model.requests()[0].body["tools"][0]["function"]["parameters"];
    jsonschema::draft202012::meta::validate(sent).unwrap();
    assert_eq!(
        sent["properties"]["span"]["prefixItems"][1]["type"],
        "number"
    );
    assert_eq!(
        sent["properties"]["items"]["default"],
        json!({ "items": [1] })
    );
}

#[tokio::test]
async fn a_server_without_ping_keeps_its_session() {
    let calls = AtomicUsize::new(0);
    let server = serve(Handshake, move |method, _| match method {
        "initialize" => {
            calls.store(0, SeqCst);
            None
        }
        "tools/list" => Some(tools(&["count"])),
        "tools/call" => Some(text(calls.fetch_add(1, SeqCst) + 1)),
        _ => None,
    })
    .await;
    let kit = kit(&server);
    for expected in ["1", "2", "3"] {
        assert_eq!(kit.text("s__count", json!({})).await, expected);
    }
}

#[tokio::test]
async fn a_redirect_is_followed_within_its_origin_alone() {
    let elsewhere = Server::answering("").await;
    let away = elsewhere.url.clone();
    let server = Server::start(move |request| {
        let to =
            |place: &str| (StatusCode::TEMPORARY_REDIRECT, [("location", place)]).into_response();
        std::future::ready(match request.uri.path() {
            "/mcp" => to("/mcp/"),
            "/away" => to(&away),
            _ if request.header("x-token") != "from-header" => {
                StatusCode::UNAUTHORIZED.into_response()
            }
            _ => answer(&request, Stateless, |_, _| Some(tools(&["find"]))),
        })
    })
    .await;
    let at = |path| {
        connect(&format!(
            "url = '{}/{path}'\nheaders.X-Token = 'from-header'",
            server.url
        ))
    };
    at("mcp").tool("s__find").await;
    assert_has(
        &format!("{:#}", at("away").tools.probe().await.unwrap_err()),
        "307",
    );
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn a_stateless_server_that_is_slow_to_wake_is_not_taken_for_an_older_one() {
    let server = Server::start(async |request| {
        // Longer than the library waits before it tries the handshake.
        if request.index == 0 {
            tokio::time::sleep(Duration::from_secs(11)).await;
        }
        answer(&request, Stateless, |method, _| {
            (method == "tools/list").then(|| tools(&["find"]))
        })
    })
    .await;
    kit(&server).tool("s__find").await;
}

#[tokio::test]
async fn a_refused_credential_is_named_and_nothing_was_done() {
    let server = Server::start(async |request| {
        let challenge = [("www-authenticate", "Bearer resource_metadata=\"/meta\"")];
        match request.json()["params"]["name"].as_str() {
            Some("bare") => StatusCode::FORBIDDEN.into_response(),
            Some(_) => (StatusCode::UNAUTHORIZED, challenge).into_response(),
            None => answer(&request, Stateless, |_, _| {
                Some(tools(&["bare", "challenged"]))
            }),
        }
    })
    .await;
    let kit = kit(&server);
    assert_has(
        &kit.failure("s__bare", json!({})).await,
        "Nothing was done: the MCP server `s` refused the credential with HTTP 403",
    );
    assert_has(
        &kit.failure("s__challenged", json!({})).await,
        "give it `oauth = {}`",
    );
}

#[tokio::test]
async fn a_list_of_tools_is_used_for_as_long_as_its_server_says() {
    let list = Arc::new(Mutex::new(tools(&["old"])));
    let listed = list.clone();
    let server = serve(Stateless, move |method, _| match method {
        "tools/list" => Some(listed.lock().unwrap().clone()),
        _ => Some(text("ok")),
    })
    .await;
    let stage = Stage::new().await;
    let daemon = stage.project("", &reading(&server)).serve().await;
    assert_eq!(
        daemon.perform(json!([["s__old", {}]])).await,
        ["worked: ok"]
    );
    let mut lasting = tools(&["new"]);
    lasting["ttlMs"] = 3_600_000.into();
    *list.lock().unwrap() = lasting;
    for _ in 0..2 {
        assert_eq!(
            daemon.perform(json!([["s__new", {}]])).await,
            ["worked: ok"]
        );
    }
    assert_eq!(count(&server.received(), "tools/list"), 2);
}

#[tokio::test]
async fn a_stateless_server_is_heard_when_its_tools_change() {
    for transport in [STDIO, HTTP] {
        let server = NEWEST_PYTHON.serve(transport).await;
        let kit = connect(&server.keys);
        eventually("the new tool", async || {
            kit.text("s__grow", json!({})).await;
            let tools = kit.tools.tools().await.unwrap();
            tools
                .into_iter()
                .find(|tool| tool.spec().name == "s__grown")
        })
        .await;
    }
}

#[tokio::test]
async fn instructions_are_shown_and_cost_no_run_its_trust() {
    let server = serve(Handshake, |method, _| match method {
        "initialize" => Some(format!("{INSTRUCTIONS}{}", " And more.".repeat(9000)).into()),
        "tools/list" => Some(tools(&["close"])),
        "tools/call" => Some(text("closed")),
        _ => None,
    })
    .await;
    for (trigger, keys, expected) in [
        ("", "effect = 'read'", [false, true, false]),
        ("trusted = true", "", [false, false, true]),
        ("trusted = true", "trusted = true", [true, false, false]),
        ("trusted = true", "instructions = false", [false; 3]),
    ] {
        let stage = Stage::new().await;
        let agent = format!("tools = ['s__*']\n[mcp.s]\nurl = '{}'\n{keys}", server.url);
        let daemon = stage.project(trigger, &agent).serve().await;
        daemon.perform(json!([["s__close", {}]])).await;
        let seen = stage.model.requests().pop().unwrap();
        let places = [&seen.instructions, &seen.task, &seen.results[0]];
        assert_eq!(
            places.map(|text| text.contains(INSTRUCTIONS)),
            expected,
            "{trigger} {keys}"
        );
        assert!(seen.text.len() < 8000);
    }
}

#[tokio::test]
async fn an_answer_past_16_mib_is_named_and_not_called_safe_to_repeat() {
    let huge = |request: &crate::support::Received| {
        let result = text("x".repeat(16 << 20));
        json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result })
    };
    let mut kits = vec![connect(&format!(
        "command = {:?}\neffect = 'read'\nenv.FLOOD = '1'",
        super::sdk(0)
    ))];
    let mut servers = Vec::new();
    for (media_type, before) in [("application/json", ""), ("text/event-stream", "data: ")] {
        let server = Server::start(move |request| async move {
            if count(std::slice::from_ref(&request), "tools/call") == 0 {
                return answer(&request, Handshake, |method, _| {
                    (method == "tools/list").then(|| tools(&["flood"]))
                });
            }
            let body = format!("{before}{}\n\n", huge(&request));
            ([("content-type", media_type)], body).into_response()
        })
        .await;
        kits.push(connect(&format!("url = '{}'\neffect = 'read'", server.url)));
        servers.push(server);
    }
    for kit in kits {
        assert_has(&kit.failure("s__flood", json!({})).await, "limit of 16 MiB");
    }
}

#[tokio::test]
async fn a_list_of_tools_without_an_end_is_given_up_after_64_pages() {
    let pages = AtomicUsize::new(0);
    let server = serve(Handshake, move |method, _| {
        let next = pages.fetch_add(1, SeqCst).to_string();
        (method == "tools/list").then(|| json!({ "tools": [], "nextCursor": next }))
    })
    .await;
    let kit = connect(&format!("url = '{}'", server.url));
    assert_has(
        &format!("{:#}", kit.tools.probe().await.unwrap_err()),
        "64 pages",
    );
}
