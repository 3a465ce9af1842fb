//! Which of the messages in a shared chat are meant for the agent.

use std::time::Duration;

use super::{Incoming, answer};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::store::Op;
use crate::submission::Addressed;

/// A thread that has been quiet for longer needs a new mention.
const FOLLOWED_FOR: Duration = Duration::from_hours(30 * 24);

/// `None` if the event is not meant for the agent. Otherwise, the writes that keep its thread followed.
pub(super) fn of(incoming: &Incoming, facts: &Facts, env: &Env) -> Decided<Option<Vec<Op>>> {
    let event = &incoming.event;
    let key = (event.conversation.as_ref()).map(|it| keys::followed(&event.trigger, it));
    let follow = |key| vec![Op::put(key, &true, Some(env.now + FOLLOWED_FOR))];
    Ok(match (incoming.addressed, key) {
        (Addressed::Directly, _) | (Addressed::InThread, None) => Some(Vec::new()),
        (Addressed::InThread, Some(key)) => Some(follow(key)),
        (Addressed::Overheard, Some(key)) if facts.raw(&key)?.is_some() => Some(follow(key)),
        (Addressed::Overheard, _) => answer::open_question(incoming, facts)?.map(|_| Vec::new()),
    })
}
