//! A loopback HTTP server that keeps what it receives.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::IntoResponse;
use bytes::Bytes;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::eventually;

#[derive(Clone, Debug)]
pub struct Received {
    /// How many requests came before it.
    pub index: usize,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |v| v.to_str().unwrap())
    }
}

pub struct Server {
    /// Such as `http://127.0.0.1:4321`.
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// A request is kept before `answer` sees it, so an answer may hang.
    pub async fn start<F, R>(answer: impl Fn(Received) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = R> + Send + 'static,
        R: IntoResponse + 'static,
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let (answer, log) = (Arc::new(answer), received.clone());
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = {
                let mut log = log.lock().unwrap();
                let request = Received {
                    index: log.len(),
                    method,
                    uri,
                    headers,
                    body,
                };
                log.push(request.clone());
                request
            };
            answer(request)
        };
        let router = Router::new()
            .fallback(handler)
            .layer(DefaultBodyLimit::disable());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self {
            url,
            received,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Answers everything with 200 and this body.
    pub async fn answering(body: &'static str) -> Self {
        Self::start(move |_| async move { body }).await
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The bodies that a `webhook` channel has sent with this `kind`.
    pub fn of_kind(&self, kind: &str) -> Vec<Value> {
        let bodies = self.received().into_iter().map(|request| request.json());
        bodies.filter(|body| body["kind"] == kind).collect()
    }

    /// The same, once there are at least `count`.
    pub async fn wait_for_kind(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of kind {kind}"), async || {
            Some(self.of_kind(kind)).filter(|all| all.len() >= count)
        })
        .await
    }

    /// Everything received, once that is at least `count` requests.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually(&format!("{count} requests at {}", self.url), async || {
            Some(self.received()).filter(|all| all.len() >= count)
        })
        .await
    }
}
