//! The HTTP transport of the revision 2024-11-05: one stream from the server, and posts to it.

use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpClient;
use url::Url;

use super::client::{Client, Events, Headers};
use super::failure::HttpError;

pub struct SseTransport {
    client: Client,
    headers: Headers,
    events: Events,
    post_to: Arc<str>,
}

impl SseTransport {
    /// The stream's first event says where to post.
    pub async fn open(url: &Url, headers: Headers, client: Client) -> Result<Self, HttpError> {
        let stream = client.get_stream(url.as_str().into(), None, None, None, headers.clone());
        let mut events = stream.await?;
        let named = loop {
            let event = events
                .next()
                .await
                .ok_or(HttpError::UnexpectedEndOfStream)??;
            if let Some(data) = event.data {
                break (event.event.as_deref() == Some("endpoint")).then_some(data);
            }
        };
        let post_to = named.and_then(|named| url.join(named.trim()).ok());
        match post_to.filter(|post_to| post_to.origin() == url.origin()) {
            Some(post_to) => Ok(Self {
                post_to: post_to.as_str().into(),
                client,
                headers,
                events,
            }),
            None => Err(HttpError::UnexpectedServerResponse(
                "its stream names no endpoint of its own".into(),
            )),
        }
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, to, headers) = (
            self.client.clone(),
            self.post_to.clone(),
            self.headers.clone(),
        );
        async move {
            client
                .post_message(to, message, None, None, headers)
                .await
                .map(drop)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let (None | Some("message"), Some(data)) = (event.event.as_deref(), &event.data) {
                match serde_json::from_str(data) {
                    Ok(message) => return Some(message),
                    Err(error) => tracing::warn!("an MCP server sent no valid message: {error}"),
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
