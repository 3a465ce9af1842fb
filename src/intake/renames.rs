//! A renamed trigger goes on where it stood under its former name.

use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::store::{Op, RunFilter, RunRow, StoreError};
use nightdesk_core::submission::Likeness;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::desk::Desk;

const MAX_CURSORS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(super) struct FormerName {
    pub name: String,
    /// Later runs under this name are another trigger's.
    pub until: RunId,
}

/// The name that a run's trigger has now, if it has been renamed since the run was stored.
pub async fn new_name(
    desk: &Desk,
    run: &RunRow,
    root: RunId,
) -> Result<Option<String>, StoreError> {
    for trigger in desk.parts().config.triggers.keys() {
        let names = former_names(desk, trigger).await?;
        if names
            .iter()
            .any(|former| former.name == run.trigger && root < former.until)
        {
            return Ok(Some(trigger.clone()));
        }
    }
    Ok(None)
}

/// Latest first.
pub(super) async fn former_names(
    desk: &Desk,
    trigger: &str,
) -> Result<Vec<FormerName>, StoreError> {
    Ok(desk
        .store
        .document(&keys::former_names(trigger))
        .await?
        .unwrap_or_default())
}

/// Of the triggers that have left the config, finds the one that `trigger` was, and takes its cursor.
pub(super) async fn take_over(
    desk: &Desk,
    trigger: &str,
    likeness: &(dyn Fn(&Value) -> Likeness + Sync),
) -> Result<Option<Value>, StoreError> {
    loop {
        match attempt(desk, trigger, likeness).await {
            // Another renamed trigger was quicker.
            Err(StoreError::Conflict(_)) => {}
            taken => return taken,
        }
    }
}

async fn attempt(
    desk: &Desk,
    trigger: &str,
    likeness: &(dyn Fn(&Value) -> Likeness + Sync),
) -> Result<Option<Value>, StoreError> {
    let (parts, cursors) = (desk.parts(), keys::cursors());
    let triggers = &parts.config.triggers;
    let agent = triggers.get(trigger).map(|config| config.agent());
    let mut candidates = Vec::new();
    for (key, cursor) in desk.store.scan(&cursors, MAX_CURSORS).await? {
        let name = key.as_str()[cursors.as_str().len()..].trim_end_matches('/');
        if keys::cursor(name) != key || triggers.contains_key(name) {
            continue;
        }
        let has_same_agent = latest_agent(desk, name)
            .await?
            .map(|last| Some(&*last) == agent);
        match (likeness(&cursor.parse()?), has_same_agent) {
            (Likeness::Other, _) | (Likeness::Possible, Some(false)) => {}
            rank => candidates.push((rank, name.to_owned(), cursor)),
        }
    }
    let Some((_, name, cursor)) = candidates.into_iter().max_by_key(|(rank, ..)| *rank) else {
        return Ok(None);
    };
    let (mut names, value) = (former_names(desk, &name).await?, cursor.parse::<Value>()?);
    let mut ops = vec![
        Op::Expect {
            key: keys::cursor(&name),
            value: Some(cursor),
        },
        Op::Delete(keys::cursor(&name)),
        Op::Delete(keys::former_names(&name)),
        Op::put(keys::cursor(trigger), &value, None),
    ];
    let until = desk.new_id();
    names.insert(0, FormerName { name, until });
    ops.push(Op::put(keys::former_names(trigger), &names, None));
    desk.commit(ops).await?;
    tracing::info!(trigger, former = names[0].name, "the trigger was renamed");
    Ok(Some(value))
}

async fn latest_agent(desk: &Desk, trigger: &str) -> Result<Option<String>, StoreError> {
    let filter = RunFilter {
        trigger: Some(trigger.to_owned()),
        limit: 100,
        ..RunFilter::default()
    };
    let mut rows = desk.store.runs(&filter).await?.into_iter();
    Ok(rows.find(|row| row.parent.is_none()).map(|row| row.agent))
}
