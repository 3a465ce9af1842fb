//! What a run that is done sends to its trigger's `deliver` channels.

use std::cell::LazyCell;

use serde_json::{Value, json};

use super::context::Context;
use super::drafts::{Edits, destination, overtaken, stranded};
use super::filter::Filter;
use super::hooks::{self, Hook};
use super::screening::or_return;
use super::sender::Fate;
use super::{Step, notices, requests};
use crate::corrections;
use crate::facts::{Decided, output};
use crate::job::Job;
use crate::json::{is_too_deep, type_of};
use crate::keys;
use crate::message::{Kind, Message};
use crate::outbox::RunView;
use crate::outbox::caller::{CALLER, Released};
use crate::people::channels_to_sender;
use crate::policy::Deliver;
use crate::review::{Draw, Reason, SPOT_CHECK};
use crate::run::{Cause, Draft, Ending, Omission, Part, Subject};
use crate::store::Op;
use crate::submission::Reply;
use crate::template::Scope;
use crate::text::excerpt;

pub(super) enum Results {
    /// They go into the commit that ends the run.
    Ready(Step, Reply),
    /// A draft is put to a person first.
    Held(Step),
    Failed(String),
}

pub(super) fn results(run: &Context, ending: &Ending, edits: &Edits) -> Decided<Results> {
    let Some(trigger) = run.trigger() else {
        return Ok(Results::Failed(
            "its trigger is no longer in the config, so the result has nowhere to go".to_owned(),
        ));
    };
    let (event, drafts) = (&run.state.arrival.event, &run.state.attempt.drafts);
    let view = RunView::at_end(run.row, run.state.usage, ending, run.env.now);
    let scope = LazyCell::new(|| event.scope().with("run", &view));
    // What is sent beside an edited draft follows the edit. Conditions see the agent's own result.
    let result = edits.result.as_ref().unwrap_or(ending);
    let text_scope = LazyCell::new(|| {
        let view = RunView {
            text: Some(result.text.clone()),
            output: result.output.clone().or_else(|| ending.output.clone()),
            ..view.clone()
        };
        event.scope().with("run", &view)
    });
    let (mut ops, mut left_out, mut used) = (Vec::new(), Vec::new(), Vec::new());
    let mut to_sender = Fate::default();
    for (index, entry) in trigger.deliver.iter().enumerate() {
        let channel = &entry.channel;
        let cannot_go = |why| {
            Ok(Results::Failed(format!(
                "the result cannot go to `{channel}`: {why}"
            )))
        };
        let is_taken = notices::reaches(run, channel)
            || (run.policy.channels.get(channel)).is_some_and(|it| it.takes_every_result);
        let why_not = match entry.when.as_ref().map(|when| when.holds(&scope)) {
            Some(Ok(false)) => Some(("its `when` is false", Fate::Withheld)),
            _ if judges_absent_result(entry, ending) => Some((
                "its `when` reads a result, and there is none",
                Fate::Withheld,
            )),
            _ if !is_taken => Some((
                "the event has no sender to answer there",
                Fate::of_unreachable(run),
            )),
            Some(Err(error)) => return cannot_go(format!("when: {error}")),
            Some(Ok(true)) | None => None,
        };
        if let Some((why, fate)) = why_not {
            to_sender.note(run, channel, fate);
            left_out.push(Omission::new(Part::Delivery, channel, why));
            continue;
        }
        let to = destination(&trigger.deliver, index);
        used.extend(to.clone());
        let (text, edited) = match to.as_ref().and_then(|to| drafts.get(to)).cloned() {
            Some(Draft::Dropped) => {
                to_sender.note(
                    run,
                    channel,
                    Fate::Missed("its draft was denied or expired"),
                );
                continue;
            }
            Some(Draft::Edited { edit, .. }) => (edit, Some(result)),
            Some(Draft::Approved(text)) => (text, None),
            None => {
                let text = match text(run, entry, result, &text_scope)? {
                    Ok(text) => text,
                    Err(why) => return cannot_go(why),
                };
                if let Some(shown) = notices::only_shown(run, channel, &text) {
                    left_out.push(shown);
                    continue;
                }
                let is_second_answer = !run.state.unheeded.is_empty()
                    && channels_to_sender(&run.row.trigger, event.origin.as_ref(), run.policy)
                        .contains(channel);
                let draw = Draw::of_task(run.state.lineage.root);
                let scope = || event.scope().with("run", &view);
                let why = match entry.review().and_then(|it| it.reason(scope, draw)) {
                    Some(Reason::Rule) => {
                        Some(format!("results for `{channel}` are held as drafts"))
                    }
                    Some(Reason::Chance) => Some(SPOT_CHECK.to_owned()),
                    None => is_second_answer
                        .then(|| "a person has replied to the sender already".to_owned()),
                };
                if let Some((to, why)) = to.zip(why) {
                    let request = requests::request(
                        run,
                        Subject::Draft {
                            entry: index,
                            to,
                            text,
                        },
                        why,
                    )?;
                    return Ok(Results::Held(request));
                }
                if !edits.allow(entry.text.as_ref()) {
                    let (omission, alert) = overtaken(run, channel, &text);
                    left_out.push(omission);
                    ops.push(alert.raise(run.env));
                    to_sender.note(run, channel, Fate::Stranded);
                    continue;
                }
                (text, None)
            }
        };
        let template = run
            .policy
            .channels
            .get(channel)
            .and_then(|it| it.subject.as_ref().filter(|it| edits.allow(Some(it))));
        let subject = match template
            .map(|subject| subject.render(&text_scope))
            .transpose()
        {
            Ok(subject) => excerpt(subject.as_ref().unwrap_or(&run.row.title), 200),
            Err(error) => return cannot_go(format!("its subject: {error}")),
        };
        let mut message = Message {
            origin: event.origin.clone(),
            fields: RunView::at_end(run.row, run.state.usage, result, run.env.now).fields(),
            files: run.state.attached.clone(),
            ..Message::new(Kind::Result, subject, text)
        };
        ops.extend(
            Filter {
                run,
                entry,
                edited,
                left_out: &mut left_out,
            }
            .apply(&mut message, if edited.is_some() { ending } else { result })?,
        );
        if entry.feedback {
            add_feedback_link(run, &mut message)?;
        }
        ops.push(notices::send(run, index, channel, message));
        to_sender.note(run, channel, Fate::Posted(notices::delivery_id(run, index)));
    }
    for (to, draft) in drafts.iter().filter(|(to, _)| !used.contains(to)) {
        if let Draft::Approved(text) | Draft::Edited { edit: text, .. } = draft {
            let (omission, alert) = stranded(run, &to.channel, text);
            left_out.push(omission);
            ops.push(alert.raise(run.env));
            to_sender.note(run, &to.channel, Fate::Stranded);
        }
    }
    let is_refused = drafts.values().any(|it| matches!(it, Draft::Dropped));
    if trigger.answers_caller && !is_refused {
        match for_caller(run, ending, &scope, &mut left_out)? {
            Ok(released) => {
                let expires = run.env.now.checked_add(run.policy.daemon.retention).ok();
                ops.push(Op::put(
                    keys::callers_result(run.row.id),
                    &released,
                    expires,
                ));
            }
            Err(why) => {
                let reason = format!("the result cannot go to its caller: {why}");
                return Ok(Results::Failed(reason));
            }
        }
    }
    ops.extend(to_sender.alert(run));
    Ok(Results::Ready(
        run.leave_out(left_out).write(ops),
        to_sender.into(),
    ))
}

/// A guard such as `not run.output.fraud` must not hold because the check broke down.
fn judges_absent_result(entry: &Deliver, ending: &Ending) -> bool {
    let is_result = |path: &String| path.starts_with("run.output") || path.starts_with("run.text");
    ending.cause == Cause::WithoutResult
        && (entry.when.as_ref()).is_some_and(|when| when.paths().iter().any(is_result))
}

fn add_feedback_link(run: &Context, message: &mut Message) -> Decided<()> {
    let id = run.row.id;
    let signature = output!(run.facts, Job::Sign(corrections::link_subject(id)), Text).ok();
    if let Some((base, signature)) = run.policy.daemon.public_url.as_ref().zip(signature) {
        let link = format!("{base}/approvals/feedback/{id}/{signature}");
        message.text += &format!("\n\nWas this right? Say so at <{link}>");
        message
            .fields
            .insert("feedback_link".to_owned(), link.into());
    }
    Ok(())
}

/// It passes what a delivery to a webhook does. Of a draft, it is only what the person has seen.
fn for_caller(
    run: &Context,
    ending: &Ending,
    scope: &impl std::ops::Deref<Target = Scope>,
    left_out: &mut Vec<Omission>,
) -> Decided<Result<Released, String>> {
    let entry = &Deliver {
        channel: CALLER.to_owned(),
        ..Deliver::default()
    };
    let sent = (run.state.attempt.drafts.values()).find_map(|draft| match draft {
        Draft::Approved(text) | Draft::Edited { edit: text, .. } => Some(text),
        Draft::Dropped => None,
    });
    let mut result = ending.clone();
    if let Some(sent) = sent {
        let is_like = |own: &Value, it: &Value| type_of(own) == type_of(it) && !is_too_deep(it);
        let parsed = crate::json::parse(sent).ok();
        result.output = result
            .output
            .and_then(|own| parsed.filter(|it| is_like(&own, it)));
        result.text.clone_from(sent);
    }
    let text = or_return!(text(run, entry, &result, scope)?);
    let mut filter = Filter {
        run,
        entry,
        edited: None,
        left_out,
    };
    let output = match &result.output {
        Some(output) => filter.output(output, &text, !text.contains(&result.text))?,
        None => None,
    };
    let text = Some(text);
    Ok(Ok(Released { text, output }))
}

fn text(
    run: &Context,
    entry: &Deliver,
    ending: &Ending,
    scope: &impl std::ops::Deref<Target = Scope>,
) -> Decided<Result<String, String>> {
    // Its words, such as "The refund was paid", take a result for granted.
    let template = (entry.text.as_ref()).filter(|_| ending.cause != Cause::WithoutResult);
    let text = match template.map(|template| template.render(scope)) {
        None => ending.text.clone(),
        Some(Ok(text)) => text,
        Some(Err(error)) => return Ok(Err(error.to_string())),
    };
    Ok(
        match hooks::pass(
            run,
            Hook::BeforeDeliver,
            text,
            || json!({ "kind": Kind::Result, "channel": entry.channel }),
        )? {
            Ok(text) if text.trim().is_empty() => Err("its text is blank".to_owned()),
            Ok(text) => Ok(run.env.mask(&text)),
            Err(blocked) => Err(blocked.to_string()),
        },
    )
}
