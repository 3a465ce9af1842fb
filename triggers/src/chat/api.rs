//! One call of a chat service's API. No error holds the URL, since Telegram's has the token in it.

use std::sync::Arc;
use std::time::Duration;

use nightdesk_host::commands::Commands;
use nightdesk_host::environment::Environment;
use nightdesk_host::http;
use nightdesk_host::setting::Setting;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use url::Url;

use super::fault::Fault;

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// A hundred of Telegram's longest updates fit.
const MAX_ANSWER_BYTES: usize = 32 << 20;
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Api {
    pub base: Url,
    pub client: Client,
    commands: Arc<Commands>,
}

pub struct Answer<T> {
    pub headers: HeaderMap,
    pub body: T,
}

impl Api {
    pub fn new(
        environment: &Environment,
        base_url: Option<&Setting>,
        usual: &str,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            base: environment.url(base_url.unwrap_or(&usual.into()))?,
            client: environment.http.clone(),
            commands: environment.commands.clone(),
        })
    }

    pub fn post(&self, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.client.post(url).timeout(TIMEOUT)
    }

    /// Both services explain a failure in JSON, so any status will do.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<Answer<T>, Fault> {
        let host = self.base.host_str().unwrap_or_default();
        let no_answer =
            |error| Fault::passing(format!("no answer from {host}: {}", http::describe(error)));
        let response = request.send().await.map_err(no_answer)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = (http::read_body(response, MAX_ANSWER_BYTES).await).map_err(no_answer)?;
        match serde_json::from_slice(&body.bytes) {
            Ok(body) => Ok(Answer { headers, body }),
            Err(_) => Err(Fault::Passing(
                match status {
                    StatusCode::OK => format!("{host} is not the service's API; check `base_url`"),
                    status => format!("{host} answered {status}"),
                },
                http::retry_after(&headers),
            )),
        }
    }

    /// For a token that the service has refused. If a command printed it, that runs again.
    pub fn refused(&self, token: &str, reason: String) -> Fault {
        self.commands.refuse(token);
        Fault::Lasting(reason)
    }
}

/// For a call that only shows what is stored already, so that its failure loses nothing.
pub async fn try_thrice<F: Future<Output = Result<T, Fault>>, T>(what: &str, call: impl Fn() -> F) {
    let mut pauses = [1, 5].map(Duration::from_secs).into_iter();
    while let Err(fault) = call().await.map(drop) {
        match (&fault, pauses.next()) {
            (Fault::Passing(_, asked), Some(pause)) => {
                sleep(asked.unwrap_or(pause).min(LONGEST_RETRY_PAUSE)).await;
            }
            _ => return tracing::warn!("cannot {what}: {fault}"),
        }
    }
}
