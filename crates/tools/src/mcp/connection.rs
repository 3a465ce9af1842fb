//! Opens a session, in whichever revision and transport the server speaks.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nightdesk_core::text::excerpt;
use nightdesk_host::process;
use nightdesk_host::task;
use reqwest::header::HeaderMap;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError};
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::time::timeout;
use url::Url;

use super::client::{Client, Headers};
use super::failure::{self, CallError, HttpError};
use super::listener::Listener;
use super::sse::SseTransport;

/// It leaves time for the handshake, should an older server never answer.
const DISCOVERY: Duration = Duration::from_secs(30);
/// A server of the oldest transport names its endpoint at once.
const FIRST_EVENT: Duration = Duration::from_secs(10);

pub type Session = RunningService<RoleClient, Listener>;

pub enum Endpoint {
    Child(Program),
    Http(Remote),
}

pub struct Program {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub dir: PathBuf,
}

pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    pub client: Client,
}

impl Endpoint {
    pub async fn open(&self, name: &str, listener: Listener) -> Result<Session, CallError> {
        match self {
            Self::Http(remote) => remote.open(listener).await,
            Self::Child(program) => program
                .open(name, listener)
                .await
                .map_err(CallError::Unreachable),
        }
    }

    /// In words that are safe to show.
    pub fn describe(&self, error: &ServiceError) -> String {
        match self {
            Self::Http(remote) => remote.describe(error, failure::http_error(error)),
            Self::Child(_) => error.to_string(),
        }
    }
}

impl Remote {
    /// Tries the stateless revision, then the handshake, and then the oldest transport.
    async fn open(&self, listener: Listener) -> Result<Session, CallError> {
        let opened = match timeout(DISCOVERY, self.streamable(listener.clone(), stateless())).await
        {
            Ok(Ok(session)) => return Ok(session),
            Ok(Err(error)) if !may_be_older(&error) => Err(error),
            _ => {
                self.streamable(listener.clone(), ClientLifecycleMode::Initialize)
                    .await
            }
        };
        let error = match opened {
            Ok(session) => return Ok(session),
            Err(error) => error,
        };
        if let Some(400 | 404 | 405) = failure::start_error(&error).and_then(failure::status_of) {
            let stream = SseTransport::open(&self.url, self.headers(), self.client.clone());
            match timeout(FIRST_EVENT, stream).await {
                Ok(Ok(transport)) => {
                    let opened =
                        listener.serve_with_lifecycle(transport, ClientLifecycleMode::Initialize);
                    return opened.await.map_err(|error| self.failure(&error));
                }
                Ok(Err(error)) if let Some(denial) = failure::denial(&error) => {
                    return Err(CallError::Denied(denial));
                }
                _ => {}
            }
        }
        Err(self.failure(&error))
    }

    async fn streamable(
        &self,
        listener: Listener,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Session, Box<ClientInitializeError>> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(self.headers());
        let transport = StreamableHttpClientTransport::with_client(self.client.clone(), config);
        Ok(listener.serve_with_lifecycle(transport, lifecycle).await?)
    }

    fn headers(&self) -> Headers {
        (self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone())))
        .collect()
    }

    fn failure(&self, error: &ClientInitializeError) -> CallError {
        CallError::of_start(error, self.describe(error, failure::start_error(error)))
    }

    /// Without the URL, which may hold a secret, and the names of the library's types.
    fn describe(&self, error: &impl ToString, cause: Option<&HttpError>) -> String {
        let text = match cause {
            Some(HttpError::Client(cause)) => {
                let causes = anyhow::Chain::new(cause).map(ToString::to_string);
                Vec::from_iter(causes).join(": ")
            }
            Some(cause) => cause.to_string(),
            None => error.to_string(),
        };
        text.replace(self.url.as_str(), "its `url`")
    }
}

fn stateless() -> ClientLifecycleMode {
    ClientLifecycleMode::Discover {
        preferred_versions: vec![ProtocolVersion::LATEST],
    }
}

/// Not if the server is away, or wants another credential.
fn may_be_older(error: &ClientInitializeError) -> bool {
    failure::start_error(error).is_none_or(|error| match error {
        HttpError::Client(error) => !error.is_connect(),
        other => failure::denial(other).is_none(),
    })
}

impl Program {
    /// One start should do for any revision. But some older servers crash on the stateless one's
    /// first request, and a stateless one that is slow to start is taken for an older one.
    async fn open(&self, name: &str, listener: Listener) -> anyhow::Result<Session> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let error = match self.start(name, listener.clone(), either).await {
            Ok(session) => return Ok(session),
            Err(error) => error,
        };
        for lifecycle in [ClientLifecycleMode::Initialize, stateless()] {
            if let Ok(session) = self.start(name, listener.clone(), lifecycle).await {
                return Ok(session);
            }
        }
        Err(error)
    }

    async fn start(
        &self,
        name: &str,
        listener: Listener,
        lifecycle: ClientLifecycleMode,
    ) -> anyhow::Result<Session> {
        let mut child = process::command(&self.command, &self.dir);
        child.envs(self.env.iter().cloned()).kill_on_drop(true);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { child.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let program = self.command.first().map_or("", |program| program);
        let (transport, stderr) = TokioChildProcess::builder(child)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start `{program}`"))?;
        let log = task::spawn_for_result(drain(name.to_owned(), stderr));
        match listener.serve_with_lifecycle(transport, lifecycle).await {
            Ok(session) => Ok(session),
            Err(error) => match timeout(Duration::from_secs(1), log).await {
                Ok(Ok(said)) if !said.is_empty() => Err(anyhow!("{error}; it said: {said}")),
                _ => Err(error.into()),
            },
        }
    }
}

/// Logs a server's stderr, so that it never blocks on a full pipe. Returns the end of it.
async fn drain(server: String, stderr: Option<ChildStderr>) -> String {
    const KEPT: usize = 600;
    let Some(mut stderr) = stderr.map(BufReader::new) else {
        return String::new();
    };
    let (mut line, mut last) = (Vec::new(), String::new());
    while let Ok(1..) = (&mut stderr)
        .take(1 << 16)
        .read_until(b'\n', &mut line)
        .await
    {
        let text = String::from_utf8_lossy(&line);
        tracing::debug!(server, "{}", text.trim_end());
        last += &text;
        last.drain(..last.floor_char_boundary(last.len().saturating_sub(KEPT)));
        line.clear();
    }
    excerpt(&last, KEPT)
}
