//! A model server on loopback that speaks each protocol, and refuses what real ones refuse.

mod answer;
mod anthropic;
mod chat;
mod responses;
mod seen;
mod vendor;

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Received, Server};
use answer::{Kind, Said};
use seen::Transcript;

pub use answer::Answer;
pub use seen::Seen;

pub const API_KEY: &str = "key-of-the-fake-model";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Anthropic,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    /// The value of `api` in the configuration.
    pub fn api(self) -> &'static str {
        self.dialect().api
    }

    fn dialect(self) -> &'static Dialect {
        match self {
            Self::Chat => &chat::DIALECT,
            Self::Responses => &responses::DIALECT,
            Self::Anthropic => &anthropic::DIALECT,
        }
    }
}

struct Dialect {
    api: &'static str,
    path: &'static str,
    has_key: fn(&Received) -> bool,
    read: fn(&Value) -> Result<Transcript, String>,
    whole: fn(&Seen, &Said) -> Value,
    /// The events that say the same as a whole answer. The last two end the stream.
    events: fn(Value) -> Vec<Value>,
    too_long: &'static str,
}

#[derive(Default)]
struct Log {
    requests: Vec<Seen>,
    refusals: Vec<String>,
}

pub struct FakeModel {
    protocol: Protocol,
    server: Server,
    log: Arc<Mutex<Log>>,
}

impl FakeModel {
    pub async fn start(
        protocol: Protocol,
        decide: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let log = Arc::new(Mutex::new(Log::default()));
        let (shared, dialect) = (log.clone(), protocol.dialect());
        let server = Server::start(move |received| {
            let admitted = admit(dialect, &received, &mut shared.lock().unwrap());
            let decided = admitted.map(|seen| (decide(&seen), seen));
            async move {
                match decided {
                    Ok((answer, seen)) => respond(dialect, &seen, answer).await,
                    Err((status, why)) => {
                        let error = json!({"type": "invalid_request_error", "message": why});
                        (status, axum::Json(json!({"error": error}))).into_response()
                    }
                }
            }
        })
        .await;
        Self {
            protocol,
            server,
            log,
        }
    }

    /// Picks by [`Seen::turn`], so retries and concurrent runs are safe. The last answer repeats.
    pub async fn script(answers: Vec<Answer>) -> Self {
        Self::script_on(Protocol::Chat, answers).await
    }

    pub async fn script_on(protocol: Protocol, answers: Vec<Answer>) -> Self {
        Self::start(protocol, move |seen| {
            answers[seen.turn.min(answers.len() - 1)].clone()
        })
        .await
    }

    /// The body of a `[models.NAME]` table.
    pub fn config(&self) -> String {
        let (api, url) = (self.protocol.api(), &self.server.url);
        format!(
            "api = \"{api}\"\nbase_url = \"{url}/v1\"\nmodel = \"fake-model\"\napi_key = \"{API_KEY}\"\n"
        )
    }

    /// Those that were not refused. One is here before its answer is sent.
    pub fn requests(&self) -> Vec<Seen> {
        self.log.lock().unwrap().requests.clone()
    }

    /// All requests, once there are at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Seen> {
        super::eventually(&format!("{count} model calls"), async || {
            let log = self.log.lock().unwrap();
            (log.requests.len() >= count).then(|| log.requests.clone())
        })
        .await
    }

    pub fn refusals(&self) -> Vec<String> {
        self.log.lock().unwrap().refusals.clone()
    }
}

fn admit(
    dialect: &Dialect,
    received: &Received,
    log: &mut Log,
) -> Result<Seen, (StatusCode, String)> {
    let checked = if received.uri.path() != dialect.path {
        Err((StatusCode::NOT_FOUND, format!("no route {}", received.uri)))
    } else if !(dialect.has_key)(received) {
        Err((StatusCode::UNAUTHORIZED, "the API key is wrong".to_owned()))
    } else {
        let body = received.json();
        (dialect.read)(&body)
            .and_then(|transcript| transcript.accept(log.requests.len(), body))
            .map_err(|why| (StatusCode::BAD_REQUEST, why))
    };
    match &checked {
        Ok(seen) => log.requests.push(seen.clone()),
        Err((_, why)) => {
            eprintln!("the fake model refused a request: {why}");
            log.refusals.push(why.clone());
        }
    }
    checked
}

async fn respond(dialect: &Dialect, seen: &Seen, answer: Answer) -> Response {
    if let Some(gate) = answer.gate {
        gate.cancelled().await;
    }
    if let Some(delay) = answer.delay {
        tokio::time::sleep(delay).await;
    }
    let is_stream = seen.body["stream"] == true;
    let (status, is_stream, body) = match answer.kind {
        Kind::Status(status, body) => (status, false, body),
        Kind::TooLong => (400, false, dialect.too_long.to_owned()),
        Kind::Hang => std::future::pending().await,
        Kind::Whole | Kind::Cut => {
            let whole = (dialect.whole)(seen, &answer.said);
            let is_cut = matches!(answer.kind, Kind::Cut);
            let body = if is_stream {
                let events = (dialect.events)(whole);
                stream(&events[..events.len() - if is_cut { 2 } else { 0 }])
            } else {
                let json = whole.to_string();
                json[..json.len() - usize::from(is_cut)].to_owned()
            };
            (200, is_stream, body)
        }
    };
    let media_type = if is_stream {
        "text/event-stream"
    } else {
        "application/json"
    };
    let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, media_type.parse().unwrap())]);
    headers.extend(answer.headers);
    (StatusCode::from_u16(status).unwrap(), headers, body).into_response()
}

/// Server-sent events. A JSON string stands for bare data, such as `[DONE]`.
pub fn stream(events: &[Value]) -> String {
    let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(bare), _) => format!("data: {bare}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.iter().map(event).collect()
}

fn has_bearer_key(received: &Received) -> bool {
    received.header("authorization") == format!("Bearer {API_KEY}")
}

/// Text in the two pieces in which it is streamed.
fn halves(text: &Value) -> [&str; 2] {
    let text = text.as_str().unwrap_or_default();
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn demand(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.to_owned())
}
