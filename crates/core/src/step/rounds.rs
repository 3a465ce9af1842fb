//! Keeps track of the changes that a loop has made, in its own steps or in the runs below them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::Context;
use crate::facts::Decided;
use crate::keys;
use crate::run::{Round, Slot, canonical};
use crate::store::{Key, Op};

/// A call that has worked in a loop.
#[derive(Serialize, Deserialize)]
struct Made {
    round: u32,
    idempotency_key: String,
}

/// The idempotency key under which an earlier round has made the same call, if one has.
pub(super) fn earlier_key(run: &Context, slot: &Slot) -> Decided<Option<String>> {
    for (key, round) in documents(run, slot) {
        let made = run.facts.document::<Made>(&key)?;
        if let Some(made) = made.filter(|it| it.round != round) {
            return Ok(Some(made.idempotency_key));
        }
    }
    Ok(None)
}

/// For the commit that records that the call has worked.
pub(super) fn remember(
    run: &Context,
    slot: &Slot,
    idempotency_key: &str,
    expires: Timestamp,
) -> Vec<Op> {
    let put = |(key, round)| {
        let made = Made {
            round,
            idempotency_key: idempotency_key.to_owned(),
        };
        Op::put(key, &made, Some(expires))
    };
    documents(run, slot).into_iter().map(put).collect()
}

/// The call's document in each loop that it is in, with that loop's present round.
fn documents(run: &Context, slot: &Slot) -> Vec<(Key, u32)> {
    let document = |round: Round| {
        let call = canonical(&json!(slot.target()));
        let key = keys::call_in_loop(round.run, &round.step, &call);
        (key, round.number)
    };
    run.state.rounds().into_iter().map(document).collect()
}
