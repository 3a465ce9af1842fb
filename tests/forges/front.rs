//! A proxy before a forge that can lose or hold back the answer to a write, after it took effect.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::support::{Received, Server, eventually};
use crate::webhook::rig::client;

pub struct Front {
    pub server: Server,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Default)]
struct Faults {
    /// The writes that have had their loss, if answers are being lost.
    lost: Option<BTreeSet<String>>,
    /// The end of the path of the next POST that gets no answer.
    to_hold: Option<&'static str>,
}

impl Front {
    pub async fn of(upstream: String) -> Self {
        let faults = Arc::<Mutex<Faults>>::default();
        let shared = faults.clone();
        let answer = move |request| pass_on(upstream.clone(), shared.clone(), request);
        Self {
            server: Server::start(answer).await,
            faults,
        }
    }

    /// From now on, the first write of each method and path gets a 502.
    pub fn lose_answers(&self) {
        self.faults.lock().unwrap().lost = Some(BTreeSet::new());
    }

    /// Says how many were lost.
    pub fn stop_losing(&self) -> usize {
        self.faults.lock().unwrap().lost.take().unwrap().len()
    }

    pub fn hold(&self, path_end: &'static str) {
        self.faults.lock().unwrap().to_hold = Some(path_end);
    }

    /// Waits until the forge has done the write whose answer is held.
    pub async fn holding(&self) {
        let is_held = async || self.faults.lock().unwrap().to_hold.is_none().then_some(());
        eventually("the write to hold", is_held).await;
    }
}

async fn pass_on(upstream: String, faults: Arc<Mutex<Faults>>, request: Received) -> Response {
    let mut headers = request.headers.clone();
    for name in ["host", "transfer-encoding", "accept-encoding"] {
        headers.remove(name);
    }
    let passed = client().request(request.method.clone(), format!("{upstream}{}", request.uri));
    let answer = passed
        .headers(headers)
        .body(request.body.clone())
        .send()
        .await
        .unwrap();
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove("transfer-encoding");
    let body = answer.bytes().await.unwrap();

    let path = request.uri.path();
    let (is_held, is_lost) = {
        let mut faults = faults.lock().unwrap();
        // A numbered path is new on each try, if that try made what it names.
        let write = format!("{} {}", request.method, path.replace(char::is_numeric, ""));
        let is_write = request.method != Method::GET && !path.ends_with("/git-upload-pack");
        (
            is_write && faults.to_hold.take_if(|end| path.ends_with(*end)).is_some(),
            is_write && faults.lost.as_mut().is_some_and(|lost| lost.insert(write)),
        )
    };
    if is_held {
        std::future::pending::<()>().await;
    }
    if is_lost {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    (status, headers, body).into_response()
}
