//! Gathers the facts that a request shows beside what it asks.

use super::context::Context;
use super::workspace;
use crate::facts::{Decided, output};
use crate::job::{FileTask, Job};
use crate::model::{Message, ToolCall};
use crate::people::{self, LookUp, RequestContext, Said};
use crate::run::{CallOutcome, Slot, Stage, State};
use crate::store::Key;
use crate::text::cut_middle;
use crate::tool::own::Own;

const MESSAGE_BYTES: usize = 20_000;
const EARLIER_MESSAGES: usize = 4;
const LOOK_UPS: usize = 10;
/// Of each earlier message, and of each look-up's arguments and result.
const PASSAGE_BYTES: usize = 1_000;

/// The lists of messages in which the run's sender would write again.
pub(super) fn lists(run: &Context) -> Vec<Key> {
    let payers = &run.state.lineage.payers;
    let agent = payers.first().unwrap_or(&run.row.agent);
    people::lists(agent, &run.state.arrival, run.policy)
}

/// `call` is the one that waits, if the request is not about a draft.
pub(super) fn gather(run: &Context, call: Option<&Slot>) -> Decided<RequestContext> {
    let (arrival, policy) = (&run.state.arrival, run.policy);
    let message = Said::of(arrival, policy).cut(MESSAGE_BYTES);
    let mut later = people::messages_after(&lists(run), arrival.event_at.id(), policy, run.facts)?;
    let mut earlier = match arrival.audience.owner.thread {
        Some(_) => {
            let events = later.len() + EARLIER_MESSAGES;
            people::conversation(run.row.id, arrival, events, policy, run.facts)?
        }
        None => Vec::new(),
    };
    earlier.truncate(earlier.iter().take_while(|it| it.id != message.id).count());
    earlier.drain(..earlier.len().saturating_sub(EARLIER_MESSAGES));
    later.extend(
        run.state
            .unheeded
            .iter()
            .map(|it| Said::of_reply(it, run.env)),
    );
    let bound = call.map(|slot| policy.bound(slot.target().0, &arrival.event));
    Ok(RequestContext {
        message: Some(message),
        earlier: (earlier.into_iter().map(|it| it.cut(PASSAGE_BYTES))).collect(),
        later,
        look_ups: look_ups(run.state),
        said: call.and_then(|_| said(run.state)),
        bound: bound.filter(|it| !it.is_null()),
        diff: call.map(|slot| diff(run, slot)).transpose()?.flatten(),
    })
}

/// Those of the thread's earlier runs count too, as the agent goes by them.
fn look_ups(state: &State) -> Vec<LookUp> {
    let mut calls: Vec<(&ToolCall, &str, bool)> = Vec::new();
    for pair in state.conversation.messages().windows(2) {
        if let [Message::Assistant(turn), Message::Results(results)] = pair {
            let made = turn.calls.iter().zip(results);
            calls.extend(made.map(|(call, it)| (call, &*it.content.text, it.is_error)));
        }
    }
    for slot in state.batch.iter().flat_map(|batch| &batch.slots) {
        if let Stage::Over {
            outcome, content, ..
        } = &slot.stage
        {
            calls.push((&slot.call, &content.text, *outcome != CallOutcome::Worked));
        }
    }
    let is_bookkeeping = |name: &str| matches!(name.parse(), Ok(Own::Plan | Own::FindTools));
    calls.retain(|(call, ..)| !is_bookkeeping(&call.name));
    let latest = calls.iter().skip(calls.len().saturating_sub(LOOK_UPS));
    let look_up = |(call, result, has_failed): &(&ToolCall, &str, bool)| LookUp {
        tool: call.name.clone(),
        arguments: cut_middle(&call.arguments.to_string(), PASSAGE_BYTES).into_owned(),
        result: cut_middle(result, PASSAGE_BYTES).into_owned(),
        has_failed: *has_failed,
    };
    latest.map(look_up).collect()
}

fn said(state: &State) -> Option<String> {
    let Message::Assistant(turn) = state.conversation.messages().last()? else {
        return None;
    };
    let text = cut_middle(turn.text.trim(), MESSAGE_BYTES);
    (!text.is_empty()).then(|| text.into_owned())
}

/// `None` too if the edit does not fit the file: the call itself will say why.
fn diff(run: &Context, slot: &Slot) -> Decided<Option<String>> {
    let (tool, arguments) = slot.target();
    if !workspace::edits_a_file(tool) {
        return Ok(None);
    }
    let task = FileTask::DiffOfCall(tool.to_owned(), arguments.clone());
    let diff = output!(run.facts, Job::Files(workspace::folder(run), task), Text);
    Ok(diff.ok().map(|diff| run.env.mask(diff)))
}
