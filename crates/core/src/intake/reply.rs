//! An approver's reply to one of our messages: a decision, or words for the sender of a hand-over.
//! One that does neither is answered with why.

use std::time::Duration;

use super::bookkeeping::Rejection;
use crate::env::{Change, Env};
use crate::event::Origin;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::message::{Kind, Message};
use crate::outbox::post;
use crate::people::{
    self, AnswerError, HandOver, Reply, ReplyError, Request, RequestKind, Target, quote,
};
use crate::policy::Policy;
use crate::run::{Answer, Decision};
use crate::store::{Delivery, DeliveryId, Op};
use crate::submission::Response;

/// To one person about one request. It ends a loop with a responder that has no marker.
const MAX_EXPLANATIONS: i64 = 3;
const EXPLANATIONS_LAST: Duration = Duration::from_hours(24);

/// The writes, and why the reply was not taken, if it was not.
type Taken = Change<Result<(), Refusal>>;

pub(super) struct Refusal {
    pub why: String,
    /// For a person who could do better, and the run that it is about.
    pub advice: Option<(RunId, Message)>,
}

impl Refusal {
    pub fn rejection(&self, response: &Response, env: &Env) -> Rejection {
        let (sender, id, why) = (&response.sender, &response.request, &self.why);
        let text = format!("a reply from {sender} to request {id} was not taken: {why}");
        Rejection::new(&text, env)
    }
}

/// A reply by mail. Gives the rejection that it stores, if the reply is not taken.
pub fn respond(
    trigger: &str,
    response: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Option<Rejection>>> {
    let Change { mut ops, value } = take(response, policy, facts, env)?;
    let Err(refusal) = value else {
        return Ok(Change::new(ops, None));
    };
    let rejection = refusal.rejection(response, env);
    if let Some((run, advice)) = refusal.advice {
        ops.extend(explain(run, advice, response, policy, facts, env)?);
    }
    ops.push(rejection.store(trigger, env));
    Ok(Change::new(ops, Some(rejection)))
}

/// What a reply does, by mail or in a chat.
pub(super) fn take(
    response: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Taken> {
    match HandOver::run_named_by(&response.request) {
        Some(run) => to_hand_over(run, response, policy, facts, env),
        None => to_request(response, policy, facts, env),
    }
}

fn refused(why: impl ToString) -> Decided<Taken> {
    let (why, advice) = (why.to_string(), None);
    Ok(Change::none(Err(Refusal { why, advice })))
}

fn to_request(response: &Response, policy: &Policy, facts: &Facts, env: &Env) -> Decided<Taken> {
    let Some(request) = Request::find(&response.request, facts)? else {
        return refused(AnswerError::NotOpen(response.request.clone()));
    };
    let by = match people::approver_by_mail(&response.sender, request.run, policy, facts)? {
        Ok(_) if request.awaits_reply.is_some() => return refused("this sender was not asked"),
        Ok(name) => name,
        Err(why) => return refused(why),
    };
    let taken = match read(&request, response, &by, policy, facts)? {
        Ok(answer) => people::answer(&answer, policy, facts, env)?,
        Err(why) => Change::none(Err(AnswerError::Unfit(why))),
    };
    let (request, why) = match taken.value {
        Ok(_) => return Ok(Change::new(taken.ops, Ok(()))),
        Err(why @ AnswerError::NotOpen(_)) => return refused(why),
        Err(AnswerError::Unfit(why)) => (request, why),
        Err(AnswerError::Outdated(now)) => (
            *now,
            "it was written before a further message came".to_owned(),
        ),
    };
    let advice = Some((request.run, request.how_to_reply(&why)));
    Ok(Change::new(taken.ops, Err(Refusal { why, advice })))
}

fn read(
    request: &Request,
    response: &Response,
    by: &str,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Result<Answer, String>> {
    let Some((decision, text)) = people::read_reply(request.kind, &response.text) else {
        let why = "its first line is not just `approve` or `deny`";
        return Ok(Err(why.to_owned()));
    };
    let (changes, note) = match (request.kind, decision) {
        (RequestKind::Approval, Decision::Approved) => people::changes_in(request, &text),
        _ => (Vec::new(), text.clone()),
    };
    let note = with_typed_lines(note, response, request, policy, facts)?;
    let arguments = (!changes.is_empty()).then(|| people::with_changes(request, &changes));
    Ok(arguments.transpose().map(|arguments| Answer {
        arguments,
        ..Answer::new(response.request.clone(), decision, Some(note), by)
    }))
}

/// What was typed into the quote is never read as a decision, since a stranger's words are there too.
fn with_typed_lines(
    text: String,
    response: &Response,
    request: &Request,
    policy: &Policy,
    facts: &Facts,
) -> Decided<String> {
    let mails = request.sent(facts)?.into_iter().map(|(_, it)| it.text);
    let sent = Vec::from_iter(mails.chain(policy.signatures())).join("\n");
    let typed = people::typed_lines(&sent, &response.quoted, &Request::base_id(&request.id));
    Ok(match typed[..] {
        [] => text,
        _ => format!(
            "{text}\n\nTyped into the quoted mail:\n{}",
            typed.join("\n")
        ),
    })
}

fn to_hand_over(
    run: RunId,
    response: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Taken> {
    let Some(row) = facts.run(run)? else {
        return refused(ReplyError::NoSuchRun(run));
    };
    let by = match people::approver_by_mail(&response.sender, run, policy, facts)? {
        Ok(_) if response.origin.as_ref().is_some_and(|it| it.automatic) => {
            return refused("it is an automatic reply");
        }
        Ok(name) => name,
        Err(why) => return refused(why),
    };
    let text = response.text.trim();
    let why = if people::asks_to_resume(text) {
        let resumed = row.thread.clone().map(|it| Target::Thread(it).resume());
        return Ok(Change::new(resumed.into_iter().flatten(), Ok(())));
    } else if text.contains(&run.to_string()) {
        // A quote in a form that is not recognised would show the sender what approvers are told.
        "it holds a part of our own message; send it again without the quote".to_owned()
    } else {
        let reply = Reply {
            run,
            by: &by,
            text,
            files: &response.attachments,
        };
        let sent = people::reply(&reply, policy, facts, env)?;
        match sent.value {
            Ok(_) => return Ok(Change::new(sent.ops, Ok(()))),
            Err(why @ ReplyError::Repeated) => return refused(why),
            Err(why) => why.to_string(),
        }
    };
    let text = format!("Nothing was sent to the sender:\n\n{}", quote(&why));
    let mut advice = Message::new(Kind::Notice, "Your reply was not sent", text);
    advice.request = Some(HandOver::reference(run));
    let advice = Some((run, advice));
    Ok(Change::none(Err(Refusal { why, advice })))
}

fn explain(
    run: RunId,
    mut advice: Message,
    to: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let key = keys::explained(&to.request, &to.sender);
    let so_far: i64 = facts.document(&key)?.unwrap_or_default();
    let readers = |delivery: &Delivery| {
        let channel = policy.channels.get(&delivery.channel);
        channel.map_or(&[][..], |channel| &channel.responders)
    };
    // The `from` of the channel that asked is known to lead back to a mailbox that is watched.
    let asking = facts.deliveries(run)?.iter().filter(|delivery| {
        let message = delivery.message.parse::<Message>().ok();
        let about = message.and_then(|it| it.request);
        about.is_some_and(|it| Request::key(&it.id) == Request::key(&to.request))
            && !readers(delivery).is_empty()
    });
    // A person who was asked through a group's address is told through it too.
    let asking = asking.min_by_key(|delivery| !has(readers(delivery), &to.sender));
    let origin = (to.origin.as_ref()).filter(|it| so_far < MAX_EXPLANATIONS && !it.automatic);
    let Some((asking, origin)) = asking.zip(origin) else {
        return Ok(Vec::new());
    };
    advice.origin = Some(Origin::Mail(origin.clone()));
    let id = DeliveryId(format!("reply-{}", env.new_id()));
    Ok(vec![
        Op::put(key, &(so_far + 1), Some(env.now + EXPLANATIONS_LAST)),
        post(id, Some(run), &asking.channel, advice, env),
    ])
}

fn has(people: &[String], sender: &str) -> bool {
    people.iter().any(|one| one.eq_ignore_ascii_case(sender))
}
