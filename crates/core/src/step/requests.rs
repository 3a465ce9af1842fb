//! Puts approvals, questions and drafts to people, and waits for them.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::Context;
use super::hooks::{self, Hook};
use super::{Step, Wait, background, children, lessons, notices, unknown};
use crate::facts::{Decided, output};
use crate::job::Job;
use crate::keys;
use crate::message::{Kind, Message};
use crate::outbox::alerts::Alert;
use crate::people::{Request, RequestKind};
use crate::run::{
    Answer, CallOutcome, Decision, Note, Pending, Question, Record, Slot, Subject, Voice, canonical,
};
use crate::store::{Key, Op};

const USUAL_PATIENCE: Duration = Duration::from_hours(3 * 24);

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
    open(run, pending(run, subject, why))
}

/// For a call that may have been made already.
pub(super) fn request_in_doubt(run: &Context, subject: Subject, why: String) -> Decided<Step> {
    let pending = Pending {
        is_in_doubt: true,
        ..pending(run, subject, why)
    };
    open(run, pending)
}

fn pending(run: &Context, subject: Subject, why: String) -> Pending {
    let patience = run.nearest_setting(|agent| agent.wait_for_people);
    let slot = subject.call().and_then(|call| run.slot(call));
    Pending {
        id: format!("{}-{}", run.row.id, run.state.records),
        subject,
        why,
        expires: run.env.now + patience.unwrap_or(USUAL_PATIENCE),
        is_in_doubt: false,
        bound: slot.map(|slot| bound(run, slot)),
    }
}

/// Whether a reload has changed the call's bound values since its approver was shown them.
pub(super) fn is_bound_anew(run: &Context, slot: &Slot) -> bool {
    (slot.approved_bound.as_ref()).is_some_and(|shown| *shown != bound(run, slot))
}

fn bound(run: &Context, slot: &Slot) -> String {
    canonical(&run.policy.bound(slot.target().0, &run.state.arrival.event))
}

fn open(run: &Context, pending: Pending) -> Decided<Step> {
    let request = describe(run, &pending)?;
    let step = Step::of(Record::Requested(pending))
        .write(request.open())
        .write(children::rest(run));
    Ok(step.write(send(run, &request, "")?))
}

fn describe(run: &Context, pending: &Pending) -> Decided<Request> {
    let (kind, call, text) = match &pending.subject {
        Subject::Call(call) | Subject::Repeat(call) => {
            (RequestKind::Approval, run.slot(*call), None)
        }
        Subject::Question(call) | Subject::Input(call) => (
            RequestKind::Question,
            run.slot(*call),
            Some(pending.why.clone()),
        ),
        Subject::Draft { text, .. } => (RequestKind::Draft, None, Some(text.clone())),
    };
    let target = call.map(Slot::target).filter(|_| text.is_none());
    let awaits_reply = reply_key(run, &pending.subject);
    let approvers = notices::approvers(run)
        .iter()
        .filter_map(|name| run.policy.channels.get(name));
    let files = run
        .state
        .attached
        .iter()
        .filter(|_| kind == RequestKind::Draft);
    Ok(Request {
        id: pending.id.clone(),
        kind,
        run: run.row.id,
        agent: run.row.agent.clone(),
        trigger: run.row.trigger.clone(),
        title: run.row.title.clone(),
        tool: target.map(|(tool, _)| tool.to_owned()),
        arguments: target.map(|(_, arguments)| arguments.clone()),
        // With other arguments, a repeat would be none.
        parameters: match (&pending.subject, target) {
            (Subject::Call(_), Some((tool, _))) => parameters(run, tool)?,
            _ => None,
        },
        context: background::gather(run, call)?,
        // The sender's next message is the answer, and no reason to ask again.
        watches: match awaits_reply {
            Some(_) => Vec::new(),
            None => background::lists(run),
        },
        event: run.state.arrival.event_at.id(),
        why: (kind != RequestKind::Question).then(|| pending.why.clone()),
        text,
        files: files.map(|file| file.name.clone()).collect(),
        asked: approvers
            .filter(|_| awaits_reply.is_none())
            .flat_map(|channel| channel.responders.clone())
            .collect(),
        awaits_reply,
        is_restored: false,
        takes_result: pending.is_in_doubt,
        created: run.env.now,
        expires: pending.expires,
    })
}

fn parameters(run: &Context, tool: &str) -> Decided<Option<Value>> {
    if let Some(spec) = run.state.tools().iter().find(|spec| spec.name == tool) {
        return Ok(Some(spec.parameters.clone()));
    }
    let deferred = output!(run.facts, Job::Tools(Some([tool.to_owned()].into())), Tools);
    let found = deferred
        .into_iter()
        .flatten()
        .find(|it| it.spec.name == tool);
    Ok(found.map(|it| it.spec.parameters.clone()))
}

/// Set for a question that goes to the event's sender. A tool's never does, since its answer may
/// let the call do more.
fn reply_key(run: &Context, subject: &Subject) -> Option<Key> {
    let event = &run.state.arrival.event;
    let (conversation, sender) = (event.conversation.as_ref()?, event.answerer()?);
    let asks_sender =
        matches!(subject, Subject::Question(_)) && notices::sender_channel(run, false).is_some();
    asks_sender.then(|| keys::question(conversation, &sender))
}

fn send(run: &Context, request: &Request, preface: &str) -> Decided<Vec<Op>> {
    let prefaced = |mut message: Message| {
        message.text.insert_str(0, preface);
        message
    };
    if request.awaits_reply.is_some()
        && let Some(channel) = notices::sender_channel(run, false)
    {
        let mut message = prefaced(request.message_to_sender());
        message.origin = run.state.arrival.event.origin.clone();
        return Ok(vec![notices::send(run, 0, &channel, message)]);
    }
    let message = match notices::approvers(run) {
        // Those who read alerts are not approvers, so an alert has no link.
        [] => request.message(None),
        _ => request.message(link(run, &Request::base_id(&request.id))?),
    };
    Ok(to_approvers(run, prefaced(message)))
}

fn to_approvers(run: &Context, message: Message) -> Vec<Op> {
    match notices::approvers(run) {
        [] => {
            let topic = match message.kind {
                Kind::Notice => format!("expiries {}", run.row.agent),
                _ => format!("requests {}", run.row.agent),
            };
            vec![Alert::new(topic, message.subject, message.text).raise(run.env)]
        }
        channels => notices::send_to_all(run, channels, &message),
    }
}

fn link(run: &Context, id: &str) -> Decided<Option<String>> {
    let Some(base) = &run.policy.daemon.public_url else {
        return Ok(None);
    };
    let signature = output!(run.facts, Job::Sign(id.to_owned()), Text).ok();
    Ok(signature.map(|signature| format!("{base}/approvals/{id}/{signature}")))
}

pub(super) fn await_person(run: &Context) -> Decided<Step> {
    let (Some(open), now) = (run.state.next_question(), run.env.now) else {
        return Ok(Step::default());
    };
    if now < open.due() {
        return Ok(Step::park(wait_for(open)));
    }
    let stored = Request::find(&open.pending.id, run.facts)?;
    if now < open.pending.expires {
        let reminder = stored.map(|it| send(run, &it, "Reminder: ")).transpose()?;
        return Ok(Step::of(Record::Reminded).write(reminder.into_iter().flatten()));
    }
    // The approvers were never asked what the sender has left unanswered.
    let told = stored.filter(|it| it.awaits_reply.is_none());
    let step = close(
        run,
        open,
        "Nobody answered in time, so the request expired.",
    );
    Ok(step.write(
        told.into_iter()
            .flat_map(|it| to_approvers(run, it.expiry())),
    ))
}

pub(super) fn wait_for(open: &Question) -> Wait {
    let (request, until) = (open.pending.id.clone(), open.due());
    match open.pending.subject.is_question() {
        true => Wait::Answer { request, until },
        false => Wait::Approval { request, until },
    }
}

/// Takes a draft back.
pub(super) fn withdraw(run: &Context) -> Step {
    let open = run.state.next_question();
    open.map_or_else(Step::default, |it| close(run, it, "a further message came"))
}

/// Denies a request in the daemon's own name.
fn close(run: &Context, open: &Question, why: &str) -> Step {
    let answer = Answer::new(
        open.pending.id.clone(),
        Decision::Denied,
        Some(why.to_owned()),
        Answer::DAEMON,
    );
    let counts = lessons::of_request(run, open, Some(&answer));
    Step::of(Record::Answered(answer))
        .write(removal(run, open))
        .write(counts)
}

/// Takes the open requests out of the store.
pub(super) fn forget(run: &Context) -> Vec<Op> {
    let open = run.state.attempt.questions.iter();
    open.flat_map(|open| [removal(run, open), lessons::of_request(run, open, None)])
        .flatten()
        .collect()
}

fn removal(run: &Context, open: &Question) -> Vec<Op> {
    let awaits_reply = reply_key(run, &open.pending.subject);
    Request::close(&open.pending.id, awaits_reply, &background::lists(run))
}

/// What an answer brings with it, besides its own record.
pub(super) fn consequences(run: &Context, answer: &Answer) -> Step {
    let mut open = run.state.attempt.questions.iter();
    let Some(open) = open.find(|it| it.pending.id == answer.request) else {
        return Step::default();
    };
    let slot = match open.pending.subject {
        Subject::Call(call) | Subject::Repeat(call) => Some(call).zip(run.slot(call)),
        _ => None,
    };
    let step = match (slot, answer.decision) {
        (Some((call, slot)), Decision::Answered) => {
            Step::default().write(unknown::settle(run, call, slot))
        }
        (Some((_, slot)), Decision::Approved) if !run.state.is_workflow() => {
            note_on_approval(slot.target().0, answer).map_or_else(Step::default, Step::of)
        }
        _ => Step::default(),
    };
    step.write(lessons::of_request(run, open, Some(answer)))
}

/// A denial's note is the call's result. An approved call has a result of its own, which this follows.
fn note_on_approval(tool: &str, answer: &Answer) -> Option<Record> {
    let change = answer.arguments.as_ref().map(|arguments| {
        format!("Your call of `{tool}` was approved with these arguments in place of yours, so go by them:\n{arguments}")
    });
    let note = (answer.text.as_ref())
        .map(|note| format!("The call was approved, with this note:\n{note}"));
    let text = Vec::from_iter(change.into_iter().chain(note)).join("\n");
    (!text.is_empty()).then(|| Record::Noted(Note::new(Voice::Operator(answer.by.clone()), text)))
}
