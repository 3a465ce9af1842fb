//! Turns an edit's changes into writes to the tree.

use bytes::Bytes;

use super::log::Write;
use super::{keys, values};
use crate::changes::{Change, Changes};

pub fn writes(changes: &Changes) -> Vec<Write> {
    let mut writes = Vec::new();
    for (id, run) in &changes.runs {
        writes.push((
            keys::of_run(keys::RUN, *id),
            run.after.as_ref().map(values::row),
        ));
        reindex(&mut writes, run, |run| keys::run_indexes(&run.row));
    }
    for (id, delivery) in &changes.deliveries {
        writes.push((keys::delivery(id), delivery.after.as_ref().map(values::row)));
        reindex(&mut writes, delivery, keys::delivery_indexes);
    }
    for (key, document) in &changes.documents {
        writes.push((
            keys::document(key),
            document.after.as_ref().map(values::document),
        ));
        let entry = |time| keys::at(keys::DOCUMENT_BY_EXPIRY, time, key.as_str().as_bytes());
        reindex(&mut writes, document, |document| {
            Vec::from_iter(document.expires.map(entry))
        });
    }
    let appended = changes
        .records
        .iter()
        .map(|(run, index, record)| ((*run, *index), record));
    let rewritten = changes
        .rewritten
        .iter()
        .map(|(place, record)| (*place, record));
    for ((run, index), record) in appended.chain(rewritten) {
        writes.push((
            keys::numbered(keys::RECORD, run, index),
            Some(values::json(record)),
        ));
    }
    for ((run, index), message) in &changes.messages {
        writes.push((
            keys::numbered(keys::MESSAGE, *run, *index),
            message.as_ref().map(values::json),
        ));
    }
    for ((run, name), content) in &changes.blobs {
        writes.push((keys::blob(*run, name), Some(values::blob(name, content))));
    }
    for (owner, by) in &changes.holds {
        writes.extend(keys::hold(*owner, *by).map(|key| (key, Some(Bytes::new()))));
    }
    writes
}

/// Writes only the index entries that differ.
fn reindex<T>(writes: &mut Vec<Write>, change: &Change<T>, entries: impl Fn(&T) -> Vec<Vec<u8>>) {
    let [old, new] =
        [&change.before, &change.after].map(|side| side.as_ref().map(&entries).unwrap_or_default());
    let gone = old.iter().filter(|key| !new.contains(key));
    writes.extend(gone.map(|key| (key.clone(), None)));
    let added = new.into_iter().filter(|key| !old.contains(key));
    writes.extend(added.map(|key| (key, Some(Bytes::new()))));
}
