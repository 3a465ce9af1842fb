//! The HTTP client of one server. It sends the latest access token, so a session outlasts its renewal.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use nightdesk_host::http;
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpPostResponse,
};
use serde_json::json;
use sse_stream::Sse;

use super::failure::{HttpError, TOO_LARGE};

const MAX_REDIRECTS: usize = 5;

pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    token: Arc<Mutex<Option<String>>>,
}

impl Client {
    pub fn new() -> Result<Self> {
        let redirects = Policy::custom(|attempt| match may_follow(&attempt) {
            true => attempt.follow(),
            false => attempt.stop(),
        });
        let http = http::client().redirect(redirects).referer(false);
        // Node and uvicorn close an idle connection after five seconds. A call that is sent on it
        // just then would have an unknown outcome.
        let http = http.pool_max_idle_per_host(0).build();
        Ok(Self {
            http: http.context("cannot set up TLS")?,
            token: Arc::default(),
        })
    }

    pub fn use_token(&self, token: Option<String>) {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
    }

    fn token(&self) -> Option<String> {
        (self.token.lock().unwrap_or_else(PoisonError::into_inner)).clone()
    }
}

/// Only these two keep the method and the body, and no other origin may get the credentials.
fn may_follow(attempt: &Attempt) -> bool {
    let is_same_request = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    let first = attempt.previous().first();
    is_same_request
        && attempt.previous().len() <= MAX_REDIRECTS
        && first.is_some_and(|first| first.origin() == attempt.url().origin())
}

/// Of an event that is too large, the library would tell the caller only that the stream broke off.
fn as_answer(error: SseError, id: &RequestId) -> Result<Sse, SseError> {
    match &error {
        SseError::Body(cause) if cause.to_string().contains("exceeded the maximum size") => {
            let error = json!({ "code": ErrorCode::INTERNAL_ERROR, "message": TOO_LARGE });
            let answer = json!({ "jsonrpc": "2.0", "id": id, "error": error });
            Ok(Sse::default().data(answer.to_string()))
        }
        _ => Err(error),
    }
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            ClientJsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let posted = (self.http).post_message(uri, message, session, self.token(), headers);
        Ok(match (posted.await?, id) {
            (StreamableHttpPostResponse::Sse(events, session), Some(id)) => {
                let events = events.map(move |event| event.or_else(|error| as_answer(error, &id)));
                StreamableHttpPostResponse::Sse(events.boxed(), session)
            }
            (other, _) => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        (self
            .http
            .delete_session(uri, session, self.token(), headers))
        .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        (self
            .http
            .get_stream(uri, session, last_event, self.token(), headers))
        .await
    }
}
