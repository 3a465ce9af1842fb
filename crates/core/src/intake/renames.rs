//! A renamed trigger goes on where it stood under its former name.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::env::{Change, Env};
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::keys;
use crate::policy::Policy;
use crate::store::Op;
use crate::submission::Likeness;

const MAX_CURSORS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(super) struct FormerName {
    pub name: String,
    /// Later runs under this name are another trigger's.
    pub until: RunId,
}

/// The name that a trigger has now, if it has been renamed since it started the task of `root`.
pub fn new_name<'a>(
    old: &str,
    root: RunId,
    policy: &'a Policy,
    facts: &Facts,
) -> Decided<Option<&'a String>> {
    facts.require(
        policy
            .triggers
            .keys()
            .map(|name| Query::Document(keys::former_names(name))),
    )?;
    for trigger in policy.triggers.keys() {
        if former_names(trigger, facts)?
            .iter()
            .any(|former| former.name == old && root < former.until)
        {
            return Ok(Some(trigger));
        }
    }
    Ok(None)
}

/// Latest first.
pub(super) fn former_names(trigger: &str, facts: &Facts) -> Decided<Vec<FormerName>> {
    Ok(facts
        .document(&keys::former_names(trigger))?
        .unwrap_or_default())
}

/// The trigger's place in its source. If it has none, it takes over that of the trigger which it
/// was, among those that have left the config.
pub fn cursor(
    trigger: &str,
    likeness: impl Fn(&Value) -> Likeness,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Option<Value>>> {
    if let own @ Some(_) = facts.document(&keys::cursor(trigger))? {
        return Ok(Change::none(own));
    }
    let (agent, prefix) = (
        policy.triggers.get(trigger).map(|it| &it.agent),
        keys::cursors(),
    );
    let mut candidates = Vec::new();
    for (key, cursor) in facts.scan(prefix.clone(), MAX_CURSORS)? {
        let name = key.as_str()[prefix.as_str().len()..].trim_end_matches('/');
        if keys::cursor(name) != *key || policy.triggers.contains_key(name) {
            continue;
        }
        let mut latest = facts.rows(Query::Runs(name.to_owned(), None, 100))?.iter();
        let has_same_agent = latest
            .find(|row| row.parent.is_none())
            .map(|row| Some(&row.agent) == agent);
        match (likeness(&cursor.parse()?), has_same_agent) {
            (Likeness::Other, _) | (Likeness::Possible, Some(false)) => {}
            rank => candidates.push((rank, name, cursor)),
        }
    }
    let Some((_, name, cursor)) = candidates.into_iter().max_by_key(|(rank, ..)| *rank) else {
        return Ok(Change::none(None));
    };
    let (mut names, value) = (former_names(name, facts)?, cursor.parse::<Value>()?);
    names.insert(
        0,
        FormerName {
            name: name.to_owned(),
            until: env.new_id(),
        },
    );
    let ops = [
        Op::Expect {
            key: keys::cursor(name),
            value: Some(cursor.clone()),
        },
        Op::Delete(keys::cursor(name)),
        Op::Delete(keys::former_names(name)),
        Op::put(keys::cursor(trigger), &value, None),
        Op::put(keys::former_names(trigger), &names, None),
    ];
    Ok(Change::new(ops, Some(value)))
}
