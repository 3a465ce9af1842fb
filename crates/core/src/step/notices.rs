//! What a run sends before it has a result. The config and the event choose the channels.

use serde_json::json;

use super::Step;
use super::context::Context;
use super::hooks::{self, Hook};
use crate::facts::Decided;
use crate::message::{Kind, Message};
use crate::outbox::{RunView, post};
use crate::policy::FailureNotice;
use crate::run::{Ending, Mode, Omission, Part};
use crate::store::{DeliveryId, Op};
use crate::template::Condition;

/// The fields of `run` that have no value until it ends.
const AT_END: [&str; 6] = ["status", "reason", "text", "output", "usage", "ended"];

pub(super) fn reaches(run: &Context, channel: &str) -> bool {
    run.policy
        .channels
        .get(channel)
        .is_some_and(|it| (it.reaches)(run.state.arrival.event.origin.as_ref()))
}

pub(super) fn answers_sender(run: &Context, channel: &str) -> bool {
    run.policy
        .channels
        .get(channel)
        .is_some_and(|it| it.answers_sender)
}

/// The omission that shows a trial's text, if sending it would reach the event's sender.
pub(super) fn only_shown(run: &Context, channel: &str, text: &str) -> Option<Omission> {
    let why = "this is a trial; `--live` would send it to the event's sender";
    let is_only_shown = run.state.arrival.mode == Mode::Trial && answers_sender(run, channel);
    is_only_shown.then(|| Omission::unsent(channel, why, text))
}

/// The channels that take a message before there is a result, without a person looking first.
/// `in_doubt` stands for a `when` that hangs on the result.
fn open_channels(run: &Context, in_doubt: bool) -> Vec<String> {
    let holds = |when: &Condition| {
        let mut fields = RunView::of(run.row, None).fields();
        fields.retain(|field, _| !AT_END.contains(&field.as_str()));
        let scope = run.state.arrival.event.scope().with("run", &fields);
        match when.paths().iter().any(|path| path.starts_with("run")) {
            true => when.known(&scope).unwrap_or(in_doubt),
            false => when.holds(&scope) == Ok(true),
        }
    };
    let mut channels = Vec::new();
    for entry in run
        .trigger()
        .into_iter()
        .flat_map(|trigger| &trigger.deliver)
    {
        let is_open = !entry.may_ask()
            && reaches(run, &entry.channel)
            && entry.when.as_ref().is_none_or(holds);
        if is_open && !channels.contains(&entry.channel) {
            channels.push(entry.channel.clone());
        }
    }
    channels
}

/// Where whoever started the run can be told or asked something.
pub(super) fn sender_channel(run: &Context, in_doubt: bool) -> Option<String> {
    let is_trial = run.state.arrival.mode == Mode::Trial;
    open_channels(run, in_doubt)
        .into_iter()
        .find(|channel| answers_sender(run, channel) && !is_trial)
}

/// It is the same if the step is made again. No other step may use the same `index`.
pub(super) fn delivery_id(run: &Context, index: usize) -> DeliveryId {
    DeliveryId(format!("{}-{}-{index}", run.row.id, run.state.records))
}

pub(super) fn send(run: &Context, index: usize, channel: &str, message: Message) -> Op {
    post(
        delivery_id(run, index),
        Some(run.row.id),
        channel,
        message,
        run.env,
    )
}

pub(super) fn send_to_all(run: &Context, channels: &[String], message: &Message) -> Vec<Op> {
    channels
        .iter()
        .enumerate()
        .map(|(index, channel)| send(run, index, channel, message.clone()))
        .collect()
}

fn notice(run: &Context, text: String) -> Message {
    let mut message = Message::new(Kind::Notice, &run.row.title, text);
    message.origin = run.state.arrival.event.origin.clone();
    message.fields.insert("run".to_owned(), json!(run.row.id));
    message
}

/// Gives what the model is told too: an error says why the text went nowhere.
pub(super) fn notify(run: &Context, text: &str) -> Decided<(Step, Result<String, String>)> {
    let (mut ops, mut left_out) = (Vec::new(), Vec::new());
    let mut told = Err("No channel takes notices from this run. Put it in your answer.".to_owned());
    for (index, channel) in open_channels(run, false).iter().enumerate() {
        match hooks::pass(
            run,
            Hook::BeforeDeliver,
            text.to_owned(),
            || json!({ "kind": Kind::Notice, "channel": channel }),
        )? {
            Err(blocked) => {
                told = told.map_err(|_| format!("It was not sent, as {blocked}"));
                left_out.push(Omission::new(Part::Delivery, channel, blocked.to_string()));
            }
            Ok(text) => {
                told = Ok("It is on its way.".to_owned());
                match only_shown(run, channel, &text) {
                    Some(shown) => left_out.push(shown),
                    None => ops.push(send(run, index, channel, notice(run, text))),
                }
            }
        }
    }
    Ok((run.leave_out(left_out).write(ops), told))
}

/// Tells the sender that the run failed. The reason stays with the operator.
pub(super) fn failure_notice(run: &Context, ending: &Ending) -> Step {
    let usual = || {
        format!(
            "Sorry, this could not be finished. The operator has been told. (Run {})",
            run.row.id
        )
    };
    let Some(channel) = sender_channel(run, true) else {
        return Step::default();
    };
    let (text, left_out) = match run
        .trigger()
        .and_then(|trigger| trigger.failure_notice.as_ref())
    {
        Some(FailureNotice::IsSent(false)) => return Step::default(),
        Some(FailureNotice::IsSent(true)) | None => (usual(), None),
        Some(FailureNotice::Text(template)) => {
            let view = RunView::at_end(run.row, run.state.usage, ending, run.env.now);
            match template.render_markdown(&run.state.arrival.event.scope().with("run", &view)) {
                Ok(text) if text.trim().is_empty() => {
                    return run.leave_out([Omission::new(
                        Part::Delivery,
                        &channel,
                        "its `failure_notice` came out blank",
                    )]);
                }
                Ok(text) => (text, None),
                Err(error) => (
                    usual(),
                    Some(Omission::new(
                        Part::Field,
                        &channel,
                        format!("its `failure_notice` failed, so the usual one went out: {error}"),
                    )),
                ),
            }
        }
    };
    run.leave_out(left_out)
        .write([send(run, 0, &channel, notice(run, text))])
}

/// A sub-agent with none of its own asks those of the nearest agent above it.
pub(super) fn approvers<'a>(run: &Context<'a>) -> &'a [String] {
    run.nearest_setting(|agent| Some(&agent.approvers[..]).filter(|it| !it.is_empty()))
        .unwrap_or_default()
}
