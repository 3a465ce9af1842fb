//! One HTTP exchange with a provider, and what it means when that goes wrong.

use std::num::NonZeroU16;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use nightdesk_core::model::ModelError;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Period;
use nightdesk_host::environment::Environment;
use nightdesk_host::http;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use url::Url;

use crate::events::{self, Events};
use crate::failure::{self, Failure};
use crate::key::Key;

/// A stream spends some 300 bytes on each token.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LISTING_BYTES: usize = 8 << 20;
/// Reading a stream to its very end lets the connection be used again.
const LINGER: Duration = Duration::from_millis(200);

type Reader = fn(&str) -> serde_json::Result<Value>;

pub struct Endpoint {
    pub url: Url,
    client: Client,
    key: Option<Key>,
    headers: HeaderMap,
    idle_timeout: Period,
    slots: Semaphore,
    secrets: Secrets,
}

/// A 2xx answer whose body is still to come.
pub struct Incoming<'a> {
    endpoint: &'a Endpoint,
    response: Response,
    received: usize,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Endpoint {
    pub fn new(
        environment: &Environment,
        url: Url,
        key: Option<Key>,
        mut headers: HeaderMap,
        idle_timeout: Period,
        concurrency: Option<NonZeroU16>,
    ) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let slots = concurrency.map_or(Semaphore::MAX_PERMITS, |cap| cap.get().into());
        Self {
            url,
            client: environment.http.clone(),
            key,
            headers,
            idle_timeout,
            slots: Semaphore::new(slots),
            secrets: environment.secrets.clone(),
        }
    }

    pub async fn post(&self, body: Vec<u8>) -> Result<Incoming<'_>, Failure> {
        let (slot, body) = (self.slots.acquire().await.ok(), Bytes::from(body));
        let request = || self.client.post(self.url.clone()).body(body.clone());
        let response = self.send(request).await?;
        if !response.status().is_success() {
            let (status, headers) = (response.status(), response.headers().clone());
            let body = self
                .patiently(http::read_body(response, MAX_ERROR_BYTES))
                .await;
            let bytes = body.unwrap_or_default().bytes;
            let text = String::from_utf8_lossy(&bytes);
            return Err(failure::of_status(
                status,
                &headers,
                &self.secrets.mask(&text),
            ));
        }
        Ok(Incoming {
            endpoint: self,
            response,
            received: 0,
            _slot: slot,
        })
    }

    /// What the server says at a neighbouring path, if anything.
    pub async fn get(&self, relative: &str) -> Option<Value> {
        let url = self.url.join(relative).ok()?;
        let response = self.send(|| self.client.get(url.clone())).await.ok()?;
        let body = http::read_body(response.error_for_status().ok()?, MAX_LISTING_BYTES);
        serde_json::from_slice(&self.patiently(body).await.ok()?.bytes).ok()
    }

    /// Sends the request with the key, and once more if the key has been replaced since.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, ModelError> {
        let mut may_renew = true;
        loop {
            let key = match &self.key {
                Some(key) => Some(key.header().await),
                None => None,
            };
            let signed = request().headers(HeaderMap::from_iter(key.clone()));
            let response = self
                .patiently(signed.headers(self.headers.clone()).send())
                .await?;
            let is_refused = response.status() == StatusCode::UNAUTHORIZED;
            match self.key.as_ref().zip(key) {
                Some((key, (_, sent))) if is_refused && may_renew && key.renew(&sent).await => {
                    may_renew = false;
                }
                _ => return Ok(response),
            }
        }
    }

    /// Parses a body or an event. Providers also report errors there, under status 200.
    pub fn parse(&self, text: &str, read: Reader) -> Result<Value, Failure> {
        let mut value = read(text).map_err(|error| {
            if error.is_eof() {
                return failure::cut_short();
            }
            let start = excerpt(&self.secrets.mask(text), 120);
            failure::unexpected(&format!("is not JSON ({start})"))
        })?;
        if failure::embedded(&value).is_some() {
            self.secrets.mask_json(&mut value);
        }
        failure::embedded(&value).map_or(Ok(value), Err)
    }

    async fn patiently<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, ModelError> {
        let outcome = timeout(self.idle_timeout.0, step).await.map_err(|_| {
            ModelError::Interrupted(format!(
                "the provider sent nothing for {}",
                self.idle_timeout
            ))
        })?;
        outcome.map_err(|error| {
            if error.is_connect() {
                let address = self.url.origin().ascii_serialization();
                ModelError::Unavailable {
                    message: format!("cannot reach {address}: {}", http::describe(error)),
                    retry_after: None,
                }
            } else {
                ModelError::Interrupted(format!(
                    "the connection was lost: {}",
                    http::describe(error)
                ))
            }
        })
    }
}

impl<'a> Incoming<'a> {
    pub fn is_stream(&self) -> bool {
        let media_type = self.response.headers().get(CONTENT_TYPE);
        media_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, ModelError> {
        let chunk = self.endpoint.patiently(self.response.chunk()).await?;
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        if self.received > MAX_REPLY_BYTES {
            let megabytes = MAX_REPLY_BYTES >> 20;
            return Err(ModelError::Rejected(format!(
                "the reply is larger than {megabytes} MiB"
            )));
        }
        Ok(chunk)
    }

    pub async fn json(mut self, read: Reader) -> Result<Value, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        let text = str::from_utf8(&body).map_err(|error| match error.error_len() {
            None => failure::cut_short(),
            Some(_) => failure::unexpected("is not UTF-8"),
        })?;
        self.endpoint.parse(text, read)
    }

    pub fn events(self) -> Events<'a> {
        let chunks = stream::try_unfold(self, |mut incoming| async move {
            Ok(incoming.chunk().await?.map(|chunk| (chunk, incoming)))
        });
        events::of(chunks.boxed())
    }
}

pub async fn drain(mut events: Events<'_>) {
    let rest = async { while let Some(Ok(_)) = events.next().await {} };
    let _ = timeout(LINGER, rest).await;
}

/// One JSON object with the fields of both.
pub fn body(first: impl Serialize, second: impl Serialize) -> Result<Vec<u8>, ModelError> {
    #[derive(Serialize)]
    struct Both<A, B> {
        #[serde(flatten)]
        first: A,
        #[serde(flatten)]
        second: B,
    }
    let mut bytes = Vec::with_capacity(4096);
    serde_json::to_writer(&mut bytes, &Both { first, second })
        .map_err(|error| ModelError::Rejected(format!("the request cannot be written: {error}")))?;
    Ok(bytes)
}
