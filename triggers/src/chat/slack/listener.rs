//! Keeps a socket to Slack open, and acknowledges each envelope once it is stored.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use nightdesk_core::submission::Health;
use nightdesk_core::text::excerpt;
use nightdesk_host::clock::Clock;
use nightdesk_host::intake::{Intake, IntakeError};
use nightdesk_host::source::Source;
use nightdesk_host::task;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::api::WebApi;
use super::socket::{Frame, Socket};
use super::{message, press};
use crate::chat::allow::UserId;
use crate::chat::fault::{Backoff, Fault};
use crate::chat::filter::Filter;
use crate::chat::inbox::Inbox;

/// Slack closes a socket ten seconds after its warning, but may leave the connection open.
const LAST_WORDS: Duration = Duration::from_secs(30);
/// After a socket that lasted this long, the next one is opened without a longer pause.
const STEADY: Duration = Duration::from_secs(10);
/// Those of `deploy/slack-app.yaml` without which messages go unheard or unanswered.
const SCOPES: [&str; 5] = [
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "groups:history",
    "im:history",
];

#[derive(Clone)]
pub struct Listener {
    pub trigger: String,
    pub api: Arc<WebApi>,
    pub allow: Vec<UserId>,
    pub mentions_only: bool,
    pub clock: Arc<dyn Clock>,
}

impl Listener {
    async fn keep_listening(&self, inbox: Inbox) {
        let (mut backoff, mut leaving) = (Backoff::default(), JoinSet::new());
        loop {
            let opened = Instant::now();
            let fault = match self.one_socket(&inbox).await {
                // Events come on it until Slack closes it, while the next one is opened.
                Ok(mut socket) => {
                    let (listener, inbox) = (self.clone(), inbox.clone());
                    leaving.spawn(timeout(LAST_WORDS, async move {
                        while listener.listen(&mut socket, &inbox).await.is_ok() {}
                    }));
                    None
                }
                Err(fault) => Some(fault),
            };
            while leaving.try_join_next().is_some() {}
            if opened.elapsed() >= STEADY {
                backoff = Backoff::default();
            }
            backoff.pause(fault, &*inbox.intake).await;
        }
    }

    /// Gives the socket back when Slack asks for a new one.
    async fn one_socket(&self, inbox: &Inbox) -> Result<Socket, Fault> {
        let url = self.api.socket_url().await?;
        let mut socket = Socket::open(&self.api.api.client, url).await?;
        self.listen(&mut socket, inbox).await?;
        Ok(socket)
    }

    /// Returns `Ok` when Slack asks for a new socket.
    async fn listen(&self, socket: &mut Socket, inbox: &Inbox) -> Result<(), Fault> {
        loop {
            let frame = socket.next().await?;
            match (&*frame.kind, &frame.envelope_id) {
                ("hello", _) => inbox.intake.report(Health::Good).await,
                ("disconnect", _) => return disconnection(frame.reason.as_deref()),
                (_, Some(id)) => match self.take(&frame, inbox).await {
                    Ok(()) => {
                        socket.acknowledge(id).await?;
                        inbox.intake.report(Health::Good).await;
                    }
                    // Slack offers it again. The socket stays, since presses make room in a backlog.
                    Err(error) => inbox.intake.report(Fault::from(error).health()).await,
                },
                (_, None) => {}
            }
        }
    }

    async fn take(&self, frame: &Frame, inbox: &Inbox) -> Result<(), IntakeError> {
        let text = frame.payload.as_ref().map_or("null", |json| json.get());
        let mut payload = match crate::json::parse(text) {
            Ok(payload) => payload,
            Err(unfit) => {
                let reason = format!("an envelope from Slack {unfit}");
                return inbox.intake.reject(&reason, None).await;
            }
        };
        match &*frame.kind {
            "events_api" => {
                if let Some(reply) = message::reply(&payload)
                    && inbox.intake.reply(reply).await?
                {
                    return Ok(());
                }
                let filter = Filter {
                    allow: &self.allow,
                    mentions_only: self.mentions_only,
                };
                let meaning = message::read(&mut payload, filter);
                inbox.take(meaning, payload).await
            }
            "interactive" => {
                if let Some(press) = press::read(&payload) {
                    let pressed = inbox.press(press).await;
                    // The acknowledgement cannot wait for the Web API.
                    task::spawn(press::show(self.api.clone(), payload, pressed));
                }
                Ok(())
            }
            other => {
                let reason = format!("Slack's {} are not supported", excerpt(other, 50));
                inbox.intake.reject(&reason, None).await
            }
        }
    }
}

fn disconnection(reason: Option<&str>) -> Result<(), Fault> {
    match reason {
        Some("link_disabled") => Err(Fault::Lasting(
            "Socket Mode is switched off; switch it on in the Slack app's settings".to_owned(),
        )),
        Some("too_many_websockets") => Err(Fault::passing(
            "the Slack app has too many sockets; another program may be using its `app_token`",
        )),
        _ => Ok(()),
    }
}

#[async_trait]
impl Source for Listener {
    async fn watch(&self, intake: Arc<dyn Intake>, stop: CancellationToken) {
        let inbox = Inbox {
            trigger: self.trigger.clone(),
            clock: self.clock.clone(),
            intake,
        };
        stop.run_until_cancelled(self.keep_listening(inbox)).await;
    }

    /// Opens no socket, which would take events away from a running daemon.
    async fn probe(&self) -> anyhow::Result<()> {
        self.api.socket_url().await?;
        let answer = self.api.call("auth.test", &json!({})).await?;
        let granted = answer.headers.get("x-oauth-scopes");
        if let Some(granted) = granted.and_then(|scopes| scopes.to_str().ok()) {
            let lacks = |scope: &&str| !granted.split(',').any(|it| it.trim() == *scope);
            let missing = Vec::from_iter(SCOPES.into_iter().filter(lacks));
            ensure!(
                missing.is_empty(),
                "the bot lacks the scopes {}; add them, and install the app again",
                missing.join(", ")
            );
        }
        Ok(())
    }
}
