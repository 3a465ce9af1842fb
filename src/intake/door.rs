//! The daemon's side of a trigger's [`Intake`].

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::store::{Op, StoreError};
use nightdesk_core::submission::{Ended, Health, Likeness, Receipt, Response, Submission};
use nightdesk_core::text::excerpt;
use nightdesk_host::intake::{Intake, IntakeError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::admit::Admission;
use super::reply::{self, Reply};
use super::{busy, renames, review};
use crate::config::TriggerKind;
use crate::desk::Desk;
use crate::outbox::alerts::Alert;
use crate::people::{AnswerError, quote};

const REJECTIONS_LAST: Duration = Duration::from_hours(7 * 24);
/// A backlog with this much room is not counted again for a second.
const AMPLE_ROOM: u64 = 20_000;

pub struct Door {
    desk: Arc<Desk>,
    trigger: String,
    roomy_until: Mutex<Instant>,
}

/// Something that started no run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub reason: String,
}

impl Door {
    pub fn new(desk: Arc<Desk>, trigger: &str) -> Arc<Self> {
        Arc::new(Self {
            desk,
            trigger: trigger.to_owned(),
            roomy_until: Mutex::new(Instant::now()),
        })
    }

    async fn has_room(&self, limit: u64) -> Result<bool, StoreError> {
        let roomy_until = || {
            self.roomy_until
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if Instant::now() < *roomy_until() {
            return Ok(true);
        }
        let room = limit.saturating_sub(self.desk.store.unfinished(None).await?);
        if room >= AMPLE_ROOM {
            *roomy_until() = Instant::now() + Duration::from_secs(1);
        }
        Ok(room > 0)
    }

    async fn admit(&self, submission: Submission) -> Result<Option<Receipt>, StoreError> {
        let parts = self.desk.parts();
        let gone = || StoreError::Unreadable("the trigger has just left the config".to_owned());
        let trigger = parts.config.triggers.get(&self.trigger).ok_or_else(gone)?;
        let limit = parts.config.daemon.backlog;
        let has_room = self.has_room(limit).await?;
        let receipt = Admission::new(&self.desk, trigger, submission)
            .settle(has_room)
            .await?;
        if receipt.is_none() {
            let text = format!(
                "{limit} runs are unfinished, so new events are turned away. `nightdesk status` shows what holds them up."
            );
            let until = self.desk.now() + Duration::from_hours(1);
            Alert::new("backlog", "The backlog is full", text)
                .raise_once(&self.desk, Some(until))
                .await?;
        }
        Ok(receipt)
    }

    fn cursor_op(&self, cursor: Option<Value>) -> Option<Op> {
        cursor.map(|cursor| Op::put(keys::cursor(&self.trigger), &cursor, None))
    }

    /// `ops` go in the same commit.
    async fn record(
        &self,
        reason: &str,
        cursor: Option<Value>,
        mut ops: Vec<Op>,
    ) -> Result<(), IntakeError> {
        let rejection = Rejection {
            time: self.desk.now(),
            reason: self.shown(reason),
        };
        tracing::info!(
            trigger = self.trigger,
            reason = rejection.reason,
            "no run started"
        );
        // Counted down, so that a scan finds the newest first.
        let key =
            keys::rejections(&self.trigger).and(format_args!("{:032x}", !self.desk.new_id().0));
        ops.push(Op::put(
            key,
            &rejection,
            Some(rejection.time + REJECTIONS_LAST),
        ));
        ops.extend(self.cursor_op(cursor));
        Ok(self.desk.commit(ops).await?)
    }

    fn shown(&self, reason: &str) -> String {
        excerpt(&self.desk.environment.secrets.mask(reason), 500)
    }
}

#[async_trait]
impl Intake for Door {
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError> {
        self.desk.pulses.heard(&self.trigger, self.desk.now());
        let admitted = self
            .admit(submission)
            .await
            .inspect_err(|error| self.desk.note_store(Some(error)));
        admitted?.ok_or(IntakeError::BacklogFull)
    }

    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        self.record(reason, cursor, Vec::new()).await
    }

    async fn turn_away(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        let name = &self.trigger;
        let alert = Alert::new(
            format!("turned away {name}"),
            format!("The trigger {name} turned something away"),
            format!(
                "`{name}` started no run for this:\n\n{}",
                quote(&self.shown(reason))
            ),
        );
        self.record(reason, cursor, vec![alert.daily().raise(&self.desk)])
            .await
    }

    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError> {
        let (refusal, explanation) = match reply::read(&self.desk, &response).await? {
            Reply::Refused(refusal, explanation) => (refusal, explanation),
            Reply::Decides(mut ops) => {
                ops.extend(self.cursor_op(cursor.clone()));
                match self.desk.commit(ops).await {
                    Err(StoreError::Conflict(_) | StoreError::Ended(_)) => {
                        (AnswerError::NotOpen(response.request.clone()), Vec::new())
                    }
                    committed => return Ok(committed?),
                }
            }
        };
        let Response {
            sender, request, ..
        } = response;
        let reason = format!("a reply from {sender} to request {request} was not taken: {refusal}");
        self.record(&reason, cursor, explanation).await
    }

    async fn cursor(
        &self,
        likeness: &(dyn for<'a> Fn(&'a Value) -> Likeness + Sync),
    ) -> Result<Option<Value>, IntakeError> {
        Ok(
            match self
                .desk
                .store
                .document(&keys::cursor(&self.trigger))
                .await?
            {
                None => renames::take_over(&self.desk, &self.trigger, likeness).await?,
                own => own,
            },
        )
    }

    async fn move_cursor(&self, cursor: Value) -> Result<(), IntakeError> {
        Ok(self
            .desk
            .commit(Vec::from_iter(self.cursor_op(Some(cursor))))
            .await?)
    }

    async fn restored(&self) -> Result<Option<Timestamp>, IntakeError> {
        Ok(self.desk.store.document(&keys::restored()).await?)
    }

    async fn is_busy(&self) -> Result<bool, IntakeError> {
        let parts = self.desk.parts();
        Ok(
            match parts.config.triggers.get(&self.trigger).map(|it| &it.kind) {
                Some(TriggerKind::Schedule(_)) => {
                    busy::schedule_is_busy(&self.desk, &self.trigger).await?
                }
                _ => self.desk.store.unfinished(Some(&self.trigger)).await? > 0,
            },
        )
    }

    async fn ended(&self) -> Result<Vec<Ended>, IntakeError> {
        Ok(self
            .desk
            .store
            .documents(&keys::endings(&self.trigger), 200)
            .await?)
    }

    async fn acknowledge(&self, ended: &Ended) -> Result<(), IntakeError> {
        Ok(self
            .desk
            .commit([Op::Delete(keys::endings(&self.trigger).and(&ended.run))])
            .await?)
    }

    async fn report(&self, health: Health) {
        if self.desk.pulses.report(&self.trigger, health, &self.desk) {
            // If the store fails, the next regular review makes up for it.
            let _ = review(&self.desk, &self.trigger).await;
        }
    }

    async fn alert(&self, text: &str) -> Result<(), IntakeError> {
        let name = &self.trigger;
        let alert = Alert::new(
            format!("trigger {name} says"),
            format!("The trigger {name} needs a look"),
            text,
        );
        Ok(self.desk.commit([alert.raise(&self.desk)]).await?)
    }
}
