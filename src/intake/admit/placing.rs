//! Starts a run for an event, or joins it to one under way.

use nightdesk_core::event::{Attachment, Event};
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::model::Media;
use nightdesk_core::run::{Arrival, Entry, Mode, Note, Post, Record, Voice, canonical};
use nightdesk_core::store::{Json, Key, NewRun, Op, StoreError};
use serde_json::json;

use super::{Admission, Wanted};
use crate::config::{Ask, OnNew};
use crate::intake::{audience, task};

/// How many of a thread's unfinished runs an event can steer or replace.
const THREAD_REACH: usize = 1_000;

impl Admission<'_> {
    /// The run that the event starts or joins, and the writes that do so.
    pub(super) async fn place(&self, wanted: &Wanted) -> Result<(RunId, Vec<Op>), StoreError> {
        let (fresh, store) = (self.desk.new_id(), &self.desk.store);
        let mut ops = Vec::new();
        if wanted.verdict.is_some() {
            return Ok((fresh, self.start(fresh, wanted, Mode::Live)));
        }
        if let Some(debounce) = self.trigger.debounce {
            let key = keys::burst(&self.event.trigger, wanted.thread.as_ref());
            let key = self.party(&self.event).into_iter().fold(key, Key::and);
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
                    OnNew::Steer if self.may_join(run).await? => {
                        return Ok((run, self.join(run, wanted)));
                    }
                    OnNew::Steer => {}
                    _ => ops.push(Post::Cancel(format!("run {fresh} replaced it")).to(run)),
                }
            }
        }
        ops.extend(self.start(fresh, wanted, Mode::Live));
        Ok((fresh, ops))
    }

    /// Who an event's run acts for: its sender, and what its tools and conditions take from it. `None` for nobody.
    /// A run's calls and its answer follow its first event, so only an event that agrees may join.
    fn party(&self, event: &Event) -> Option<String> {
        let config = &self.desk.parts().config;
        let team = config.team(self.trigger.agent()).into_iter();
        let tools = team.flat_map(|agent| config.agents[agent].permissions.listed());
        let bindings = tools.filter_map(|tool| Some(config.tools.get(&tool)?.binding(event)));
        let bindings = Vec::from_iter(bindings.filter(|binding| !binding.is_null()));
        let team = config.team(self.trigger.agent()).into_iter();
        let asks = team.flat_map(|agent| &config.agents[agent].permissions.ask);
        let deliver = self.trigger.deliver();
        let conditions = asks
            .filter_map(Ask::when)
            .chain(deliver.iter().filter_map(|entry| entry.when.as_ref()));
        let bearings = Vec::from_iter(conditions.flat_map(|when| when.bearing_of(event)));
        let is_anyone = event.sender.is_none() && bindings.is_empty() && bearings.is_empty();
        (!is_anyone).then(|| canonical(&json!([event.sender, bindings, bearings])))
    }

    async fn may_join(&self, run: RunId) -> Result<bool, StoreError> {
        let journal = self.desk.store.journal(run, 0).await?;
        let first = journal.first().map(Json::parse::<Entry>).transpose()?;
        Ok(
            matches!(first, Some(Entry { record: Record::Arrived(arrival), .. })
            if self.party(&arrival.event) == self.party(&self.event)),
        )
    }

    /// Another trigger's run may have passed checks that this event has not, so it does not count.
    async fn is_unfinished(&self, run: RunId) -> Result<bool, StoreError> {
        let row = self.desk.store.run(run).await?;
        Ok(row.is_some_and(|row| !row.status.has_ended() && row.trigger == self.event.trigger))
    }

    pub(super) fn start(&self, id: RunId, wanted: &Wanted, mode: Mode) -> Vec<Op> {
        let (now, (files, blobs)) = (self.desk.now(), self.files(id));
        let debounce = self
            .trigger
            .debounce
            .filter(|_| mode == Mode::Live && wanted.verdict.is_none());
        // A `thread` that came out blank says that the event is nobody else's business.
        let alone = || keys::own_thread(self.trigger.agent(), id);
        let thread = wanted
            .thread
            .clone()
            .or(self.trigger.thread.as_ref().map(|_| alone()));
        let arrival = Arrival {
            audience: Some(audience(&self.event, thread.as_ref())),
            files,
            mode,
            not_before: (wanted.not_before).or(debounce.map(|debounce| now + debounce.0)),
            ..Arrival::new(self.event.clone(), wanted.task.clone(), wanted.untrusted)
        };
        let run = NewRun {
            id,
            agent: self.trigger.agent().to_owned(),
            trigger: self.event.trigger.clone(),
            thread: wanted.thread.clone().filter(|_| !mode.is_test()),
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

    pub(super) fn files(&self, run: RunId) -> (Vec<Media>, Vec<Op>) {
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
}
