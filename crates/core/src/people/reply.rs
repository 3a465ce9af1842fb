//! A person's own words to a run's sender.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::conversation::{self, Said, channels_to_sender};
use super::{Request, RequestKind, Target, asks_to_resume, later};
use crate::corrections::{Correction, CorrectionId, CorrectionKind};
use crate::env::{Change, Env};
use crate::event::{Attachment, Event};
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::message::{Kind, Message};
use crate::model::Media;
use crate::outbox::post;
use crate::policy::Policy;
use crate::run::{Arrival, EventRef, HistoryPart, PersonReply, Post};
use crate::store::{DeliveryId, Key, Op, RunRow};
use crate::{journal, keys, thread};

pub const MAX_REPLY_BYTES: usize = 100_000;
/// How many of a thread's events and unfinished runs a reply looks at.
const REACH: usize = 100;

pub struct Reply<'a> {
    pub run: RunId,
    pub by: &'a str,
    pub text: &'a str,
    pub files: &'a [Attachment],
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReplyError {
    #[error("there is no run {0}")]
    NoSuchRun(RunId),
    #[error("the reply is blank")]
    Blank,
    #[error("the reply is longer than {MAX_REPLY_BYTES} bytes")]
    TooLong,
    #[error("this is a dry run or a trial, and its sender is never written to")]
    Test,
    #[error("no `deliver` channel of `{0}` leads back to this run's sender")]
    NoWayBack(String),
    #[error("this reply has been sent already, and the sender has not written since")]
    Repeated,
}

/// Whether a reply to this run, which has no parent, would have somewhere to go.
pub fn can_reply(row: &RunRow, arrival: &Arrival, policy: &Policy) -> bool {
    let channels = channels_to_sender(&row.trigger, arrival.event.origin.as_ref(), policy);
    !arrival.mode.is_test() && !channels.is_empty()
}

/// Sends it through the outbox, and tells the thread. Gives the channels that it goes to, or none
/// for the word that gives a thread back.
pub fn reply(
    reply: &Reply,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Result<Vec<String>, ReplyError>>> {
    let refuse = |why| Ok(Change::none(Err(why)));
    if reply.text.trim().is_empty() {
        return refuse(ReplyError::Blank);
    }
    if reply.text.len() > MAX_REPLY_BYTES {
        return refuse(ReplyError::TooLong);
    }
    let Some((row, arrival)) = topmost(reply.run, facts)? else {
        return refuse(ReplyError::NoSuchRun(reply.run));
    };
    if arrival.mode.is_test() {
        return refuse(ReplyError::Test);
    }
    if let Some(thread) = row
        .thread
        .clone()
        .filter(|_| asks_to_resume(reply.text.trim()))
    {
        return Ok(Change::new(Target::Thread(thread).resume(), Ok(Vec::new())));
    }
    let (answered, event) = latest_of_sender(row, &arrival, facts)?;
    let channels = channels_to_sender(&row.trigger, event.origin.as_ref(), policy);
    if channels.is_empty() {
        return refuse(ReplyError::NoWayBack(row.trigger.clone()));
    }
    let text = env.mask(reply.text);
    // A double click, or a mail that two triggers read, must not send it twice.
    let names = Vec::from_iter(reply.files.iter().map(|file| &file.name));
    let once = keys::replied(answered.id(), json!([text, names]));
    if facts.raw(&once)?.is_some() {
        return refuse(ReplyError::Repeated);
    }
    let mut ops = Vec::from(Op::insert(
        once,
        &(),
        Some(env.now + Duration::from_hours(1)),
    ));
    let corrected = if answered == arrival.event_at {
        row.id
    } else {
        answered.owner
    };
    ops.extend(correction(corrected, reply.by, &text, policy, facts, env)?);
    let mut message = Message::new(Kind::Notice, &row.title, text.clone());
    message.origin.clone_from(&event.origin);
    let fields = [("run", json!(row.id)), ("by", json!(reply.by))];
    (message.fields).extend(fields.map(|(name, value)| (name.to_owned(), value)));
    for file in reply.files {
        let (media, blob) = store(file, row.id, env);
        message.files.push(media);
        ops.push(blob);
    }
    for channel in &channels {
        let id = DeliveryId(format!("reply-{}", env.new_id()));
        ops.push(post(id, Some(row.id), channel, message.clone(), env));
    }
    let said = PersonReply {
        by: reply.by.to_owned(),
        text,
        goes_into_history: false,
    };
    // An agent takes its draft back, and writes another.
    let is_workflow = |name| {
        policy
            .agents
            .get(name)
            .is_some_and(|it| !it.steps.is_empty())
    };
    let stays = |it: &Request| it.kind == RequestKind::Approval || is_workflow(&row.agent);
    let lists = conversation::lists(&row.agent, &arrival, policy);
    ops.extend(later::announce(
        || Said::of_reply(&said, env),
        &lists,
        stays,
        facts,
        env,
    )?);
    match &row.thread {
        Some(thread) => {
            ops.push(conversation::add_run(thread, row.id, policy, env));
            ops.extend(tell_thread(thread, &event, said, policy, facts, env)?);
        }
        None if !row.status.has_ended() => {
            ops.push(Post::Reply(said.clone()).to(row.id));
            ops.extend(tell_sub_agents(row.id, &said, facts)?);
        }
        None => {}
    }
    Ok(Change::new(
        ops,
        Ok(channels.into_iter().cloned().collect()),
    ))
}

/// What the person has written is what the agent should have.
fn correction(
    run: RunId,
    by: &str,
    text: &str,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let Some(row) = facts.run(run)? else {
        return Ok(Vec::new());
    };
    let (state, id) = (journal::state(run, facts)?, CorrectionId::new(run, text));
    let answer = state
        .attempt
        .ending
        .as_ref()
        .map(|it| &*it.text)
        .or(state.answer_text());
    let did = match answer.filter(|it| !it.is_empty()) {
        _ if state.has_handed_off => "No answer: it handed the conversation over",
        answer => answer.unwrap_or("No answer"),
    };
    let correction = Correction {
        did: did.to_owned(),
        wanted: Some(text.to_owned()),
        ..Correction::new(
            id,
            CorrectionKind::Reply,
            (row, &state),
            (by, env.now),
            policy,
        )
    };
    Ok(correction.store())
}

/// A sub-agent's sender is that of the run above it.
fn topmost(mut run: RunId, facts: &Facts) -> Decided<Option<(&RunRow, Arrival)>> {
    while let Some(row) = facts.run(run)? {
        match row.parent {
            Some(parent) => run = parent,
            None => return Ok(Some(row).zip(journal::arrivals(&[run], facts)?.pop().flatten())),
        }
    }
    Ok(None)
}

/// The reply goes below the sender's latest message, and never to another writer in the thread.
fn latest_of_sender(
    row: &RunRow,
    arrival: &Arrival,
    facts: &Facts,
) -> Decided<(EventRef, Arc<Event>)> {
    let own = (arrival.event_at.clone(), arrival.event.clone());
    let Some(thread) = &row.thread else {
        return Ok(own);
    };
    let events = conversation::latest_events(thread, REACH, facts)?;
    let is_later_of_same = |(at, event): &(EventRef, Arc<Event>)| {
        at.id() > own.0.id() && event.trigger == own.1.trigger && is_same_place(event, &own.1)
    };
    Ok(events.into_iter().find(is_later_of_same).unwrap_or(own))
}

/// Whether an answer to one event reaches whoever sent the other.
fn is_same_place(one: &Event, other: &Event) -> bool {
    one.answerer() == other.answerer() && one.conversation == other.conversation
}

fn store(file: &Attachment, run: RunId, env: &Env) -> (Media, Op) {
    let media = Media {
        name: file.name.clone(),
        media_type: file.media_type.clone(),
        blob: format!("reply/{}", env.new_id()),
        owner: None,
    };
    let blob = Op::PutBlob {
        run,
        name: media.blob.clone(),
        content: file.content.clone(),
    };
    (media, blob)
}

/// The runs for the messages that it answers come before it in the history, so the last of them
/// puts it there.
fn tell_thread(
    thread: &Key,
    answered: &Event,
    reply: PersonReply,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let unfinished = facts.thread(thread, REACH)?;
    facts.require(unfinished.iter().copied().map(Query::Run))?;
    let is_shared = (policy.layout)(answered).is_from_a_group;
    let mut runs = Vec::new();
    for (run, arrival) in unfinished.iter().zip(journal::arrivals(unfinished, facts)?) {
        let Some(Arrival { event, lineage, .. }) = arrival else {
            continue;
        };
        // A follow-up answers no message, and reads the history when its time comes.
        let is_follow_up = lineage.is_some_and(|it| it.follow_ups > 0);
        let reads_it = is_same_place(&event, answered)
            || (is_shared && event.conversation == answered.conversation);
        runs.extend((reads_it && !is_follow_up && facts.is_unfinished(*run)?).then_some(*run));
    }
    let Some(last) = runs.last().copied() else {
        let part = HistoryPart {
            sender: answered.sender.clone(),
            messages: vec![reply.message()],
        };
        return thread::extend(thread, part, policy.daemon.retention, facts, env);
    };
    let post = |run| {
        let reply = PersonReply {
            goes_into_history: run == last,
            ..reply.clone()
        };
        Post::Reply(reply).to(run)
    };
    let mut ops = Vec::from_iter(runs.iter().copied().map(post));
    for run in runs {
        ops.extend(tell_sub_agents(run, &reply, facts)?);
    }
    Ok(ops)
}

fn tell_sub_agents(parent: RunId, reply: &PersonReply, facts: &Facts) -> Decided<Vec<Op>> {
    let (children, mut ops) = (facts.rows(Query::Children(parent))?, Vec::new());
    for child in children.iter().filter(|child| !child.status.has_ended()) {
        ops.push(Post::Reply(reply.clone()).to(child.id));
        ops.extend(tell_sub_agents(child.id, reply, facts)?);
    }
    Ok(ops)
}
