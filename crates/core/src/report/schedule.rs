//! Sends the report when its time has come, once for all nodes.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::Report;
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::message::{Kind, Message};
use crate::outbox::post;
use crate::policy::Policy;
use crate::store::{DeliveryId, Op};

/// `slot` is the schedule's latest time that has passed. Of those that were missed, it alone is
/// made up for, and a schedule that is new waits for its next.
pub fn deliver_if_due(
    slot: Timestamp,
    period: Duration,
    channels: &[String],
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let key = keys::last_report();
    let last: Option<Timestamp> = facts.document(&key)?;
    if last.is_some_and(|last| slot <= last) {
        return Ok(Vec::new());
    }
    let mut ops = vec![facts.unchanged(&key)?, Op::put(key, &env.now, None)];
    if last.is_some() {
        let report = Report::of(period, policy, facts, env.now)?;
        let mut message = Message::new(Kind::Notice, report.title(), report.text());
        message.fields.insert("report".to_owned(), json!(report));
        ops.extend(channels.iter().enumerate().map(|(index, channel)| {
            let id = DeliveryId(format!("report-{}-{index}", slot.as_second()));
            post(id, None, channel, message.clone(), env)
        }));
    }
    Ok(ops)
}
