//! Whether a delivery is sent, tried again or dead.

use std::time::Duration;

use super::alerts::Alert;
use crate::env::{Change, Env};
use crate::message::{Kind, Message, SendError};
use crate::policy::DaemonPolicy;
use crate::store::{Delivery, DeliveryState, Op};
use crate::text::excerpt;

/// Seconds after each failed attempt. The last one repeats.
const SCHEDULE: [u64; 10] = [1, 2, 5, 15, 30, 60, 300, 900, 1800, 3600];

/// Stores how an attempt went, and gives the delivery as it is then.
pub fn after_attempt(
    mut delivery: Delivery,
    result: Result<(), SendError>,
    policy: &DaemonPolicy,
    env: &Env,
) -> Change<Delivery> {
    let waited: Duration = (0..delivery.attempts).map(delay).sum();
    (delivery.state, delivery.due) = match &result {
        Ok(()) => (DeliveryState::Sent, env.now),
        Err(SendError::Temporary { retry_after, .. }) if waited < policy.retry_deliveries_for => {
            let wait = delay(delivery.attempts).mul_f64(env.ids.jitter());
            (
                DeliveryState::Pending,
                env.now + wait.max(retry_after.unwrap_or_default()),
            )
        }
        Err(_) => (DeliveryState::Dead, env.now),
    };
    delivery.attempts += 1;
    delivery.last_error = result
        .err()
        .map(|error| excerpt(&env.mask(&error.to_string()), 500));
    let alert = death_notice(&delivery).map(|alert| alert.raise(env));
    Change::new(
        [Op::PutDelivery(delivery.clone())].into_iter().chain(alert),
        delivery,
    )
}

/// Notes that one more part of a message has arrived.
pub fn part_sent(delivery: &Delivery) -> Change<u32> {
    let (id, parts) = (delivery.id.clone(), delivery.parts_sent + 1);
    Change::new([Op::PartsSent { id, parts }], parts)
}

/// An alert that cannot be sent raises no further one.
fn death_notice(delivery: &Delivery) -> Option<Alert> {
    let Delivery { id, channel, .. } = delivery;
    let error = delivery
        .last_error
        .as_ref()
        .filter(|_| delivery.state == DeliveryState::Dead)?;
    let is_alert = delivery
        .message
        .parse()
        .is_ok_and(|message: Message| message.kind == Kind::Alert);
    let text = format!(
        "Delivery {id} to `{channel}` is dead: {error}\n\n`nightdesk outbox retry {id}` sends it again, and `nightdesk outbox drop {id}` gives it up."
    );
    (!is_alert).then(|| {
        Alert::new(
            format!("dead {channel}"),
            format!("A delivery to {channel} is dead"),
            text,
        )
    })
}

fn delay(failures: u32) -> Duration {
    Duration::from_secs(SCHEDULE[(failures as usize).min(SCHEDULE.len() - 1)])
}
