//! One WebSocket of Socket Mode.

use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use nightdesk_host::http;
use reqwest::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{Client, StatusCode, Upgraded};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_websockets::{ClientBuilder, Limits, Message, WebSocketStream};
use url::Url;

use crate::chat::api::TIMEOUT;
use crate::chat::fault::Fault;

/// From RFC 6455.
const HANDSHAKE_GUID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
/// After this much silence a ping goes out, and after as much again the link counts as dead.
const SILENCE: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: usize = 8 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    #[serde(rename = "type")]
    pub kind: String,
    pub envelope_id: Option<String>,
    pub payload: Option<Box<RawValue>>,
    /// Of a `disconnect`.
    pub reason: Option<String>,
}

pub struct Socket(WebSocketStream<Upgraded>);

impl Socket {
    /// The HTTP client makes the connection, so that its proxy and its certificates apply.
    pub async fn open(client: &Client, url: Url) -> Result<Self, Fault> {
        let host = url.host_str().unwrap_or_default().to_owned();
        let failed = |why: String| Fault::passing(format!("no socket to {host}: {why}"));
        let key = BASE64_STANDARD.encode(fastrand::u128(..).to_be_bytes());
        let proof = format!("{key}{HANDSHAKE_GUID}");
        let proof = BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, proof.as_bytes()));
        let request = (client.get(url).header(CONNECTION, "Upgrade"))
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, key);
        let upgrade = async {
            let response = request.send().await.map_err(http::describe)?;
            let accepted = response.headers().get(SEC_WEBSOCKET_ACCEPT);
            match response.status() {
                StatusCode::SWITCHING_PROTOCOLS if accepted.is_some_and(|it| *it == proof) => {
                    response.upgrade().await.map_err(http::describe)
                }
                status => Err(format!("the answer was {status}, and no WebSocket")),
            }
        };
        let stream = (timeout(TIMEOUT, upgrade).await)
            .unwrap_or_else(|_| Err("it did not answer in time".to_owned()))
            .map_err(failed)?;
        let limits = Limits::default().max_payload_len(Some(MAX_FRAME_BYTES));
        Ok(Self(ClientBuilder::new().limits(limits).take_over(stream)))
    }

    /// Fails once the socket is closed or dead.
    pub async fn next(&mut self) -> Result<Frame, Fault> {
        let mut has_pinged = false;
        loop {
            let message = match timeout(SILENCE, self.0.next()).await {
                Ok(Some(message)) => message.map_err(lost)?,
                Ok(None) => return Err(lost("it was closed")),
                Err(_) if has_pinged => return Err(lost("a ping got no answer")),
                Err(_) => {
                    has_pinged = true;
                    self.send(Message::ping("")).await?;
                    continue;
                }
            };
            has_pinged = false;
            if let Some(text) = message.as_text() {
                return Ok(serde_json::from_str(text).unwrap_or_default());
            }
        }
    }

    pub async fn acknowledge(&mut self, envelope_id: &str) -> Result<(), Fault> {
        let text = json!({ "envelope_id": envelope_id }).to_string();
        self.send(Message::text(text)).await
    }

    async fn send(&mut self, message: Message) -> Result<(), Fault> {
        match timeout(SILENCE, self.0.send(message)).await {
            Ok(sent) => sent.map_err(lost),
            Err(_) => Err(lost("it takes nothing more")),
        }
    }
}

fn lost(why: impl std::fmt::Display) -> Fault {
    Fault::passing(format!("the socket to Slack is lost: {why}"))
}
