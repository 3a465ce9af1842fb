//! Messages that come while a request waits. They may take back what it is about, so each gives
//! the request a new id, and only that id can approve it.

use std::collections::BTreeMap;

use super::Request;
use super::conversation::{self, Said};
use crate::env::{Change, Env};
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::keys;
use crate::outbox::post;
use crate::policy::Policy;
use crate::store::{DeliveryId, Key, Op};

const MOST_MESSAGES: usize = 10;
const MESSAGE_BYTES: usize = 20_000;
const MOST_REQUESTS: usize = 20;
/// A request is sent again for so many messages. Of further ones, an approver learns on approving.
const MOST_VERSIONS_SENT: u32 = 4;

/// The messages in these lists that came after the event with this id.
pub fn messages_after(
    lists: &[Key],
    event: RunId,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Vec<Said>> {
    let mut all = conversation::events_after(lists, event, MOST_MESSAGES, policy, facts)?;
    all.drain(..all.len().saturating_sub(MOST_MESSAGES));
    Ok(all.into_iter().map(|it| it.cut(MESSAGE_BYTES)).collect())
}

pub(super) fn missed(request: &Request, policy: &Policy, facts: &Facts) -> Decided<Vec<Said>> {
    let mut all = messages_after(&request.watches, request.event, policy, facts)?;
    all.retain(|said| request.context.later.iter().all(|it| it.id != said.id));
    Ok(all)
}

/// Adds a message to each request that watches one of these lists.
pub(super) fn announce(
    said: impl Fn() -> Said,
    lists: &[Key],
    is_meant: impl Fn(&Request) -> bool,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let mut keys = Vec::new();
    for list in lists {
        for (_, id) in facts.scan(keys::watchers(list), MOST_REQUESTS)? {
            keys.push(Request::key(&id.parse::<String>()?));
        }
    }
    keys.sort();
    keys.dedup();
    let mut ops = Vec::new();
    for json in facts.all_raw(&keys)?.into_iter().flatten() {
        if let Some(request) = Some(json.parse()?).filter(&is_meant) {
            ops.extend(add(request, vec![said().cut(MESSAGE_BYTES)], facts, env)?.ops);
        }
    }
    Ok(ops)
}

/// What [`announce`] reads first.
pub(super) fn watchers(lists: &[Key]) -> impl Iterator<Item = Query> {
    (lists.iter()).map(|list| Query::Scan(keys::watchers(list), MOST_REQUESTS))
}

pub(super) fn add(
    mut request: Request,
    messages: Vec<Said>,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Request>> {
    if messages.is_empty() {
        return Ok(Change::none(request));
    }
    let later = &mut request.context.later;
    later.extend(messages);
    later.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
    later.drain(..later.len().saturating_sub(MOST_MESSAGES));
    request.next_version();
    let key = Request::key(&request.id);
    let mut ops = vec![facts.unchanged(&key)?, Op::put(key, &request, None)];
    if request.version() <= MOST_VERSIONS_SENT {
        // Only the earlier messages know the link, as nobody who may merely read is to have it.
        let sent = request.sent(facts)?.into_iter();
        let links =
            sent.map(|(channel, message)| (channel, message.request.and_then(|it| it.link)));
        let links = links.fold(BTreeMap::new(), |mut all, (channel, link)| {
            let known: &mut Option<String> = all.entry(channel).or_default();
            *known = known.take().or(link);
            all
        });
        for (index, (channel, link)) in links.into_iter().enumerate() {
            let id = DeliveryId(format!("{}-{index}", request.id));
            ops.push(post(
                id,
                Some(request.run),
                &channel,
                request.message(link),
                env,
            ));
        }
    }
    Ok(Change::new(ops, request))
}
