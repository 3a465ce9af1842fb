//! Puts approvals, questions and drafts to people, and waits for them.

use serde_json::json;

use super::context::Context;
use super::hooks::{self, Hook};
use super::{Step, Wait, notices};
use crate::facts::{Decided, output};
use crate::job::Job;
use crate::keys;
use crate::message::Kind;
use crate::outbox::alerts::Alert;
use crate::people::{Request, RequestKind};
use crate::run::{Answer, CallOutcome, Decision, Pending, Record, Subject};
use crate::store::{Key, Op};

pub(super) fn ask(run: &Context, call: usize, question: String) -> Decided<Step> {
    let details =
        || json!({ "kind": Kind::Question, "channel": notices::sender_channel(run, false) });
    match hooks::pass(run, Hook::BeforeDeliver, question, details)? {
        Ok(question) => request(run, Subject::Question(call), question),
        Err(blocked) => Ok(run.finish_call(
            call,
            CallOutcome::Failed,
            &format!("The question was not sent, as {blocked}"),
        )),
    }
}

/// `why` is the reason for an approval, or the text of a question.
pub(super) fn request(run: &Context, subject: Subject, why: String) -> Decided<Step> {
    let expires = run.env.now
        + run
            .agent()
            .map(|agent| agent.wait_for_people)
            .unwrap_or_default();
    let pending = Pending {
        id: format!("{}-{}", run.row.id, run.state.records),
        subject,
        why,
        expires,
    };
    let request = describe(run, &pending);
    let awaited = request
        .awaits_reply
        .clone()
        .map(|key| Op::put(key, &request.id, Some(expires)));
    let step = Step::of(Record::Requested(pending)).write([Op::put(
        Request::key(&request.id),
        &request,
        None,
    )]);
    Ok(step.write(awaited).write(send(run, &request, "")?))
}

fn describe(run: &Context, pending: &Pending) -> Request {
    let (kind, call, text) = match &pending.subject {
        Subject::Call(call) | Subject::Repeat(call) => {
            (RequestKind::Approval, run.slot(*call), None)
        }
        Subject::Question(_) => (RequestKind::Question, None, Some(pending.why.clone())),
        Subject::Draft { text, .. } => (RequestKind::Draft, None, Some(text.clone())),
    };
    let awaits_reply = reply_key(run, &pending.subject);
    let approvers = notices::approvers(run)
        .iter()
        .filter_map(|name| run.policy.channels.get(name));
    let files = run
        .state
        .attached
        .iter()
        .filter(|_| kind == RequestKind::Draft);
    Request {
        id: pending.id.clone(),
        kind,
        run: run.row.id,
        agent: run.row.agent.clone(),
        trigger: run.row.trigger.clone(),
        title: run.row.title.clone(),
        tool: call.map(|slot| slot.target().0.to_owned()),
        arguments: call.map(|slot| slot.target().1.clone()),
        why: (kind != RequestKind::Question).then(|| pending.why.clone()),
        text,
        files: files.map(|file| file.name.clone()).collect(),
        asked: approvers
            .filter(|_| awaits_reply.is_none())
            .flat_map(|channel| channel.responders.clone())
            .collect(),
        awaits_reply,
        is_restored: false,
        created: run.env.now,
        expires: pending.expires,
    }
}

/// Set for a question that goes to the event's sender.
fn reply_key(run: &Context, subject: &Subject) -> Option<Key> {
    let event = &run.state.arrival.event;
    let (conversation, sender) = (event.conversation.as_ref()?, event.answerer()?);
    let asks_sender =
        matches!(subject, Subject::Question(_)) && notices::sender_channel(run, false).is_some();
    asks_sender.then(|| keys::question(conversation, &sender))
}

fn send(run: &Context, request: &Request, preface: &str) -> Decided<Vec<Op>> {
    let (channels, mut message) = if request.awaits_reply.is_some() {
        let mut message = request.message_to_sender();
        message.origin = run.state.arrival.event.origin.clone();
        (Vec::from_iter(notices::sender_channel(run, false)), message)
    } else {
        let approvers = notices::approvers(run).to_vec();
        // Those who read alerts are not approvers, so an alert has no link.
        let link = if approvers.is_empty() {
            None
        } else {
            link(run, &request.id)?
        };
        (approvers, request.message(link))
    };
    message.text.insert_str(0, preface);
    Ok(match channels[..] {
        [] => vec![
            Alert::new(
                format!("requests {}", request.agent),
                message.subject,
                message.text,
            )
            .raise(run.env),
        ],
        _ => notices::send_to_all(run, &channels, &message),
    })
}

fn link(run: &Context, id: &str) -> Decided<Option<String>> {
    let Some(base) = &run.policy.daemon.public_url else {
        return Ok(None);
    };
    let signature = output!(run.facts, Job::Sign(id.to_owned()), Text).ok();
    Ok(signature.map(|signature| format!("{base}/approvals/{id}/{signature}")))
}

pub(super) fn await_person(run: &Context) -> Decided<Step> {
    let (Some(open), now) = (&run.state.attempt.question, run.env.now) else {
        return Ok(Step::default());
    };
    let (request, until) = (
        open.pending.id.clone(),
        open.remind_at.unwrap_or(open.pending.expires),
    );
    Ok(match open.pending.subject {
        _ if now >= open.pending.expires => {
            close(run, "Nobody answered in time, so the request expired.")
        }
        _ if now >= until => Step::of(Record::Reminded).write(send(
            run,
            &describe(run, &open.pending),
            "Reminder: ",
        )?),
        Subject::Question(_) => Step::park(Wait::Answer { request, until }),
        _ => Step::park(Wait::Approval { request, until }),
    })
}

/// Denies the open request in the daemon's own name.
pub(super) fn close(run: &Context, why: &str) -> Step {
    let Some(open) = &run.state.attempt.question else {
        return Step::default();
    };
    let answer = Answer::new(
        open.pending.id.clone(),
        Decision::Denied,
        Some(why.to_owned()),
        "nightdesk",
    );
    Step::of(Record::Answered(answer)).write(forget(run))
}

/// Takes the open request out of the store.
pub(super) fn forget(run: &Context) -> Vec<Op> {
    let open = run.state.attempt.question.iter();
    open.flat_map(|open| Request::close(&open.pending.id, reply_key(run, &open.pending.subject)))
        .collect()
}
