//! Decides what an event becomes: an answer, a part of a run under way, a new run, or nothing.

mod answer;
mod placing;
mod quote;
mod rate;
mod seen;

use std::borrow::Borrow;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use nightdesk_core::event::{Attachment, Event, Outcome};
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::{Ending, Mode};
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_core::submission::{Quote, Receipt, Submission};
use nightdesk_core::template::{Condition, Scope};

use self::rate::Rate;
use self::seen::Seen;
use super::task;
use crate::config::{TriggerConfig, TriggerKind};
use crate::desk::Desk;
use crate::outbox::alerts::Alert;

/// An event that its trigger wants, with the templates worked out.
struct Wanted {
    task: Option<String>,
    thread: Option<Key>,
    untrusted: bool,
    /// Its run is stored, and ends so without beginning.
    verdict: Option<Ending>,
    /// Set if it has to wait for room under the rate limit.
    not_before: Option<Timestamp>,
}

pub(super) struct Admission<'a> {
    desk: &'a Desk,
    trigger: &'a TriggerConfig,
    event: Arc<Event>,
    attachments: Vec<Attachment>,
    quote: Option<Quote>,
    seen: Option<Seen<'a>>,
    cursor: Option<Op>,
}

/// Starts a run by hand: no rate limit or joining. A dry run leaves no dedupe key.
pub async fn fire(
    desk: &Desk,
    trigger: &TriggerConfig,
    submission: Submission,
    mode: Mode,
) -> Result<Receipt, StoreError> {
    let mut admission = Admission::new(desk, trigger, submission);
    if !mode.is_test() {
        admission.drop_known_quote().await?;
    }
    loop {
        if let Some(seen) = admission.seen_before().await? {
            return Ok(seen);
        }
        admission.seen.take_if(|_| mode == Mode::Dry);
        let wanted = match admission.weigh() {
            Ok(wanted) => wanted,
            Err(reason) => return Ok(Receipt::Unwanted { reason }),
        };
        let run = desk.new_id();
        match admission
            .commit(run, admission.start(run, &wanted, mode))
            .await
        {
            // A slot has just found the same item.
            Err(StoreError::Conflict(_)) => {}
            stored => return stored,
        }
    }
}

impl<'a> Admission<'a> {
    pub fn new(desk: &'a Desk, trigger: &'a TriggerConfig, submission: Submission) -> Self {
        let Submission {
            mut event,
            dedupe,
            twin,
            quote,
            attachments,
            cursor,
        } = submission;
        desk.environment.secrets.mask_json(&mut event.payload);
        if let Ok(sender @ Some(_)) = named_sender(trigger, &event) {
            event.sender = sender;
        }
        Self {
            desk,
            trigger,
            seen: dedupe.map(|dedupe| Seen::new(desk, (&event.trigger, trigger), dedupe, twin)),
            cursor: cursor.map(|cursor| Op::put(keys::cursor(&event.trigger), &cursor, None)),
            event: Arc::new(event),
            attachments,
            quote,
        }
    }

    /// `None` if the event needs a place in the backlog and there is none.
    pub async fn settle(mut self, has_room: bool) -> Result<Option<Receipt>, StoreError> {
        self.drop_known_quote().await?;
        // A webhook's event is seldom a repeat, and its commit finds out without a look.
        let mut looks = !has_room || !matches!(self.trigger.kind, TriggerKind::Webhook(_));
        loop {
            if looks && let seen @ Some(_) = self.seen_before().await? {
                return Ok(seen);
            }
            match self.attempt(has_room).await {
                // Another event or a worker came between a look and the write.
                Err(
                    StoreError::Conflict(_)
                    | StoreError::Ended(_)
                    | StoreError::NoSuchRun(_)
                    | StoreError::OverLimit(_),
                ) => looks = true,
                settled => return settled,
            }
        }
    }

    async fn attempt(&self, has_room: bool) -> Result<Option<Receipt>, StoreError> {
        if let answer @ Some(_) = self.as_answer().await? {
            return Ok(answer);
        }
        let wanted = match self.weigh() {
            Ok(wanted) => wanted,
            Err(reason) => return self.pass(Receipt::Unwanted { reason }).await.map(Some),
        };
        if !has_room {
            return Ok(None);
        }
        let rate = Rate::of(self.desk, self.trigger, &self.event, wanted.thread.as_ref());
        let (run, mut ops) = self.place(&wanted).await?;
        ops.extend(rate.count());
        match self.commit(run, ops).await {
            Err(StoreError::OverLimit(_)) => self.over_limit(wanted, &rate).await.map(Some),
            stored => stored.map(Some),
        }
    }

    /// Stores a run that waits for room, or else one that is skipped.
    async fn over_limit(&self, mut wanted: Wanted, rate: &Rate<'_>) -> Result<Receipt, StoreError> {
        let name = &self.event.trigger;
        let (topic, fate, mut ops) = match rate.later().await? {
            Some((time, counts)) => {
                wanted.not_before = Some(time);
                (
                    "wait",
                    format!("wait until there is room, from {time:.0} on."),
                    counts,
                )
            }
            None => {
                let reason = "it is over the trigger's rate limit";
                wanted.verdict = Some(Ending::new(Outcome::Skipped, reason));
                let fate = "become skipped runs. `nightdesk runs retry` runs one.";
                ("rate", fate.to_owned(), Vec::new())
            }
        };
        let alert = Alert::new(
            format!("{topic} {name}"),
            format!("{name} is over its rate limit"),
            format!("Events of `{name}` are over its `rate_limit`, and {fate}"),
        );
        let until = self.desk.now() + self.trigger.rate_limit().window().0;
        alert.raise_once(self.desk, Some(until)).await?;
        let run = self.desk.new_id();
        ops.extend(self.start(run, &wanted, Mode::Live));
        self.commit(run, ops).await
    }

    /// An error says why the trigger does not want it.
    fn weigh(&self) -> Result<Wanted, String> {
        let (trigger, event) = (self.trigger, &self.event);
        let scope = LazyLock::new(|| Scope::default().with("event", event));
        let wants = trigger
            .when
            .as_ref()
            .map(|when| when.holds(&scope))
            .transpose();
        if wants == Ok(Some(false)) {
            return Err("the trigger's `when` is false".to_owned());
        }
        let is_trusted = match trigger.trusted() {
            Condition::Always(answer) => answer,
            condition => condition.known(&scope) == Some(true),
        };
        let thread = self.thread(|| &*scope);
        let task = task::render(trigger, event);
        let faults = [
            wants
                .err()
                .map(|error| format!("the trigger's `when` failed: {error}")),
            event
                .sender
                .is_none()
                .then(|| named_sender(trigger, event).err())
                .flatten(),
            task.as_ref().err().cloned(),
            thread.as_ref().err().cloned(),
        ];
        Ok(Wanted {
            verdict: faults.into_iter().flatten().next().map(Ending::failed),
            task: task.ok(),
            thread: thread.ok().flatten(),
            untrusted: !is_trusted,
            not_before: None,
        })
    }

    fn thread<S: Borrow<Scope>>(&self, scope: impl FnOnce() -> S) -> Result<Option<Key>, String> {
        let agent = self.trigger.agent();
        let template = self.trigger.thread.as_ref();
        match template.map(|template| template.render(scope().borrow())) {
            None => {
                Ok((self.event.conversation.as_ref())
                    .map(|id| keys::conversation_thread(agent, id)))
            }
            Some(Ok(name)) if name.trim().is_empty() => Ok(None),
            Some(Ok(name)) => Ok(Some(keys::named_thread(agent, name.trim()))),
            Some(Err(error)) => Err(format!("the `thread` template failed: {error}")),
        }
    }

    /// The dedupe key and the cursor go in the same commit as the run.
    async fn commit(&self, run: RunId, ops: Vec<Op>) -> Result<Receipt, StoreError> {
        let seen = self.seen.iter().flat_map(|seen| seen.remember(run));
        let ops: Vec<_> = seen.chain(ops).chain(self.cursor.clone()).collect();
        self.desk.commit(ops).await?;
        Ok(Receipt::Stored {
            run: run.to_string(),
        })
    }

    async fn seen_before(&mut self) -> Result<Option<Receipt>, StoreError> {
        let Some(seen) = &mut self.seen else {
            return Ok(None);
        };
        match seen.earlier_run().await?.map(|run| run.to_string()) {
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

/// The prefix keeps a name from an event's body apart from every verified sender.
fn named_sender(trigger: &TriggerConfig, event: &Event) -> Result<Option<String>, String> {
    let Some(template) = &trigger.sender else {
        return Ok(None);
    };
    match template.render(&Scope::default().with("event", event)) {
        Ok(name) if name.trim().is_empty() => Err("the `sender` template gave nobody".to_owned()),
        Ok(name) => Ok(Some(format!("user:{}", name.trim()))),
        Err(error) => Err(format!("the `sender` template failed: {error}")),
    }
}
