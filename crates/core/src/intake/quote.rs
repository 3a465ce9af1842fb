//! The texts that a mail need not quote, as the model will have them anyway.

use super::{Incoming, answer};
use crate::facts::{Decided, Facts};
use crate::model::Message;
use crate::policy::{Policy, TriggerPolicy};
use crate::{journal, thread};

pub fn earlier_texts(
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Vec<String>> {
    let is_workflow = policy
        .agents
        .get(&trigger.agent)
        .is_some_and(|agent| agent.model.is_none());
    let messages = match (
        answer::open_question(incoming, facts)?,
        incoming.thread(trigger),
    ) {
        // The run that waits for this sender's answer began with its thread's history.
        (Some(request), _) => Some(journal::state(request.run, facts)?)
            .filter(|it| !it.is_workflow())
            .map(|it| it.history_from(0)),
        (None, Ok(Some(key))) if !is_workflow => {
            let history = thread::history(&key, incoming.event.sender.as_ref(), facts)?;
            Some(journal::messages(&history.logs, facts)?)
        }
        (None, _) => None,
    };
    let texts = messages.into_iter().flatten().flat_map(texts);
    Ok(texts.chain(policy.signatures()).collect())
}

fn texts(message: Message) -> Vec<String> {
    match message {
        Message::User(content) => vec![content.text],
        Message::Assistant(turn) => [turn.text]
            .into_iter()
            .chain(turn.calls.iter().map(|call| call.arguments.to_string()))
            .collect(),
        Message::Results(results) => results
            .into_iter()
            .map(|result| result.content.text)
            .collect(),
    }
}
