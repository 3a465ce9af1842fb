//! A daemon to put under load. `NIGHTDESK_BIN` names another build of it, such as the release build.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::{Daemon, Project, eventually};

const SENDERS: usize = 32;

/// A model and a receiver that keep next to nothing, so that they are not the limit.
#[derive(Default)]
pub struct Peers {
    pub is_model_down: AtomicBool,
    /// The model calls a tool so many times before it answers.
    pub calls_to_make: AtomicUsize,
    pub refused_calls: AtomicUsize,
    pub results: Mutex<BTreeSet<String>>,
    /// By id, as a kill can make a delivery come twice.
    pub alerts: Mutex<BTreeMap<String, String>>,
}

async fn model(
    State(peers): State<Arc<Peers>>,
    _request: bytes::Bytes,
) -> (StatusCode, Json<Value>) {
    if peers.is_model_down.load(SeqCst) {
        peers.refused_calls.fetch_add(1, SeqCst);
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "error": { "message": "down" } })),
        );
    }
    let one_less = |left: usize| left.checked_sub(1);
    let message = match peers.calls_to_make.try_update(SeqCst, SeqCst, one_less) {
        Ok(left) => {
            let arguments = json!({ "number": left }).to_string();
            let function = json!({ "name": "echo", "arguments": arguments });
            let call =
                json!({ "id": format!("call{left}"), "type": "function", "function": function });
            json!({ "role": "assistant", "tool_calls": [call] })
        }
        Err(_) => json!({ "role": "assistant", "content": "Done." }),
    };
    let choice = json!({ "finish_reason": "stop", "message": message });
    (
        StatusCode::OK,
        Json(
            json!({ "choices": [choice], "usage": { "prompt_tokens": 10, "completion_tokens": 2 } }),
        ),
    )
}

async fn receiver(State(peers): State<Arc<Peers>>, Json(body): Json<Value>) {
    let text = |key: &str| body[key].as_str().unwrap().to_owned();
    if body["kind"] == "result" {
        peers.results.lock().unwrap().insert(text("id"));
    } else {
        peers
            .alerts
            .lock()
            .unwrap()
            .insert(text("id"), text("text"));
    }
}

impl Peers {
    pub async fn around(settings: &str) -> (Arc<Self>, Daemon) {
        let (peers, listener) = (
            Arc::<Self>::default(),
            tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/echo", post(async |arguments: String| arguments))
            .route("/", post(receiver));
        tokio::spawn(axum::serve(listener, router.with_state(peers.clone())).into_future());
        let project = Project::new(&format!(
            "[daemon]\nalerts = ['ops']\n{settings}\n\
             [models.default]\napi = 'openai-chat'\nbase_url = '{url}/v1'\nmodel = 'm'\n\
             [channels.ops]\ntype = 'webhook'\nurl = '{url}'\n[agents.worker]\ninstructions = 'Work.'\n\
             tools = ['echo']\nlimits = {{ steps = 5000, tokens = 100000000, tokens_per_day = 10000000000 }}\n\
             [tools.echo]\ntype = 'http'\nurl = '{url}/echo'\ndescription = 'Echoes.'\neffect = 'read'\n\
             parameters = {{ type = 'object', properties = {{ number = {{ type = 'integer' }} }} }}\n\
             [triggers.hook]\ntype = 'webhook'\nverify = 'none'\nagent = 'worker'\ndeliver = ['ops']\n\
             [triggers.thread]\ntype = 'webhook'\nverify = 'none'\nagent = 'worker'\ndeliver = ['ops']\n\
             thread = 'one'\nprompt = '{{{{ event.payload.text }}}}'\n"
        ));
        (peers, project.serve_measured().await)
    }

    /// Fails only if a hundred results take too long, however many there are in all.
    pub async fn wait_for_results(&self, count: usize) {
        for enough in (0..count).step_by(100).chain([count]) {
            let has_enough = async || (self.results.lock().unwrap().len() >= enough).then_some(());
            eventually(&format!("{enough} results"), has_enough).await;
        }
    }

    pub async fn wait_for_alert(&self, words: &str) {
        let find = async || {
            self.alerts
                .lock()
                .unwrap()
                .values()
                .find(|text| text.contains(words))
                .map(drop)
        };
        eventually(words, find).await;
    }
}

pub async fn send(daemon: &Daemon, count: usize, text: &str) -> BTreeSet<String> {
    stream::iter(0..count)
        .map(|_| daemon.task(text))
        .buffer_unordered(SENDERS)
        .collect()
        .await
}
