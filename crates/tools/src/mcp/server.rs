//! Keeps one server reachable: starts it when it is needed, and again when it dies or hangs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nightdesk_host::commands::Commands;
use nightdesk_host::{headers, http};
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientRequest, ErrorCode, Tool};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::{Endpoint, Listener, Session};

/// A launcher such as `npx` may have to download the server first.
const START: Duration = Duration::from_secs(45);
/// How long a server that has left a call unanswered gets to show that it is alive.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a failed start is remembered, so that a busy daemon does not start it in a loop.
const REST: Duration = Duration::from_secs(2);

pub struct Server {
    pub name: String,
    pub listener: Listener,
    endpoint: Endpoint,
    commands: Arc<Commands>,
    state: Mutex<State>,
}

enum State {
    Idle,
    Up(Arc<Link>),
    Failed { at: Instant, why: String },
}

struct Link {
    session: Session,
    /// A remote server loses its sessions when it restarts, and some then leave a call unanswered.
    /// A ping before each call finds that out while no outcome is at stake.
    session_may_be_lost: bool,
    /// A call on it went unanswered.
    has_unanswered_call: AtomicBool,
}

pub enum CallError {
    /// The call was never sent.
    Unreachable(anyhow::Error),
    /// The server declined it.
    Refused(String),
    /// The server reported an error, which may have come after some or all of the work.
    Failed(String),
    Lost(String),
}

impl Server {
    pub fn new(name: &str, endpoint: Endpoint, commands: Arc<Commands>) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            listener: Listener::default(),
            endpoint,
            commands,
            state: Mutex::new(State::Idle),
        })
    }

    pub async fn list(self: &Arc<Self>) -> Result<Vec<Tool>> {
        let link = self.link().await?;
        let why = match timeout(START, link.session.list_all_tools()).await {
            Ok(Ok(tools)) => return Ok(tools),
            Ok(Err(error)) => self.endpoint.describe(&error),
            Err(_) => "it gave no answer".to_owned(),
        };
        link.has_unanswered_call.store(true, Ordering::Relaxed);
        bail!(
            "the MCP server `{}` did not list its tools: {why}",
            self.name
        )
    }

    pub async fn call(
        self: &Arc<Self>,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, CallError> {
        let link = self.link().await.map_err(CallError::Unreachable)?;
        link.watching(link.session.call_tool(request))
            .await
            .map_err(|error| match error {
                ServiceError::McpError(error) if is_refusal(error.code) => {
                    CallError::Refused(error.message.into_owned())
                }
                ServiceError::McpError(error) => CallError::Failed(error.message.into_owned()),
                error => {
                    link.has_unanswered_call.store(true, Ordering::Relaxed);
                    let why = self.endpoint.describe(&error);
                    match http_error(&error) {
                        Some(StreamableHttpError::Client(error)) if error.is_connect() => {
                            CallError::Unreachable(anyhow!(why))
                        }
                        error => match error.and_then(status_of) {
                            Some(status) if http::is_refusal(status) => {
                                if let (401, Endpoint::Http { headers, .. }) =
                                    (status, &self.endpoint)
                                {
                                    headers::refuse(headers, &self.commands);
                                }
                                CallError::Refused(why)
                            }
                            Some(_) => CallError::Failed(why),
                            None => CallError::Lost(why),
                        },
                    }
                }
            })
    }

    /// In a task of its own, so that a start is not abandoned with the call that caused it.
    async fn link(self: &Arc<Self>) -> Result<Arc<Link>> {
        let server = self.clone();
        let link = tokio::spawn(async move { server.reconnect().await }).await?;
        link.with_context(|| format!("the MCP server `{}` is not available", self.name))
    }

    async fn reconnect(&self) -> Result<Arc<Link>> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(link) if link.is_alive().await => return Ok(link.clone()),
            State::Up(_) => tracing::warn!(
                server = self.name,
                "restarting an MCP server that is dead or hung"
            ),
            State::Failed { at, why } if at.elapsed() < REST => bail!("{why}"),
            State::Failed { .. } | State::Idle => {}
        }
        if matches!(std::mem::replace(&mut *state, State::Idle), State::Up(_)) {
            self.listener.note_change();
        }
        let opened = timeout(START, self.endpoint.open(&self.name, self.listener.clone())).await;
        match opened.unwrap_or_else(|_| Err(anyhow!("it did not answer within {START:?}"))) {
            Ok(session) => {
                let shook_hands = session
                    .peer_info()
                    .is_some_and(|peer| peer.protocol_version.has_initialize());
                let link = Arc::new(Link {
                    session,
                    session_may_be_lost: shook_hands
                        && matches!(self.endpoint, Endpoint::Http { .. }),
                    has_unanswered_call: AtomicBool::new(false),
                });
                *state = State::Up(link.clone());
                Ok(link)
            }
            Err(error) => {
                *state = State::Failed {
                    at: Instant::now(),
                    why: format!("{error:#}"),
                };
                Err(error)
            }
        }
    }
}

/// Whether the code shows that the request itself was turned down, before any tool ran.
fn is_refusal(code: ErrorCode) -> bool {
    [
        ErrorCode::PARSE_ERROR,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
        ErrorCode::HEADER_MISMATCH,
        ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
        ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
    ]
    .contains(&code)
}

fn http_error(error: &ServiceError) -> Option<&StreamableHttpError<reqwest::Error>> {
    match error {
        ServiceError::TransportSend(failure) => failure.error.downcast_ref(),
        _ => None,
    }
}

fn status_of(error: &StreamableHttpError<reqwest::Error>) -> Option<u16> {
    match error {
        StreamableHttpError::AuthRequired(_) => Some(401),
        StreamableHttpError::InsufficientScope(_) => Some(403),
        StreamableHttpError::SessionExpired => Some(404),
        StreamableHttpError::HttpStatus(error) => Some(error.status),
        // The library gives the other statuses only as text.
        StreamableHttpError::UnexpectedServerResponse(text) => {
            text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
        }
        _ => None,
    }
}

impl Link {
    async fn is_alive(&self) -> bool {
        if self.session.is_transport_closed() {
            return false;
        }
        let request = if self.session_may_be_lost {
            ClientRequest::PingRequest(Default::default())
        } else if self.has_unanswered_call.swap(false, Ordering::Relaxed) {
            // The stateless revision has no ping, and `list_tools` may answer from a cache.
            ClientRequest::ListToolsRequest(Default::default())
        } else {
            return true;
        };
        matches!(
            timeout(PING_TIMEOUT, self.session.send_request(request)).await,
            Ok(Ok(_))
        )
    }

    /// Notes an unanswered call if `request` is dropped before it ends.
    async fn watching<T>(&self, request: impl Future<Output = T>) -> T {
        struct Unanswered<'a>(&'a AtomicBool);
        impl Drop for Unanswered<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let unanswered = Unanswered(&self.has_unanswered_call);
        let answer = request.await;
        std::mem::forget(unanswered);
        answer
    }
}
