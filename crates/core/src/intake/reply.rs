//! An approver's reply by mail: a decision, or words that are answered with how to decide.

use super::bookkeeping::Rejection;
use crate::env::{Change, Env};
use crate::event::Origin;
use crate::facts::{Decided, Facts};
use crate::message::Message;
use crate::outbox::post;
use crate::people::{self, AnswerError, Request, RequestKind};
use crate::policy::Policy;
use crate::run::{Answer, Decision};
use crate::store::{Delivery, DeliveryId, Op};
use crate::submission::Response;
use crate::{keys, operator};

/// To one person about one request. It ends a loop with a responder that has no marker.
const MAX_EXPLANATIONS: i64 = 3;

/// Gives the rejection that it stores, if the reply decides nothing.
pub fn respond(
    trigger: &str,
    response: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Option<Rejection>>> {
    let Response {
        sender,
        request: id,
        ..
    } = response;
    let refuse = |why: AnswerError, mut ops: Vec<Op>| {
        let rejection = Rejection::new(
            &format!("a reply from {sender} to request {id} was not taken: {why}"),
            env,
        );
        ops.push(rejection.store(trigger, env));
        Ok(Change::new(ops, Some(rejection)))
    };
    let Some(request) = Request::find(id, facts)? else {
        return refuse(AnswerError::NotOpen(id.clone()), Vec::new());
    };
    let by = match people::approver_by_mail(sender, request.run, policy, facts)? {
        Ok(name) => name,
        Err(why) => return refuse(AnswerError::Unfit(why), Vec::new()),
    };
    if request.awaits_reply.is_some() {
        return refuse(AnswerError::Unfit("this sender was not asked"), Vec::new());
    }
    let taken = match people::read_reply(request.kind, &response.text) {
        Some((decision, text)) => {
            let text = with_typed_lines(text, response, &request, policy);
            let note = note_on_approval(&request, decision, &text, &by, policy, env);
            let answer = Answer::new(request.id.clone(), decision, Some(text), &by);
            let mut taken = people::answer(&answer, facts, env)?;
            taken.ops.extend(note);
            taken
        }
        None => Change::none(Err(AnswerError::Unfit(
            "its first line is not just `approve` or `deny`",
        ))),
    };
    match taken.value {
        Ok(_) => Ok(Change::new(taken.ops, None)),
        Err(why @ AnswerError::NotOpen(_)) => refuse(why, Vec::new()),
        Err(why) => refuse(why, explain(&request, response, policy, facts, env)?),
    }
}

/// What was typed into the quote is never read as a decision, since a stranger's words are there too.
fn with_typed_lines(
    text: String,
    response: &Response,
    request: &Request,
    policy: &Policy,
) -> String {
    // The words around a link count. The link itself is left out of the comparison.
    let link = policy
        .daemon
        .public_url
        .as_ref()
        .map(|_| format!("https://{}", request.id));
    let mails = [request.message(link), request.how_to_reply()].map(|mail| mail.text);
    let sent: Vec<String> = mails.into_iter().chain(policy.signatures()).collect();
    match people::typed_lines(&sent.join("\n"), &response.quoted, &request.id) {
        typed if typed.is_empty() => text,
        typed => format!(
            "{text}\n\nTyped into the quoted mail:\n{}",
            typed.join("\n")
        ),
    }
}

/// A denial's note is the call's result. An approved call has a result of its own, which this follows.
fn note_on_approval(
    request: &Request,
    decision: Decision,
    note: &str,
    sender: &str,
    policy: &Policy,
    env: &Env,
) -> Vec<Op> {
    let has_model = policy
        .agents
        .get(&request.agent)
        .is_some_and(|agent| agent.model.is_some());
    let is_approved = request.kind == RequestKind::Approval && decision == Decision::Approved;
    if !has_model || !is_approved || note.is_empty() {
        return Vec::new();
    }
    let text = format!("The call was approved, with this note:\n{}", note.trim());
    operator::steer(request.run, sender.to_owned(), &text, env)
}

fn explain(
    request: &Request,
    to: &Response,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let key = keys::explained(&request.id, &to.sender);
    let so_far: i64 = facts.document(&key)?.unwrap_or_default();
    let readers = |delivery: &Delivery| {
        let channel = policy.channels.get(&delivery.channel);
        channel.map_or(&[][..], |channel| &channel.responders)
    };
    // The `from` of the channel that asked is known to lead back to a mailbox that is watched.
    let asking = facts.deliveries(request.run)?.iter().filter(|delivery| {
        let about = delivery
            .message
            .parse()
            .ok()
            .and_then(|it: Message| it.request);
        about.is_some_and(|about| about.id == request.id) && !readers(delivery).is_empty()
    });
    // A person who was asked through a group's address is told through it too.
    let asking = asking.min_by_key(|delivery| !has(readers(delivery), &to.sender));
    let Some(asking) = asking.filter(|_| so_far < MAX_EXPLANATIONS && !to.origin.automatic) else {
        return Ok(Vec::new());
    };
    let message = Message {
        origin: Some(Origin::Mail(to.origin.clone())),
        ..request.how_to_reply()
    };
    let id = DeliveryId(format!("reply-{}", env.new_id()));
    Ok(vec![
        Op::put(key, &(so_far + 1), Some(request.expires)),
        post(id, Some(request.run), &asking.channel, message, env),
    ])
}

fn has(people: &[String], sender: &str) -> bool {
    people.iter().any(|one| one.eq_ignore_ascii_case(sender))
}
