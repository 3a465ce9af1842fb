//! One attempt at a URL, and what its answer means for the delivery.

use std::sync::Arc;
use std::time::Duration;

use nightdesk_core::message::SendError;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::text::excerpt;
use nightdesk_host::commands::Commands;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use nightdesk_host::{headers, http};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use url::{Position, Url};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A chat service gives the posted message back, escaped and in more than one form.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const MAX_REASON_CHARS: usize = 300;
/// A shorter path holds no token, and masking it would garble ordinary text.
const SHORTEST_SECRET_PATH: usize = 20;

pub struct Endpoint {
    pub url: Url,
    pub client: Client,
    secrets: Secrets,
    commands: Arc<Commands>,
}

impl Endpoint {
    pub fn new(environment: &Environment, url: Url) -> Self {
        Self {
            url,
            client: environment.http.clone(),
            secrets: environment.secrets.clone(),
            commands: environment.commands.clone(),
        }
    }

    /// For a URL that is itself the credential.
    pub fn secret(environment: &Environment, setting: &Setting) -> anyhow::Result<Self> {
        let url = environment.url(setting)?;
        for secret in [url.path(), &url[Position::BeforePath..]] {
            if secret.len() >= SHORTEST_SECRET_PATH {
                environment.secrets.add(secret);
            }
        }
        Ok(Self::new(environment, url))
    }

    /// For a service with a usual address, which `base_url` may replace.
    pub fn api(
        environment: &Environment,
        base_url: Option<&Setting>,
        usual: &str,
    ) -> anyhow::Result<Self> {
        Ok(Self::new(
            environment,
            environment.url(base_url.unwrap_or(&usual.into()))?,
        ))
    }

    pub fn post(&self) -> RequestBuilder {
        self.client.post(self.url.clone())
    }

    pub fn below(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// Fails only if no answer came.
    pub async fn ask(&self, request: RequestBuilder) -> Result<Answer, SendError> {
        let no_answer = |error| {
            let host = self.url.host_str().unwrap_or_default();
            SendError::temporary(format!("no answer from {host}: {}", http::describe(error)))
        };
        let request = request.timeout(TIMEOUT).build().map_err(no_answer)?;
        let (headers, url) = (request.headers().clone(), request.url().clone());
        let response = self.client.execute(request).await.map_err(no_answer)?;
        if response.status() == StatusCode::UNAUTHORIZED
            && (headers::refuse(&headers, &self.commands) || self.commands.refuse(url.as_str()))
        {
            return Err(SendError::temporary(
                "the answer was 401, so the token is fetched anew",
            ));
        }
        let (status, retry_after) = (response.status(), http::retry_after(response.headers()));
        // The status stands even if the rest breaks off: sending again would post twice.
        let body = (http::read_body(response, MAX_ANSWER_BYTES).await).unwrap_or_default();
        let mut body = String::from_utf8_lossy(&body.bytes).into_owned();
        self.secrets.mask_in_place(&mut body);
        Ok(Answer {
            status,
            retry_after,
            body,
        })
    }

    /// For a service on which any request to the URL itself might post something.
    pub async fn probe_host(&self) -> anyhow::Result<()> {
        let root = self.url.origin().ascii_serialization();
        self.ask(self.client.head(root)).await?;
        Ok(())
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: String,
}

impl Answer {
    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Takes the wait from a place in the body, for a service that gives it there in seconds.
    pub fn with_wait_at(mut self, pointer: &str) -> Self {
        let seconds = self.json().pointer(pointer).and_then(Value::as_f64);
        let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.retry_after =
            (self.retry_after).max(wait.map(|wait| wait.min(Duration::from_hours(24))));
        self
    }

    pub fn success(self) -> Result<Self, SendError> {
        if self.status.is_success() {
            return Ok(self);
        }
        let mut reason = format!("the answer was {}", self.status);
        if self.status.is_redirection() {
            reason.push_str("; redirects are not followed, so configure the final URL");
        } else if !self.body.trim().is_empty() {
            reason = format!("{reason}: {}", excerpt(&self.body, MAX_REASON_CHARS));
        }
        Err(match self.status.as_u16() {
            408 | 425 | 429 | 500.. => self.temporary(reason),
            _ => SendError::Permanent(reason),
        })
    }

    pub fn temporary(&self, reason: String) -> SendError {
        SendError::Temporary {
            reason,
            retry_after: self.retry_after,
        }
    }
}
