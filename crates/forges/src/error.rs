//! What can go wrong, and whether waiting helps.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Period;
use nightdesk_host::http;
use reqwest::{Response, StatusCode};
use serde_json::Value;
use tokio::time::sleep;

const MAX_ERROR_BODY: usize = 64 * 1024;
/// What GitHub asks for after a secondary limit that names no time.
const SECONDARY_WAIT: Duration = Duration::from_mins(1);
/// Quotas last an hour, so a later reset comes from a wrong clock.
const MAX_RESET: Duration = Duration::from_hours(1);
const RETRIES: u32 = 2;

pub type Result<T> = std::result::Result<T, ForgeError>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ForgeError {
    #[error("the forge's rate limit is used up for the next {}", Period::seconds(.0.as_secs().max(1)))]
    RateLimited(Duration),
    /// A write may have taken effect all the same.
    #[error("the forge is unavailable: {0}")]
    Unavailable(String),
    #[error("the forge answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
    /// The forge accepted a write, and did none of it.
    #[error("{0}")]
    Ignored(String),
    #[error("{0}")]
    Failed(String),
}

impl ForgeError {
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::RateLimited(_) | Self::Unavailable(_))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::RateLimited(wait) => Some(*wait),
            _ => None,
        }
    }

    /// The rest of a rate limit that is worth waiting for.
    pub(crate) fn short_wait(&self) -> Option<Duration> {
        self.retry_after().filter(|wait| *wait <= SECONDARY_WAIT)
    }

    /// Whether the request that met this error is known to have changed nothing.
    pub(crate) fn is_refusal(&self) -> bool {
        match self {
            Self::Unavailable(_) => false,
            Self::Refused { status, .. } => http::is_refusal(status.as_u16()),
            Self::RateLimited(_) | Self::Ignored(_) | Self::Failed(_) => true,
        }
    }

    pub(crate) fn failed(reason: impl ToString) -> Self {
        Self::Failed(reason.to_string())
    }

    pub(crate) fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    /// Whether it is a 404 whose message has these words. Others may hide a lack of access.
    pub(crate) fn is_missing(&self, words: &str) -> bool {
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, message } if message.contains(words))
    }

    pub(crate) async fn read(response: Response, now: Timestamp) -> Self {
        let status = response.status();
        let headers = response.headers().clone();
        let body = http::read_body(response, MAX_ERROR_BODY).await;
        let message = explanation(&body.unwrap_or_default().bytes);

        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
        let reset = || {
            let seconds = number("x-ratelimit-reset")?.saturating_sub(now.as_second());
            (number("x-ratelimit-remaining")? == 0)
                .then(|| Duration::from_secs(seconds.max(1).unsigned_abs()).min(MAX_RESET))
        };
        let unnamed = || {
            (status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit"))
                .then_some(SECONDARY_WAIT)
        };
        match status {
            StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS
                if let Some(wait) = http::retry_after(&headers).or_else(reset).or_else(unnamed) =>
            {
                Self::RateLimited(wait)
            }
            _ if status.is_server_error() => Self::Unavailable(format!("{status}: {message}")),
            _ => Self::Refused { status, message },
        }
    }
}

impl From<reqwest::Error> for ForgeError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_builder() {
            Self::Failed(http::describe(error))
        } else {
            Self::Unavailable(http::describe(error))
        }
    }
}

impl From<std::io::Error> for ForgeError {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

/// `message`, and the details in `errors`, which are strings or objects.
fn explanation(body: &[u8]) -> String {
    let Ok(error) = serde_json::from_slice::<Value>(body) else {
        return excerpt(&String::from_utf8_lossy(body), 200);
    };
    let details = error["errors"].as_array().into_iter().flatten();
    let parts: Vec<String> = std::iter::once(&error)
        .chain(details)
        .map(|part| {
            let texts = [
                &part["message"],
                &part["error_description"],
                &part["error"],
                part,
            ];
            let text = texts.into_iter().find_map(Value::as_str);
            text.map_or_else(|| part.to_string(), str::to_owned)
        })
        .collect();
    excerpt(&parts.join("; "), 500)
}

/// Sits out a short outage. `attempt` must be safe to repeat.
pub async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for retry in 0..RETRIES {
        match attempt().await {
            Err(ForgeError::Unavailable(_)) => sleep(Duration::from_secs(1 << retry)).await,
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Also sits out a short rate limit. It is for chores, which hold no worker.
pub async fn unhurriedly<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for _ in 0..RETRIES {
        let outcome = patiently(&attempt).await;
        match outcome.as_ref().err().and_then(ForgeError::short_wait) {
            Some(wait) => sleep(wait).await,
            None => return outcome,
        }
    }
    patiently(attempt).await
}
