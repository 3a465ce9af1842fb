//! The layout of the one sled tree. A key's first byte names its table, and numbers are
//! big-endian, so that keys sort as their parts do.

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryId, DeliveryState, Holder, Key, RunRow};

use crate::stored::{StatusGroup, from_nanos, nanos};

pub const RUN: u8 = b'r';
pub const RECORD: u8 = b'j';
pub const MESSAGE: u8 = b'i';
pub const BLOB: u8 = b'b';
pub const HOLD: u8 = b'h';
pub const DELIVERY: u8 = b'o';
pub const DOCUMENT: u8 = b'd';
pub const RUN_COUNT: u8 = b'n';
pub const CHUNK: u8 = b'~';
/// By a large value's file name, the same reference as in its own row.
pub const FILE: u8 = b'f';
pub const SERIAL: u8 = b'#';
pub const DIGEST: u8 = b'$';

// Indexes, whose values are empty.
const RUN_BY_STATUS: u8 = b'S';
const RUN_BY_PARENT: u8 = b'P';
pub const RUN_BY_END: u8 = b'E';
const DELIVERY_BY_STATE: u8 = b'O';
const DELIVERY_BY_RUN: u8 = b'R';
pub const SENT_WITHOUT_RUN: u8 = b'N';
pub const DOCUMENT_BY_EXPIRY: u8 = b'X';
pub const HOLD_BY_RUN: u8 = b'H';
pub const HOLD_BY_EXPIRY: u8 = b'U';

/// Where the name begins in a key made by [`at`].
pub const AFTER_TIME: usize = 1 + size_of::<i64>();

fn join(table: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(48);
    key.push(table);
    for part in parts {
        key.extend_from_slice(part);
    }
    key
}

/// A run's row, or the start of its keys in another table.
pub fn of_run(table: u8, run: RunId) -> Vec<u8> {
    join(table, &[&run.0.to_be_bytes()])
}

pub fn numbered(table: u8, run: RunId, index: u32) -> Vec<u8> {
    join(table, &[&run.0.to_be_bytes(), &index.to_be_bytes()])
}

pub fn blob(run: RunId, name: &str) -> Vec<u8> {
    let short = Key::new(name);
    join(BLOB, &[&run.0.to_be_bytes(), short.as_str().as_bytes()])
}

/// A hold's key, and its entry in an index. Both have empty values.
pub fn hold(owner: RunId, by: Holder) -> [Vec<u8>; 2] {
    let index = match by {
        Holder::Run(run) => of_run(HOLD_BY_RUN, run),
        Holder::Until(time) => at(HOLD_BY_EXPIRY, nanos(time), &[]),
    };
    let key = join(HOLD, &[&owner.0.to_be_bytes(), &index]);
    [key, and_run(index, owner)]
}

/// The holder that a key in `HOLD` names.
pub fn holder_in_hold(key: &[u8]) -> Holder {
    holder(&key[1 + size_of::<u128>()..])
}

/// The holder that an entry of `HOLD_BY_RUN` or `HOLD_BY_EXPIRY` names.
pub fn holder(entry: &[u8]) -> Holder {
    if entry[0] == HOLD_BY_RUN {
        return Holder::Run(first_run(entry));
    }
    let time = entry[1..]
        .first_chunk()
        .expect("the index's keys begin with a time");
    Holder::Until(from_nanos(i64::from_be_bytes(*time)))
}

pub fn delivery(id: &DeliveryId) -> Vec<u8> {
    join(DELIVERY, &[id.0.as_bytes()])
}

pub fn document(key: &Key) -> Vec<u8> {
    join(DOCUMENT, &[key.as_str().as_bytes()])
}

pub fn chunk(key: &[u8], number: u32) -> Vec<u8> {
    join(CHUNK, &[key, &number.to_be_bytes()])
}

pub fn file(name: &str) -> Vec<u8> {
    join(FILE, &[name.as_bytes()])
}

fn list(table: u8, status_group: StatusGroup, trigger: &str) -> Vec<u8> {
    let name = Key::new(&status_group.name()).and(trigger);
    join(table, &[name.as_str().as_bytes()])
}

pub fn run_count(status_group: StatusGroup, trigger: &str) -> Vec<u8> {
    list(RUN_COUNT, status_group, trigger)
}

pub fn runs_in(status_group: StatusGroup, trigger: &str) -> Vec<u8> {
    list(RUN_BY_STATUS, status_group, trigger)
}

pub fn children(parent: RunId) -> Vec<u8> {
    of_run(RUN_BY_PARENT, parent)
}

pub fn deliveries_of(run: RunId) -> Vec<u8> {
    of_run(DELIVERY_BY_RUN, run)
}

pub fn deliveries_in(state: DeliveryState) -> Vec<u8> {
    let letter = match state {
        DeliveryState::Pending => b'p',
        DeliveryState::Sent => b's',
        DeliveryState::Dropped => b'x',
        DeliveryState::Dead => b'd',
    };
    vec![DELIVERY_BY_STATE, letter]
}

pub fn at(table: u8, nanos: i64, name: &[u8]) -> Vec<u8> {
    join(table, &[&nanos.to_be_bytes(), name])
}

pub fn and_run(mut prefix: Vec<u8>, run: RunId) -> Vec<u8> {
    prefix.extend(run.0.to_be_bytes());
    prefix
}

pub fn run_indexes(row: &RunRow) -> Vec<Vec<u8>> {
    let status_group = runs_in(StatusGroup::of(row.status), &row.trigger);
    let ended = row.ended.map(|time| at(RUN_BY_END, nanos(time), &[]));
    let lists = [Some(status_group), row.parent.map(children), ended];
    let lists = lists.into_iter().flatten();
    lists.map(|list| and_run(list, row.id)).collect()
}

pub fn delivery_indexes(delivery: &Delivery) -> Vec<Vec<u8>> {
    let id = delivery.id.0.as_bytes();
    let timed =
        |list: Vec<u8>, time: Timestamp| [&list, &nanos(time).to_be_bytes()[..], id].concat();
    let mut keys = vec![timed(deliveries_in(delivery.state), delivery.created)];
    match delivery.run {
        Some(run) => keys.push(timed(deliveries_of(run), delivery.created)),
        None if matches!(delivery.state, DeliveryState::Sent | DeliveryState::Dropped) => {
            keys.push(timed(vec![SENT_WITHOUT_RUN], delivery.due));
        }
        None => {}
    }
    keys
}

/// The delivery that an index entry names, given the entry's list.
pub fn listed_delivery(list: &[u8], key: &[u8]) -> DeliveryId {
    DeliveryId(text(&key[list.len() + size_of::<i64>()..]))
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn first_run(key: &[u8]) -> RunId {
    let id = key[1..]
        .first_chunk()
        .expect("the table's keys begin with an id");
    RunId(u128::from_be_bytes(*id))
}

pub fn last_run(key: &[u8]) -> RunId {
    let id = key.last_chunk().expect("the table's keys end in an id");
    RunId(u128::from_be_bytes(*id))
}

pub fn last_index(key: &[u8]) -> u32 {
    u32::from_be_bytes(*key.last_chunk().expect("the table's keys end in an index"))
}

/// Every key that starts with `prefix`.
pub fn under(prefix: &[u8]) -> std::ops::Range<Vec<u8>> {
    let mut end = prefix.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    *end.last_mut().expect("no table is named 0xff") += 1;
    prefix.to_vec()..end
}
