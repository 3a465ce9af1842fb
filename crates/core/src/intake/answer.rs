//! An event that answers a question. A run that asked its sender gets their next words in the conversation.

use std::time::Duration;

use super::placing::Placed;
use super::{Incoming, audience};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::people::{self, Request};
use crate::policy::{Policy, TriggerPolicy};
use crate::run::{Answer, Arrival, Decision};
use crate::store::Op;

/// The run that has taken this event as its answer, through another trigger.
pub(super) fn taken_by(incoming: &Incoming, facts: &Facts) -> Decided<Option<RunId>> {
    let event = &incoming.event;
    match event.conversation.as_ref().zip(event.sender.as_ref()) {
        Some((conversation, sender)) => {
            let keys = [
                keys::answer(conversation, &event.id),
                keys::question(conversation, sender),
            ];
            facts.all_raw(&keys)?;
            facts.document(&keys[0])
        }
        None => Ok(None),
    }
}

/// What the event's sender has been asked in its conversation.
pub(super) fn open_question(incoming: &Incoming, facts: &Facts) -> Decided<Option<Request>> {
    let Some((conversation, sender)) = incoming
        .event
        .conversation
        .as_ref()
        .zip(incoming.event.sender.as_ref())
    else {
        return Ok(None);
    };
    let id: Option<String> = facts.document(&keys::question(conversation, sender))?;
    id.map_or(Ok(None), |id| Request::find(&id, facts))
}

pub(super) fn as_answer(
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Option<Placed>> {
    let event = &incoming.event;
    let (Some(conversation), Some(sender), Some(words)) = (
        &event.conversation,
        &event.sender,
        incoming.layout.words(event),
    ) else {
        return Ok(None);
    };
    let Some(request) = open_question(incoming, facts)? else {
        return Ok(None);
    };
    let (event_at, files, blobs) = incoming.store(request.run, env);
    let thread = incoming.thread(trigger).ok().flatten();
    let message = Arrival {
        audience: audience(event, &incoming.layout, thread.as_ref()),
        event_at: event_at.clone(),
        files: files.clone(),
        ..Arrival::new(event.clone(), None, !trigger.trusts(event))
    };
    let answer = Answer {
        untrusted: message.untrusted,
        files,
        event: Some(event_at),
        ..Answer::new(
            request.id,
            Decision::Answered,
            Some(words.to_owned()),
            sender,
        )
    };
    let answered = people::answer(&answer, policy, facts, env)?;
    let taken = Op::put(
        keys::answer(conversation, &event.id),
        &request.run,
        Some(env.now + Duration::from_hours(24)),
    );
    Ok(answered.value.is_ok().then(|| Placed {
        run: request.run,
        ops: [blobs, answered.ops, vec![taken]].concat(),
        message: Some(message),
    }))
}
