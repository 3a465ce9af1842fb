//! Deciding in a chat: a press on a request's button, or a reply to its message.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bookkeeping::Rejection;
use super::reply::{Refusal, take};
use crate::chat::{ChatReply, PostId, Press, Pressed};
use crate::env::{Change, Env};
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::message::{Kind, Message, RequestRef};
use crate::outbox::post;
use crate::people::{self, AnswerError, HandOver, Person, Request, RequestKind, Role, quote};
use crate::policy::Policy;
use crate::run::{Answer, Decision, Post, Record};
use crate::store::{Delivery, DeliveryId, Op};
use crate::submission::Response;
use crate::text::excerpt;
use crate::{journal, keys};

/// For how long a reply to a message is known to be about its request.
const POSTS_LAST: Duration = Duration::from_hours(90 * 24);
/// Longer than any service goes on delivering a message again.
const REPLIES_LAST: Duration = Duration::from_hours(7 * 24);
/// To one person about one request, so that colleagues can talk in its thread.
const MAX_NOTICES: i64 = 3;

/// What is stored about a message that a channel has posted.
#[derive(Serialize, Deserialize)]
struct Posted {
    request: String,
    run: RunId,
    channel: String,
}

/// Whether the message goes out with Approve and Deny on this channel.
pub fn has_buttons(message: &Message, channel: &str, policy: &Policy) -> bool {
    let is_heard = (policy.channels.get(channel)).is_some_and(|it| it.hears_presses);
    is_heard && message.kind == Kind::Approval && message.request.is_some()
}

/// Notes that a part of the delivery has become this message in a chat.
pub fn posted(id: &PostId, delivery: &Delivery, message: &Message, env: &Env) -> Vec<Op> {
    let note = |(request, run): (&RequestRef, RunId)| {
        let posted = Posted {
            request: request.id.clone(),
            run,
            channel: delivery.channel.clone(),
        };
        Op::put(keys::posted(id), &posted, Some(env.now + POSTS_LAST))
    };
    Vec::from_iter(message.request.as_ref().zip(delivery.run).map(note))
}

/// The person who may decide and reply for the run, or else what the sender is told.
fn approver<'a>(
    sender: &str,
    run: RunId,
    policy: &'a Policy,
    facts: &Facts,
) -> Decided<Result<&'a Person, String>> {
    let Some(person) = policy.people.by_sender(sender) else {
        return Ok(Err(format!(
            "Only listed people may do this, and {sender} is not listed."
        )));
    };
    Ok(
        match person.rights.may_for_run(Role::Approver, run, facts)? {
            true => Ok(person),
            false => Err(format!(
                "{} may not decide or reply for this agent.",
                person.name
            )),
        },
    )
}

pub fn press(
    trigger: &str,
    Press { button, sender }: &Press,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Pressed>> {
    let id = &button.request;
    let refuse = |why: String| {
        let reason = format!("a press by {sender} on request {id} was not taken: {why}");
        let rejection = Rejection::new(&reason, env).store(trigger, env);
        Ok(Change::new([rejection], Pressed::Refused(why)))
    };
    // A client can send any value in a button's name.
    let open = Request::find(id, facts)?;
    let has_buttons = |it: &Request| matches!(it.kind, RequestKind::Approval | RequestKind::Draft);
    let run = id.split_once('-').and_then(|(run, _)| run.parse().ok());
    let Some(run) = run.filter(|_| open.as_ref().is_none_or(has_buttons)) else {
        return refuse("No request has this button.".to_owned());
    };
    let person = match approver(sender, run, policy, facts)? {
        Ok(person) => person,
        Err(why) => return refuse(why),
    };
    let answer = Answer::new(id.clone(), button.decision(), None, &person.name);
    let Change { ops, value } = people::answer(&answer, policy, facts, env)?;
    match value {
        Ok(_) => Ok(Change::new(ops, Pressed::Decided(verdict(&answer)))),
        Err(AnswerError::NotOpen(_)) => {
            let closed = answer_to(&Request::base_id(id), run, facts)?
                .as_ref()
                .map_or_else(|| "It has expired or was withdrawn.".to_owned(), verdict);
            Ok(Change::none(Pressed::TooLate(closed)))
        }
        Err(AnswerError::Outdated(_)) => Ok(Change::new(ops, Pressed::Outdated)),
        Err(why) => refuse(format!("It was not decided: {why}.")),
    }
}

fn verdict(answer: &Answer) -> String {
    let by = excerpt(&answer.by, 100);
    match (answer.decision, &answer.text) {
        (Decision::Denied, Some(why)) if by == "nightdesk" => excerpt(why, 100),
        (Decision::Denied, _) => format!("Denied by {by}."),
        (Decision::Approved, _) => format!("Approved by {by}."),
        (Decision::Answered, _) => format!("Edited and approved by {by}."),
    }
}

/// It waits in the run's inbox until a worker has moved it to the journal.
fn answer_to(request: &str, run: RunId, facts: &Facts) -> Decided<Option<Answer>> {
    for post in facts.inbox(run)? {
        if let Post::Answer(answer) = post.parse()?
            && answer.request == request
        {
            return Ok(Some(answer));
        }
    }
    let mut entries = journal::entries(run, facts)?.into_iter();
    Ok(entries.find_map(|entry| match entry.record {
        Record::Answered(answer) if answer.request == request => Some(answer),
        _ => None,
    }))
}

/// Gives false, and writes nothing, if the message that it answers is about no request.
pub fn reply(
    trigger: &str,
    reply: &ChatReply,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<bool>> {
    let Some(posted) = facts.document::<Posted>(&keys::posted(&reply.to))? else {
        return Ok(Change::none(false));
    };
    let seen = keys::heard(&reply.id);
    if facts.raw(&seen)?.is_some() {
        return Ok(Change::none(true));
    }
    let mut ops = vec![
        facts.unchanged(&seen)?,
        Op::put(seen, &true, Some(env.now + REPLIES_LAST)),
    ];
    let response = Response {
        request: posted.request.clone(),
        sender: reply.sender.clone(),
        text: reply.text.clone(),
        quoted: Vec::new(),
        attachments: Vec::new(),
        origin: None,
    };
    let refused = |why| Refusal { why, advice: None };
    let (refusal, most) = match approver(&reply.sender, posted.run, policy, facts)? {
        Err(why) => (refused(why), 1),
        Ok(_) if reply.has_more_than_text => {
            let why = "Only text can be passed on, so write it again without the file.";
            (refused(why.to_owned()), i64::MAX)
        }
        Ok(_) => {
            let taken = take(&response, policy, facts, env)?;
            ops.extend(taken.ops);
            match (taken.value, HandOver::run_named_by(&posted.request)) {
                (Ok(()), _) => return Ok(Change::new(ops, true)),
                // Whoever writes to a customer must know that nothing went out.
                (Err(refusal), Some(_)) => (refusal, i64::MAX),
                (Err(refusal), None) => (refusal, MAX_NOTICES),
            }
        }
    };
    ops.push(refusal.rejection(&response, env).store(trigger, env));
    let told = keys::explained(&posted.request, &reply.sender);
    let so_far: i64 = facts.document(&told)?.unwrap_or_default();
    if so_far < most {
        let id = DeliveryId(format!("reply-{}", env.new_id()));
        // The run may have been pruned since.
        let run = facts.run(posted.run)?.map(|row| row.id);
        ops.extend([
            Op::put(told, &(so_far + 1), Some(env.now + REPLIES_LAST)),
            post(
                id,
                run,
                &posted.channel,
                notice(refusal, reply, &posted),
                env,
            ),
        ]);
    }
    Ok(Change::new(ops, true))
}

/// Answers the reply where it was written.
fn notice(refusal: Refusal, reply: &ChatReply, posted: &Posted) -> Message {
    let about = RequestRef {
        id: posted.request.clone(),
        link: None,
    };
    let text = match refusal.advice.map(|(_, advice)| advice) {
        // Each further reply in this thread would be as outdated.
        Some(advice) if advice.request.as_ref().is_some_and(|it| it.id != about.id) => {
            format!("Your reply has decided nothing. {}", Pressed::OUTDATED)
        }
        Some(advice) => advice.text,
        None => format!("Your reply was not taken:\n\n{}", quote(&refusal.why)),
    };
    Message {
        origin: Some(reply.origin.clone()),
        request: Some(about),
        ..Message::new(Kind::Notice, "Your reply was not taken", text)
    }
}
