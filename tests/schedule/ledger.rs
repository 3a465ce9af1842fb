//! An intake in memory, for testing a source without the daemon.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::chat::{ChatReply, Press, Pressed};
use nightdesk_core::id::RunId;
use nightdesk_core::submission::{Dedupe, Ended, Health, Likeness, Receipt, Response, Submission};
use nightdesk_host::intake::{Intake, IntakeError, RunResult};
use nightdesk_host::source::Source;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::support::eventually;

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
pub struct Entries {
    pub runs: Vec<Submission>,
    pub repeats: usize,
    pub rejections: Vec<String>,
    pub responses: Vec<Response>,
    pub alerts: Vec<String>,
    pub health: Vec<Health>,
    pub cursor: Option<Value>,
    pub ended: Vec<Ended>,
    pub is_busy: bool,
    pub restored: Option<Timestamp>,
    /// How many submissions to turn away.
    pub refusals: usize,
    keys: HashSet<String>,
}

impl Entries {
    /// This field of each run's payload.
    pub fn field(&self, name: &str) -> Vec<Value> {
        let payloads = self.runs.iter().map(|run| &run.event.payload);
        payloads.map(|payload| payload[name].clone()).collect()
    }

    pub fn is_good(&self) -> bool {
        self.health.last() == Some(&Health::Good)
    }

    fn advance(&mut self, cursor: Option<Value>) {
        self.cursor = cursor.or(self.cursor.take());
    }
}

impl Ledger {
    pub fn read(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Entries) -> bool) {
        eventually(what, async || holds(&self.read()).then_some(())).await;
    }

    /// Dropping the handle ends the source as abruptly as a crash.
    pub fn watch(self: &Arc<Self>, source: Arc<dyn Source>) -> AbortOnDropHandle<()> {
        let intake = self.clone();
        let watching = async move { source.watch(intake, CancellationToken::new()).await };
        AbortOnDropHandle::new(tokio::spawn(watching))
    }
}

#[async_trait]
impl Intake for Ledger {
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError> {
        let mut entries = self.read();
        if entries.refusals > 0 {
            entries.refusals -= 1;
            return Err(IntakeError::BacklogFull);
        }
        entries.advance(submission.cursor.clone());
        let run = submission.dedupe.clone().expect("a dedupe key").key;
        if !entries.keys.insert(run.clone()) {
            entries.repeats += 1;
            return Ok(Receipt::SeenBefore { run });
        }
        entries.runs.push(submission);
        Ok(Receipt::Stored { run })
    }

    async fn is_settled(&self, submission: Submission) -> Result<bool, IntakeError> {
        Ok(self.read().keys.contains(&submission.dedupe.unwrap().key))
    }

    async fn leave_alone(&self, items: &[Dedupe]) -> Result<(), IntakeError> {
        (self.read().keys).extend(items.iter().map(|item| item.key.clone()));
        Ok(())
    }

    async fn result(&self, _: RunId) -> Result<RunResult, IntakeError> {
        unreachable!("only a webhook has a caller")
    }

    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        let mut entries = self.read();
        entries.rejections.push(reason.to_owned());
        entries.advance(cursor);
        Ok(())
    }

    async fn turn_away(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        self.alert(reason).await?;
        self.reject(reason, cursor).await
    }

    async fn restored(&self) -> Result<Option<Timestamp>, IntakeError> {
        Ok(self.read().restored)
    }

    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError> {
        let mut entries = self.read();
        entries.responses.push(response);
        entries.advance(cursor);
        Ok(())
    }

    async fn reply(&self, _: ChatReply) -> Result<bool, IntakeError> {
        Ok(false)
    }

    async fn press(&self, _: Press) -> Result<Pressed, IntakeError> {
        unreachable!("only a chat has buttons")
    }

    async fn cursor(
        &self,
        _: &(dyn for<'a> Fn(&'a Value) -> Likeness + Sync),
    ) -> Result<Option<Value>, IntakeError> {
        Ok(self.read().cursor.clone())
    }

    async fn move_cursor(&self, cursor: Value) -> Result<(), IntakeError> {
        self.read().advance(Some(cursor));
        Ok(())
    }

    async fn is_busy(&self) -> Result<bool, IntakeError> {
        Ok(self.read().is_busy)
    }

    async fn ended(&self) -> Result<Vec<Ended>, IntakeError> {
        Ok(self.read().ended.clone())
    }

    async fn acknowledge(&self, ended: &Ended) -> Result<(), IntakeError> {
        self.read().ended.retain(|other| other != ended);
        Ok(())
    }

    async fn report(&self, health: Health) {
        self.read().health.push(health);
    }

    async fn alert(&self, text: &str) -> Result<(), IntakeError> {
        self.read().alerts.push(text.to_owned());
        Ok(())
    }
}
