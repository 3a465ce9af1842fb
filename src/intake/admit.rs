//! Decides what an event becomes: an answer, a part of a run under way, a new run, or nothing.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nightdesk_triggers::support::{Condition, Scope};
use nightdesk_triggers::{Attachment, Event, Outcome, Receipt, Submission};

use super::task;
use crate::config::{OnNew, TriggerConfig};
use crate::desk::{Desk, keys};
use crate::id::RunId;
use crate::model::Media;
use crate::outbox::alerts::Alert;
use crate::people::{self, AnswerError, Request};
use crate::run::{Answer, Arrival, Decision, Ending, Mode, Note, Post, Record, Voice};
use crate::store::{Json, Key, NewRun, Op, StoreError};

/// How many of a thread's unfinished runs an event can steer or replace.
const THREAD_REACH: usize = 1_000;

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

    /// The run that the event starts or joins, and the writes that do so.
    async fn place(&self, wanted: &Wanted) -> Result<(RunId, Vec<Op>), StoreError> {
        let (fresh, store) = (self.desk.new_id(), &self.desk.store);
        let mut ops = Vec::new();
        if wanted.verdict.is_some() {
            return Ok((fresh, self.start(fresh, wanted, Mode::Live)));
        }
        if let Some(debounce) = self.trigger.debounce {
            let key = keys::burst(&self.event.trigger, wanted.thread.as_ref());
            let value = store.raw_document(&key).await?;
            if let Some(run) = value.as_ref().map(Json::parse).transpose()?
                && self.is_unfinished(run).await?
            {
                return Ok((run, self.join(run, wanted)));
            }
            ops.extend([
                Op::Expect {
                    key: key.clone(),
                    value,
                },
                Op::put(key, &fresh, Some(self.desk.now() + debounce.0)),
            ]);
        }
        if let Some(thread) = wanted
            .thread
            .as_ref()
            .filter(|_| self.trigger.on_new != OnNew::Queue)
        {
            for run in store.thread(thread, THREAD_REACH).await? {
                match self.trigger.on_new {
                    _ if !self.is_unfinished(run).await? => {}
                    OnNew::Steer => return Ok((run, self.join(run, wanted))),
                    _ => ops.push(Post::Cancel(format!("run {fresh} replaced it")).to(run)),
                }
            }
        }
        ops.extend(self.start(fresh, wanted, Mode::Live));
        Ok((fresh, ops))
    }

    /// Another trigger's run may have passed checks that this event has not, so it does not count.
    async fn is_unfinished(&self, run: RunId) -> Result<bool, StoreError> {
        let row = self.desk.store.run(run).await?;
        Ok(row.is_some_and(|row| !row.status.has_ended() && row.trigger == self.event.trigger))
    }

    fn start(&self, id: RunId, wanted: &Wanted, mode: Mode) -> Vec<Op> {
        let (now, (files, blobs)) = (self.desk.now(), self.files(id));
        let debounce = self
            .trigger
            .debounce
            .filter(|_| mode == Mode::Live && wanted.verdict.is_none());
        let arrival = Arrival {
            files,
            mode,
            not_before: debounce.map(|debounce| now + debounce.0),
            ..Arrival::new(self.event.clone(), wanted.task.clone(), wanted.untrusted)
        };
        let run = NewRun {
            id,
            agent: self.trigger.agent().to_owned(),
            trigger: self.event.trigger.clone(),
            thread: wanted.thread.clone().filter(|_| mode != Mode::Dry),
            parent: None,
            title: task::title(self.trigger, &self.event, wanted.task.as_deref()),
            not_before: arrival.not_before,
            records: [Record::Arrived(Box::new(arrival))]
                .into_iter()
                .chain(wanted.verdict.clone().map(Record::Decided))
                .map(|record| record.stored(now))
                .collect(),
        };
        [Op::Enqueue(run)].into_iter().chain(blobs).collect()
    }

    fn join(&self, run: RunId, wanted: &Wanted) -> Vec<Op> {
        let (files, mut ops) = self.files(run);
        let note = Note {
            untrusted: wanted.untrusted,
            files,
            ..Note::new(Voice::Event, wanted.task.clone().unwrap_or_default())
        };
        ops.push(Post::Steer(note).to(run));
        ops
    }

    fn files(&self, run: RunId) -> (Vec<Media>, Vec<Op>) {
        let keep = |file: &Attachment| {
            let blob = format!("event/{}", self.desk.new_id());
            let put = Op::PutBlob {
                run,
                name: blob.clone(),
                content: file.content.clone(),
            };
            let (name, media_type) = (file.name.clone(), file.media_type.clone());
            (
                Media {
                    name,
                    media_type,
                    blob,
                },
                put,
            )
        };
        self.attachments.iter().map(keep).unzip()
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

    /// A run that asked this sender something gets their next words in the conversation.
    async fn as_answer(&self) -> Result<Option<Receipt>, StoreError> {
        let event = &*self.event;
        let (Some(conversation), Some(sender), Some(words)) =
            (&event.conversation, &event.sender, task::words(event))
        else {
            return Ok(None);
        };
        let taken = keys::answer(conversation, &event.id);
        let found = self
            .desk
            .store
            .get(&[taken.clone(), keys::question(conversation, sender)])
            .await?;
        if let Some(run) = &found[0] {
            return self
                .pass(Receipt::SeenBefore { run: run.parse()? })
                .await
                .map(Some);
        }
        let Some(id) = found[1].as_ref().map(Json::parse::<String>).transpose()? else {
            return Ok(None);
        };
        let Some(request) = self
            .desk
            .store
            .document::<Request>(&Request::key(&id))
            .await?
        else {
            return Ok(None);
        };
        let (files, blobs) = self.files(request.run);
        let answer = Answer {
            untrusted: self
                .trigger
                .trusted()
                .holds(&Scope::default().with("event", event))
                != Ok(true),
            files,
            ..Answer::new(id, Decision::Answered, Some(words.to_owned()), sender)
        };
        let ops = match people::answer_ops(self.desk, answer).await {
            Ok((_, ops)) => ops,
            Err(AnswerError::Store(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let mark = Op::put(
            taken,
            &request.run,
            Some(self.desk.now() + Duration::from_hours(24)),
        );
        self.commit(request.run, [blobs, ops, vec![mark]].concat())
            .await
            .map(Some)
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
