//! Decides what an event becomes: an answer, a part of a run under way, a new run, or nothing.

mod answer;
mod placing;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nightdesk_triggers::support::{Condition, Scope};
use nightdesk_triggers::{Attachment, Event, Outcome, Receipt, Submission};

use super::task;
use crate::config::TriggerConfig;
use crate::desk::{Desk, keys};
use crate::id::RunId;
use crate::outbox::alerts::Alert;
use crate::run::{Ending, Mode};
use crate::store::{Key, Op, StoreError};

/// An event that its trigger wants, with the templates worked out.
struct Wanted {
    task: Option<String>,
    thread: Option<Key>,
    untrusted: bool,
    /// Its run is stored, and ends so without beginning.
    verdict: Option<Ending>,
}

pub(super) struct Admission<'a> {
    desk: &'a Desk,
    trigger: &'a TriggerConfig,
    event: Arc<Event>,
    attachments: Vec<Attachment>,
    seen: Option<(Key, Duration)>,
    cursor: Option<Op>,
}

/// Starts a run by hand: no dedupe, rate limit or joining.
pub async fn fire(
    desk: &Desk,
    trigger: &TriggerConfig,
    submission: Submission,
    mode: Mode,
) -> Result<Receipt, StoreError> {
    let submission = Submission {
        dedupe: None,
        cursor: None,
        ..submission
    };
    let admission = Admission::new(desk, trigger, submission);
    match admission.weigh() {
        Err(reason) => Ok(Receipt::Unwanted { reason }),
        Ok(wanted) => {
            let run = desk.new_id();
            admission
                .commit(run, admission.start(run, &wanted, mode))
                .await
        }
    }
}

impl<'a> Admission<'a> {
    pub fn new(desk: &'a Desk, trigger: &'a TriggerConfig, submission: Submission) -> Self {
        let Submission {
            mut event,
            dedupe,
            attachments,
            cursor,
        } = submission;
        desk.site.secrets.mask_json(&mut event.payload);
        Self {
            desk,
            trigger,
            seen: dedupe.map(|dedupe| (keys::seen(&event.trigger, &dedupe.key), dedupe.lasts)),
            cursor: cursor.map(|cursor| Op::put(keys::cursor(&event.trigger), &cursor, None)),
            event: Arc::new(event),
            attachments,
        }
    }

    /// `None` if the event needs a place in the backlog and there is none.
    pub async fn settle(&self, has_room: bool) -> Result<Option<Receipt>, StoreError> {
        loop {
            match self.attempt(has_room).await {
                // Another event or a worker came between a look and the write.
                Err(StoreError::Conflict(_) | StoreError::Ended(_) | StoreError::NoSuchRun(_)) => {
                    if let seen @ Some(_) = self.seen_before().await? {
                        return Ok(seen);
                    }
                }
                settled => return settled,
            }
        }
    }

    async fn attempt(&self, has_room: bool) -> Result<Option<Receipt>, StoreError> {
        if let answer @ Some(_) = self.as_answer().await? {
            return Ok(answer);
        }
        let mut wanted = match self.weigh() {
            Ok(wanted) => wanted,
            Err(reason) => return self.pass(Receipt::Unwanted { reason }).await.map(Some),
        };
        if !has_room {
            return self.seen_before().await;
        }
        let (run, mut ops) = self.place(&wanted).await?;
        ops.extend(self.rate_counts(wanted.thread.as_ref()));
        match self.commit(run, ops).await {
            Err(StoreError::OverLimit(_)) => {}
            stored => return stored.map(Some),
        }
        let (name, window) = (&self.event.trigger, self.trigger.rate_limit().window());
        let text = format!(
            "Events of `{name}` are over its `rate_limit`, and become skipped runs. `nightdesk runs retry` runs one."
        );
        let alert = Alert::new(
            format!("rate {name}"),
            format!("{name} is over its rate limit"),
            text,
        );
        alert
            .raise_once(self.desk, Some(self.desk.now() + window.0))
            .await?;
        wanted.verdict = Some(Ending::new(
            Outcome::Skipped,
            "it is over the trigger's rate limit",
        ));
        let run = self.desk.new_id();
        self.commit(run, self.start(run, &wanted, Mode::Live))
            .await
            .map(Some)
    }

    /// An error says why the trigger does not want it.
    fn weigh(&self) -> Result<Wanted, String> {
        let (trigger, event) = (self.trigger, &self.event);
        let scope = LazyLock::new(|| Scope::default().with("event", event));
        match trigger.when.as_ref().map(|when| when.holds(&scope)) {
            Some(Ok(false)) => return Err("the trigger's `when` is false".to_owned()),
            Some(Err(error)) => {
                return Err(format!("the trigger's `when` counts as false: {error}"));
            }
            _ => {}
        }
        let is_trusted = match trigger.trusted() {
            Condition::Always(answer) => answer,
            condition => condition.holds(&scope) == Ok(true),
        };
        let thread = match trigger
            .thread
            .as_ref()
            .map(|template| template.render(&scope))
        {
            None => Ok(event
                .conversation
                .as_ref()
                .map(|id| keys::conversation_thread(trigger.agent(), id))),
            Some(Ok(name)) if name.trim().is_empty() => Ok(None),
            Some(Ok(name)) => Ok(Some(keys::named_thread(trigger.agent(), name.trim()))),
            Some(Err(error)) => Err(format!("the `thread` template failed: {error}")),
        };
        let task = task::render(trigger, event);
        Ok(Wanted {
            verdict: task
                .as_ref()
                .err()
                .or(thread.as_ref().err())
                .map(Ending::failed),
            task: task.ok(),
            thread: thread.ok().flatten(),
            untrusted: !is_trusted,
        })
    }

    fn rate_counts(&self, thread: Option<&Key>) -> Vec<Op> {
        let (limit, now) = (self.trigger.rate_limit(), self.desk.now());
        let window = limit.window().0;
        let number = now.as_millisecond() / (window.as_millis() as i64).max(1);
        // Senders who turn out to lack the permission must not use up the share of those who have it.
        let apart = self
            .event
            .sender
            .as_deref()
            .filter(|_| self.trigger.min_permission.is_some());
        let thread = thread.map(|thread| format!("{thread}{}", apart.unwrap_or_default()));
        let scopes = [
            ("all", limit.runs, Some("")),
            ("sender", limit.per_sender, self.event.sender.as_deref()),
            ("thread", limit.per_thread, thread.as_deref()),
        ];
        let count = |(scope, most, who): (&str, Option<u32>, Option<&str>)| {
            Some(Op::Count {
                limit: Some(most?.into()),
                key: keys::rate(&self.event.trigger, scope, who?, number),
                by: 1,
                expires: Some(now + window),
            })
        };
        scopes.into_iter().filter_map(count).collect()
    }

    /// The dedupe key and the cursor go in the same commit as the run.
    async fn commit(&self, run: RunId, ops: Vec<Op>) -> Result<Receipt, StoreError> {
        let seen = self
            .seen
            .clone()
            .map(|(key, lasts)| Op::insert(key, &run, Some(self.desk.now() + lasts)));
        self.desk
            .commit(
                seen.into_iter()
                    .flatten()
                    .chain(ops)
                    .chain(self.cursor.clone())
                    .collect::<Vec<_>>(),
            )
            .await?;
        Ok(Receipt::Stored {
            run: run.to_string(),
        })
    }

    async fn seen_before(&self) -> Result<Option<Receipt>, StoreError> {
        let Some((key, _)) = &self.seen else {
            return Ok(None);
        };
        match self.desk.store.document(key).await? {
            Some(run) => self.pass(Receipt::SeenBefore { run }).await.map(Some),
            None => Ok(None),
        }
    }

    /// Nothing is stored, but the cursor moves on.
    async fn pass(&self, receipt: Receipt) -> Result<Receipt, StoreError> {
        if let Some(cursor) = self.cursor.clone() {
            self.desk.commit([cursor]).await?;
        }
        Ok(receipt)
    }
}
