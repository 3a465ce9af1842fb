//! The model, the tool and the receiver.
//!
//! The model asks for two look-ups and then repeats what they returned, so a result can be right
//! only if every exchange happened and reached the right run.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

const LOOK_UPS: usize = 2;
/// Three with the model, two with the tool and one with the receiver.
pub const EXCHANGES_PER_RUN: usize = 2 * LOOK_UPS + 2;
pub const SLOW_MODEL: Duration = Duration::from_secs(2);

pub struct Fakes {
    url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    exchanges: AtomicUsize,
    awaited: Mutex<HashMap<String, oneshot::Sender<String>>>,
}

/// The name of one run's job: its idempotency key, and the first word of its task and its result.
pub struct Job(pub String);

impl Job {
    pub fn new(number: usize, is_slow: bool) -> Self {
        Self(format!(
            "{}-{number}",
            if is_slow { "slow" } else { "order" }
        ))
    }

    fn starting(text: &str) -> Self {
        Self(
            text.split_whitespace()
                .next()
                .unwrap_or_default()
                .to_owned(),
        )
    }

    pub fn task(&self) -> String {
        format!("{} has not arrived. Where is it?", self.0)
    }

    pub fn is_answered_by(&self, result: &str) -> bool {
        (0..LOOK_UPS).all(|step| result.contains(&outgoing(&self.key(step))))
    }

    fn key(&self, step: usize) -> String {
        format!("{}/{step}", self.0)
    }
}

fn outgoing(key: &str) -> String {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// With a queue that holds a whole burst of connections.
pub fn serve(
    port: u16,
    router: Router,
) -> Result<(u16, impl Future<Output = std::io::Result<()>>)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let port = socket.local_addr()?.port();
    let listener = socket
        .listen(4096)?
        .tap_io(|stream| _ = stream.set_nodelay(true));
    Ok((port, axum::serve(listener, router).into_future()))
}

impl Fakes {
    pub fn start() -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/lookup", post(tool))
            .route("/results", post(receiver))
            .with_state(shared.clone());
        let (port, server) = serve(0, router)?;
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

    pub fn result_of(&self, job: &Job) -> oneshot::Receiver<String> {
        let (sender, receiver) = oneshot::channel();
        self.shared
            .awaited
            .lock()
            .unwrap()
            .insert(job.0.clone(), sender);
        receiver
    }

    pub fn exchanges(&self) -> usize {
        self.shared.exchanges.load(Ordering::Relaxed)
    }
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<String>,
}

async fn model(State(shared): State<Arc<Shared>>, Json(chat): Json<Chat>) -> Json<Value> {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    let said_by = |role| {
        let messages = chat
            .messages
            .iter()
            .filter(move |message| message.role == role);
        messages.filter_map(|message| message.content.as_deref())
    };
    let job = Job::starting(said_by("user").next().unwrap_or_default());
    let results: Vec<&str> = said_by("tool").collect();
    let (message, finish_reason) = if results.len() < LOOK_UPS {
        let arguments = json!({ "key": job.key(results.len()) }).to_string();
        let call = json!({
            "id": format!("call_{}", results.len()),
            "type": "function",
            "function": { "name": "lookup", "arguments": arguments },
        });
        (
            json!({ "role": "assistant", "content": null, "tool_calls": [call] }),
            "tool_calls",
        )
    } else {
        let text = format!("{} is on its way: {}", job.0, results.join(" and "));
        (json!({ "role": "assistant", "content": text }), "stop")
    };
    if job.0.starts_with("slow") {
        tokio::time::sleep(SLOW_MODEL).await;
    }
    Json(json!({
        "choices": [{ "index": 0, "message": message, "finish_reason": finish_reason }],
        "usage": { "prompt_tokens": 200, "completion_tokens": 20 },
    }))
}

async fn tool(State(shared): State<Arc<Shared>>, Json(arguments): Json<Value>) -> Json<Value> {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    Json(json!({ "parcel": outgoing(arguments["key"].as_str().unwrap_or_default()) }))
}

async fn receiver(State(shared): State<Arc<Shared>>, Json(result): Json<Value>) {
    shared.exchanges.fetch_add(1, Ordering::Relaxed);
    let text = result["text"].as_str().unwrap_or_default();
    if let Some(waiter) = shared
        .awaited
        .lock()
        .unwrap()
        .remove(&Job::starting(text).0)
    {
        let _ = waiter.send(text.to_owned());
    }
}
