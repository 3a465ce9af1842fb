//! What every outgoing HTTP call shares.

use std::time::{Duration, SystemTime};

use encoding_rs::{Encoding, UTF_8};
use mime_guess::Mime;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response, redirect};

/// A longer `Retry-After` is more likely a mistake than a plan.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// Follows no redirect, and has a time-out for connecting only.
pub fn client() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("nightdesk/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(15))
}

/// The start of a body, and whether that is all of it.
#[derive(Debug, Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub is_whole: bool,
}

/// Stops reading after `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Body> {
    let mut body = Body::default();
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.bytes.len();
        body.bytes
            .extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(body);
        }
    }
    body.is_whole = true;
    Ok(body)
}

/// Whether a status shows that the request was not acted on. A 499 says that the client hung up, a
/// 303 often follows a success, and a 500 can come after any part of the work.
pub fn is_refusal(status: u16) -> bool {
    matches!(status, 307 | 308 | 400..499 | 501 | 505 | 511)
}

/// The least time to wait before another try, if this answer is one that may pass.
pub fn passing(response: &Response) -> Option<Duration> {
    let status = response.status().as_u16();
    let may_pass =
        matches!(status, 408 | 423 | 425 | 429) || (status >= 500 && !is_refusal(status));
    may_pass.then(|| retry_after(response.headers()).unwrap_or_default())
}

pub fn media_type(headers: &HeaderMap) -> Option<Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

/// The charset that the headers declare, or else UTF-8.
pub fn charset(headers: &HeaderMap) -> &'static Encoding {
    let declared =
        |media: Mime| Encoding::for_label(media.get_param("charset")?.as_str().as_bytes());
    media_type(headers).and_then(declared).unwrap_or(UTF_8)
}

/// Reads `Retry-After` as seconds or as a date, and prefers `Retry-After-Ms`.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let date = || {
        let time = httpdate::parse_http_date(text(RETRY_AFTER.as_str())?).ok()?;
        Some(time.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 0.001)
        .or_else(|| number(RETRY_AFTER.as_str(), 1.0))
        .or_else(date)
        .map(|wait| wait.min(MAX_RETRY_AFTER))
}

/// The error with its causes, and without its URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}
