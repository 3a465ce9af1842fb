//! Reads a thread's history, and adds a run's messages to it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::journal::put_json;
use crate::keys;
use crate::run::{Contribution, History, HistoryPart, Log};
use crate::store::{Holder, Key, Op};

/// A run that reads a history just before it expires holds its messages only once it has begun.
const GRACE: Duration = Duration::from_hours(24);

/// As a run for this sender finds it.
pub fn history(thread: &Key, sender: Option<&String>, facts: &Facts) -> Decided<History> {
    let stored: Option<History> = facts.document(&keys::history(thread))?;
    Ok(stored.unwrap_or_default().joined_by(sender))
}

/// Adds a part to the last of `logs`, or to a new one if there is none.
pub fn append(logs: &mut Vec<Log>, part: &HistoryPart, env: &Env) -> Op {
    let mut log = logs.pop().unwrap_or_else(|| Log {
        id: env.new_id(),
        parts: 0,
    });
    let write = put_json(log.id, log.parts.to_string(), part);
    log.parts += 1;
    logs.push(log);
    write
}

/// Adds messages that come from no run's conversation.
pub fn extend(
    thread: &Key,
    part: HistoryPart,
    retention: Duration,
    facts: &Facts,
    env: &Env,
) -> Decided<Vec<Op>> {
    let key = keys::history(thread);
    let mut history = history(thread, part.sender.as_ref(), facts)?;
    let ops = vec![
        facts.unchanged(&key)?,
        append(&mut history.logs, &part, env),
    ];
    history.add(Contribution {
        whole_in: None,
        sender: part.sender,
        untrusted: false,
        has_cut: false,
        files_in: None,
        files: Vec::new(),
        needed_until: env.now + retention,
    });
    Ok([ops, save(key, &history)].concat())
}

/// The writes that store a history, and keep what it refers to for as long.
pub fn save(key: Key, history: &History) -> Vec<Op> {
    let logs = history
        .logs
        .iter()
        .chain(history.shareable.iter().flatten());
    let files = history.files.iter().filter_map(|file| file.owner);
    let owners = BTreeSet::from_iter(logs.map(|log| log.id).chain(files));
    let until = history.until.and_then(|time| time.checked_add(GRACE).ok());
    let by = Holder::Until(until.unwrap_or(jiff::Timestamp::MAX));
    let holds = owners.into_iter().map(|owner| Op::Hold { owner, by });
    holds
        .chain([
            Op::put(key.clone(), history, history.until),
            Op::Signal(key),
        ])
        .collect()
}
