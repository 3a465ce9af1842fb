//! One webhook trigger: from a request that reached its path to a stored run.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use nightdesk_core::event::Event;
use nightdesk_core::slow;
use nightdesk_core::submission::{Dedupe, Health, Receipt};
use nightdesk_core::template::TemplateError;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Size;
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use nightdesk_host::intake::{Intake, RunResult};
use serde_json::Value;

use super::body::Memory;
use super::config::{Scheme, WebhookConfig};
use super::headers::Headers;
use super::payload::Document;
use super::refusal::Refusal;
use super::sender::{Envelope, NoEvent, interpret, reply};
use super::verify::{Claim, Verifier};
use super::waiting::Waiting;
use crate::facts::Facts;

const MAX_ID_BYTES: usize = 255;
const MAX_REASON_CHARS: usize = 200;
/// Anyone can cause a refusal, so refusals must not be able to fill the log or the store.
const REFUSAL_NOTE_INTERVAL: Duration = Duration::from_mins(1);

pub struct Hook {
    name: String,
    pub(super) path: String,
    config: WebhookConfig,
    verifier: Verifier,
    clock: Arc<dyn Clock>,
    intake: Arc<dyn Intake>,
    refusal_noted: Mutex<Option<Instant>>,
}

/// What a trigger made of a verified request.
pub(super) enum Taken {
    Receipt(Receipt),
    Challenge(String),
}

impl Hook {
    pub fn connect(
        name: &str,
        config: &WebhookConfig,
        environment: &Environment,
        intake: Arc<dyn Intake>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            path: config.path(name),
            config: config.clone(),
            verifier: Verifier::new(config, environment)?,
            clock: environment.clock.clone(),
            intake,
            refusal_noted: Mutex::default(),
        })
    }

    pub(super) fn max_body(&self) -> Size {
        self.config.max_body()
    }

    pub(super) fn waits(&self) -> bool {
        self.config.wait.is_some()
    }

    pub(super) fn claim(&self, headers: Headers) -> Result<Claim, Refusal> {
        self.verifier.claim(headers, self.clock.now())
    }

    pub(super) async fn take(
        &self,
        claim: &Claim,
        headers: Headers<'_>,
        body: Bytes,
        memory: &Memory,
    ) -> Result<Taken, Refusal> {
        if body.len() > self.max_body().0 {
            return Err(Refusal::TooLarge(self.max_body()));
        }
        let is_large = body.len() >= slow::LARGE_BYTES;
        slow::run_if(is_large, || self.verifier.confirm(claim, &body))?;
        let wraps_json = matches!(
            self.config.verify,
            Scheme::GitHub | Scheme::Gitea | Scheme::Forgejo | Scheme::Slack
        );
        let content_type = headers.get("Content-Type").unwrap_or_default();
        let document = slow::run_if(is_large, || Document::new(content_type, &body, wraps_json))?;
        let _turn = memory.turn(document.weight()).await;
        let mut payload = slow::run_if(is_large, || document.parse())?;
        drop(document);
        drop(body);
        self.intake.report(Health::Good).await;
        if let Some(reply) = reply(&self.config, &payload)
            && self.intake.reply(reply).await?
        {
            let reason = "it answers a request".to_owned();
            return Ok(Taken::Receipt(Receipt::Unwanted { reason }));
        }
        match interpret(
            &self.config,
            Envelope::of(&self.config, headers),
            &mut payload,
        ) {
            Ok(facts) => self.submit(facts, payload).await.map(Taken::Receipt),
            Err(NoEvent::Challenge(challenge)) => Ok(Taken::Challenge(challenge)),
            Err(NoEvent::Ignored(reason)) => Ok(Taken::Receipt(Receipt::Unwanted { reason })),
            Err(NoEvent::Unwanted(reason)) => {
                self.record(&reason).await;
                Ok(Taken::Receipt(Receipt::Unwanted { reason }))
            }
        }
    }

    /// What has become of the run, if this trigger has its callers wait.
    pub(super) async fn result(&self, receipt: &Receipt, waiting: &Waiting) -> Option<RunResult> {
        let (Receipt::Stored { run } | Receipt::SeenBefore { run }) = receipt else {
            return None;
        };
        let (run, most) = (run.parse().ok()?, self.config.wait?.0);
        Some(waiting.until_ended(run, &*self.intake, most).await)
    }

    async fn submit(&self, facts: Facts, payload: Value) -> Result<Receipt, Refusal> {
        if facts.id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
            let reason = format!("the delivery id is longer than {MAX_ID_BYTES} bytes");
            return Err(Refusal::Unreadable(reason));
        }
        let mut submission = facts.into_submission(&self.name, self.clock.now(), payload);
        let templated = self.templated_dedupe(&submission.event);
        if let Ok(Some(dedupe)) = &templated {
            submission.dedupe = Some(dedupe.clone());
        }
        let receipt = self.intake.submit(submission).await?;
        if let (Err(error), Receipt::Stored { .. }) = (templated, &receipt) {
            let text = format!(
                "The `dedupe` template of the trigger {} fails, so repeats start runs: {error}",
                self.name
            );
            if let Err(error) = self.intake.alert(&text).await {
                tracing::warn!(trigger = self.name, %error, "{text}");
            }
        }
        Ok(receipt)
    }

    fn templated_dedupe(&self, event: &Event) -> Result<Option<Dedupe>, TemplateError> {
        let Some(template) = &self.config.dedupe else {
            return Ok(None);
        };
        let key = template.render_name(&event.scope())?;
        Ok(key.map(|key| Dedupe {
            key: hex::encode(digest(&SHA256, key.as_bytes())),
            lasts: self.config.dedupe_for().0,
        }))
    }

    /// Lets the operator see that, say, the sender has the wrong secret.
    pub(super) async fn note(&self, refusal: &Refusal) {
        if self.is_note_due() {
            tracing::warn!(trigger = self.name, "refused a request: {refusal}");
            self.record(&format!("refused a request: {refusal}")).await;
        }
    }

    fn is_note_due(&self) -> bool {
        let mut noted = (self.refusal_noted.lock()).unwrap_or_else(PoisonError::into_inner);
        noted.take_if(|time| time.elapsed() >= REFUSAL_NOTE_INTERVAL);
        let is_due = noted.is_none();
        noted.get_or_insert_with(Instant::now);
        is_due
    }

    /// Nothing is lost if this fails, so the sender's answer does not depend on it.
    async fn record(&self, reason: &str) {
        let reason = excerpt(reason, MAX_REASON_CHARS);
        if let Err(error) = self.intake.reject(&reason, None).await {
            tracing::debug!(trigger = self.name, %error, "cannot record: {reason}");
        }
    }
}
