//! The parts of a server that tests put together.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::Received;

pub const INSTRUCTIONS: &str = "Search before you close a ticket.";

#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    Handshake,
    Stateless,
}

/// `own` gives the result for a method and its parameters, or `None` if there is no such method.
pub fn answer(
    request: &Received,
    revision: Revision,
    own: impl FnOnce(&str, &Value) -> Option<Value>,
) -> Response {
    if request.method != "POST" {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let message = request.json();
    let mut greeting = json!({
        "capabilities": { "tools": {} },
        "serverInfo": { "name": "fake", "version": "1" },
    });
    let method = message["method"].as_str().unwrap();
    let result = match (method, revision) {
        _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        ("initialize", Revision::Handshake) => {
            greeting["protocolVersion"] = "2025-06-18".into();
            greeting["instructions"] = own(method, &message["params"]).unwrap_or_default();
            Some(greeting)
        }
        ("server/discover", Revision::Stateless) => {
            greeting["supportedVersions"] = json!(["2026-07-28"]);
            Some(greeting)
        }
        _ => own(method, &message["params"]),
    };
    let (key, value) = match result {
        Some(Value::Object(mut result)) if revision == Revision::Stateless => {
            result.entry("resultType").or_insert("complete".into());
            if method != "tools/call" {
                result.entry("ttlMs").or_insert(0.into());
                result.insert("cacheScope".to_owned(), "private".into());
            }
            ("result", result.into())
        }
        Some(result) => ("result", result),
        None => (
            "error",
            json!({ "code": -32601, "message": "Method not found" }),
        ),
    };
    Json(json!({ "jsonrpc": "2.0", "id": message["id"], key: value })).into_response()
}

pub fn tools(names: &[&str]) -> Value {
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    json!({ "tools": Vec::from_iter(names.iter().map(tool)) })
}

pub fn text(text: impl ToString) -> Value {
    json!({ "content": [{ "type": "text", "text": text.to_string() }] })
}

/// How many of these requests have this method.
pub fn count(requests: &[Received], method: &str) -> usize {
    let has_method = |request: &&Received| {
        serde_json::from_slice::<Value>(&request.body).is_ok_and(|it| it["method"] == method)
    };
    requests.iter().filter(has_method).count()
}
