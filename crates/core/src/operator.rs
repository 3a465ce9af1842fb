//! What an operator's commands write.

use std::time::Duration;

use crate::env::{Change, Env};
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::message::{Kind, Message};
use crate::people::Request;
use crate::run::{Entry, Limits, Note, Post, Record, Resume, Voice};
use crate::store::{Delivery, DeliveryState, Op, RunRow, Status};
use crate::{journal, keys};

/// How long a failed run needs a person: long enough to be there after a weekend.
pub const FAILURE_IS_NEWS_FOR: Duration = Duration::from_hours(3 * 24);

pub fn steer(run: RunId, by: String, text: &str, env: &Env) -> Vec<Op> {
    vec![Post::Steer(Note::new(Voice::Operator(by), env.mask(text))).to(run)]
}

pub fn cancel(run: RunId, by: &str) -> Vec<Op> {
    vec![Post::Cancel(format!("{by} cancelled it")).to(run)]
}

/// The same run goes on, with fresh limits.
pub fn retry(run: RunId, limits: Limits, resume: Resume, by: &str, env: &Env) -> Vec<Op> {
    let mut entry = Entry {
        at: env.now,
        record: Record::Retried {
            limits,
            by: Some(by.to_owned()),
            resume: Some(match resume {
                Resume::Result(text) => Resume::Result(env.mask(&text)),
                other => other,
            }),
        },
    };
    vec![Op::Reopen {
        run,
        record: journal::encode(&mut entry, None),
    }]
}

/// Only a failure can be dismissed. If the run is retried and fails again, that is a new one.
pub fn dismiss(row: &RunRow, by: &str, retention: Duration, env: &Env) -> Option<Op> {
    let until = env.now + retention.max(FAILURE_IS_NEWS_FOR);
    (row.status == Status::Failed)
        .then(|| Op::put(keys::dismissed(row.id, row.records), &by, Some(until)))
}

/// Whether the message asks a person for something that no longer waits for them.
pub fn asks_in_vain(message: &Message, facts: &Facts) -> Decided<bool> {
    // A question to the event's sender has its id only among its fields.
    let id = (message.request.as_ref().map(|request| &*request.id))
        .or_else(|| message.fields.get("id")?.as_str());
    match (message.kind, id) {
        (Kind::Approval | Kind::Question, Some(id)) => Ok(Request::find(id, facts)?.is_none()),
        _ => Ok(false),
    }
}

/// One that is pending and due is left out, as it may be on its way at this moment.
pub fn resend(mut deliveries: Vec<Delivery>, env: &Env) -> Change<Vec<Delivery>> {
    deliveries.retain(|it| it.state != DeliveryState::Pending || it.due > env.now);
    for delivery in &mut deliveries {
        if delivery.state == DeliveryState::Sent {
            delivery.parts_sent = 0;
        }
        (delivery.state, delivery.due, delivery.attempts) = (DeliveryState::Pending, env.now, 0);
    }
    Change::new(
        deliveries.clone().into_iter().map(Op::PutDelivery),
        deliveries,
    )
}

/// Only a dead delivery can be given up. It stays with its run as `dropped`, until that is pruned.
pub fn give_up(mut delivery: Delivery, by: &str, env: &Env) -> Option<Change<Delivery>> {
    if delivery.state != DeliveryState::Dead {
        return None;
    }
    let error = delivery.last_error.take().unwrap_or_default();
    delivery.last_error = Some(format!("{by} dropped it after: {error}"));
    (delivery.state, delivery.due) = (DeliveryState::Dropped, env.now);
    Some(Change::new([Op::PutDelivery(delivery.clone())], delivery))
}

/// The daemon's own secret of this name, which is `fresh` unless some node has made one before.
pub fn own_secret(name: &str, fresh: &str, facts: &Facts) -> Decided<Change<String>> {
    let key = keys::vault(name);
    Ok(match facts.document(&key)? {
        Some(known) => Change::none(known),
        None => Change::new(Op::insert(key, &fresh, None), fresh.to_owned()),
    })
}
