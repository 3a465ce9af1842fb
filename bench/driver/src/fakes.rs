//! The model, the tool and the receiver.
//!
//! The model asks for its look-ups one by one and then repeats what they found, so a result can be
//! right only if every exchange happened and reached the right run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::http;
use crate::job::{Job, Kind, SLOW_MODEL, parcel, prose};

pub struct Fakes {
    url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    exchanges: AtomicUsize,
    awaited: Mutex<HashMap<Job, oneshot::Sender<String>>>,
}

impl Fakes {
    pub fn start() -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/lookup", post(tool))
            .route("/results", post(receiver))
            .with_state(shared.clone());
        let (port, server) = http::serve(0, router)?;
        Ok(Self {
            url: format!("http://127.0.0.1:{port}"),
            shared,
            _server: AbortOnDropHandle::new(tokio::spawn(server)),
        })
    }

    /// The variables that tell a system where the fakes are.
    pub fn addresses(&self) -> [(&'static str, String); 3] {
        [
            ("MODEL_URL", "v1"),
            ("TOOL_URL", "lookup"),
            ("RECEIVER_URL", "results"),
        ]
        .map(|(name, path)| (name, format!("{}/{path}", self.url)))
    }

    pub fn result_of(&self, job: Job) -> oneshot::Receiver<String> {
        let (sender, receiver) = oneshot::channel();
        self.shared.awaited.lock().unwrap().insert(job, sender);
        receiver
    }

    pub fn exchanges(&self) -> usize {
        self.shared.exchanges.load(Ordering::Relaxed)
    }
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    #[serde(default)]
    stream: bool,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<String>,
}

impl Chat {
    fn said_by(&self, role: &str) -> impl Iterator<Item = &str> {
        let messages = self.messages.iter().filter(move |it| it.role == role);
        messages.filter_map(|message| message.content.as_deref())
    }
}

async fn model(State(shared): State<Arc<Shared>>, Json(chat): Json<Chat>) -> Response {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    let job = chat.said_by("user").find_map(Job::named_in);
    let Some(job) = job.filter(|job| chat.stream == (job.kind == Kind::Long)) else {
        let complaint = "no job is named, or `stream` is wrong for it";
        return (StatusCode::BAD_REQUEST, complaint).into_response();
    };
    let reply = Reply::after(job, &Vec::from_iter(chat.said_by("tool")));
    match job.kind {
        Kind::Long => return reply.streamed(),
        Kind::Slow => tokio::time::sleep(SLOW_MODEL).await,
        _ => {}
    }
    reply.whole()
}

struct Reply {
    text: Option<String>,
    /// Its id and its arguments.
    call: Option<(String, String)>,
}

impl Reply {
    fn after(job: Job, results: &[&str]) -> Self {
        let step = results.len();
        if step < job.look_ups() {
            let arguments = json!({ "key": job.key(step) }).to_string();
            return Self {
                text: (job.kind == Kind::Long).then(|| prose((job, step), 160)),
                call: Some((format!("call_{step}"), arguments)),
            };
        }
        let found = results.iter().enumerate().filter_map(|(step, result)| {
            Some(parcel(&job.key(step))).filter(|parcel| result.contains(parcel))
        });
        let found = Vec::from_iter(found).join(" and ");
        Self {
            text: Some(format!("{job} is on its way: {found}")),
            call: None,
        }
    }

    fn finish_reason(&self) -> &'static str {
        self.call.as_ref().map_or("stop", |_| "tool_calls")
    }

    fn whole(self) -> Response {
        let mut message = json!({ "role": "assistant", "content": self.text });
        if let Some((id, arguments)) = &self.call {
            message["tool_calls"] = json!([call(id, arguments)]);
        }
        let choice =
            json!({ "index": 0, "message": message, "finish_reason": self.finish_reason() });
        Json(json!({ "choices": [choice], "usage": usage() })).into_response()
    }

    /// A word, or a few characters of the arguments, in each event.
    fn streamed(self) -> Response {
        let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
        let words = self.text.iter().flat_map(|text| text.split_inclusive(' '));
        deltas.extend(words.map(|word| json!({ "content": word })));
        if let Some((id, arguments)) = &self.call {
            let mut opening = call(id, "");
            opening["index"] = 0.into();
            let pieces = arguments.as_bytes().chunks(4).map(String::from_utf8_lossy);
            let pieces = pieces.map(|it| json!({ "index": 0, "function": { "arguments": it } }));
            let parts = [opening].into_iter().chain(pieces);
            deltas.extend(parts.map(|part| json!({ "tool_calls": [part] })));
        }
        let chunk = |delta, reason: Option<&str>| {
            let choice = json!({ "index": 0, "delta": delta, "finish_reason": reason });
            json!({ "object": "chat.completion.chunk", "model": "fake", "choices": [choice] })
        };
        let mut chunks = Vec::from_iter(deltas.into_iter().map(|delta| chunk(delta, None)));
        chunks.push(chunk(json!({}), Some(self.finish_reason())));
        chunks.push(json!({ "choices": [], "usage": usage() }));
        let data = chunks.into_iter().map(|chunk| chunk.to_string());
        let events = stream::iter(data.chain(["[DONE]".to_owned()])).then(async |data| {
            // Each event is written by itself, as a model's are.
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(format!("data: {data}\n\n"))
        });
        let headers = [(CONTENT_TYPE, "text/event-stream")];
        (headers, Body::from_stream(events)).into_response()
    }
}

fn call(id: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": "lookup", "arguments": arguments } })
}

fn usage() -> Value {
    json!({ "prompt_tokens": 200, "completion_tokens": 20 })
}

async fn tool(State(shared): State<Arc<Shared>>, Json(arguments): Json<Value>) -> Json<Value> {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    let key = arguments["key"].as_str().unwrap_or_default();
    let mut result = json!({ "parcel": parcel(key) });
    if Job::named_in(key).is_some_and(|job| job.kind == Kind::Long) {
        result["history"] = prose(key, 1000).into();
    }
    Json(result)
}

async fn receiver(State(shared): State<Arc<Shared>>, Json(result): Json<Value>) {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    let text = result["text"].as_str().unwrap_or_default();
    let waiter = Job::named_in(text).and_then(|job| shared.awaited.lock().unwrap().remove(&job));
    if let Some(waiter) = waiter {
        let _ = waiter.send(text.to_owned());
    }
}
