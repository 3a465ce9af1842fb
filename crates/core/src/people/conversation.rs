//! What a sender, the agent and people have said to each other, as people are shown it.
//!
//! Each thread and each sender has a list of its latest events, newest first. It refers to the
//! events and to their runs' deliveries, and copies no text.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::event::{Event, Origin};
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::message::Message;
use crate::outbox::RunView;
use crate::policy::Policy;
use crate::quote::{code, quote};
use crate::run::{Arrival, EventRef, PersonReply};
use crate::store::{DeliveryState, Key, Op, RunRow, Status};
use crate::text::{cut_middle, excerpt};
use crate::{journal, keys};

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Said {
    /// Of one event or one delivery.
    pub id: String,
    pub speaker: Speaker,
    /// The event's `sender`, the agent or the person.
    pub name: Option<String>,
    pub subject: Option<String>,
    pub text: String,
    /// The names of the files that came with it.
    pub files: Vec<String>,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// A stranger may have written it.
    pub untrusted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    Sender,
    Agent,
    Person,
}

impl Said {
    pub fn of(arrival: &Arrival, policy: &Policy) -> Self {
        Self::of_event(&arrival.event, &Received::of(arrival), policy)
    }

    pub fn of_reply(reply: &PersonReply, env: &Env) -> Self {
        Self {
            id: format!("reply-{}", env.new_id()),
            speaker: Speaker::Person,
            name: Some(reply.by.clone()),
            subject: None,
            text: reply.text.clone(),
            files: Vec::new(),
            at: env.now,
            untrusted: false,
        }
    }

    fn of_event(event: &Event, received: &Received, policy: &Policy) -> Self {
        let layout = (policy.layout)(event);
        Self {
            id: received.at.blob.clone(),
            speaker: Speaker::Sender,
            name: event.sender.clone(),
            subject: layout.title(event).map(|title| excerpt(title, 200)),
            text: layout.body(event),
            files: received.files.clone(),
            at: received.at.id().time(),
            untrusted: received.untrusted,
        }
    }

    #[must_use]
    pub fn cut(mut self, bytes: usize) -> Self {
        self.text = cut_middle(&self.text, bytes).into_owned();
        self
    }

    /// Who speaks, and whether they can be believed.
    pub fn heading(&self) -> String {
        let name = self.name.as_deref().map(code);
        match (self.speaker, name) {
            (Speaker::Sender, name) => format!(
                "{} wrote{}",
                name.as_deref().unwrap_or("The sender"),
                if self.untrusted {
                    " (a stranger's text)"
                } else {
                    ""
                }
            ),
            (Speaker::Agent, name) => format!("The agent {} answered", name.unwrap_or_default()),
            (Speaker::Person, name) => format!("{} replied", name.unwrap_or_default()),
        }
    }

    /// The subject, the text and the names of the files.
    pub fn whole(&self) -> String {
        let subject = self.subject.as_ref().map(|it| format!("Subject: {it}"));
        let files = (!self.files.is_empty()).then(|| format!("Files: {}", self.files.join(", ")));
        let text = Some(self.text.trim().to_owned()).filter(|text| !text.is_empty());
        Vec::from_iter([subject, text, files].into_iter().flatten()).join("\n\n")
    }

    pub(super) fn markdown(&self, bytes: usize) -> String {
        let text = quote(&cut_middle(&self.whole(), bytes));
        format!("{}:\n\n{text}", self.heading())
    }
}

#[derive(Serialize, Deserialize)]
struct Listed {
    run: RunId,
    /// `None` if only the run's deliveries belong to the conversation.
    event: Option<Received>,
}

#[derive(Serialize, Deserialize)]
struct Received {
    at: EventRef,
    untrusted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
}

impl Received {
    fn of(arrival: &Arrival) -> Self {
        Self {
            at: arrival.event_at.clone(),
            untrusted: arrival.untrusted,
            files: arrival.files.iter().map(|it| it.name.clone()).collect(),
        }
    }
}

/// The lists that an event for this agent is in: its thread's and its sender's. What someone says
/// in one group has no bearing on another, so such an event is only in its thread's.
pub fn lists(agent: &str, arrival: &Arrival, policy: &Policy) -> Vec<Key> {
    let is_private = !(policy.layout)(&arrival.event).is_from_a_group;
    let sender = arrival.event.sender.as_ref().filter(|_| is_private);
    let thread = arrival.audience.owner.thread.iter();
    (thread.map(keys::said_in))
        .chain(sender.map(|sender| keys::said_by(agent, sender)))
        .collect()
}

pub(super) fn add_event(
    list: &Key,
    run: RunId,
    arrival: &Arrival,
    policy: &Policy,
    env: &Env,
) -> Op {
    let event = Some(Received::of(arrival));
    add(
        list,
        arrival.event_at.id(),
        &Listed { run, event },
        policy,
        env,
    )
}

/// For a run that speaks in a thread, and that no event there names.
pub fn add_run(thread: &Key, run: RunId, policy: &Policy, env: &Env) -> Op {
    let listed = Listed { run, event: None };
    add(&keys::said_in(thread), env.new_id(), &listed, policy, env)
}

fn add(list: &Key, id: RunId, listed: &Listed, policy: &Policy, env: &Env) -> Op {
    let newest_first = RunId(!id.0);
    let until = env.now + policy.daemon.retention;
    Op::put(list.clone().and(newest_first), listed, Some(until))
}

fn listed(lists: &[Key], most: usize, facts: &Facts) -> Decided<Vec<Listed>> {
    facts.require(lists.iter().map(|list| Query::Scan(list.clone(), most)))?;
    let mut all = Vec::new();
    for list in lists {
        for (_, json) in facts.scan(list.clone(), most)? {
            all.push(json.parse()?);
        }
    }
    Ok(all)
}

/// The run of the thread's latest message.
pub fn latest_run(thread: &Key, facts: &Facts) -> Decided<Option<RunId>> {
    let latest = listed(&[keys::said_in(thread)], 1, facts)?;
    Ok(latest.first().map(|listed| listed.run))
}

/// The newest `most` events of each list that came after `since`, oldest first.
pub(super) fn events_after(
    lists: &[Key],
    since: RunId,
    most: usize,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Vec<Said>> {
    let listed = listed(lists, most, facts)?;
    let events = listed.iter().filter_map(|it| it.event.as_ref());
    let later = Vec::from_iter(events.filter(|it| it.at.id() > since));
    let events = load(&later, facts)?.into_iter();
    let mut said = Vec::from_iter(events.map(|(it, event)| Said::of_event(&event, it, policy)));
    said.sort_by(|a, b| a.id.cmp(&b.id));
    said.dedup_by(|a, b| a.id == b.id);
    Ok(said)
}

/// The thread's newest events, newest first, each with where it is stored.
pub(super) fn latest_events(
    thread: &Key,
    most: usize,
    facts: &Facts,
) -> Decided<Vec<(EventRef, Arc<Event>)>> {
    let listed = listed(&[keys::said_in(thread)], most, facts)?;
    let events = Vec::from_iter(listed.iter().filter_map(|it| it.event.as_ref()));
    let loaded = load(&events, facts)?.into_iter();
    Ok(loaded.map(|(it, event)| (it.at.clone(), event)).collect())
}

/// Without those that have been pruned.
fn load<'a>(events: &[&'a Received], facts: &Facts) -> Decided<Vec<(&'a Received, Arc<Event>)>> {
    let blob = |it: &&Received| Query::Blob(it.at.owner, it.at.blob.clone());
    facts.require(events.iter().map(blob))?;
    let mut loaded = Vec::new();
    for received in events {
        if facts.blob(received.at.owner, &received.at.blob)?.is_some() {
            loaded.push((*received, journal::event(&received.at, facts)?));
        }
    }
    Ok(loaded)
}

/// A run's own event, the newest `most` of its thread, and what was sent in answer, oldest first.
pub fn conversation(
    run: RunId,
    arrival: &Arrival,
    most: usize,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Vec<Said>> {
    let list = Vec::from_iter(arrival.audience.owner.thread.iter().map(keys::said_in));
    let mut said = events_after(&list, RunId::default(), most, policy, facts)?;
    if said.iter().all(|it| it.id != arrival.event_at.blob) {
        said.insert(0, Said::of(arrival, policy));
    }
    let runs = listed(&list, most, facts)?.into_iter().map(|it| it.run);
    let runs = BTreeSet::from_iter(runs.chain([run]));
    let queries = |run: &RunId| [Query::Run(*run), Query::Deliveries(*run)];
    facts.require(runs.iter().flat_map(queries))?;
    for run in runs {
        if let Some(row) = facts.run(run)? {
            said.extend(answers(row, arrival.event.origin.as_ref(), policy, facts)?);
        }
    }
    said.sort_by_key(|it| it.at);
    Ok(said)
}

/// Those of a trigger's `deliver` channels that lead back to the sender. A plain webhook's sender
/// is behind whatever program takes its results.
pub fn channels_to_sender<'a>(
    trigger: &str,
    origin: Option<&Origin>,
    policy: &'a Policy,
) -> BTreeSet<&'a String> {
    let leads_back = |name: &&String| {
        policy.channels.get(*name).is_some_and(|it| match origin {
            Some(_) => it.answers_sender && (it.reaches)(origin),
            None => it.sends_output,
        })
    };
    let entries = policy.triggers.get(trigger).map(|it| &it.deliver);
    let channels = entries.into_iter().flatten().map(|entry| &entry.channel);
    channels.filter(leads_back).collect()
}

fn answers(
    row: &RunRow,
    origin: Option<&Origin>,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Vec<Said>> {
    let by_agent = |id: String, text, at| Said {
        id,
        speaker: Speaker::Agent,
        name: Some(row.agent.clone()),
        subject: None,
        text,
        files: Vec::new(),
        at,
        untrusted: false,
    };
    let channels = channels_to_sender(&row.trigger, origin, policy);
    // Whoever sent such an event reads the result from the run.
    if channels.is_empty() && origin.is_none() && row.status == Status::Done {
        let view = RunView::with_last(row, facts.journal(row.id)?.last());
        let answer = view.text.zip(view.ended);
        return Ok(Vec::from_iter(
            answer.map(|(text, at)| by_agent(row.id.to_string(), text, at)),
        ));
    }
    let mut all: Vec<Said> = Vec::new();
    for delivery in facts.deliveries(row.id)? {
        if !channels.contains(&delivery.channel) || delivery.state == DeliveryState::Dropped {
            continue;
        }
        let message: Message = delivery.message.parse()?;
        let mut said = by_agent(delivery.id.0.clone(), message.text, delivery.created);
        said.files = message.files.into_iter().map(|file| file.name).collect();
        if let Some(person) = message.fields.get("by").and_then(|by| by.as_str()) {
            (said.speaker, said.name) = (Speaker::Person, Some(person.to_owned()));
        }
        let is_copy = all
            .iter()
            .any(|it| it.at == said.at && it.text == said.text);
        all.extend((message.request.is_none() && !is_copy).then_some(said));
    }
    Ok(all)
}
