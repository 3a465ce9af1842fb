//! Webhook triggers behind the real listener, with intakes that keep what they are given.

use std::sync::{Arc, LazyLock, Mutex};

use async_trait::async_trait;
use aws_lc_rs::hmac;
use nightdesk_core::chat::{ChatReply, Press, Pressed};
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::submission::{Dedupe, Ended, Health, Likeness, Receipt, Response, Submission};
use nightdesk_host::intake::{Intake, IntakeError, RunResult};
use nightdesk_triggers::webhook::{Hook, Hooks, WebhookConfig};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::{TestClock, TestEnvironment, problems};

pub const SECRET: &str = "a-shared-secret";
/// The rig's clock, in Unix seconds.
pub const NOW: i64 = 1_800_000_000;
pub const FORM: &str = "application/x-www-form-urlencoded";

/// Keeps no connection, because each test has its own runtime.
pub fn client() -> Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let builder = nightdesk_host::http::client().no_proxy();
        builder.pool_max_idle_per_host(0).build().unwrap()
    });
    CLIENT.clone()
}

pub fn hex_hmac(secret: &str, text: impl AsRef<[u8]>) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    hex::encode(hmac::sign(&key, text.as_ref()))
}

/// Requests as the vendors send them, signed with [`SECRET`].
pub trait Sending: Sized {
    fn github(self, name: &str, delivery: &str, body: impl Into<Vec<u8>>) -> Self;
    fn slack(self, now: i64, body: &Value) -> Self;
    fn telegram(self, body: &Value) -> Self;
    /// The status and the JSON that come back.
    async fn answer(self) -> (u16, Value);

    async fn status(self) -> u16 {
        self.answer().await.0
    }
}

impl Sending for RequestBuilder {
    fn github(self, name: &str, delivery: &str, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        self.header("X-GitHub-Event", name)
            .header("X-GitHub-Delivery", delivery)
            .header(
                "X-Hub-Signature-256",
                format!("sha256={}", hex_hmac(SECRET, &body)),
            )
            .body(body)
    }

    fn slack(self, now: i64, body: &Value) -> Self {
        let signature = hex_hmac(SECRET, format!("v0:{now}:{body}"));
        self.header("X-Slack-Request-Timestamp", now)
            .header("X-Slack-Signature", format!("v0={signature}"))
            .json(body)
    }

    fn telegram(self, body: &Value) -> Self {
        self.header("X-Telegram-Bot-Api-Secret-Token", SECRET)
            .json(body)
    }

    async fn answer(self) -> (u16, Value) {
        let response = self.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }
}

#[derive(Default)]
pub struct Kept {
    pub submissions: Vec<Submission>,
    pub rejections: Vec<String>,
    pub alerts: Vec<String>,
    /// A trigger whose submissions fail, and how.
    pub failing: Option<(&'static str, IntakeError)>,
}

pub struct Rig {
    pub address: String,
    pub hooks: Hooks,
    pub clock: Arc<TestClock>,
    pub environment: TestEnvironment,
    kept: Arc<Keeper>,
    _stop: DropGuard,
}

impl Rig {
    /// One trigger, called `in`.
    pub async fn new(config: Value) -> Self {
        Self::with(&[("in", config)]).await
    }

    pub async fn with(triggers: &[(&str, Value)]) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stop = CancellationToken::new();
        let mut rig = Self {
            address: listener.local_addr().unwrap().to_string(),
            hooks: Hooks::new(Vec::new()),
            clock: TestClock::at("2027-01-15T08:00:00Z"),
            environment: TestEnvironment::new(),
            kept: Arc::default(),
            _stop: stop.clone().drop_guard(),
        };
        rig.environment.environment.clock = rig.clock.clone();
        rig.configure(triggers);
        tokio::spawn(nightdesk::listener::serve(
            listener,
            rig.hooks.router(),
            stop,
        ));
        rig
    }

    pub fn configure(&self, triggers: &[(&str, Value)]) {
        let connect = |(name, config): &(&str, Value)| {
            let config: WebhookConfig = serde_json::from_value(config.clone()).unwrap();
            assert_eq!(problems(|found| config.check(found)), []);
            Hook::connect(
                name,
                &config,
                &self.environment.environment,
                self.kept.clone(),
            )
            .unwrap()
        };
        self.hooks.replace(triggers.iter().map(connect).collect());
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/hooks/{path}", self.address)
    }

    pub fn post(&self) -> RequestBuilder {
        self.post_to("in")
    }

    pub fn post_to(&self, path: &str) -> RequestBuilder {
        client().post(self.url(path))
    }

    pub fn kept(&self) -> std::sync::MutexGuard<'_, Kept> {
        self.kept.0.lock().unwrap()
    }

    pub fn last(&self) -> Event {
        self.kept().submissions.last().unwrap().event.clone()
    }
}

#[derive(Default)]
struct Keeper(Mutex<Kept>);

#[async_trait]
impl Intake for Keeper {
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError> {
        let mut kept = self.0.lock().unwrap();
        let trigger = &submission.event.trigger;
        if let Some((_, error)) = kept.failing.as_ref().filter(|(name, _)| name == trigger) {
            return Err(error.clone());
        }
        let is_same = |old: &Submission| {
            old.dedupe.is_some() && old.dedupe == submission.dedupe && old.event.trigger == *trigger
        };
        if let Some(index) = kept.submissions.iter().position(is_same) {
            let run = format!("run-{index}");
            return Ok(Receipt::SeenBefore { run });
        }
        let run = format!("run-{}", kept.submissions.len());
        kept.submissions.push(submission);
        Ok(Receipt::Stored { run })
    }

    async fn is_settled(&self, _: Submission) -> Result<bool, IntakeError> {
        unreachable!("only a schedule lists items")
    }

    async fn leave_alone(&self, _: &[Dedupe]) -> Result<(), IntakeError> {
        unreachable!("only a schedule lists items")
    }

    async fn result(&self, _: RunId) -> Result<RunResult, IntakeError> {
        Ok(RunResult::Pending)
    }

    async fn reject(&self, reason: &str, _: Option<Value>) -> Result<(), IntakeError> {
        self.0.lock().unwrap().rejections.push(reason.to_owned());
        Ok(())
    }

    async fn alert(&self, text: &str) -> Result<(), IntakeError> {
        self.0.lock().unwrap().alerts.push(text.to_owned());
        Ok(())
    }

    async fn report(&self, _: Health) {}

    async fn turn_away(&self, _: &str, _: Option<Value>) -> Result<(), IntakeError> {
        unreachable!("a webhook tells its sender")
    }

    async fn restored(&self) -> Result<Option<jiff::Timestamp>, IntakeError> {
        unreachable!("a webhook has no cursor")
    }

    async fn respond(&self, _: Response, _: Option<Value>) -> Result<(), IntakeError> {
        unreachable!("a webhook answers no request")
    }

    async fn reply(&self, _: ChatReply) -> Result<bool, IntakeError> {
        Ok(false)
    }

    async fn press(&self, _: Press) -> Result<Pressed, IntakeError> {
        unreachable!("a webhook reads no presses")
    }

    async fn cursor(
        &self,
        _: &(dyn for<'a> Fn(&'a Value) -> Likeness + Sync),
    ) -> Result<Option<Value>, IntakeError> {
        unreachable!("a webhook has no cursor")
    }

    async fn move_cursor(&self, _: Value) -> Result<(), IntakeError> {
        unreachable!("a webhook has no cursor")
    }

    async fn is_busy(&self) -> Result<bool, IntakeError> {
        unreachable!("a webhook does not wait for its runs")
    }

    async fn ended(&self) -> Result<Vec<Ended>, IntakeError> {
        unreachable!("a webhook does not wait for its runs")
    }

    async fn acknowledge(&self, _: &Ended) -> Result<(), IntakeError> {
        unreachable!("a webhook does not wait for its runs")
    }
}
