//! One session with a server.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nightdesk_core::text::excerpt;
use nightdesk_host::process;
use reqwest::header::HeaderMap;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientHandler, RoleClient};
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use url::Url;

pub type Session = RunningService<RoleClient, Listener>;

pub enum Endpoint {
    Child {
        command: Vec<String>,
        env: Vec<(String, String)>,
        dir: PathBuf,
    },
    Http {
        url: Url,
        headers: HeaderMap,
        client: reqwest::Client,
    },
}

impl Endpoint {
    /// Speaks the stateless protocol, or the older one with a handshake, as the server does.
    pub async fn open(&self, name: &str, listener: Listener) -> Result<Session> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        match self {
            Self::Http {
                url,
                headers,
                client,
            } => {
                let headers = headers
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone()));
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.collect());
                let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
                let opened = listener.serve_with_lifecycle(transport, lifecycle).await;
                opened.map_err(|error| anyhow!(self.describe(&error)))
            }
            Self::Child { command, env, dir } => {
                let mut child = process::command(command, dir);
                child.envs(env.iter().cloned()).kill_on_drop(true);
                // SAFETY: the closure makes one system call and allocates nothing.
                unsafe {
                    child.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?))
                };
                let (transport, stderr) = TokioChildProcess::builder(child)
                    .stderr(Stdio::piped())
                    .spawn()
                    .with_context(|| {
                        format!(
                            "cannot start `{}`",
                            command.first().map_or("", |program| program)
                        )
                    })?;
                let log = tokio::spawn(drain(name.to_owned(), stderr));
                match listener.serve_with_lifecycle(transport, lifecycle).await {
                    Ok(session) => Ok(session),
                    Err(error) => match tokio::time::timeout(Duration::from_secs(1), log).await {
                        Ok(Ok(said)) if !said.is_empty() => {
                            Err(anyhow!("{error}; it said: {said}"))
                        }
                        _ => Err(error.into()),
                    },
                }
            }
        }
    }

    /// The error without the URL, which may hold a secret.
    pub fn describe(&self, error: &impl ToString) -> String {
        match self {
            Self::Http { url, .. } => error.to_string().replace(url.as_str(), "its `url`"),
            Self::Child { .. } => error.to_string(),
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

/// Receives the notification that a server's tools have changed.
#[derive(Clone, Default)]
pub struct Listener(Arc<AtomicBool>);

impl Listener {
    pub fn note_change(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn take_change(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("nightdesk", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(Default::default(), client)
    }
}
