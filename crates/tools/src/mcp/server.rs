//! Keeps one server reachable: starts it when it is needed, and again when it dies or hangs.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::BoxFuture;
use nightdesk_host::commands::Commands;
use nightdesk_host::headers;
use nightdesk_host::task;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, InputRequiredResult, Tool,
};
use rmcp::service::ClientCacheConfig;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::Endpoint;
use super::failure::{CallError, Denial, TOO_LARGE};
use super::link::Link;
use super::listener::{Changes, Listener};
use super::oauth::OAuth;
use super::open_call::{Heard, OpenCall, Question};

/// A launcher such as `npx` may have to download the server first.
const START: Duration = Duration::from_secs(45);
/// How long a failed start is remembered, so that a busy daemon does not start it in a loop.
const REST: Duration = Duration::from_secs(2);
/// How long a call is kept open for a person's answer, at the least.
const HOLD: Duration = Duration::from_hours(24);
/// One without a token, one with, and one with more scopes.
const MAX_TRIES: usize = 3;

pub struct Server {
    pub name: String,
    pub changes: Changes,
    endpoint: Endpoint,
    oauth: Option<Arc<OAuth>>,
    commands: Arc<Commands>,
    state: Mutex<State>,
    held: std::sync::Mutex<HashMap<u64, Held>>,
}

enum State {
    Idle,
    Up(Arc<Link>),
    Failed { at: Instant, why: String },
}

/// A call that waits for a person.
struct Held {
    call: OpenCall,
    question: Question,
    since: Instant,
}

pub struct Listing {
    pub tools: Vec<Tool>,
    /// How long the server says that it holds.
    pub life: Option<Duration>,
    pub instructions: Option<String>,
}

pub enum Reply {
    Done(CallToolResult),
    /// The request has ended, and is to be made again with what this asks for.
    Again(InputRequiredResult),
    /// The request is still open, under this number, and waits for [`Server::answer`].
    Question(u64, Value),
}

/// What came of an answer to an open call's question.
pub enum Answered {
    Taken(Result<Reply, CallError>),
    /// The call has gone well without it.
    TooLate(CallToolResult),
    /// The call has failed meanwhile, or was open in another process.
    Gone,
}

impl Server {
    pub fn new(
        name: &str,
        endpoint: Endpoint,
        oauth: Option<Arc<OAuth>>,
        commands: Arc<Commands>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            changes: Changes::default(),
            state: Mutex::new(State::Idle),
            held: std::sync::Mutex::default(),
            endpoint,
            oauth,
            commands,
        })
    }

    pub fn list<'a>(self: &'a Arc<Self>) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(async move {
            let name = &self.name;
            let listed = self.authorized(|| self.list_once()).await;
            listed.map_err(|error| match error {
                CallError::Unreachable(error) => error,
                CallError::Denied(denial) => anyhow!(self.explain(&denial)),
                other => anyhow!("the MCP server `{name}` did not list its tools: {other}"),
            })
        })
    }

    /// What the server says to a request without a token.
    pub fn challenge<'a>(self: &'a Arc<Self>) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            match self.list_once().await {
                Err(CallError::Denied(denial)) => denial.challenge,
                _ => None,
            }
        })
    }

    pub async fn call(
        self: &Arc<Self>,
        request: CallToolRequestParams,
    ) -> Result<Reply, CallError> {
        self.authorized(|| self.call_once(request.clone())).await
    }

    pub async fn answer(&self, number: u64, response: Value) -> Answered {
        if let Err(error) = self.take_token().await {
            return Answered::Taken(Err(CallError::Unreachable(error)));
        }
        let Some(Held {
            mut call, question, ..
        }) = self.held().remove(&number)
        else {
            return Answered::Gone;
        };
        match call.answer(question, response).await {
            (Heard::End(Ok(result)), false) if result.is_error != Some(true) => {
                Answered::TooLate(result)
            }
            (Heard::End(_), false) => Answered::Gone,
            // Whatever the error says, the tool has been at work.
            (heard, _) => Answered::Taken(self.hear(call, heard).map_err(|error| match error {
                ServiceError::McpError(error) => CallError::Failed(error.message.into_owned()),
                ServiceError::ResponseTooLarge { .. } => CallError::Failed(TOO_LARGE.to_owned()),
                other => CallError::Lost(self.endpoint.describe(&other)),
            })),
        }
    }

    /// Has requests carry a token that is still good, and gives it. Fails if that takes a login.
    pub fn take_token(&self) -> BoxFuture<'_, Result<Option<String>>> {
        Box::pin(async move {
            let Some(oauth) = &self.oauth else {
                return Ok(None);
            };
            let token = oauth.token().await?;
            self.use_token(token.clone());
            Ok(token)
        })
    }

    pub fn explain(&self, denial: &Denial) -> String {
        let (name, status) = (&self.name, denial.status);
        let offers_oauth =
            (denial.challenge.as_ref()).is_some_and(|it| it.contains("resource_metadata"));
        let remedy = match self.oauth {
            Some(_) => "its account may not do this",
            None if offers_oauth => "check its `headers`, or give it `oauth = {}`",
            None => "check its `headers`",
        };
        format!("the MCP server `{name}` refused the credential with HTTP {status}; {remedy}")
    }

    /// A request that is denied has done nothing, so it is made again with a better token.
    async fn authorized<T, F>(&self, request: impl Fn() -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut token = self.take_token().await.map_err(CallError::Unreachable)?;
        let mut tries = 0;
        loop {
            let denial = match request().await {
                Err(CallError::Denied(denial)) => denial,
                other => return other,
            };
            tries += 1;
            if let (401, Endpoint::Http(remote)) = (denial.status, &self.endpoint) {
                headers::refuse(&remote.headers, &self.commands);
            }
            let Some(oauth) = self.oauth.as_ref().filter(|_| tries < MAX_TRIES) else {
                return Err(CallError::Denied(denial));
            };
            let better = oauth.after_denial(token, &denial, tries > 1).await;
            token = better.map_err(CallError::Unreachable)?;
            if token.is_none() {
                return Err(CallError::Denied(denial));
            }
            self.use_token(token.clone());
        }
    }

    async fn list_once(self: &Arc<Self>) -> Result<Listing, CallError> {
        let link = self.link().await?;
        link.subscribe();
        let Ok(listed) = timeout(START, link.session.list_all_tools_with_cache_hint()).await else {
            link.note_unanswered();
            return Err(CallError::Lost("it gave no answer".to_owned()));
        };
        let listed = listed.map_err(|error| self.failure(&link, &error))?;
        Ok(Listing {
            tools: listed.items,
            life: listed.ttl_ms.map(Duration::from_millis),
            instructions: (link.session.peer_info()).and_then(|peer| peer.instructions.clone()),
        })
    }

    async fn call_once(
        self: &Arc<Self>,
        request: CallToolRequestParams,
    ) -> Result<Reply, CallError> {
        let link = self.link().await?;
        let session = &link.session;
        let reply = if link.shook_hands {
            let started = OpenCall::start(session.peer(), &session.service().calls, request);
            let (call, heard) = link.watching(started).await;
            self.hear(call, heard)
        } else {
            let response = link.watching(session.call_tool_once(request)).await;
            response.and_then(|response| match response {
                CallToolResponse::Complete(result) => Ok(Reply::Done(result)),
                CallToolResponse::InputRequired(wanted) => Ok(Reply::Again(wanted)),
                _ => Err(ServiceError::UnexpectedResponse),
            })
        };
        reply.map_err(|error| self.failure(&link, &error))
    }

    fn hear(&self, call: OpenCall, heard: Heard) -> Result<Reply, ServiceError> {
        let question = match heard {
            Heard::End(result) => return result.map(Reply::Done),
            Heard::Question(question) => question,
        };
        // Random, so that no other process knows it, and short enough for any reader of JSON.
        let number = fastrand::u64(..1 << 53);
        let (request, since) = (question.request.clone(), Instant::now());
        let mut held = self.held();
        held.retain(|_, other| other.since.elapsed() < HOLD);
        held.insert(
            number,
            Held {
                call,
                question,
                since,
            },
        );
        Ok(Reply::Question(number, request))
    }

    fn failure(&self, link: &Link, error: &ServiceError) -> CallError {
        if !matches!(error, ServiceError::McpError(_)) {
            link.note_unanswered();
        }
        CallError::of(error, self.endpoint.describe(error))
    }

    fn use_token(&self, token: Option<String>) {
        if let Endpoint::Http(remote) = &self.endpoint {
            remote.client.use_token(token);
        }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<u64, Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// In a task of its own, so that a start is not abandoned with the call that caused it.
    async fn link(self: &Arc<Self>) -> Result<Arc<Link>, CallError> {
        let server = self.clone();
        let link = task::spawn_for_result(async move { server.reconnect().await }).await;
        let link = link.unwrap_or_else(|error| Err(CallError::Unreachable(error.into())));
        link.map_err(|error| match error {
            CallError::Unreachable(error) => CallError::Unreachable(
                error.context(format!("the MCP server `{}` is not available", self.name)),
            ),
            other => other,
        })
    }

    async fn reconnect(&self) -> Result<Arc<Link>, CallError> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(link) if link.is_alive().await => return Ok(link.clone()),
            State::Up(_) => tracing::warn!(
                server = self.name,
                "restarting an MCP server that is dead or hung"
            ),
            State::Failed { at, why } if at.elapsed() < REST => {
                return Err(CallError::Unreachable(anyhow!("{why}")));
            }
            State::Failed { .. } | State::Idle => {}
        }
        if matches!(std::mem::replace(&mut *state, State::Idle), State::Up(_)) {
            self.changes.note();
        }
        let listener = Listener {
            changes: self.changes.clone(),
            calls: Arc::default(),
        };
        let opened = timeout(START, self.endpoint.open(&self.name, listener)).await;
        let silent = |_| {
            Err(CallError::Unreachable(anyhow!(
                "it did not answer within {START:?}"
            )))
        };
        let session = opened.unwrap_or_else(silent).inspect_err(|error| {
            if !matches!(error, CallError::Denied(_)) {
                let (at, why) = (Instant::now(), error.to_string());
                *state = State::Failed { at, why };
            }
        })?;
        // The catalogue is the one cache.
        session
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        let link = Arc::new(Link::new(
            session,
            matches!(self.endpoint, Endpoint::Http(_)),
        ));
        *state = State::Up(link.clone());
        Ok(link)
    }
}
