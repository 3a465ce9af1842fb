//! The one way into the outbox.

use jiff::Timestamp;

use crate::env::Env;
use crate::id::RunId;
use crate::markdown::without_images;
use crate::message::Message;
use crate::store::{Delivery, DeliveryId, DeliveryState, Json, Op};

/// No message leaves with a secret or a remote image in it.
pub fn post(
    id: DeliveryId,
    run: Option<RunId>,
    channel: &str,
    mut message: Message,
    env: &Env,
) -> Op {
    message.text = without_images(&env.secrets.mask(&message.text));
    env.secrets.mask_in_place(&mut message.subject);
    message
        .fields
        .values_mut()
        .for_each(|field| env.secrets.mask_json(field));
    Op::PutDelivery(pending(id, run, channel, Json::of(&message), env.now))
}

pub(super) fn pending(
    id: DeliveryId,
    run: Option<RunId>,
    channel: &str,
    message: Json,
    now: Timestamp,
) -> Delivery {
    Delivery {
        id,
        run,
        channel: channel.to_owned(),
        state: DeliveryState::Pending,
        due: now,
        created: now,
        attempts: 0,
        parts_sent: 0,
        last_error: None,
        message,
    }
}
